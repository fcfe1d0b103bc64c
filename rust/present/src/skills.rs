//! Skills and specialists.

use heartwood_protocol::skills::{Declared, SkillOrigin, SkillReview};

const UNDECLARED: &str = "undeclared";

pub const LIMITS: &str = "A Skill is instructions for the agent, and can steer it. It grants no \
        permission: whatever it runs is reviewed and sandboxed like any other action.";

/// What is shown, each with its name.
pub fn terms(skill: &SkillReview) -> Vec<(&'static str, String)> {
    let Declared { tools, requires_network, phi_risk, dataset_types, platforms, .. } =
        &skill.declared;
    let stated = |text: Option<&str>| text.unwrap_or(UNDECLARED).to_owned();
    let list = |items: &Option<Vec<String>>| match items.as_deref() {
        Some([]) => "none".to_owned(),
        items => stated(items.map(|items| items.join(", ")).as_deref()),
    };
    let network = requires_network
        .map(|needed| if needed { "needed, and not granted by installing" } else { "not needed" });
    let data = phi_risk.as_deref().map(|risk| match risk {
        "none" => "reads no health data",
        "reads-phi" => "reads health data",
        "writes-outside-boundary" => {
            "means to write outside the project, which the sandbox refuses"
        }
        other => other,
    });
    let approval = match skill.controlled_data_approved {
        true => "approved by this deployment, for exactly this digest",
        false => "not approved by this deployment",
    };
    let mut terms = vec![
        ("Description", skill.description.clone()),
        ("Summary", stated(skill.declared.approval_summary.as_deref())),
        ("Source", provenance(skill)),
        ("Version", stated(skill.version.as_deref())),
        ("Licence", stated(skill.license.as_deref())),
        ("Tools", list(tools)),
        ("Network", stated(network)),
        ("Data", stated(data)),
        ("Dataset types", list(dataset_types)),
        ("Platforms", list(platforms)),
    ];
    terms.extend(skill.compatibility.clone().map(|needs| ("Needs", needs)));
    terms.push(("Controlled data", approval.to_owned()));
    terms.push(("Digest", skill.tree_sha256.to_string()));
    terms
}

fn provenance(skill: &SkillReview) -> String {
    let source = skill.source.as_deref();
    match (skill.origin, skill.source_repository.as_ref().zip(skill.source_revision.as_ref())) {
        (SkillOrigin::Bundled, _) => "bundled with Heartwood".to_owned(),
        (SkillOrigin::Local, _) => {
            format!("{}: unreviewed", source.unwrap_or("a local folder"))
        }
        (SkillOrigin::Signed, built) => {
            let built =
                built.map(|(repository, commit)| format!(", from {repository} at {commit}"));
            format!("signed by {}{}", source.unwrap_or_default(), built.unwrap_or_default())
        }
    }
}

pub const SPECIALIST_LIMITS: &str = "A specialist is your connected model with other instructions. It sees \
        the question and the latest part of the session, has no tools, and answers once. It can be wrong.";

/// As it follows a name, in brackets.
pub fn origin(origin: SkillOrigin) -> &'static str {
    match origin {
        SkillOrigin::Bundled => "bundled",
        SkillOrigin::Signed => "signed",
        SkillOrigin::Local => "local, unreviewed",
    }
}
