//! Keys: each kind has numbers of its own, and which table each points to.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use fastrand::Rng;
use heartwood_protocol::is_in;

use super::{Inventor, PEOPLE, values};
use crate::columns::column::{Column, Kind, Person, Place};
use crate::profile::{Grain, Table, aliases};
use crate::stand_in::planting::Planting;
use crate::{formats, names};

const FIRST_KEY: usize = 9_000_001;
const FIRST_NARROW_KEY: usize = 10_001;
/// Between the first keys of two kinds. No table has so many rows.
const SPACING: usize = 100_000;
const CATEGORIES: usize = 4;
/// Of something that has no table.
const UNLISTED: usize = 800;

pub(super) struct Numbering {
    /// Everyone's identifier.
    pub people: Vec<String>,
    aliases: BTreeSet<String>,
    /// The number of each kind of key, but for participants', which is 0.
    kinds: BTreeMap<String, usize>,
    /// For each column that points to a table, the key of that table.
    pub targets: BTreeMap<Place, Place>,
    is_narrow: bool,
    /// The kept and planted codes that a table's key has to have too.
    referred_to: BTreeMap<Place, Vec<String>>,
}

/// Everyone's, as a list of samples spells them, or else the first table that has participants.
fn identifiers(tables: &[Table]) -> Option<Vec<String>> {
    let aliases = aliases(tables);
    let is_main =
        |it: &&Column| it.kind.is_key() && !aliases.contains(&names::words(&it.name).concat());
    let keys = tables
        .iter()
        .filter_map(|it| Some((it.grain, it.columns.get(it.participant?).filter(is_main)?)));
    let ((_, key), is_narrow) =
        (keys.min_by_key(|(grain, _)| *grain != Grain::Samples)?, is_narrow(tables));
    Some((0..PEOPLE).map(|person| spell(key, (0, is_narrow), person, PEOPLE)).collect())
}

/// Names the columns of a matrix as the other tables name their participants, so that they join.
pub(crate) fn name_samples(tables: &mut [Table]) {
    let Some(people) = identifiers(tables) else { return };
    // A statistics program has rules for a variable's name.
    for table in tables.iter_mut().filter(|it| is_in("delimited Excel Parquet SQLite", &it.format))
    {
        let samples =
            table.columns.iter_mut().filter(|it| it.is_renamed && it.name.starts_with("fake"));
        for (column, person) in samples.zip(&people) {
            column.headings.iter_mut().take(1).for_each(|top| top.clone_from(person));
            column.name.clone_from(person);
        }
    }
}

/// Some key has no room for long numbers, so none has them.
fn is_narrow(tables: &[Table]) -> bool {
    tables.iter().flat_map(|table| &table.columns).any(|it| it.is_narrow && it.kind.is_key())
}

/// What a column numbers, in words. The `Id` of `encounters.csv` numbers encounters.
fn kind(table: &Table, column: &Column) -> Vec<String> {
    let mut words = names::words(&column.name);
    if words == ["id"] {
        let stem = table.sheet.as_deref().unwrap_or(formats::stem(&table.file));
        words.splice(..0, names::words(stem.strip_suffix(['s', 'S']).unwrap_or(stem)));
    }
    words
}

impl Numbering {
    pub(super) fn new(tables: &[Table], planted: &[Planting]) -> Self {
        let columns = || {
            tables.iter().enumerate().filter(|(_, it)| it.grain != Grain::Variants).flat_map(
                |(number, table)| {
                    table
                        .columns
                        .iter()
                        .enumerate()
                        .map(move |(at, column)| ((number, at), table, column))
                },
            )
        };
        // Of two tables with one key, that of events has every value, and then that with fewer other keys.
        let is_guess = |it: &Column| it.person.is_some() && !names::numbers_people(&it.name);
        let is_own = |it: &Column| {
            it.is_unique && it.kind != Kind::Empty && (it.person.is_none() || is_guess(it))
        };
        let keys = Vec::from_iter(
            tables.iter().map(|it| it.columns.iter().filter(|it| it.kind.is_key()).count()),
        );
        let mut owners = Vec::from_iter(columns().filter(|(.., column)| is_own(column)));
        owners.sort_by_key(|&(place, _, column)| {
            Reverse((column.person.is_some(), keys[place.0], place))
        });
        let owners = HashMap::<_, _>::from_iter(
            owners.into_iter().map(|(place, table, it)| (kind(table, it), (place, it))),
        );
        let (mut targets, mut referred_to) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
        for (place, table, column) in columns() {
            let mut own = kind(table, column);
            if matches!(column.kind, Kind::Text { .. }) && !owners.contains_key(&own) {
                own.push("id".to_owned());
            } else if !column.kind.is_key() {
                continue;
            }
            // `preceding_visit_id` points to `visit_id`.
            let found = (0..own.len().saturating_sub(1).max(1))
                .find_map(|start| owners.get(own.get(start..)?).filter(|it| it.0 != place));
            let fits = |(_, owner): &&(Place, &Column)| {
                (column.person.is_none()
                    || owner.person.is_none() && !names::numbers_people(&column.name))
                    && (owner.kind.is_number() || !column.kind.is_number())
                    && column.reference.is_none()
            };
            let Some(&(target, owner)) = found.filter(fits) else { continue };
            let planted = planted.iter().filter(|it| it.place == place).flat_map(|it| &it.values);
            let codes = column.values.levels.iter().map(|level| &level.value).chain(planted);
            if tables[target.0].grain != Grain::Events && owner.kind.is_key() {
                referred_to.entry(target).or_default().extend(codes.cloned());
            }
            targets.insert(place, target);
        }
        let keys = columns().filter(|(.., column)| column.kind.is_key());
        let kinds =
            BTreeSet::from_iter(keys.map(|(_, table, column)| kind(table, column).concat()));
        let unlisted = || (0..PEOPLE).map(|person| values::text(None, person, PEOPLE)).collect();
        Self {
            people: identifiers(tables).unwrap_or_else(unlisted),
            aliases: aliases(tables),
            is_narrow: is_narrow(tables),
            kinds: kinds.into_iter().zip(1..).collect(),
            targets,
            referred_to: referred_to
                .into_iter()
                .map(|(place, codes)| (place, Vec::from_iter(codes)))
                .collect(),
        }
    }

