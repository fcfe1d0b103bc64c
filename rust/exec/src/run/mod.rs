//! Carrying out a call in the sandbox, on a decision that the caller has recorded.

mod browser;
pub mod copy;
mod install;
mod job;
mod notebook;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use heartwood_models::Redactor;
use heartwood_project::ModelSettings;
use heartwood_project::files::{MAX_TEXT_BYTES, ProjectPath};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::provenance::Trace;
use heartwood_protocol::{
    Basis, Change, Code, Denial, Digest, Handover, Outcome, Result, ReviewMode,
};
use heartwood_sandbox::{Ending, Input, Job, Program, Scratch, Warden};

use crate::ServiceState;
use crate::action::notebook::{gist, is_picture};
use crate::action::{BoundedOutput, Call, FileRequest, Operation, Printed, bash, in_input};
use crate::launch::clearance::Wall;
use crate::launch::confinement::{Confinement, Exited, RunsFor};
use crate::launch::held::{self, refuse_hidden};
use crate::launch::helper::ask_helper;
use crate::launch::tier::proven_tier;
use crate::run::browser::Visit;
use crate::run::notebook::NotebookRun;

#[derive(Clone)]
pub struct Runner {
    pub shared: Arc<ServiceState>,
    /// The session's, so that one action finds what the last left in `$TMPDIR`.
    pub scratch: Rc<Scratch>,
    pub environment: BTreeMap<String, String>,
    /// For starting a local model and asking Slurm. It holds no key.
    pub handover: Handover,
    /// The same, with the credentials for databases.
    pub for_databases: Handover,
    /// Where the actions work, if not in the project itself.
    pub copy: Option<PathBuf>,
    /// Whose actions these are.
    pub model: Option<ModelSettings>,
    /// The model service, if its key is in the keyring. An action may print that key before it is used.
    pub saved_for: Option<heartwood_project::Service>,
}

pub struct Finished {
    pub outcome: Outcome,
    pub output: String,
    /// It read a stand-in, or a file that was made from one.
    pub is_invented: bool,
    pub changes: Vec<Change>,
    pub denials: Vec<Denial>,
    pub pictures: Vec<String>,
    pub trace: Option<Trace>,
    /// It came to its own end, as against being ended. Only work that is run directly in a copy says.
    pub has_exited: bool,
    /// The executables that it started. The same holds.
    pub programs: BTreeSet<PathBuf>,
}

/// How it ended, what the model is told, and the pictures that it drew.
pub type RunResult = (Exited, String, Vec<String>);

pub enum Work {
    /// A job, and its standard input.
    Plain(Box<Job>, String),
    /// The same for the editor, whose answer may be a picture.
    Editor(Box<Job>, String),
    Notebook(Box<NotebookRun>),
    Browser(Box<Visit>),
}

impl Runner {
    pub fn new(
        shared: &Arc<ServiceState>,
        scratch: Rc<Scratch>,
        handover: &Handover,
        model: Option<ModelSettings>,
    ) -> Self {
        let for_databases = handover.for_databases();
        let (environment, handover) = (handover.action_environment(), handover.for_runtimes());
        Self {
            shared: Arc::clone(shared),
            scratch,
            environment,
            handover,
            for_databases,
            copy: None,
            model,
            saved_for: None,
        }
    }

    pub fn root(&self) -> &Path {
        self.copy.as_deref().unwrap_or(self.shared.project.root())
    }

    pub fn has_browser(&self) -> bool {
        browser::is_usable(self)
    }

    pub fn has_slurm(&self) -> bool {
        heartwood_planner::Environment::new(&self.handover).find("sbatch").is_some()
    }

    pub fn redactor(&self) -> Redactor {
        self.shared.keys.redactor()
    }

    /// The sandbox on today's terms, provided that the deployment accepts it.
    pub fn confinement(&self) -> Result<Confinement> {
        let mut confinement = Confinement::new(
            &self.shared.project,
            &self.scratch,
            self.environment.clone(),
            RunsFor::Route(self.model.as_ref()),
        )?;
        confinement.require(proven_tier(&self.shared.sandbox.report))?;
        self.copy.iter().for_each(|copy| confinement.move_to(copy));
        Ok(confinement)
    }

    /// The same, for code that is about to run.
    pub fn cleared_confinement(&self) -> Result<Confinement> {
        let confinement = self.confinement()?;
        confinement.terms.register.require_route(confinement.data == DataAccess::Real)?;
        confinement.require_safe(&self.shared.project, Wall::of(&self.shared.sandbox))?;
        Ok(confinement)
    }

    /// Whether low-risk actions go ahead without a person. With the sandbox proven no action can
    /// reach the key, so any route will do.
    pub fn automates(&self, confinement: &Confinement) -> bool {
        self.shared.sandbox.report.is_proven()
            && confinement.terms.review == ReviewMode::AutoApproveLowRisk
    }

