//! What a heading says of the numbers under it.
//!
//! These lists hold what is known to count nobody. A whole number under any other heading, in any
//! language, is taken for a count.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::cell::Number;
use crate::names;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Meaning {
    #[default]
    Unknown,
    /// How many there are, with no word on which: `n`, `patients`.
    Size,
    Count,
    AtRisk,
    Cumulative,
    /// OpenSAFELY's rounding to 0, 3, 9, 15 and so on.
    Midpoint,
    /// A count if it is whole.
    Sum,
    Share,
    /// Events for this many people, or units of their time.
    Rate(u32),
    AlleleFrequency,
    PersonTime,
    /// Of zeros and ones, it is a share.
    Mean,
    Estimate,
    /// An estimate unless it is whole, since `side effect` has a word for one too.
    Fitted,
    /// A letter or two that could name a group as well: `p`, `F`, `HR`.
    Symbol,
    Survival,
    Extreme,
    /// Degrees of freedom, of which those of the residuals matter.
    Degrees,
    ResidualDegrees,
    /// What tables are broken down by: `year`, `stage`.
    Breakdown,
    /// A place on a genome.
    Position,
    Setting,
    /// Something that each person has: `age`, `bmi`.
    Measure,
    /// One of a list of people's own values.
    Listed,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Word {
    Size,
    People,
    Event,
    Total,
    Share,
    Estimate,
    Symbol,
    Extreme,
    Breakdown,
    Position,
    Thing,
    Measure,
    Unit,
    Filler,
    Step,
    Removal,
    Level,
}

/// Each has a twin as far below 1.
const QUANTILES: [f64; 6] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5];

/// Each is the mean of a yes or no.
const HIT_RATES: &str = "sensitivity specificity recall precision ppv npv accuracy";
/// These make an estimate of a heading, whatever else it says.
const SURE: &str = "median médiane mediane mediana sd std iqr quartile quantile percentile q1 q3 p25 p75 95lcl 95ucl";

