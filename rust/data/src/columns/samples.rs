//! Which columns are named after samples or people, so that their names cannot be copied.

use std::collections::{HashMap, HashSet};

use heartwood_protocol::is_in;

use crate::columns::cell::{Cell, shape};
use crate::columns::header::is_full_name;
use crate::columns::keys::is_numbering;
use crate::names;

/// What numbered columns are commonly named after, where they are not people.
const SERIES: &str = "v x y q pc item question week day month year visit wave time t dx diag icd \
    proc var col column dim factor rs ensg enst cg chr";

/// What the rows of a matrix are, when its columns are people.
const FEATURES: &str = "gene geneid probe probeset feature variant transcript protein peptide \
    metabolite taxon taxa otu asv species genus marker snp cpg peak ensembl ref";

pub(crate) const WARNING: &str =
    "seems to have a column for each sample, so the names of those columns are invented too";

/// Its rows are genes or the like, so that its columns would be people.
pub(crate) fn has_features(names: &[String], rows: &[Vec<String>]) -> bool {
    let is_text = |row: &Vec<String>| {
        row.first().is_some_and(|cell| matches!(Cell::read(cell.as_bytes()), Cell::Text))
    };
    let is_unnamed = |first: &str| first.is_empty() || is_in("name id", &first.to_lowercase());
    let is_accession = |row: &Vec<String>| {
        row.first()
            .is_some_and(|it| ["ENS", "cg", "rs", "ILMN"].iter().any(|start| it.starts_with(start)))
    };
    names.first().is_some_and(|first| {
        names::mentions(first, FEATURES)
            || first.is_empty() && rows.first().is_some_and(is_text)
            || is_unnamed(first) && rows.first().is_some_and(is_accession)
    })
}

/// The columns that are named after samples or people.
pub(crate) fn find(names: &[String], rows: &[Vec<String>]) -> Vec<usize> {
    let is_of_people = |name: &String| {
        names::numbers_people(name) || names::is_key(name) && names::mentions(name, "sample record")
    };
    let person = names.iter().position(is_of_people);
    let keys = || rows.iter().filter_map(|row| row.get(person.unwrap_or(0)));
    let stem = |name: &str| name.to_lowercase().replace(|c: char| c.is_ascii_digit(), "");
    let numbered = |name: &&String| {
        name.contains(|c: char| c.is_ascii_digit()) && !is_variable(name) && !is_slot(name)
    };
    let mut series = HashMap::<_, usize>::new();
    names.iter().filter(numbered).for_each(|name| *series.entry(stem(name)).or_default() += 1);
    let is_numbered_sample = |name: &String| match person {
        _ if !numbered(&name) => false,
        // Its rows are people, so its columns are variables unless they are spelled as people are.
        Some(_) => {
            let is_personal = names::numbers_people(&stem(name))
                || is_in("sub pt", stem(name).trim_end_matches(['-', '_']));
            // R puts an X before a name that starts with a digit.
            let is_alike = |key: &String| {
                [name, name.trim_start_matches('X')]
                    .iter()
                    .any(|it| it.bytes().map(shape).eq(key.bytes().map(shape)))
            };
            is_numbering(name) && (is_personal || keys().take(1).any(is_alike))
        }
        None => series[&stem(name)] >= 3 || name.bytes().filter(u8::is_ascii_digit).count() >= 4,
    };
    let is_known = |at: usize| at == 0 || names[at].is_empty() || names::is_label(&names[at]);
    let is_measure = |at: usize| {
        let cell = rows.first().and_then(|row| row.get(at));
        cell.is_none_or(|cell| !matches!(Cell::read(cell.trim().as_bytes()), Cell::Text))
    };
    // As in a table of who is related to whom.
    let own: HashSet<_> = keys().filter(|key| key.len() > 1 && person.is_some()).collect();
    let is_sample = |at: &usize| {
        is_numbered_sample(&names[*at])
            || !is_known(*at) && own.contains(&names[*at]) && !is_variable(&names[*at])
    };
    let found: Vec<_> = (0..names.len()).filter(is_sample).collect();
    let full_names = (1..names.len())
        .filter(|at| !is_known(*at) && is_measure(*at) && is_full_name(&names[*at]));
    let is_matrix = person.is_none()
        && (found.len() >= 2
            || has_features(names, rows)
            || full_names.count() * 3 >= (names.len() * 2).max(6));
    // In a matrix, a column is a sample unless it is known to be something else.
    let is_rest =
        |at: usize| is_matrix && !is_known(at) && is_measure(at) && !is_variable(&names[at]);
    let is_among = |at: usize| is_matrix && !is_known(at) && found.len() >= 2 && found[0] < at;
    (0..names.len())
        .filter(|at| found.binary_search(at).is_ok() || is_rest(*at) || is_among(*at))
        .collect()
}

/// It is one of several places for the same thing, as `ICD9_DGNS_CD_2` is.
fn is_slot(name: &str) -> bool {
    let is_short = |word: &String| word.bytes().filter(u8::is_ascii_digit).count() <= 2;
    let words = names::words(name);
    words.first().is_some_and(|first| names::is_attribute(first)) && words.iter().all(is_short)
}

