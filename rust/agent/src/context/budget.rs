//! What a session has spent, and what a request of some size would cost it.

use heartwood_project::Limits;
use heartwood_protocol::{Code, Diagnostic, Event};

/// Numbers and code take more tokens than prose does.
const CAUTIOUS_BYTES_PER_TOKEN: f64 = 3.0;

#[derive(Default)]
pub(crate) struct Spending {
    steps: u64,
    tokens: u64,
    request_bytes: usize,
    is_unanswered: bool,
    is_estimated: bool,
    /// Of the last request, if the service's count of it was plausible.
    bytes_per_token: Option<f64>,
}

impl Spending {
    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::ModelRequested(call) => {
                (self.request_bytes, self.is_unanswered) = (call.request_bytes, true)
            }
            // A reply that was stopped or could not be used has been paid for all the same.
            Event::Paused { .. }
            | Event::TurnFailed { error: Diagnostic { code: Code::ModelNonsense, .. } }
                if self.is_unanswered =>
            {
                self.steps += 1;
                self.tokens = self.tokens.saturating_add(self.request_bytes as u64 / 4);
                self.is_unanswered = false;
            }
            Event::TurnFailed { .. } | Event::ModelRetrying { .. } => self.is_unanswered = false,
            Event::ActionProposed { action, .. } if self.is_estimated => {
                self.tokens =
                    self.tokens.saturating_add(action.arguments.to_string().len() as u64 / 4);
            }
            Event::ModelReplied { text, receipt, .. }
            | Event::SpecialistAnswered { text, receipt, .. } => {
                let guess = (self.request_bytes + text.len()) as u64 / 4;
                let counted = receipt
                    .usage
                    .map(|usage| usage.prompt_tokens.saturating_add(usage.completion_tokens));
                self.steps += 1;
                (self.is_unanswered, self.is_estimated) = (false, counted.unwrap_or(0) == 0);
                self.tokens = self
                    .tokens
                    .saturating_add(counted.filter(|tokens| *tokens > 0).unwrap_or(guess));
                let ratio = receipt
                    .usage
                    .map(|usage| self.request_bytes as f64 / usage.prompt_tokens as f64);
                self.bytes_per_token = ratio.filter(|ratio| (1.0..=8.0).contains(ratio));
            }
            _ => {}
        }
    }

    /// The size of a request that would have this many tokens.
    pub(crate) fn bytes_for(&self, tokens: u32) -> usize {
        (f64::from(tokens) * self.bytes_per_token.unwrap_or(CAUTIOUS_BYTES_PER_TOKEN)) as usize
    }

    pub(crate) fn obstacle(&self, limits: &Limits) -> Option<Diagnostic> {
        let budgets = [
            ("steps", self.steps, limits.session_steps),
            ("tokens", self.tokens, limits.session_tokens),
        ];
        budgets.into_iter().find_map(|(what, spent, budget)| {
            let budget = budget.filter(|budget| spent >= u64::from(*budget))?;
            Some(Code::BudgetSpent.says(
                format!("this session has used {spent} {what}, and its budget is {budget}"),
                format!(
                    "start a new session, or raise `limits.session_{what}` in \
                     .heartwood/config.toml as far as the policy allows"
                ),
            ))
        })
    }
}