const WORDS: [(Word, &str); 17] = [
    (
        Word::Size,
        "n count counts number num nobs obs observations size denominator denom freq frequency \
        ct len records rows entries support tested anzahl nombre effectif número numero aantal antal",
    ),
    (
        Word::People,
        "patient patients participant participants people person persons subject subjects \
        individual individuals samples respondents population cohort founders",
    ),
    (
        Word::Event,
        "events cases controls deaths numerator missing nmiss excluded removed dropped remaining \
        censored censor observed entrance failures mac ac men women males females adults children carriers \
        unique nunique distinct",
    ),
    (
        Word::Total,
        "total totals subtotal subtotals all overall everyone gesamt insgesamt summe ensemble totale totaal totalt \
        todos tous alle razem итого всего 合计 总计 合計",
    ),
    (
        Word::Share,
        "percent percentage pct perc proportion prop share fraction frac prevalence incidence \
        prev mortality prozent anteil pourcentage porcentaje",
    ),
    (
        Word::Estimate,
        "median sd std stdev stddev stderr sem iqr variance var quartile quantile percentile qu \
        q1 q2 q3 1q 3q p5 p10 p25 p50 p75 p90 p95 q25 q50 q75 odds hazard hazards pvalue pval padj qvalue fdr \
        coef coeff coefs coefficient coefficients estimate estimates statistic stat smd auc auroc ci conf \
        lcl ucl 95lcl 95ucl beta effect slope intercept correlation corr cor rho ratio deviance likelihood \
        loglik aic aicc bic hqic squ rsquared r2 chi2 chisq chi skew skewness kurtosis omnibus durbin \
        jarque cond concordance rmse mse mae rmst rmean vif log2 log10 log10p logp lfc logfc wald logrank \
        err error deviation dev sq ss ms prob pr accuracy sensitivity specificity precision recall f1 \
        brier kappa ppv npv llr pseudo r² confidence difference diff meandiff hwe het dy dydx i2 tau tau2 l95 u95 \
        unadj bonf bonferroni holm sidak nnt nnh importance expected mittelwert moyenne médiane mediane mediana écart standardabweichung",
    ),
    (
        Word::Symbol,
        "p t z f r b q d w se or hr rr aor ahr irr lr lower upper lo hi low high lwr upr exp log \
        cmp adj adjusted unadjusted crude robust test x scale info value score95 bound limit ll ul est \
        squared square sum gc bh",
    ),
    (
        Word::Extreme,
        "min max minimum maximum range ranged ranging oldest youngest p0 p100 amin amax",
    ),
    (
        Word::Breakdown,
        "year years yr month week day days date time timeline quarter period decade decile \
        quintile tertile rank step index fold wave stage grade level class category cluster group arm site \
        centre center visit phase model bin band code id dose interval start end from to jahr año année \
        stratum strata hour order quartile_group concept phecode term component",
    ),
    (Word::Position, "pos position bp chrom chr chromosome genpos pair cm locus"),
    (
        Word::Thing,
        "seed iteration iterations iter epoch epochs thread threads version variant variants snp snps \
        column columns cols variable variables covariate covariates parameter parameters params features \
        predictors folds gene genes phenotype phenotypes chromosomes models studies retries tolerance tol \
        alpha lambda penalizer threshold cutoff bins edges breaks evaluations digits mib gib mb kb gb \
        bootstraps permutations imputations simulations replicates trees depth components files tables \
        figures sites hospitals centres centers arms categories levels loci comparisons steps \
        schema state states countries regions groups clusters trials pcs fwer",
    ),
    (
        Word::Measure,
        "age bmi weight height sbp dbp systolic diastolic pressure hba1c a1c hb glucose ldl hdl \
        cholesterol chol creatinine egfr crp income salary cost charges los stay duration followup score \
        pulse temperature hemoglobin haemoglobin albumin sodium potassium wbc platelets triglycerides \
        residual residuals resid student cooks hat fitted predicted prediction propensity leverage prs alter edad dob birth",
    ),
    (
        Word::Unit,
        "years year yrs yr y months month weeks week days day hours hour minutes seconds s ms kg g mg \
        mcg ml l dl m m2 cm mm mmhg mmol units points fold times x",
    ),
    (
        Word::Filler,
        "of the in at by per and value values no nr grand base location name label blood body \
        follow up length baseline birth calendar random",
    ),
    (
        Word::Step,
        "step steps attrition flow funnel consort criterion criteria filter filters exclusion \
        inclusion remaining remained retained after before excluding eligible screened enrolled randomised randomized \
        analysed analyzed included final initial consented assessed linked without schritt étape paso",
    ),
    (Word::Removal, "excluded removed dropped lost withdrew withdrawn declined ineligible"),
    (
        Word::Level,
        "male female yes no true false drug control placebo treated untreated treatment case white \
        black asian hispanic other unknown positive negative never former current north south east west \
        alive dead died mild moderate severe urban rural young old",
    ),
];

/// Each word with a bit for each of its kinds.
static KINDS: LazyLock<HashMap<&str, u32>> = LazyLock::new(|| {
    let mut kinds = HashMap::default();
    for (kind, words) in WORDS {
        words
            .split_whitespace()
            .for_each(|word| *kinds.entry(word).or_default() |= 1 << kind as u32);
    }
    kinds
});

/// `word` is in lower case.
pub(super) fn is_any(word: &str, kinds: &[Word]) -> bool {
    KINDS.get(word).is_some_and(|own| kinds.iter().any(|kind| own & 1 << *kind as u32 != 0))
}

pub(super) fn is_known(word: &str) -> bool {
    KINDS.contains_key(word) || names::is_known(word)
}

pub(super) fn mentions(text: &str, kind: Word) -> bool {
    names::words(text).iter().any(|word| is_any(word, &[kind]))
}