    pub(super) fn referred_to(&self, place: Place) -> &[String] {
        self.referred_to.get(&place).map_or(&[], Vec::as_slice)
    }

    /// How many a table needs for the codes that point to it.
    pub(super) fn further_rows(&self, table: usize) -> usize {
        self.referred_to
            .range((table, 0)..(table + 1, 0))
            .map(|(_, codes)| codes.len())
            .max()
            .unwrap_or(0)
    }

    pub(super) fn is_owner(&self, place: Place) -> bool {
        self.targets.values().any(|target| *target == place)
    }
}

/// One of `count` keys of a kind.
fn spell(column: &Column, (kind, is_narrow): (usize, bool), number: usize, count: usize) -> String {
    let first = if is_narrow {
        FIRST_NARROW_KEY + kind % 1000
    } else {
        FIRST_KEY + kind % 20_000 * SPACING
    };
    match &column.kind {
        Kind::NumberKey { .. } if column.notation.has_leading_zero => {
            format!("0{}", first + number)
        }
        Kind::NumberKey { places } => format!("{:.places$}", (first + number) as f64),
        Kind::TextKey { mask: Some(mask) } => {
            values::text(Some(mask), (number + kind * 7) % count, count)
        }
        _ => values::text(None, kind * SPACING + number, count),
    }
}

impl Inventor<'_> {
    /// `None` unless the column is a key whose values are invented.
    pub(super) fn keys(
        &self,
        place @ (number, at): Place,
        chances: &mut [Rng],
    ) -> Option<Vec<String>> {
        let (table, whose, numbering) =
            (&self.tables[number], &self.whose[number], &self.numbering);
        let column = &table.columns[at];
        if !column.values.levels.is_empty() || column.reference.is_some() {
            return None;
        } else if table.grain == Grain::Variants {
            let first = 9_000_000_001 + names::chromosome(&table.file).unwrap_or(0) * 1000;
            return Some((first..).take(whose.len()).map(|number| format!("rs{number}")).collect());
        } else if let Some(&target) = numbering.targets.get(&place) {
            let keys = self.column(target, 0);
            return Some(
                self.links[&place]
                    .iter()
                    .map(|row| keys[*row].clone().unwrap_or_default())
                    .collect(),
            );
        } else if !column.kind.is_key() {
            return None;
        }
        let name = kind(table, column).concat();
        let kind = if column.person.is_some() && !numbering.aliases.contains(&name) {
            0
        } else {
            numbering.kinds[&name]
        };
        let count = if column.is_unique && column.person.is_none() { whose.len() } else { PEOPLE };
        let key = |((row, person), chance): ((usize, &usize), &mut Rng)| {
            let number = match column.person {
                Some(Person::Own | Person::Alias) => *person,
                Some(Person::Other) => (person + chance.usize(1..PEOPLE)) % PEOPLE,
                None if column.is_unique => row,
                None => chance.usize(..if column.is_category { CATEGORIES } else { UNLISTED }),
            };
            spell(column, (kind, numbering.is_narrow), number, count)
        };
        let mut keys = Vec::from_iter(whose.iter().enumerate().zip(chances).map(key));
        let codes = numbering.referred_to(place);
        keys.splice(keys.len() - codes.len().., codes.iter().cloned());
        Some(keys)
    }
}
