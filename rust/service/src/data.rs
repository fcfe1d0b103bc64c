//! Orders about controlled data. Each has a thread, since reading or running can take hours, and
//! each decision is recorded before it takes effect.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_agent::data::{self, busy};
use heartwood_agent::waiting::block_on;
use heartwood_agent::{Caller, Listener, RealRun, Shared, Unfinished};
use heartwood_data::{Checker, Prepared, Quarantine};
use heartwood_protocol::data::{Data, DataAnswer, DataOrder, ListedDataset, Released, Rule};
use heartwood_protocol::wire::Response;
use heartwood_protocol::{Actor, Code, Digest, ProjectEvent, Result};
use heartwood_sandbox::Stream;
use heartwood_skills::{Library, Reach};
use tokio::sync::Notify;
use tokio::sync::mpsc::error::TrySendError;

use crate::declaring::Declaring;
use crate::startup::cannot_start;

const SHOWN_BYTES: usize = 8 << 20;

static DRAFTING: Mutex<()> = Mutex::new(());

struct Desk {
    shared: Arc<Shared>,
    caller: Caller,
    listener: Listener,
    stop_runs: Arc<Notify>,
}

/// The thread is never waited for: a service that ends takes its run with it, as a crash would.
pub(crate) fn obey(
    shared: Arc<Shared>,
    stop_runs: Arc<Notify>,
    order: DataOrder,
    caller: Caller,
    listener: Listener,
) {
    let desk = Desk { shared, caller, listener: listener.clone(), stop_runs };
    let work = move || {
        let done = desk.carry_out(order).map(|answer| desk.tell(answer));
        let _ = desk.listener.blocking_send(done.map_or_else(Response::from, |()| Response::Done));
    };
    if let Err(error) = std::thread::Builder::new().name("data".into()).spawn(work) {
        let _ = listener.try_send(cannot_start(error).into());
    }
}

/// As it would be typed.
fn shown(command: &[String]) -> String {
    let quoted =
        |word: &String| match word.contains(|c: char| c.is_whitespace() || "'\"$;".contains(c)) {
            true => format!("'{}'", word.replace('\'', r"'\''")),
            false => word.clone(),
        };
    match command {
        [shell, flag, script] if shell == "bash" && flag == "-c" => script.clone(),
        words => words.iter().map(quoted).collect::<Vec<_>>().join(" "),
    }
}

impl Desk {
    fn carry_out(&self, order: DataOrder) -> Result<DataAnswer> {
        let (project, actor) = (&self.shared.project, self.caller.actor.clone());
        let (quarantine, declaring, mut withdrew) = (Quarantine(project), self.declaring(), false);
        // A draft must not be made again while it is being declared.
        let is_on_draft = matches!(order, DataOrder::Revise { .. } | DataOrder::Add { .. });
        let _alone = is_on_draft.then(|| DRAFTING.lock().unwrap_or_else(PoisonError::into_inner));
        match order {
            DataOrder::List => return self.list().map(DataAnswer::Data),
            DataOrder::Inspect { wanted } => {
                let prepared =
                    heartwood_data::inspect(project, &wanted, &|| self.listener.is_closed())?;
                return declaring.preview(prepared).map(DataAnswer::Draft);
            }
            DataOrder::Revise { draft, keep_levels } => {
                return declaring
                    .preview(Prepared::new(project, &draft, Some(&keep_levels))?)
                    .map(DataAnswer::Draft);
            }
            DataOrder::Add { draft, keep_levels } => {
                withdrew = declaring.add(Prepared::new(project, &draft, keep_levels.as_deref())?)?
            }
            DataOrder::Close { paths } => withdrew = declaring.close(&paths)?,
            DataOrder::Remove { name } => declaring.remove(&name)?,
            DataOrder::Open { paths } => declaring.open(&paths)?,
            DataOrder::Keep { folder, of } => declaring.keep(folder, of)?,
            DataOrder::ApproveRoute { route } => self.approve(Some(&route), actor)?,
            DataOrder::RevokeRoute => self.approve(None, actor)?,
            DataOrder::Seal => self.shared.seal_for(project.settings()?.require_model()?)?,
            DataOrder::Run { command, skills, timeout } => {
                return self.run(command, &skills, timeout);
            }
            DataOrder::StopRun => self.stop_runs.notify_waiters(),
            DataOrder::Review { run, rule } => {
                return quarantine.open(run.as_deref())?.review(rule).map(DataAnswer::Review);
            }
            DataOrder::Show { run, sha256, rule } => {
                let content = quarantine.open(Some(&run))?.find(&sha256, rule)?.content;
                let base64 = BASE64_STANDARD.encode(&content[..content.len().min(SHOWN_BYTES)]);
                return Ok(DataAnswer::Content { base64, is_whole: content.len() <= SHOWN_BYTES });
            }
            DataOrder::Release { run, sha256, rule } => {
                return self.release(&run, &sha256, rule, actor).map(DataAnswer::Released);
            }
            DataOrder::Discard { run } => {
                let (held, _no_run) =
                    (quarantine.open(Some(&run))?, project.enter_with_others().ok_or_else(busy)?);
                self.shared.chronicle.record(
                    ProjectEvent::DataRunDiscarded { run: Digest::of(&run), actor },
                    |_| held.discard(),
                )?;
            }
        }
        self.shared.chronicle.changes.send_replace(());
        self.list().map(|data| DataAnswer::Data(Data { withdrew, ..data }))
    }

