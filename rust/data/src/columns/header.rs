//! Whether a table's first row is its headings. A heading is copied, so it must be known not to be data.

use heartwood_protocol::is_in;

use crate::columns::cell::{Cell, shape};
use crate::columns::keys::long_number;
use crate::names;

/// People write these where a number belongs.
const NON_ANSWERS: &str = "unknown refused declined pending missing not none unable other n";

const MOST_FURTHER: usize = 3;
/// As UK Biobank's have, at the most.
const FIELD_DIGITS: usize = 6;

pub(crate) const NO_HEADER: &str = "seems to have no row of column names, so the stand-in has none";
pub(crate) const UNSURE: &str =
    "starts with a row that could be a participant's, so its columns have invented names";

/// What one cell of a first row says about that row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// It is a value of its column.
    Data,
    /// It has several words, capitalised as the cells below it are.
    LikeData,
    Unknown,
    /// Unknown words, joined as programs join them.
    Joined,
    /// Unknown words, above numbers.
    Measure,
    Label,
    /// A label above numbers.
    MeasureLabel,
    /// It could hardly be anything but the name of a key.
    Key,
}

/// `None` if there is too little to tell.
pub(crate) fn is_header(first: &[String], rows: &[Vec<String>]) -> Option<bool> {
    // Files that were joined end to end repeat their header.
    let rows: Vec<_> = rows.iter().filter(|row| *row != first).collect();
    let sign = |(at, heading): (usize, &String)| {
        let cells: Vec<_> = rows.iter().filter_map(|row| Some(row.get(at)?.trim())).collect();
        sign(heading.trim(), &cells, at == 0)
    };
    let signs: Vec<_> = first.iter().enumerate().map(sign).collect();
    let count = |wanted| signs.iter().filter(|sign| **sign == Some(wanted)).count();
    let (labels, measures) =
        (count(Evidence::Label) + count(Evidence::MeasureLabel), count(Evidence::Measure));
    let doubts = count(Evidence::Unknown) + 2 * count(Evidence::LikeData);
    match () {
        () if signs.first() == Some(&Some(Evidence::Key)) => {
            (!has_values(first, &rows)).then_some(true)
        }
        () if count(Evidence::Data) > 0 => Some(false),
        () if count(Evidence::Key) > 0 => Some(true),
        () if doubts == 0 => {
            (count(Evidence::Joined) == 0 || labels + measures > 0).then_some(true)
        }
        // One word where a number belongs may be an answer. Several in one row are names.
        () => (labels + count(Evidence::MeasureLabel) > doubts
            || measures + count(Evidence::MeasureLabel) >= 3 && count(Evidence::LikeData) == 0)
            .then_some(true),
    }
}

/// Whether a row that starts with the name of a key goes on with values, as `MRN,4471007` does. Fields
/// and days can be headings too, but then identifiers stand below the key.
fn has_values(first: &[String], rows: &[&Vec<String>]) -> bool {
    let is_value =
        |cell: &&String| !Cell::is_text(cell) && !Cell::is_missing(cell) || cell.contains('@');
    let is_identifier = |row: &&&Vec<String>| {
        row[0].contains(|c: char| c.is_ascii_digit())
            && !matches!(Cell::read(row[0].trim().as_bytes()), Cell::Date(_))
    };
    let is_keyed =
        rows.iter().filter(|row| !row.is_empty()).filter(is_identifier).count() * 2 > rows.len();
    let is_long = |cell: &String| {
        cell.contains('@') || long_number(cell).is_some_and(|it| it.len() > FIELD_DIGITS)
    };
    first.iter().filter(is_value).any(|cell| !is_keyed || is_long(cell))
}

/// Whether the first of these records says whose file it is, above the real header.
pub(crate) fn is_preamble(records: &[Vec<String>]) -> bool {
    let [first, next, rows @ ..] = records else { return false };
    let is_date = |row: &Vec<String>| {
        row.first().is_some_and(|it| matches!(Cell::read(it.trim().as_bytes()), Cell::Date(_)))
    };
    first.first().is_some_and(|name| names::is_identifier(name))
        && (first.last().is_some_and(String::is_empty)
            || first.iter().any(|cell| !Cell::is_text(cell))
            || rows.first().is_some_and(is_date))
        && next
            .first()
            .is_some_and(|name| Cell::is_text(name) && !name.contains(|c: char| c.is_ascii_digit()))
        && is_header(next, rows) == Some(true)
}

fn sign(heading: &str, cells: &[&str], is_first: bool) -> Option<Evidence> {
    match Cell::read(heading.as_bytes()) {
        Cell::Missing(_) => return None,
        Cell::Number(_) | Cell::Date(_) => return Some(Evidence::Data),
        Cell::Text => {}
    }
    let present = || cells.iter().filter(|it| !Cell::is_missing(it));
    let mostly = |test: &dyn Fn(&str) -> bool| {
        present().filter(|cell| test(cell)).count() * 2 > present().count()
    };
    let is_measure = mostly(&|cell| !matches!(Cell::read(cell.as_bytes()), Cell::Text));
    let is_alike = |cell: &&str| cell.bytes().map(shape).eq(heading.bytes().map(shape));
    let (words, is_label) = (names::words(heading), names::is_label(heading));
    let has_digit = heading.contains(|c: char| c.is_ascii_digit());
    let is_spaced = heading.contains(' ');
    // A second row of headings can repeat the first.
    let recurs = cells.iter().skip(usize::from(is_label)).any(|cell| *cell == heading);
    // `Patient` by itself could be someone's role.
    let is_key = match is_first {
        true => names::is_key(heading) && (is_label || !is_spaced || heading.ends_with("ID")),
        false => {
            names::is_identifier(heading)
                && is_label
                && (words.len() > 1 || !names::is_known(&words[0]))
        }
    };
    Some(match () {
        () if is_key && !has_digit && !recurs => Evidence::Key,
        () if recurs || heading.contains('@') || has_digit && present().any(is_alike) => {
            Evidence::Data
        }
        () if is_label && is_measure => Evidence::MeasureLabel,
        () if is_label => Evidence::Label,
        () if is_measure && words.first().is_some_and(|word| is_in(NON_ANSWERS, word)) => {
            Evidence::Unknown
        }
        () if is_measure && heading.starts_with(|c: char| c.is_alphabetic() || c == '_') => {
            Evidence::Measure
        }
        () if heading.contains(['_', '.'])
            && !is_spaced
            && !present().any(|it| it.contains(['_', '.'])) =>
        {
            if words.iter().any(|word| names::is_known(word)) {
                Evidence::Label
            } else {
                Evidence::Joined
            }
        }
        () if is_full_name(heading) && mostly(&is_full_name) => Evidence::LikeData,
        () if heading.len() > 1 => Evidence::Unknown,
        () => return None,
    })
}

