//! The numbers in a line of words, each with what the words round it make of it.

use heartwood_protocol::is_in;

use super::tokens::{Token, tokens};
use crate::check::cell::Number;
use crate::check::meaning::{Meaning, Word, is_any, is_known};
use crate::names;

/// `fewer than 20 patients` is how a count is hidden, and `over 65` is a choice.
const BOUNDS: &str =
    "than under below least most per over above within every top nearest < ≤ > ≥ <= >=";
/// What follows one of these is its name.
const NAMING: &str = "table figure fig stage type grade model step version phase class level group arm site \
    day week month year visit wave chromosome chr cluster fold epoch iteration section appendix line \
    quartile quintile decile centre center tier cohort python r v january february march april may june \
    july august september october november december";
const EXTREMES: &str = "highest lowest longest shortest largest smallest earliest latest heaviest tallest oldest youngest";
const SPELLED: [&str; 21] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
];
/// A number in words is a count before one of these, or before a word for people.
const VERBS: &str =
    "died had has have was were withdrew developed who of man woman child case death event control";
const CONNECTIVES: &str = "to and or vs versus on";
/// So many numbers in a row are a list.
const LIST: usize = 4;
const NEAR: usize = 6;
/// So many bytes on each side of a number are quoted.
const QUOTED: usize = 45;
/// That everyone is in the data tells nothing about them.
const IN_THE_DATA: &str = "complete data loaded used kept counted unique once followed row rows id";

pub(in crate::check) struct Figure {
    /// Those on each side of it.
    pub words: String,
    /// Enough of the line to find it by.
    pub quote: String,
    /// As a cell would have it.
    pub number: String,
    pub meaning: Meaning,
    /// A colon or an equals sign gives it its name.
    pub is_named: bool,
}

pub(in crate::check) fn read(line: &str) -> Vec<Figure> {
    let mut lower = line.to_lowercase().replace("->", "→").replace("=>", "→");
    // A row of a table, by itself.
    if lower.split_once(',').is_some_and(|(name, value)| {
        name.ends_with(char::is_alphabetic) && value.parse::<f64>().is_ok()
    }) {
        lower = lower.replace(',', ":");
    }
    if !lower.contains(|c: char| c.is_numeric())
        && !lower.split(' ').any(|word| spelled(word).is_some())
    {
        return Vec::new();
    }
    let (tokens, mut figures, mut at) = (tokens(&lower), Vec::<Figure>::new(), 0);
    let mut last = None;
    while at < tokens.len() {
        let around = Around::of(&tokens, at);
        let (mut number, mut meaning, mut length) = match tokens[at] {
            Token::Number(text, number) => {
                (text.to_owned(), around.meaning(number, last, &lower), 1)
            }
            Token::Odd(text) => (format!("≈{text}"), Meaning::Unknown, 1),
            Token::Word(word)
                if let Some(count) = spelled(word)
                    && around.spells_a_count() =>
            {
                (count.to_string(), Meaning::Count, 1)
            }
            _ => {
                at += 1;
                continue;
            }
        };
        if let Token::Number(_, first) = tokens[at] {
            let run = tokens[at..]
                .iter()
                .take(4 * LIST)
                .take_while(|it| matches!(it, Token::Number(..) | Token::Mark(",")));
            let listed = run.filter(|it| matches!(it, Token::Number(..))).count();
            let is_list = listed >= LIST;
            // They could as well be the numbers of the people that it speaks of.
            if listed >= LIST - 1
                && meaning.counts()
                && around.is_named
                && first.value > 20.0
                && around.before.last().is_some_and(|it| is_any(it, &[Word::People]))
            {
                meaning = Meaning::Unknown;
            }
            if is_list
                && (meaning == Meaning::Measure
                    || around.before.last().is_some_and(|it| is_in("int num dbl", it))
                    || meaning == Meaning::Unknown && around.before.len() <= 1)
            {
                meaning = Meaning::Listed;
            }
            match tokens[at + 1..] {
                [Token::Word("per"), Token::Number(_, per), ..]
                    if per.value >= 100.0
                        && per.is_plain()
                        && !first.is_percent
                        && names::mentions(&lower, "rate incidence") =>
                {
                    meaning = Meaning::Rate(per.value as u32);
                }
                [Token::Mark("±"), ..] => meaning = Meaning::Estimate,
                _ => {}
            }
            let is_count = first.is_plain() && (meaning.counts() || meaning == Meaning::Unknown);
            match &tokens[at + 1..] {
                [Token::Mark("/") | Token::Word("of"), Token::Number(all, whole), ..]
                | [Token::Word("out"), Token::Word("of"), Token::Number(all, whole), ..]
                    if (is_count
                        || first.is_plain() && tokens[..at].last() == Some(&Token::Mark("(")))
                        && whole.is_plain()
                        && whole.value >= first.value =>
                {
                    length = if tokens[at + 1] == Token::Word("out") { 4 } else { 3 };
                    (number, meaning) = (format!("{number}/{all}"), Meaning::Count);
                }
                _ => {}
            }
            // Its share may come after a few words.
            let words = tokens[at + length..]
                .iter()
                .take(NEAR)
                .take_while(|it| matches!(it, Token::Word(_)))
                .count();
            if let [Token::Mark("("), Token::Number(text, share), Token::Mark(")"), ..] =
                &tokens[at + length + words..]
                && is_count
                && (share.is_percent || words == 0)
            {
                (number, length) = (format!("{number} ({text})"), length + words + 3);
                meaning = if meaning.counts() { meaning } else { Meaning::Count };
            }
        }
        let words =
            [&around.before[..], &["…"][..usize::from(!around.after.is_empty())], &around.after]
                .concat()
                .join(" ");
        let quote = quote(line, &lower, tokens[at]);
        figures.push(Figure { words, quote, number, meaning, is_named: around.is_named });
        (last, at) = (Some(meaning), at + length);
    }
    figures
}

