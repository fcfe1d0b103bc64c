//! The one view of a session that every interface renders, reduced from its events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::engine::Engine;
use crate::{
    Action, ActionId, ActionState, Diagnostic, Entry, EntryKind, Event, JobName, Outcome, Pending,
    PlanItem, PlanStatus, Prices, Purpose, Receipt, SandboxTier, SessionId, Stamped, Tool,
    UsageTotal, Verdict,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct View {
    pub session_id: SessionId,
    pub name: Option<String>,
    pub status: Status,
    /// The text of the model's last reply, if it had any, or of a specialist's to the researcher.
    pub answer: Option<String>,
    pub pending: Option<Pending>,
    /// Every action of the session, oldest first.
    pub actions: Vec<ActionSummary>,
    pub error: Option<Diagnostic>,
    pub sandbox: SandboxTier,
    /// Null until the model has been asked.
    pub engine: Option<Engine>,
    pub updated_at: Option<String>,
    /// The model's plan. One that is all done lapses with the next message.
    pub plan: Vec<PlanItem>,
    pub usage: BTreeMap<Purpose, UsageTotal>,
    /// Since the researcher's last message.
    #[serde(default)]
    pub turn_usage: UsageTotal,
    /// The session's jobs that have yet to end, oldest first.
    pub jobs: Vec<StartedJob>,
    /// The runs on the real data that have ended since the last message, and whose outputs have been
    /// neither released nor declined, oldest first.
    pub quarantined: Vec<ActionId>,
    /// Of the last request.
    #[serde(skip)]
    purpose: Purpose,
    #[serde(skip)]
    prices: Option<Prices>,
    /// The actions of the last reply that have not finished.
    #[serde(skip)]
    open: Vec<Action>,
    /// The last question to a specialist was the researcher's own.
    #[serde(skip)]
    is_consulting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Idle,
    Running,
    WaitingForReview,
    Paused,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ActionSummary {
    pub id: ActionId,
    pub tool: String,
    pub state: ActionState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StartedJob {
    pub name: JobName,
    pub action: ActionId,
    /// It runs on the real data.
    pub is_real: bool,
}

impl View {
    pub fn new(session_id: SessionId) -> Self {
        Self {
            session_id,
            name: None,
            status: Status::Idle,
            answer: None,
            pending: None,
            actions: Vec::new(),
            error: None,
            sandbox: SandboxTier::None,
            engine: None,
            updated_at: None,
            plan: Vec::new(),
            usage: BTreeMap::new(),
            turn_usage: UsageTotal::default(),
            prices: None,
            jobs: Vec::new(),
            quarantined: Vec::new(),
            purpose: Purpose::Turn,
            open: Vec::new(),
            is_consulting: false,
        }
    }

    /// Without the list of actions, which grows with the session.
    pub fn outline(&self) -> Self {
        Self {
            name: self.name.clone(),
            status: self.status,
            answer: self.answer.clone(),
            pending: self.pending.clone(),
            error: self.error.clone(),
            sandbox: self.sandbox,
            engine: self.engine,
            updated_at: self.updated_at.clone(),
            plan: self.plan.clone(),
            usage: self.usage.clone(),
            turn_usage: self.turn_usage,
            jobs: self.jobs.clone(),
            quarantined: self.quarantined.clone(),
            ..Self::new(self.session_id.clone())
        }
    }

    /// Takes in the next event, and returns what it adds to the transcript.
    pub fn apply(&mut self, stamped: &Stamped<Event>) -> Option<Entry> {
        self.updated_at = Some(stamped.occurred_at.clone());
        let kind = self.reduce(&stamped.event)?;
        Some(Entry { sequence: stamped.sequence, at: stamped.occurred_at.clone(), kind })
    }

    fn count(&mut self, receipt: &Receipt) {
        self.usage.entry(self.purpose).or_default().add(receipt.usage, self.prices);
        self.turn_usage.add(receipt.usage, self.prices);
    }

    fn reduce(&mut self, event: &Event) -> Option<EntryKind> {
        match event {
            Event::CommandReceived { .. }
            | Event::Briefed { .. }
            | Event::ModelDenied(_)
            | Event::ReasoningDropped => None,
            Event::ModelRequested(call) => {
                (self.purpose, self.prices) = (call.purpose, call.prices);
                self.engine =
                    self.engine.or((call.purpose == Purpose::Turn).then_some(Engine::Native));
                None
            }
            Event::EngineStarted { engine, .. } => {
                self.engine = Some(*engine);
                None
            }
            &Event::ModelRetrying { ref error, attempt, attempts, wait_ms } => {
                Some(EntryKind::Retry { error: error.clone(), attempt, attempts, wait_ms })
            }
            Event::Planned { plan, .. } => {
                self.plan = plan.clone()?;
                Some(EntryKind::Plan { items: self.plan.clone() })
            }
            Event::Planted { arguments, is_done, .. } => is_done.then(|| {
                let text =
                    |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let values =
                    arguments["values"].as_array().into_iter().flatten().map(text).collect();
                EntryKind::Planted {
                    file: text(&arguments["file"]),
                    column: text(&arguments["column"]),
                    values,
                }
            }),
            Event::LookedUp { arguments, .. } => {
                let [table, text] =
                    ["table", "text"].map(|it| arguments[it].as_str().map(str::to_owned));
                Some(EntryKind::LookedUp { table, text })
            }
            Event::SkillAsked { .. } | Event::PicturesDrawn { .. } | Event::Traced { .. } => None,
            &Event::JobNamed { action, ref job, is_real, .. } => {
                self.jobs.push(StartedJob { name: job.clone(), action, is_real });
                None
            }
            Event::JobEnded { job, state, detail, output, continues, needs_no_review, .. } => {
                let started = self.jobs.extract_if(.., |started| started.name == *job).next();
                let real = started.filter(|it| it.is_real && !needs_no_review).map(|it| it.action);
                self.quarantined.extend(real);
                if *continues {
                    self.enter(Status::Running, None);
                }
                let (job, detail, output) = (job.clone(), detail.clone(), output.clone());
                Some(EntryKind::JobEnded {
                    job,
                    state: *state,
                    detail,
                    output,
                    quarantined: real.is_some(),
                })
            }
            Event::OutputsDecided { action, files, note, actor, continues } => {
                self.quarantined.retain(|other| other != action);
                if *continues {
                    self.enter(Status::Running, None);
                }
                let paths = files.iter().map(|file| file.path.clone()).collect();
                Some(EntryKind::Release {
                    action: *action,
                    paths,
                    note: note.clone(),
                    actor: actor.clone(),
                })
            }
            Event::SkillLoaded { skill, .. } => {
                Some(EntryKind::SkillLoaded { skill: skill.clone() })
            }
            Event::SkillRefused { error } => Some(EntryKind::SkillRefused { error: error.clone() }),
            Event::SkillWithdrawn { skill, error } => {
                Some(EntryKind::SkillWithdrawn { skill: skill.clone(), error: error.clone() })
            }
            &Event::SpecialistAsked { specialist, ref question, ref call } => {
                self.is_consulting = call.is_none();
                if self.is_consulting {
                    self.turn_usage = UsageTotal::default();
                    self.enter(Status::Running, None);
                }
                Some(EntryKind::Question {
                    specialist,
                    text: question.clone(),
                    by_agent: call.is_some(),
                })
            }
            &Event::SpecialistAnswered { specialist, ref text, ref receipt } => {
                self.count(receipt);
                if self.is_consulting {
                    self.answer = Some(text.clone());
                }
                Some(EntryKind::Opinion { specialist, text: text.clone(), usage: receipt.usage })
            }
            Event::ConsultationDropped { why } => Some(EntryKind::Unanswered { why: why.clone() }),
            Event::UserMessage { text } => {
                if self.plan.iter().all(|item| item.status == PlanStatus::Done) {
                    self.plan.clear();
                }
                self.quarantined.clear();
                if self.status != Status::Running {
                    self.turn_usage = UsageTotal::default();
                }
                self.enter(Status::Running, None);
                Some(EntryKind::Message { text: text.clone() })
            }
            Event::ModelReplied { text, receipt, .. } => {
                self.count(receipt);
                self.open.clear();
                self.answer = (!text.is_empty()).then(|| text.clone());
                Some(EntryKind::Reply { text: text.clone() })
            }
            Event::ActionProposed { action, .. } => {
                let state = ActionState::AwaitingReview;
                self.actions.push(ActionSummary {
                    id: action.id,
                    tool: action.tool.clone(),
                    state,
                });
                self.open.push(action.clone());
                None
            }
            Event::ReviewRequested { set, sandbox, .. } => {
                self.sandbox = *sandbox;
                self.enter(Status::WaitingForReview, None);
                let set =
                    Pending { id: set.clone(), actions: self.open.clone(), sandbox: *sandbox };
                self.pending = Some(set.clone());
                Some(EntryKind::Proposal { set })
            }
            Event::ReviewDecided { set, actions, verdict, reason, actor, proven } => {
                self.enter(Status::Running, None);
                let state = match verdict {
                    Verdict::Allowed => ActionState::Approved,
                    Verdict::Rejected => ActionState::Rejected,
                };
                actions.iter().for_each(|&action| self.mark(action, state));
                Some(EntryKind::Decision {
                    set: set.clone(),
                    verdict: *verdict,
                    reason: reason.clone(),
                    actor: actor.clone(),
                    proven: *proven,
                })
            }
            Event::ActionStarted { action, .. } => {
                self.mark(*action, ActionState::Running);
                let preview = &self.open.iter().find(|open| open.id == *action)?.preview;
                let (title, command) = (preview.title.clone(), preview.command.clone());
                Some(EntryKind::Started { action: *action, title, command })
            }
            Event::ActionFinished { action, outcome, output, invented } => {
                self.mark(*action, (*outcome).into());
                let finished = self.open.extract_if(.., |open| open.id == *action).next();
                let tool = finished.and_then(|it| Tool::named(&it.tool));
                let is_real_run = tool == Some(Tool::DataRun);
                if matches!(outcome, Outcome::Failed | Outcome::NotRun) {
                    self.jobs.retain(|job| job.action != *action);
                }
                let quarantined = is_real_run
                    && *outcome == Outcome::Succeeded
                    && self.jobs.iter().all(|job| job.action != *action);
                self.quarantined.extend(quarantined.then_some(*action));
                Some(EntryKind::Result {
                    action: *action,
                    outcome: *outcome,
                    output: output.clone(),
                    invented: *invented,
                    sent: tool == Some(Tool::Query) && *outcome == Outcome::Succeeded,
                    quarantined,
                })
            }
            Event::FilesChanged { action, count, changes } => Some(EntryKind::Changes {
                action: *action,
                count: *count,
                changes: changes.clone(),
            }),
            Event::EgressDenied { action, denials } => {
                Some(EntryKind::Denials { action: *action, denials: denials.clone() })
            }
            Event::Undone { set, count, actor, .. } => {
                Some(EntryKind::Undo { set: set.clone(), count: *count, actor: actor.clone() })
            }
            Event::HistoryShortened { .. } => Some(EntryKind::Shortened),
            Event::HistoryWithheld { had_history, .. } => {
                self.quarantined.clear();
                self.plan.clear();
                self.enter(Status::Idle, None);
                had_history.then_some(EntryKind::Withheld)
            }
            Event::Paused { cause } => {
                self.enter(Status::Paused, cause.clone());
                Some(EntryKind::Paused { cause: cause.clone() })
            }
            Event::Resumed => {
                self.enter(Status::Running, None);
                Some(EntryKind::Resumed)
            }
            Event::TurnEnded => {
                self.enter(Status::Idle, None);
                None
            }
            Event::TurnFailed { error } => {
                self.enter(Status::Failed, Some(error.clone()));
                Some(EntryKind::Failure { error: error.clone() })
            }
            Event::Renamed { name } => {
                self.name = Some(name.clone());
                None
            }
        }
    }

    fn enter(&mut self, status: Status, error: Option<Diagnostic>) {
        self.status = status;
        self.error = error.map(|error| error.for_command(&self.session_id.command()));
        self.pending = None;
    }

    fn mark(&mut self, id: ActionId, state: ActionState) {
        if let Some(action) = self.actions.iter_mut().rfind(|action| action.id == id) {
            action.state = state;
        }
    }
}
