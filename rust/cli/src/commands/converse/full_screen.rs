//! The conversation on the whole screen, beside the files, the changes and the plan.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use heartwood_client::Responses;
use heartwood_protocol::methods::GetTranscript;
use heartwood_protocol::wire::Update;
use heartwood_protocol::{EntryKind, Exit, Result, Status};
use signal_hook::consts::{SIGHUP, SIGTERM};
use signal_hook::iterator::Signals;

use super::dialogue::{Dialogue, is_exit};
use crate::commands::{Context, changes};
use crate::terminal::screen::{Console, Event, Intent, Screen, Tab};
use crate::terminal::{self, Surface, Transcript, render};

enum Input {
    Terminal(Event, Instant),
    Intent(Intent),
    Update(Result<Update>),
    Report(Result<String>),
}

pub(super) fn run(
    context: &Context,
    mut console: Console,
    model: &str,
    banner: &str,
    mut updates: Responses,
) -> Result<Exit> {
    let mut screen = Screen::new(context.project.root(), model, console.width());
    if let Some(Update::Position { next }) = updates.next().transpose()? {
        screen.print(&past(context, next)?);
    }
    screen.print(banner);
    let (sender, inputs) = mpsc::channel();
    listen(updates, sender.clone());
    let reporter = Arc::new(move |report| drop(sender.send(Input::Report(report))));
    let mut dialogue = Dialogue::new(context, screen, true, reporter);
    let mut is_stale = false;
    let exit = loop {
        // A burst of keys or of text is drawn once.
        let input = match inputs.try_recv() {
            Ok(input) => input,
            Err(_) => {
                if std::mem::take(&mut is_stale) {
                    refresh(context, &mut dialogue);
                }
                let drawn = console.draw(|frame| dialogue.surface.draw(frame, &dialogue.view));
                drawn.ok().and_then(|()| inputs.recv().ok()).unwrap_or(Input::Intent(Intent::Leave))
            }
        };
        let intent = match input {
            Input::Terminal(event, at) => dialogue.surface.take(event, at),
            Input::Intent(intent) => Some(intent),
            Input::Report(report) => {
                dialogue.report(report);
                None
            }
            Input::Update(update) => {
                let update = match update {
                    Ok(update) => update,
                    Err(error) => break Err(error),
                };
                is_stale |= matches!(update, Update::Entry { .. } | Update::View { .. });
                dialogue.update(update);
                None
            }
        };
        match intent {
            None => {}
            Some(Intent::Refresh) => is_stale = true,
            Some(Intent::Send(line, _)) if is_exit(&line) => break Ok(Exit::Done),
            Some(Intent::Send(line, began)) => {
                let is_taken = dialogue.has_view && dialogue.line(line.trim(), began);
                if !is_taken {
                    dialogue.surface.give_back(line);
                }
            }
            Some(Intent::Interrupt) if dialogue.view.status == Status::Running => dialogue.pause(),
            Some(Intent::Interrupt) if !dialogue.surface.take_draft().is_empty() => {}
            Some(Intent::Interrupt) => break Ok(Exit::Interrupted),
            Some(Intent::Leave) => break Ok(Exit::Done),
        }
    };
    drop(console);
    let draft = dialogue.surface.take_draft();
    if !draft.is_empty() {
        terminal::print(&format!("This was not sent:\n  {}\n", render::indented(&draft)));
    }
    exit.inspect(|_| terminal::print(dialogue.farewell().trim_start()))
}

fn listen(updates: Responses, sender: mpsc::Sender<Input>) {
    let [interrupts, endings, closing, keys] = [(); 4].map(|()| sender.clone());
    terminal::on_interrupt(move || drop(interrupts.send(Input::Intent(Intent::Interrupt))));
    // These would otherwise end the process with the screen still taken.
    if let Ok(mut signals) = Signals::new([SIGHUP, SIGTERM]) {
        thread::spawn(move || {
            signals.forever().try_for_each(|_| endings.send(Input::Intent(Intent::Leave)).ok())
        });
    }
    thread::spawn(move || {
        Console::wait_until_closed();
        closing.send(Input::Intent(Intent::Leave)).ok()
    });
    thread::spawn(move || {
        let events = Console::events().map(|event| Input::Terminal(event, Instant::now()));
        events.chain([Input::Intent(Intent::Leave)]).try_for_each(|input| keys.send(input).ok())
    });
    thread::spawn(move || updates.map(Input::Update).try_for_each(|input| sender.send(input).ok()));
}

/// The last page of what happened before the record numbered `next`.
fn past(context: &Context, next: u64) -> Result<String> {
    let history = context
        .client
        .call(GetTranscript { session: context.session.clone(), before: Some(next) })?;
    let (mut transcript, mut entries) = (Transcript::brief(), history.entries);
    // A set that still waits is shown after the banner.
    entries.pop_if(|last| matches!(last.kind, EntryKind::Proposal { .. }));
    let earlier =
        history.earlier.map(|_| "`heartwood replay` shows what came before.\n".to_owned());
    Ok(earlier.into_iter().chain(entries.iter().map(|entry| transcript.entry(entry))).collect())
}

fn refresh(context: &Context, dialogue: &mut Dialogue<Screen>) {
    let screen = &mut dialogue.surface;
    let text = match screen.tab() {
        Tab::Conversation => return,
        Tab::Files => return screen.reread_files(),
        Tab::Changes => changes::listing(context),
        Tab::Plan if dialogue.view.plan.is_empty() => {
            Ok("The agent makes a plan for work of many steps. It has none now.\n".to_owned())
        }
        Tab::Plan => Ok(render::plan(&dialogue.view.plan)),
    };
    screen.show_aside(&text.unwrap_or_else(|error| render::diagnostic(&error, true)));
}
