//! Finds the tables among lines of text: ruled with bars, delimited, or lined up with spaces.

use std::ops::Range;

use heartwood_protocol::is_in;
use heartwood_tables::Sample;

use crate::check::cell::Cell;

const BARS: [char; 3] = ['|', '│', '┆'];
const MOST_HEADING_LINES: usize = 4;
/// polars says each column's type on a line of its own.
const TYPES: &str = "--- str cat enum bool date i8 i16 i32 i64 u8 u16 u32 u64 f32 f64";

pub(super) struct Line {
    pub text: String,
    /// What stands beside a table on this line, and is no part of it.
    pub aside: String,
    /// It is the last line of a pandas Series, which has this name.
    series: Option<String>,
    fields: Vec<Field>,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Blank,
    Rule,
    Words,
    /// It gives its numbers names of their own, or is a list.
    Statement,
    /// A word or two and a number, which is a row only among others.
    Pair,
    Row,
}

#[derive(Clone)]
struct Field {
    /// In characters.
    span: Range<usize>,
    text: String,
    is_value: bool,
}

pub(super) struct Block {
    pub lines: Range<usize>,
    pub records: Vec<Vec<String>>,
    pub index_width: usize,
}

impl Line {
    /// `text` is `raw` without its boilerplate.
    pub(super) fn new(raw: &str, text: String) -> Self {
        let is_series =
            (raw.starts_with("Name: ") || raw.starts_with("dtype: ")) && raw.contains("dtype: ");
        let name =
            raw.strip_prefix("Name: ").and_then(|rest| rest.split(", ").next()).unwrap_or_default();
        let mut line = Self {
            text,
            aside: String::new(),
            series: is_series.then(|| name.to_owned()),
            fields: Vec::new(),
            kind: Kind::Blank,
        };
        line.split();
        let is_vector = raw
            .trim_start()
            .strip_prefix('[')
            .and_then(|it| it.split_once("] "))
            .is_some_and(|it| it.0.parse::<u32>().is_ok());
        if is_vector {
            line.kind = Kind::Statement;
        } else if line.kind == Kind::Blank && raw.trim_start().starts_with('<') {
            line.kind = Kind::Rule;
        }
        line
    }

    fn split(&mut self) {
        self.fields = fields(&self.text);
        let (text, fields) = (self.text.trim(), &self.fields);
        let is_named = |at: usize| {
            at > 0
                && fields[at - 1].text.ends_with([':', '='])
                && !fields[at - 1].text.ends_with("<=")
                && !fields[at - 1].text.ends_with(">=")
        };
        let is_free = |at: &usize| fields[*at].is_value && !is_named(*at);
        let is_set_apart = |at: usize| {
            at > 0
                && (fields[at].span.start - fields[at - 1].span.end > 1
                    || fields[at - 1].is_value && !fields[at - 1].text.ends_with('.'))
        };
        let has_named = (0..fields.len()).any(|at| fields[at].is_value && is_named(at));
        let is_list = text.starts_with(['$', '{'])
            || text.starts_with('[')
                && !fields[0].text.ends_with(",]")
                && !text.starts_with("[,")
                && (fields[0].text.ends_with(']') || text.ends_with(']') || fields.len() > 5)
            || text.starts_with("array(");
        self.kind = match () {
            () if text.is_empty() => Kind::Blank,
            () if text.chars().count() > 2
                && text.chars().all(|c| "|+-=:_ ".contains(c) || ('─'..='╿').contains(&c)) =>
            {
                Kind::Rule
            }
            () if is_list
                || text.ends_with('.')
                    && !text.ends_with("  Max.")
                    && fields.iter().filter(|it| !it.is_value).count() > 5 =>
            {
                Kind::Statement
            }
            () if (0..fields.len()).filter(is_free).any(is_set_apart)
                && !(has_named && fields.iter().filter(|it| !it.is_value).count() > 5) =>
            {
                Kind::Row
            }
            () if has_named
                || fields.iter().any(|it| {
                    it.text.split_once(':').is_some_and(|(_, after)| is_value(after))
                }) =>
            {
                Kind::Statement
            }
            () if fields.len() <= 4
                && fields[fields.len() - 1].is_value
                && !text.ends_with('.') =>
            {
                Kind::Pair
            }
            () => Kind::Words,
        };
    }

