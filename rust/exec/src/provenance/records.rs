//! The steps that left a trace, gathered from the verified records.

use std::collections::HashMap;

use heartwood_project::{Project, Store, records};
use heartwood_protocol::jobs::JobState;
use heartwood_protocol::provenance::{Environment, Step, Trace};
use heartwood_protocol::{
    Action, ActionId, Actor, Basis, Decider, Digest, Event, JobName, Outcome, ProjectEvent, Result,
    SessionId, SetId, Verdict,
};

use super::again::Earlier;
use crate::action::Call;

#[derive(Clone)]
pub(super) struct Recorded {
    /// Without its code and inputs, which depend on how the files are now.
    pub step: Step,
    /// `None` for a run that the researcher started, and for a repair.
    pub call: Option<Call>,
    pub basis: Option<Basis>,
    pub trace: Trace,
    /// The files of its trace that an undo took back.
    pub undone: Vec<String>,
    is_repair: bool,
}

/// What one session's events have said so far.
#[derive(Default)]
struct Reader {
    request: Option<String>,
    /// The turn is over, so the next message is a new request.
    is_resting: bool,
    proposed: HashMap<ActionId, (Action, Option<Basis>)>,
    allowed: HashMap<ActionId, Recorded>,
    sets: HashMap<SetId, Vec<ActionId>>,
    environment: Option<Environment>,
    jobs: HashMap<JobName, ActionId>,
    /// The undone sets that were not its own.
    undone_repairs: HashMap<SetId, Undone>,
}

struct Undone {
    count: usize,
    paths: Vec<String>,
}

/// Every action that was started and every repair that was applied, in that order.
pub(super) fn actions(project: &Project) -> Result<Vec<Recorded>> {
    let (mut all, mut undone) = (Vec::new(), HashMap::new());
    for session in records::sessions(project)? {
        let (mut reader, mut latest) = (Reader::default(), String::new());
        let mut order = HashMap::new();
        Store::session(project, &session)?.events(|stamped| {
            // Within a session the order stands, whatever the clock did.
            latest = stamped.occurred_at.clone().max(std::mem::take(&mut latest));
            if let Event::ActionStarted { action, .. } = stamped.event {
                order.insert(action, (latest.clone(), stamped.sequence));
            }
            reader.take(&session, stamped.occurred_at, stamped.event);
        })?;
        undone.extend(reader.undone_repairs);
        all.extend(
            reader
                .allowed
                .into_iter()
                .filter_map(|(id, recorded)| Some((order.remove(&id)?, recorded))),
        );
    }
    let mut applier = None;
    Store::project(project).events(|stamped| match stamped.event {
        ProjectEvent::RepairApplied { actor, .. } => applier = Some(actor),
        ProjectEvent::RepairTraced { repair, set, trace } => {
            let Some(actor) = applier.take() else { return };
            let step = step(format!("Apply {repair}"), None, Decider::Person(actor), true);
            let step = Step { at: stamped.occurred_at.clone(), ..step };
            let mut recorded =
                Recorded { trace, is_repair: true, ..Recorded::new(step, None, None) };
            undone.get(&set).into_iter().for_each(|undone| recorded.take_back(undone));
            all.push(((stamped.occurred_at, stamped.sequence), recorded));
        }
        _ => {}
    })?;
    all.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(all.into_iter().map(|(_, recorded)| recorded).collect())
}

impl Reader {
    fn take(&mut self, session: &SessionId, at: String, event: Event) {
        match event {
            Event::UserMessage { text } => {
                let earlier = self.request.take().filter(|_| !self.is_resting);
                self.request =
                    Some(earlier.map_or(text.clone(), |earlier| format!("{earlier}\n{text}")));
                self.is_resting = false;
            }
            Event::TurnEnded | Event::HistoryWithheld { .. } => self.is_resting = true,
            Event::ActionProposed { action, basis, .. } => {
                drop(self.proposed.insert(action.id, (action, basis)))
            }
            Event::ReviewDecided { set, actions, verdict, actor, proven, .. } => {
                let decided = actions.iter().filter_map(|id| self.proposed.remove(id));
                for (action, basis) in decided.filter(|_| verdict == Verdict::Allowed) {
                    let step = Step {
                        session_id: Some(session.clone()),
                        action: Some(action.id),
                        request: self.request.clone(),
                        ..step(action.preview.title, action.preview.command, actor.clone(), proven)
                    };
                    let call = Call::from_arguments(&action.tool, &action.arguments).ok();
                    self.allowed.insert(action.id, Recorded::new(step, call, basis));
                }
                self.sets.insert(set, actions);
            }
            Event::Undone { set, count, paths, .. } => {
                let undone = Undone { count, paths };
                let Some(actions) = self.sets.remove(&set) else {
                    return self.undone_repairs.extend([(set, undone)]);
                };
                for action in actions {
                    self.allowed.entry(action).and_modify(|recorded| recorded.take_back(&undone));
                }
            }
            Event::ActionStarted { action, .. } => {
                self.allowed.entry(action).and_modify(|recorded| recorded.step.at = at);
            }
            Event::ActionFinished { action, outcome, .. } => {
                self.allowed
                    .entry(action)
                    .and_modify(|recorded| recorded.step.failed = outcome != Outcome::Succeeded);
            }
            Event::JobNamed { action, job, .. } => drop(self.jobs.insert(job, action)),
            Event::JobEnded { job, state, .. } => {
                if let Some(recorded) =
                    self.jobs.get(&job).and_then(|action| self.allowed.get_mut(action))
                {
                    (recorded.step.failed, recorded.step.concurrent) =
                        (state != JobState::Succeeded, true);
                }
            }
            Event::Traced { action, mut trace } => {
                self.environment = trace.environment.take().or(self.environment.take());
                if let Some(recorded) = self.allowed.get_mut(&action) {
                    trace.environment = self.environment.clone().filter(|_| recorded.runs_code());
                    recorded.trace = trace;
                }
            }
            _ => {}
        }
    }
}

