//! What a session has spent, and what a request of some size would cost it.

use heartwood_project::{Limits, ModelSettings};
use heartwood_protocol::{Code, Diagnostic, Dollars, Event, Prices, Usage};

/// Numbers and code take more tokens than prose does.
const CAUTIOUS_BYTES_PER_TOKEN: f64 = 3.0;

#[derive(Default)]
pub(crate) struct Spending {
    steps: u64,
    tokens: u64,
    dollars: Dollars,
    /// Of the last request.
    prices: Option<Prices>,
    request_bytes: usize,
    is_unanswered: bool,
    is_estimated: bool,
    /// Of the last request, if the service's count of it was plausible.
    bytes_per_token: Option<f64>,
}

/// Where the service did not count.
fn guess(sent: usize, received: usize) -> Usage {
    Usage {
        prompt_tokens: sent as u64 / 4,
        completion_tokens: received as u64 / 4,
        ..Usage::default()
    }
}

impl Spending {
    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::ModelRequested(call) => {
                (self.request_bytes, self.prices, self.is_unanswered) =
                    (call.request_bytes, call.prices, true)
            }
            // A reply that was stopped or could not be used has been paid for all the same.
            Event::Paused { .. }
            | Event::TurnFailed { error: Diagnostic { code: Code::ModelNonsense, .. } }
                if self.is_unanswered =>
            {
                self.steps += 1;
                self.spend(guess(self.request_bytes, 0));
                self.is_unanswered = false;
            }
            Event::TurnFailed { .. } | Event::ModelRetrying { .. } => self.is_unanswered = false,
            Event::ActionProposed { action, .. } if self.is_estimated => {
                self.spend(guess(0, action.arguments.to_string().len()));
            }
            Event::ModelReplied { text, receipt, .. }
            | Event::SpecialistAnswered { text, receipt, .. } => {
                let counted =
                    receipt.usage.filter(|it| it.prompt_tokens > 0 || it.completion_tokens > 0);
                self.steps += 1;
                (self.is_unanswered, self.is_estimated) = (false, counted.is_none());
                self.spend(counted.unwrap_or(guess(self.request_bytes, text.len())));
                let ratio = receipt
                    .usage
                    .map(|usage| self.request_bytes as f64 / usage.prompt_tokens as f64);
                self.bytes_per_token = ratio.filter(|ratio| (1.0..=8.0).contains(ratio));
            }
            _ => {}
        }
    }

    fn spend(&mut self, usage: Usage) {
        self.tokens =
            self.tokens.saturating_add(usage.prompt_tokens).saturating_add(usage.completion_tokens);
        self.dollars += self.prices.map(|prices| prices.of(usage)).unwrap_or_default();
    }

    /// The size of a request that would have this many tokens. Pictures spoil the measured ratio.
    pub(crate) fn bytes_for(&self, tokens: u32, has_pictures: bool) -> usize {
        (f64::from(tokens)
            * self.bytes_per_token.filter(|_| !has_pictures).unwrap_or(CAUTIOUS_BYTES_PER_TOKEN))
            as usize
    }

    pub(crate) fn obstacle(&self, limits: &Limits, model: &ModelSettings) -> Option<Diagnostic> {
        let spent = |what: &str, spent: String, budget: String| {
            Code::BudgetSpent.says(
                format!("this session has used {spent}, and its budget is {budget}"),
                format!(
                    "start a new session, or raise `limits.session_{what}` in \
                     .heartwood/config.toml as far as the policy allows"
                ),
            )
        };
        let counts = [
            ("steps", self.steps, limits.session_steps),
            ("tokens", self.tokens, limits.session_tokens),
        ];
        let counted = counts.into_iter().find_map(|(what, used, budget)| {
            let budget = budget.filter(|budget| used >= u64::from(*budget))?;
            Some(spent(what, format!("{used} {what}"), budget.to_string()))
        });
        counted.or_else(|| match limits.session_dollars.filter(|_| !model.is_local())? {
            budget if model.prices.is_none() => Some(Code::BudgetSpent.says(
                format!("a session's budget is {budget}, and Heartwood does not know what this model costs"),
                "set `input` and `output` under `[model.prices]` in .heartwood/config.toml, in dollars \
                 for a million tokens",
            )),
            budget => (self.dollars >= budget)
                .then(|| spent("dollars", self.dollars.to_string(), budget.to_string())),
        })
    }
}