    fn declaring(&self) -> Declaring<'_> {
        Declaring { shared: &self.shared, caller: &self.caller }
    }

    fn list(&self) -> Result<Data> {
        let project = &self.shared.project;
        let (register, model) = (project.register()?, project.settings()?.model);
        let datasets = register.datasets.iter().map(|dataset| ListedDataset {
            name: dataset.name.clone(),
            path: dataset.path.to_string_lossy().into_owned(),
            files: heartwood_data::stand_in_files(project, dataset),
            has_own_stand_in: dataset.has_own_stand_in,
        });
        let no_run = project.enter_with_others();
        let mut runs = Quarantine(project).runs()?;
        for run in runs.iter_mut().skip(no_run.is_none().into()) {
            run.ending.get_or_insert_with(|| {
                "was cut short when Heartwood ended, and left nothing".to_owned()
            });
        }
        drop(no_run);
        let (held, held_groups) = self.declaring().held()?;
        Ok(Data {
            sees: project.model_sees(self.shared.sandbox.report.is_proven())?,
            held,
            held_groups,
            open: data::shown(&register.opened),
            closed: data::shown(&register.closed),
            may_open: project.require_may_open().is_ok(),
            withdrew: false,
            datasets: datasets.collect(),
            route: model
                .as_ref()
                .map(|model| project.route_standing(&register, model))
                .transpose()?,
            problem: model
                .and_then(|model| self.shared.clear_route(&model).err())
                .or_else(|| heartwood_data::require_stand_ins(project, &register.datasets).err()),
            controlled_since: register.sealed_at.clone(),
            runs,
        })
    }

    /// Approves the connected model if it is the one that was `shown`, and else takes its approval back.
    fn approve(&self, shown: Option<&str>, actor: Actor) -> Result<()> {
        let (project, settings) = (&self.shared.project, self.shared.project.settings()?);
        let model = settings.require_model()?;
        let standing = project.route_standing(&project.register()?, model)?;
        if shown.is_some_and(|shown| shown != standing.route) {
            return Err(Code::WrongState.says(
                "another model has been connected since, so nothing was approved",
                "look again at which model it is",
            ));
        } else if shown.is_some() && !standing.may_be_approved {
            return Err(Code::Forbidden.says(
                format!("the policy here does not let {} be approved for controlled data", standing.route),
                "go on with the stand-in, or ask whoever administers Heartwood here which models are approved",
            ));
        }
        if shown.is_some() {
            self.shared.jobs.refuse_during("approving a model", None)?;
        }
        let (is_approved, is_listed) = (shown.is_some(), standing.is_listed);
        let event = ProjectEvent::RouteApproved {
            origin: model.base_url.origin(),
            model: model.id.clone(),
            is_approved,
            is_listed,
            actor,
        };
        self.shared
            .chronicle
            .record(event, |project| project.set_route_approval(model, is_approved))
    }

    fn run(
        &self,
        command: Vec<String>,
        skills: &[String],
        timeout: Option<u64>,
    ) -> Result<DataAnswer> {
        let (library, _running) = (Library(&self.shared.project), self.shared.begin_turn());
        let skills = skills
            .iter()
            .map(|name| library.activate(name, Reach::All))
            .collect::<Result<Vec<_>>>()?;
        if command.first().is_none_or(String::is_empty) || command.concat().contains('\0') {
            return Err(Code::BadInput
                .says("there is no command to run", "give one, such as `python analysis.py`"));
        }
        let run = RealRun {
            shown: self.shared.keys.redactor().text(&shown(&command)),
            program: command,
            timeout: timeout.map(Duration::from_secs),
            environment: self.caller.handover.action_environment(),
            actor: Some(self.caller.actor.clone()),
            action: None,
            stage_skills: &|folder| skills.iter().try_for_each(|skill| skill.stage(folder)),
        };
        let print = |stream, bytes: &[u8]| {
            self.tell(DataAnswer::Printed {
                is_error: stream == Stream::Error,
                base64: BASE64_STANDARD.encode(bytes),
            });
        };
        let stop = async {
            tokio::select! {
                () = self.listener.closed() => {}
                () = self.stop_runs.notified() => {}
            }
        };
        let ran = block_on(run.carry_out(&self.shared, print, stop))?;
        ran.map(DataAnswer::Run)
            .map_err(|(Unfinished::Before(error) | Unfinished::After(error))| error)
    }

    fn release(&self, run: &str, sha256: &Digest, rule: Rule, actor: Actor) -> Result<Released> {
        let project = &self.shared.project;
        let found = Quarantine(project).open(Some(run))?.find(sha256, rule)?;
        let (checked, _) =
            Checker::new(Some(project), rule)?.check(&found.output.name, &found.content)?;
        let destination = found.destination(project)?;
        let (is_suppressed, findings) = (found.is_suppressed, checked.findings.len());
        let event = ProjectEvent::OutputReleased {
            run: Digest::of(run),
            sha256: sha256.clone(),
            is_suppressed,
            rule,
            findings,
            actor,
        };
        self.shared.chronicle.record(event, |project| {
            project.update_register(|register| {
                register.releases.get_or_insert_default().push(sha256.clone())
            })?;
            // Opened again, since another release may have come between.
            found.place(Quarantine(project).open(Some(run))?, &destination)
        })
    }

    /// Waits for a slow client, so that it misses none of a run's output.
    fn tell(&self, answer: DataAnswer) {
        let mut response = Response::Data { answer: Box::new(answer) };
        while let Err(TrySendError::Full(unsent)) = self.listener.try_send(response) {
            response = unsent;
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}
