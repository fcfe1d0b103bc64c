//! The project's files, as the researcher sees them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListFiles {
    /// Relative to the project. By default, the project itself.
    #[serde(default)]
    pub path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetText {
    /// Relative to the project.
    #[serde(default)]
    pub path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadText {
    pub path: String,
    /// In bytes.
    pub limit: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileText {
    pub path: String,
    pub text: String,
    /// The file is longer than this.
    pub truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadBase64 {
    pub path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IsInvented {
    pub path: String,
}
