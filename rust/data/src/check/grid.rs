//! A table of text cells, from a delimited file or from lines that were printed.

use heartwood_tables::Sample;

use super::cell::Cell;

pub(super) const MAX_CELLS: usize = 2_000_000;

#[derive(Clone, Debug, Default)]
pub(super) struct Grid {
    pub titles: Vec<Vec<String>>,
    /// Empty names where there is no header.
    pub header: Vec<String>,
    /// As wide as the header.
    pub rows: Vec<Vec<String>>,
    pub has_decimal_comma: bool,
    /// It goes on past `MAX_CELLS`.
    pub is_cut: bool,
}

impl Grid {
    /// The first record is the header, unless it is a row of numbers like the rest.
    pub(super) fn new(records: impl IntoIterator<Item = Vec<String>>) -> Self {
        let (mut rows, mut width, mut is_cut) = (Vec::new(), 0, false);
        for record in
            records.into_iter().filter(|record| record.iter().any(|cell| !cell.trim().is_empty()))
        {
            is_cut = width.max(record.len()) * rows.len() > MAX_CELLS;
            if is_cut {
                break;
            }
            width = width.max(record.len());
            rows.push(record);
        }
        rows.iter_mut().for_each(|row| row.resize(width, String::new()));
        let is_header = |first: &&Vec<String>| {
            rows.len() > 1 && is_header(first) || !first.iter().any(|cell| is_number(cell))
        };
        let header = if rows.first().filter(is_header).is_some() {
            rows.remove(0)
        } else {
            vec![String::new(); width]
        };
        Self { header, rows, is_cut, ..Self::default() }
    }

    /// With its separator.
    pub(super) fn delimited(text: &str, is_tabbed: bool) -> (Self, u8) {
        let start = &text[..text.floor_char_boundary(2 << 20)];
        let sample = Sample::of(start, start.len() == text.len(), is_tabbed);
        let mut records = sample.dialect.records(text);
        let titles = records.by_ref().take(sample.titles).collect();
        let header = records.next().map(|header| {
            sample.has_row_names().then(String::new).into_iter().chain(header).collect()
        });
        let mut grid = Self { titles, ..Self::new(header.into_iter().chain(records)) };
        // A comma that is not followed by just three digits can only be a decimal mark.
        let has_comma = |cell: &String| {
            let is_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
            cell.split_once(',').is_some_and(|(before, after)| {
                before.ends_with(|c: char| c.is_ascii_digit())
                    && is_digit(after)
                    && after.bytes().take_while(u8::is_ascii_digit).count() != 3
            })
        };
        let has_point = |cell: &String| {
            cell.split_once('.')
                .is_some_and(|(before, after)| before == "0" || is_number(cell) && after.len() != 3)
        };
        let cells = || grid.rows.iter().flatten();
        grid.has_decimal_comma =
            cells().any(has_comma) || sample.dialect.separator == b';' && !cells().any(has_point);
        (grid, sample.dialect.separator)
    }

    pub(super) fn write(&self, separator: u8) -> Option<Vec<u8>> {
        let mut writer =
            csv::WriterBuilder::new().delimiter(separator).flexible(true).from_writer(Vec::new());
        let header = Some(&self.header).filter(|header| header.iter().any(|name| !name.is_empty()));
        for record in self.titles.iter().chain(header).chain(&self.rows) {
            writer.write_record(record.iter().map(|cell| inert(cell))).ok()?;
        }
        writer.into_inner().ok()
    }
}

/// A spreadsheet would take it for a formula.
fn inert(cell: &str) -> String {
    let is_formula = cell.len() > 1 && cell.starts_with(['=', '+', '-', '@']) && !is_number(cell);
    if is_formula { format!("'{cell}") } else { cell.to_owned() }
}

fn is_number(cell: &str) -> bool {
    matches!(Cell::read(cell, false), Cell::Whole { .. } | Cell::Decimal(_) | Cell::Percent(_))
}

/// A cross-table's columns can be named by years or by the codes 0, 1, 2.
fn is_header(record: &[String]) -> bool {
    let numbers: Vec<_> = record
        .iter()
        .filter(|cell| is_number(cell))
        .map(|cell| cell.trim().parse::<u32>().ok())
        .collect();
    let is_series = numbers.len() > 1
        && numbers
            .windows(2)
            .all(|pair| pair[0].is_some() && pair[0].and_then(|n| n.checked_add(1)) == pair[1]);
    let are_years =
        numbers.iter().all(|number| number.is_some_and(|number| (1900..2100).contains(&number)));
    are_years || is_series && (record[0].is_empty() || numbers[0] == Some(0) || numbers.len() > 2)
}

pub(super) enum Block {
    Table(Grid),
    Words(String),
}

