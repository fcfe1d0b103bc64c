//! Plain text, as a program prints it or a person types it: tables among sentences.

use std::sync::LazyLock;

use regex::Regex;

use super::printed::{self, Line};
use super::{Part, Reader, sentences};
use crate::check::meaning::Meaning;
use crate::check::table::{Statement, Table};

const MOST_SIZES: usize = 3;
/// So many short lines of words, or quoted words in a line, are a list.
const LIST: usize = 4;

static COLOURS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*m").expect("the pattern is sound"));

/// What programs print round their results, with numbers that are about the program.
static BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // When it ran.
        r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(\d+ \w{3} \d{4}|\w{3} +\d+ [\d:]{8} \d{4})",
        r"\bTime: *\|? *\d+:\d\d:\d\d|time fit was run = [\d :-]+UTC|\bDate: +[\d-]{10} \d\d:\d\d",
        // R.
        r"^Signif\. codes: +0 \S+ 0\.001 \S+ 0\.01 \S+ 0\.05 \S+ 0\.1 \S+ \S+ 1$|taken to be [\d.]+\)",
        r"^(Call: *|Formula: *|Model \d+: *)?[\w.:]*\(?(formula = )?[\w.() ,*/]+ ~ [^:]*$",
        r"^# A (tibble|data frame): \d+ \S \d+|^# Groups: .*\[\d+\]|^# \S \d+ more variables?:|^\d+-sample ",
        r"<(dbl|int|chr|fct|lgl|ord|date)>( +|$)|not equal to [\d.]+|(less|greater) than [01]$|w/ \d+ levels",
        // pandas, polars and statsmodels.
        r"\[\d+ rows x \d+ columns\]|^shape: \(\d+, \d+\)|, \d+ to \d+$|^dtypes: (\w+\(\d+\),? ?)+$",
        r" non-null\b|^memory usage: [\d.]+\+? \w+|^(Name: .*, )?(Length: \d+, )?dtype: \w+$|^Categories \(\d+, \w+\):.*",
        r"^\S+ +([iI]nt\d+|float\d+|object|bool|category|str|string|datetime64\[\w+\])$|\[\d\] [A-Z]|condition number is large, \S+|^Iteration \d+:|\bnp\.(int|float)64|<Figure size [\dx]+ with \d+ Axes>",
        // Stata.
        r"\b(LR|Wald|Pearson) chi2\(\d+\) *= *[\d.]+",
        // plink.
        r"^PLINK v[\w.-]+ [\w -]*\(\d+ \w+ \d{4}\)|^\(C\) [\d-]+|^  --[\w-]+( \S+)*$",
        // Anyone.
        r"^\[\d+/\d+\] |\b\d ?[x×] ?\d table",
        r"^(90|95|99) percent confidence|^ *\[\d+\] |^ *\d+[.)] +[A-Z]|^#+ +\d[\d.]*\.\d* |\bat line \d+ of|https?://\S+",
    ];
    Regex::new(
        &patterns
            .join("|")
            .replace(r"\d", "[0-9]")
            .replace(r"\w", "[[:word:]]")
            .replace(r"\b", r"(?-u:\b)"),
    )
    .expect("the patterns are sound")
});

