//! What is learned of one table in one pass.

use std::collections::{BTreeSet, HashMap};
use std::io;

use heartwood_protocol::is_in;
use serde::{Deserialize, Serialize};

use crate::columns::column::{Column, Kind, Person, Values};
use crate::columns::keys::{Chosen, Joins, Keys};
use crate::columns::samples;
use crate::formats::{Holds, Source};
use crate::profile::pass::{Pass, Progress, Seen};
use crate::profile::people::People;

use crate::{identifiers, names};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Table {
    /// Below the stand-in's folder.
    pub file: String,
    pub sheet: Option<String>,
    pub format: String,
    pub layout: serde_json::Value,
    pub columns: Vec<Column>,
    pub participant: Option<usize>,
    pub grain: Grain,
    /// Whose each row is, if its cells are copied from other tables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub whose: Vec<usize>,
}

/// What a row is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Grain {
    /// Nothing says whose it is.
    #[default]
    Nobody,
    Everyone,
    /// A participant, though some have no row.
    Some,
    /// One of several of a participant's.
    Events,
    /// A participant, of whom genotypes list all.
    Samples,
    Variants,
}

impl Grain {
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Nobody => "no participant column",
            Self::Everyone | Self::Samples => "one row each",
            Self::Some => "one row each, for some",
            Self::Events => "several rows each",
            Self::Variants => "invented variants",
        }
    }
}

pub(super) struct Profiled {
    /// It has yet to be named.
    pub table: Table,
    pub people: People,
    pub note: Option<&'static str>,
    /// It has identifiers that are now in the index.
    pub is_indexed: bool,
}

impl Table {
    pub(crate) fn title(&self) -> String {
        heartwood_protocol::data::table_title(&self.file, self.sheet.as_deref())
    }
}

/// Neither its rows nor its columns say whose it is.
pub(super) fn is_keyless(source: &Source) -> bool {
    source.holds == Holds::Rows
        && !source.first_rows.names.is_empty()
        && source.samples.is_empty()
        && Keys::of(&source.first_rows, &Joins::default(), Chosen::Nothing).participant.is_none()
}

/// Its first rows are all of one participant.
pub(super) fn has_one_person(source: &Source) -> bool {
    let first = &source.first_rows;
    let participant = Keys::of(first, &Joins::default(), Chosen::Nothing).participant;
    participant.is_some_and(|at| first.values(at).all(|cell| Some(cell) == first.values(at).next()))
}

/// `is_one_persons` says that all its rows may be.
pub(super) fn profile(
    mut source: Source,
    (joins, chosen, is_one_persons): (&Joins, Chosen, bool),
    pass: &mut Pass,
    progress: Progress,
) -> io::Result<Profiled> {
    let first = &source.first_rows;
    pass.identifiers
        .note(&Vec::from_iter(source.samples.iter().map(|it| identifiers::hash(it.as_bytes()))))?;
    // A matrix has its people across, and its rows are something else.
    let is_matrix =
        !source.samples.is_empty() && !first.names.iter().any(|name| names::numbers_people(name));
    let chosen = match chosen {
        _ if source.holds == Holds::Variants => Chosen::NoColumn,
        Chosen::Nothing if is_matrix && samples::has_features(&first.names, &first.rows) => {
            Chosen::NoColumn
        }
        chosen => chosen,
    };
    let keys = Keys::of(first, joins, chosen);
    let Seen { mut columns, people, note } = pass.read(&mut source, &keys, progress)?;
    let first = &source.first_rows;
    source.renamed.iter().for_each(|at| columns[*at].is_renamed = true);
    for (at, column) in columns.iter_mut().enumerate() {
        // One person can have a value in any number of these rows.
        if is_matrix || keys.is_finer || is_one_persons {
            let Values { label, headings, .. } = std::mem::take(&mut column.values);
            column.values = Values { label, headings, ..Values::default() };
        }
        column.is_personal =
            keys.participant.is_some_and(|own| people.has_repeats && first.is_personal(at, own));
        column.is_occasion = column.is_category
            && keys.participant.is_some_and(|own| people.has_repeats && first.is_occasion(at, own));
        let is_parent = source.holds == Holds::Samples && is_in("PAT MAT", &column.name);
        if is_parent || names::is_family(&column.name) && first.values(at).all(|cell| cell == "0") {
            *column = Column { name: column.name.clone(), kind: Kind::Zero, ..Column::default() };
        }
    }
    let grain = match (source.holds, keys.participant) {
        (Holds::Variants, _) => {
            columns[0].kind = Kind::TextKey { mask: None };
            Grain::Variants
        }
        (Holds::Samples, _) => Grain::Samples,
        (_, None) => Grain::Nobody,
        _ if people.has_repeats => Grain::Events,
        _ => Grain::Everyone,
    };
    keys.participant.into_iter().for_each(|own| columns[own].is_unique = !people.has_repeats);
    let is_indexed =
        source.holds == Holds::Variants || !(keys.indexed.is_empty() && source.samples.is_empty());
    let table = Table {
        layout: source.layout,
        columns,
        participant: keys.participant,
        grain,
        ..Table::default()
    };
    Ok(Profiled { table, people, note, is_indexed })
}

