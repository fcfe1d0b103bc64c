//! The categories of model failure.

use std::time::Duration;

use heartwood_protocol::{Code, Diagnostic, ModelSource};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    #[error("the model service wants a key, and Heartwood has none")]
    KeyMissing(ModelSource),
    #[error("the model key holds characters that a key cannot have")]
    KeyMalformed(ModelSource),
    #[error("the model service refused the key")]
    KeyRefused(ModelSource),
    #[error("the model service is limiting requests, or the account is out of credit")]
    RateLimited,
    #[error("the model service does not know this model or this address (HTTP 404)")]
    NotFound,
    #[error("the model service answered with a redirect, which Heartwood does not follow")]
    Redirected,
    #[error("the model service refused the request (HTTP {0})")]
    Refused(u16),
    /// The cause is in the words of our own system or TLS library.
    #[error("cannot reach the model service: {0}")]
    Unreachable(String),
    #[error("the model service reported a fault of its own")]
    ServiceFault,
    #[error("the model's reply was cut off")]
    CutOff,
    #[error("the model's reply cannot be used: {0}")]
    Nonsense(&'static str),
    #[error("the model sent nothing for {} seconds", .0.as_secs())]
    Silent(Duration),
    #[error("the conversation does not fit in the model's context window")]
    ContextFull,
}

impl ModelError {
    /// The category of a failure that came with `body`, which is read here and goes no further.
    pub(crate) fn classify(status: u16, body: &[u8], source: ModelSource, sent_key: bool) -> Self {
        match status {
            401 | 403 if sent_key => Self::KeyRefused(source),
            401 | 403 => Self::KeyMissing(source),
            402 | 429 => Self::RateLimited,
            // Servers disagree about the status of an overflow, and some call it their own fault.
            _ if tells_of_overflow(body) => Self::ContextFull,
            300..400 => Self::Redirected,
            404 => Self::NotFound,
            413 => Self::ContextFull,
            400..500 => Self::Refused(status),
            _ => Self::ServiceFault,
        }
    }

    /// The category of an error that arrived inside a stream that had begun well.
    pub(crate) fn in_stream(body: &[u8]) -> Self {
        if tells_of_overflow(body) { Self::ContextFull } else { Self::ServiceFault }
    }

    pub(crate) fn transport(error: &reqwest::Error) -> Self {
        let first: &dyn std::error::Error = error;
        let cause = std::iter::successors(Some(first), |error| error.source()).last();
        Self::Unreachable(format!("{:.200}", cause.unwrap_or(first).to_string()))
    }
}

fn tells_of_overflow(body: &[u8]) -> bool {
    const SIGNS: [&str; 7] = [
        "exceed_context_size",
        "context_length_exceeded",
        "maximum context length",
        "maximum model length",
        "exceeds the available context",
        "exceeds the context window",
        "prompt is too long",
    ];
    let body = String::from_utf8_lossy(body).to_lowercase();
    SIGNS.iter().any(|sign| body.contains(sign))
}

impl From<ModelError> for Diagnostic {
    fn from(error: ModelError) -> Self {
        use ModelError as E;
        let set_key =
            |source: &ModelSource| format!("set {} to a working key", source.key_variable());
        let (code, first) = match &error {
            E::KeyMissing(source) => (Code::KeyMissing, set_key(source)),
            E::KeyMalformed(source) => (Code::KeyMalformed, set_key(source)),
            E::KeyRefused(source) => (Code::ModelRefusedKey, set_key(source)),
            E::RateLimited => (Code::ModelRateLimit, "wait a little, or check the account".into()),
            E::NotFound | E::Redirected => (
                Code::ModelRefusedRequest,
                "check the model's name and base URL (it often ends in /v1) with `heartwood setup`".into(),
            ),
            E::Refused(_) => (
                Code::ModelRefusedRequest,
                "check the model's name; if it has no tool support, run `heartwood setup --tool-calls text`".into(),
            ),
            E::Unreachable(why) if why.contains("certificate") => (
Code::ModelUnavailable, "set SSL_CERT_FILE to your institution's certificates and run `heartwood stop`".into()),
E::Unreachable(_) => (
                Code::ModelUnavailable,
                "check that the service is running at the address that `heartwood doctor` shows".into(),
            ),
            E::ServiceFault | E::CutOff => (Code::ModelUnavailable, "wait a moment".into()),
            E::Nonsense(_) => (
                Code::ModelNonsense,
                "check that the address is that of a chat-completions service".into(),
            ),
            E::Silent(_) => (
                Code::ModelSilent,
                "if it is only slow, raise `limits.model_silence_seconds` in .heartwood/config.toml".into(),
            ),
            E::ContextFull => {
                let hint = "start a new session with `--session-id NAME`, or give the model a larger window";
                return Code::ContextFull.says(error.to_string(), hint);
            }
        };
        code.says(error.to_string(), format!("{first}, then run `heartwood resume`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_is_known_by_its_words_whatever_its_status() {
        let classify = |status, body: &str| {
            ModelError::classify(status, body.as_bytes(), ModelSource::Custom, true)
        };
        let llama = include_str!("../tests/it/llama-server/context-overflow.json");
        let vllm =
            "This model's maximum context length is 8192 tokens. However, you requested 9000";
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
