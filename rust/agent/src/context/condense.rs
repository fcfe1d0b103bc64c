//! Making a conversation smaller by rule. No model is asked, so nothing is invented.

use std::collections::VecDeque;

use heartwood_models::{Message, ToolCall};

use crate::context::conversation::REJECTED;

const HEADING: &str =
    "[Earlier parts of this conversation were left out to fit the context window.";

/// Results are not cut below this size.
const SMALLEST_RESULT: usize = 1000;
/// What a message or a call costs in any API, besides its content.
const WRAPPING: usize = 60;
const ALWAYS_KEPT_REPLY: usize = 4000;
const NOTED_REASONS: usize = 5;
const MOST_NOTE_BYTES: usize = 6000;
const NOTED_LINES: usize = 60;

/// What is still said of the messages that were left out.
#[derive(Clone, Default)]
pub(crate) struct LeftOut {
    /// A later message is often no more than "go on".
    first_request: Option<String>,
    /// For rejections. They often hold a rule for the rest of the work, so they outlast the other lines.
    reasons: VecDeque<String>,
    latest: VecDeque<String>,
}

pub(crate) fn size<'a>(messages: impl IntoIterator<Item = &'a Message>) -> usize {
    let call_size = |call: &ToolCall| {
        WRAPPING + call.arguments.as_ref().map_or(0, |json| json.to_string().len())
    };
    let message_size = |message: &Message| match message {
        Message::User(text) | Message::ToolResult { output: text, .. } => text.len(),
        Message::Pictures(_) => 0,
        Message::Assistant { text, calls, carried } => {
            let carried = carried.as_ref().map_or(0, |carried| carried.items.to_string().len());
            text.len() + carried + calls.iter().map(call_size).sum::<usize>()
        }
    };
    messages.into_iter().map(|message| WRAPPING + message_size(message)).sum()
}

pub(crate) fn note_room(target: usize) -> usize {
    (target / 4).min(MOST_NOTE_BYTES)
}

/// Drops the oldest steps, each a reply with the results of its calls, until `target` bytes are
/// left. The task's messages and the last step stay, and that step's results are cut if need be.
pub(crate) fn leave_out(
    messages: &mut Vec<Message>,
    task_start: &mut usize,
    target: usize,
    left_out: &mut LeftOut,
) {
    let mut excess = size(&*messages).saturating_sub(target);
    let last_step = messages.iter().rposition(|m| matches!(m, Message::Assistant { .. }));
    // A call is never cut, so one that cannot fit has to go, or no request ever would.
    let last_step = last_step.filter(|at| size([&messages[*at]]) <= target.max(ALWAYS_KEPT_REPLY));
    let (mut kept, mut at, mut kept_before_task) = (Vec::new(), 0, 0);
    for part in messages.chunk_by(|_, next| matches!(next, Message::ToolResult { .. })) {
        let is_task = at >= *task_start && matches!(part[0], Message::User(_));
        if excess == 0 || is_task || last_step == Some(at) {
            kept.extend_from_slice(part);
        } else {
            excess = excess.saturating_sub(size(part));
            left_out.add(part);
        }
        at += part.len();
        if at <= *task_start {
            kept_before_task = kept.len();
        }
    }
    let mut results: Vec<_> = kept.iter_mut().filter_map(result).collect();
    let room = results.iter().map(|output| output.len()).sum::<usize>().saturating_sub(excess);
    let share = (room / results.len().max(1)).max(SMALLEST_RESULT);
    for output in results.iter_mut().filter(|output| excess > 0 && output.len() > share + WRAPPING)
    {
        let middle = output.floor_char_boundary(share / 2)
            ..output.ceil_char_boundary(output.len() - share / 2);
        output.replace_range(middle, "\n[... left out ...]\n");
    }
    (*messages, *task_start) = (kept, kept_before_task);
}

pub(crate) fn result(message: &mut Message) -> Option<&mut String> {
    if let Message::ToolResult { output, .. } = message { Some(output) } else { None }
}