/// A table with a row for each person in it has only some of them if another has clearly more.
pub(super) fn find_subsets(tables: &mut [Table], people: &[People]) {
    let counts = tables.iter().zip(people).filter(|(table, _)| table.participant.is_some());
    let most = counts.map(|(_, people)| people.count()).fold(0.0, f64::max);
    let is_subset = |(table, people): &(&mut Table, &People)| {
        table.grain == Grain::Everyone && people.count() < most * 0.8
    };
    // Every key has to be found in the table of people, which is the largest that has one row each.
    let mut subsets =
        Vec::from_iter(tables.iter_mut().zip(people).filter(|it| it.0.grain == Grain::Everyone));
    subsets.sort_by(|a, b| b.1.count().total_cmp(&a.1.count()));
    let is_of_people = |table: &Table| names::mentions(&table.file, names::TABLES_OF_PEOPLE);
    for (at, each) in subsets.into_iter().enumerate() {
        if is_subset(&each) && !is_of_people(each.0) && (at > 0 || names::is_death(&each.0.title()))
        {
            each.0.grain = Grain::Some;
        }
    }
}

/// The names of the columns that number participants in a second way.
pub(crate) fn aliases(tables: &[Table]) -> BTreeSet<String> {
    let columns = tables.iter().flat_map(|table| &table.columns);
    columns
        .filter(|it| it.person == Some(Person::Alias))
        .map(|it| names::words(&it.name).concat())
        .collect()
}

/// Spells keys of one name, and all that name participants, alike. A table can be too short to tell.
pub(super) fn align_keys(tables: &mut [Table]) {
    let (aliases, mut kinds) = (aliases(tables), HashMap::<_, Vec<&mut Column>>::new());
    for column in
        tables.iter_mut().flat_map(|table| &mut table.columns).filter(|it| it.kind.is_key())
    {
        let name = names::words(&column.name).concat();
        let is_main = column.person.is_some() && !aliases.contains(&name);
        kinds.entry(if is_main { String::new() } else { name }).or_default().push(column);
    }
    for columns in kinds.into_values() {
        let mask = |column: &Column| {
            if let Kind::TextKey { mask } = &column.kind { mask.clone() } else { None }
        };
        let (shared, has_numbers) =
            (columns.iter().find_map(|it| mask(it)), columns.iter().any(|it| it.kind.is_number()));
        for column in columns.into_iter().filter(|column| !column.kind.is_number()) {
            // A library reads `00017` here and `17` there as one number.
            column.notation.has_leading_zero =
                has_numbers && mask(column).is_some_and(|it| it.bytes().all(|it| it == b'9'));
            column.kind = match column.notation.has_leading_zero {
                true => Kind::NumberKey { places: 0 },
                false => Kind::TextKey { mask: shared.clone() },
            };
        }
    }
}
