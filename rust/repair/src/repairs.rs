//! The service's side of repair. Each step is on the project's record before it takes effect.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_agent::UnattendedSession;
use heartwood_data::Checker;
use heartwood_exec::{Caller, ServiceState};
use heartwood_project::files::ProjectPath;
use heartwood_project::unattended::Outbound;
use heartwood_protocol::notice::Notice;
use heartwood_protocol::repair::{
    Fault, Lane, Repair, RepairList, RepairOutcome, RepairSettings, TestRun,
};
use heartwood_protocol::{
    ActionId, Actor, Code, Diagnostic, Digest, ProjectEvent, RepairId, Result, SessionId, SetId,
};
use heartwood_undo::Work;
use tokio::sync::Notify;

use crate::gate::Attempt;
use crate::store::{Store, Stored};
use crate::{lanes, trace};

/// Of those that webhooks can fill the project with.
const MAX_QUEUED: usize = 200;

pub struct Repairs {
    shared: Arc<ServiceState>,
    /// Also held by whatever changes a repair that is not running.
    running: Mutex<Option<RepairId>>,
    stopping: Notify,
}

impl Repairs {
    pub fn new(shared: Arc<ServiceState>) -> Self {
        Self { shared, running: Mutex::default(), stopping: Notify::new() }
    }

    /// `None` switches repair off.
    pub fn configure(&self, settings: Option<RepairSettings>, actor: Actor) -> Result<()> {
        let _running = self.running();
        let settings =
            settings.map(|settings| lanes::checked(&self.shared.project, settings)).transpose()?;
        let configured = ProjectEvent::RepairConfigured { settings: settings.clone(), actor };
        self.shared
            .project_log
            .record(configured, |project| project.update_unattended(|all| all.repair = settings))
    }

    pub fn set_token(&self, sha256: Digest, actor: Actor) -> Result<()> {
        self.settings()?;
        self.shared.project_log.record(ProjectEvent::WebhookTokenDrawn { actor }, |project| {
            project.update_unattended(|all| all.webhook_sha256 = Some(sha256))
        })
    }

    pub fn list(&self) -> Result<RepairList> {
        let repairs = self.all(&self.running())?.into_iter().map(|stored| stored.repair).collect();
        Ok(RepairList { settings: self.shared.project.unattended()?.repair, repairs })
    }

    pub fn show(&self, id: &str) -> Result<Repair> {
        self.find(&self.running(), id).map(|stored| stored.repair)
    }

    pub fn queue(&self, fault: Fault, is_webhook: bool, actor: Actor) -> Result<Repair> {
        self.add(&self.running(), fault, is_webhook, actor).map(|stored| stored.repair)
    }

    pub fn stop(&self) {
        self.stopping.notify_waiters();
    }

    pub fn discard(&self, id: &str, actor: Actor) -> Result<()> {
        let running = self.running();
        let Repair { id, outcome, .. } = self.find(&running, id)?.repair;
        if outcome == RepairOutcome::Running {
            return Err(busy(&id));
        }
        self.shared
            .project_log
            .record(ProjectEvent::RepairDiscarded { repair: id.clone(), actor }, |_| {
                self.store().remove(&id)
            })
    }

    pub fn note_pull_request(&self, id: &str, address: String) -> Result<Repair> {
        let running = self.running();
        let mut stored = self.find(&running, id)?;
        stored.repair.pull_request = Some(address);
        self.store().save(&stored).map(|()| stored.repair)
    }

    pub fn refuse_while_running(&self, session: &SessionId) -> Result<()> {
        self.running()
            .as_ref()
            .filter(|id| id.session() == *session)
            .map_or(Ok(()), |id| Err(busy(id)))
    }

    fn add(
        &self,
        running: &Option<RepairId>,
        fault: Fault,
        is_webhook: bool,
        actor: Actor,
    ) -> Result<Stored> {
        let (settings, mut fault) = (self.settings()?, trace::bounded(fault)?);
        lanes::localize(&self.shared.project, &mut fault);
        let redactor = self.shared.keys.redactor();
        let paths = fault.frames.iter_mut().map(|frame| &mut frame.path);
        paths
            .chain(&mut fault.types)
            .chain([&mut fault.text])
            .for_each(|text| *text = redactor.text(text));
        if is_webhook {
            let mut all = self.all(running)?;
            let is_same = |Stored { repair, .. }: &Stored| {
                repair.outcome != RepairOutcome::Applied
                    && (&repair.fault.types, &repair.fault.frames) == (&fault.types, &fault.frames)
                    && (!fault.frames.is_empty() || repair.fault.text == fault.text)
            };
            if let Some(at) = all.iter().position(is_same) {
                return Ok(all.swap_remove(at));
            } else if all
                .iter()
                .filter(|stored| stored.repair.outcome == RepairOutcome::Queued)
                .count()
                >= MAX_QUEUED
            {
                return Err(Code::RepairBusy.says(
                    format!("{MAX_QUEUED} errors are queued already"),
                    "run or discard some",
                ));
            }
        }
        let (id, (lane, lane_reason)) = (RepairId::random(), lanes::judge(&settings, &fault));
        let queued = ProjectEvent::RepairQueued { repair: id.clone(), lane, is_webhook, actor };
        let stored = self.store().prepare(Repair {
            id,
            created_at: heartwood_project::now(),
            outcome: RepairOutcome::Queued,
            lane,
            lane_reason,
            fault,
            error: None,
            evidence: Vec::new(),
            proposal: None,
            pull_request: None,
        })?;
        self.shared.project_log.record(queued, |_| self.store().save(&stored)).map(|()| stored)
    }