    pub async fn carry_out(
        &self,
        work: Work,
        confinement: &Confinement,
        warden: Warden,
        stop: impl Future<Output = ()>,
    ) -> RunResult {
        let told = match work {
            Work::Plain(job, input) => {
                self.listen_to(confinement, warden, &job, &input, stop).await
            }
            Work::Editor(job, input) => {
                let (ran, answer, said) =
                    ask_helper(confinement, warden, (&job, &input), MAX_TEXT_BYTES as usize, stop)
                        .await;
                let (answer, mut output) = (
                    self.redactor().text(&(String::from_utf8_lossy(&answer) + &*said)),
                    BoundedOutput::default(),
                );
                match (is_picture(&answer), self.model.as_ref().is_some_and(ModelSettings::takes_images)) {
                    (true, true) => (ran, "It is a picture, which follows.".to_owned(), vec![answer]),
                    (true, false) => (ran, "It is a picture, and this model is sent none. The researcher can set `model.images` if it takes them.".to_owned(), Vec::new()),
                    (false, _) => {
                        output.push(answer.as_bytes());
                        (ran, output.finish(), Vec::new())
                    }
                }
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
    ) -> RunResult {
        let heard = RefCell::new((Printed::default(), self.redactor().stream()));
        let hear = |_, bytes: &[u8]| {
            let (output, redacting) = &mut *heard.borrow_mut();
            output.push(&redacting.push(bytes));
        };
        let ran = confinement.run(warden, job, Input::Bytes(input.as_bytes()), hear, stop).await;
        let (mut output, redacting) = heard.into_inner();
        output.push(&redacting.finish());
        (ran, output.finish(), Vec::new())
    }

    pub fn finished(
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
        let notes = notes.iter().map(|note| redactor.text(note));
        for note in denials.iter().map(ToString::to_string).chain(notes) {
            let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
            output += &format!("{gap}[{note}]");
        }
        Finished { changes, denials, ..Finished::without_effect(outcome, output) }
    }

    pub fn work(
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
            Call::DataRun(_) | Call::Query(_) | Call::Install(_) => {
                Err(Code::WrongState.says("this tool cannot be used here", "use terminal"))
            }
            Call::Terminal { command, timeout } => {
                let program = Program::Command(bash(command));
                Ok(Work::Plain(
                    confinement.job(method, program, timeout.map(Duration::from_secs)).into(),
                    String::new(),
                ))
            }
            Call::File(call) => {
                let Some(Basis { path, cells, .. }) = basis else {
                    // The review said that this would be refused, so it is, whatever has changed.
                    if let Some(path) = in_input(&confinement.policy, &call.path) {
                        held::refuse(&confinement.policy, &path, false)?;
                    }
                    let file = ProjectPath::resolve(self.root(), &call.path)?;
                    return Err(refuse_hidden(&confinement.policy, &file, &call.operation)
                        .and_then(|()| file.read())
                        .and_then(|_| file.refuse_read_only())
                        .err()
                        .unwrap_or_else(|| file.conflict()));
                };
                let order = |shown_outputs| {
                    let basis = Basis { path: path.clone(), digest: expected.clone(), cells: None };
                    let order =
                        FileRequest { shown_outputs, operation: call.operation.clone(), basis };
                    Work::Editor(
                        confinement.job(method, Program::Builtin, None).into(),
                        serde_json::json!(order).to_string(),
                    )
                };
                if in_input(&confinement.policy, &call.path).as_ref() == Some(path) {
                    return Ok(order(None));
                }
                // Only out here can every link be followed, so the tool is given where they lead.
                let file = ProjectPath::resolve(self.root(), &call.path)?;
                if file.as_str() != path {
                    return Err(file.conflict());
                }
                // Cells go by number, so even a command of the same set may not have changed them.
                if call.operation.is_on_cells() {
                    refuse_hidden(&confinement.policy, &file, &call.operation)?;
                    let now = file.read()?;
                    if now.as_ref().map(Digest::of) != expected || gist(now.as_deref()) != *cells {
                        return Err(file.conflict());
                    }
                    if let Operation::Run { timeout } = call.operation {
                        return NotebookRun::new(self, &file, now.as_deref(), timeout)
                            .map(|run| Work::Notebook(run.into()));
                    }
                }
                let lent = confinement.policy.lent().zip(confinement.policy.visibility.as_ref());
                Ok(order(lent.map(|(path, visibility)| visibility.own_outputs(path))))
            }
        }
    }
}

impl Work {
    pub fn job(&mut self) -> &mut Job {
        match self {
            Self::Plain(job, _) | Self::Editor(job, _) => job,
            Self::Notebook(run) => &mut run.job,
            Self::Browser(visit) => &mut visit.job,
        }
    }
}

impl Finished {
    pub fn without_effect(outcome: Outcome, output: String) -> Self {
        Self {
            outcome,
            output,
            is_invented: false,
            changes: Vec::new(),
            denials: Vec::new(),
            pictures: Vec::new(),
            trace: None,
            has_exited: false,
            programs: BTreeSet::new(),
        }
    }
}

/// The outcome, and what is to be said after the output.
pub fn describe(ran: &Exited, call: &Call) -> (Outcome, Vec<String>) {
    let outcome = match ran.ending {
        Ending::Exited { status: 0, .. } => Outcome::Succeeded,
        Ending::Lost => Outcome::Unknown,
        _ => Outcome::Failed,
    };
    let spared = ran.footprint.iter().flat_map(|it| &it.spared);
    let spared =
        Some(Vec::from_iter(spared.map(|name| format!("`{name}`")))).filter(|it| !it.is_empty());
    let spared = spared.map(|names| {
        format!(
            "It was kept from changing {}, since undo could not have restored that. Open such a file \
             read-only, or write to a new one. If it has to change or go, give that path as an argument of \
             the command, with no `cd`, so that the researcher is warned.",
            names.join(", ")
        )
    });
    let note = match &ran.ending {
        Ending::Exited { .. } if matches!(call, Call::File(_) | Call::Browser(_)) => {
            return (outcome, Vec::from_iter(spared));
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
    (
        outcome,
        has_met_held
            .then(|| held::MET.to_owned())
            .into_iter()
            .chain(spared)
            .chain([note])
            .collect(),
    )
}
