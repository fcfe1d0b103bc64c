//! What a session has spent on its model.

use heartwood_protocol::{Purpose, Usage, UsageTotal, View};

pub fn tokens(Usage { prompt_tokens, completion_tokens, cached_tokens, .. }: Usage) -> String {
    format!("{prompt_tokens} sent ({cached_tokens} cached), {completion_tokens} received")
}

/// `None` if the service counted nothing.
fn total(label: &str, UsageTotal { tokens: counted, dollars, .. }: UsageTotal) -> Option<String> {
    let share = (counted.cached_tokens > 0).then(|| {
        let share = 100.0 * counted.cached_tokens as f64 / counted.prompt_tokens.max(1) as f64;
        format!("; {:.0}% from the cache", share.min(100.0).floor())
    });
    let cost = dollars.map(|dollars| format!("; {dollars}"));
    let notes = String::from_iter(share.into_iter().chain(cost));
    (counted != Usage::default()).then(|| format!("{label}: {}{notes}", tokens(counted)))
}

pub fn turn(view: &View) -> Option<String> {
    total("This turn's tokens", view.turn_usage)
}

/// The session's, and the last turn's if that was not all.
pub fn lines(view: &View) -> Vec<String> {
    let line = |(purpose, spent): (&Purpose, &UsageTotal)| {
        total(
            if *purpose == Purpose::Specialist { "Specialists' tokens" } else { "Tokens" },
            *spent,
        )
    };
    let is_all = view.usage.values().eq([&view.turn_usage]);
    view.usage.iter().filter_map(line).chain(turn(view).filter(|_| !is_all)).collect()
}