impl Meaning {
    pub(super) fn of(heading: &str) -> Self {
        let heading = without_size(heading).0.trim();
        if let Some(meaning) = Self::of_quantile(heading) {
            return meaning;
        }
        let words = names::words(heading);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let (Some(first), Some(last)) = (words.first().copied(), words.last().copied()) else {
            return if heading.contains('%') { Self::Share } else { Self::Unknown };
        };
        let has = |kind| words.iter().any(|word| is_any(word, &[kind]));
        let says = |list: &str| words.iter().any(|word| heartwood_protocol::is_in(list, word));
        let pair = |a: &str, b: &str| words.windows(2).any(|it| it[0] == a && it[1].starts_with(b));
        let only = |kind, others: &[Word]| {
            has(kind)
                && words.iter().all(|it| is_any(it, &[kind, Word::Filler]) || is_any(it, others))
        };
        let is_interval = says("ci conf confidence") || says("95 90 99") && says("lower upper");
        let is_share = has(Word::Share) || heading.contains('%') && !is_interval;
        // As `mean_vo2_max` is, and `mean (min, max)` is not.
        let is_of_extremes = || {
            ["mean", "avg", "median"].contains(&first)
                && heading.chars().all(|c| c.is_alphanumeric() || c == '_')
                && says("min") != says("max")
                && has(Word::Measure) | says("vo2 rate")
        };
        let is_numbered = ["n", "number", "num", "count"].contains(&first);
        match () {
            () if says("midpoint6") => {
                if says("derived") {
                    Self::Estimate
                } else {
                    Self::Midpoint
                }
            }
            () if is_share && says("n no count number") && heading.contains(['(', '[', '/']) => {
                Self::Count
            }
            () if says("df ddf dof") && says("resid residual residuals error denom den")
                || last == "ddf" =>
            {
                Self::ResidualDegrees
            }
            () if says("df dof") || pair("of", "freedom") => Self::Degrees,
            () if is_any(last, &[Word::Thing])
                && (words.len() == 1
                    || has(Word::Size)
                    || has(Word::Total)
                    || only(Word::Thing, &[Word::Extreme])
                    || says("no iterations seed version"))
                && last != "state" =>
            {
                Self::Setting
            }
            () if pair("random", "state")
                || pair("child", "weight")
                || pair("samples", "leaf")
                || pair("samples", "split")
                || words == ["cmp", "to"]
                || words == ["t", "0"] =>
            {
                Self::Setting
            }
            () if has(Word::Extreme) && pair("group", "size") => Self::Count,
            () if has(Word::Extreme)
                && !says("interquartile quartile iqr")
                && !is_numbered
                && !is_of_extremes() =>
            {
                Self::Extreme
            }
            () if pair("at", "risk") && !says("time years") || pair("n", "risk") => Self::AtRisk,
            () if says("km survival surv cumhaz cuminc")
                && !is_numbered
                && !says("median mean time days months")
                || pair("cumulative", "density")
                || pair("cumulative", "hazard")
                || pair("cumulative", "incidence")
                || pair("na", "estimate") =>
            {
                if is_interval || says("lower upper se err") {
                    Self::Estimate
                } else {
                    Self::Survival
                }
            }
            () if says("cum cumsum cumulative ytd")
                || pair("to", "date")
                || pair("running", "total")
                || pair("so", "far") =>
            {
                Self::Cumulative
            }
            () if says("maf af eaf aaf a1freq frq freqs")
                || says("freq frequency") && says("a1 alt allele ref") =>
            {
                Self::AlleleFrequency
            }
            () if is_interval && words.len() <= 4 && !says("rate") => Self::Estimate,
            () if let Some(per) = per(&words)
                && !says("lower upper ratio difference") =>
            {
                Self::Rate(per)
            }
            () if says("py pyr pyrs pyears personyears persontime")
                || pair("person", "y")
                || pair("person", "time")
                || pair("person", "days")
                || pair("patient", "years")
                || pair("at", "risk") =>
            {
                Self::PersonTime
            }
            () if is_numbered
                && words.len() > 1
                && !has(Word::People)
                && !says("obs observations rows total") =>
            {
                Self::Count
            }
            () if says(HIT_RATES) && words.len() <= 2 && !says("lower upper se sd") => Self::Mean,
            () if says("mean avg average") => {
                if has(Word::Estimate) || has(Word::Measure) {
                    Self::Estimate
                } else {
                    Self::Mean
                }
            }
            () if has(Word::Estimate)
                || pair("p", "val")
                || pair("r", "squared")
                || pair("x", "squared")
                || heading.contains("^2") =>
            {
                let is_sure = says(SURE)
                    || words.iter().all(|it| {
                        is_any(it, &[Word::Estimate, Word::Symbol, Word::Filler, Word::Measure])
                    });
                if is_sure { Self::Estimate } else { Self::Fitted }
            }
            () if is_share || words == ["f", "miss"] => Self::Share,
            () if ["rate", "risk"].contains(&last)
                && !says("heart respiratory high low medium intermediate") =>
            {
                Self::Share
            }
            () if says("sum") => Self::Sum,
            () if only(Word::Measure, &[Word::Unit, Word::Total, Word::Breakdown])
                && !says("group band category bin decile quintile") =>
            {
                Self::Measure
            }
            () if only(Word::Position, &[Word::Breakdown]) => Self::Position,
            () if only(Word::Breakdown, &[Word::Measure, Word::Unit])
                || words.len() == 2
                    && (is_any(first, &[Word::Breakdown]) && last == "number"
                        || ["id", "code", "decile", "quintile", "year", "band"]
                            .contains(&last)) =>
            {
                Self::Breakdown
            }
            () if words == ["no"] => Self::Unknown,
            () if [Word::Size, Word::People, Word::Total]
                .iter()
                .any(|kind| only(*kind, &[Word::Size, Word::People, Word::Total]))
                || words == ["sample", "size"] =>
            {
                Self::Size
            }
            () if has(Word::Size) || has(Word::People) || has(Word::Event) => Self::Count,
            () if words != ["value"]
                && (only(Word::Symbol, &[])
                    || is_interval
                    || words.len() == 2
                        && says("se or hr rr p lower upper")
                        && says("age bmi sex rate mean")) =>
            {
                Self::Symbol
            }
            () => Self::Unknown,
        }
    }