    /// `tell` hears of each step. The attempt ends when `stop` completes.
    pub async fn run(
        &self,
        id: &str,
        approve: bool,
        caller: &Caller,
        tell: &dyn Fn(&Repair),
        stop: impl Future<Output = ()>,
    ) -> Result<Repair> {
        let (settings, _turn) = (self.settings()?, self.shared.begin_turn());
        let stopping = self.stopping.notified();
        let mut stored = self.begin(id, approve, &settings, caller.actor.clone())?;
        if stored.repair.outcome != RepairOutcome::Running {
            return Ok(stored.repair);
        }
        tell(&stored.repair);
        let stop = std::pin::pin!(async {
            tokio::select! {
                () = stop => {}
                () = stopping => {}
            }
        });
        let (id, fault) = (stored.repair.id.clone(), stored.repair.fault.clone());
        let mut witness = |run: TestRun| {
            let tested =
                ProjectEvent::RepairTested { repair: id.clone(), gate: run.gate, held: run.held };
            stored.repair.evidence.push(run);
            self.shared.project_log.record(tested, |_| self.store().save(&stored))?;
            tell(&stored.repair);
            Ok(())
        };
        let passed =
            match UnattendedSession::open(&self.shared, &caller.handover, &id.session(), stop) {
                Ok(unattended) => {
                    Attempt {
                        shared: &self.shared,
                        unattended,
                        settings: &settings,
                        witness: &mut witness,
                    }
                    .pass(&fault)
                    .await
                }
                Err(error) => Err(error),
            };
        let error = passed.map(|proven| stored.propose(proven)).err();
        let mut running = self.running();
        *running = None;
        self.end(&mut stored, error).map(|()| stored.repair)
    }

    /// Judges it by today's lanes, and starts it if they allow. One that has been tried is queued anew.
    fn begin(
        &self,
        id: &str,
        approve: bool,
        settings: &RepairSettings,
        actor: Actor,
    ) -> Result<Stored> {
        let mut running = self.running();
        let mut stored = self.find(&running, id)?;
        let (lane, reason) = lanes::judge(settings, &stored.repair.fault);
        let is_let_through = lane == Lane::Green || (lane == Lane::Amber && approve);
        if let Some(other) =
            running.as_ref().filter(|other| is_let_through || **other == stored.repair.id)
        {
            return Err(busy(other));
        } else if !matches!(
            stored.repair.outcome,
            RepairOutcome::Queued | RepairOutcome::NeedsApproval
        ) {
            stored = self.add(&running, stored.repair.fault, false, actor.clone())?;
        }
        (stored.repair.lane, stored.repair.lane_reason) = (lane, reason.clone());
        if is_let_through {
            stored.repair.outcome = RepairOutcome::Running;
            let started =
                ProjectEvent::RepairStarted { repair: stored.repair.id.clone(), lane, actor };
            self.shared.project_log.record(started, |_| self.store().save(&stored))?;
            *running = Some(stored.repair.id.clone());
        } else {
            stored.repair.outcome = RepairOutcome::NeedsApproval;
            let red = Code::RedLane.says(
                format!("this error is red, so no model is shown it: {reason}"),
                "fix it in a conversation, where you review each action, or see \
                 `heartwood repair lanes`",
            );
            self.end(&mut stored, Some(red).filter(|_| lane == Lane::Red))?;
        }
        Ok(stored)
    }

    fn end(&self, stored: &mut Stored, error: Option<Diagnostic>) -> Result<()> {
        let repair = &mut stored.repair;
        let code = error.as_ref().map(|error| error.code);
        repair.outcome = match code {
            Some(Code::RedLane | Code::GateRefused) => RepairOutcome::Refused,
            Some(_) => RepairOutcome::Failed,
            None => repair.outcome,
        };
        repair.error = error;
        let (id, outcome, seal) = (
            repair.id.clone(),
            repair.outcome,
            repair.proposal.as_ref().map(|proposal| proposal.seal.clone()),
        );
        let ended = ProjectEvent::RepairEnded { repair: id.clone(), outcome, code, seal };
        self.shared.project_log.record(ended, |_| self.store().save(stored))?;
        let _ = self.shared.notices.send(Notice::RepairEnded { id, state: outcome });
        Ok(())
    }