/// How many of the `rows` below a header are headings too, as survey tools and pandas write them.
pub(crate) fn further_rows(first: &[String], rows: &[Vec<String>]) -> usize {
    let body = rows
        .get(MOST_FURTHER..)
        .filter(|body| body.len() > 1)
        .or(rows.last_chunk::<1>().map(|it| &it[..]));
    let is_measure = |at: &usize| {
        let cells = body.into_iter().flatten().filter_map(|row| row.get(*at));
        let mut present = cells.filter(|cell| !Cell::is_missing(cell)).peekable();
        present.peek().is_some() && present.all(|cell| !Cell::is_text(cell))
    };
    let measures = Vec::from_iter((0..first.len()).filter(is_measure));
    let is_heading = |row: &&Vec<String>| {
        let is_worded = |at: &usize| {
            let cell = row.get(*at).map_or("", |cell| cell.trim());
            cell.starts_with(|c: char| c.is_alphabetic() || "{([%".contains(c))
                && Cell::is_text(cell)
                && (cell.len() > 20 || !names::mentions(cell, NON_ANSWERS))
        };
        let is_blank = |at: &usize| row.get(*at).is_none_or(|cell| cell.trim().is_empty());
        let worded = Vec::from_iter(measures.iter().filter(|at| is_worded(at)));
        // pandas gives the name of its index a row of its own.
        let names_index = first[0].is_empty()
            && names::is_label(&row[0])
            && (1..row.len()).all(|at| is_blank(&at));
        let is_like_data = |(at, cell): (usize, &String)| {
            let mut below = body.into_iter().flatten().filter_map(|row| row.get(at));
            !cell.is_empty()
                && (below.clone().any(|it| it == cell)
                    || is_full_name(cell)
                        && below.all(|it| is_full_name(it))
                        && !names::is_label(cell))
        };
        names_index
            || *row != first
                && !row.iter().enumerate().any(is_like_data)
                && measures.iter().all(|at| is_worded(at) || is_blank(at))
                && (worded.len() > 1 || worded.iter().any(|at| names::is_key(&first[**at])))
    };
    rows.iter().take(MOST_FURTHER).take_while(|row| !row.is_empty() && is_heading(row)).count()
}

/// A cell of a further row that can be copied unseen, since it is nobody's value.
pub(crate) fn is_plain_heading(cell: &str, name: &str) -> bool {
    cell.is_empty() || cell == name || names::is_label(cell) && !cell.contains(' ')
}

/// As a person's name is written.
pub(crate) fn is_full_name(name: &str) -> bool {
    let is_proper =
        |word: &str| word.starts_with(char::is_uppercase) && word.chars().any(char::is_lowercase);
    name.contains(' ') && name.split_whitespace().all(is_proper)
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
    fn further_headings_are_told_from_a_participant_s_answers() {
        let body = "1001,54,3\n1002,61,4\n1003,33,4\n1004,41,1";
        for (top, expected) in [
            ("id,Q1,Q2\nResponse ID,How old are you?,Children\n{a},{b},{c}", 2),
            (",bp,bp\n,mean,sd\nperson_id,,", 2),
            ("id,weight,height\n,kg,cm", 1),
            ("id,age,children\n1000,unknown,refused", 0),
            ("id,age,children\n1000,high,low", 0),
            ("id,age,children\n,,", 0),
        ] {
            let rows = rows(&format!("{top}\n{body}"));
            assert_eq!(further_rows(&rows[0], &rows[1..]), expected, "{top}");
        }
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
            "Surname,Forename,Diagnosis,Town\nNg,Jo,Gout,Ely",
            "Klinik,MRN\nEly,4471",
        ] {
            assert_eq!(judged(named), Some(true), "{named}");
        }
        for doubted in [
            "Jane Ng,Type II diabetes\nAl Oz,Gout",
            "Jane Ng,HIV positive,90+\nAl Oz,Gout,54",
            "Ng,unknown,refused\nOz,54,3",
            "Omar Eid,HIV positive,unknown\nAl Oz,Gout,54",
            "Jane Ng,HIV positive,No\nAl Oz,Gout,54",
            "Pat,Quill,HIV positive,Patient\nAl,Oz,Gout,Carer",
            "Jane Ng,HIV positive,unknown,refused,not done,pending\nAl Oz,Gout,1,2,3,4",
            "jane.ng,HIV_positive\nAl Oz,Gout",
        ] {
            assert_eq!(judged(doubted), None, "{doubted}");
        }
    }
}
