//! The conversation: a line-by-line interface that follows the session as it goes.
//!
//! It only renders and forwards. Whatever another client does to the session appears here too.

use std::collections::VecDeque;

use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Instant;

use heartwood_project::{ModelSettings, Standing};
use heartwood_protocol::wire::{Request, Response};
use heartwood_protocol::{
    Code, Command, CommandId, Exit, Happening, Result, ReviewMode, SetId, Specialist, Status,
    UndoPlan, UndoStep, View,
};
use heartwood_skills::Library;

use super::{Context, changes, model_questions, runtime, setup, turn};
use crate::args::Setup;
use crate::terminal::{self, Keyboard, Transcript, render, render_skills};

const HELP: &str = "
Type what you would like done. While the agent works, what you type guides it.
  /pause    stop the model and start no further action (also Ctrl-C; twice ends a running action)
  /resume   go on after a pause or a failure
  /status   show where the session stands
  /changes  show what the actions changed
  /undo     put files back as they were before the last set of actions
  /skills   list the Skills that the agent can load
  /consult  list the specialists; `/consult statistics QUESTION` asks one
  /exit     leave (also Ctrl-D); the session is kept, and any work goes on
";

const KEY_FAULTS: [Code; 3] = [Code::KeyMissing, Code::KeyMalformed, Code::ModelRefusedKey];

enum Input {
    /// With the moment when its typing began; `None` at the end of input.
    Line(Option<(String, Instant)>),
    Interrupt,
    Update(Result<Response>),
}

struct Conversation<'a> {
    context: &'a Context,
    view: View,
    transcript: Transcript,
    /// When the waiting set was put on screen. Nothing typed before then can decide it.
    shown_at: Instant,
    /// A rejection that waits for its reason.
    rejecting: Option<SetId>,
    /// The undo that was shown last.
    undoing: Option<UndoPlan>,
    /// Our own message, which is on screen already.
    echo: Option<String>,
    has_asked_to_pause: bool,
    is_typed: bool,
}

pub(super) fn run(context: &mut Context) -> Result<Exit> {
    let is_ready = matches!(context.project.standing()?, Standing::Confirmed(settings) if settings.model.is_some());
    if !is_ready {
        setup::guide(context, Setup::default(), false)?;
    }
    // The session can still be read and reviewed without its model.
    if context.project.settings()?.require_local_model().is_ok() {
        runtime::prepare(context, !is_ready)
            .err()
            .iter()
            .for_each(|error| terminal::complain(error, false));
    }
    let settings = context.project.settings()?;
    let model = settings.require_model()?;
    if is_ready && !model.is_local() {
        see_to_key(context, model)?;
    }
    let updates = context.client.request(&Request::Watch { session: context.session.clone() })?;
    let warning = context.project.durability_warning().filter(|_| is_ready);
    let sandbox = context.client.describe()?.sandbox;
    // The service has it now. Sending it again would undo `models forget`.
    context.client.handover.drop_entered_key();
    let review = if sandbox.is_proven() {
        context.project.terms()?.review
    } else {
        ReviewMode::AskEveryTime
    };
    let register = context.project.register()?;
    let data =
        render::controlled_data(&register, context.project.is_approved(&register, Some(model))?);
    context.output.text(&render::banner(
        context.project.root(),
        model,
        &context.session,
        (sandbox.tier, review),
        data,
        warning,
    ));

    let (sender, inputs) = mpsc::channel();
    let (interrupts, lines) = (sender.clone(), sender.clone());
    terminal::on_interrupt(move || drop(interrupts.send(Input::Interrupt)));
    let keyboard = Keyboard::take();
    let is_typed = keyboard.is_some();
    thread::spawn(move || read_lines(&lines, is_typed));
    thread::spawn(move || {
        let updates = updates.filter(|update| !matches!(update, Ok(Response::Position { .. })));
        updates.map(Input::Update).try_for_each(|update| sender.send(update).ok())
    });

    // Until the first view comes, the session counts as running, and piped lines wait.
    let mut view = View::new(context.session.clone());
    view.status = Status::Running;
    let mut conversation = Conversation {
        context,
        view,
        transcript: Transcript::brief(),
        shown_at: Instant::now(),
        rejecting: None,
        undoing: None,
        echo: None,
        has_asked_to_pause: false,
        is_typed,
    };
    let (mut lines, mut is_first) = (VecDeque::new(), true);
    for input in inputs {
        match input {
            Input::Line(line) => lines.push_back(line),
            Input::Update(update) => conversation.update(update?, std::mem::take(&mut is_first)),
            Input::Interrupt if conversation.view.status == Status::Running => conversation.pause(),
            Input::Interrupt => return Ok(conversation.leave(Exit::Interrupted)),
        }
        // A script's next line is meant for the next prompt; a person's is meant for now.
        while !is_first && (conversation.is_typed || conversation.view.status != Status::Running) {
            match lines.pop_front() {
                None => break,
                Some(Some((line, at))) if !matches!(line.trim(), "/exit" | "/quit") => {
                    conversation.line(line.trim(), at)
                }
                Some(_) => return Ok(conversation.leave(Exit::Done)),
            }
        }
    }
    Ok(Exit::Done)
}

