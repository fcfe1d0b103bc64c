//! File names that are safe to show. A folder of one file for each participant would list them all,
//! and the folders of a partitioned table are named after its values.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use crate::columns::keys::long_number;
use crate::formats;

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
pub(crate) fn disguise_people(names: &[&str]) -> Option<Vec<Option<String>>> {
    let letters: HashSet<_> =
        names.iter().map(|name| name.replace(|c: char| c.is_ascii_digit(), "")).collect();
    let invent = |(at, name): (usize, &&str)| {
        let part = |(depth, part): (usize, &str)| {
            let ending = formats::of(part).and(part.rfind('.')).map_or(part.len(), |at| {
                if part.ends_with("gz") { part[..at].rfind('.').unwrap_or(at) } else { at }
            });
            match names.iter().all(|other| other.split('/').nth(depth) == Some(part)) {
                true => part.to_owned(),
                false => format!("{}{}", 9_000_001 + at, &part[ending..]),
            }
        };
        (at < KEPT).then(|| Vec::from_iter(name.split('/').enumerate().map(part)).join("/"))
    };
    (letters.len() >= ONE_EACH).then(|| names.iter().enumerate().map(invent).collect())
}

/// The name, with a NUL for each part that may be an identifier or a value.
fn pattern(name: &str) -> String {
    if let Some((column, _)) = name.split_once('=') {
        let extension = formats::of(name)
            .and(name.rsplit_once('=').and_then(|(_, rest)| rest.find('.').map(|at| &rest[at..])));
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
