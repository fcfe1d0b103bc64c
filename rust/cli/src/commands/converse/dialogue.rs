//! What a typed line means, and what is shown of the session, on either surface.

use std::sync::Arc;
use std::time::Instant;

use heartwood_present as present;
use heartwood_present::changes::BLOCKED;
use heartwood_protocol::data::Proposer;
use heartwood_protocol::methods::{
    ExplainFile, ListData, ListSkills, ReproduceFile, ReviewRun, SendCommand,
};
use heartwood_protocol::visibility::HeldKind;
use heartwood_protocol::wire::Update;
use heartwood_protocol::{
    Code, Command, EntryKind, Result, SetId, Specialist, Status, UndoPlan, Verdict, View,
};

use super::question::{Question, Step};
use crate::commands::{Context, changes, jobs};
use crate::terminal::{Surface, Transcript, render, render_data, render_provenance, render_skills};

const HELP: &str = "
Type what you would like done. While the agent works, what you type guides it.
  /pause    stop the model and start no further action (also Ctrl-C; twice ends a running action)
  /resume   go on after a pause or a failure
  /status   show where the session stands
  /data     show what the model can see, and decide about held files
  /release  review the latest run on the real data; `/release cms` picks another rule
  /changes  show what the actions changed
  /undo     put files back as they were before the last set of actions
  /why      `/why FILE` shows where a file came from; `/reproduce FILE` makes it again in a copy
  /jobs     list long jobs; also `/jobs log JOB` and `/jobs cancel JOB`
  /skills   list the Skills that the agent can load
  /consult  list the specialists; `/consult statistics QUESTION` asks one
  /exit     leave (also Ctrl-D); the session is kept, and any work goes on
";

/// Takes what a slow command has to say, on any thread, to [`Dialogue::report`].
pub(super) type Reporter = Arc<dyn Fn(Result<String>) + Send + Sync>;

pub(super) struct Dialogue<'a, S> {
    context: &'a Context,
    pub surface: S,
    pub view: View,
    pub has_view: bool,
    transcript: Transcript,
    /// When the waiting set was put on screen. Nothing typed before then can decide it.
    shown_at: Instant,
    /// When a set last stopped waiting.
    decided_at: Instant,
    /// A rejection that waits for its reason.
    rejecting: Option<SetId>,
    /// The undo that was shown last.
    undoing: Option<UndoPlan>,
    /// What Heartwood asked last, until it is answered or something else is typed.
    question: Option<Question>,
    /// The groups of held files that it has asked about.
    asked: Vec<(String, HeldKind)>,
    /// The workspace's database is offered once.
    has_offered: bool,
    /// Our own message, which is on screen already.
    echo: Option<String>,
    has_asked_to_pause: bool,
    is_typed: bool,
    reporter: Reporter,
}

impl<'a, S: Surface> Dialogue<'a, S> {
    /// Until the first view comes, the session counts as running.
    pub(super) fn new(
        context: &'a Context,
        surface: S,
        is_typed: bool,
        reporter: Reporter,
    ) -> Self {
        let mut view = View::new(context.session.clone());
        view.status = Status::Running;
        Self {
            context,
            surface,
            view,
            has_view: false,
            transcript: Transcript::brief(),
            shown_at: Instant::now(),
            decided_at: Instant::now(),
            rejecting: None,
            undoing: None,
            question: None,
            asked: Vec::new(),
            has_offered: false,
            echo: None,
            has_asked_to_pause: false,
            is_typed,
            reporter,
        }
    }