/// `token` is a part of `lower`, which is the line in lower case.
fn quote(line: &str, lower: &str, token: Token) -> String {
    let (Token::Word(text) | Token::Number(text, _) | Token::Odd(text) | Token::Mark(text)) = token;
    let at = (text.as_ptr().addr() - lower.as_ptr().addr()).min(line.len());
    let start = line.floor_char_boundary(at.saturating_sub(QUOTED));
    let end = line.ceil_char_boundary(at + QUOTED);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    let words = Vec::from_iter(line[start..end].split_whitespace()).join(" ");
    [cut(start > 0), &words, cut(end < line.trim_end().len())].concat()
}

/// It says that everyone in a group has some trait.
pub(super) fn speaks_of_all(line: &str) -> bool {
    let words = names::words(line);
    let is_people =
        |word: &String| is_any(word, &[Word::People, Word::Event]) || word.parse::<u64>().is_ok();
    let subject = words.iter().position(|word| is_in("all every each none", word));
    subject.is_some_and(|at| {
        words[at..].iter().take(NEAR).any(is_people)
            && words[at..].iter().any(|word| is_in("was were had has have is are died", word))
            && !words.iter().any(|word| is_any(word, &[Word::Step]) || is_in(IN_THE_DATA, word))
    })
}

/// The counts that a label states outright. Any other number is part of its name.
pub(in crate::check) fn counts_in_label(label: &str) -> Vec<u64> {
    let is_outright = |figure: &Figure| {
        let after = figure.words.split_once('…').map_or("", |(_, after)| after);
        let is_people = after.split_whitespace().next().is_some_and(|word| {
            is_any(word, &[Word::People]) || is_in("deaths cases men women died excluded", word)
        });
        figure.meaning.counts()
            && (is_people
                || figure.number.contains('/') && figure.number.contains('(')
                || figure.is_named
                    && figure
                        .words
                        .split(" …")
                        .next()
                        .is_some_and(|it| it == "n" || it.ends_with(" n")))
    };
    let count = |figure: Figure| {
        Some(Number::read(figure.number.split([' ', '/']).next()?, false)?.value as u64)
    };
    read(label).into_iter().filter(is_outright).filter_map(count).collect()
}

/// It has no number that could be a count or someone's value.
pub(in crate::check) fn is_understood(text: &str) -> bool {
    let is_harmless = |figure: &Figure| {
        matches!(
            figure.meaning,
            Meaning::Setting | Meaning::Estimate | Meaning::Mean | Meaning::Symbol
        )
    };
    text.lines().all(|line| read(line).iter().all(is_harmless))
}