/// Finds the tables among lines of text: ruled with bars, delimited, or lined up with spaces.
/// Each block comes with the number of its first line.
pub(super) fn blocks(text: &str) -> Vec<(usize, Block)> {
    let lines: Vec<_> = text.lines().collect();
    let (mut blocks, mut at) = (Vec::new(), 0);
    while at < lines.len() {
        let rest = &lines[at..];
        let table = ruled(rest).or_else(|| delimited(rest)).or_else(|| aligned(rest));
        let (length, block) = table.map_or_else(
            || (1, Block::Words(rest[0].to_owned())),
            |(length, grid)| (length, Block::Table(grid)),
        );
        blocks.push((at + 1, block));
        at += length;
    }
    blocks
}

fn ruled(lines: &[&str]) -> Option<(usize, Grid)> {
    const BARS: [char; 3] = ['|', '│', '┆'];
    let is_rule = |line: &str| {
        line.trim().len() > 2
            && line.chars().all(|c| "|+-=: ".contains(c) || ('─'..='╿').contains(&c))
    };
    let length = lines.iter().take_while(|line| line.contains(BARS) || is_rule(line)).count();
    let cells = |line: &&str| {
        let line = line.trim();
        let line =
            line.strip_prefix(BARS).map_or(line, |inner| inner.strip_suffix(BARS).unwrap_or(inner));
        line.split(BARS).map(|cell| cell.trim().to_owned()).collect()
    };
    (length > 1).then(|| {
        (length, Grid::new(lines[..length].iter().filter(|line| !is_rule(line)).map(cells)))
    })
}

fn delimited(lines: &[&str]) -> Option<(usize, Grid)> {
    ['\t', ';', ','].into_iter().find_map(|separator| {
        // Prose has a space after its commas, and `1,234` has no letters.
        let fields = |line: &str| {
            line.matches(separator).count() - line.matches(&format!("{separator} ")).count()
        };
        let width =
            Some(fields(lines[0])).filter(|width| *width > 0 && !lines[0].contains("  "))?;
        let length = lines.iter().take_while(|line| fields(line) >= width).count();
        (length > 1)
            .then(|| (length, Grid::delimited(&lines[..length].join("\n"), separator == '\t').0))
    })
}

/// As pandas and R print: a line of names, perhaps, and then rows that end in values.
fn aligned(lines: &[&str]) -> Option<(usize, Grid)> {
    let is_row = |line: &&&str| !values(line).1.is_empty();
    let first: Vec<_> = lines[0].split_whitespace().map(str::to_owned).collect();
    let follows = lines.get(1).map_or(0, |line| values(line).1.len());
    // pandas gives the name of the index a line of its own.
    let has_index_line = follows == 0
        && first.len() > 1
        && lines[0].contains("  ")
        && lines.get(1).is_some_and(|line| line.split_whitespace().count() == 1);
    let is_names = values(lines[0]).1.is_empty()
        || first.len() > 1 && is_header(&first) && (has_index_line || follows >= first.len() - 1);
    let above = usize::from(is_names) + usize::from(is_names && has_index_line);
    let rows: Vec<_> = lines[above..].iter().take_while(is_row).map(|line| values(line)).collect();
    let width = rows.iter().map(|(_, values)| values.len()).max()?;
    let (titles, header) = match is_names
        && first.len() >= width
        && (width > 1 || lines[0].contains("  ") || first.len() <= 2)
    {
        true => {
            let (label, names) = first.split_at(first.len() - width);
            let label = label
                .iter()
                .find(|name| crate::names::is_participant(name))
                .cloned()
                .unwrap_or_else(|| label.join(" "));
            (Vec::new(), [label].into_iter().chain(names.iter().cloned()).collect())
        }
        false => (
            lines[..above].iter().map(|line| vec![(*line).to_owned()]).collect(),
            vec![String::new(); width + 1],
        ),
    };
    let row = |(label, values): (String, Vec<String>)| {
        [label].into_iter().chain(vec![String::new(); width - values.len()]).chain(values).collect()
    };
    let length = above + rows.len();
    let rows: Vec<_> = rows.into_iter().take(MAX_CELLS / (width + 1)).map(row).collect();
    Some((
        length,
        Grid {
            titles,
            header,
            is_cut: above + rows.len() < length,
            rows,
            has_decimal_comma: false,
        },
    ))
}

/// A line's label, and the values that it ends in. A sentence that ends in a number is no row.
fn values(line: &str) -> (String, Vec<String>) {
    let mut words: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        match words.last_mut() {
            Some(last) if word.starts_with('(') && is_number(last) => *last += &format!(" {word}"),
            _ => words.push(word.to_owned()),
        }
    }
    let is_value = |word: &&String| {
        is_number(word) || word.len() > 1 && matches!(Cell::read(word, false), Cell::Hidden { .. })
    };
    let count = words.iter().rev().take_while(is_value).count();
    // At the margin and with others after it, a number is the name of its row.
    let count = count - usize::from(count == words.len() && count > 1 && !line.starts_with(' '));
    let values = words.split_off(words.len() - count);
    let label = words.join(" ");
    let is_set_apart =
        words.len() <= 2 || label.ends_with([':', '=']) || line.trim().contains("  ");
    (label.trim_end_matches([':', '=']).to_owned(), if is_set_apart { values } else { Vec::new() })
}
