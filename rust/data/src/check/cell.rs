//! What one cell of a result says, and what a heading says of the cells under it.

use crate::names;

const COUNTS: &str = "n count counts number num total totals freq frequency patients participants people \
    persons subjects individuals cases controls events deaths rows records visits numerator denominator \
    size nobs remaining excluded missing";
/// Stronger than a word for a count: `mean visits` and `percent missing` count nobody.
const STATISTICS: &str = "mean avg average median sd std stdev sem iqr min max minimum maximum variance \
    quartile percentile q1 q3 p25 p75 odds hazard pvalue coef coefficient estimate statistic smd auc";
/// Only as the last word: `Upper GI bleed` and `HR positive` are groups of people.
const LAST_STATISTICS: &str =
    "se ratio rate hr rr ci p beta df slope intercept correlation lower upper";
/// Weaker than one: `patients by year` counts them.
const LABELS: &str = "id code year yr month week day days years date time age decade decile quintile rank \
    step index fold seed iteration epoch version score dose stage grade wave bin level line";
const SHARES: &str = "percent percentage pct perc proportion prop share fraction";
const TOTALS: &str = "total totals all overall sum";

/// In lower case. Any cell that starts with a comparison is hidden too.
const MARKS: &str =
    "* ** - -- – — . x na n/a nan null none suppressed redacted masked withheld censored";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    /// `is_decimal` if it is spelled like `12.0`. With `of`, it is spelled like `12/340`.
    Whole {
        value: u64,
        is_decimal: bool,
        share: Option<Share>,
        of: Option<u64>,
    },
    Decimal(Share),
    Percent(Share),
    /// `is_small` if its mark says so.
    Hidden {
        is_small: bool,
        share: Option<Share>,
    },
    Blank,
    Words,
}

/// A number, and by how much rounding may have moved it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Share {
    pub value: f64,
    pub slack: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Heading {
    Count,
    Share,
    Statistic,
    Label,
    Unknown,
}

impl Share {
    pub(super) fn scaled(self, by: f64) -> Self {
        Self { value: self.value * by, slack: self.slack * by }
    }

    fn read(text: &str) -> Option<Self> {
        let text = text.trim().replace(',', ".");
        let places = text.split_once('.').map_or(0, |(_, places)| places.len());
        let value = text.parse::<f64>().ok().filter(|value| value.is_finite())?;
        Some(Self { value, slack: 0.5 / 10f64.powi(places.min(12) as i32) })
    }

    fn percent(text: &str) -> Option<Self> {
        Some(Self::read(text.trim().trim_end_matches('%'))?.scaled(0.01))
    }
}

impl Cell {
    /// Where a comma may be the decimal mark, `1.234` is a thousand and more.
    pub(super) fn read(text: &str, has_decimal_comma: bool) -> Self {
        let text = text.trim().trim_start_matches('\'');
        let text = text.strip_prefix("=\"").and_then(|text| text.strip_suffix('"')).unwrap_or(text);
        let text = Some(text.trim_matches(['*', '†', '‡']))
            .filter(|rest| !rest.is_empty())
            .unwrap_or(text);
        let (main, share) =
            match text.strip_suffix([')', ']']).and_then(|text| text.split_once(['(', '['])) {
                Some((main, inner)) if !main.is_empty() => (main.trim(), Share::percent(inner)),
                _ => (text, None),
            };
        let whole = |text: &str| whole(text.trim(), has_decimal_comma);
        let fraction = main.split_once('/').or_else(|| main.split_once(" of "));
        let fraction = fraction
            .and_then(|(part, all)| whole(part).zip(whole(all)))
            .filter(|(part, all)| part <= all);
        let mark = main.trim_matches(['[', ']']).to_lowercase();
        if text.is_empty() {
            Self::Blank
        } else if let Some(value) = whole(main) {
            Self::Whole { value, is_decimal: false, share, of: None }
        } else if let Some((value, all)) = fraction {
            Self::Whole { value, is_decimal: false, share, of: Some(all) }
        } else if let Some(percent) = main.strip_suffix('%').and_then(Share::percent) {
            Self::Percent(percent)
        } else if let Some(number) = Share::read(main) {
            match number.value >= 0.0 && number.value.fract() == 0.0 {
                true => {
                    Self::Whole { value: number.value as u64, is_decimal: true, share, of: None }
                }
                false => Self::Decimal(number),
            }
        } else if main.starts_with(['<', '≤', '>', '≥'])
            || MARKS.split(' ').any(|known| known == mark)
        {
            Self::Hidden { is_small: main.starts_with(['<', '≤']), share }
        } else {
            Self::Words
        }
    }
}

