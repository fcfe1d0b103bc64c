//! What the model is told of Skills.

use heartwood_exec::launch::skills::VARIABLE;
use heartwood_protocol::PromptPart;
use heartwood_protocol::skills::{SkillIdentity, SkillOrigin};
use heartwood_skills::Skill;

use crate::context::prompt::within;

const INSTRUCTION_BYTES: usize = 32 << 10;
const PATH_BYTES: usize = 1000;
/// Shared among the descriptions, though none is cut below the second figure.
const INDEX_CHARS: usize = 12_000;
const DESCRIPTION_CHARS: (usize, usize) = (120, 1024);

const INDEX: &str = "Skills";

/// What the system prompt says of the Skills: each name, with as much of its description as there is room for.
pub(crate) fn index(skills: &[Skill]) -> Vec<PromptPart> {
    let (least, most) = DESCRIPTION_CHARS;
    let room = (INDEX_CHARS / skills.len().max(1)).clamp(least, most);
    let heading = skills
        .first()
        .map(|_| PromptPart::new(INDEX, "\n\nSkills, to load when one fits the task:"));
    let line = |skill: &Skill| PromptPart {
        topic: format!("{INDEX}: {}", skill.name()),
        text: format!("\n- {}: {:.room$}", skill.name(), skill.description()),
    };
    heading.into_iter().chain(skills.iter().map(line)).collect()
}

pub(crate) fn is_index(part: &PromptPart) -> bool {
    part.topic.starts_with(INDEX)
}

/// The name and the description in a part of the index.
pub(crate) fn described(part: &PromptPart) -> Option<(&str, &str)> {
    part.text.strip_prefix("\n- ").filter(|_| is_index(part))?.split_once(": ")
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