    fn has_bars(&self) -> bool {
        let text = self.text.trim();
        text.starts_with(BARS) || BARS.iter().any(|bar| text.contains(&format!(" {bar}")))
    }
}

fn is_value(text: &str) -> bool {
    match Cell::read(text, false) {
        Cell::Words | Cell::Blank | Cell::Interval(_) => false,
        Cell::Absent | Cell::Hidden { .. } => {
            text.len() > 1 && text.contains(char::is_alphanumeric)
        }
        _ => {
            !text.ends_with(',')
                && !text.starts_with(['n', 'N', '['])
                && (!text.starts_with('(') || text.contains('.') && text.ends_with(')'))
        }
    }
}

/// Its words, with what belongs to a number joined to it: `12 (3.5)`, `54 ± 12`, `< 2e-16`.
fn fields(line: &str) -> Vec<Field> {
    let mut words = Vec::<Field>::new();
    for (at, c) in line.chars().enumerate().filter(|(_, c)| !c.is_whitespace()) {
        match words.last_mut().filter(|word| word.span.end == at) {
            Some(word) => (word.span.end += 1, word.text.push(c)).0,
            None => words.push(Field { span: at..at + 1, text: c.into(), is_value: false }),
        }
    }
    let (mut fields, mut at) = (Vec::<Field>::new(), 0);
    while at < words.len() {
        let joined = |length: usize| {
            Vec::from_iter(words[at..at + length].iter().map(|it| it.text.as_str())).join(" ")
        };
        let goes_on = words.get(at + 1).is_some_and(|next| {
            next.span.start - words[at].span.end <= 2
                && (next.text.starts_with(['(', '[', '±', '%']) || words[at].text == "<")
        });
        let mut lengths = (2..=6.min(words.len() - at)).filter(|_| goes_on);
        let length = lengths.find(|length| is_value(&joined(*length))).unwrap_or(1);
        let (text, span) = (joined(length), words[at].span.start..words[at + length - 1].span.end);
        // R marks a p-value with stars or a point.
        let is_mark = is_in("* ** *** .", &text)
            && fields.last().is_some_and(|last| last.is_value && last.text.contains(['.', 'e']));
        fields.extend((!is_mark).then(|| Field { span, is_value: is_value(&text), text }));
        at += length;
    }
    fields
}

pub(super) fn blocks(lines: &mut [Line]) -> Vec<Block> {
    let (mut blocks, mut at) = (Vec::<Block>::new(), 0);
    while at < lines.len() {
        let free = blocks.last().map_or(0, |block| block.lines.end);
        let block =
            ruled(lines, at).or_else(|| delimited(lines, at)).or_else(|| aligned(lines, free, at));
        at = block.as_ref().map_or(at + 1, |block| block.lines.end);
        blocks.extend(block);
    }
    blocks
}

fn ruled(lines: &mut [Line], at: usize) -> Option<Block> {
    let end = at
        + lines[at..]
            .iter()
            .take_while(|line| line.has_bars() || line.kind == Kind::Rule && lines[at].has_bars())
            .count();
    let cells = |line: &Line| {
        let line = line.text.trim().replace("\\|", "¦");
        let line = line
            .strip_prefix(BARS)
            .map_or(&*line, |inner| inner.strip_suffix(BARS).unwrap_or(inner));
        Vec::from_iter(line.split(BARS).map(|cell| cell.trim().trim_matches('"').to_owned()))
    };
    let mut records =
        Vec::from_iter(lines[at..end].iter().filter(|line| line.kind != Kind::Rule).map(cells));
    records.retain(|record| !record.iter().all(|cell| is_in(TYPES, cell)));
    // Stata puts several columns between two bars, so its bars are only spaces.
    let has_several = |cell: &String| {
        cell.contains("  ") && fields(cell).iter().filter(|it| it.is_value).count() > 1
    };
    if records.iter().flatten().any(has_several) {
        for line in &mut lines[at..end] {
            let beside =
                line.text.rfind(" = ").and_then(|sign| line.text[..sign].trim_end().rfind("   "));
            let beside = beside.map(|gap| {
                if line.text[..gap].ends_with(',') {
                    line.text[..gap].rfind("   ").unwrap_or(gap)
                } else {
                    gap
                }
            });
            line.aside = beside.map(|gap| line.text.split_off(gap)).unwrap_or_default();
            line.text = line.text.replace(" |", "  ").replace("| ", "  ");
            line.split();
        }
        return None;
    }
    (records.len() > 1 || records.len() == 1 && lines[at].text.starts_with('|')).then_some(Block {
        lines: at..end,
        records,
        index_width: 0,
    })
}

