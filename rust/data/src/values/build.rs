//! Reads a dataset once more, after it has been declared, and counts who has each value.
//!
//! Sightings are spread over files by their hash, so that each file can be sorted in memory.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use heartwood_project::private::storage;
use heartwood_project::{Dataset, Project, QueryResult};
use heartwood_protocol::Result;

use super::index::{COMMON, Entry, Index, Kind, Writer};
use super::spelling::{self, LEAST_CHARS, PHRASE};
use crate::columns::keys::{Chosen, FirstRows, Joins, Keys};
use crate::formats::{Reading, Source};
use crate::sources::files::{self, Member};
use crate::sources::store;
use crate::{formats, identifiers, kept, names};

const FILE: &str = "values";
const PARTS: usize = 256;
const BUFFERED: usize = 4096;
/// So many values have their holders counted at once, which keeps the common ones off the disk.
const WATCHED: usize = 50_000;
/// As a telephone's or an account's is.
const LONG_NUMBER: usize = 9;
/// Of the number of a visit or a claim, or of the one in `MRN-9549656`.
const KEY_DIGITS: usize = 7;
const NAMES: &str = "surname lastname firstname forename given family last first address street";

/// Builds the index of each dataset that has none yet. The checks would otherwise wait for that.
pub fn index_values(project: &Project) -> Result<()> {
    with_real_values(project)?.iter().try_for_each(|dataset| Index::of(project, dataset).map(drop))
}

/// All datasets but databases, and those that a run has yet to fill.
pub(crate) fn with_real_values(project: &Project) -> Result<Vec<Dataset>> {
    let mut datasets = project.register()?.datasets;
    datasets.retain(|it| {
        it.path().is_some() || it.secret().is_some() && project.real_files(it).exists()
    });
    Ok(datasets)
}

impl Index {
    /// Waits for whoever is building it, or builds it.
    pub(crate) fn of(project: &Project, dataset: &Dataset) -> Result<Self> {
        let home = store::index_folder(project, dataset);
        let mut path = home.join(FILE);
        if !path.exists() {
            let _alone = File::open(&home)
                .and_then(|it| it.lock().map(|()| it))
                .map_err(storage("lock", &home))?;
            let members = files::members(&project.real_files(dataset)).ok();
            let public = project.references(dataset);
            let members = members.map(|all| {
                Vec::from_iter(all.into_iter().filter(|it| !public.contains(&&*it.name)))
            });
            // While the data is out of reach, its identifiers are still known.
            if members.is_none() && !path.exists() {
                path.set_extension("partial");
            }
            if !path.exists() {
                if let Some(members) = members.as_ref().filter(|_| dataset.secret().is_some()) {
                    kept::index_identifiers(&home, dataset, members)?;
                }
                let work = home.join("work");
                let built = build(&home, &work, members, dataset.result.as_ref())
                    .and_then(|built| fs::rename(built, &path));
                let _ = fs::remove_dir_all(&work);
                built.map_err(storage("write", &path))?;
            }
        }
        let (index, result) =
            (Self::open(&path).map_err(storage("read", &path))?, dataset.result.as_ref());
        Ok(Self {
            is_result: result.is_some(),
            counts_people: result.is_some_and(counts_people),
            ..index
        })
    }
}

/// Whether it is known who has each of its values, or how many do. Then its common ones are kept too.
fn counts_people(result: &QueryResult) -> bool {
    result.participant.is_some() || result.counted.is_some()
}

fn build(
    home: &Path,
    work: &Path,
    members: Option<Vec<Member>>,
    result: Option<&QueryResult>,
) -> io::Result<PathBuf> {
    let _ = fs::remove_dir_all(work);
    fs::create_dir(work)?;
    let mut sightings = Sightings {
        folder: work,
        parts: vec![Vec::new(); PARTS],
        watched: HashMap::default(),
        failure: None,
    };
    match identifiers::each(&home.join(identifiers::FILE), |hash| {
        sightings.add(hash, Kind::Identifier, 0)
    }) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        other => other?,
    }
    let (mut rows, mut unread, mut totals) = (0, u64::from(members.is_none()), Vec::new());
    for Member { path, .. } in members.into_iter().flatten() {
        // One that cannot be opened as a table had no stand-in, and the researcher was told.
        let sources = formats::of_file(&path).and_then(|format| format.open(&path, false).ok());
        for source in sources.into_iter().flatten().filter(|it| {
            result.is_some_and(|it| it.common.is_some()) || !names::list_codes(&it.first_rows.names)
        }) {
            let before = rows;
            unread += u64::from(sightings.table(source, result, &mut rows).is_err());
            // The number of a summary's groups is no number of anyone.
            totals.extend(result.is_none_or(|it| it.common.is_none()).then_some(rows - before));
        }
    }
    sightings.finish(rows, unread, totals, result.is_some_and(counts_people))
}

