//! Repairs and their lanes, as lines.

use anstyle::Style;
use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::repair::{
    Lanes, Repair, RepairList, RepairOutcome, RepairProposal, TestRun,
};

use super::render::{self, BOLD, DIM, GREEN, RED, YELLOW};
use super::safe;

const OFF: &str = "Repair is off. `heartwood repair setup` switches it on.\n";
/// From the end of an error, or of what the tests printed.
const LINES: usize = 15;

pub(crate) fn lanes(Lanes { settings, red }: &Lanes) -> String {
    let listed = |rules: &[String]| {
        if rules.is_empty() { "none".to_owned() } else { safe::line(&rules.join(", ")) }
    };
    let mut text = settings.as_ref().map_or(OFF.to_owned(), |settings| {
        format!(
            "Repair is on. The tests are in {}/, and run with: {}\n\n\
             {GREEN}Green{GREEN:#}, attempted:       {}\n{YELLOW}Amber{YELLOW:#}, waits for you:   {}\n{RED}Red{RED:#}, never attempted:   every other error\n",
            safe::line(&settings.test_path),
            safe::line(&settings.tests),
            listed(&settings.green),
            listed(&settings.amber)
        )
    });
    text += "\nWhatever is listed, an error or a file is red if its name has \
         to do with authentication,\ntokens, signatures, migrations, CI or test configuration. ";
    text += if red.is_empty() { "No file here is.\n" } else { "Here those are:\n" };
    text.extend(
        red.iter().map(|red| format!("  {} {DIM}({}){DIM:#}\n", safe::line(&red.path), red.reason)),
    );
    text
}

pub(crate) fn list(RepairList { settings, repairs }: &RepairList) -> String {
    let line = |repair: &Repair| {
        format!(
            "{}  {:<20} {}  {DIM}{}{DIM:#}\n",
            repair.id,
            repair.outcome.words(),
            render::gist(&present::repair::title(&repair.fault)),
            render::time(&repair.created_at)
        )
    };
    let lines: String = repairs.iter().map(line).collect();
    match settings {
        None => lines + OFF,
        Some(_) if repairs.is_empty() => "There are no repairs.\n".to_owned(),
        Some(_) => lines,
    }
}

/// What has happened since `shown` runs of the tests were, or else all.
pub(crate) fn progress(repair: &Repair, shown: Option<usize>) -> String {
    let runs = repair
        .evidence
        .iter()
        .skip(shown.unwrap_or(0))
        .map(|run| claim(run) + &if run.held { String::new() } else { tail(&run.output) });
    shown.is_none().then(|| heading(repair)).into_iter().chain(runs).collect()
}

pub(crate) fn whole(repair: &Repair) -> String {
    let runs: String = repair.evidence.iter().map(|run| claim(run) + &tail(&run.output)).collect();
    let error = repair.error.as_ref().map(|error| format!("\n{}", render::diagnostic(error, true)));
    format!(
        "{}{}\n{runs}{}{}",
        heading(repair),
        tail(&repair.fault.text),
        proposal(repair),
        error.unwrap_or_default()
    )
}

pub(crate) fn proposal(repair: &Repair) -> String {
    let Some(RepairProposal { files, summary, seal }) = &repair.proposal else {
        return String::new();
    };
    let files = files.iter().map(|file| {
        let verb = if file.before.is_some() { "Change" } else { "Create" };
        format!("\n{BOLD}{verb} {}{BOLD:#}\n{}", safe::line(&file.path), render::diff(&file.diff))
    });
    let summary = summary.iter().map(|summary| {
        format!("\nIn the model's own words, which nothing has checked:\n{}", tail(summary))
    });
    let seal = present::repair::seal(seal)
        .map(|(label, value)| format!("{DIM}{label:<12}{DIM:#}{}\n", safe::line(&value)));
    files.chain(summary).chain(["\n".to_owned()]).chain(seal).collect()
}

pub(crate) fn next(Repair { id, outcome, pull_request, .. }: &Repair) -> String {
    let said = match outcome {
        RepairOutcome::Queued => format!("It is queued. `heartwood repair run {id}` takes it up."),
        RepairOutcome::Running => "It is running.".to_owned(),
        RepairOutcome::NeedsApproval => {
            format!("It waits for you. `heartwood repair run {id} --approve` has it attempted.")
        }
        RepairOutcome::Proposed => format!(
            "Nothing has been changed. Read the fix, then run `heartwood repair apply {id}`."
        ),
        RepairOutcome::Applied => "It has been applied.".to_owned(),
        RepairOutcome::Refused | RepairOutcome::Failed => return String::new(),
    };
    let published = pull_request
        .as_ref()
        .map(|address| format!("Its draft pull request is {}\n", safe::line(address)));
    format!("\n{said}\n{}", published.unwrap_or_default())
}

fn heading(Repair { id, fault, lane, lane_reason, .. }: &Repair) -> String {
    let colour = render::colour(lane.tone());
    format!(
        "{BOLD}{id}{BOLD:#}: {}\nIts lane is {colour}{}{colour:#}: {}.\n",
        render::gist(&present::repair::title(fault)),
        lane.name(),
        safe::line(lane_reason)
    )
}

fn claim(run: &TestRun) -> String {
    let (colour, verdict) = if run.held { (GREEN, "Yes") } else { (RED, "No ") };
    format!("  {colour}{verdict}{colour:#}  {}\n", run.gate.claim())
}

fn tail(text: &str) -> String {
    let lines: Vec<_> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(LINES)..]
        .iter()
        .map(|line| render::barred(line, Style::new()))
        .collect()
}