impl Recorded {
    fn new(step: Step, call: Option<Call>, basis: Option<Basis>) -> Self {
        Self { step, call, basis, trace: Trace::default(), undone: Vec::new(), is_repair: false }
    }

    fn take_back(&mut self, Undone { count, paths }: &Undone) {
        // A large undo names only its first files.
        let is_undone = |path: &&String| *count > paths.len() || paths.contains(path);
        let written = self.trace.written.iter().map(|file| &file.path);
        self.undone = written.filter(is_undone).cloned().collect();
    }

    pub(super) fn runs_code(&self) -> bool {
        !self.is_repair
            && self
                .call
                .as_ref()
                .is_none_or(|call| call.runs_code() || !matches!(call, Call::File(_)))
    }
}

/// A released output, as the record has it.
pub(super) struct Release {
    /// The run that made it, last, and before that those whose kept datasets it needed.
    pub stages: Vec<(Earlier, Recorded)>,
    pub actor: Actor,
    pub grounds: Option<heartwood_protocol::Grounds>,
}

/// Of the output that has this digest.
pub(super) fn release(
    project: &Project,
    actions: &[Recorded],
    wanted: &Digest,
) -> Result<Option<Release>> {
    let (mut runs, mut found) = (Vec::<(Earlier, Recorded)>::new(), None);
    Store::project(project).events(|stamped| match stamped.event {
        ProjectEvent::DataRunStarted { run, command, actor, action, needs, keeps, source } => {
            let title = source.as_ref().map_or("Run on the real data".to_owned(), |source| {
                crate::query::title(source, &keeps.concat())
            });
            let earlier = Earlier { run, command: command.clone(), needs, keeps, source };
            let own = actor.map(|actor| {
                let step = step(title, Some(command), Decider::Person(actor), true);
                Recorded::new(Step { at: stamped.occurred_at, ..step }, None, None)
            });
            let is_it = |recorded: &&Recorded| {
                recorded.step.session_id.clone().zip(recorded.step.action) == action
            };
            // Its session may have been deleted.
            runs.extend(
                own.or_else(|| actions.iter().find(is_it).cloned()).map(|it| (earlier, it)),
            );
        }
        ProjectEvent::DataRunTraced { run, trace } => {
            if let Some((_, recorded)) = runs.iter_mut().rfind(|(it, _)| it.run == run) {
                (recorded.trace, recorded.step.concurrent) = (trace, false);
            }
        }
        ProjectEvent::OutputReleased { run, sha256, actor, grounds, .. } if sha256 == *wanted => {
            found = Some((run, actor, grounds));
        }
        _ => {}
    })?;
    let Some((run, actor, grounds)) = found else { return Ok(None) };
    let (mut needed, mut stages) = (vec![run], Vec::new());
    for (stage, recorded) in runs.into_iter().rev() {
        if needed.contains(&stage.run) {
            needed.extend(stage.needs.iter().map(|(_, run)| run.clone()));
            stages.insert(0, (stage, recorded));
        }
    }
    let has_own = stages.last().is_some_and(|(last, _)| last.run == needed[0]);
    Ok(has_own.then_some(Release { stages, actor, grounds }))
}

fn step(title: String, command: Option<String>, approver: Decider, proven: bool) -> Step {
    Step {
        session_id: None,
        action: None,
        request: None,
        at: String::new(),
        title,
        command,
        approver,
        proven,
        code: Vec::new(),
        inputs: Vec::new(),
        incomplete: false,
        failed: false,
        concurrent: false,
        undone: false,
        controlled_data: Default::default(),
        environment: None,
    }
}
