//! What a model with room for it is told besides: how to analyse, how release works, and what is installed.

use heartwood_exec::launch::confinement::Confinement;
use heartwood_exec::trace::environment;
use heartwood_protocol::SandboxTier;
use heartwood_protocol::checks::Rule;

pub(crate) const METHOD: &str = "\n\nWork as a careful analyst does:
- Settle the question first: population, exposure, outcome and time frame. Ask if a choice would \
change the answer; otherwise choose, and say what you chose.
- State the cohort and its attrition: how many participants each criterion left. Count participants, \
not rows, and check that a join multiplies none.
- Have the script count missing values, duplicates and impossible dates, and say what you did with them.
- Have it check a method's assumptions, such as proportional hazards, linearity and events per variable.
- Give each estimate with its 95% interval, its units and the number behind it. An association is not a cause.
- Prefer one script that does the whole step, and several calls in one reply, to many small steps: each \
reply costs the researcher a review.";

/// Packages that an analysis may well reach for. No other name is passed on, since an action can
/// give a folder in the project's environment any name.
const PYTHON: &str = "python numpy pandas polars pyarrow duckdb scipy statsmodels scikit_learn lifelines \
    scikit_survival xgboost lightgbm torch pymc matplotlib seaborn plotnine plotly openpyxl pyreadstat \
    tableone biopython pysam hail scanpy ipykernel";
const R: &str = "base dplyr tidyr readr stringr lubridate purrr data.table arrow duckdb haven readxl \
    ggplot2 survival survminer cmprsk lme4 nlme mgcv glmnet MASS MatchIt mice survey sandwich broom \
    gtsummary tableone pROC rms DESeq2 edgeR limma knitr rmarkdown IRkernel";

pub(crate) fn release(rule: Rule) -> String {
    let small = rule.small();
    let rounding =
        rule.rounding().map(|step| format!(" Round every count to a multiple of {step}."));
    format!(
        "\n\nHow release works: Heartwood checks each output of a real run, and the researcher releases \
         it to you or declines. You learn nothing else of the run, not even whether it failed. The \
         project's rule is {rule}: a count of participants from {} to {} may not be shown, nor be \
         derivable from totals, percentages or earlier releases.{} So that outputs pass:
- Write small CSV tables with plain headings, and declare each column's role in data_run's `outputs`.
- Give the count behind every mean, share and estimate. Merge rare levels in the script, and hide a \
small count together with a second cell in its row and column.
- Write no rows, identifiers, exact dates, minima or maxima. Give quartiles, and bins in place of points.
- The stand-in's values, levels and sizes are invented, so do not tune the script to them. Let it cope \
with levels that you have not seen and with empty groups.",
        small.start(),
        small.end(),
        rounding.unwrap_or_default()
    )
}

pub(crate) fn software(confinement: &Confinement, tier: SandboxTier) -> String {
    let found = environment::describe(confinement.variables(), tier, &Default::default(), true);
    let line = |(language, program, usual): (&str, &str, &str)| {
        if !found.interpreters.iter().any(|path| path.ends_with(program)) {
            return format!("\n- {language} is not installed.");
        }
        let ending = format!(" ({language})");
        let version = |name: &str| {
            let mut packages =
                found.packages.iter().filter_map(|it| it.strip_suffix(&ending)?.split_once(' '));
            let (_, version) = packages.find(|(other, _)| other.eq_ignore_ascii_case(name))?;
            let number =
                version.split(|c: char| !(c.is_ascii_digit() || ".-".contains(c))).next()?;
            Some(format!("{number:.12}"))
        };
        // The first is the language itself.
        let mut names = usual.split_whitespace();
        let own = names.next().and_then(version).map(|it| format!(" {it}")).unwrap_or_default();
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        for name in names {
            let title = name.replace('_', "-");
            match version(name) {
                Some(version) => present.push(format!("{title} {version}")),
                None => absent.push(title),
            }
        }
        let list = |label, names: Vec<String>| {
            if names.is_empty() {
                String::new()
            } else {
                format!(" {label}: {}.", names.join(", "))
            }
        };
        format!(
            "\n- {language}{own} runs as {program}.{}{}",
            list("It has", present),
            list("Not found", absent)
        )
    };
    let lines = [("Python", "python3", PYTHON), ("R", "Rscript", R)].map(line);
    let obstacle =
        confinement.venv.iter().filter_map(|it| it.obstacle()).map(|it| format!("\n- {it}."));
    format!(
        "\n\nSoftware, with the usual analysis packages:{}{}",
        lines.concat(),
        String::from_iter(obstacle)
    )
}
