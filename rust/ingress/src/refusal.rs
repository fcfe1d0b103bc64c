//! Why a request is turned away. A refusal repeats nothing that the request said.

use heartwood_protocol::{Code, Diagnostic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the connection does not come from the declared proxy or user")]
    ForeignPeer,
    #[error("the request is for a host that this gateway does not serve")]
    ForeignHost,
    #[error("the request comes from another site")]
    ForeignOrigin,
    #[error("a write or a WebSocket must state its origin")]
    MissingOrigin,
    #[error("the request has forwarding headers that the declared route does not set")]
    UndeclaredForwarding,
    #[error("the proxy's headers are incomplete, or contradict the declared route")]
    WrongForwarding,
    #[error("the proxy did not identify itself")]
    UnprovenProxy,
    #[error("the path is outside the declared base path")]
    OutsideBase,

    #[error("a header that decides access is repeated")]
    RepeatedHeader,
    #[error("a header is malformed")]
    BadHeader,
    #[error("the path is encoded, traversing or malformed")]
    BadPath,
    #[error("the query is not properly encoded")]
    BadQuery,
    #[error("the body is not UTF-8")]
    NotUtf8,
    #[error("the body did not arrive in time")]
    Stalled,

    #[error("the token is missing or wrong")]
    WrongToken,
    #[error("the body is over 1 MiB")]
    TooLarge,
}

impl Refusal {
    /// The HTTP status of the answer.
    pub fn status(self) -> u16 {
        match self.code() {
            Code::MalformedRequest => 400,
            Code::WrongToken => 401,
            Code::RequestTooLarge => 413,
            _ => 403,
        }
    }

    fn code(self) -> Code {
        match self {
            Self::ForeignPeer
            | Self::ForeignHost
            | Self::ForeignOrigin
            | Self::MissingOrigin
            | Self::UndeclaredForwarding
            | Self::WrongForwarding
            | Self::UnprovenProxy
            | Self::OutsideBase => Code::OffRoute,
            Self::RepeatedHeader
            | Self::BadHeader
            | Self::BadPath
            | Self::BadQuery
            | Self::NotUtf8
            | Self::Stalled => Code::MalformedRequest,
            Self::WrongToken => Code::WrongToken,
            Self::TooLarge => Code::RequestTooLarge,
        }
    }
}

impl From<Refusal> for Diagnostic {
    fn from(refusal: Refusal) -> Self {
        let hint = match refusal.code() {
            _ if refusal == Refusal::Stalled => "check the connection, and send it again",
            Code::MalformedRequest => "send each header once, a plain path, and text in UTF-8",
            Code::WrongToken => {
                "open the whole link that Heartwood printed as it started, or reload its tab in JupyterLab"
            }
            Code::RequestTooLarge => "save the text as a file in the project, and name the file",
            _ => {
                "open Heartwood from its tile or from the link that it printed; behind a proxy, \
                 check the flags of `heartwood gateway serve`"
            }
        };
        refusal.code().says(refusal.to_string(), hint)
    }
}