/// A typed key is forgotten with the service. A model on this computer seldom needs one, so it
/// is asked for only once it has been missed.
fn see_to_key(context: &mut Context, model: &ModelSettings) -> Result<()> {
    let grant = context.project.grant(model.service())?;
    if context.view()?.error.is_some_and(|error| KEY_FAULTS.contains(&error.code))
        && !grant.supply.has_key()
    {
        model_questions::enter_key(context, &grant);
    } else if !model.base_url.is_loopback() || model.source.address().is_some() {
        model_questions::ask_key(context, &grant, context.client.describe()?.held_key);
    }
    Ok(())
}

fn read_lines(sender: &Sender<Input>, is_typed: bool) {
    loop {
        let line = match is_typed {
            true => terminal::read_message(),
            false => terminal::read_line().map(|line| (line, Instant::now())),
        };
        let is_last = line.is_none();
        if sender.send(Input::Line(line)).is_err() || is_last {
            return;
        }
    }
}

impl Conversation<'_> {
    fn update(&mut self, update: Response, is_first: bool) {
        match update {
            Response::Text { offset, text } => {
                terminal::print(&self.transcript.text(offset, &text))
            }
            Response::Entry { entry } => match &entry.happening {
                Happening::Message { text } if self.echo.take_if(|echo| echo == text).is_some() => {
                }
                Happening::Undo { .. } if self.view.status != Status::Running => {}
                happening if turn::is_restated(happening) => {
                    terminal::print(&self.transcript.end_line())
                }
                _ => terminal::print(&self.transcript.entry(&entry)),
            },
            Response::Local { status } if self.view.status == Status::Running => {
                terminal::print(&self.transcript.stage(&status.runtime))
            }
            // Only the name or the plan has changed.
            Response::View { view } if !is_first && view.status == self.view.status => {
                self.view = *view
            }
            Response::View { view } => {
                self.view = *view;
                (self.rejecting, self.has_asked_to_pause) = (None, false);
                if is_first {
                    terminal::print(
                        &self.view.answer.as_deref().map(render::reply).unwrap_or_default(),
                    );
                }
                if is_first || self.view.status != Status::Running {
                    self.show_standing();
                }
            }
            _ => {}
        }
    }

    fn line(&mut self, line: &str, typed_at: Instant) {
        if !self.is_typed {
            terminal::print(&render::echo(line));
        }
        let pending = self.view.pending.as_ref().map(|pending| pending.id.clone());
        match (line, pending) {
            ("/help", _) => self.say(HELP),
            ("/status", _) => {
                terminal::print(&render::plan(&self.view.plan));
                self.show_standing()
            }
            ("/changes", _) => self.report(changes::list(self.context, None)),
            ("/skills", _) => match Library(&self.context.project).list() {
                Ok(skills) => self.say(&render_skills::list(&skills)),
                Err(error) => self.report(Err(error)),
            },
            _ if line.split_whitespace().next() == Some("/consult") => self.consult(line),
            ("/undo", _) if self.view.status == Status::Running => {
                self.say("Pause the agent first.\n")
            }
            ("/undo", _) => match changes::plan(self.context) {
                Ok(plan) => {
                    self.undoing = Some(plan);
                    self.say("\nType /undo yes to do this.\n");
                }
                Err(error) => self.report(Err(error)),
            },
            ("/undo yes", _) => match self.undoing.take() {
                Some(plan) => {
                    // Edits are skipped only if some were shown as left alone.
                    let skips = plan.files.iter().any(|item| item.step == UndoStep::Edited);
                    self.report(changes::carry_out(self.context, &plan, skips));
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
            }
            (_, Some(set)) => self.decide(line, set),
            ("", None) => self.say(""),
            (_, None) if is_slash_word(line) => {
                self.say("There is no such command; /help lists them.\n")
            }
            (_, None) => {
                self.echo = Some(line.to_owned());
                if self.view.status == Status::Running {
                    terminal::print("(The agent reads this after its current step.)\n");
                }
                self.send(Command::Prompt { text: line.to_owned() });
            }
        }
    }

    fn decide(&mut self, line: &str, set: SetId) {
        if let Some(set) = self.rejecting.take() {
            return self.send(Command::Reject { set: Some(set), reason: Some(line.to_owned()) });
        }
        let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (word.trim_matches(['/', ',', ':']).to_lowercase().as_str(), rest.trim()) {
            // "Yes, but leave the file alone" is not a yes.
            ("a" | "allow" | "y" | "yes", "") => self.send(Command::Allow { set: Some(set) }),
            ("r" | "reject" | "n" | "no", "") => {
                self.rejecting = Some(set);
                self.say("");
            }
            ("r" | "reject" | "n" | "no", reason) => {
                self.send(Command::Reject { set: Some(set), reason: Some(reason.to_owned()) });
            }
            _ => self.say("Nothing was sent. Type a to allow these actions, or r to reject them and say why.\n"),
        }
    }

    fn consult(&mut self, line: &str) {
        let words = line.trim_start_matches("/consult").trim().split_once(char::is_whitespace);
        match words
            .and_then(|(name, question)| Some((Specialist::named(name)?, question.to_owned())))
        {
            Some((specialist, question)) => self.send(Command::Consult { specialist, question }),
            None => self.say(
                &(render_skills::specialists()
                    + "To ask one, type /consult statistics Is this test right?\n"),
            ),
        }
    }

    fn pause(&mut self) {
        let now = std::mem::replace(&mut self.has_asked_to_pause, true);
        if !now && self.transcript.is_acting() {
            terminal::print(
                "\nPausing when this action has finished. Press Ctrl-C again to end it now.\n",
            );
        }
        self.send(Command::Pause { now });
    }

    fn send(&mut self, command: Command) {
        self.has_asked_to_pause &= matches!(command, Command::Pause { .. });
        let request = Request::Command {
            session: self.view.session_id.clone(),
            id: CommandId::random(),
            command,
            follow: false,
        };
        match self.context.client.order(&request) {
            Ok(()) => (self.view.status, self.view.pending) = (Status::Running, None),
            Err(error) => {
                terminal::complain(&error, true);
                self.say("");
            }
        }
    }

    fn report(&self, done: Result<Exit>) {
        done.err().iter().for_each(|error| terminal::complain(error, true));
        self.say("");
    }

    fn show_standing(&mut self) {
        terminal::print(&(self.transcript.end_line() + &render::standing(&self.view)));
        if let Some(error) = &self.view.error {
            let hint = match error.code {
                code if KEY_FAULTS.contains(&code) => {
                    "type /exit, run `heartwood` again with a working key, then type /resume"
                        .to_owned()
                }
                _ => error.hint.replace(
                    &format!("run `{} resume`", self.view.session_id.command()),
                    "type /resume",
                ),
            };
            terminal::complain(
                &error.code.says(&error.message, hint),
                self.view.status == Status::Failed,
            );
        }
        self.shown_at = Instant::now();
        self.say("");
    }

    /// Prints `text`, and then asks for whatever the session waits for.
    fn say(&self, text: &str) {
        terminal::print(
            &(text.to_owned() + &render::question(self.view.status, self.rejecting.is_some())),
        );
    }

    fn leave(&mut self, exit: Exit) -> Exit {
        let note = match self.view.status {
            Status::Running => "The agent goes on until it needs you. ",
            Status::WaitingForReview => "The actions still wait for your review. ",
            _ => "",
        };
        terminal::print(&format!(
            "{}\n{note}Run `heartwood` here to come back.\n",
            self.transcript.end_line()
        ));
        exit
    }
}

/// `/stauts`, as against a message that starts with a path.
fn is_slash_word(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|word| word.chars().all(|c| c.is_ascii_alphabetic()))
}
