//! The project's model and its key.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::engine::DeviceCode;
use crate::{Handover, ListedModel, ModelChoice, ServiceChoice};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChooseModel {
    pub model: ModelChoice,
    /// Also saves its key in the keyring.
    pub remember: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListModels(pub ServiceChoice);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProbeModels {
    pub service: ServiceChoice,
    /// With the key, which no other standalone method is given.
    pub handover: Handover,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Models {
    /// In the service's own order.
    pub models: Vec<ListedModel>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ValidateModel {}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// Wait a few seconds for the last code to be entered, instead of drawing one.
    #[serde(default)]
    pub wait: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SigningIn {
    /// Null once you are signed in.
    pub waiting: Option<DeviceCode>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgetKey {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteSavedKey {}
