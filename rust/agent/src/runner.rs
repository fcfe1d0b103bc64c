//! Runs one started action in the sandbox, notes what it changed, and words its result.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use heartwood_models::Redactor;
use heartwood_project::ModelSettings;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::data::{DataAccess, QUARANTINED};
use heartwood_protocol::provenance::Trace;
use heartwood_protocol::{
    Basis, Change, Code, Denial, Diagnostic, Digest, Handover, Outcome, Result, ReviewMode,
};
use heartwood_sandbox::{Ending, Input, Job, Program, Scratch, Warden};
use heartwood_undo::{Exposure, Own};

use crate::browser::{self, Visit};
use crate::confinement::{Confinement, Ran, Sight};
use crate::ledger::Started;
use crate::notebook_run::{NotebookRun, Told};
use crate::provenance::{self, Watch};
use crate::risk::Situation;
use crate::tier::proven_tier;
use crate::tools::{BoundedOutput, Call, FileOrder, Offer, Operation, notebook, refuse_hidden};
use crate::waiting::when;
use crate::{RealRun, Shared, Unfinished, held, jobs, skills};

#[derive(Clone)]
pub(crate) struct Runner {
    pub shared: Arc<Shared>,
    /// The session's, so that one action finds what the last left in `$TMPDIR`.
    pub scratch: Rc<Scratch>,
    pub environment: BTreeMap<String, String>,
    /// For starting a local model and asking Slurm. It holds no key.
    pub handover: Handover,
    /// Where the actions work, if not in the project itself.
    pub copy: Option<PathBuf>,
    /// Whose actions these are.
    pub model: Option<ModelSettings>,
    /// The model service, if its key is in the keyring. An action may print that key before it is used.
    pub saved_for: Option<heartwood_project::Service>,
}

pub(crate) struct Finished {
    pub outcome: Outcome,
    pub output: String,
    pub changes: Vec<Change>,
    pub denials: Vec<Denial>,
    pub pictures: Vec<String>,
    pub trace: Option<Trace>,
    /// It came to its own end, as against being ended. Only work that is run directly in a copy says.
    pub has_exited: bool,
}

pub(crate) enum Work {
    /// A job, and its standard input.
    Plain(Box<Job>, String),
    Notebook(Box<NotebookRun>),
    Browser(Box<Visit>),
}

/// Keeps later changes from being put down to an action whose future was dropped.
struct Tracked<'a>(&'a Shared, &'a heartwood_undo::Work);

