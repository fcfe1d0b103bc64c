//! When a turn has to stop although the model would go on.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use heartwood_protocol::{Code, Diagnostic, Event, NextStep};

/// A cycle of this many steps is a loop once it has come round this many times.
const LOOPS: [(usize, usize); 3] = [(1, 4), (2, 3), (3, 3)];

/// Replies in a row that held calls, all of them malformed.
const MALFORMED_REPLIES: usize = 4;

/// Replies in a row that proposed no action. Nobody is asked between them, and each one costs.
const PLANNING_REPLIES: usize = 12;

/// Counts the model's replies since the researcher last wrote or resumed.
#[derive(Default)]
pub(crate) struct Progress {
    steps: usize,
    steps_since_review: usize,
    steps_since_sense: usize,
    pub consultations: usize,
    /// Of the latest steps' calls and results, newest first. The history itself may be condensed.
    recent: VecDeque<DefaultHasher>,
}

impl Progress {
    pub(crate) fn apply(&mut self, event: &Event) {
        match (event, self.recent.front_mut()) {
            (Event::ModelReplied { .. }, _) => {
                self.recent.push_front(DefaultHasher::new());
                self.recent.truncate(9);
            }
            (Event::ActionProposed { action, .. }, Some(step)) => {
                (&action.tool, &action.arguments).hash(step)
            }
            (
                Event::Planned { arguments, output, .. }
                | Event::LookedUp { arguments, output, .. }
                | Event::Planted { arguments, output, .. },
                Some(step),
            ) => (arguments, output).hash(step),
            (
                Event::SkillAsked { name: text, .. }
                | Event::SpecialistAsked { question: text, .. },
                Some(step),
            ) => text.hash(step),
            (Event::ReviewDecided { reason, .. }, Some(step)) => reason.hash(step),
            (Event::ActionFinished { output, .. }, Some(step)) => output.hash(step),
            _ => {}
        }
        match event {
            Event::UserMessage { .. }
            | Event::Resumed
            | Event::JobEnded { continues: true, .. }
            | Event::OutputsDecided { continues: true, .. }
            | Event::SpecialistAsked { call: None, .. } => *self = Self::default(),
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
            Event::SkillAsked { .. }
            | Event::SpecialistAsked { .. }
            | Event::Planted { is_done: true, .. } => self.steps_since_sense = 0,
            Event::LookedUp { output, .. } if !output.starts_with("Error") => {
                self.steps_since_sense = 0
            }
            Event::SpecialistAnswered { .. } => self.consultations += 1,
            _ => {}
        }
    }

    /// Why the model must not be asked again, if it must not.
    pub(crate) fn obstacle(&self, step_limit: u32) -> Option<Diagnostic> {
        let recent: Vec<_> = self.recent.iter().map(Hasher::finish).collect();
        let repeats = |&(period, times): &(usize, usize)| {
            let span = recent.get(..period * times);
            span.is_some_and(|span| span.iter().zip(&span[period..]).all(|(a, b)| a == b))
        };
        if self.steps_since_sense >= MALFORMED_REPLIES {
            Some(Code::ModelNonsense.says(
                format!("the model's last {MALFORMED_REPLIES} replies held only malformed tool calls"),
                NextStep::resume(" to try again")).or("connect a more capable model with `heartwood setup`"))
        } else if self.steps_since_review >= PLANNING_REPLIES || LOOPS.iter().any(repeats) {
            Some(Code::Stuck.says(
                "the agent is stuck: it keeps repeating the same actions with the same results",
                "tell it what to try instead").or(NextStep::resume(" to let it go on")))
        } else if self.steps >= step_limit as usize {
            Some(Code::StepLimit.says(
                format!(
                    "the agent has taken {step_limit} steps without finishing, which is the limit"
                ),
                NextStep::resume(" to allow as many again")).or("raise `limits.steps_per_turn`"))
        } else {
            None
        }
    }
}
