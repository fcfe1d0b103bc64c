//! What a model's name says of it.

use heartwood_protocol::Api;
use serde::{Deserialize, Serialize};

/// How hard a model is asked to reason. No model takes every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    /// GPT-5 and later, and the o-series.
    ReasoningGpt,
    /// From 4.6, Claude itself chooses how long to think.
    Claude { is_adaptive: bool },
}

impl Family {
    /// Gateways put their own words round a name, as in `us.anthropic.claude-opus-4-6-v1`.
    pub(crate) fn of(id: &str) -> Option<Self> {
        let id = id.to_lowercase();
        let words = Vec::from_iter(id.split(|c: char| !c.is_ascii_alphanumeric()));
        // A longer number is a date or a size, and Azure writes GPT-3.5 as 35.
        let digit = |word: &&str| word.parse::<u8>().ok().filter(|_| word.len() == 1);
        let after = |name: &str| Some(&words[words.iter().position(|it| *it == name)? + 1..]);
        if let Some(rest) = after("claude") {
            let version = Vec::from_iter(rest.iter().filter_map(digit).take(2));
            return Some(Self::Claude { is_adaptive: version[..] >= [4, 6][..] });
        }
        let is_gpt = after("gpt").is_some_and(|rest| rest.first().and_then(digit) >= Some(5));
        let is_o = words.iter().any(|word| ["o1", "o3", "o4"].contains(word));
        (is_gpt || is_o).then_some(Self::ReasoningGpt)
    }

    /// Several of these reason not at all unless they are asked to.
    pub(crate) fn effort(self, api: Api) -> Option<Effort> {
        match (self, api) {
            (Self::ReasoningGpt, Api::Responses | Api::ChatCompletions) => Some(Effort::Medium),
            (Self::Claude { is_adaptive: true }, Api::Messages) => Some(Effort::High),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_known_however_a_gateway_spells_it() {
        let all = |ids: &str, family| {
            ids.split(' ').for_each(|id| assert_eq!(Family::of(id), family, "{id}"))
        };
        all("gpt-5 GPT-5.4-mini azure/gpt-6-astra o3 openai/o4-mini", Some(Family::ReasoningGpt));
        all(
            "claude-opus-4-6 anthropic/claude-4.7-sonnet us.anthropic.claude-opus-5-v1:0",
            Some(Family::Claude { is_adaptive: true }),
        );
        all(
            "claude-sonnet-4-20250514 claude-3-7-sonnet claude-haiku-4-5 claude",
            Some(Family::Claude { is_adaptive: false }),
        );
        all("gpt-4.1 gpt-4o gpt-35-turbo gpt-oss-20b qwen3-8b gpt", None);
    }
}
