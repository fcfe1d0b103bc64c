//! Small counts in sentences: `n = 7`, and `7 patients`.

use heartwood_protocol::data::{Concern, ConcernKind, Rule};

use super::cell::{Heading, whole};
use super::concern;

const COUNTED: &str = "patient participant people person subject individual case control death men women \
    children adult row";
/// `fewer than 20 patients` is how a count is hidden.
const BOUNDS: &str = "than under below least most to per over above < ≤ > ≥ <= >=";

pub(super) fn check(text: &str, rule: Rule) -> Vec<Concern> {
    if !text.contains(|c: char| c.is_ascii_digit()) || !text.contains(char::is_alphabetic) {
        return Vec::new();
    }
    let spaced =
        text.to_lowercase().replace("<=", "≤").replace(">=", "≥").replace(['=', ':'], " = ");
    let words: Vec<_> = spaced
        .split([' ', '\t', '\n', '(', ')', '[', ']', '{', '}', '"', '\''])
        .filter(|word| !word.is_empty())
        .collect();
    let word = |at: Option<usize>| {
        at.and_then(|at| words.get(at))
            .map_or("", |word| word.trim_matches(['.', ',', ';', '*', '_']))
    };
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let is_counted =
        |word: &str| is_in(COUNTED, word) || is_in(COUNTED, word.trim_end_matches('s'));
    let found = (0..words.len()).filter_map(|at| {
        let value = whole(word(Some(at)), false).filter(|value| rule.small().contains(value))?;
        let [name, before, next, after] =
            [at.checked_sub(2), at.checked_sub(1), Some(at + 1), Some(at + 2)].map(word);
        let is_stated = before == "="
            && (is_in("n count total", name) || name.ends_with('s') && is_counted(name));
        let is_told = !is_in(BOUNDS, before)
            && (is_counted(next) || next == "of" && whole(after, false).is_some());
        let quoted =
            if is_stated { format!("{name} = {value}") } else { format!("{value} {next}") };
        (is_stated || is_told)
            .then(|| concern(ConcernKind::SmallCount, format!("“{quoted}” is a small count")))
    });
    found.chain(in_pairs(text, rule)).collect()
}

/// As Python prints a dictionary or a list of pairs: `'Asian': 7` and `('Asian', 7)`.
fn in_pairs(text: &str, rule: Rule) -> Vec<Concern> {
    let pieces: Vec<_> = text.split('\'').collect();
    let pair = |pair: &[&str]| {
        let (label, rest) = (pair[0], pair.get(1)?.strip_prefix([':', ','])?.trim_start());
        let (number, _) = rest.trim_start_matches("np.int64(").split_once([',', ')', '}'])?;
        let value = whole(number, false).filter(|value| rule.small().contains(value))?;
        (Heading::of(label) == Heading::Unknown).then(|| {
            concern(ConcernKind::SmallCount, format!("“{label:.60}” is {value}, a small count"))
        })
    };
    pieces[1..].chunks(2).filter_map(pair).collect()
}
