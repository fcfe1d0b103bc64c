//! The kind of place that Heartwood runs in, told by its environment.

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Code, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Platform {
    #[default]
    Generic,
    Terra,
    Verily,
    Carina,
}

impl Platform {
    pub const ALL: [Self; 4] = [Self::Generic, Self::Terra, Self::Verily, Self::Carina];

    /// Names the platform outright.
    pub const VARIABLE: &str = "HEARTWOOD_PLATFORM";

    pub fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::Terra => "terra",
            Self::Verily => "verily",
            Self::Carina => "carina",
        }
    }

    /// What to know before leaving a job to run here.
    pub fn pausing(self) -> Option<&'static str> {
        match self {
            Self::Terra => Some(
                "Terra pauses a machine that looks idle, by default after 30 minutes, which ends its jobs. \
                 Heartwood cannot keep it awake: for long work, turn autopause off in the cloud environment's settings.",
            ),
            Self::Verily => Some(
                "If this app has autostop on, Workbench may stop it while a job runs, which ends the job. \
                 Heartwood cannot keep it awake: for long work, turn autostop off.",
            ),
            Self::Generic | Self::Carina => None,
        }
    }

    pub fn detect(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Result<Self> {
        let variables: BTreeMap<_, _> = variables
            .into_iter()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
            .map(|(name, value)| (name, value.to_string_lossy().trim().to_lowercase()))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        if let Some(named) = variables.get(Self::VARIABLE) {
            return Self::ALL.into_iter().find(|platform| platform.name() == named).ok_or_else(
                || {
                    Code::UnknownPlatform.says(
                        format!("{} names `{named:.60}`, which is not a platform", Self::VARIABLE),
                        "set it to `generic`, `terra`, `verily` or `carina`, or leave it unset",
                    )
                },
            );
        }
        let cluster = variables.get("SLURM_CLUSTER_NAME").map(String::as_str);
        // The cluster's name comes first: someone on Carina may well use a Google project.
        Ok(if matches!(cluster, Some("carina" | "carina2")) {
            Self::Carina
        } else if variables.contains_key("WORKBENCH_USER_EMAIL") {
            Self::Verily
        } else if variables
            .keys()
            .any(|name| name == "GOOGLE_PROJECT" || name.starts_with("WORKSPACE_"))
        {
            Self::Terra
        } else {
            Self::Generic
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_platform_is_detected_unless_it_is_named() {
        let detect = |variables: &str| {
            let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
            Platform::detect(pairs.map(|(name, value)| (name.into(), value.into())))
                .map_err(|e| e.code)
        };
        assert_eq!(
            detect("WORKSPACE=/w GOOGLE_PROJECT= SLURM_CLUSTER_NAME=other"),
            Ok(Platform::Generic)
        );
        assert_eq!(detect("GOOGLE_PROJECT=p"), Ok(Platform::Terra));
        assert_eq!(detect("WORKSPACE_BUCKET=gs://b"), Ok(Platform::Terra));
        assert_eq!(
            detect("WORKSPACE_CDR=p.d WORKBENCH_USER_EMAIL=a PET_SA_EMAIL=b"),
            Ok(Platform::Verily)
        );
        assert_eq!(detect("WORKSPACE_CDR=p.d PET_SA_EMAIL=b"), Ok(Platform::Terra));
        assert_eq!(detect("SLURM_CLUSTER_NAME=carina2 GOOGLE_PROJECT=p"), Ok(Platform::Carina));
        assert_eq!(detect("HEARTWOOD_PLATFORM=Generic GOOGLE_PROJECT=p"), Ok(Platform::Generic));
        assert_eq!(detect("HEARTWOOD_PLATFORM=tera"), Err(Code::UnknownPlatform));
    }
}