    pub fn apply(&self, id: &str, proposal_sha256: Digest, actor: Actor) -> Result<Repair> {
        let (project, running) = (&self.shared.project, self.running());
        let mut stored = self.find(&running, id)?;
        let files = stored.files(&proposal_sha256)?;
        if stored.repair.outcome == RepairOutcome::Applied {
            return Err(Code::WrongState.says(
                format!("{} has been applied already", stored.repair.id),
                "run `heartwood repair list`",
            ));
        }
        stored.require_base(project)?;
        let mut writes = Vec::new();
        for (path, bytes) in files {
            let file = ProjectPath::resolve(project.root(), path)?;
            file.refuse_read_only()?;
            writes.push((file.digest()?, file, bytes));
        }
        stored.repair.outcome = RepairOutcome::Applied;
        let applied = ProjectEvent::RepairApplied {
            repair: stored.repair.id.clone(),
            proposal_sha256,
            actor,
        };
        let paths = Vec::from_iter(writes.iter().map(|(_, file, _)| file.as_str()));
        let (repair, set) = (stored.repair.id.clone(), SetId::random());
        let work = Work { session: repair.session(), set, action: ActionId::REPAIR, file: None };
        let write = || {
            self.shared.project_log.record(applied, |_| {
                writes
                    .iter()
                    .try_for_each(|(now, file, bytes)| file.replace(bytes, now.as_ref()))?;
                self.store().save(&stored)
            })
        };
        self.shared.track_alone(|tracker, scope| tracker.record(&work, &paths, scope, write))?;
        let trace = heartwood_exec::trace::of_edit(project.root(), &paths);
        self.shared.project_log.note(ProjectEvent::RepairTraced {
            repair,
            set: work.set,
            trace,
        })?;
        Ok(stored.repair)
    }

    /// Hands out the files for a forge, if the data checks find nothing in them.
    pub fn export(
        &self,
        id: &str,
        proposal_sha256: Digest,
        origin: &str,
        actor: Actor,
    ) -> Result<Vec<(String, String)>> {
        let (project, running) = (&self.shared.project, self.running());
        let stored = self.find(&running, id)?;
        let origin =
            project.admit_outbound(Outbound::Forge, origin)?.origin().ascii_serialization();
        if project.register()?.sealed_at.is_some() {
            return Err(Code::ProjectControlled.says(
                "nothing is published from this project, since a model that could \
                 read its controlled data wrote the fix",
                "read the fix, apply it, and share it as your data's terms allow",
            ));
        }
        let (files, checker) =
            (stored.files(&proposal_sha256)?, Checker::new(Some(project), project.rule(None)?)?);
        for (path, bytes) in &files {
            if let Some(finding) = checker.check(path, &bytes[..])?.findings.first() {
                return Err(Code::Disclosive.says(
                    format!(
                        "nothing was sent, since the data checks have a finding in `{path}`: {}",
                        finding.message
                    ),
                    "apply the fix, take that out, and share it yourself",
                ));
            }
        }
        self.shared.project_log.note(ProjectEvent::RepairPublished {
            repair: stored.repair.id.clone(),
            proposal_sha256,
            origin,
            actor,
        })?;
        Ok(files
            .into_iter()
            .map(|(path, bytes)| (path.to_owned(), BASE64_STANDARD.encode(bytes)))
            .collect())
    }

    /// By its id, or the start of that.
    fn find(&self, running: &Option<RepairId>, id: &str) -> Result<Stored> {
        let (mut all, wanted) = (self.all(running)?, id.trim().to_lowercase());
        all.retain(|stored| {
            wanted.len() > "repair-".len() && stored.repair.id.as_str().starts_with(&wanted)
        });
        let [stored] = <[Stored; 1]>::try_from(all).map_err(|_| {
            Code::NoSuchRepair.says(
                format!("there is no one repair `{id:.60}`"),
                "run `heartwood repair list` to see their ids",
            )
        })?;
        Ok(stored)
    }

    /// One that was running when an earlier service ended has failed. It is not taken up again.
    fn all(&self, running: &Option<RepairId>) -> Result<Vec<Stored>> {
        let mut all = self.store().all()?;
        for stored in &mut all {
            if stored.repair.outcome == RepairOutcome::Applied
                && stored.is_undone(&self.shared.project)
            {
                stored.repair.outcome = RepairOutcome::Proposed;
            }
            if stored.repair.outcome == RepairOutcome::Running
                && running.as_ref() != Some(&stored.repair.id)
            {
                UnattendedSession::settle(&self.shared, &stored.repair.id.session())?;
                self.end(
                    stored,
                    Some(
                        Code::Interrupted
                            .says("Heartwood ended before it finished", "run it again"),
                    ),
                )?;
            }
        }
        Ok(all)
    }

    fn settings(&self) -> Result<RepairSettings> {
        self.shared.project.unattended()?.repair.ok_or_else(off)
    }

    fn store(&self) -> Store<'_> {
        Store(&self.shared.project)
    }

    fn running(&self) -> MutexGuard<'_, Option<RepairId>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn off() -> Diagnostic {
    Code::RepairOff.says(
        "repair is off in this project",
        "run `heartwood repair setup --tests COMMAND --test-path FOLDER --green TYPE`",
    )
}

fn busy(id: &RepairId) -> Diagnostic {
    Code::RepairBusy.says(format!("{id} is running"), "try again when it has ended")
}
