//! The tokens that a model has read and written, and what they cost.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const BILLIONTHS: f64 = 1e9;
const MOST_DOLLARS: f64 = 1e9;

/// As the service counted it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Cached tokens included.
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    #[serde(default)]
    pub cached_tokens: u64,
    /// Of the prompt's, those that the service charges more for, since it put them in its cache.
    /// Totals leave them out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct UsageTotal {
    /// Those that were answered.
    pub requests: u64,
    #[serde(flatten)]
    pub tokens: Usage,
    /// Of the requests that were made with prices set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<f64>)]
    pub dollars: Option<Dollars>,
}

impl UsageTotal {
    pub(crate) fn add(&mut self, usage: Option<Usage>, prices: Option<Prices>) {
        let more = usage.unwrap_or_default();
        let Usage { prompt_tokens, completion_tokens, cached_tokens, .. } = &mut self.tokens;
        *prompt_tokens = prompt_tokens.saturating_add(more.prompt_tokens);
        *completion_tokens = completion_tokens.saturating_add(more.completion_tokens);
        *cached_tokens = cached_tokens.saturating_add(more.cached_tokens);
        self.requests += 1;
        if let Some((usage, prices)) = usage.zip(prices) {
            *self.dollars.get_or_insert_default() += prices.of(usage);
        }
    }
}

/// US dollars, kept in billionths so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Dollars(u64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(dollars: f64) -> Result<Self, Self::Error> {
        let amount = (dollars >= 0.0).then(|| (dollars.min(MOST_DOLLARS) * BILLIONTHS).round());
        amount.map(|it| Self(it as u64)).ok_or("expected an amount of dollars, such as 2.50")
    }
}

impl From<Dollars> for f64 {
    fn from(dollars: Dollars) -> Self {
        dollars.0 as f64 / BILLIONTHS
    }
}

impl std::ops::AddAssign for Dollars {
    fn add_assign(&mut self, more: Self) {
        self.0 = self.0.saturating_add(more.0);
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let places = if dollars > 0.0 && dollars < 0.01 { 4 } else { 2 };
        write!(f, "${dollars:.places$}")
    }
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    input: Dollars,
    output: Dollars,
    /// `None` is that of other input.
    cached_input: Option<Dollars>,
    /// `None` is a quarter more than input, as Anthropic charges.
    cache_write: Option<Dollars>,
}

impl Prices {
    pub fn of(self, usage: Usage) -> Dollars {
        let Usage { prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens } = usage;
        let fresh = prompt_tokens.saturating_sub(cached_tokens).saturating_sub(cache_write_tokens);
        let items = [
            (fresh, self.input),
            (cached_tokens, self.cached_input.unwrap_or(self.input)),
            (cache_write_tokens, self.cache_write.unwrap_or(Dollars(self.input.0 / 4 * 5))),
            (completion_tokens, self.output),
        ];
        let sum: u128 = items.iter().map(|(n, price)| u128::from(*n) * u128::from(price.0)).sum();
        Dollars((sum / 1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_token_is_charged_once_at_its_own_price() {
        let cost = |prices, cached_tokens, cache_write_tokens| {
            let (prompt_tokens, completion_tokens) = (1_000_000, 10_000);
            let usage =
                Usage { prompt_tokens, completion_tokens, cached_tokens, cache_write_tokens };
            serde_json::from_value::<Prices>(prices).unwrap().of(usage).to_string()
        };
        let prices = json!({ "input": 4, "output": 20, "cached_input": 0.4 });
        assert_eq!(cost(prices.clone(), 0, 0), "$4.20");
        assert_eq!(cost(prices, 500_000, 100_000), "$2.50");
        assert_eq!(cost(json!({ "input": 4, "output": 20 }), 500_000, 0), "$4.20");
        assert!(Dollars::try_from(-1.0).is_err() && Dollars::try_from(f64::NAN).is_err());
    }
}
