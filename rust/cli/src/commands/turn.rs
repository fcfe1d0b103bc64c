//! One command to a session, followed until the session rests.

use heartwood_project::records;
use heartwood_protocol::wire::{Request, Response};
use heartwood_protocol::{Code, Command, CommandId, Exit, Happening, Result, Status, View};

use super::Context;
use crate::terminal::{self, Transcript, render};

impl Context {
    pub(super) fn view(&self) -> Result<View> {
        match self
            .client
            .request(&Request::View { session: self.session.clone() })?
            .next()
            .transpose()?
        {
            Some(Response::View { view }) => Ok(*view),
            _ => Err(no_answer()),
        }
    }

    pub(super) fn command(&self, command: Command, follow: bool) -> Result<Request> {
        let id = self
            .global
            .command_id
            .as_deref()
            .map_or_else(|| Ok(CommandId::random()), str::parse)?;
        Ok(Request::Command { session: self.session.clone(), id, command, follow })
    }
}

pub(super) fn send(context: &Context, command: Command) -> Result<Exit> {
    // A slip in the settings must not keep anyone from stopping the agent.
    if !matches!(command, Command::Pause { .. }) {
        context.project.settings()?;
    }
    if context.global.session_id.is_some()
        && !matches!(command, Command::Prompt { .. } | Command::Consult { .. })
    {
        records::existing(&context.project, &context.session)?;
    }
    pause_on_interrupt(context);
    let mut transcript = Transcript::brief();
    let mut view = None;
    for response in context.client.request(&context.command(command, true)?)? {
        match response.inspect_err(|_| context.output.text(&transcript.end_line()))? {
            Response::Text { offset, text } => context.output.text(&transcript.text(offset, &text)),
            // These are part of the view that follows.
            Response::Entry { entry } if is_restated(&entry.happening) => {
                context.output.text(&transcript.end_line())
            }
            Response::Entry { entry } => context.output.text(&transcript.entry(&entry)),
            Response::Local { status } => context.output.text(&transcript.stage(&status.runtime)),
            Response::View { view: resting } => view = Some(resting),
            _ => {}
        }
    }
    let view = view.ok_or_else(no_answer)?;
    show(context, &view, !transcript.has_reply());
    Ok(if view.status == Status::Failed { Exit::Failed } else { Exit::Done })
}

pub(super) fn status(context: &Context) -> Result<Exit> {
    context.project.settings()?;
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

pub(super) fn is_restated(happening: &Happening) -> bool {
    matches!(
        happening,
        Happening::Proposal { .. } | Happening::Paused { .. } | Happening::Failure { .. }
    )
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
    let command = Command::Pause { now: false };
    let pause = Request::Command {
        session: context.session.clone(),
        id: CommandId::random(),
        command,
        follow: false,
    };
    terminal::exit_on_second_interrupt();
    terminal::on_interrupt(move || {
        output.interrupt(|| match client.order(&pause) {
            Ok(()) => Code::Interrupted.says(
                "interrupted: the agent is paused, though an action that had started will finish",
                "run `heartwood resume` to go on, or `heartwood pause --now` to end that action").in_session(&session),
            Err(error) => Code::Interrupted
                .says(format!("interrupted, but the pause failed: {}", error.message), error.hint),
        })
    });
}

pub(super) fn no_answer() -> heartwood_protocol::Diagnostic {
    Code::ServiceGone
        .says("the project service gave no answer", "run `heartwood stop`, then try again")
}
