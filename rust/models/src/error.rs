//! The categories of model failure.

use std::time::Duration;

use heartwood_protocol::{Api, Code, Diagnostic, KeySource, ModelSource, NextStep};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    #[error("{}", match .0 {
        ModelSource::OpenaiSubscription => "you are not signed in with ChatGPT",
        _ => "the model service wants a key, and Heartwood has none",
    })]
    KeyMissing(ModelSource),
    #[error("the model key was forgotten while a request was under way")]
    KeyForgotten(ModelSource),
    #[error("the key from {} holds characters that a key cannot have", .1.describe(*.0))]
    KeyMalformed(ModelSource, KeySource),
    #[error("the model service refused the key from {}", .1.describe(*.0))]
    KeyRefused(ModelSource, KeySource),
    /// In our own words: the key's file, keyring or command failed, or OpenHands did.
    #[error("{}", .0.message)]
    Own(Diagnostic),
    #[error("the model service is limiting requests")]
    RateLimited,
    #[error("the model service refused access (HTTP 403)")]
    Barred,
    #[error("the account at the model service is out of credit")]
    OutOfCredit,
    #[error("the model service does not know this model or this address (HTTP 404)")]
    NotFound,
    #[error("the model service answered with a redirect, which Heartwood does not follow")]
    Redirected,
    #[error("the model service refused the request (HTTP {0})")]
    Refused(u16),
    #[error("the model service's content filter stopped the request or the reply")]
    Filtered,
    #[error(
        "the model service declined under its usage policy, which biomedical work can meet by mistake"
    )]
    AgainstPolicy,
    /// The cause is in the words of our own system or TLS library.
    #[error("cannot reach the model service: {0}")]
    Unreachable(String),
    #[error("cannot reach the model service: {0}")]
    BadCertificate(String),
    #[error("cannot reach the model service: the proxy made no connection ({0})")]
    NoTunnel(String),
    #[error("the model service reported a fault of its own")]
    ServiceFault,
    #[error("the model's reply was cut off")]
    CutOff,
    #[error("the model's reply cannot be used: {0}")]
    Nonsense(&'static str),
    #[error("the model's reply cannot be used: it is not in the format of the API that was asked")]
    NotTheApi,
    #[error("the model sent nothing for {} seconds", .0.as_secs())]
    Silent(Duration),
    #[error("the conversation does not fit in the model's context window")]
    ContextFull,
    #[error("the model has no room for a reply")]
    OutputLimit,
    #[error("the model service refused the reasoning that was carried back")]
    StaleReasoning,
    #[error("the model service refused to encrypt reasoning")]
    NoEncryptedReasoning,
    #[error("the model service refused a call that its own model did not sign")]
    UnsignedCall,
    #[error("the model service refused a call that came without its reasoning")]
    UnreasonedCall,
    #[error("the model service refused the reasoning effort")]
    EffortRefused,
    #[error("this model takes no tools on chat completions while it reasons")]
    WantsResponses,
    #[error(
        "the model service left out part of the conversation, which does not fit in its window"
    )]
    PromptCut,
    #[error("the model answered, but did not call the tool that it was asked to")]
    NoToolCall,
}

/// A failed request, with how long the service asked us to wait.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub error: ModelError,
    pub retry_after: Option<Duration>,
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self { error, retry_after: None }
    }
}

const OVERFLOW: [&str; 12] = [
    "exceed_context_size",
    "context_length_exceeded",
    "contextwindowexceeded",
    "maximum context length",
    "maximum model length",
    "exceeds the available context",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "prompt is too long",
    "input is too long",
    "too many input tokens",
    "too many total text bytes",
];
const POLICY: [&str; 4] =
    ["bio_policy", "cyber_policy", "invalid_prompt", "content_policy_violation"];
const EFFORT: [&str; 4] = ["effort", "output_config", "adaptive", "'reasoning'"];
const NO_CREDIT: [&str; 4] =
    ["insufficient_quota", "credit balance", "billing_error", "budget_exceeded"];
const STALE: [&str; 5] =
    ["encrypted_content", "encrypted content", "signature", "`thinking`", "reasoning_content"];

