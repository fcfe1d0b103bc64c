//! Which sandbox this host has, as the self-test finds it.

use std::collections::BTreeMap;

use heartwood_project::Project;
use heartwood_protocol::{Code, Diagnostic, Profile, Result, SandboxReport, SandboxTier};
use heartwood_sandbox::{Grants, Measured, Scratch};

use crate::launch::confinement::{Confinement, RunsFor};

/// The tier that `HEARTWOOD_SANDBOX` asks for, if any.
pub fn wanted_tier(profile: &Profile) -> Result<Option<SandboxTier>> {
    let tier = |name: &String| {
        SandboxTier::ALL
            .into_iter()
            .find(|tier| tier.name().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| {
                Code::Usage.says(
                    format!("HEARTWOOD_SANDBOX is `{name:.40}`, which is no tier"),
                    "set it to namespaces or supervised, or unset it",
                )
            })
    };
    profile.get("HEARTWOOD_SANDBOX").map(tier).transpose()
}

/// Finds the best sandbox on this host. A tier that was asked for is never replaced by another.
pub async fn self_test(
    project: &Project,
    scratch: &Scratch,
    wanted: Option<SandboxTier>,
) -> Result<Measured> {
    let confinement = Confinement::new(project, scratch, BTreeMap::new(), RunsFor::Nothing)?;
    let failed = |error: std::io::Error| {
        Code::CannotLaunch.says(
            format!("cannot run the sandbox's self-test: {error}"),
            "check `ulimit -a`, and the space in TMPDIR",
        )
    };
    let state = Some(project.state().join(".gitignore")).filter(|file| file.is_file());
    let measured = heartwood_sandbox::measure(
        wanted,
        confinement.policy.clone(),
        &confinement.caps(None),
        scratch,
        state,
    )
    .await
    .map_err(failed)?;
    match (wanted, measured.report.tier) {
        (Some(wanted), tier) if wanted != tier => {
            Err(unavailable(wanted, &measured.report.obstacles))
        }
        // Only the host may be the reason for having no sandbox: an action can change the project.
        (None, SandboxTier::None) => {
            let bare = Grants::default()
                .policy(&scratch.writable(), scratch, &mut BTreeMap::new())
                .map_err(failed)?;
            match heartwood_sandbox::measure(None, bare, &confinement.caps(None), scratch, None).await.map_err(failed)?.report.tier {
                SandboxTier::None => Ok(measured),
                _ => Err(Code::SandboxUnavailable.says(
                    format!("the sandbox works on this host, but not in this project ({})", measured.report.obstacles.join("; ")),
                    "check that the folder is yours and readable (`chmod u+rwx .`), and that `.git` is in order",
                )),
            }
        }
        _ => Ok(measured),
    }
}

pub fn unavailable(tier: SandboxTier, obstacles: &[String]) -> Diagnostic {
    Code::SandboxUnavailable.says(
        format!(
            "the `{}` sandbox tier does not work on this host ({})",
            tier.name(),
            obstacles.join("; ")
        ),
        "unset HEARTWOOD_SANDBOX to let Heartwood choose",
    )
}

/// A tier counts for what depends on it only as far as the self-test bore it out.
pub(crate) fn proven_tier(report: &SandboxReport) -> SandboxTier {
    if report.is_proven() { report.tier } else { SandboxTier::None }
}