impl Runner {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        scratch: Rc<Scratch>,
        handover: &Handover,
        model: Option<ModelSettings>,
    ) -> Self {
        let (environment, handover) = (handover.action_environment(), handover.for_runtimes());
        Self {
            shared: Arc::clone(shared),
            scratch,
            environment,
            handover,
            copy: None,
            model,
            saved_for: None,
        }
    }

    pub(crate) fn root(&self) -> &Path {
        self.copy.as_deref().unwrap_or(self.shared.project.root())
    }

    pub(crate) fn offer(&self, data: DataAccess) -> Offer {
        Offer {
            data,
            has_browser: browser::is_usable(self),
            is_for_copy: false,
            has_slurm: heartwood_planner::Environment::new(&self.handover).find("sbatch").is_some(),
        }
    }

    pub(crate) fn redactor(&self) -> Redactor {
        self.shared.keys.redactor()
    }

    /// The sandbox on today's terms, provided that the deployment accepts it.
    pub(crate) fn confinement(&self) -> Result<Confinement> {
        let mut confinement = Confinement::new(
            &self.shared.project,
            &self.scratch,
            self.environment.clone(),
            Sight::Route(self.model.as_ref()),
        )?;
        confinement.require(proven_tier(&self.shared.sandbox.report))?;
        self.copy.iter().for_each(|copy| confinement.move_to(copy));
        Ok(confinement)
    }

    /// The same, for code that is about to run.
    pub(crate) fn cleared_confinement(&self) -> Result<Confinement> {
        let confinement = self.confinement()?;
        confinement.terms.register.require_route(confinement.data == DataAccess::Real)?;
        confinement.require_safe(&self.shared.project, self.shared.sandbox.report.is_proven())?;
        Ok(confinement)
    }

    /// Whether low-risk actions go ahead without a person. With the sandbox proven no action can
    /// reach the key, so any route will do.
    pub(crate) fn automates(&self, confinement: &Confinement) -> bool {
        self.shared.sandbox.report.is_proven()
            && confinement.terms.review == ReviewMode::AutoApproveLowRisk
    }

    /// `is_next` says that no other action will run before the one to be rated.
    pub(crate) fn in_situation<T>(
        &self,
        confinement: &Confinement,
        exposure: &Exposure,
        is_next: bool,
        rate: impl FnOnce(&Situation) -> T,
    ) -> T {
        let root = self.root();
        let is_ours = |folder: &Path| {
            root.join(folder).starts_with(root)
                || folder.canonicalize().is_ok_and(|real| real.starts_with(root))
        };
        let folders = || {
            self.environment
                .get("PATH")
                .into_iter()
                .flat_map(std::env::split_paths)
                .filter(|folder| is_ours(folder))
        };
        let has_job = self.shared.jobs.count() > 0;
        rate(&Situation {
            has_job,
            policy: &confinement.policy,
            is_confined: self.shared.sandbox.report.is_proven(),
            has_network: confinement.terms.hosts().next().is_some(),
            can_shadow: &|name| {
                folders().any(|folder| !is_next || has_job || root.join(folder).join(name).exists())
            },
            exposure,
        })
    }

    /// `expected` is what the file must hold, if the action is an edit.
    pub(crate) async fn run(
        self,
        started: Started,
        expected: Option<Digest>,
        stop: impl Future<Output = ()>,
    ) -> Finished {
        let finished = self.try_to_run(&started, expected, stop).await;
        finished.unwrap_or_else(|error| Finished::without_effect(Outcome::Failed, refusal(&error)))
    }

    /// Fails only before the action has done anything.
    async fn try_to_run(
        &self,
        started: &Started,
        expected: Option<Digest>,
        stop: impl Future<Output = ()>,
    ) -> Result<Finished> {
        tokio::pin!(stop);
        // They are not offered. The first two would work in the project itself, on the copy's approval.
        if self.copy.is_some()
            && matches!(
                started.action().call(),
                Call::Job(_) | Call::DataRun { .. } | Call::Browser(_)
            )
        {
            return Err(
                Code::WrongState.says("this tool cannot be used in a repair", "use terminal")
            );
        }
        let _slot = tokio::select! {
            biased;
            slot = self.shared.slot(self.shared.project.terms()?.limits.concurrent_actions) => slot,
            () = &mut stop => return Ok(Finished::without_effect(Outcome::NotRun, "Not run: stopped while it waited for other actions.".to_owned())),
        };
        let grant =
            self.saved_for.clone().and_then(|service| self.shared.project.grant(service).ok());
        if let Some(grant) = grant.filter(|grant| grant.saved_as.is_some()) {
            self.shared.keys.note_saved(&grant).await;
        }
        let project = &self.shared.project;
        if let Call::DataRun { command, timeout } = started.action().call() {
            return self.on_real_data(started.action().work(), command, *timeout, stop).await;
        }
        let _inside = when(|| project.enter_with_others(), &mut stop).await?;
        let warden = Warden::start(self.root());
        let (action, mut confinement) = (started.action(), self.cleared_confinement()?);
        if let (Call::File(call), Some(basis)) = (action.call(), action.basis())
            && call.operation.is_of_notebook_tool()
        {
            held::lend(&mut confinement.policy, &basis.path);
        }
        if let (Call::Job(call), Some(name)) = (action.call(), started.job()) {
            let said = jobs::start(self, &confinement, (name, action.work(), call)).await?;
            return Ok(Finished::without_effect(Outcome::Succeeded, said));
        }
        let mut work = self.work(action.call(), action.basis(), &confinement, expected)?;
        let job = match &mut work {
            Work::Plain(job, _) => job,
            Work::Notebook(run) => &mut run.job,
            Work::Browser(visit) => &mut visit.job,
        };
        let is_tracked = action.call().may_write() && self.copy.is_none();
        let tracked = is_tracked.then(|| Tracked(&self.shared, action.work()));
        let mut exposure = Exposure::Everything;
        if tracked.is_some() {
            (job.end_mark, exposure) = self.shared.track(&confinement, |tracker, scope| {
                tracker.begin(action.work().clone(), scope)
            })?;
        }
        // Nobody has looked at this action, so its rating has to hold now, not only when it was proposed.
        let is_still_low =
            || self.in_situation(&confinement, &exposure, true, |now| now.is_low(action.call()));
        if action.is_automatic() && !(self.automates(&confinement) && is_still_low()) {
            let why = "Not run: it can no longer go ahead without a review. Propose it again if it is still needed.";
            return Ok(Finished::without_effect(Outcome::NotRun, why.to_owned()));
        }

        let mut watch =
            (is_tracked && action.call().runs_code()).then(|| Watch::start(&confinement));
        let (ran, output, pictures) = self.carry_out(work, &confinement, warden, stop).await;
        // The tracker is about to read files too.
        if let Some(watch) = &mut watch {
            watch.end(ran.footprint.as_ref()).await;
        }

        let (outcome, mut notes) = describe(&ran, action.call());
        let changes = match tracked.map(|_tracked| {
            let own = ran.footprint.as_ref().map(|it| Own {
                written: &it.written,
                contested: &it.contested,
                linked: &it.linked,
            });
            self.shared.track(&confinement, |tracker, scope| tracker.end(action.work(), own, scope))
        }) {
            Some(Ok(Some(changes))) => changes,
            None => Vec::new(),
            Some(Ok(None) | Err(_)) => {
                notes.insert(
                    0,
                    "its changes to files could not be tracked, and cannot be undone".to_owned(),
                );
                Vec::new()
            }
        };
        let (file, tier) =
            (action.basis().map(|basis| &basis.path), self.shared.sandbox.report.tier);
        let mut trace = match (watch, file) {
            (Some(watch), _) => watch.finish(&changes, tier, action.call().command()).await,
            (_, Some(file)) if is_tracked && outcome == Outcome::Succeeded => {
                provenance::of_edit(self.root(), file)
            }
            _ => None,
        };
        // A notebook that runs is known by its cells.
        trace.iter_mut().for_each(|trace| trace.read.retain(|read| Some(&read.path) != file));
        Ok(Finished {
            pictures,
            trace,
            ..self.finished(outcome, output, &notes, changes, ran.denials)
        })
    }

    pub(crate) async fn carry_out(
        &self,
        work: Work,
        confinement: &Confinement,
        warden: Warden,
        stop: impl Future<Output = ()>,
    ) -> Told {
        let told = match work {
            Work::Plain(job, input) => {
                self.listen_to(confinement, warden, &job, &input, stop).await
            }
            Work::Notebook(run) => run.carry_out(self, warden, stop).await,
            Work::Browser(visit) => visit.carry_out(self, warden, stop).await,
        };
        if told.0.ending != Ending::Overwritten {
            return told;
        }
        // It may have read that file.
        self.scratch.clear();
        (told.0, String::new(), Vec::new())
    }

    async fn listen_to(
        &self,
        confinement: &Confinement,
        warden: Warden,
        job: &Job,
        input: &str,
        stop: impl Future<Output = ()>,
    ) -> Told {
        let heard = RefCell::new((BoundedOutput::default(), self.redactor().stream()));
        let hear = |_, bytes: &[u8]| {
            let (output, redacting) = &mut *heard.borrow_mut();
            output.push(&redacting.push(bytes));
        };
        let ran = confinement.run(warden, job, Input::Bytes(input.as_bytes()), hear, stop).await;
        let (mut output, redacting) = heard.into_inner();
        output.push(&redacting.finish());
        (ran, output.finish(), Vec::new())
    }

    /// Once the data could be read, the result is always the same.
    async fn on_real_data(
        &self,
        work: &heartwood_undo::Work,
        command: &str,
        timeout: Option<u64>,
        stop: impl Future<Output = ()>,
    ) -> Result<Finished> {
        let run = RealRun {
            program: bash(command),
            shown: command.to_owned(),
            timeout: timeout.map(Duration::from_secs),
            environment: self.environment.clone(),
            actor: None,
            action: Some((work.session.clone(), work.action)),
            stage_skills: &|folder| skills::copy(&self.scratch.skills(), folder),
        };
        match run.carry_out(&self.shared, |_, _| {}, stop).await {
            Err(Unfinished::Before(error)) => Err(error),
            Ok(_) | Err(Unfinished::After(_)) => {
                Ok(Finished::without_effect(Outcome::Succeeded, QUARANTINED.to_owned()))
            }
        }
    }

    pub(crate) fn finished(
        &self,
        outcome: Outcome,
        mut output: String,
        notes: &[String],
        mut changes: Vec<Change>,
        mut denials: Vec<Denial>,
    ) -> Finished {
        let redactor = self.redactor();
        changes.iter_mut().for_each(|change| change.path = redactor.text(&change.path));
        denials.iter_mut().for_each(|denial| denial.host = redactor.text(&denial.host));
        for note in denials.iter().map(ToString::to_string).chain(notes.iter().cloned()) {
            let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
            output += &format!("{gap}[{note}]");
        }
        Finished { changes, denials, ..Finished::without_effect(outcome, output) }
    }

    pub(crate) fn work(
        &self,
        call: &Call,
        basis: Option<&Basis>,
        confinement: &Confinement,
        expected: Option<Digest>,
    ) -> Result<Work> {
        let method = self.shared.sandbox.method;
        match call {
            Call::Browser(call) => Visit::new(self, call).map(|visit| Work::Browser(visit.into())),
            Call::Job(call) => {
                let mut job = confinement.job(method, Program::Command(bash(&call.command)), None);
                job.caps.time = call.time(&confinement.terms.deployment);
                Ok(Work::Plain(job.into(), String::new()))
            }
            Call::Terminal { command, timeout } | Call::DataRun { command, timeout } => {
                let program = Program::Command(bash(command));
                Ok(Work::Plain(
                    confinement.job(method, program, timeout.map(Duration::from_secs)).into(),
                    String::new(),
                ))
            }
            Call::File(call) => {
                let Some(Basis { path, cells, .. }) = basis else {
                    // The review said that this would be refused, so it is, whatever has changed.
                    let file = ProjectPath::resolve(self.root(), &call.path)?;
                    return Err(refuse_hidden(&confinement.policy, &file, &call.operation)
                        .and_then(|()| file.read())
                        .and_then(|_| file.refuse_read_only())
                        .err()
                        .unwrap_or_else(|| file.conflict()));
                };
                // Only out here can every link be followed, so the tool is given where they lead.
                let file = ProjectPath::resolve(self.root(), &call.path)?;
                if file.as_str() != path {
                    return Err(file.conflict());
                }
                // Cells go by number, so even a command of the same set may not have changed them.
                if call.operation.is_on_cells() {
                    refuse_hidden(&confinement.policy, &file, &call.operation)?;
                    let now = file.read()?;
                    if now.as_ref().map(Digest::of) != expected
                        || notebook::gist(now.as_deref()) != *cells
                    {
                        return Err(file.conflict());
                    }
                    if let Operation::Run { timeout } = call.operation {
                        return NotebookRun::new(self, &file, now.as_deref(), timeout)
                            .map(|run| Work::Notebook(run.into()));
                    }
                }
                let lent = confinement.policy.lent().zip(confinement.policy.visibility.as_ref());
                let order = FileOrder {
                    shown_outputs: lent.map(|(path, visibility)| visibility.own_outputs(path)),
                    operation: call.operation.clone(),
                    basis: Basis { path: path.clone(), digest: expected, cells: None },
                };
                Ok(Work::Plain(
                    confinement.job(method, Program::Builtin, None).into(),
                    serde_json::json!(order).to_string(),
                ))
            }
        }
    }
}

