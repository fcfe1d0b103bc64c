//! One command to a session, followed until the session rests.

use heartwood_present as present;
use heartwood_project::records;
use heartwood_protocol::methods::{FollowCommand, GetView, SendCommand};
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Code, Command, CommandId, Exit, Result, Status, View};

use super::Context;
use crate::terminal::{self, Transcript, render};

impl Context {
    pub(super) fn view(&self) -> Result<View> {
        self.client.call(GetView { session: self.session.clone() })
    }

    pub(super) fn command(&self, command: Command) -> Result<SendCommand> {
        let id = self
            .global
            .command_id
            .as_deref()
            .map_or_else(|| Ok(CommandId::random()), str::parse)?;
        Ok(SendCommand { session: self.session.clone(), id, command })
    }
}

pub(super) fn send(context: &Context, command: Command) -> Result<Exit> {
    // A slip in the settings must not keep anyone from stopping the agent.
    if !matches!(command, Command::Pause { .. }) {
        context.require_settings()?;
    }
    if context.global.session_id.is_some()
        && !matches!(command, Command::Prompt { .. } | Command::Consult { .. })
    {
        records::existing(&context.project, &context.session)?;
    }
    pause_on_interrupt(context);
    let mut transcript = Transcript::brief();
    let view = context.client.follow(FollowCommand(context.command(command)?), |update| {
        context.output.text(&match update {
            Update::Text { offset, text } => transcript.text(offset, &text),
            // These are part of the view that follows.
            Update::Entry { entry } if present::transcript::is_restated(&entry.kind) => {
                transcript.end_line()
            }
            Update::Entry { entry } => transcript.entry(&entry),
            Update::Local { status } => transcript.stage(&status.runtime),
            _ => String::new(),
        })
    });
    let view = view.inspect_err(|_| context.output.text(&transcript.end_line()))?;
    show(context, &view, !transcript.has_reply());
    if let Some(spent) = present::usage::turn(&view).filter(|_| view.status == Status::Idle) {
        context.output.text(&format!("{spent}\n"));
    }
    Ok(if view.status == Status::Failed { Exit::Failed } else { Exit::Done })
}

pub(super) fn status(context: &Context) -> Result<Exit> {
    context.require_settings()?;
    let view = context.view()?;
    context.output.text(
        &(render::session_line(&view)
            + &format!("Actions are {}\n", render::sandbox(view.sandbox))
            + &render::usage(&view)
            + &render::jobs(&view)
            + &render::plan(&view.plan)),
    );
    show(context, &view, true);
    Ok(Exit::Done)
}

fn show(context: &Context, view: &View, with_answer: bool) {
    context.output.either(view, || {
        let answer =
            view.answer.as_deref().filter(|_| with_answer && view.status != Status::Failed);
        answer.map(render::reply).unwrap_or_default()
            + &render::standing(view)
            + &render::next_commands(view)
    });
    if let Some(error) = &view.error {
        terminal::complain(error, view.status == Status::Failed);
    }
}

fn pause_on_interrupt(context: &Context) {
    let (client, output, session) =
        (context.client.clone(), context.output, context.session.clone());
    let pause = SendCommand::new(&session, Command::Pause { now: false });
    terminal::exit_on_second_interrupt();
    terminal::on_interrupt(move || {
        output.interrupt(|| match client.call(pause.clone()) {
            Ok(()) => Code::Interrupted.says(
                "interrupted: the agent is paused, though an action that had started will finish",
                format!(
                    "run `{0} resume` to go on, or `{0} pause --now` to end that action",
                    session.command()
                ),
            ),
            Err(error) => Code::Interrupted
                .says(format!("interrupted, but the pause failed: {}", error.message), error.hint),
        })
    });
}