pub(super) fn whole(text: &str, has_decimal_comma: bool) -> Option<u64> {
    let is_grouping = |c: char| {
        " '’_\u{a0}\u{202f}".contains(c) || c == if has_decimal_comma { '.' } else { ',' }
    };
    let mut groups = text.split(is_grouping);
    let first = groups.next()?;
    let is_grouped =
        first.len() <= 3 && !first.starts_with('0') && groups.all(|group| group.len() == 3);
    let digits = text.replace(is_grouping, "");
    let is_number =
        (first == text || is_grouped) && digits.bytes().all(|byte| byte.is_ascii_digit());
    digits.parse().ok().filter(|_| is_number)
}

impl Heading {
    pub(super) fn of(name: &str) -> Self {
        let name = without_total(name).0;
        let has = |list| names::mentions(name, list);
        let is_share = has(SHARES) || name.contains('%');
        let words = names::words(name);
        let starts_with_count = words
            .first()
            .is_some_and(|word| ["n", "no", "number", "count"].contains(&word.as_str()));
        match () {
            // As in `Female, n (%)`.
            () if is_share && has("n no count number") && name.contains(['(', '[']) => Self::Count,
            () if is_share => Self::Share,
            () if starts_with_count && words[0] != "no" => Self::Count,
            () if has(STATISTICS)
                || words.last().is_some_and(|last| names::mentions(last, LAST_STATISTICS))
                || per(name).is_some() =>
            {
                Self::Statistic
            }
            () if has(COUNTS) => Self::Count,
            // `Age 65 to 74` and `Stage 2` are groups of people.
            () if has(LABELS) && !name.contains(|c: char| c.is_ascii_digit()) => Self::Label,
            () => Self::Unknown,
        }
    }
}

/// The 1,000 of `rate per 1,000`.
pub(super) fn per(heading: &str) -> Option<f64> {
    let words = names::words(heading);
    let after = words.iter().skip_while(|word| *word != "per").skip(1);
    let digits: String =
        after.map_while(|word| word.parse::<u32>().ok().map(|_| word.as_str())).collect();
    digits.parse().ok().filter(|per| *per > 0.0)
}

pub(super) fn is_statistic(name: &str) -> bool {
    matches!(Heading::of(name), Heading::Statistic | Heading::Share)
}

pub(super) fn is_total(label: &str) -> bool {
    let words = names::words(without_total(label).0);
    let is_filler =
        |word: &String| word == "grand" || COUNTS.split_whitespace().any(|count| count == word);
    let is_word = |word: &String| TOTALS.split(' ').any(|total| total == word);
    words.iter().any(is_word) && words.iter().all(|word| is_word(word) || is_filler(word))
}

/// Takes `(N = 120)` off the end of a heading.
pub(super) fn without_total(heading: &str) -> (&str, Option<u64>) {
    let split = || {
        let (name, number) = heading.trim_end_matches([')', ']', ' ']).rsplit_once('=')?;
        let name = name
            .trim_end()
            .strip_suffix(['n', 'N'])
            .filter(|name| !name.ends_with(char::is_alphabetic))?;
        Some((name, whole(number.trim(), false)?))
    };
    split().map_or((heading, None), |(name, total)| (name, Some(total)))
}