    pub(super) fn update(&mut self, update: Update) {
        let is_first = !self.has_view;
        match update {
            Update::Text { offset, text } => {
                self.surface.print(&self.transcript.text(offset, &text))
            }
            Update::Entry { entry } => match &entry.kind {
                EntryKind::Message { text } if self.echo.take_if(|echo| echo == text).is_some() => {
                }
                EntryKind::Undo { .. } if self.view.status != Status::Running => {}
                kind if present::transcript::is_restated(kind) => {
                    self.surface.print(&self.transcript.end_line())
                }
                EntryKind::JobEnded { quarantined: false, .. }
                    if self.view.status != Status::Running =>
                {
                    let text = self.transcript.entry(&entry);
                    self.say(&text)
                }
                _ => self.surface.print(&self.transcript.entry(&entry)),
            },
            Update::Local { status } if self.view.status == Status::Running => {
                self.surface.print(&self.transcript.stage(&status.runtime))
            }
            // Only the name, the plan or the jobs have changed.
            Update::View { view }
                if !is_first
                    && (view.status, &view.quarantined)
                        == (self.view.status, &self.view.quarantined) =>
            {
                self.view = *view
            }
            Update::View { view } => {
                if self.view.pending.is_some() {
                    self.decided_at = Instant::now();
                }
                (self.view, self.has_view) = (*view, true);
                (self.rejecting, self.question, self.has_asked_to_pause) = (None, None, false);

                if is_first || self.view.status != Status::Running {
                    self.show_standing();
                }
            }
            _ => {}
        }
    }

    /// False if it was a message, and has not been sent.
    pub(super) fn line(&mut self, line: &str, typed_at: Instant) -> bool {
        if !S::ECHOES {
            let gap = if is_slash_word(line) { "\n" } else { "" };
            self.surface.print(&(self.transcript.end_line() + gap));
        }
        let pending = self.view.pending.as_ref().map(|pending| pending.id.clone());
        let (word, rest) = line
            .split_once(char::is_whitespace)
            .map_or((line, ""), |(word, rest)| (word, rest.trim()));
        let is_timely = pending.is_none() && !(self.is_typed && typed_at < self.shown_at);
        let asked = self.question.as_mut().filter(|_| is_timely);
        if let Some(step) = asked.and_then(|question| question.answer(self.context, line)) {
            self.take(step);
            return true;
        }
        match (line, pending) {
            _ if is_timely && self.question.is_some() && line.chars().count() == 1 => self.say(
                "That is not one of the answers above. Type one, or a message for the agent.\n",
            ),
            ("/data", _) => {
                let data = self.context.client.call(ListData {});
                self.surface.print(&data.as_ref().map(render_data::list).unwrap_or_default());
                self.take(data.map(|data| Question::about_held(&data)))
            }
            _ if word == "/release" => {
                let rule = (!rest.is_empty()).then(|| rest.parse()).transpose();
                self.take(rule.and_then(|rule| {
                    Question::about_run(self.context, ReviewRun { rule, ..ReviewRun::default() })
                }))
            }
            ("/help", _) => self.say(&format!("{HELP}{}", S::HELP)),
            ("/status", _) => {
                self.surface.print(&(render::jobs(&self.view) + &render::plan(&self.view.plan)));
                self.show_standing()
            }
            ("/changes", _) => self.report(changes::listing(self.context)),
            ("/skills", _) => {
                let skills = self.context.client.call(ListSkills {});
                self.report(skills.map(|skills| render_skills::list(&skills)))
            }
            _ if word == "/consult" => self.consult(rest),
            _ if word == "/jobs" => self.report(jobs::typed(self.context, rest)),
            ("/why" | "/reproduce", _) => {
                self.say(&format!("Name the file: {word} results/figure.png\n"))
            }
            _ if word == "/why" => {
                let found = self.context.client.call(ExplainFile { path: rest.to_owned() });
                self.report(found.map(|found| render_provenance::why(&found)))
            }
            _ if word == "/reproduce" => self.reproduce(rest.to_owned()),
            ("/undo", _) if self.view.status == Status::Running => {
                self.say("Pause the agent first.\n")
            }
            ("/undo", _) => match changes::plan(self.context) {
                Ok(plan) => {
                    let next = match plan.is_blocked() {
                        true => format!("\n{BLOCKED} Type /undo yes to keep them.\n"),
                        false => "\nType /undo yes to do this.\n".to_owned(),
                    };
                    self.say(&(changes::describe(&plan) + &next));
                    self.undoing = Some(plan);
                }
                Err(error) => self.report(Err(error)),
            },
            ("/undo yes", _) => match self.undoing.take() {
                Some(plan) => {
                    // Edits are skipped only if some were shown as left alone.
                    let (skips, passes) = (plan.has_edited(), plan.is_blocked());
                    self.report(changes::carry_out(self.context, &plan, skips, passes));
                }
                None => self.say("Type /undo first, to see what it would do.\n"),
            },
            ("/pause", _) if self.view.status == Status::Running => self.pause(),
            ("/resume", _)
                if matches!(self.view.status, Status::Paused | Status::Failed)
                    || self.has_asked_to_pause =>
            {
                self.send(Command::Resume);
            }
            ("/pause" | "/resume", _) => self.say("There is nothing to pause or resume.\n"),
            (_, Some(_)) if self.is_typed && typed_at < self.shown_at => {
                self.say(
                    "Nothing was sent: you began typing that before these actions were shown.\n",
                );
                return matches!(decision(line), Some((Verdict::Allowed, _)));
            }
            (_, Some(set)) => return self.decide(line, set),
            (_, None)
                if self.is_typed && typed_at < self.decided_at && decision(line).is_some() =>
            {
                self.say("Nothing was sent: those actions were decided elsewhere.\n")
            }
            ("", None) => self.say(""),
            (_, None) if is_slash_word(line) => {
                self.say("There is no such command; /help lists them.\n")
            }
            (_, None) => {
                self.echo = S::ECHOES.then(|| line.to_owned());
                if self.view.status == Status::Running {
                    self.surface.print("(The agent reads this after its current step.)\n");
                }
                return self.send(Command::Prompt { text: line.to_owned() });
            }
        }
        true
    }