    /// `25%`, `[0.025` and their like.
    fn of_quantile(heading: &str) -> Option<Self> {
        let marks = if heading.contains('%') { "[]“”" } else { "[]" };
        let number = Number::read(heading.trim_matches(|c| marks.contains(c)), false)?;
        match (number.is_percent, number.value) {
            (true, 0.0 | 100.0) => Some(Self::Extreme),
            (true, _) => Some(Self::Estimate),
            (false, value) => {
                QUANTILES.iter().any(|it| [*it, 1.0 - it].contains(&value)).then_some(Self::Symbol)
            }
        }
    }

    /// Whatever is whole under it is a count.
    pub(super) fn counts(self) -> bool {
        matches!(self, Self::Size | Self::Count | Self::AtRisk | Self::Cumulative | Self::Midpoint)
    }

    /// It says how many people's values were made into one number.
    pub(super) fn summarises(self) -> bool {
        !matches!(
            self,
            Self::Unknown | Self::Breakdown | Self::Measure | Self::Listed | Self::Setting
        )
    }
}

/// The 1,000 of `rate per 1,000` and the 100,000 of `per_100k`.
fn per(words: &[&str]) -> Option<u32> {
    let after = words.iter().skip_while(|word| **word != "per").skip(1);
    let after = after.take_while(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let digits = after.copied().collect::<String>().replace('k', "000");
    let per = digits.trim_end_matches(char::is_alphabetic).parse().ok().filter(|per| *per >= 100);
    // An odds ratio can be per 100 units of something.
    per.filter(|_| !words.iter().any(|word| ["or", "hr", "beta"].contains(word)))
}

/// Reads the headings along one side of a table in the light of each other.
pub(super) fn settle<'a>(names: impl Iterator<Item = &'a str> + Clone, meanings: &mut [Meaning]) {
    settle_quantiles(names.clone(), meanings);
    let has = |wanted: &str| names.clone().any(|name| name == wanted);
    let (is_described, is_measure) = (has("top") && has("freq"), has("numerator"));
    for (name, meaning) in names.clone().zip(meanings.iter_mut()) {
        *meaning = match name {
            // pandas describes a column of words with these, and OpenSAFELY a measure.
            "unique" if is_described => Meaning::Setting,
            "freq" if is_described => Meaning::Count,
            "ratio" if is_measure => Meaning::Share,
            _ => *meaning,
        };
    }
    // `F`, `low` and `high` are estimates only among others.
    let is_sure = |(name, meaning): (&str, &Meaning)| match meaning {
        Meaning::Symbol => names::mentions(name, "p se or hr rr aor ahr irr"),
        other => other.summarises() && !other.counts() && *other != Meaning::Fitted,
    };
    if !names.zip(meanings.iter()).any(is_sure) {
        meanings
            .iter_mut()
            .filter(|it| **it == Meaning::Symbol)
            .for_each(|it| *it = Meaning::Unknown);
    }
}

