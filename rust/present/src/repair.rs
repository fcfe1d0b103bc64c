//! An error, and who proposed its fix.

use heartwood_protocol::repair::{Fault, Seal};

/// Labels and values, for people.
pub fn seal(seal: &Seal) -> [(&'static str, String); 5] {
    let answered = if seal.answered_by.is_empty() {
        "it did not say".to_owned()
    } else {
        seal.answered_by.join(", ")
    };
    [
        ("Asked", format!("{} at {}", seal.model, seal.endpoint)),
        ("Answered by", answered),
        ("Sandbox", seal.sandbox.name().to_owned()),
        ("Base", format!("{:.23}", seal.base_sha256)),
        ("Proposal", format!("{:.23}", seal.proposal_sha256)),
    ]
}

/// Its last type, and where.
pub fn title(fault: &Fault) -> String {
    let own = fault.frames.iter().rfind(|frame| !frame.path.starts_with('/'));
    let place =
        own.or(fault.frames.last()).map(|frame| format!(" in {}", frame.path)).unwrap_or_default();
    format!("{}{place}", fault.types.last().map_or("An error of no known type", String::as_str))
}
