//! Loading a Skill, and taking it back.
//!
//! A loaded Skill is checked again before every action and every request. One that fails is taken
//! out of the sandbox and out of what the model is sent.

use heartwood_exec::run::Runner;
use heartwood_protocol::{Code, Event, Result};
use heartwood_skills::{Library, Reach, Skill};

use crate::context::skills::text;
use crate::ledger::Ledger;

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
