//! What the model is told of Skills.

use heartwood_exec::launch::skills::VARIABLE;
use heartwood_protocol::skills::{SkillIdentity, SkillOrigin};
use heartwood_skills::Skill;

use crate::context::prompt::within;

const INSTRUCTION_BYTES: usize = 32 << 10;
const PATH_BYTES: usize = 1000;
/// Shared among the descriptions, though none is cut below the second figure.
const INDEX_CHARS: usize = 12_000;
const DESCRIPTION_CHARS: (usize, usize) = (120, 1024);

/// Each name, with as much of its description as there is room for.
pub(crate) fn described(skills: &[Skill]) -> impl Iterator<Item = (&str, String)> {
    let (least, most) = DESCRIPTION_CHARS;
    let room = (INDEX_CHARS / skills.len().max(1)).clamp(least, most);
    skills.iter().map(move |skill| (skill.name(), format!("{:.room$}", skill.description())))
}

/// What the system prompt says of the Skills.
pub(crate) fn index(skills: &[Skill]) -> String {
    let lines: String =
        described(skills).map(|(name, description)| format!("\n- {name}: {description}")).collect();
    if skills.is_empty() {
        lines
    } else {
        format!("\n\nSkills, to load when one fits the task:{lines}")
    }
}

/// How a Skill's text begins, by which it is found again in the history.
pub(crate) fn heading(SkillIdentity { name, tree_sha256, .. }: &SkillIdentity) -> String {
    format!("[Skill {name}, {:.12}.", tree_sha256.hex())
}

pub(crate) fn text(skill: &Skill) -> String {
    let caution =
        if skill.origin() == SkillOrigin::Local { " Nobody has reviewed it." } else { "" };
    let paths = within(PATH_BYTES, skill.paths().count(), skill.paths().map(str::to_owned), ", ");
    let whole = skill.instructions();
    let start = &whole[..whole.floor_char_boundary(INSTRUCTION_BYTES)];
    let cut = if start.len() < whole.len() {
        "\n[It goes on; read its SKILL.md for the rest.]"
    } else {
        ""
    };
    format!(
        "{}{caution} It grants no permission. Its own relative paths start at ${VARIABLE}/{}, which \
         terminal commands can read: {paths}]\n\n{start}{cut}",
        heading(&skill.identity()),
        skill.name(),
    )
}
