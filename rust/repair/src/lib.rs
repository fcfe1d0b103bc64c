//! Unattended repair: from an error to a proposal that the tests bear out.
//!
//! An error is untrusted, and nothing filters what it says. What it can reach is bounded instead:
//! `lanes` decides whether a model sees it, the model works only in copies, and `harvest` is the one
//! way out of those. [`hook`] and [`forge`] run in processes of their own, never in the same one.

/// Compiled when it is first used.
macro_rules! regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new($pattern).expect("it is a valid pattern")
        });
        &*COMPILED
    }};
}

mod credentials;
pub mod forge;
mod gate;
mod harvest;
pub mod hook;
mod lanes;
mod repairs;
mod store;
mod tally;
mod territory;
pub mod trace;

pub use lanes::survey;
pub use repairs::Repairs;
