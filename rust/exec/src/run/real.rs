//! Running a command on the real data.
//!
//! It has the project to itself and read-only, no proxy, and a scratch folder that ends with it. So
//! nothing that it learns can be left for an action, or passed to one. It can only fill its quarantine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use heartwood_data::{Ended, Quarantine};
use heartwood_protocol::checks::DeclaredOutput;
use heartwood_protocol::data::{DataAccess, Run};
use heartwood_protocol::{
    ActionId, Actor, Code, Digest, ProjectEvent, Result, ReviewedScript, SessionId,
};
use heartwood_sandbox::{Ending, Input, Job, Program, Stream, Warden};
use heartwood_visibility::FileState;

use super::scripts;
use crate::ServiceState;
use crate::launch::clearance;
use crate::launch::confinement::{Confinement, RunsFor};
use crate::launch::tier::proven_tier;
use crate::trace::Watch;
use crate::waiting::when;

/// Of each stream. The rest is not kept.
const PRINTED_BYTES: usize = 16 << 20;

pub struct RealRun<'a> {
    pub program: Vec<String>,
    /// The command as the researcher saw it.
    pub shown: String,
    pub timeout: Option<Duration>,
    pub environment: BTreeMap<String, String>,
    /// `None` for one that the agent proposed.
    pub actor: Option<Actor>,
    pub action: Option<(SessionId, ActionId)>,
    pub declared: Vec<DeclaredOutput>,
    /// What the review showed, if there was one.
    pub scripts: Option<&'a [ReviewedScript]>,
    /// Fills the folder of Skills.
    pub stage_skills: &'a dyn Fn(&Path) -> Result<()>,
}

/// How far a run got before it failed.
pub enum Unfinished {
    /// No data was read, so anyone may be told why.
    Before(heartwood_protocol::Diagnostic),
    /// The code could have chosen this failure, so only the researcher may hear of it.
    After(heartwood_protocol::Diagnostic),
}

impl RealRun<'_> {
    pub async fn carry_out(
        self,
        shared: &ServiceState,
        output: impl Fn(Stream, &[u8]),
        stop: impl Future<Output = ()>,
    ) -> Result<Run, Unfinished> {
        tokio::pin!(stop);
        let project = &shared.project;
        let _alone = when(|| shared.enter_alone("a run on the real data").transpose(), &mut stop)
            .await
            .and_then(|entered| entered)
            .map_err(Unfinished::Before)?;
        let prepare = || {
            if !shared.sandbox.report.is_proven() {
                return Err(clearance::no_sandbox());
            }
            let scratch = shared.scratch()?;
            (self.stage_skills)(&scratch.skills())?;
            let confinement =
                Confinement::new(project, &scratch, self.environment, RunsFor::RealRun)?;
            if confinement.terms.register.datasets.is_empty() {
                return Err(Code::NoSuchData.says(
                    "this project has no controlled data",
                    "declare some with `heartwood data add NAME PATH`",
                ));
            }
            confinement.require(proven_tier(&shared.sandbox.report))?;
            confinement.require_safe(project, clearance::Wall::Sandbox)?;
            // No action can change them from here on.
            let named =
                scripts::named(project.root(), &self.shown, &mut |file| file.read().ok()?);
            let is_as_shown = |shown: &[ReviewedScript]| {
                named.len() == shown.len()
                    && named.iter().zip(shown).all(|(now, then)| now.is(then))
            };
            if !self.scripts.is_none_or(is_as_shown) {
                return Err(Code::WrongState.says(
                    "its scripts are no longer as the review showed them, so nothing was run",
                    "propose it again, once no command has yet to change them",
                ));
            }
            named.iter().try_for_each(|script| script.remember(project))?;
            let held = Quarantine(project).begin(
                self.shown.clone(),
                self.actor.is_none(),
                self.declared,
            )?;
            let started = ProjectEvent::DataRunStarted {
                run: Digest::of(&held.run.id),
                command: self.shown,
                actor: self.actor,
                action: self.action,
            };
            shared.project_log.note(started).inspect_err(|_| drop(held.discard()))?;
            Ok((scratch, confinement, held))
        };
        let (scratch, confinement, held) = prepare().map_err(Unfinished::Before)?;

        let job =
            confinement.job(shared.sandbox.method, Program::Command(self.program), self.timeout);
        let job = Job { proxy_token: None, merges_output: false, ..job };
        let printed = RefCell::new([Vec::new(), Vec::new()]);
        let hear = |stream, bytes: &[u8]| {
            let kept = &mut printed.borrow_mut()[stream as usize];
            kept.extend(&bytes[..bytes.len().min(PRINTED_BYTES - kept.len())]);
            output(stream, bytes);
        };
        let watch = Watch::start(&confinement);
        let ran = confinement
            .run(Warden::start(project.root()), &job, Input::Bytes(&[]), hear, stop)
            .await;
        let trace = watch.finish_reading(&ran.programs, shared.sandbox.report.tier).await;
        // The summary of a failure may name only what the model can read.
        let visibility = project.visibility(&confinement.terms, DataAccess::StandIn);
        let is_readable = |path: &String| {
            matches!(
                visibility.state(&project.root().join(path)),
                FileState::Visible | FileState::Open
            )
        };
        let code =
            Vec::from_iter(trace.read.iter().map(|file| file.path.clone()).filter(is_readable));
        let traced = ProjectEvent::DataRunTraced { run: Digest::of(&held.run.id), trace };
        // The outputs are worth more than the note of what was read.
        let _ = shared.project_log.note(traced);
        let status = match ran.ending {
            Ending::Exited { status, .. } => Some(status),
            Ending::Signalled(signal) => Some(128 + signal),
            _ => None,
        };
        let redactor = shared.keys.redactor();
        let printed = printed.into_inner().map(|bytes| {
            let mut redacting = redactor.stream();
            [redacting.push(&bytes), redacting.finish()].concat()
        });
        held.finish(Ended {
            ending: ran.words(),
            status,
            printed,
            written: &scratch.output(),
            code: &code,
        })
        .map_err(Unfinished::After)
    }
}
