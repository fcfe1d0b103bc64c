//! A session's record, and everything that is derived from it.
//!
//! State changes only by a commit, and after it. [`Approved`] and [`Started`] can be made nowhere
//! else and cannot be copied, so an action runs only after its decision and its start are on
//! disk, and runs once. Neither outlives the process: no approval is ever taken from a file.

mod subscribers;

use std::collections::HashMap;

use heartwood_exec::ServiceState;
use heartwood_exec::action::{Call, RealCall};
use heartwood_models::Redactor;
use heartwood_project::{Journal, Store};
use heartwood_protocol::jobs::JobPlace;
use heartwood_protocol::provenance::{Environment, Trace};
use heartwood_protocol::{
    Action, ActionId, ActionState, Actor, ApprovalPolicy, Basis, Code, CommandId, Decider, Digest,
    Event, JobName, NextStep, Outcome, Preview, Result, SandboxTier, SessionId, SetId, Stamped,
    Status, Verdict, View,
};
use heartwood_undo::Work;

use self::subscribers::Subscribers;
pub use self::subscribers::{BACKLOG, ReplyTo, Subscriber};
use crate::context::budget::Spending;
use crate::context::conversation::Conversation;
use crate::context::stuck::Progress;

/// How many names go into the record, and to the model.
pub(crate) const NAMED_FILES: usize = 100;

const UNKNOWN: &str = "The outcome is unknown: Heartwood ended while this action was running, so it \
    may have done all, part or none of its work. It was not run again. Check what it left behind \
    before you repeat it.";
const LAPSED: &str =
    "Not run: Heartwood ended before this action started. Propose it again if it is still needed.";
const FOREIGN: &str = "Not run: this was proposed in another place or sandbox. Propose it again if it is still needed.";

/// An action whose approval has been committed.
pub(crate) struct Approved {
    work: Work,
    call: Call,
    basis: Option<Basis>,
    preview: Preview,
    is_automatic: bool,
}

/// An approved action whose start has been committed: the only thing that the runner accepts.
pub(crate) struct Started {
    action: Approved,
    job: Option<JobName>,
}

pub(crate) struct Ledger {
    journal: Journal<Event>,
    state: State,
    pub subscribers: Subscribers,
    /// The self-test proved that no action can send a decision.
    is_sandbox_proven: bool,
}

struct State {
    view: View,
    conversation: Conversation,
    progress: Progress,
    spending: Spending,
    commands: HashMap<CommandId, Digest>,
    /// Of the actions in the last reply.
    bases: HashMap<ActionId, Basis>,
    /// The confirmation of the project under which the last set was proposed.
    confirmation: String,
    /// An action has run unsandboxed, and may have left something behind that sends decisions.
    has_run_unconfined: bool,
    /// The last that a trace gave.
    environment: Option<Environment>,
}

impl Ledger {
    /// Reads the record, and settles whatever an earlier service left unfinished.
    pub(crate) fn open(shared: &ServiceState, id: &SessionId) -> Result<Self> {
        let mut state = State {
            view: View::new(id.clone()),
            conversation: Conversation::default(),
            progress: Progress::default(),
            spending: Spending::default(),
            commands: HashMap::new(),
            bases: HashMap::new(),
            confirmation: String::new(),
            has_run_unconfined: false,
            environment: None,
        };
        let store = Store::session(&shared.project, id)?;
        let journal = store.open(shared.lease.clone(), |event| drop(state.apply(&event)))?;
        let report = &shared.sandbox.report;
        let recovery = state.recovery(&shared.project.confirmation()?, report.tier);
        state.view.sandbox = report.tier;
        let mut ledger = Self {
            journal,
            state,
            subscribers: Subscribers::default(),
            is_sandbox_proven: report.is_proven(),
        };
        if !recovery.is_empty() {
            ledger.commit(recovery)?;
        }
        Ok(ledger)
    }

    pub(crate) fn view(&self) -> &View {
        &self.state.view
    }

    pub(crate) fn conversation(&self) -> &Conversation {
        &self.state.conversation
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.state.progress
    }

    pub(crate) fn spending(&self) -> &Spending {
        &self.state.spending
    }

    /// The digest of the command that was accepted under this id, if one was.
    pub(crate) fn command(&self, id: &CommandId) -> Option<&Digest> {
        self.state.commands.get(id)
    }

    /// The view as it was when the session came to rest after this command, if it has moved on since.
    pub(crate) fn first_result(
        &self,
        shared: &ServiceState,
        command: &CommandId,
    ) -> Result<Option<View>> {
        let session = &self.state.view.session_id;
        let (mut view, mut has_passed, mut result) = (View::new(session.clone()), false, None);
        Store::session(&shared.project, session)?.events(|stamped| {
            if let Event::CommandReceived { id, .. } = &stamped.event {
                if has_passed && view.status != Status::Running {
                    result.get_or_insert_with(|| view.clone());
                }
                has_passed |= id == command;
            }
            view.apply(&stamped);
        })?;
        Ok(result)
    }