/// Among twin quantiles, a bare 0.5 is a median and a bare 1 is a maximum.
fn settle_quantiles<'a>(names: impl Iterator<Item = &'a str>, meanings: &mut [Meaning]) {
    let values = Vec::from_iter(
        names.map(|name| Some(Number::read(name, false).filter(|it| !it.is_percent)?.value)),
    );
    let has = |wanted: f64| values.iter().flatten().any(|value| (value - wanted).abs() < 1e-9);
    if QUANTILES[..5].iter().any(|low| has(*low) && has(1.0 - low))
        && values.iter().flatten().all(|it| (0.0..=1.0).contains(it))
    {
        for (value, meaning) in
            values.iter().zip(meanings).filter_map(|(value, it)| Some(((*value)?, it)))
        {
            *meaning =
                if value == 0.0 || value == 1.0 { Meaning::Extreme } else { Meaning::Estimate };
        }
    }
}

pub(super) fn is_total(label: &str) -> bool {
    // A long table has millions of labels, and nearly all leave here.
    if label.len() < 3 || label.bytes().any(|it| it.is_ascii_digit()) && !label.contains('=') {
        return false;
    } else if label.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return label == "SUM" || is_any(&label.to_ascii_lowercase(), &[Word::Total]);
    }
    let words = names::words(without_size(label).0);
    let is_aside =
        |word: &String| is_any(word, &[Word::Size, Word::People, Word::Total]) || word == "grand";
    words == ["sum"]
        || words.iter().any(|word| is_any(word, &[Word::Total])) && words.iter().all(is_aside)
}

/// Takes `(N = 120)` off the end of a heading.
pub(super) fn without_size(heading: &str) -> (&str, Option<u64>) {
    let split = || {
        let (name, number) = heading.rsplit_once('=')?;
        let name = name.trim_end().strip_suffix(['n', 'N'])?;
        let number = Number::read(number.trim_end_matches([')', ']', '*', ' ']), false)?;
        (!name.ends_with(char::is_alphabetic) && number.is_plain()).then_some((name, number.value))
    };
    split().map_or((heading, None), |(name, size)| (name, Some(size as u64)))
}

#[cfg(test)]
mod tests {
    use super::Meaning::{self, *};

    #[test]
    fn a_heading_says_what_is_under_it() {
        let cases: [(Meaning, &[&str]); 10] = [
            (Size, &["n", "OBS_CT", "No. Observations", "Total patients"]),
            (Count, &["n_missing", "Female, n (%)", "deaths"]),
            (Estimate, &["mean_age", "Std. Error", "lower 95% CI", "25%", "Age, median (IQR)"]),
            (Extreme, &["max", "age_min", "Age, median (range)", "100%"]),
            (Share, &["pct", "%", "mortality_rate"]),
            (Rate(100_000), &["rate per 100,000", "deaths_per_100k"]),
            (Setting, &["seed", "Number of Fisher Scoring iterations", "n_variants"]),
            (Measure, &["age", "Weight (kg)", "total cholesterol"]),
            (Breakdown, &["year", "age_group"]),
            (Unknown, &["low grade", "Stage III", "HR positive", "Upper GI bleed", "Tote", "No"]),
        ];
        for (meaning, headings) in cases {
            headings
                .iter()
                .for_each(|heading| assert_eq!(Meaning::of(heading), meaning, "{heading}"));
        }
    }
}