    fn decide(&mut self, line: &str, set: SetId) -> bool {
        if let Some(set) = self.rejecting.take() {
            return self.send(Command::Reject { set: Some(set), reason: Some(line.to_owned()) });
        }
        match decision(line) {
            Some((Verdict::Allowed, _)) if !self.surface.confirm_review_was_shown() => {}
            Some((Verdict::Allowed, _)) => {
                self.send(Command::Allow { set: Some(set) });
            }
            Some((Verdict::Rejected, "")) => {
                self.rejecting = Some(set);
                self.say("");
            }
            Some((Verdict::Rejected, reason)) => {
                return self
                    .send(Command::Reject { set: Some(set), reason: Some(reason.to_owned()) });
            }
            None => {
                self.say("Nothing was sent. Type a to allow these actions, or r to reject them and say why.\n");
                return false;
            }
        }
        true
    }

    /// Shows a step of Heartwood's own questions. After a failure the last one stands.
    fn take(&mut self, step: Result<Step>) {
        let Step { text, question, decided } = match step {
            Ok(step) => step,
            Err(error) => return self.report(Err(error)),
        };
        (self.question, self.shown_at) = (question, Instant::now());
        let is_ours = |by: Proposer| {
            by.session_id == self.view.session_id && self.view.quarantined.contains(&by.action)
        };
        if decided.is_some_and(is_ours) {
            // Its next view says whether it goes on.
            self.view.status = Status::Running;
        }
        self.say(&text)
    }

    /// What there is to ask a person now that the agent rests.
    fn what_to_ask(&mut self) -> Result<Step> {
        if !self.is_typed || self.view.status != Status::Idle {
            return Ok(Step::default());
        } else if let Some(&action) = self.view.quarantined.last() {
            let proposed = Some(Proposer { session_id: self.view.session_id.clone(), action });
            match Question::about_run(self.context, ReviewRun { proposed, ..ReviewRun::default() })
            {
                // It has been discarded.
                Err(error) if error.code == Code::NoSuchData => {}
                asked => return asked,
            }
        }
        let data = self.context.client.call(ListData {})?;
        if !std::mem::replace(&mut self.has_offered, true) && data.datasets.is_empty() {
            self.surface
                .print(&data.offered_source.iter().map(render_data::offer).collect::<String>());
        }
        let groups = data.unanswered().map(|group| (group.folder.clone(), group.kind));
        let new: Vec<_> = groups.filter(|group| !self.asked.contains(group)).collect();
        let step = if new.is_empty() { Step::default() } else { Question::about_held(&data) };
        self.asked.extend(new);
        Ok(step)
    }

