//! Rates an action by rule, with a reason that a researcher can read.
//!
//! A rating is low only where the sandbox and the undo store bound the harm whatever the action
//! really does. Reading the command can raise that, and never lowers it.

mod command;
mod stakes;

use std::path::Path;

use heartwood_exec::action::{BrowserCall, Call};
use heartwood_exec::launch::confinement::Confinement;
use heartwood_exec::run::Runner;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::Risk;
use heartwood_sandbox::{Access, Policy};
use heartwood_undo::{Exposure, runs_later};

pub(crate) use self::command::rate as command;
use self::stakes::Target;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rating {
    pub risk: Risk,
    reason: String,
    /// What it names that undo could not restore. The reason is to be followed by these.
    pub at_stake: Vec<String>,
}

/// What an action would run in.
pub(crate) struct Situation<'a> {
    pub policy: &'a Policy,
    /// The self-test proved the sandbox.
    pub is_confined: bool,
    pub has_network: bool,
    /// A job is at work, on files that a command could change.
    pub has_job: bool,
    /// A folder of the project is on `PATH`, so a familiar name may be any program.
    pub can_shadow: &'a dyn Fn(&str) -> bool,
    pub exposure: &'a Exposure,
    pub is_secret: &'a dyn Fn(&[u8]) -> bool,
}

/// `is_next` says that no other action will run before the one to be rated.
pub(crate) fn in_situation<T>(
    runner: &Runner,
    confinement: &Confinement,
    exposure: &Exposure,
    is_next: bool,
    rate: impl FnOnce(&Situation) -> T,
) -> T {
    let root = runner.root();
    let is_ours = |folder: &Path| {
        root.join(folder).starts_with(root)
            || folder.canonicalize().is_ok_and(|real| real.starts_with(root))
    };
    let folders = || {
        runner
            .environment
            .get("PATH")
            .into_iter()
            .flat_map(std::env::split_paths)
            .filter(|folder| is_ours(folder))
    };
    let (has_job, redactor) = (runner.shared.jobs.count() > 0, runner.redactor());
    rate(&Situation {
        has_job,
        policy: &confinement.policy,
        is_confined: runner.shared.sandbox.report.is_proven(),
        has_network: confinement.terms.hosts().next().is_some(),
        can_shadow: &|name| {
            folders().any(|folder| !is_next || has_job || root.join(folder).join(name).exists())
        },
        exposure,
        is_secret: &|bytes| redactor.occurs_in(bytes),
    })
}

const CHANGES_INSTRUCTIONS: &str = "it may change the agent's own instructions";

fn is_instructions(path: &str) -> bool {
    path.eq_ignore_ascii_case("AGENTS.md")
}

fn lacks_copy(exposure: &Exposure, path: &str) -> bool {
    match exposure {
        Exposure::Named { .. } => false,
        Exposure::Files(files) => {
            files.iter().any(|file| path == "." || Path::new(file).starts_with(path))
        }
        Exposure::Everything => true,
    }
}

fn not_restored<'a>(mut files: impl ExactSizeIterator<Item = &'a String>) -> Option<String> {
    let first = files.next()?;
    let others = if files.len() > 0 { format!(" and {} more", files.len()) } else { String::new() };
    Some(format!("undo could not restore {first}{others}"))
}

impl Rating {
    pub(crate) fn new(risk: Risk, reason: impl Into<String>) -> Self {
        Self { risk, reason: reason.into(), at_stake: Vec::new() }
    }

    /// The higher of the two, and this one if they are level.
    pub(crate) fn or_higher(self, other: Self) -> Self {
        let (mut higher, lower) =
            if other.risk > self.risk { (other, self) } else { (self, other) };
        let fresh = lower.at_stake.into_iter().filter(|path| !higher.at_stake.contains(path));
        higher.at_stake.extend(Vec::from_iter(fresh));
        higher
    }

    pub(crate) fn words(&self) -> String {
        match &*self.at_stake.join(", ") {
            "" => self.reason.clone(),
            "." => format!("{}, and undo could not restore the project", self.reason),
            files => format!("{}, and undo could not restore {files}", self.reason),
        }
    }
}

impl Situation<'_> {
    fn root(&self) -> &Path {
        self.policy.project()
    }

    /// Whether undo could not bring the file back, or everything in the folder, after a command.
    fn is_exposed(&self, path: &str) -> bool {
        self.has_job || lacks_copy(self.exposure, path)
    }

    /// Why the effects of arbitrary code could not all be undone, if they could not.
    fn what_is_exposed(&self) -> Option<String> {
        match self.exposure {
            _ if self.has_job => Some("a running job may be using it".to_owned()),
            Exposure::Named { .. } => None,
            Exposure::Everything => Some("the project is too large for undo".to_owned()),
            Exposure::Files(files) => not_restored(files.iter()).map(|loss| {
                format!("{loss}; `heartwood sandbox allow --input` makes data read-only")
            }),
        }
    }

    pub(crate) fn is_low(&self, call: &Call) -> bool {
        let rating = match call {
            Call::Terminal { command: source, .. } => Some(command(source, self)),
            Call::DataRun(_) | Call::Query(_) | Call::Job(_) | Call::Install(_) => None,
            Call::Browser(visit) => Some(self.browse(visit)),
            Call::File(_) if !call.may_write() => return true,
            Call::File(_) if call.runs_code() => Some(self.any_code()),
            Call::File(call) => {
                ProjectPath::resolve(self.root(), &call.path).ok().map(|file| self.write(&file))
            }
        };
        rating.is_some_and(|rating| rating.risk == Risk::Low)
    }

    /// A page's scripts can read what the sandbox shows, and use its network.
    pub(crate) fn browse(&self, visit: &BrowserCall) -> Rating {
        match &visit.command {
            Some(source) => command(source, self),
            None if self.has_network => {
                Rating::new(Risk::Medium, "the page can send data to the hosts that you allowed")
            }
            None => Rating::new(Risk::Low, "only reads, in the sandbox; the model sees the page"),
        }
    }

    /// Rates code that is not read, as a script's is not.
    pub(crate) fn any_code(&self) -> Rating {
        command("python3 script.py", self)
    }

    /// Rates writing one known file.
    pub(crate) fn write(&self, file: &ProjectPath) -> Rating {
        let rating = self.write_by_name(file.as_str());
        match self.at_stake(&[Target { path: file.as_str().to_owned(), is_whole: false }]) {
            at_stake if at_stake.is_empty() => rating,
            at_stake => rating
                .or_higher(Rating { at_stake, ..Rating::new(Risk::High, "it writes over a file") }),
        }
    }

    fn write_by_name(&self, path: &str) -> Rating {
        if self.is_confined && self.policy.access(&self.root().join(path)) != Access::Write {
            Rating::new(
                Risk::Medium,
                format!("{path} is read-only, so the sandbox will refuse this"),
            )
        } else if runs_later(path) {
            Rating::new(
                Risk::High,
                format!("other programs run {path} by themselves, outside the sandbox"),
            )
        } else if lacks_copy(self.exposure, path) {
            Rating::new(Risk::High, format!("overwrites {path}, which undo could not bring back"))
        } else if is_instructions(path) {
            Rating::new(Risk::Medium, CHANGES_INSTRUCTIONS)
        } else {
            Rating::new(Risk::Low, "changes only the project, and can be undone")
        }
    }
}
