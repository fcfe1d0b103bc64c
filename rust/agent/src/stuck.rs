//! When a turn has to stop although the model would go on.

use heartwood_models::Message;
use heartwood_protocol::{Code, Diagnostic, Event};

use crate::conversation::Conversation;

/// A cycle of this many steps is a loop once it has come round this many times.
const LOOPS: [(usize, usize); 3] = [(1, 4), (2, 3), (3, 3)];

/// Replies in a row that held calls, all of them malformed.
const MALFORMED_REPLIES: usize = 4;

/// Replies in a row that did no more than plan. Nobody is asked between them, and each one costs.
const PLANNING_REPLIES: usize = 12;

/// Counts the model's replies since the researcher last wrote or resumed.
#[derive(Default)]
pub(crate) struct Progress {
    steps: usize,
    steps_since_review: usize,
    steps_since_sense: usize,
}

impl Progress {
    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::UserMessage { .. } | Event::Resumed => *self = Self::default(),
            Event::ModelReplied { .. } => {
                self.steps += 1;
                self.steps_since_review += 1;
                self.steps_since_sense += 1;
            }
            Event::ReviewRequested { .. } => {
                (self.steps_since_review, self.steps_since_sense) = (0, 0)
            }
            Event::Planned { arguments, .. } if arguments.get("command").is_some() => {
                self.steps_since_sense = 0
            }
            _ => {}
        }
    }

    /// Why the model must not be asked again, if it must not.
    pub(crate) fn obstacle(
        &self,
        conversation: &Conversation,
        step_limit: u32,
    ) -> Option<Diagnostic> {
        let recent: Vec<_> = conversation.steps().take(self.steps.min(9)).collect();
        let repeats = |&(period, times): &(usize, usize)| {
            let span = recent.get(..period * times);
            span.is_some_and(|span| span.iter().zip(&span[period..]).all(|(a, b)| same_work(a, b)))
        };
        if self.steps_since_sense >= MALFORMED_REPLIES {
            Some(Code::ModelNonsense.says(
                format!("the model's last {MALFORMED_REPLIES} replies held only malformed tool calls"),
                "run `heartwood resume` to try again, or connect a more capable model with `heartwood setup`",
            ))
        } else if self.steps_since_review >= PLANNING_REPLIES || LOOPS.iter().any(repeats) {
            Some(Code::Stuck.says(
                "the agent is stuck: it keeps repeating the same actions with the same results",
                "tell it what to try instead, or run `heartwood resume` to let it go on",
            ))
        } else if self.steps >= step_limit as usize {
            Some(Code::StepLimit.says(
                format!(
                    "the agent has taken {step_limit} steps without finishing, which is the limit"
                ),
                "run `heartwood resume` to allow as many again, or raise `limits.steps_per_turn`",
            ))
        } else {
            None
        }
    }
}

/// The same calls with the same results, whatever the model said around them.
fn same_work(a: &[Message], b: &[Message]) -> bool {
    let same = |pair: (&Message, &Message)| match pair {
        (Message::Assistant { calls: a, .. }, Message::Assistant { calls: b, .. }) => a
            .iter()
            .map(|call| (&call.name, &call.arguments))
            .eq(b.iter().map(|call| (&call.name, &call.arguments))),
        (Message::ToolResult { output: a, .. }, Message::ToolResult { output: b, .. }) => a == b,
        _ => false,
    };
    a.iter().zip(b).all(same)
}
