//! What composes a session's requests and reads the model's calls, and signing in with ChatGPT.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The workers reach into the SDK, so they suit this version alone.
pub const OPENHANDS_VERSION: &str = "1.58.2";

/// The only ones that this version of the SDK will use with a ChatGPT account.
pub const SUBSCRIPTION_MODELS: &str = "gpt-5.5 gpt-5.6-luna gpt-5.6-sol gpt-5.6-terra \
    gpt-6-astra gpt-6-luna gpt-6-sol gpt-6.1-sol";

pub const SUBSCRIPTION_WARNING: &str = "A ChatGPT account does not suit controlled data: what is sent \
    falls under OpenAI's terms for consumers, not under an agreement of your institution.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    #[default]
    Native,
    Openhands,
}

impl Engine {
    pub const ALL: [Self; 2] = [Self::Native, Self::Openhands];

    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Openhands => "openhands",
        }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::Native => crate::VERSION,
            Self::Openhands => OPENHANDS_VERSION,
        }
    }
}

/// What the researcher enters at OpenAI to sign in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeviceCode {
    pub url: String,
    pub code: String,
}