impl Reader<'_> {
    pub(super) fn text(&mut self, text: &str, place: &str) {
        let text = COLOURS.replace_all(text, "");
        let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
        let (raw, mut lines) = (Vec::from_iter(text.lines()), Vec::new());
        let mut is_matrix = false;
        for (raw, number) in raw.iter().zip(1..) {
            // Spaces keep the columns in line, and a last letter may start a sentence.
            let blank = |found: &regex::Captures| {
                (self.take)(Part::Words {
                    place,
                    first_line: number,
                    text: &found[0],
                    has_own_numbers: true,
                });
                let is_started = found[0]
                    .rsplit(' ')
                    .next()
                    .is_some_and(|it| it.len() == 1 && it.starts_with(char::is_uppercase));
                let (blanked, kept) = found[0].split_at(found[0].len() - usize::from(is_started));
                blanked.replace(|c| c != '|', " ") + kept
            };
            let mut text = BOILERPLATE.replace_all(raw, blank).into_owned();
            // NumPy's matrix is a table in brackets.
            is_matrix = (is_matrix || text.starts_with("[["))
                && text.chars().all(|c| c.is_ascii_digit() || "[] ".contains(c))
                && text.contains(']');
            if is_matrix {
                text = text.replace(['[', ']'], " ").trim_end().to_owned();
            }
            lines.push(Line::new(raw, text));
        }
        let blocks = printed::blocks(&mut lines);

        let mut stated = Table::headed(place, vec![String::new(); 2]);
        let (mut next, mut listed) = (blocks.iter().peekable(), 0);
        for (at, line) in lines.iter().enumerate() {
            while next.next_if(|block| block.lines.end <= at).is_some() {}
            let is_in_table = next.peek().is_some_and(|block| block.lines.contains(&at));
            let words = if is_in_table { &line.aside } else { &line.text };
            (self.take)(Part::Words {
                place,
                first_line: at + 1,
                text: words,
                has_own_numbers: false,
            });
            let found = sentences::read(words);
            let is_item = found.is_empty()
                && (1..=3).contains(&words.split_whitespace().count())
                && !words.contains([':', '='])
                && words.contains(char::is_alphabetic)
                && !words.starts_with('#');
            listed = if is_item { listed + 1 } else { 0 };
            if listed == LIST || sentences::unknown_quoted(words) >= LIST - 1 {
                self.doubt(
                    &line_in(place, at),
                    "it lists words, and nothing says that they are not people's own",
                );
            }
            if sentences::speaks_of_all(words) {
                self.doubt(&line_in(place, at), "it seems to say what everyone in a group has");
            }
            for figure in &found {
                stated.push([figure.words.as_str(), &figure.number]);
                let is_entry = found.len() == 1
                    && figure.is_named
                    && words.trim_end().ends_with(figure.number.as_str());
                stated.statements.push(Statement {
                    meaning: figure.meaning,
                    quote: figure.quote.clone(),
                    line: at + 1,
                    is_entry,
                });
                let size = figure
                    .number
                    .replace(',', "")
                    .parse()
                    .ok()
                    .filter(|_| figure.meaning == Meaning::Size);
                self.sizes.extend(
                    size.filter(|size| !self.sizes.contains(size) && self.sizes.len() < MOST_SIZES),
                );
            }
            if stated.is_full() {
                (self.take)(Part::Table(&stated, None));
                stated = Table::headed(place, vec![String::new(); 2]);
            }
        }
        // A model's summary names more figures than any list could hold.
        let is_model = raw.iter().any(|line| {
            ["Log-Likelihood", "log-likelihood", "R-squared"].iter().any(|it| line.contains(it))
        });
        stated.topic = if is_model { Meaning::Estimate } else { Meaning::Unknown };
        if stated.height() > 0 {
            (self.take)(Part::Table(&stated, None));
        }
        for block in blocks {
            let place = line_in(place, block.lines.start);
            let around = [
                block.lines.start.saturating_sub(2)..block.lines.start,
                block.lines.end..lines.len().min(block.lines.end + 3),
            ];
            let caption = Vec::from_iter(
                around.into_iter().flat_map(|it| &lines[it]).map(|line| line.text.as_str()),
            );
            let mut above = raw[block.lines.start.saturating_sub(2)..block.lines.start]
                .iter()
                .rev()
                .map(|it| Meaning::of(it));
            let topic = above.find(|it| *it != Meaning::Unknown).unwrap_or_default();
            self.records_with(&place, &block.records, |table| {
                if table.topic == Meaning::Unknown {
                    table.topic = topic;
                }
                table.caption += &caption.join("\n");
                table.index_width = table.index_width.max(block.index_width);
            });
        }
    }
}

/// Counts from 0.
fn line_in(place: &str, at: usize) -> String {
    if place.is_empty() { format!("line {}", at + 1) } else { place.to_owned() }
}
