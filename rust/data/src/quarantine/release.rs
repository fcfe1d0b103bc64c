//! Letting outputs into the project: all that were asked for, or none.

use std::io::Read;

use heartwood_project::Project;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::checks::{Checked, Rule, Verdict};
use heartwood_protocol::data::{RELEASED_FOLDER, Released};
use heartwood_protocol::{Code, Diagnostic, Digest, Grounds, Result};

use super::review::Choice;
use super::{Held, digest, numbered};
use crate::check::{Checker, Context, Earlier};

const MAX_REASON_CHARS: usize = 2000;

/// An output or its suppressed copy that may be released, with what that rests on.
pub struct Releasable {
    pub(super) choice: Choice,
    pub grounds: Grounds,
    destination: ProjectPath,
}

impl Held<'_> {
    /// Each is checked against those before it too. One with findings needs the reason.
    pub fn releasable(
        &self,
        digests: &[Digest],
        rule: Rule,
        reason: Option<&str>,
    ) -> Result<Vec<Releasable>> {
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        if digests.is_empty() || reason.is_some_and(|it| it.chars().count() > MAX_REASON_CHARS) {
            return Err(Code::BadInput.says(
                "a release takes one output or more, and a reason of up to 2,000 characters",
                "give the digests that the review shows, and say why in a few sentences",
            ));
        }
        let checker = Checker::new(Some(self.project), rule)?;
        let (mut earlier, mut all) = (checker.earlier()?, Vec::<Releasable>::new());
        for (at, sha256) in digests.iter().enumerate() {
            if digests[..at].contains(sha256) {
                continue;
            }
            let mut choice = self.find(sha256, &checker, rule)?;
            choice.open()?;
            choice.compare(&earlier, rule);
            let verdict = choice.checked.verdict;
            if reason.is_none()
                && let Some(first) = self.objection(&choice, rule)?
            {
                return Err(Code::NeedsReason.says(
                    format!("nothing was released, since `{}` has a finding {first}", choice.output.name),
                    "give the reason why it is safe, which is recorded, or release its suppressed copy if it has one",
                ));
            }
            let destination = destination(self.project, &choice, &all)?;
            earlier.add(sha256, destination.as_str(), &choice.facts);
            let grounds = Grounds {
                rule,
                verdict,
                is_suppressed: choice.is_suppressed,
                reason: reason.map(str::to_owned),
                corrections: choice.corrections.len(),
                second_check: None,
            };
            all.push(Releasable { choice, grounds, destination });
        }
        Ok(all)
    }

    /// Its first finding. Neither a correction nor another rule than the project's is a way round one.
    fn objection(&self, choice: &Choice, rule: Rule) -> Result<Option<String>> {
        let first = |checked: &Checked, rule: Rule| {
            let found = checked.findings.first().filter(|_| checked.verdict == Verdict::Findings);
            found.map(|it| format!("under the rule {rule}: {}", it.message))
        };
        let (found, is_chosen) =
            (first(&choice.checked, rule), self.project.register()?.rule.is_some());
        let own = if is_chosen { self.project.rule(None)? } else { rule };
        if found.is_some() || own == rule && choice.corrections.is_empty() {
            return Ok(found);
        }
        let context = Context { declared: self.declared(&choice.output), ..Context::default() };
        let checker = Checker::new(Some(self.project), own)?;
        let examined = checker.examine(&choice.output.name, &mut choice.open()?, context)?;
        let but = if choice.corrections.is_empty() { "" } else { ", but for your corrections" };
        Ok(first(&examined.checked, own).map(|it| it + but))
    }
}

impl Releasable {
    pub fn sha256(&self) -> &Digest {
        &self.choice.output.sha256
    }

    pub fn is_suppressed(&self) -> bool {
        self.choice.is_suppressed
    }

    pub fn findings(&self) -> usize {
        self.choice.checked.findings.len()
    }

    /// The bytes that were reviewed, and no others.
    pub(super) fn content(&self) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        let read = self.choice.open()?.take(self.choice.output.bytes).read_to_end(&mut content);
        read.ok().map(|_| content).filter(|it| Digest::of(it) == *self.sha256()).ok_or_else(|| {
            Code::OutputChanged
                .says("an output changed while it was being released", "run the code again")
        })
    }

    /// Call it once the release has been recorded.
    pub fn place(&self, mut held: Held) -> Result<Released> {
        let path = self.destination.as_str();
        Earlier::note(held.project, self.sha256(), path, &self.choice.facts)?;
        if !held.project.root().join(path).exists() {
            self.destination.replace(&self.content()?, None)?;
        }
        let released = Released { sha256: self.sha256().clone(), path: path.to_owned() };
        held.run.released.retain(|earlier| earlier.sha256 != released.sha256);
        held.run.released.push(released.clone());
        held.save().map(|()| released)
    }
}

/// A place in the project that is free, or holds this already.
fn destination(project: &Project, choice: &Choice, others: &[Releasable]) -> Result<ProjectPath> {
    for name in numbered(&choice.output.name) {
        let wanted = format!("{RELEASED_FOLDER}/{name}");
        let (path, real) =
            (ProjectPath::resolve(project.root(), &wanted)?, project.root().join(&wanted));
        // An action could have aimed a link at something that runs outside the sandbox.
        if path.as_str() != wanted || !project.overlapping_data(&real)?.is_empty() {
            return Err(unusable_destination());
        }
        let is_free =
            !real.exists() && others.iter().all(|other| other.destination.as_str() != wanted);
        if is_free || digest(&real).as_ref() == Some(&choice.output.sha256) {
            return Ok(path);
        }
    }
    Err(unusable_destination())
}

fn unusable_destination() -> Diagnostic {
    Code::UnusableFile.says(
        format!(
            "`{RELEASED_FOLDER}` is or holds a link, or is controlled data, so nothing was released"
        ),
        "move it out of the way, and release again",
    )
}
