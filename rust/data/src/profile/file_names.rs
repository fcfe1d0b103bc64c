//! File names that are safe to show. A folder of one file for each participant would list them all,
//! and the folders of a partitioned table are named after its values.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use crate::columns::keys::long_number;
use crate::formats::{self, Source};
use crate::profile::table::{has_one_person, is_keyless};

/// How many of a series get a stand-in.
const KEPT: usize = 3;
/// So many tables of one shape, with nothing in them to say whose they are, are a person's each.
const ONE_EACH: usize = 4;

/// The stand-in's name for each path, or `None` if its series has enough.
pub(crate) fn disguise(paths: &[&Path]) -> Vec<Option<String>> {
    let parts = |path: &Path| {
        path.iter().map(|part| part.to_string_lossy().into_owned()).collect::<Vec<_>>()
    };
    // `Smith_4471023` and `Jones_5582134` are a series too, since no long number comes twice.
    let numbered: HashSet<_> = paths
        .iter()
        .flat_map(|path| parts(path))
        .filter(|name| long_number(name).is_some())
        .collect();
    let numbers: HashSet<_> = numbered.iter().filter_map(|name| long_number(name)).collect();
    let patterns: HashSet<_> = numbered.iter().map(|name| pattern(name)).collect();
    let are_people = patterns.len() > 1 && numbers.len() == numbered.len();
    let pattern = |name: &str| match name.find('.').unwrap_or(name.len()) {
        stem if are_people
            && numbered.contains(name)
            && !name.contains('=')
            && long_number(&name[stem..]).is_none() =>
        {
            format!("\0{}", &name[stem..])
        }
        _ => pattern(name),
    };
    // At each depth, the first names that share a pattern. Two make a series.
    let mut series = HashMap::<_, Vec<String>>::new();
    for (depth, name) in paths.iter().flat_map(|path| parts(path).into_iter().enumerate()) {
        let names = series.entry((depth, pattern(&name))).or_default();
        if names.len() < KEPT && !names.contains(&name) {
            names.push(name);
        }
    }
    let rename = |path: &&Path, shown: &mut HashMap<String, Vec<String>>| {
        let (mut real, mut new) = (String::new(), Vec::new());
        for (depth, name) in parts(path).into_iter().enumerate() {
            let pattern = pattern(&name);
            let is_series = series[&(depth, pattern.clone())].len() > 1 || name.contains('=');
            let siblings = shown.entry(format!("{real}/{pattern}")).or_default();
            if !siblings.contains(&name) && siblings.len() < KEPT {
                siblings.push(name.clone());
            }
            let number = 9_000_001 + siblings.iter().position(|sibling| *sibling == name)?;
            real = format!("{real}/{name}");
            new.push(if is_series { pattern.replace('\0', &number.to_string()) } else { name });
        }
        Some(new.join("/"))
    };
    let mut shown = HashMap::new();
    paths.iter().map(|path| rename(path, &mut shown)).collect()
}

/// As [`disguise`], for tables of one shape that have no key. `None` unless they seem named after people.
/// With `are_keyed`, each is known to have one participant.
pub(crate) fn disguise_people(names: &[&str], are_keyed: bool) -> Option<Vec<Option<String>>> {
    let letters: HashSet<_> =
        names.iter().map(|name| name.replace(|c: char| c.is_ascii_digit(), "")).collect();
    let invent = |(at, name): (usize, &&str)| {
        let part = |(depth, part): (usize, &str)| {
            let ending =
                part.len() - if is_table(part) { formats::extension(part).0.len() } else { 0 };
            match names.iter().all(|other| other.split('/').nth(depth) == Some(part)) {
                true => part.to_owned(),
                false => format!("{}{}", 9_000_001 + at, &part[ending..]),
            }
        };
        (at < KEPT).then(|| Vec::from_iter(name.split('/').enumerate().map(part)).join("/"))
    };
    // So are those in folders that are one person's each.
    let is_known = are_keyed || names.iter().all(|name| as_pattern(name) != *name);
    (letters.len() >= if is_known { 2 } else { ONE_EACH })
        .then(|| names.iter().enumerate().map(invent).collect())
}