/// The wait that an error asks for in words, such as "Please try again in 1m2.5s".
pub(crate) fn named_wait(body: &[u8]) -> Option<Duration> {
    let body = String::from_utf8_lossy(body).to_lowercase();
    let (_, mut rest) =
        ["try again in ", "retry after "].iter().find_map(|it| body.split_once(it))?;
    let mut wait = None;
    while let Some(end @ 1..) = rest.find(|c: char| !(c.is_ascii_digit() || c == '.')) {
        let unit = rest[end..].trim_start();
        let after = unit.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let seconds = match &unit[..unit.len() - after.len()] {
            "ms" => 0.001,
            "s" | "second" | "seconds" => 1.0,
            "m" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => break,
        };
        *wait.get_or_insert(0.0) += seconds * rest[..end].parse::<f64>().ok()?;
        rest = after;
    }
    Duration::try_from_secs_f64(wait?).ok()
}

impl ModelError {
    /// The category of a failure that came with `body`, which is read here and goes no further.
    pub fn classify(
        status: u16,
        body: &[u8],
        api: Api,
        source: ModelSource,
        key: Option<KeySource>,
    ) -> Self {
        let body = String::from_utf8_lossy(body).to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| body.contains(sign));
        match status {
            _ if says(&POLICY) => Self::AgainstPolicy,
            403 if key.is_some() => Self::Barred,
            429 if says(&["request too large"]) => Self::ContextFull,
            401 | 403 => key.map_or(Self::KeyMissing(source), |key| Self::KeyRefused(source, key)),
            _ if status == 402 || says(&NO_CREDIT) => Self::OutOfCredit,
            429 => Self::RateLimited,
            400 if api == Api::Messages && says(&["max_tokens"]) => Self::OutputLimit,
            // Servers disagree about the status of an overflow, and some call it their own fault.
            _ if status == 413 || says(&OVERFLOW) => Self::ContextFull,
            400 if says(&["encrypted content is not supported"]) => Self::NoEncryptedReasoning,
            400 if says(&["thought_signature"]) && says(&["missing"]) => Self::UnsignedCall,
            400 if says(&["reasoning_content"]) && says(&["missing", "must be passed back"]) => {
                Self::UnreasonedCall
            }
            400 if says(&["reasoning_effort"]) && says(&["/v1/responses"]) => Self::WantsResponses,
            400 | 422 if says(&EFFORT) => Self::EffortRefused,
            404 if says(&["item with id"]) => Self::StaleReasoning,
            400 if says(&STALE) => Self::StaleReasoning,
            400 if says(&["content_filter"]) => Self::Filtered,
            300..400 => Self::Redirected,
            404 => Self::NotFound,
            408 => Self::ServiceFault,
            400..500 => Self::Refused(status),
            _ => Self::ServiceFault,
        }
    }

    /// The category of an error that arrived inside a stream that had begun well.
    pub(crate) fn in_stream(body: &[u8]) -> Self {
        let is_limit = memchr::memmem::find(body, b"rate_limit").is_some();
        Self::classify(
            if is_limit { 429 } else { 500 },
            body,
            Api::default(),
            ModelSource::Custom,
            None,
        )
    }

    pub(crate) fn transport(error: &reqwest::Error) -> Self {
        let first: &dyn std::error::Error = error;
        let causes = || std::iter::successors(Some(first), |error| error.source()).skip(1);
        let cause = causes().last().unwrap_or(first).to_string();
        // A certificate's names are the server's own words.
        match cause.contains("certificate") {
            true if cause.contains("UnknownIssuer") => {
                Self::BadCertificate("its certificate has an unknown issuer".to_owned())
            }
            true if cause.contains("not valid for") => {
                Self::BadCertificate("its certificate is for another name".to_owned())
            }
            true => Self::BadCertificate(format!("{cause:.200}")),
            false if causes().any(|cause| cause.to_string().contains("tunnel")) => {
                Self::NoTunnel(format!("{cause:.200}"))
            }
            false => Self::Unreachable(format!("{cause:.200}")),
        }
    }

    /// Whether the same request may well succeed in a moment.
    pub fn is_passing(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_)
                | Self::NoTunnel(_)
                | Self::RateLimited
                | Self::ServiceFault
                | Self::CutOff
        )
    }

    /// What happened and what to do, outside a turn.
    pub fn diagnostic(&self) -> Diagnostic {
        use ModelError as E;
        let give_key = |source: &ModelSource| match source {
            ModelSource::OpenaiSubscription => NextStep::SignIn,
            _ => NextStep::EnterKey { variable: source.key_variable().to_owned() },
        };
        let mend_key = |source, key: &KeySource| match key {
            KeySource::Environment | KeySource::SignIn => give_key(source),
            KeySource::Entered | KeySource::Keyring => NextStep::ReplaceKey,
            KeySource::File | KeySource::Identity => {
                "ask whoever administers Heartwood here to renew it".into()
            }
        };
        let (code, hint) = match self {
            E::KeyMissing(source) | E::KeyForgotten(source) => (Code::KeyMissing, give_key(source)),
            E::KeyMalformed(source, key) => (Code::KeyMalformed, mend_key(source, key)),
            E::KeyRefused(source, key) => (Code::ModelRefusedKey, mend_key(source, key)),
            E::Own(error) => return error.clone(),
            E::Barred => (Code::ModelRefusedKey, "check that the key may use this model, and from this network or \
                 VPN".into()),
            E::RateLimited => (Code::ModelRateLimit, "wait a little".into()),
            E::OutOfCredit => (Code::ModelRateLimit, "check the account's credit or budget".into()),
            E::NotFound | E::Redirected => (
                Code::ModelRefusedRequest,
                NextStep::CheckAddress,
            ),
            E::Refused(_) | E::StaleReasoning | E::NoEncryptedReasoning | E::UnsignedCall | E::UnreasonedCall => (
                Code::ModelRefusedRequest,
                NextStep::CheckToolCalls,
            ),
            E::Filtered => (Code::ModelRefusedRequest, "put the request in other words, in a new session if need be".into()),
            E::AgainstPolicy => (
                Code::ModelRefusedRequest,
                "say what the research is for, in a new session, or connect another model".into(),
            ),
            E::NoToolCall => (Code::ModelNonsense, NextStep::CheckToolCalls),
            E::EffortRefused => (
                Code::ModelRefusedRequest,
                "set `model.reasoning_effort` in .heartwood/config.toml to one that this model takes, or remove it".into(),
            ),
            E::WantsResponses => (
                Code::ModelRefusedRequest,
                "connect it again with `--api responses`; if the service has no such API, set \
                 `model.reasoning_effort` to \"none\" in .heartwood/config.toml".into(),
            ),
            E::PromptCut => (
                Code::ContextFull,
                "give the model a larger window; for Ollama, start it with OLLAMA_CONTEXT_LENGTH=32768".into(),
            ),
            E::BadCertificate(_) => (
                Code::ModelUnavailable,
                "set SSL_CERT_FILE to your institution's certificates and run `heartwood stop`".into(),
            ),
            E::NoTunnel(_) => (
                Code::ModelUnavailable,
                "check HTTPS_PROXY, and that the proxy allows this service; after a change, run `heartwood stop`".into(),
            ),
            E::Unreachable(_) => (
                Code::ModelUnavailable,
                NextStep::CheckModelRuns,
            ),
            E::ServiceFault | E::CutOff => (Code::ModelUnavailable, "wait a moment".into()),
            E::Nonsense(_) => (Code::ModelNonsense, "if it happens again, connect another model".into()),
            E::NotTheApi => (Code::ModelNonsense, "check the service's address, and which API it speaks".into()),
            E::Silent(_) => (
                Code::ModelSilent,
                "if it is only slow, raise `limits.model_silence_seconds` in .heartwood/config.toml".into(),
            ),
            E::ContextFull | E::OutputLimit => (
                Code::ContextFull,
                "start a new session with `--session-id NAME`, or give the model a larger window".into(),
            ),
        };
        code.says(self.to_string(), hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_in_each_spelling() {
        let waits = [
            ("Please try again in 20ms.", Some(20)),
            ("Please try again in 1m2.5s. Visit", Some(62_500)),
            ("Please retry after 35 seconds.", Some(35_000)),
            ("Try again in a while", None),
            ("try again in 3 days", None),
            ("try again in 1.2.3s", None),
        ];
        for (words, millis) in waits {
            assert_eq!(named_wait(words.as_bytes()), millis.map(Duration::from_millis), "{words}");
        }
    }

    #[test]
    fn an_overflow_is_known_by_its_words_whatever_its_status() {
        let classify = |status, body: &str| {
            ModelError::classify(status, body.as_bytes(), Api::default(), ModelSource::Custom, None)
        };
        let llama = include_str!("../tests/it/llama-server/context-overflow.json");
        let vllm = "This model's maximum context length is 8192 tokens. Lower max_tokens";
        let openai = r#"{"error":{"code":"context_length_exceeded"}}"#;
        for body in [llama, vllm, openai] {
            assert_eq!(
                [400, 500].map(|status| classify(status, body)),
                [const { ModelError::ContextFull }; 2]
            );
        }
        assert_eq!(classify(400, "unknown field"), ModelError::Refused(400));
        assert_eq!(classify(500, "out of memory"), ModelError::ServiceFault);
    }
}