    pub(crate) fn watch(&mut self, watcher: Subscriber<()>) {
        self.subscribers.watch(watcher, &self.state.view, self.journal.length());
    }

    pub(crate) fn follow(&mut self, follower: Subscriber<View>) {
        self.subscribers.follow(follower, &self.state.view);
    }

    pub(crate) fn commit(&mut self, events: Vec<Event>) -> Result<()> {
        let status = self.state.view.status;
        let shows = events.iter().any(|event| {
            matches!(
                event,
                Event::Renamed { .. }
                    | Event::Planned { .. }
                    | Event::JobEnded { .. }
                    | Event::OutputsDecided { .. }
                    | Event::HistoryWithheld { .. }
            )
        });
        for event in self.journal.commit(events)? {
            if let Some(entry) = self.state.apply(&event) {
                self.subscribers.entry(entry);
            }
        }
        if self.state.view.status != status || shows {
            self.subscribers.view_changed(&self.state.view);
        }
        Ok(())
    }

    /// Commits `receipt` with a decision on the waiting set, and returns what may now run.
    pub(crate) fn decide(
        &mut self,
        receipt: Event,
        set: Option<&SetId>,
        verdict: Verdict,
        reason: Option<String>,
        actor: Actor,
    ) -> Result<Vec<Approved>> {
        let pending = self.state.view.pending.as_ref();
        let Some(pending) = pending.filter(|pending| set.is_none_or(|set| *set == pending.id))
        else {
            let message = match set {
                Some(set) => {
                    format!("`{set}` is not waiting for review; it may have been decided elsewhere")
                }
                None => "no actions are waiting for review".to_owned(),
            };
            return Err(Code::WrongState.says(message, NextStep::ShowStatus));
        };
        let (set, actions) = (pending.id.clone(), pending.actions.clone());
        self.settle(vec![receipt], &set, &actions, verdict, reason, Decider::Person(actor))
    }

    /// Commits a set's `proposal` together with its approval, so that it never waits.
    pub(crate) fn allow_by_policy(
        &mut self,
        proposal: Vec<Event>,
        set: &SetId,
        actions: &[Action],
        policy: ApprovalPolicy,
    ) -> Result<Vec<Approved>> {
        self.settle(proposal, set, actions, Verdict::Allowed, None, Decider::Policy { policy })
    }

    fn settle(
        &mut self,
        mut events: Vec<Event>,
        set: &SetId,
        actions: &[Action],
        verdict: Verdict,
        reason: Option<String>,
        actor: Decider,
    ) -> Result<Vec<Approved>> {
        // What runs is read back from the very arguments that were shown and rated.
        let read = |action: &Action| {
            Call::from_arguments(&action.tool, &action.arguments)
                .map(|call| (action.id, call, action.preview.clone()))
        };
        let calls = actions
            .iter()
            .filter(|_| verdict == Verdict::Allowed)
            .map(read)
            .collect::<Result<Vec<_>, _>>();
        let calls = calls.map_err(|why| {
            Code::WrongState.says(format!("this set cannot run: {why}"), "reject it")
        })?;
        let (actions, proven) = (
            actions.iter().map(|action| action.id).collect(),
            self.is_sandbox_proven && !self.state.has_run_unconfined,
        );
        let is_automatic = actor == Decider::Policy { policy: ApprovalPolicy::AutoApproveLowRisk };
        events.push(Event::ReviewDecided {
            set: set.clone(),
            actions,
            verdict,
            reason,
            actor,
            proven,
        });
        self.commit(events)?;
        let approved = |(action, call, preview): (ActionId, Call, _)| {
            let (session, basis) =
                (self.state.view.session_id.clone(), self.state.bases.get(&action).cloned());
            let file = basis.as_ref().filter(|_| !call.runs_code()).map(|basis| basis.path.clone());
            Approved {
                work: Work { session, set: set.clone(), action, file },
                call,
                basis,
                preview,
                is_automatic,
            }
        };
        Ok(calls.into_iter().map(approved).collect())
    }

    pub(crate) fn start(&mut self, action: Approved) -> Result<Started> {
        let mut events =
            vec![Event::ActionStarted { action: action.id(), sandbox: self.state.view.sandbox }];
        let terms = match &action.call {
            Call::Job(call) => Some((call.place(), false)),
            Call::DataRun(RealCall { work, is_job: true, .. }) => Some((work.place(), true)),
            Call::Query(_) => Some((JobPlace::Database, true)),
            _ => None,
        };
        let job = terms.map(|(place, is_real)| {
            let job = JobName::random();
            events.push(Event::JobNamed { action: action.id(), job: job.clone(), place, is_real });
            job
        });
        self.commit(events).map(|()| Started { action, job })
    }

