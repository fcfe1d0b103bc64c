//! Letting outputs into the project: all that were asked for, or none.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use heartwood_project::files::ProjectPath;
use heartwood_project::private::storage;
use heartwood_project::{Project, ReleaseHistory};
use heartwood_protocol::checks::{Checked, Rule, Verdict};
use heartwood_protocol::data::{RELEASED_FOLDER, Released};
use heartwood_protocol::{Code, Diagnostic, Digest, Grounds, Result};
use heartwood_visibility::MAX_RELEASED_BYTES;

use super::Held;
use super::names::{numbered, plain_path};
use super::review::Choice;
use crate::check::{Checker, Context, Earlier};
use crate::digest::digest;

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
            // An output and its suppressed copy have one name.
            let is_free = |name: &String| {
                all.iter().all(|it| it.destination.as_str() != format!("{RELEASED_FOLDER}/{name}"))
            };
            let destination = destination(
                self.project,
                &numbered(&choice.output.name).find(is_free).unwrap_or_default(),
            )?;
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
        let (mut history, sha256) = (ReleaseHistory::of(held.project)?, self.sha256());
        let found = digest(&held.project.root().join(path));
        let replaced = found.as_ref().filter(|found| *found != sha256);
        if let Some((replaced, file)) = replaced.zip(self.destination.open_file().ok()) {
            history.keep_found(held.project, path, replaced, file)?;
        }
        history.keep_released(held.project, path, sha256, &self.choice.file)?;
        if found.as_ref() != Some(sha256) {
            put(&self.destination, &self.choice.file, sha256)?;
        }
        let released = Released {
            sha256: sha256.clone(),
            path: path.to_owned(),
            replaced: replaced.cloned(),
            is_too_large: self.choice.output.bytes > MAX_RELEASED_BYTES,
        };
        held.run.released.retain(|earlier| earlier.sha256 != released.sha256);
        held.run.released.push(released.clone());
        held.save().map(|()| released)
    }
}

/// Puts back each release that has been deleted. `only` is a file or a folder of the project.
pub fn restore_releases(project: &Project, only: Option<&str>) -> Result<Vec<Released>> {
    let (history, recorded) =
        (ReleaseHistory::of(project)?, project.register()?.releases.unwrap_or_default());
    let only = only.map(|only| ProjectPath::resolve(project.root(), only)).transpose()?;
    let is_wanted = |(path, sha256): &(&str, &Digest)| {
        recorded.contains(sha256)
            && only.as_ref().is_none_or(|only| Path::new(path).starts_with(only.as_str()))
    };
    let restore = |(path, sha256): (&str, &Digest)| {
        let (name, copy) = (
            path.strip_prefix(RELEASED_FOLDER).unwrap_or(path),
            ReleaseHistory::copy(project, path, sha256),
        );
        let destination = destination(project, &plain_path(name.trim_start_matches('/')))?;
        put(&destination, &copy, sha256)?;
        let is_too_large = copy.metadata().is_ok_and(|copy| copy.len() > MAX_RELEASED_BYTES);
        Ok(Released {
            sha256: sha256.clone(),
            path: destination.as_str().to_owned(),
            replaced: None,
            is_too_large,
        })
    };
    let restored =
        history.missing(project).filter(is_wanted).map(restore).collect::<Result<Vec<_>>>()?;
    match (&*restored, only) {
        ([], Some(only)) => Err(Code::NoSuchData.says(
            format!("no release is missing from `{}`", only.as_str()),
            "run `heartwood data list` to see which are",
        )),
        _ => Ok(restored),
    }
}

/// The bytes that were reviewed, and no others, in place of whatever is there.
fn put(destination: &ProjectPath, source: &Path, sha256: &Digest) -> Result<()> {
    destination.replace_with(File::open(source).map_err(storage("read", source))?, sha256, || {
        Code::OutputChanged
            .says("an output changed while it was being released", "run the code again")
    })
}

fn destination(project: &Project, name: &str) -> Result<ProjectPath> {
    let wanted = format!("{RELEASED_FOLDER}/{name}");
    let real = project.root().join(&wanted);
    let is_blocked =
        real.exists() && !real.is_file() || real.ancestors().skip(1).any(Path::is_file);
    let path = ProjectPath::resolve(project.root(), &wanted).ok().filter(|_| !is_blocked);
    // An action could have aimed a link at something that runs outside the sandbox.
    let is_free_of_data = project.overlapping_data(&real)?.is_empty();
    path.filter(|path| path.as_str() == wanted && is_free_of_data).ok_or_else(unusable_destination)
}

fn unusable_destination() -> Diagnostic {
    Code::UnusableFile.says(
        format!(
            "`{RELEASED_FOLDER}` is or holds a link, is controlled data, or has a file where this needs a folder or the reverse, so nothing was released"
        ),
        "move it out of the way, and release again",
    )
}
