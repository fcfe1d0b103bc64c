//! Which dates come before which: as in nearly all of the data, or by their names if it has too few.

use crate::columns::column::Place;
use crate::names;
use crate::profile::Table;
use crate::profile::people::{Comparison, People};

/// Of a dataset. Later ones are in no order.
const MOST_DATES: usize = 120;

struct Date<'a> {
    place: Place,
    name: String,
    people: &'a People,
    has_participant: bool,
}

/// `people` has a sample of each of the tables.
pub(super) fn learn(tables: &mut [Table], people: &[People], shared_by: usize) {
    let all = tables.iter().zip(people).enumerate().flat_map(|(number, (table, people))| {
        let dates = table.columns.iter().enumerate().filter(|(_, column)| column.kind.is_date());
        dates.map(move |(at, column)| Date {
            place: (number, at),
            name: column.name.clone(),
            people,
            has_participant: table.participant.is_some(),
        })
    });
    let compare = |a: &Date, b: &Date| {
        let compared = match a.place.0 == b.place.0 {
            true => a.people.within(a.place.1, b.place.1),
            false => a.people.across(a.place.1, b.people, b.place.1),
        };
        compared.filter(|compared| compared.both >= shared_by)
    };
    let is_usual = |count: usize, Comparison { both, .. }| count * 20 >= both * 19;
    let mut dates = Vec::<Date>::new();
    for date in Vec::from_iter(all.take(MOST_DATES)) {
        let is_twin = |other: &&Date| {
            other.place.0 == date.place.0
                && names::is_death(&other.name) == names::is_death(&date.name)
                && compare(other, &date)
                    .map_or(event(&other.name) == event(&date.name), |it| is_usual(it.same, it))
        };
        match dates.iter().find(is_twin) {
            Some(twin) => tables[date.place.0].columns[date.place.1].same_day = Some(twin.place.1),
            None => dates.push(date),
        }
    }
    // Of two dates that are always alike, the one that comes first here is taken for the earlier.
    dates.sort_by_key(|date| (!names::is_birth(&date.name), names::is_death(&date.name)));
    let mut reaches = vec![vec![false; dates.len()]; dates.len()];
    for (first, a) in dates.iter().enumerate() {
        for (second, b) in dates.iter().enumerate() {
            let is_related = a.place.0 == b.place.0 || a.has_participant && b.has_participant;
            if first != second
                && is_related
                && !reaches[second][first]
                && compare(a, b)
                    .map_or_else(|| is_named_earlier(a, b), |it| is_usual(it.no_later, it))
            {
                tables[b.place.0].columns[b.place.1].follows.push(a.place);
                connect(&mut reaches, first, second);
            }
        }
    }
}

fn connect(reaches: &mut [Vec<bool>], first: usize, second: usize) {
    let mut later = reaches[second].clone();
    later[second] = true;
    for (_, row) in reaches.iter_mut().enumerate().filter(|(at, row)| *at == first || row[first]) {
        row.iter_mut().zip(&later).for_each(|(reaches, is_later)| *reaches |= is_later);
    }
}

/// `visit_start_date` and `visit_start_datetime` are of one event.
fn event(name: &str) -> Vec<String> {
    let mut words = names::words(name);
    words.retain(|word| !["date", "datetime", "time"].contains(&word.as_str()));
    words
}

fn is_named_earlier(a: &Date, b: &Date) -> bool {
    let is_only =
        |is: fn(&str) -> bool, this: &Date, other: &Date| is(&this.name) && !is(&other.name);
    is_only(names::is_birth, a, b)
        || is_only(names::is_death, b, a)
        || a.place.0 == b.place.0 && names::is_start(&a.name) && names::is_end(&b.name)
}
