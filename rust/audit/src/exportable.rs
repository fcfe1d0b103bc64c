//! The types that may appear in an audit record.
//!
//! Text and paths are not among them, and a structure is there field by field. So neither a new
//! event nor a new field reaches an export until someone lists it.

use heartwood_protocol::checks::{self, Rule};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::jobs::{JobPlace, JobState};
use heartwood_protocol::local::Runtime;
use heartwood_protocol::provenance::Mismatch;
use heartwood_protocol::repair::{Gate, Lane, RepairOutcome, Seal};
use heartwood_protocol::skills::SkillOrigin;
use heartwood_protocol::{
    ActionId, Actor, Api, ApprovalPolicy, Code, CommandKind, Decider, DenialReason, Digest,
    Interface, JobName, ModelSource, Outcome, Property, Purpose, RepairId, Risk, RouteRule,
    SandboxTier, SessionId, SetId, Specialist, Usage, Verdict,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::payload::model_name;

pub trait Exportable {
    fn export(&self) -> Value;
}

/// What a record says about its event.
///
/// ```
/// heartwood_audit::Payload::default().with("chars", &String::from("a prompt").len());
/// ```
/// ```compile_fail
/// heartwood_audit::Payload::default().with("text", &String::from("a prompt"));
/// ```
#[derive(Debug, Default, Serialize)]
pub struct Payload(Map<String, Value>);

impl Payload {
    pub fn with(mut self, key: &'static str, value: &impl Exportable) -> Self {
        self.0.insert(key.to_owned(), value.export());
        self
    }
}

macro_rules! payload {
    ($($key:ident: $value:expr),* $(,)?) => {
        $crate::Payload::default()$(.with(stringify!($key), &$value))*
    };
}
pub(crate) use payload;

/// Text that belongs on the record because it names a model, a host, an account or the like.
pub(crate) struct Name<'a>(pub &'a str);

impl Exportable for Name<'_> {
    fn export(&self) -> Value {
        self.0.into()
    }
}

macro_rules! whole {
    ($($kind:ty),*) => {$(
        impl Exportable for $kind {
            fn export(&self) -> Value {
                json!(self)
            }
        }
    )*};
}

// Numbers, and words from the program's own text.
whole!(bool, u32, u64, usize, &'static str, Payload);
// Identifiers.
whole!(ActionId, Digest, JobName, RepairId, SessionId, SetId);
// Choices that hold nothing.
whole!(Api, Code, CommandKind, DenialReason, Interface, ModelSource, Outcome, Purpose);
whole!(DataAccess, JobPlace, JobState, Mismatch, Rule, checks::Verdict);
whole!(ApprovalPolicy, Gate, Lane, RepairOutcome);
whole!(Risk, RouteRule, Runtime, SandboxTier, SkillOrigin, Specialist, Verdict);

impl<T: Exportable> Exportable for &T {
    fn export(&self) -> Value {
        T::export(self)
    }
}

impl<T: Exportable> Exportable for Option<T> {
    fn export(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::export)
    }
}

impl<T: Exportable> Exportable for Vec<T> {
    fn export(&self) -> Value {
        self.iter().map(T::export).collect()
    }
}

impl Exportable for Actor {
    fn export(&self) -> Value {
        let user = self.user.as_deref().map(Name);
        payload! { uid: self.uid, user: user, interface: self.interface }.export()
    }
}

impl Exportable for Decider {
    fn export(&self) -> Value {
        match self {
            Self::Person(actor) => actor.export(),
            Self::Policy { policy } => payload! { policy: policy }.export(),
        }
    }
}

impl Exportable for Property {
    fn export(&self) -> Value {
        payload! { name: Name(&self.name), enforced: self.enforced }.export()
    }
}

impl Exportable for Seal {
    fn export(&self) -> Value {
        let payload = payload! {
            origin: Name(&self.endpoint),
            model: model_name(&self.model),
            answered_by: self.answered_by.iter().map(|model| model_name(model)).collect::<Vec<_>>(),
            sandbox: self.sandbox,
            base_sha256: self.base_sha256,
            proposal_sha256: self.proposal_sha256,
        };
        payload.export()
    }
}

impl Exportable for Usage {
    fn export(&self) -> Value {
        let payload = payload! {
            prompt_tokens: self.prompt_tokens,
            completion_tokens: self.completion_tokens,
            cached_tokens: self.cached_tokens,
        };
        payload.export()
    }
}