    /// A person can go on meanwhile. A script waits, since it may end with this line.
    fn reproduce(&mut self, file: String) {
        let (client, reporter) = (self.context.client.clone(), Arc::clone(&self.reporter));
        match client.call(ExplainFile { path: file.clone() }) {
            Ok(found) => self.surface.print(&render_provenance::about_to_run(&found)),
            Err(error) => return self.report(Err(error)),
        }
        let work = move || {
            client
                .call(ReproduceFile { path: file })
                .map(|found| render_provenance::reproduction(&found))
        };
        match self.is_typed {
            true => drop(std::thread::spawn(move || reporter(work()))),
            false => self.report(work()),
        }
    }

    fn consult(&mut self, words: &str) {
        match words
            .split_once(char::is_whitespace)
            .and_then(|(name, question)| Some((Specialist::named(name)?, question.to_owned())))
        {
            Some((specialist, question)) => {
                self.send(Command::Consult { specialist, question });
            }
            None => self.say(
                &(render_skills::specialists()
                    + "To ask one, type /consult statistics Is this test right?\n"),
            ),
        }
    }

    pub(super) fn pause(&mut self) {
        let now = std::mem::replace(&mut self.has_asked_to_pause, true);
        if !now && self.transcript.is_acting() {
            self.surface.print(
                "\nPausing when this action has finished. Press Ctrl-C again to end it now.\n",
            );
        }
        self.send(Command::Pause { now });
    }

    fn send(&mut self, command: Command) -> bool {
        self.has_asked_to_pause &= matches!(command, Command::Pause { .. });
        let sent = self.context.client.call(SendCommand::new(&self.view.session_id, command));
        match &sent {
            Ok(()) => {
                (self.view.status, self.view.pending, self.question) = (Status::Running, None, None)
            }
            Err(error) => self.report(Err(error.clone())),
        }
        sent.is_ok()
    }

    pub(super) fn report(&mut self, done: Result<String>) {
        let text = done.inspect_err(|error| self.surface.complain(error, true));
        self.say(&text.unwrap_or_default());
    }

    fn show_standing(&mut self) {
        self.surface.print(&self.transcript.end_line());
        self.surface.show_standing(&self.view);
        if let Some(error) = &self.view.error {
            let hint = present::hint::in_conversation(error, &self.view.session_id);
            self.surface.complain(
                &error.code.says(&error.message, hint),
                self.view.status == Status::Failed,
            );
        }
        self.shown_at = Instant::now();
        let step = self.what_to_ask();
        self.take(step);
    }

    /// Prints `text`, and then asks for whatever the session waits for.
    fn say(&mut self, text: &str) {
        self.surface.print(text);
        self.surface.ask(self.view.status, self.rejecting.is_some());
    }

    pub(super) fn farewell(&mut self) -> String {
        let note = match self.view.status {
            Status::Running => "The agent goes on until it needs you. ",
            Status::WaitingForReview => "The actions still wait for your review. ",
            _ => "",
        };
        format!("{}\n{note}Run `heartwood` here to come back.\n", self.transcript.end_line())
    }
}

/// `/stauts`, as against a message that starts with a path.
fn is_slash_word(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|word| word.chars().all(|c| c.is_ascii_alphabetic()))
}

pub(super) fn is_exit(line: &str) -> bool {
    matches!(line.trim(), "/exit" | "/quit")
}

/// With the reason, if one follows.
fn decision(line: &str) -> Option<(Verdict, &str)> {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    match (word.trim_matches(['/', ',', ':']).to_lowercase().as_str(), rest.trim()) {
        // "Yes, but leave the file alone" is not a yes.
        ("a" | "allow" | "y" | "yes", "") => Some((Verdict::Allowed, "")),
        ("r" | "reject" | "n" | "no", reason) => Some((Verdict::Rejected, reason)),
        _ => None,
    }
}
