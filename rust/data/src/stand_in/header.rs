//! Which of a table's headings can be shown. A heading is copied, so it must be known not to be data.

use super::keys::is_numbering;
use super::watch::{Cell, shape};
use crate::names;

/// What numbered columns are commonly named after, where they are not people.
const SERIES: &str = "v x y q pc item question week day month year visit wave time t dx diag icd \
    proc var col column dim factor rs ensg enst cg chr";

pub(super) const NO_HEADER: &str = "seems to have no row of column names, so the stand-in has none";
pub(super) const UNSURE: &str =
    "starts with a row that could be a participant's, so its columns have invented names";
pub(super) const SAMPLES: &str =
    "seems to have a column for each sample, so the names of those columns are invented too";

/// `None` if there is too little to tell.
pub(super) fn is_header(first: &[String], rows: &[Vec<String>]) -> Option<bool> {
    let (mut is_data, mut is_named, mut named_measures, mut doubted) =
        (false, false, 0, Vec::new());
    for (at, heading) in first.iter().map(|heading| heading.trim()).enumerate() {
        // Files that were joined end to end repeat their header.
        let cells = || {
            let others = rows.iter().filter(|row| *row != first);
            others.filter_map(|row| row.get(at)).map(|cell| cell.trim())
        };
        let present =
            || cells().filter(|cell| !matches!(Cell::read(cell.as_bytes()), Cell::Missing));
        let is_text = |cell: &&str| matches!(Cell::read(cell.as_bytes()), Cell::Text);
        let is_alike = |cell: &str| cell.bytes().map(shape).eq(heading.bytes().map(shape));
        let has_digit = heading.contains(|c: char| c.is_ascii_digit());
        // A second row of headings can repeat the first.
        let recurs =
            cells().skip(usize::from(names::is_label(heading))).any(|cell| cell == heading);
        let is_measure = present().filter(is_text).count() * 2 < present().count();
        let is_joined = heading.contains(['_', '.']) && !heading.contains(' ');
        match Cell::read(heading.as_bytes()) {
            Cell::Missing => {}
            Cell::Text if at == 0 && names::is_key(heading) && !has_digit && !recurs => {
                return Some(true);
            }
            Cell::Text
                if recurs || heading.contains('@') || has_digit && present().any(is_alike) =>
            {
                is_data = true
            }
            Cell::Text if names::is_label(heading) => {
                is_named |= is_measure || names::is_identifier(heading)
            }
            Cell::Text
                if is_measure && heading.starts_with(|c: char| c.is_alphabetic() || c == '_') =>
            {
                named_measures += 1
            }
            Cell::Text if is_joined && !present().any(|cell| cell.contains(['_', '.'])) => {}
            Cell::Text if heading.len() > 1 => doubted.push(heading),
            Cell::Text => {}
            Cell::Number { .. } | Cell::Date(_) => is_data = true,
        }
    }
    // One word where a number belongs may be `unknown`. Several in one row are names.
    let enough = if doubted.iter().any(|heading| heading.contains(' ')) { 4 } else { 3 };
    if is_data {
        Some(false)
    } else {
        (is_named || doubted.is_empty() || named_measures >= enough).then_some(true)
    }
}

/// The columns that are named after samples or people.
pub(super) fn samples(names: &[String], rows: &[Vec<String>]) -> Vec<usize> {
    let shaped = |text: &str| Vec::from_iter(text.bytes().map(shape));
    let person = names.iter().position(|name| names::numbers_people(name));
    let own =
        person.and_then(|at| rows.first()?.get(at)).filter(|cell| cell.parse::<f64>().is_err());
    let stem = |name: &str| name.to_lowercase().replace(|c: char| c.is_ascii_digit(), "");
    let numbered =
        |name: &&String| name.contains(|c: char| c.is_ascii_digit()) && !is_variable(name);
    let mut series = std::collections::HashMap::<_, usize>::new();
    names.iter().filter(numbered).for_each(|name| *series.entry(stem(name)).or_default() += 1);
    let has_features = names.len() > 6 && names::mentions(&names[0], "gene probe feature variant");
    let is_sample = |name: &String| match person {
        _ if !numbered(&name) => {
            person.is_none()
                && has_features
                && !names::is_label(name)
                && !is_variable(name)
                && name != &names[0]
                && is_proper(name)
        }
        // Its rows are people, so its columns are variables unless they are spelled as people are.
        Some(_) => {
            let is_personal = names::numbers_people(&stem(name))
                || names::is_in("sub pt", stem(name).trim_end_matches(['-', '_']));
            is_numbering(name)
                && (is_personal || own.is_some_and(|own| shaped(own) == shaped(name)))
        }
        None => series[&stem(name)] >= 3 || name.bytes().filter(u8::is_ascii_digit).count() >= 4,
    };
    (0..names.len()).filter(|at| is_sample(&names[*at])).collect()
}