struct Column {
    /// Of its words.
    kind: Kind,
    /// A whole number with fewer digits is as likely a count.
    least_digits: usize,
}

impl Column {
    fn of(first: &FirstRows, column: usize, name: &str) -> Self {
        let values = first.rows.iter().filter_map(|row| row.get(column));
        let values = Vec::from_iter(values.filter(|it| !it.is_empty()));
        let is_varied = HashSet::from_iter(&values).len() * 2 > values.len();
        let kind = match () {
            () if names::is_identifier(name) || names::mentions(name, NAMES) => Kind::Name,
            () if names::mentions(name, "note notes comment comments text") => Kind::Record,
            () if is_varied && !names::is_attribute(name) => Kind::Name,
            () => Kind::Level,
        };
        let is_key = names::is_key(name)
            && names::numbers_events(name)
            && !names::mentions(name, "concept type");
        Self { kind, least_digits: if is_key { KEY_DIGITS } else { LONG_NUMBER } }
    }
}

struct Sightings<'a> {
    folder: &'a Path,
    /// Each is an entry without its count, and who has it.
    parts: Vec<Vec<(u64, u32)>>,
    watched: HashMap<u64, Vec<u32>>,
    failure: Option<io::Error>,
}

impl Sightings<'_> {
    /// `rows` counts those of all tables.
    fn table(
        &mut self,
        Source { first_rows: first, rows: mut read, .. }: Source,
        result: Option<&QueryResult>,
        rows: &mut u64,
    ) -> io::Result<()> {
        let common = result.and_then(|it| it.common.as_ref());
        let named = result.and_then(|it| {
            first.names.iter().position(|name| Some(name) == it.participant.as_ref())
        });
        let chosen = named.map_or(
            if common.is_some() { Chosen::NoColumn } else { Chosen::Nothing },
            Chosen::Column,
        );
        let participant = Keys::of(&first, &Joins::default(), chosen).participant;
        let is_sought = |at: &usize| {
            Some(*at) != participant && !common.is_some_and(|it| it.contains(&first.names[*at]))
        };
        let columns = Vec::from_iter(first.names.iter().enumerate().map(|(at, name)| {
            Column::of(&first, at, result.and_then(|it| it.origins.get(name)).unwrap_or(name))
        }));
        let (people, labels) = result
            .and_then(|it| it.counted.as_ref())
            .map_or((None, &[][..]), |(people, labels)| {
                (first.names.iter().position(|it| it == people), labels)
            });
        let (before, mut place) = (*rows, (0, *rows));
        read(Reading::Whole(participant.or(people).as_slice()), &mut |batch| {
            let start = if place.0 == batch.fresh.start { place.1 } else { before };
            place = (batch.fresh.start, start + batch.rows() as u64);
            *rows = place.1;
            let holders =
                participant.map_or_else(|| (start..place.1).collect(), |at| batch.hashes(at));
            for at in batch.fresh.clone().filter(is_sought) {
                let people = people.filter(|_| labels.contains(&first.names[at]));
                for (row, holder) in holders.iter().enumerate() {
                    // Two groups may be of the same people, so a label has those of its largest.
                    let count = people.map(|at| batch.cell(at, row).parse().unwrap_or(1));
                    let holders =
                        count.map_or(*holder..=*holder, |count: u64| 1..=count.clamp(1, COMMON));
                    holders.for_each(|it| {
                        self.cell(batch.cell(at, row).trim(), &columns[at], it as u32)
                    });
                }
            }
            // Its folder goes when the dataset is removed.
            self.folder.metadata().map(drop)
        })
    }

    fn cell(&mut self, cell: &str, &Column { kind, least_digits }: &Column, holder: u32) {
        if cell.len() < LEAST_CHARS {
            return;
        } else if cell.bytes().all(|byte| byte.is_ascii_digit()) {
            if cell.len() >= least_digits {
                self.add(spelling::word(cell), Kind::Record, holder);
            }
            spelling::dates(cell, |hash| self.add(hash, Kind::Level, holder));
            return;
        } else if let Some((hash, _)) = spelling::measurement(cell) {
            return self.add(hash, Kind::Record, holder);
        }
        let mut is_date = false;
        spelling::dates(cell, |hash| (is_date = true, self.add(hash, Kind::Level, holder)).1);
        if is_date && cell.len() <= 32 || cell.parse::<f64>().is_ok() {
            return;
        }
        let words = Vec::from_iter(spelling::words(cell));
        // A telephone number is printed without its punctuation too.
        let digits = || cell.chars().filter(char::is_ascii_digit);
        if kind == Kind::Name && cell.len() <= 24 && digits().count() >= KEY_DIGITS {
            self.add(spelling::word(&String::from_iter(digits())), kind, holder);
        }
        for phrase in words.windows(PHRASE.min(words.len()).max(1)) {
            let hash = phrase.iter().map(|word| spelling::word(word)).reduce(spelling::join);
            self.add(hash.unwrap_or_default(), kind, holder);
        }
        // A surname is printed without the name before it.
        let is_name = kind == Kind::Name
            && (2..=PHRASE).contains(&words.len())
            && words.iter().all(|it| it.starts_with(char::is_uppercase));
        for word in words.iter().filter(|word| is_name && word.len() >= LEAST_CHARS) {
            self.add(spelling::word(word), kind, holder);
        }
    }

    fn add(&mut self, hash: u64, kind: Kind, holder: u32) {
        let entry = Entry::new(Entry::key(hash), kind, 0).0;
        let has_room = self.watched.len() < WATCHED && kind != Kind::Identifier;
        match self.watched.get_mut(&entry) {
            Some(holders) if holders.len() as u64 == COMMON || holders.contains(&holder) => return,
            Some(holders) => holders.push(holder),
            None if has_room => drop(self.watched.insert(entry, vec![holder])),
            None => {}
        }
        let at = (entry >> 56) as usize;
        self.parts[at].push((entry, holder));
        if self.parts[at].len() == BUFFERED {
            let bytes = self.parts[at].drain(..).flat_map(|(entry, holder)| {
                entry.to_le_bytes().into_iter().chain(holder.to_le_bytes())
            });
            let file =
                OpenOptions::new().create(true).append(true).open(self.folder.join(at.to_string()));
            let written = file.and_then(|mut file| file.write_all(&Vec::from_iter(bytes)));
            self.failure = self.failure.take().or(written.err());
        }
    }

    fn finish(
        self,
        rows: u64,
        unread: u64,
        totals: Vec<u64>,
        keeps_common: bool,
    ) -> io::Result<PathBuf> {
        self.failure.map_or(Ok(()), Err)?;
        let path = self.folder.join(FILE);
        let (mut index, mut people) = (Writer::create(&path)?, 0);
        for (at, mut part) in self.parts.into_iter().enumerate() {
            let spilled = self.folder.join(at.to_string());
            if spilled.exists() {
                let bytes = fs::read(&spilled)?;
                let read = |bytes: &[u8; 12]| {
                    Some((
                        u64::from_le_bytes(*bytes.first_chunk()?),
                        u32::from_le_bytes(*bytes.last_chunk()?),
                    ))
                };
                part.extend(bytes.as_chunks().0.iter().filter_map(read));
                fs::remove_file(spilled)?;
            }
            part.sort_unstable_by_key(|(entry, holder)| (entry >> 8, *holder));
            for value in part.chunk_by(|a, b| a.0 >> 8 == b.0 >> 8) {
                let kind = value
                    .iter()
                    .map(|(entry, _)| Entry(*entry).kind())
                    .max()
                    .unwrap_or(Kind::Level);
                let holders = if kind == Kind::Identifier {
                    1
                } else {
                    value.chunk_by(|a, b| a.1 == b.1).count() as u64
                };
                people += u64::from(kind == Kind::Identifier);
                if holders < COMMON || keeps_common {
                    index.add(Entry::new(value[0].0 & !0xff, kind, holders))?;
                }
            }
        }
        index.finish(rows, unread, [vec![people], totals].concat()).map(|()| path)
    }
}
