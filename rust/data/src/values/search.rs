//! Looks for all the words and numbers of an output in the datasets' indexes, a batch at a time.

use std::io;

use heartwood_protocol::checks::ConcernKind;

use super::index::{COMMON, Entry, Index, Kind};
use super::spelling::{self, LEAST_CHARS, PHRASE};
use crate::names;

const BATCH: usize = 1 << 20;
/// A shorter number is as likely a count or a year, unless the words before it say otherwise.
const LEAST_DIGITS: usize = 5;
/// An estimate that equals a measurement to so many digits is that measurement.
const CERTAIN_DIGITS: usize = 7;

/// How much one match is worth.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Trust {
    Each,
    /// It labels a count, as levels and dates do. Only names and identifiers matter.
    Label,
    /// It names a row that many people are in, so it is nobody's own text, though one may have written it.
    Heading,
    /// Positions and estimates match by chance, so most of the column has to.
    Most,
    /// A mean, which matters if it is someone's value to many digits.
    Precise,
    /// A count, which is as likely to equal a number of a row as anything is.
    Never,
}

/// A text, or a column of a table.
#[derive(PartialEq)]
pub(crate) struct Source {
    pub place: String,
    /// What its parts are called.
    pub unit: &'static str,
    pub column: Option<usize>,
    pub trust: Trust,
}

pub(crate) struct Match<'a> {
    pub source: &'a Source,
    /// The first part that holds one, from 1.
    pub part: usize,
    pub count: usize,
    pub kind: ConcernKind,
    pub dataset: &'a str,
}

#[derive(Clone, Copy)]
struct Probe {
    key: u64,
    source: u32,
    part: u32,
}

pub(crate) struct Search<'a> {
    indexes: &'a [(String, Index)],
    /// A value that more than this many have is no one's own.
    limit: u64,
    is_ordinary: &'a (dyn Fn(&str) -> bool + Sync),
    /// Each with how many probes it has made.
    sources: Vec<(Source, usize)>,
    source: usize,
    probes: Vec<Probe>,
    /// By source, dataset and whether they are identifiers: the first part, and how many there are.
    found: std::collections::BTreeMap<(bool, u32, usize), (u32, usize)>,
    failure: Option<io::Error>,
}

impl<'a> Search<'a> {
    pub(crate) fn new(
        indexes: &'a [(String, Index)],
        limit: u64,
        is_ordinary: &'a (dyn Fn(&str) -> bool + Sync),
    ) -> Self {
        Self {
            indexes,
            limit,
            is_ordinary,
            sources: Vec::new(),
            source: 0,
            probes: Vec::new(),
            found: Default::default(),
            failure: None,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.indexes.is_empty()
    }

    pub(crate) fn could_count(&self, count: u64) -> bool {
        self.indexes.iter().any(|(_, index)| count <= index.rows)
    }

    /// What is looked at from here on is this source's. One that probed nothing is forgotten.
    pub(crate) fn begin(&mut self, source: Source) {
        self.sources.pop_if(|(_, probes)| *probes == 0);
        // The parts of a long table have the same columns.
        let mut latest = self.sources.iter().enumerate().rev().take(1000);
        let same = latest.find(|(_, (it, _))| source.column.is_some() && *it == source);
        self.source = same.map_or(self.sources.len(), |(at, _)| at);
        self.sources.extend((self.source == self.sources.len()).then_some((source, 0)));
    }

    /// `is_announced` if it is said to be an identifier, however short.
    pub(crate) fn number(&mut self, text: &str, part: usize, is_announced: bool) {
        let digits = text.trim_end_matches(".0").trim_start_matches('0');
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            spelling::measurement(text).into_iter().for_each(|(hash, _)| self.probe(hash, part));
        } else if digits.len() >= LEAST_DIGITS || is_announced && !digits.is_empty() {
            self.probe(spelling::word(text), part);
            spelling::dates(text, |hash| self.probe(hash, part));
        }
    }

    /// A mean of one person is their value.
    pub(crate) fn estimate(&mut self, text: &str, part: usize) {
        let precise = spelling::measurement(text).filter(|(_, digits)| *digits >= CERTAIN_DIGITS);
        precise.into_iter().for_each(|(hash, _)| self.probe(hash, part));
    }