/// How many quoted items of a list are not words that name columns.
pub(super) fn unknown_quoted(line: &str) -> usize {
    let pieces = Vec::from_iter(line.split(['\'', '"']));
    let items = pieces.get(1..).unwrap_or_default().chunks_exact(2).filter(|it| {
        it[1].is_empty()
            || it[1].starts_with([',', ']', ' ']) && it[1].trim().len() <= 1
            || it[1].starts_with(']')
    });
    items.filter(|it| !names::words(it[0]).iter().any(|word| is_known(word))).count()
}

fn spelled(word: &str) -> Option<usize> {
    let word = word.trim_matches(|c: char| !c.is_alphabetic());
    SPELLED
        .iter()
        .position(|it| *it == word)
        .or(["", "single", "both"].iter().position(|it| *it == word).filter(|it| *it > 0))
}

/// The words on each side of a number, as far as the next number or the end of the clause.
struct Around<'a> {
    before: Vec<&'a str>,
    after: Vec<&'a str>,
    previous: Option<Token<'a>>,
    next: Option<Token<'a>>,
    is_named: bool,
    /// A hyphen ties it to the word before, with no space.
    is_hyphenated: bool,
    /// Only a connective or a mark lies between it and the number before.
    goes_on: bool,
}

impl<'a> Around<'a> {
    fn of(tokens: &[Token<'a>], at: usize) -> Self {
        let word =
            |token: &Token<'a>| if let Token::Word(word) = token { Some(*word) } else { None };
        let is_inside = |at: &usize| match tokens[*at] {
            Token::Mark(".") => {
                *at > 0 && word(&tokens[at - 1]).is_some_and(|it| it.len() <= 4 && is_known(it))
            }
            Token::Mark("," | ";") => {
                tokens[*at..].iter().take(6).any(|it| *it == Token::Mark(":"))
                    && *at > 0
                    && word(&tokens[at - 1]).is_some()
            }
            Token::Mark(_) | Token::Word(_) => true,
            _ => false,
        };
        let start = (0..at).rev().take(4 * NEAR).take_while(is_inside).last().unwrap_or(at);
        let mut before = Vec::from_iter(
            tokens[start..at]
                .iter()
                .filter_map(|it| word(it).or((*it == Token::Mark("%")).then_some("%"))),
        );
        before.drain(..before.len().saturating_sub(NEAR));
        let skipped = usize::from(tokens.get(at + 1) == Some(&Token::Mark("-")));
        let after = tokens[at + 1 + skipped..].iter().map_while(word).take(4).collect();
        let is_opening = |it: &&Token| matches!(it, Token::Mark("(" | "[" | "$" | "£" | "€"));
        let previous = tokens[..at].iter().rev().find(|it| !is_opening(it)).copied();
        let between =
            tokens[..at].iter().rev().take(4).position(|it| matches!(it, Token::Number(..)));
        let is_connective = |it: &Token| match it {
            Token::Word(word) => is_in(CONNECTIVES, word) || is_any(word, &[Word::Unit]),
            other => !matches!(other, Token::Mark(":" | "=" | "." | ";")),
        };
        Self {
            before,
            after,
            previous,
            next: tokens.get(at + 1).copied(),
            is_named: matches!(previous, Some(Token::Mark(":" | "="))),
            is_hyphenated: matches!(tokens[..=at], [.., Token::Word(word), Token::Mark("-"), Token::Number(text, _)]
                if word.as_ptr().addr() + word.len() + 1 == text.as_ptr().addr()),
            goes_on: between.is_some_and(|count| tokens[at - count..at].iter().all(is_connective)),
        }
    }

    fn spells_a_count(&self) -> bool {
        let is_counted =
            |word: &&str| is_any(word, &[Word::People, Word::Event]) || is_in(VERBS, word);
        self.after
            .iter()
            .take(2)
            .take_while(|it| {
                !is_any(it, &[Word::Unit, Word::Thing]) && !is_in("row per groups sided", it)
            })
            .any(is_counted)
            && self.next != Some(Token::Mark("-"))
            && !self.before.last().is_some_and(|it| is_in(BOUNDS, it))
    }

    /// `last` is what the number before it meant.
    fn meaning(&self, number: Number, last: Option<Meaning>, line: &str) -> Meaning {
        let Self { before, after, .. } = self;
        let word = match self.previous {
            Some(Token::Word(it) | Token::Mark(it)) => it,
            _ => "",
        };
        // The nearest words say most.
        let phrases =
            (1..=before.len()).map(|count| Meaning::of(&before[before.len() - count..].join(" ")));
        let phrases = Vec::from_iter(phrases);
        let says = |meaning| phrases.contains(&meaning);
        let is_first = |list: &str| after.first().is_some_and(|it| is_in(list, it));
        let noun = after
            .iter()
            .take_while(|it| !is_in("of in with and for were was had", it))
            .find(|it| {
                is_any(it, &[Word::People, Word::Event, Word::Size, Word::Thing, Word::Unit])
                    || is_in("person-years patient-years person-days values", it)
            });
        let noun = noun
            .filter(|_| !self.is_named || after.len() <= 2 || is_any(after[0], &[Word::Thing]))
            .copied()
            .unwrap_or_default();
        let is_estimate = says(Meaning::Estimate)
            || says(Meaning::Mean)
            || (says(Meaning::Survival) || says(Meaning::Fitted)) && !number.is_plain()
            || phrases.first() == Some(&Meaning::Symbol)
                && (!number.is_plain() || self.is_named && line.contains('.'));
        let speaks_of_shape =
            || names::mentions(line, "shape data df dataframe dataset dropna merge merged raw");
        let is_residual = line.contains("resid")
            || line.trim_start().starts_with("t =")
            || line.contains("ttest")
            || line.contains("f-statistic") && word == "and";
        match () {
            () if is_first("df degrees") && !self.is_named
                || says(Meaning::Degrees)
                || says(Meaning::ResidualDegrees) =>
            {
                let is_own =
                    says(Meaning::ResidualDegrees) || is_residual && !before.contains(&"model");
                if is_own { Meaning::ResidualDegrees } else { Meaning::Setting }
            }
            () if word == "t" && self.next == Some(Token::Mark(")")) && number.value >= 1.0 => {
                Meaning::ResidualDegrees
            }
            () if last == Some(Meaning::ResidualDegrees) && self.is_named && before.is_empty() => {
                Meaning::Estimate
            }
            () if is_in(BOUNDS, word) && !(word == "over" && is_any(noun, &[Word::People]))
                || word == "on" && self.goes_on && is_first("and") =>
            {
                Meaning::Setting
            }
            () if matches!(self.next, Some(Token::Mark(":" | "+"))) && !self.is_named
                || matches!(after[..], ["or", "fewer" | "less" | "more", ..])
                || word == ":"
                    && before.is_empty()
                    && names::mentions(line, "matched matching randomised randomized")
                || word == "in" && is_first("s sec seconds ms")
                || word == "," && self.next == Some(Token::Mark(")")) && speaks_of_shape()
                || (word == "aged" || self.goes_on && last == Some(Meaning::Setting))
                    && names::mentions(line, "eligible inclusion criteria")
                    && line.contains("aged")
                    && !is_any(noun, &[Word::People]) =>
            {
                Meaning::Setting
            }
            () if number.is_plain()
                && (before.last() == Some(&"shape")
                    || self.next == Some(Token::Mark(","))
                        && word == ":"
                        && line.contains(": (")
                        && speaks_of_shape()) =>
            {
                Meaning::Size
            }
            () if word == "±" => Meaning::Estimate,
            // As in `run-3` or `East-7`.
            () if self.is_hyphenated
                && noun.is_empty()
                && !is_in(NAMING, before[before.len() - 1]) =>
            {
                Meaning::Unknown
            }
            () if is_any(noun, &[Word::People]) && number.is_plain() && !says(Meaning::Mean) => {
                Meaning::Size
            }
            () if is_any(noun, &[Word::Event, Word::Size])
                && number.is_plain()
                && !says(Meaning::Mean)
                && !self.is_named =>
            {
                if (is_any(noun, &[Word::Size]) || is_in("of among", word))
                    && !after.iter().any(|it| is_in("deleted dropped removed excluded", it))
                {
                    Meaning::Size
                } else {
                    Meaning::Count
                }
            }
            () if noun.contains('-') => Meaning::PersonTime,
            () if phrases.first() == Some(&Meaning::Setting)
                && (self.is_named || after.is_empty())
                || self.is_named && phrases.last() == Some(&Meaning::Setting) =>
            {
                Meaning::Setting
            }
            () if says(Meaning::Extreme)
                && !says(Meaning::Setting)
                && !before.contains(&"interquartile")
                || before.iter().any(|it| is_in(EXTREMES, it)) =>
            {
                Meaning::Extreme
            }
            () if !self.is_named && self.next == Some(Token::Mark("-")) && !after.is_empty() => {
                Meaning::Setting
            }
            () if number.is_plain()
                && !after.is_empty()
                && noun.is_empty()
                && !is_in(CONNECTIVES, after[0])
                && (is_in("the these those only all among", word)
                    || word == "of"
                        && !matches!(phrases.get(1), Some(Meaning::Mean | Meaning::Estimate))
                        && before.len() > 1
                        && !is_in("sum total", before[before.len() - 2])) =>
            {
                Meaning::Count
            }
            () if is_first("per") => Meaning::Estimate,
            () if is_estimate
                && !(number.is_plain()
                    && matches!(phrases.first(), Some(Meaning::Size | Meaning::Count))) =>
            {
                if phrases.first() == Some(&Meaning::Mean) {
                    Meaning::Mean
                } else {
                    Meaning::Estimate
                }
            }
            () if number.is_percent => match last.filter(|_| self.goes_on && word != "and") {
                Some(Meaning::Share | Meaning::Estimate | Meaning::Mean) => Meaning::Estimate,
                _ if is_first("ci confidence level lower higher increase decrease reduction") => {
                    Meaning::Estimate
                }
                _ => Meaning::Share,
            },
            () if is_in(NAMING, word) && number.is_whole() || is_any(noun, &[Word::Thing]) => {
                Meaning::Setting
            }
            () if number.is_plain()
                && (1990.0..2100.0).contains(&number.value)
                && is_in("in from since between until to and - – through of", word)
                && !line.contains("born")
                && (word != "of" || after.is_empty()) =>
            {
                Meaning::Setting
            }
            () if self.goes_on
                && let Some(last) = last.filter(|it| {
                    *it != Meaning::Setting || after.is_empty() || !noun.is_empty()
                })
                && (!last.counts() || noun.is_empty())
                && (word != "," || after.is_empty()) =>
            {
                if last == Meaning::Size {
                    Meaning::Count
                } else {
                    last
                }
            }
            () if is_any(noun, &[Word::Unit]) && after.first() == Some(&noun) => {
                if is_in("at after for by first last past", word)
                    || is_first("years") && after.get(1).is_some_and(|it| is_in("or and", it))
                {
                    Meaning::Setting
                } else {
                    Meaning::Measure
                }
            }
            () if is_in("aged", word) && is_first("or and") => Meaning::Setting,
            () if is_in("aged", word) || line.contains("born") && word == "in" => Meaning::Measure,
            () => match phrases
                .last()
                .filter(|_| self.is_named)
                .or(phrases
                    .iter()
                    .find(|it| **it != Meaning::Unknown && **it != Meaning::Breakdown))
                .copied()
            {
                Some(Meaning::Breakdown) if (1990.0..2100.0).contains(&number.value) => {
                    Meaning::Setting
                }
                Some(Meaning::Measure | Meaning::Listed)
                    if after.is_empty() || !number.is_plain() =>
                {
                    Meaning::Measure
                }
                Some(
                    it @ (Meaning::Share
                    | Meaning::Rate(_)
                    | Meaning::PersonTime
                    | Meaning::Sum
                    | Meaning::AlleleFrequency
                    | Meaning::Position),
                ) if self.is_named || !number.is_plain() => it,
                Some(Meaning::Size) if number.is_whole() => Meaning::Size,
                _ if !number.is_plain() => Meaning::Unknown,
                Some(it) if it.counts() => it,
                _ if word == "of" && before.len() == 1 => Meaning::Size,
                _ if self.is_named || !after.is_empty() || self.next == Some(Token::Mark("(")) => {
                    Meaning::Count
                }
                // Alone, or after a label in a list of pairs.
                _ if number.value <= 20.0 && (before.len() <= 3 || word == ",") => Meaning::Count,
                _ => Meaning::Unknown,
            },
        }
    }
}
