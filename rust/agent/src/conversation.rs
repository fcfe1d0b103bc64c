//! What the model is sent, reduced from the session's events. Every call in it has its result.

use std::borrow::Cow;
use std::collections::HashMap;

use heartwood_models::{Message, ToolCall};
use heartwood_protocol::{ActionId, Code, Event, Verdict};

const LEFT_OUT: &str =
    "[Earlier parts of this conversation were left out to fit the context window.]";

/// Results are not cut below this size.
const SMALLEST_RESULT: usize = 1000;

#[derive(Clone, Default)]
pub(crate) struct Conversation {
    messages: Vec<Message>,
    /// Messages that no request has carried yet. They follow whatever was under way when they came.
    guidance: Vec<String>,
    /// Where in `messages` each unfinished action's result belongs.
    awaited: HashMap<ActionId, usize>,
    /// Where the messages that make up the current task begin.
    task_start: usize,
    is_working: bool,
    is_shortened: bool,
}

impl Conversation {
    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::UserMessage { text } => {
                if !std::mem::replace(&mut self.is_working, true) {
                    self.deliver_guidance();
                    self.task_start = self.messages.len();
                }
                self.guidance.push(text.clone());
            }
            Event::ModelRequested { .. } => self.deliver_guidance(),
            Event::ModelReplied { text, .. } => {
                self.messages.push(Message::Assistant { text: text.clone(), calls: Vec::new() });
            }
            Event::ActionProposed { action, call_id, as_text, .. } => {
                let (call_id, as_text) = (call_id.clone(), *as_text);
                let reply =
                    self.messages.iter_mut().rfind(|m| matches!(m, Message::Assistant { .. }));
                if let Some(Message::Assistant { calls, .. }) = reply {
                    let arguments = Some(action.arguments.clone());
                    calls.push(ToolCall {
                        id: call_id.clone(),
                        name: action.tool.clone(),
                        arguments,
                        as_text,
                    });
                }
                self.awaited.insert(action.id, self.messages.len());
                self.messages.push(Message::ToolResult { call_id, as_text, output: String::new() });
            }
            Event::ReviewDecided { verdict: Verdict::Rejected, actions, reason, .. } => {
                let reason = reason
                    .as_ref()
                    .map(|reason| format!(" Their reason: {reason}"))
                    .unwrap_or_default();
                let result =
                    format!("The researcher rejected this action, so it did not run.{reason}");
                actions.iter().for_each(|action| self.answer(*action, &result));
            }
            Event::ActionFinished { action, output, .. } => self.answer(*action, output),
            Event::HistoryShortened => self.shorten(),
            Event::Undone { count, paths, .. } => {
                self.guidance.push(format!(
                    "[The researcher undid your last changes, to {count} files and folders: {}]",
                    paths.join(", ")
                ));
            }
            Event::TurnEnded => self.is_working = false,
            // A task that cannot fit has to be given up, or no later message could be sent.
            Event::TurnFailed { error } if error.code == Code::ContextFull => {
                self.is_working = false
            }

            Event::CommandReceived { .. }
            | Event::ReviewRequested { .. }
            | Event::ReviewDecided { .. }
            | Event::ActionStarted { .. }
            | Event::Paused { .. }
            | Event::Resumed
            | Event::TurnFailed { .. }
            | Event::FilesChanged { .. }
            | Event::EgressDenied { .. }
            | Event::Renamed { .. } => {}
        }
    }

    /// The messages of the next request.
    pub(crate) fn messages(&self) -> Vec<Cow<'_, Message>> {
        let user = |text: &str| Cow::Owned(Message::User(text.to_owned()));
        let note = self.is_shortened.then(|| user(LEFT_OUT));
        let guidance = self.guidance.iter().map(|text| user(text));
        note.into_iter().chain(self.messages.iter().map(Cow::Borrowed)).chain(guidance).collect()
    }

    pub(crate) fn has_guidance(&self) -> bool {
        !self.guidance.is_empty()
    }

    /// The model's steps, newest first: each a reply, followed by the results of its calls.
    pub(crate) fn steps(&self) -> impl Iterator<Item = &[Message]> {
        let steps = self.messages.chunk_by(|_, next| matches!(next, Message::ToolResult { .. }));
        steps.rev().filter(|step| matches!(step[0], Message::Assistant { .. }))
    }

    /// Whether leaving out the past would help. It would not if the task alone is most of it.
    pub(crate) fn can_shorten(&self) -> bool {
        let task =
            self.messages[self.task_start..].iter().filter(|m| matches!(m, Message::User(_)));
        let mut shortened = self.clone();
        shortened.shorten();
        let whole = size(&self.messages);
        size(task) < whole * 9 / 10 && size(&shortened.messages) < whole
    }

    /// Aims at half the size: drops the oldest steps, keeping the task and the last step, and
    /// then cuts that step's results.
    fn shorten(&mut self) {
        let mut excess = size(&self.messages) / 2;
        let mut kept = Vec::new();
        let (mut at, mut task_start) = (0, 0);
        let last_step = self.messages.iter().rposition(|m| matches!(m, Message::Assistant { .. }));
        for part in self.messages.chunk_by(|_, next| matches!(next, Message::ToolResult { .. })) {
            let is_task = at >= self.task_start && matches!(part[0], Message::User(_));
            if at == self.task_start {
                task_start = kept.len();
            }
            let is_last_step = last_step == Some(at);
            at += part.len();
            if excess == 0 || is_task || is_last_step {
                kept.extend_from_slice(part);
            } else {
                excess = excess.saturating_sub(size(part));
            }
        }
        for message in kept.iter_mut().filter(|_| excess > 0) {
            if let Message::ToolResult { output, .. } = message {
                halve(output);
            }
        }
        (self.messages, self.task_start, self.is_shortened) = (kept, task_start, true);
    }

    fn deliver_guidance(&mut self) {
        self.messages.extend(self.guidance.drain(..).map(Message::User));
    }

    fn answer(&mut self, action: ActionId, result: &str) {
        let awaited = self.awaited.remove(&action).and_then(|at| self.messages.get_mut(at));
        if let Some(Message::ToolResult { output, .. }) = awaited {
            result.clone_into(output);
        }
    }
}

fn size<'a>(messages: impl IntoIterator<Item = &'a Message>) -> usize {
    let call_size =
        |call: &ToolCall| call.arguments.as_ref().map_or(0, |json| json.to_string().len());
    let message_size = |message: &Message| match message {
        Message::User(text) | Message::ToolResult { output: text, .. } => text.len(),
        Message::Assistant { text, calls } => {
            text.len() + calls.iter().map(call_size).sum::<usize>()
        }
    };
    messages.into_iter().map(message_size).sum()
}

fn halve(text: &mut String) {
    if text.len() > SMALLEST_RESULT {
        let middle =
            text.floor_char_boundary(text.len() / 4)..text.floor_char_boundary(text.len() / 4 * 3);
        text.replace_range(middle, "\n[... left out ...]\n");
    }
}