    pub(crate) fn words(
        &mut self,
        text: &str,
        part: usize,
        has_own_numbers: bool,
        mut is_announced: bool,
    ) {
        // Most cells of a long table are one word.
        if text.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && !text.starts_with(|c: char| c.is_ascii_digit())
        {
            return self.word(text, part, is_announced);
        }
        spelling::dates(text, |hash| self.probe(hash, part));
        for word in text.split(|c: char| !spelling::is_letter(c) && !"_@.-".contains(c)) {
            let word = word.trim_matches(['.', '-', '_']);
            if word.starts_with(|c: char| c.is_ascii_digit()) && word.parse::<f64>().is_ok() {
                if has_own_numbers || is_announced {
                    self.number(word, part, is_announced);
                }
                continue;
            }
            self.word(word, part, is_announced);
            let pieces = word
                .split(['_', '.'])
                .filter(|it| it.contains('-'))
                .chain(word.split(['_', '.', '-', '@']));
            pieces
                .filter(|piece| piece.len() < word.len())
                .for_each(|piece| self.word(piece, part, false));
            if word.len() < 20 && !["", "in", "isin", "c"].contains(&word) {
                let name = word.rsplit('.').next().unwrap_or(word);
                is_announced = name.len() > 2 && names::is_participant(name);
            }
        }
        let words = Vec::from_iter(spelling::words(text).map(|word| (word, spelling::word(word))));
        for start in 0..words.len() {
            let mut hash = words[start].1;
            for end in start + 1..words.len().min(start + PHRASE) {
                hash = spelling::join(hash, words[end].1);
                let is_plain = |(word, _): &(&str, u64)| word.len() < 3 || (self.is_ordinary)(word);
                let is_numbers = words[start..=end]
                    .iter()
                    .all(|(word, _)| word.len() >= 3 && word.parse::<u64>().is_ok())
                    && end > start + 1;
                let (first, last) = (words[start].0, words[end].0);
                let offset = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
                let span = &text[offset(first)..offset(last) + last.len()];
                // As a barcode is.
                let is_code = !span.contains([' ', '\t', ','])
                    && span.contains(char::is_alphabetic)
                    && span.contains(char::is_numeric);
                if is_numbers
                    || is_code
                    || !words[start..=end]
                        .iter()
                        .all(|it| is_plain(it) || it.0.parse::<u64>().is_ok())
                {
                    self.probe(hash, part);
                }
            }
        }
    }

    fn word(&mut self, word: &str, part: usize, is_announced: bool) {
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        let least = if is_number { LEAST_DIGITS } else { LEAST_CHARS };
        let has_digit = word.bytes().any(|byte| byte.is_ascii_digit());
        if (word.len() >= least || is_announced && has_digit)
            && (has_digit || !(self.is_ordinary)(word))
        {
            self.probe(spelling::word(word), part);
        }
    }

    fn probe(&mut self, hash: u64, part: usize) {
        let source = self.source;
        self.sources[source].1 += 1;
        self.probes.push(Probe { key: Entry::key(hash), source: source as u32, part: part as u32 });
        if self.probes.len() == BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        self.probes.sort_unstable_by_key(|probe| probe.key);
        // One result may have once what another shows that many in the database have.
        let mut common = std::collections::HashSet::new();
        for (_, index) in self.indexes.iter().filter(|(_, index)| index.counts_people) {
            let note = |probe: &Probe, entry: Entry| {
                common.extend((entry.holders() > self.limit).then_some(probe.key))
            };
            let failure = index.find(&self.probes, |probe| probe.key, note).err();
            self.failure = self.failure.take().or(failure);
        }
        for (at, (_, index)) in self.indexes.iter().enumerate() {
            let note = |probe: &Probe, entry: Entry| {
                let is_expected = matches!(
                    (self.sources[probe.source as usize].0.trust, entry.kind()),
                    (Trust::Label, Kind::Level) | (Trust::Heading, Kind::Record)
                );
                let is_common = index.is_result
                    && entry.kind() != Kind::Identifier
                    && common.contains(&probe.key);
                if entry.holders() <= self.limit.min(COMMON - 1) && !is_expected && !is_common {
                    let key = (entry.kind() != Kind::Identifier, probe.source, at);
                    let (first, count) = self.found.entry(key).or_insert((probe.part, 0));
                    (*first, *count) = (probe.part.min(*first), *count + 1);
                }
            };
            let failure = index.find(&self.probes, |probe| probe.key, note).err();
            self.failure = self.failure.take().or(failure);
        }
        self.probes.clear();
    }

    /// Identifiers come first.
    pub(crate) fn finish(&mut self) -> io::Result<Vec<Match<'_>>> {
        self.flush();
        self.failure.take().map_or(Ok(()), Err)?;
        let found = self.found.iter().filter_map(|((is_value, source, dataset), (part, count))| {
            let (source, probes) = &self.sources[*source as usize];
            let kind = if *is_value { ConcernKind::RareValue } else { ConcernKind::Identifier };
            let is_chance = source.trust == Trust::Most && (*count < 3 || count * 10 < probes * 9);
            (!is_chance).then(|| Match {
                source,
                part: *part as usize,
                count: *count,
                kind,
                dataset: &self.indexes[*dataset].0,
            })
        });
        Ok(found.collect())
    }
}