/// As a person's name is written.
fn is_proper(name: &str) -> bool {
    name.starts_with(char::is_uppercase) && name.chars().skip(1).any(char::is_lowercase)
}

/// Its number is that of a field, a year, a visit or the like.
fn is_variable(name: &str) -> bool {
    let words = names::words(name);
    let letters = |word: &String| word.replace(|c: char| c.is_ascii_digit(), "");
    let is_field = |word: &String| word.starts_with('p') && letters(word) == "p";
    let is_year = |word: &String| word.len() == 4 && ("1900".."2100").contains(&word.as_str());
    let is_part = |word: &String| names::is_in("i a", &letters(word)) && word.len() <= 4;
    let is_measure = |word: &String| {
        names::is_in(SERIES, &letters(word))
            || names::is_attribute(word)
            || names::is_attribute(&letters(word))
    };
    match &words[..] {
        // UK Biobank's three spellings: `participant.p21001_i0`, `f.21001.0.0` and `21001-0.0`.
        [table, field, rest @ ..] if table == "participant" && is_field(field) => {
            rest.iter().all(is_part)
        }
        [field, rest @ ..] if is_field(field) && !rest.is_empty() && rest.iter().all(is_part) => {
            true
        }
        [f, _, _, _] if f == "f" => true,
        [_, instance, array]
            if instance.len() == 1 && array.len() <= 2 && letters(instance).is_empty() =>
        {
            true
        }
        // A few digits after such a word count something. More may number someone.
        all => {
            let is_short = |word: &String| {
                word.len() - letters(word).len() <= 3
                    || is_year(word)
                    || names::is_in("rs ensg enst cg", &letters(word))
            };
            all.iter().all(is_short) && all.iter().any(|word| is_measure(word) || is_year(word))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Vec<Vec<String>> {
        text.lines().map(|line| line.split(',').map(str::to_owned).collect()).collect()
    }

    fn judged(text: &str) -> Option<bool> {
        is_header(&rows(text)[0], &rows(text)[1..])
    }

    #[test]
    fn a_first_row_of_data_is_not_taken_for_names() {
        for data in [
            "1001,Ng,54\n1002,Oz,61",
            "Ng,F\nOz,F",
            "Ng,MRN-001\nOz,MRN-002",
            "Ng,unknown,54\nOz,3,61",
        ] {
            assert_eq!(judged(data), Some(false), "{data}");
        }
        for named in [
            "who,years\nNg,54",
            "eid,31,34\n1001,0,1950",
            "a,hba1c\nx,6.1\na,hba1c",
            "sex,site\nF,Ely",
        ] {
            assert_eq!(judged(named), Some(true), "{named}");
        }
        for doubted in [
            "Jane Ng,Type II diabetes\nAl Oz,Gout",
            "Jane Ng,HIV positive,90+\nAl Oz,Gout,54",
            "Ng,unknown,refused\nOz,54,3",
        ] {
            assert_eq!(judged(doubted), None, "{doubted}");
        }
    }

    #[test]
    fn columns_that_number_people_are_samples_and_those_that_number_fields_are_not() {
        let count = |first: &str, name: fn(usize) -> String, columns| {
            let names: Vec<_> =
                [first.to_owned()].into_iter().chain((1..=columns).map(name)).collect();
            samples(&names, &[]).len()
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
    }
}
