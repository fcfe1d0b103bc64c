//! The conversation line by line, for pipes, screen readers and simple terminals.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Instant;

use heartwood_client::Responses;
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Exit, Result, Status};

use super::dialogue::{Dialogue, is_exit};
use crate::commands::Context;
use crate::terminal::{self, Keyboard, Lines, render};

enum Input {
    /// With the moment when its typing began; `None` at the end of input.
    Line(Option<(String, Instant)>),
    Interrupt,
    Update(Result<Update>),
    Report(Result<String>),
}

pub(super) fn run(context: &Context, banner: &str, updates: Responses) -> Result<Exit> {
    terminal::print(banner);
    let (sender, inputs) = mpsc::channel();
    let [interrupts, lines, reports] = [(); 3].map(|()| sender.clone());
    let reporter = Arc::new(move |report| drop(reports.send(Input::Report(report))));
    terminal::on_interrupt(move || drop(interrupts.send(Input::Interrupt)));
    let keyboard = Keyboard::take();
    let is_typed = keyboard.is_some();
    thread::spawn(move || read_lines(&lines, is_typed));
    thread::spawn(move || {
        let updates = updates.filter(|update| !matches!(update, Ok(Update::Position { .. })));
        updates.map(Input::Update).try_for_each(|update| sender.send(update).ok())
    });

    let (mut dialogue, mut lines) =
        (Dialogue::new(context, Lines, is_typed, reporter), VecDeque::new());
    let exit = 'talk: loop {
        match inputs.recv() {
            Ok(Input::Line(line)) => lines.push_back(line),
            Ok(Input::Update(update)) => {
                let update = update?;
                if let (Update::View { view }, false) = (&update, dialogue.has_view) {
                    terminal::print(&view.answer.as_deref().map(render::reply).unwrap_or_default());
                }
                dialogue.update(update);
            }
            Ok(Input::Report(report)) => dialogue.report(report),
            Ok(Input::Interrupt) if dialogue.view.status == Status::Running => dialogue.pause(),
            Ok(Input::Interrupt) | Err(_) => break Exit::Interrupted,
        }
        // A script's next line is meant for the next prompt; a person's is meant for now.
        while dialogue.has_view && (is_typed || dialogue.view.status != Status::Running) {
            match lines.pop_front() {
                None => break,
                Some(Some((line, at))) if !is_exit(&line) => {
                    if !is_typed {
                        terminal::print(&render::echo(line.trim()));
                    }
                    dialogue.line(line.trim(), at);
                }
                Some(_) => break 'talk Exit::Done,
            }
        }
    };
    terminal::print(&dialogue.farewell());
    Ok(exit)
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
