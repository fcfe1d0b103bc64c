//! Where a file came from.

use heartwood_protocol::Actor;
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::data::ReleaseVersion;
use heartwood_protocol::provenance::{Environment, Step, Used};

/// One line, for people.
pub fn environment(environment: &Environment) -> String {
    let Environment { heartwood, host, sandbox, interpreters, packages } = environment;
    let interpreters: String = interpreters.iter().map(|path| format!("{path}, ")).collect();
    let (count, tier) = (packages.len(), sandbox.name());
    format!("{interpreters}{count} packages; on {host}, sandbox {tier}, Heartwood {heartwood}")
}

/// What a reader has to know before relying on the step.
pub fn cautions(step: &Step) -> impl Iterator<Item = &'static str> {
    let cautions = [
        (
            step.controlled_data == DataAccess::StandIn,
            "It saw a stand-in for the controlled data, so any numbers from that are invented.",
        ),
        (step.undone, "It was undone afterwards."),
        (step.failed, "It failed or was cancelled, so what it wrote may be unfinished."),
        (
            step.concurrent,
            "Other work could write in the project meanwhile, and that would be put down to this step.",
        ),
        (step.incomplete, "It may have read more files than could be noted."),
        (!step.proven, "Its approval is unproven, for lack of a sandbox."),
    ];
    cautions.into_iter().filter_map(|(applies, caution)| applies.then_some(caution))
}

/// As much of the digest as people compare.
pub fn short_digest(file: &Used) -> String {
    let none =
        if file.replaced { "changed by this step; what it held is not known" } else { "no digest" };
    file.sha256.as_ref().map_or(none.to_owned(), |digest| format!("{digest:.19}"))
}

/// What follows a file's name.
pub fn standing(file: &Used) -> &'static str {
    match file.changed_since {
        true => "has been changed or removed since the last step below wrote it",
        false => "is as the last step below wrote it",
    }
}

pub fn place(step: &Step) -> Option<String> {
    step.session_id
        .as_ref()
        .zip(step.action)
        .map(|(session, action)| format!("action {} of {session}", action.0))
}

pub fn files(step: &Step) -> [(&'static str, &[Used]); 2] {
    [("Code", &step.code), ("Inputs", &step.inputs)]
}

pub fn moved_from(path: &str) -> String {
    format!("It was written as {path}, and has been moved since.")
}

pub fn released_by(actor: &Actor) -> String {
    format!("Released from the quarantine by {}.", crate::transcript::person(actor))
}

pub fn other_version(ReleaseVersion { released_at, kept_at, .. }: &ReleaseVersion) -> String {
    match released_at {
        Some(at) => format!("The release of {at:.10} that stood here is kept at {kept_at}."),
        None => format!("A file that was found here is kept at {kept_at}."),
    }
}