impl Finished {
    pub(crate) fn without_effect(outcome: Outcome, output: String) -> Self {
        Self {
            outcome,
            output,
            changes: Vec::new(),
            denials: Vec::new(),
            pictures: Vec::new(),
            trace: None,
            has_exited: false,
        }
    }
}

impl Drop for Tracked<'_> {
    fn drop(&mut self) {
        self.0.abandon(self.1);
    }
}

pub(crate) fn bash(command: &str) -> Vec<String> {
    let bash = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "bash" };
    [bash, "--norc", "-c", "--", command].map(str::to_owned).into()
}

/// The outcome, and what is to be said after the output.
pub(crate) fn describe(ran: &Ran, call: &Call) -> (Outcome, Vec<String>) {
    let outcome = match ran.ending {
        Ending::Exited { status: 0, .. } => Outcome::Succeeded,
        Ending::Lost => Outcome::Unknown,
        _ => Outcome::Failed,
    };
    let note = match &ran.ending {
        Ending::Exited { .. } if matches!(call, Call::File(_) | Call::Browser(_)) => {
            return (outcome, Vec::new());
        }
        Ending::Exited { status, left_processes: false } => format!("exit status {status}"),
        Ending::Exited { status, .. } => {
            format!("exit status {status}; processes left in the background were ended")
        }
        Ending::Signalled(signal) => format!("killed by signal {signal}"),
        Ending::Exceeded(cap) => ran.exceeded(*cap),
        Ending::Overwritten => format!("it {}; its output is withheld", ran.words()),
        Ending::Stopped => "stopped by the researcher before it finished".to_owned(),
        Ending::NotStarted(why) => format!("could not be started: {why} ({})", Code::CannotLaunch),
        Ending::Lost => "the outcome is unknown: the process that watched it was killed".to_owned(),
    };
    let has_met_held = ran.footprint.as_ref().is_some_and(|it| it.has_met_held);
    (outcome, has_met_held.then(|| held::MET.to_owned()).into_iter().chain([note]).collect())
}

/// A tool's refusal, as the model reads it.
pub(crate) fn refusal(error: &Diagnostic) -> String {
    format!("Error: {error}\nNext: {}", error.hint)
}
