//! Setting a project up, its terms, and its service.

use serde::{Deserialize, Serialize};

use crate::{Denial, KeySource, ModelChoice, SandboxReport, TermsChange};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SurveyFolder {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfirmFolder {
    /// The one that is to follow. If it would be refused, the folder is not confirmed.
    pub model: Option<ModelChoice>,
    pub remember: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DescribeService {}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceInfo {
    pub pid: u32,
    /// Of the key in its memory, if that is for the project's model.
    pub held_key: Option<KeySource>,
    pub sandbox: SandboxReport,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GetOverview {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeTerms(pub TermsChange);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReportDenials {
    pub denials: Vec<Denial>,
}