impl LeftOut {
    /// Nothing of an action's output is noted: the note speaks in the researcher's voice.
    fn add(&mut self, part: &[Message]) {
        match part {
            [Message::User(text), ..] if self.first_request.is_none() => {
                self.first_request = Some(text.clone())
            }
            [Message::User(text), ..] => {
                self.latest.push_back(format!("The researcher wrote: {}", gist(text, 300)))
            }
            [Message::Assistant { calls, .. }, results @ ..] => {
                for (call, result) in calls.iter().zip(results) {
                    let argument =
                        |name| call.arguments.as_ref().and_then(|json| json.get(name)?.as_str());
                    let what = ["command", "path", "name", "specialist"]
                        .map(argument)
                        .map(Option::unwrap_or_default)
                        .join(" ");
                    let verb = match result {
                        Message::ToolResult { output, .. } if output.starts_with(REJECTED) => {
                            "The researcher rejected"
                        }
                        _ => "You called",
                    };
                    self.latest.push_back(format!(
                        "{verb} {}: {}",
                        gist(&call.name, 30),
                        gist(&what, 100)
                    ));
                }
            }
            _ => {}
        }
        self.latest.drain(..self.latest.len().saturating_sub(NOTED_LINES));
    }

    /// Taken from the decision itself, since an action's output could pose as one.
    pub(crate) fn add_reason(&mut self, reason: &str) {
        self.reasons.push_back(gist(reason, 400));
        self.reasons.drain(..self.reasons.len().saturating_sub(NOTED_REASONS));
    }

    /// About `room` bytes, with the reasons and the whole plan.
    pub(crate) fn note(&self, room: usize, plan: &str) -> String {
        let mut note = HEADING.to_owned();
        if let Some(first) = &self.first_request {
            note += &format!("\nIt began with: {}", gist(first, (room / 2).max(100)));
        }
        note.extend(
            self.reasons
                .iter()
                .flat_map(|reason| ["\nThe researcher rejected an action, saying: ", reason]),
        );
        let mut left = room.saturating_sub(note.len());
        let fits =
            |line: &&String| left.checked_sub(line.len() + 1).map(|rest| left = rest).is_some();
        let latest: Vec<_> = self.latest.iter().rev().take_while(fits).collect();
        note.extend(latest.into_iter().rev().flat_map(|line| ["\n", line]));
        if !plan.is_empty() {
            note += &format!("\nYour plan then stood so:\n{plan}");
        }
        note + "]"
    }
}

/// The start of a text, on one line.
fn gist(text: &str, bytes: usize) -> String {
    let text = text.trim();
    let start = &text[..text.floor_char_boundary(bytes)];
    start.replace('\n', " ") + if start.len() < text.len() { " ..." } else { "" }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn step(command: &str, output: &str) -> [Message; 2] {
        let arguments = Some(json!({ "command": command }));
        let call =
            ToolCall { id: command.into(), name: "terminal".into(), arguments, as_text: false };
        [
            Message::Assistant { text: String::new(), calls: vec![call], carried: None },
            Message::ToolResult { call_id: command.into(), as_text: false, output: output.into() },
        ]
    }

    #[test]
    fn the_task_and_the_last_step_stay_and_the_rest_is_noted_without_its_output() {
        let user = |text: &str| [Message::User(text.into())];
        let long = "é".repeat(5000);
        let parts: [&[Message]; 5] = [
            &user("Count."),
            &step("a", "row 17"),
            &user("Go on."),
            &step("b", REJECTED),
            &step("c", &long),
        ];
        let (mut messages, mut task_start, mut left_out) = (parts.concat(), 3, LeftOut::default());
        leave_out(&mut messages, &mut task_start, 2000, &mut left_out);

        assert_eq!(
            (&messages[..2], task_start),
            (&[user("Go on.")[0].clone(), step("c", "")[0].clone()][..], 0)
        );
        assert!((1900..2100).contains(&size(&messages)));
        assert_eq!(
            left_out.note(1000, "- Plot (to do)").strip_prefix(HEADING).unwrap(),
            "\nIt began with: Count.\nYou called terminal: a\nThe researcher rejected terminal: b\nYour plan then stood so:\n- Plot (to do)]"
        );
    }
}