fn delimited(lines: &[Line], at: usize) -> Option<Block> {
    ['\t', ';', ','].into_iter().find_map(|separator| {
        // Prose has a space after its commas, and `1,234` has no letters.
        let count = |line: &Line| {
            line.text.trim_start_matches('\t').matches(separator).count()
                - line.text.trim_start_matches('\t').matches(&format!("{separator} ")).count()
        };
        let first = &lines[at];
        let is_headed = !first.text.contains("  ")
            && first.kind != Kind::Statement
            && (separator == '\t' || first.fields.iter().all(|it| !it.is_value));
        let width = Some(count(first)).filter(|width| *width > 0 && is_headed)?;
        let length = Some(lines[at..].iter().take_while(|line| count(line) >= width).count())
            .filter(|it| *it > 1)?;
        let text =
            Vec::from_iter(lines[at..at + length].iter().map(|line| line.text.as_str())).join("\n");
        let sample = Sample::of(&text, true, separator == '\t');
        let mut records = Vec::from_iter(sample.dialect.records(&text));
        records.get_mut(sample.titles)?.splice(..0, sample.has_row_names().then(String::new));
        Some(Block { lines: at..at + length, records, index_width: 0 })
    })
}

/// As pandas, R and Stata print. Lines from `free` on may be its headings.
fn aligned(lines: &[Line], free: usize, first: usize) -> Option<Block> {
    let is_row = |line: &Line| matches!(line.kind, Kind::Row | Kind::Pair);
    let edges = |line: &Line| {
        line.fields.last().map(|last| (last.span.end, last.span.start, line.fields.len()))
    };
    let agree = |a: &Line, b: &Line| {
        edges(a).zip(edges(b)).is_some_and(|(a, b)| a.0 == b.0 || a.1 == b.1 || a.2 == b.2)
    };
    let next = lines[first + 1..].iter().find(|line| line.kind != Kind::Rule);
    let is_headed = first > free
        && lines[first - 1].kind == Kind::Words
        && edges(&lines[first - 1]).zip(edges(&lines[first])).is_some_and(|(a, b)| a.0 == b.0);
    let is_series = next.is_some_and(|next| next.series.is_some());
    if !(lines[first].kind == Kind::Row
        || lines[first].kind == Kind::Pair
            && (is_headed
                || is_series
                || next.is_some_and(|next| {
                    is_row(next) && (agree(&lines[first], next) || next.kind == Kind::Pair)
                })))
    {
        return None;
    }
    let value_start = |line: &Line| {
        line.fields.iter().rev().take_while(|it| it.is_value).last().map_or(0, |it| it.span.start)
    };
    // scikit-learn sets its headings, its classes and their averages apart with blank lines.
    let is_in_line = |at: usize| {
        lines.get(at).and_then(edges).map(|it| it.0) == edges(&lines[first]).map(|it| it.0)
    };
    let is_spaced = first >= free + 2
        && lines[first - 1].kind == Kind::Blank
        && lines[first - 2].kind == Kind::Words
        && lines[first - 2].text.starts_with("  ")
        && is_in_line(first - 2);
    let mut end = first + 1;
    for (at, line) in lines.iter().enumerate().skip(end) {
        let is_subheading = line.kind == Kind::Words
            && at <= end + 1
            && !line.text.trim_end().ends_with('.')
            && line.text.trim_end().chars().count()
                < value_start(&lines[end - 1]).max(lines.get(at + 1).map_or(0, value_start)) + 1;
        let is_worded_row = line.kind == Kind::Words
            && at == end
            && line.text.trim().contains("  ")
            && edges(line).map(|it| it.0) == edges(&lines[at - 1]).map(|it| it.0)
            && (line.fields.len() == 2
                || line.fields.len() == lines[at - 1].fields.len()
                    && lines.get(at + 1).is_some_and(is_row))
            && !line.text.starts_with(' ');
        match line.kind {
            Kind::Row => end = at + 1,
            Kind::Pair if agree(line, &lines[end - 1]) || lines[end - 1].kind == Kind::Pair => {
                end = at + 1
            }
            _ if is_worded_row => end = at + 1,
            Kind::Rule => {}
            Kind::Blank if is_spaced && is_in_line(at + 1) && is_row(&lines[at + 1]) => {}
            _ if is_subheading => {}
            _ => break,
        }
    }
    let rows = Vec::from_iter(lines[first..end].iter().filter(|line| is_row(line)));
    let reach = rows.iter().map(|line| value_start(line)).max().unwrap_or_default();
    let mut start = first;
    for (at, line) in lines[..first - usize::from(is_spaced)]
        .iter()
        .enumerate()
        .skip(free)
        .rev()
        .filter(|(_, line)| line.kind != Kind::Rule)
        .take(MOST_HEADING_LINES)
    {
        let is_spread = line.text.starts_with(' ')
            || line.text.trim_end().contains("  ")
            || line.fields.len().abs_diff(rows[0].fields.len()) <= 1;
        let is_over =
            line.fields.last().is_some_and(|last| last.span.end > reach.min(value_start(rows[0])))
                || line.fields.len() + 1 >= rows[0].fields.len() && line.fields.len() > 1;
        let names_index = start == first
            && !line.text.starts_with(' ')
            && line.fields.len() < rows[0].fields.len()
            && (line.fields.len() == 1
                || line.text.contains("  ")
                || lines.get(end).is_some_and(|it| it.series.is_some()));
        let is_title = line.fields.iter().any(|it| it.text.ends_with(':'))
            || start < first
                && lines[start - 1].kind == Kind::Rule
                && !line.text.trim().contains("  ")
                && lines[start].fields.len() > 2;
        let is_heading = matches!(line.kind, Kind::Words | Kind::Pair)
            && !is_title
            && (is_spread && is_over || names_index);
        if !is_heading {
            break;
        }
        start = at;
    }
    let lined = Vec::from_iter(lines[start..end].iter().filter(|line| line.kind != Kind::Rule));
    let headings =
        Vec::from_iter(lines[start..first].iter().filter(|line| line.kind != Kind::Rule));
    let mut records = match columns(&rows, &headings) {
        Some(columns) => lined.iter().map(|line| cells(line, &columns)).collect(),
        None => ragged(&lined, &rows),
    };
    let (width, mut index_width) = (records[0].len(), 0);
    if let Some(name) = lines.get(end).and_then(|line| line.series.clone()).filter(|_| width > 1) {
        if headings.is_empty() {
            records.insert(0, vec![String::new(); width]);
        }
        (records[0][width - 1], index_width) =
            (if name.is_empty() { "value".to_owned() } else { name }, width - 1);
    } else if let [names, _] = &mut records[..]
        && headings.is_empty()
        && lined[0].text.ends_with(' ')
        && names.iter().filter_map(|name| name.parse::<f64>().ok()).is_sorted_by(|a, b| a < b)
    {
        // R ends each line of a named vector with a space.
        names.iter_mut().for_each(|name| *name = format!("“{name}”"));
    }
    Some(Block { lines: start..end, records, index_width })
}