/// For each of a file's tables, its name in the stand-in as [`disguise`] has it, and whether it is one of
/// several of a shape that have no key. A table that has no name is `Some(None)`.
pub(super) fn disguise_sheets(sources: &[Source]) -> Vec<(Option<Option<String>>, bool)> {
    let names = Vec::from_iter(
        sources.iter().map(|it| it.sheet.as_deref().unwrap_or("-").replace('/', "\0")),
    );
    let mut shown = disguise(&Vec::from_iter(names.iter().map(Path::new)));
    let mut shapes = BTreeMap::<_, Vec<_>>::new();
    for (at, source) in
        sources.iter().enumerate().filter(|(_, it)| is_keyless(it) || has_one_person(it))
    {
        shapes.entry((&source.first_rows.names, has_one_person(source))).or_default().push(at);
    }
    let mut are_alike = vec![false; sources.len()];
    for ((_, are_keyed), alike) in shapes.into_iter().filter(|(_, alike)| alike.len() > 1) {
        let people =
            disguise_people(&Vec::from_iter(alike.iter().map(|at| &*names[*at])), are_keyed);
        for (at, name) in alike.iter().zip(people.unwrap_or_default()) {
            shown[*at] = name.filter(|name| !shown.contains(&Some(name.clone())));
        }
        alike.into_iter().for_each(|at| are_alike[at] = !are_keyed);
    }
    let shown = shown
        .into_iter()
        .zip(sources)
        .map(|(name, it)| Some(it.sheet.as_ref().and(Some(name?.replace('\0', "/")))));
    shown.zip(are_alike).collect()
}

/// With an invented number for each word that `is_person`.
pub(super) fn without_people(name: &str, is_person: impl Fn(&str) -> bool) -> String {
    let pieces = name.split_inclusive(['/', '_', '.', ' ']).map(|piece| {
        let word = piece.trim_end_matches(['/', '_', '.', ' ']);
        if word.len() > 4 && is_person(word) {
            format!("9000001{}", &piece[word.len()..])
        } else {
            piece.to_owned()
        }
    });
    pieces.collect()
}

/// With a `*` for each number that was invented.
pub(super) fn as_pattern(shown: &str) -> String {
    (9_000_001..)
        .take(KEPT)
        .fold(shown.to_owned(), |name, number: usize| name.replace(&number.to_string(), "*"))
}

/// Its ending is an extension, and no part of a value or a name.
fn is_table(name: &str) -> bool {
    formats::of(name).is_some() || ["txt", "dat"].contains(&&*formats::extension(name).1)
}

/// The name, with a NUL for each part that may be an identifier or a value.
fn pattern(name: &str) -> String {
    if let Some((column, _)) = name.split_once('=') {
        let extension = is_table(name).then(|| formats::extension(name).0);
        return format!("{column}=\0{}", extension.unwrap_or_default());
    }
    let is_number = |word: &str| {
        let runs: Vec<_> =
            word.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).collect();
        let is_year =
            matches!(runs[..], [run] if run.len() == 4 && ("1950".."2050").contains(&run));
        runs.concat().len() >= 3 && !is_year
    };
    let words = name.split_inclusive(['_', '.', ' ']).map(|piece| {
        let word = piece.trim_end_matches(['_', '.', ' ']);
        let label = word
            .split_once('-')
            .map(|(label, _)| label)
            .filter(|label| label.len() < 8 && label.chars().all(char::is_alphabetic));
        match is_number(word) {
            true => format!(
                "{}\0{}",
                label.map(|label| format!("{label}-")).unwrap_or_default(),
                &piece[word.len()..]
            ),
            false => piece.to_owned(),
        }
    });
    words.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disguised(paths: &str) -> String {
        let paths: Vec<_> = paths.split(' ').map(Path::new).collect();
        disguise(&paths).into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_series_is_renamed_and_cut_and_other_names_stay() {
        let kept = "person.csv icd10.csv icd9.csv ukb45678.tab claims_2019.csv claims_2020.csv";
        assert_eq!(disguised(kept), kept);
        assert_eq!(
            disguised("sub-101.csv sub-102.csv sub-103.csv sub-104.csv"),
            "sub-9000001.csv sub-9000002.csv sub-9000003.csv"
        );
        assert_eq!(disguised("Ng_4471023.csv Oz_5582134.csv"), "9000001.csv 9000002.csv");
        assert_eq!(disguised("P1234/labs.csv P5678/labs.csv"), "9000001/labs.csv 9000002/labs.csv");
        assert_eq!(disguised("t/town=Ely/part-0.parquet"), "t/town=9000001/part-0.parquet");
    }
}