    /// The event for a trace, which repeats no environment.
    pub(crate) fn traced(&self, action: ActionId, mut trace: Trace, redactor: &Redactor) -> Event {
        trace.environment.take_if(|new| self.state.environment.as_ref() == Some(new));
        let files = trace.read.iter_mut().chain(&mut trace.written).map(|file| &mut file.path);
        files.chain(&mut trace.folders).for_each(|path| *path = redactor.text(path));
        Event::Traced { action, trace }
    }
}

impl State {
    fn apply(&mut self, stamped: &Stamped<Event>) -> Option<heartwood_protocol::Entry> {
        match &stamped.event {
            Event::CommandReceived { id, digest, .. } => {
                drop(self.commands.insert(id.clone(), digest.clone()))
            }
            Event::ModelReplied { .. } => self.bases.clear(),
            Event::Traced { trace: Trace { environment: environment @ Some(_), .. }, .. } => {
                self.environment.clone_from(environment)
            }
            Event::ActionStarted { sandbox: SandboxTier::None, .. } => {
                self.has_run_unconfined = true
            }
            Event::ActionProposed { action, basis: Some(basis), .. } => {
                drop(self.bases.insert(action.id, basis.clone()))
            }
            Event::ReviewRequested { confirmation, .. } => {
                self.confirmation.clone_from(confirmation)
            }
            _ => {}
        }
        self.conversation.apply(&stamped.event);
        self.progress.apply(&stamped.event);
        self.spending.apply(&stamped.event);
        self.view.apply(stamped)
    }

    fn recovery(&self, confirmation: &str, sandbox: SandboxTier) -> Vec<Event> {
        // A record that arrived with the folder could show one thing and hold another.
        let is_foreign = self.view.pending.is_some() && self.confirmation != confirmation;
        // And one that was rated for a sandbox means something else without one.
        let lost_sandbox = sandbox == SandboxTier::None
            && self.view.pending.as_ref().is_some_and(|set| set.sandbox != sandbox);
        let settle = |action: &heartwood_protocol::ActionSummary| {
            let (outcome, output) = match action.state {
                ActionState::Running => (Outcome::Unknown, UNKNOWN),
                ActionState::Approved => (Outcome::NotRun, LAPSED),
                ActionState::AwaitingReview if is_foreign || lost_sandbox => {
                    (Outcome::NotRun, FOREIGN)
                }
                _ => return None,
            };
            Some(Event::ActionFinished {
                action: action.id,
                outcome,
                output: output.to_owned(),
                invented: false,
            })
        };
        let mut events: Vec<_> = self.view.actions.iter().filter_map(settle).collect();
        let cause = if self.view.actions.iter().any(|action| action.state == ActionState::Running) {
            Code::OutcomeUnknown.says(
                "Heartwood ended while an action was running, so its outcome is unknown; it will not be repeated",
                NextStep::resume(": the agent is told, and can check what the action left behind"),
            )
        } else if is_foreign {
            cut_short(
                "the actions that waited for review were withdrawn, because this project was moved or copied",
            )
        } else if lost_sandbox {
            cut_short(
                "the actions that waited for review were withdrawn, because there is no sandbox any more",
            )
        } else if self.view.status == Status::Running {
            cut_short("Heartwood ended in the middle of this turn")
        } else if !events.is_empty() {
            cut_short(
                "Heartwood ended during the pause, so the rest of the set is no longer allowed",
            )
        } else {
            return events;
        };
        events.push(Event::Paused { cause: Some(cause) });
        events
    }
}

pub(crate) fn cut_short(why: &str) -> heartwood_protocol::Diagnostic {
    Code::TurnCutShort.says(why, NextStep::resume(" to go on"))
}

impl Approved {
    pub(crate) fn id(&self) -> ActionId {
        self.work.action
    }

    /// What the review showed.
    pub(crate) fn preview(&self) -> &Preview {
        &self.preview
    }

    pub(crate) fn is_automatic(&self) -> bool {
        self.is_automatic
    }

    pub(crate) fn work(&self) -> &Work {
        &self.work
    }

    pub(crate) fn call(&self) -> &Call {
        &self.call
    }

    /// Where a file action's path led when it was reviewed; `None` if it was refused then.
    pub(crate) fn basis(&self) -> Option<&Basis> {
        self.basis.as_ref()
    }
}

impl Started {
    pub(crate) fn action(&self) -> &Approved {
        &self.action
    }

    /// The name that was committed for it, if it is a job.
    pub(crate) fn job(&self) -> Option<&JobName> {
        self.job.as_ref()
    }
}
