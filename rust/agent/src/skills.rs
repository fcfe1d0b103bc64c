//! Skills in a session: offering them, loading one, and taking it back.
//!
//! A loaded Skill is checked again before every action and every request. One that fails is taken
//! out of the sandbox and out of what the model is sent.

use std::path::Path;

use heartwood_project::private::storage;
use heartwood_protocol::skills::{SkillIdentity, SkillOrigin};
use heartwood_protocol::{Code, Event, Result};
use heartwood_skills::{Library, Reach, Skill};

use crate::ledger::Ledger;
use crate::prompt::within;
use crate::runner::Runner;

/// Where an action finds the loaded Skills, each in a folder of its name.
pub(crate) const VARIABLE: &str = "HEARTWOOD_SKILLS";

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

/// Off the session's thread, since a source can be slow to answer.
pub(crate) fn activate(
    runner: &Runner,
    names: Vec<String>,
    reach: Reach,
) -> impl Future<Output = Vec<Result<Skill>>> + use<> {
    let project = runner.shared.project.clone();
    let work = move || names.iter().map(|name| Library(&project).activate(name, reach)).collect();
    async { tokio::task::spawn_blocking(work).await.expect("a panic ends the service") }
}

/// Answers the oldest call for a Skill.
pub(crate) fn load(found: Result<Skill>, runner: &Runner) -> Event {
    let redactor = runner.redactor();
    match found.and_then(|skill| skill.stage(&runner.scratch.skills()).map(|()| skill)) {
        Ok(skill) => {
            Event::SkillLoaded { skill: skill.identity(), text: redactor.text(&text(&skill)) }
        }
        Err(error) => Event::SkillRefused { error },
    }
}

/// Takes what [`activate`] found for the loaded Skills, and says whether any was withdrawn.
pub(crate) fn recheck(
    found: Vec<Result<Skill>>,
    runner: &Runner,
    ledger: &mut Ledger,
) -> Result<bool> {
    let (folder, mut events) = (runner.scratch.skills(), Vec::new());
    for (loaded, now) in ledger.conversation().skills().iter().zip(found) {
        let same = now.and_then(|skill| match *skill.digest() == loaded.tree_sha256 {
            true => skill.stage(&folder),
            false => Err(Code::SkillChanged.says(
                format!("the Skill `{}` was replaced or removed after it was loaded", loaded.name),
                "the agent can load the one that has its name now",
            )),
        });
        if let Err(error) = same {
            Skill::unstage(&folder, &loaded.name)?;
            events.push(Event::SkillWithdrawn { skill: loaded.clone(), error });
        }
    }
    if events.is_empty() { Ok(false) } else { ledger.commit(events).map(|()| true) }
}

/// Copies a folder of staged Skills, which exists only once it holds one.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    match from.exists() {
        true => heartwood_data::copy_files(from, to).map_err(storage("copy", from)),
        false => Ok(()),
    }
}

/// How a Skill's text begins, by which it is found again in the history.
pub(crate) fn heading(SkillIdentity { name, tree_sha256, .. }: &SkillIdentity) -> String {
    format!("[Skill {name}, {:.12}.", tree_sha256.hex())
}

fn text(skill: &Skill) -> String {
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