/// Where the rows have their fields. `None` if their numbers are not under each other.
fn columns(rows: &[&Line], headings: &[&Line]) -> Option<Vec<Range<usize>>> {
    let mut fields = Vec::from_iter(rows.iter().flat_map(|line| &line.fields));
    fields.sort_by_key(|field| field.span.start);
    let mut spans = Vec::<(Range<usize>, bool)>::new();
    for field in fields {
        match spans.last_mut().filter(|(span, _)| field.span.start <= span.end) {
            Some((span, is_worded)) => {
                (span.end, *is_worded) =
                    (span.end.max(field.span.end), *is_worded || !field.is_value)
            }
            None => spans.push((field.span.clone(), !field.is_value)),
        }
    }
    // A label's words are one space apart, and have one heading.
    let starts_heading = |span: &Range<usize>, gap: usize| {
        headings
            .iter()
            .flat_map(|line| &line.fields)
            .any(|it| it.span.start >= gap && it.span.start < span.end)
    };
    let mut columns = Vec::<(Range<usize>, bool)>::new();
    for (at, (span, is_worded)) in spans.iter().cloned().enumerate() {
        let is_followed = spans
            .get(at + 1)
            .is_some_and(|(next, is_next_worded)| *is_next_worded || next.start > span.end + 1);
        let joins = |(last, was_worded): &&mut (Range<usize>, bool)| {
            *was_worded
                && last.end + 1 == span.start
                && (is_worded || is_followed)
                && !starts_heading(&span, last.end)
        };
        match columns.last_mut().filter(joins) {
            Some((last, _)) => last.end = span.end,
            None => columns.push((span, is_worded)),
        }
    }
    let columns = Vec::from_iter(columns.into_iter().map(|(span, _)| span));
    let is_clean = |line: &&Line| {
        let (label, values) = label_and_values(line);
        let own = Vec::from_iter(
            label.last().into_iter().chain(values).map(|it| column_of(it, &columns)),
        );
        own.is_sorted_by(|a, b| a < b)
    };
    rows.iter().all(is_clean).then_some(columns)
}

