//! Model services, the ways to speak to them, and where their keys come from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Prices, Usage};

/// The model that a researcher asks for, not yet checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelChoice {
    pub source: ModelSource,
    pub id: String,
    /// By default, the source's own or the policy's.
    pub base_url: Option<String>,
    pub api: Option<Api>,
    #[serde(default)]
    pub tool_calls: ToolCallMode,
    /// The size of the model's window.
    pub context_tokens: Option<u32>,
}

/// A [`ModelChoice`] before the model is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceChoice {
    pub source: ModelSource,
    pub base_url: Option<String>,
    pub api: Option<Api>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ModelSource {
    StanfordAiApiGateway,
    Openai,
    Anthropic,
    /// Any compatible service.
    Custom,
    /// A model that Heartwood runs itself. It has no address and no key.
    Heartwood,
    /// A ChatGPT account, which OpenHands signs in to.
    OpenaiSubscription,
}

impl ModelSource {
    pub const ALL: [Self; 6] = [
        Self::StanfordAiApiGateway,
        Self::Openai,
        Self::Anthropic,
        Self::Custom,
        Self::Heartwood,
        Self::OpenaiSubscription,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::StanfordAiApiGateway => "stanford-ai-api-gateway",
            Self::Openai => "openai",
            Self::Anthropic => "anthropic",
            Self::Custom => "custom",
            Self::Heartwood => "heartwood",
            Self::OpenaiSubscription => "openai-subscription",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::StanfordAiApiGateway => "Stanford AI API Gateway",
            Self::Openai => "OpenAI",
            Self::Anthropic => "Anthropic",
            Self::Custom => "Another service",
            Self::Heartwood => "A local model, run by Heartwood beside your data",
            Self::OpenaiSubscription => "Sign in with ChatGPT",
        }
    }

    pub fn takes_key(self) -> bool {
        !matches!(self, Self::Heartwood | Self::OpenaiSubscription)
    }

    /// The environment variable that this source's key is bound to, if it takes one.
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::StanfordAiApiGateway => "STANFORD_AI_API_KEY",
            Self::Openai => "OPENAI_API_KEY",
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Custom | Self::Heartwood | Self::OpenaiSubscription => {
                "HEARTWOOD_CUSTOM_MODEL_API_KEY"
            }
        }
    }

    pub fn address(self) -> Option<&'static str> {
        match self {
            Self::StanfordAiApiGateway => Some("https://aiapi-prod.stanford.edu/v1"),
            Self::Openai => Some("https://api.openai.com/v1"),
            Self::Anthropic => Some("https://api.anthropic.com/v1"),
            Self::OpenaiSubscription => Some("https://chatgpt.com/backend-api/codex"),
            Self::Custom | Self::Heartwood => None,
        }
    }

    pub fn api(self) -> Api {
        match self {
            Self::Openai | Self::OpenaiSubscription => Api::Responses,
            Self::Anthropic => Api::Messages,
            Self::StanfordAiApiGateway | Self::Custom | Self::Heartwood => Api::ChatCompletions,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    ChatCompletions,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
}

impl Api {
    pub const ALL: [Self; 3] = [Self::ChatCompletions, Self::Responses, Self::Messages];

    pub fn name(self) -> &'static str {
        match self {
            Self::ChatCompletions => "chat-completions",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    /// Below the base URL.
    pub fn path(self) -> &'static str {
        if self == Self::ChatCompletions { "chat/completions" } else { self.name() }
    }
}

/// How tools are offered to the model and how its calls are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ToolCallMode {
    /// Offered through the API; calls are read from the API or, failing that, from the text.
    #[default]
    Auto,
    /// Offered and read through the API alone.
    Native,
    /// Described in the system prompt and read from the text.
    Text,
}

impl ToolCallMode {
    pub const ALL: [Self; 3] = [Self::Auto, Self::Native, Self::Text];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Native => "native",
            Self::Text => "text",
        }
    }
}

/// Where a key comes from, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum KeySource {
    Entered,
    Environment,
    File,
    Keyring,
    /// A token that the deployment's command prints.
    Identity,
    /// OpenHands holds it, for a ChatGPT account.
    SignIn,
}

impl KeySource {
    /// Completes "the key comes from".
    pub fn describe(self, source: ModelSource) -> &'static str {
        match self {
            Self::Entered => "what you entered",
            Self::Environment => source.key_variable(),
            Self::File => "the file that the policy names",
            Self::Keyring => "the system keyring",
            Self::Identity => "the platform's identity, by the policy's command",
            Self::SignIn => "your ChatGPT sign-in",
        }
    }
}

/// Why the policy allows a route.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RouteRule {
    Listed,
    #[default]
    Unlisted,
}

/// A route that the policy allows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub source: ModelSource,
    /// Null where the researcher gives the address, and for `heartwood`, which has none.
    pub base_url: Option<String>,
    /// The deployment supplies the credential, so nobody is asked for a key.
    pub is_key_supplied: bool,
    /// Its key may be saved in the system keyring.
    pub may_remember: bool,
}

impl Offer {
    pub fn takes_any_address(&self) -> bool {
        self.source == ModelSource::Custom && self.base_url.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ListedModel {
    pub id: String,
    /// Where the service says.
    pub context_tokens: Option<u32>,
}

/// What a request was for.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    #[default]
    Turn,
    Validation,
    Specialist,
}

/// What the record keeps of a request to a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelCall {
    pub source: ModelSource,
    pub origin: String,
    pub model: String,
    #[serde(default)]
    pub api: Api,
    #[serde(default)]
    pub purpose: Purpose,
    #[serde(default)]
    pub rule: RouteRule,
    pub request_bytes: usize,
    #[serde(default)]
    pub data: crate::data::DataAccess,
    /// `None` outside a session, and for a request that was not sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<crate::Splice>,
    /// As the project's settings then had them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prices: Option<Prices>,
}

/// What the record keeps of the answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub usage: Option<Usage>,
    /// The model that the response names.
    pub answered_by: Option<String>,
    #[serde(default)]
    pub response_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Forgotten {
    /// There was a key in memory or in the keyring.
    pub forgotten: bool,
    /// Where the next request would still get one.
    pub remaining: Option<KeySource>,
}
