//! The agent at work with nobody watching, in copies of the project.
//!
//! It is the same loop, ledger and sandbox as any session's. Its actions are allowed by a recorded
//! policy, because they can change nothing but a copy and have no network.

use std::collections::BTreeSet;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use heartwood_exec::action::Call;
use heartwood_exec::run::{Runner, copy};
use heartwood_exec::trace::Watch;
use heartwood_exec::waiting::stopped;
use heartwood_exec::{ServiceState, busy};
use heartwood_project::{ProjectLock, Store};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::{Code, Event, Handover, Outcome, Result, SessionId, Status};
use heartwood_sandbox::Policy;

use super::driver::Driver;
use super::history;
use crate::context::prompt;
use crate::ledger::Ledger;
use crate::tools::Offer;
use crate::turn::TurnSetup;

/// Nobody is there to notice a turn that goes nowhere.
const MAX_STEPS: u32 = 60;

pub struct UnattendedSession<'a> {
    driver: Driver,
    /// For the project itself.
    runner: Runner,
    stop: Pin<&'a mut dyn Future<Output = ()>>,
    /// The data and the model's access to it stay as they are meanwhile.
    _inside: ProjectLock,
}

/// A copy of the project, which is deleted when this is dropped.
pub struct WorkingCopy(Runner);

/// What came of a command that Heartwood itself ran in a copy.
pub struct CommandResult {
    /// It ran to its end, and exited with 0.
    pub has_passed: bool,
    /// It ran to its end.
    pub has_ended: bool,
    pub output: String,
    /// The files of the copy that it read.
    pub read: Vec<String>,
}

impl WorkingCopy {
    pub fn root(&self) -> &Path {
        self.0.root()
    }
}

impl<'a> UnattendedSession<'a> {
    /// Whatever it does ends when `stop` completes.
    pub fn open(
        shared: &Arc<ServiceState>,
        handover: &Handover,
        session: &SessionId,
        stop: Pin<&'a mut dyn Future<Output = ()>>,
    ) -> Result<Self> {
        if !shared.sandbox.report.is_proven() {
            return Err(Code::SandboxUnavailable.says(
                "nothing runs unattended without a proven sandbox",
                "run `heartwood sandbox check` to see why there is none",
            ));
        } else if !shared.project.deployment()?.sandbox.automation {
            return Err(Code::Forbidden.says(
                "this deployment's policy does not allow approval without review",
                "ask whoever administers Heartwood here",
            ));
        }
        let mut driver = Driver::open(Arc::clone(shared), session)?;
        history::seal_or_withhold(shared, &mut driver.ledger)?;
        let _inside = shared.project.enter_with_others().ok_or_else(busy)?;
        let setup = TurnSetup::new(shared, handover, None, true)?;
        let runner = setup.runner.clone();
        driver.turn.setup = Some(setup);
        Ok(Self { driver, runner, stop, _inside })
    }

    /// Settles the record of a session whose service ended under it.
    pub fn settle(shared: &ServiceState, session: &SessionId) -> Result<()> {
        Ledger::open(shared, session).map(drop)
    }

    /// What the model's actions find of the controlled data, and what they could reach in the project.
    pub fn terms(&self) -> Result<(DataAccess, Policy)> {
        self.runner.cleared_confinement().map(|confinement| (confinement.data, confinement.policy))
    }

    /// With a scratch folder of its own, so that nothing done in one copy reaches another.
    pub fn copy(&self) -> Result<WorkingCopy> {
        let scratch = Rc::new(self.runner.shared.scratch()?);
        let runner = Runner { scratch, ..self.runner.clone() };
        copy::enter(runner, BTreeSet::new()).map(|(runner, _)| WorkingCopy(runner))
    }

    pub async fn check(
        &mut self,
        WorkingCopy(runner): &WorkingCopy,
        command: &str,
    ) -> Result<CommandResult> {
        let call = Call::Terminal { command: command.to_owned(), timeout: None };
        let watch = Watch::start(&runner.cleared_confinement()?);
        let finished = copy::run(runner, &call, self.stop.as_mut()).await?;
        let read = watch.names_read().await;
        let has_passed = finished.outcome == Outcome::Succeeded;
        Ok(CommandResult {
            has_passed,
            has_ended: finished.has_exited,
            output: finished.output,
            read,
        })
    }

    /// One whole turn. Returns the model's answer.
    pub async fn ask(
        &mut self,
        WorkingCopy(runner): &WorkingCopy,
        message: &str,
    ) -> Result<Option<String>> {
        if let Some(setup) = &mut self.driver.turn.setup {
            setup.runner = runner.clone();
            *setup.untold.get_mut() = Some(prompt::current(runner)?);
            setup.offer = Offer { is_for_copy: true, ..setup.offer };
            setup.limits.steps_per_turn = setup.limits.steps_per_turn.min(MAX_STEPS);
        }
        self.driver
            .ledger
            .commit(vec![Event::UserMessage { text: runner.redactor().text(message) }])?;
        self.driver.turn.advance(&mut self.driver.ledger)?;
        let is_stopped = self.driver.run_to_rest(self.stop.as_mut(), None).await?;
        match self.driver.ledger.view() {
            view if view.status == Status::Idle && !is_stopped => Ok(view.answer.clone()),
            view => Err(view.error.clone().unwrap_or_else(stopped)),
        }
    }

    /// The model that was asked, its origin, and the models that the responses named.
    pub fn authors(&self) -> Result<(String, String, Vec<String>)> {
        let (mut asked, mut answered) = (Default::default(), BTreeSet::new());
        Store::session(&self.runner.shared.project, &self.driver.ledger.view().session_id)?
            .events(|stamped| match stamped.event {
                Event::ModelRequested(call) => asked = (call.model, call.origin),
                Event::ModelReplied { receipt, .. } => answered.extend(receipt.answered_by),
                _ => {}
            })?;
        Ok((asked.0, asked.1, answered.into_iter().collect()))
    }
}