/// The column that it overlaps most, or else the next, since headings are set to the right.
fn column_of(field: &Field, columns: &[Range<usize>]) -> usize {
    let first =
        columns.partition_point(|column| column.end <= field.span.start).min(columns.len() - 1);
    let overlap = |at: &usize| {
        columns[*at]
            .end
            .min(field.span.end)
            .saturating_sub(columns[*at].start.max(field.span.start))
    };
    (first..columns.len()).take_while(|at| overlap(at) > 0).max_by_key(overlap).unwrap_or(first)
}

fn cells(line: &Line, columns: &[Range<usize>]) -> Vec<String> {
    let mut cells = vec![String::new(); columns.len()];
    // A subheading is one label, however far it runs.
    let is_label = line.kind == Kind::Words
        && !line.text.starts_with(' ')
        && !line.text.trim_end().contains("  ")
        && line.text.trim_end().chars().count() < columns[columns.len() - 1].start
        && columns.len() == 2;
    for field in &line.fields {
        let cell = &mut cells[if is_label { 0 } else { column_of(field, columns) }];
        *cell = [cell.as_str(), &field.text].join(" ").trim_start().to_owned();
    }
    cells
}

/// The values that a line ends in. One that is nearer to the label than to the rest is part of it.
fn label_and_values(line: &Line) -> (&[Field], &[Field]) {
    let fields = &line.fields;
    let at = fields.len() - fields.iter().rev().take_while(|it| it.is_value).count();
    let gap = |at: usize| fields[at].span.start - fields[at - 1].span.end;
    fields.split_at(
        at + usize::from(at > 0 && at + 1 < fields.len() && gap(at) == 1 && gap(at + 1) > 1),
    )
}

/// Lines whose columns are not under each other are read from their ends.
fn ragged(lines: &[&Line], rows: &[&Line]) -> Vec<Vec<String>> {
    let is_even = rows.iter().all(|row| row.fields.len() == rows[0].fields.len());
    let width = rows
        .iter()
        .map(|row| if is_even { row.fields.len() - 1 } else { label_and_values(row).1.len() })
        .max()
        .unwrap_or(0);
    let record = |line: &&Line| {
        let count = match line.kind {
            Kind::Row | Kind::Pair if !is_even => label_and_values(line).1.len(),
            _ if line.fields.len() < width => 0,
            _ => width,
        };
        let text = |field: &Field| field.text.trim_matches('"').to_owned();
        let (label, values) = line.fields.split_at(line.fields.len() - count);
        let label = Vec::from_iter(label.iter().map(text)).join(" ");
        [label]
            .into_iter()
            .chain(values.iter().map(text))
            .chain(vec![String::new(); width - count])
            .collect()
    };
    lines.iter().map(record).collect()
}
