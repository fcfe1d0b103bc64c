//! How a stand-in's files differ from the real ones, in words that the model may read.

use std::collections::{BTreeMap, BTreeSet};

use heartwood_protocol::is_in;

use crate::columns::keys::long_number;
use crate::formats;
use crate::profile::file_names;

/// Tables that cannot be read here. Like any table's, their names are shown.
const UNREAD: &str =
    "rds rda rdata feather arrow fst h5 hdf5 h5ad mat pkl por ods xlsb bcf bgen mdb accdb duckdb";
/// More of a kind may be one for each participant.
const NAMED: usize = 3;

/// Of these files, each with the name that its stand-in would have had.
pub(super) fn without_stand_in<'a>(
    files: impl Iterator<Item = (&'a str, Option<&'a str>)>,
) -> Option<String> {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (name, shown) in files {
        let (ending, extension) = formats::extension(name);
        let is_plain =
            !name.contains('/') && long_number(name).is_none() && is_in(UNREAD, &extension);
        let is_kind = ending.len() <= 12 && ending.bytes().filter(u8::is_ascii_digit).count() <= 1;
        kinds
            .entry(if is_kind { ending } else { "" })
            .or_default()
            .push(shown.or(is_plain.then_some(name)));
    }
    let words = kinds.into_iter().map(|(ending, names)| {
        match names.iter().copied().collect::<Option<Vec<_>>>() {
            Some(names) if names.len() <= NAMED => names.join(", "),
            _ if ending.is_empty() => "files of no known kind".to_owned(),
            _ => format!("*{ending}"),
        }
    });
    let words = Vec::from_iter(words);
    (!words.is_empty())
        .then(|| format!("Only the real data has these, with no stand-in: {}.", words.join(", ")))
}

/// Of the files and sheets whose names were invented.
pub(super) fn patterns(invented: impl Iterator<Item = String>) -> Option<String> {
    let patterns =
        Vec::from_iter(BTreeSet::from_iter(invented.map(|name| file_names::as_pattern(&name))));
    (!patterns.is_empty()).then(|| {
        format!("The real data has other names, and maybe more, for these, so find them by pattern: {}.", patterns.join(", "))
    })
}

pub(super) fn written_as(real: &str, stand_in: &str) -> String {
    format!(
        "{real} cannot be written here, so its stand-in is {stand_in}. Code has to read whichever it finds."
    )
}
