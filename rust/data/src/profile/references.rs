//! Reference files: public ones among a dataset's, which the model reads as they are.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use heartwood_protocol::is_in;

use crate::columns::batch::Batch;
use crate::columns::column::{Column, Kind};
use crate::columns::keys::{Chosen, Joins, Keys};
use crate::formats::{self, Holds, Reading, Source};
use crate::names;
use crate::profile::Table;
use crate::sources::files::Member;

const OMOP: &str = "concept concept_ancestor concept_class concept_relationship concept_synonym domain \
    drug_strength relationship vocabulary";
/// How many of a reference's codes a column draws from.
const CODES: usize = 20;

pub(super) const CUT_DOWN: &str = "A reference file has to be public as it is. A vocabulary that was cut \
    down to the codes in use says which codes your participants have, even if only one does.";

fn stem(member: &Member) -> String {
    formats::stem(&member.name.to_string_lossy()).to_lowercase()
}

pub(super) fn is_known(member: &Member) -> bool {
    is_usually_public(&stem(member))
}

/// By the name of a file or a table, in lower case.
pub(crate) fn is_usually_public(stem: &str) -> bool {
    is_in(OMOP, stem)
        || stem.starts_with("d_")
        || stem.starts_with("readme")
        || names::words(stem).concat().contains("datadictionary")
}

/// Why it cannot be one. `chosen` is what the researcher has said of a table's participant column.
pub(super) fn objection(
    member: &Member,
    joins: &Joins,
    chosen: impl Fn(&Source) -> Chosen,
) -> Option<String> {
    if member.path.is_symlink() {
        return Some("it is a link".to_owned());
    }
    let Some(format) = formats::of_file(&member.path) else {
        return lists_people(&member.path, joins)
            .then(|| "it has participants' identifiers".to_owned());
    };
    let objection = |source: &Source| {
        let first = &source.first_rows;
        let keys = Keys::of(first, joins, chosen(source));
        let is_list = is_known(member) || names::list_codes(&first.names);
        let is_named =
            |name: &String| names::is_identifier(name) && !is_in("id name", &name.to_lowercase());
        let column = (first.names.iter().position(is_named))
            .or(keys.counted.first().filter(|_| keys.is_settled).map(|key| key.at))
            .or(keys.participant.filter(|_| !is_list));
        match column {
            _ if source.holds != Holds::Rows => Some("it holds genotypes".to_owned()),
            _ if !source.samples.is_empty() && !is_list => {
                Some("it has a column for each sample".to_owned())
            }
            column => column
                .map(|at| format!("its column `{:.100}` may say whose a row is", first.names[at])),
        }
    };
    format
        .open(&member.path, false)
        .map_or_else(|error| Some(error.to_string()), |it| it.iter().find_map(objection))
}

fn lists_people(path: &Path, joins: &Joins) -> bool {
    let mut start = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(1 << 20).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let words = start.split(|c: char| c.is_whitespace() || ",;:|\"'()".contains(c));
    words.map(|word| word.trim_end_matches('.')).any(|word| word.len() > 4 && joins.is_person(word))
}

/// Gives each column of codes some from the reference whose first column it is named after.
pub(super) fn link(tables: &mut [Table], references: &[&Member]) {
    let opened = references.iter().filter_map(|member| {
        let sources = formats::of_file(&member.path)?.open(&member.path, false).ok()?;
        Some(sources.into_iter().map(move |source| (*member, source)))
    });
    let mut lists = Vec::from_iter(opened.flatten().filter(|(_, source)| key_of(source).is_some()));
    // `concept_synonym` starts with `concept_id` too.
    lists.sort_by_key(|(member, _)| stem(member).len());
    for (member, mut source) in lists {
        let Some((at, key)) = key_of(&source) else { continue };
        let points_here = |column: &&mut Column| {
            let is_code =
                column.kind.is_key() || matches!(column.kind, Kind::Integer | Kind::Text { .. });
            is_code
                && column.person.is_none()
                && column.reference.is_none()
                && names::words(&column.name).ends_with(&key)
        };
        let mut columns = Vec::from_iter(
            tables.iter_mut().flat_map(|table| &mut table.columns).filter(points_here),
        );
        let Some(Ok(codes)) = (!columns.is_empty()).then(|| codes(&mut source, at)) else {
            continue;
        };
        for column in &mut columns {
            // OMOP says in which domain a concept is, and names its columns after those.
            let words = names::words(&column.name);
            let domain = if words.contains(&"type".to_owned()) { "type" } else { &words[0] };
            let fitting = codes.get(domain).or(codes.get("")).into_iter().flatten();
            let fitting =
                fitting.filter(|code| !column.kind.is_number() || code.parse::<f64>().is_ok());
            let fitting = Vec::from_iter(fitting.cloned());
            column.reference =
                (!fitting.is_empty()).then(|| (member.name.display().to_string(), fitting));
        }
    }
}

/// Its column of codes, which is the first that does not just number its rows, and that column's words.
fn key_of(source: &Source) -> Option<(usize, Vec<String>)> {
    let words = source.first_rows.names.iter().map(|name| names::words(name)).enumerate();
    { words }
        .find(|(_, words)| !is_in("row rowid", &words.concat()) && !words.is_empty())
        .filter(|(_, words)| words != &["id"])
}

/// The first codes of each domain, by the first word of its name. Those of any are under no word.
fn codes(source: &mut Source, key: usize) -> io::Result<BTreeMap<String, Vec<String>>> {
    let find = |wanted: &str| {
        source.first_rows.names.iter().position(|name| name.eq_ignore_ascii_case(wanted))
    };
    let (domain, standard) = (find("domain_id"), find("standard_concept"));
    let (mut by_domain, mut is_enough) = (BTreeMap::<String, Vec<String>>::new(), false);
    let beside = Vec::from_iter([Some(key), domain, standard].into_iter().flatten());
    let read = (source.rows)(Reading::Whole(&beside), &mut |batch: Batch| {
        for row in
            (0..batch.rows()).filter(|row| standard.is_none_or(|at| batch.cell(at, *row) == "S"))
        {
            for domain in
                [domain.map(|at| batch.cell(at, row)), Some("".into())].into_iter().flatten()
            {
                if by_domain.get(&*domain).is_none_or(|codes| codes.len() < CODES)
                    && by_domain.len() < 1000
                {
                    let (code, codes) = (
                        batch.cell(key, row).into_owned(),
                        by_domain.entry(domain.into_owned()).or_default(),
                    );
                    codes.extend((!code.is_empty() && !codes.contains(&code)).then_some(code));
                }
            }
        }
        is_enough = domain.is_none() && batch.rows() >= CODES;
        if is_enough { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    });
    read.or_else(|error| if is_enough { Ok(()) } else { Err(error) })?;
    // `Condition` comes before `Condition Status`, and wins.
    let by_word = by_domain.into_iter().rev().map(|(domain, codes)| {
        (names::words(&domain).into_iter().next().unwrap_or_default(), codes)
    });
    Ok(by_word.fold(BTreeMap::new(), |mut all, (word, codes)| (all.insert(word, codes), all).1))
}
