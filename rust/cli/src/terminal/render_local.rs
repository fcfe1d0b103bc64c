//! How local models, and the plans for them, look.

use heartwood_present as present;
use heartwood_present::Label;
use heartwood_protocol::local::{
    Allocation, DownloadPlan, LocalStatus, Managed, ManagedModel, ModelCard, Stage, StartPlan, size,
};

use super::render::{BOLD, DIM, GREEN};
use super::safe;

/// Numbered, for whoever is about to be asked.
pub(crate) fn managed(managed: &Managed) -> String {
    let row = |(number, model): (usize, &ManagedModel)| {
        let ManagedModel { card, prospect, is_downloaded, is_recommended } = model;
        let marks = [
            (*is_recommended, "recommended here"),
            (card.is_starter, "starter"),
            (*is_downloaded, "downloaded"),
        ];
        let marks: String = marks
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, mark)| format!("  {GREEN}{mark}{GREEN:#}"))
            .collect();
        let note =
            card.note.as_ref().map(|note| format!("     {DIM}{}{DIM:#}\n", safe::line(note)));
        format!(
            "\n{number:>3}. {BOLD}{}{BOLD:#}{marks}\n     {}, {}, {}\n     {}\n{}",
            safe::line(&card.id),
            size(card.bytes),
            licence(card),
            card.evidence.words(),
            safe::line(&prospect.words()),
            note.unwrap_or_default(),
        )
    };
    let partitions = managed
        .partitions
        .iter()
        .map(|partition| format!("Slurm partition {}\n", safe::line(partition)));
    format!(
        "This computer has {}.\n{}{}",
        safe::line(&present::local::hardware(&managed.hardware)),
        partitions.collect::<String>(),
        (1..).zip(&managed.models).map(row).collect::<String>()
    )
}

fn licence(card: &ModelCard) -> String {
    card.license.as_deref().map_or("no licence stated".to_owned(), safe::line)
}

fn rows(rows: &[(&str, String)]) -> String {
    let shown = rows.iter().filter(|(_, value)| !value.is_empty());
    shown.map(|(label, value)| format!("  {label:<10}{}\n", safe::line(value))).collect()
}

pub(crate) fn card(card: &ModelCard) -> String {
    format!(
        "{BOLD}{}{BOLD:#}\n{}",
        safe::line(&card.id),
        rows(&[
            ("Source", card.source.clone().unwrap_or_default()),
            ("Revision", card.revision.clone().unwrap_or_default()),
            ("Licence", licence(card)),
            ("Evidence", card.evidence.words().to_owned()),
            ("Note", card.note.clone().unwrap_or_default()),
            ("Size", format!("{}, for {}", size(card.bytes), card.runtime.title())),
        ])
    )
}

pub(crate) fn download(plan: &DownloadPlan) -> String {
    card(&plan.card)
        + &rows(&[
            ("Download", present::local::transfer(plan)),
            ("Disk", present::local::space(plan)),
            ("Here", plan.prospect.words()),
        ])
}

pub(crate) fn start(plan: &StartPlan) -> String {
    let environment: Vec<_> =
        plan.environment.iter().map(|(name, value)| ("", format!("{name}={value}"))).collect();
    let lacks = [
        (plan.is_downloaded, "the model is not downloaded"),
        (plan.is_installed, "the runtime is not installed"),
    ];
    let lacks: Vec<_> =
        lacks.into_iter().filter_map(|(is_there, lack)| (!is_there).then_some(lack)).collect();
    format!(
        "{BOLD}{}{BOLD:#} would run with {}.\n{}\nIts whole environment:\n{}{}",
        safe::line(&plan.model),
        safe::line(&plan.fit),
        rows(&[("Command", plan.command.join(" ")), ("Lacking", lacks.join(", and "))]),
        rows(&environment).replace("            ", "  "),
        plan.allocation.as_ref().map(allocation).unwrap_or_default(),
    )
}

pub(crate) fn allocation(allocation: &Allocation) -> String {
    format!(
        "\nThe model needs {}.\nThat counts against your share of the cluster until Heartwood gives it back.\n{}\nThe request is:\n\n  {}\n",
        safe::line(&allocation.words()),
        present::local::EXPOSURE,
        safe::line(&allocation.command.join(" "))
    )
}

pub(crate) fn status(LocalStatus { task, runtime }: &LocalStatus) -> String {
    let job = runtime.job.as_ref().map(|job| format!(" (Slurm job {job})")).unwrap_or_default();
    let running = match runtime.stage {
        Stage::Stopped => "No local model is running.".to_owned(),
        _ => format!("{}{job}. {}", runtime.model.as_deref().unwrap_or_default(), runtime.detail),
    };
    let working = task
        .progress
        .as_ref()
        .map(|progress| safe::line(&present::local::progress(progress)) + "\n");
    format!("{}\n{}", safe::line(&running), working.unwrap_or_default())
}