/// Its number is that of a field, a year, a visit or the like.
fn is_variable(name: &str) -> bool {
    let words = names::words(name);
    let letters = |word: &String| word.replace(|c: char| c.is_ascii_digit(), "");
    let is_number = |word: &String, most: usize| word.len() <= most && letters(word).is_empty();
    let is_field = |word: &String| word.len() <= 7 && word.starts_with('p') && letters(word) == "p";
    let is_year = |word: &String| word.len() == 4 && ("1900".."2100").contains(&word.as_str());
    let is_part = |word: &String| is_in("i a", &letters(word)) && word.len() <= 4;
    let is_measure = |word: &String| {
        is_in(SERIES, &letters(word))
            || names::is_attribute(word)
            || names::is_attribute(&letters(word))
    };
    match &words[..] {
        // UK Biobank's three spellings: `participant.p21001_i0`, `f.21001.0.0` and `21001-0.0`.
        [table, field, rest @ ..] if table == "participant" && is_field(field) => {
            rest.iter().all(is_part)
        }
        [field, rest @ ..]
            if name.starts_with('p')
                && is_field(field)
                && !rest.is_empty()
                && rest.iter().all(is_part) =>
        {
            true
        }
        [f, field, _, _] if f == "f" => is_number(field, 6),
        [field, instance, array]
            if name.contains('.') && is_number(field, 6) && is_number(instance, 1) =>
        {
            is_number(array, 3)
        }
        // A few digits after such a word count something. More may number someone.
        all => {
            let counts = |word: &String| {
                is_year(word)
                    || is_number(word, 2)
                    || is_in("rs ensg enst cg", &letters(word))
                    || is_measure(word) && word.len() - letters(word).len() <= 3
                    || names::is_known(word)
                        && !names::numbers_people(&format!("{}_id", letters(word)))
            };
            all.iter().all(counts) && all.iter().any(|word| is_measure(word) || is_year(word))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_that_number_people_are_samples_and_those_that_number_fields_are_not() {
        let count = |first: &str, name: fn(usize) -> String, columns| {
            let names: Vec<_> =
                [first.to_owned()].into_iter().chain((1..=columns).map(name)).collect();
            find(&names, &[]).len()
        };
        assert_eq!(count("gene", |n| format!("MRN00482{n:02}"), 12), 12);
        assert_eq!(count("gene", |n| format!("{}", 7_310_500 + n), 1), 1);
        assert_eq!(count("gene", |n| format!("S{n}"), 4), 4);
        assert_eq!(count("patient_id", |n| format!("MRN00482{n:02}"), 2), 2);
        assert_eq!(count("participant.eid", |n| format!("participant.p22009_a{n}"), 20), 0);
        assert_eq!(count("x", |n| format!("participant.p22009_a{n}"), 20), 0);
        assert_eq!(count("x", |n| format!("f.22009.0.{n}"), 20), 0);
        assert_eq!(count("region", |n| format!("{}", 2000 + n), 20), 0);
        assert_eq!(count("x", |n| format!("week_{n:02}"), 30), 0);
        assert_eq!(count("x", |n| format!("MRN44710{n:02}_1_2"), 40), 40);
        assert_eq!(count("x", |n| format!("P44710{n:02}_A1"), 40), 40);
        assert_eq!(count("x", |n| format!("PT4{n:02}_day1"), 40), 40);
        assert_eq!(count("CLM_ID", |n| format!("ICD9_DGNS_CD_{n}"), 10), 0);
        assert_eq!(count("SEQN", |n| format!("DIQ{n:02}0"), 9), 0);
        assert_eq!(count("SampleID", |n| format!("CCL{n}"), 9), 0);
    }

    #[test]
    fn every_column_of_a_matrix_is_a_sample_unless_it_is_known_to_be_something_else() {
        for (table, expected) in [
            (
                "gene_id,TCGA-A1-A0SB-01A,TCGA-V4-A9E5-01A,TCGA-3C-AAAU-01A\nENSG1,1,2,3",
                vec![1, 2, 3],
            ),
            ("gene,length,ng_jane,oz_al\nTP53,1,2,3", vec![2, 3]),
            ("what,Jane Ng,Al Oz,Bo Li\nE. coli,1,2,3", vec![1, 2, 3]),
            ("IID,4471000,X4471001\n4471000,1,0", vec![1, 2]),
            ("gene,baseMean,log2FoldChange,padj,day1\nTP53,1,2,3,4", vec![]),
            ("site,sodium,potassium\nEly,1,2", vec![]),
            ("eid,21001,41270\n4471000,1,2", vec![]),
        ] {
            let rows: Vec<Vec<_>> =
                table.lines().map(|line| line.split(',').map(str::to_owned).collect()).collect();
            assert_eq!(find(&rows[0], &rows[1..]), expected, "{table}");
        }
    }
}
