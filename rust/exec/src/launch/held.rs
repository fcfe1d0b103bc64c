//! Held files at a launch: refusing one, lending a notebook, and holding them with no supervisor.

use std::path::Path;

use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Code, Diagnostic, NextStep, Result};
use heartwood_sandbox::{Job, Method, Policy};
use heartwood_visibility::{Ground, SURVEYED, Survey, Visibility};

use crate::action::Operation;

/// Follows the output of an action that was refused a held file.
pub(crate) const MET: &str = "It was refused a held file, which may be participants' data. Do not work \
round this: ask the researcher to keep that file from you, which gives you a stand-in, or to open it.";

/// Each takes time at every launch.
const MOST_MOUNTS: usize = 2000;

/// Previews are made outside the sandbox, where the file can be read. With `is_on_cells`, a notebook
/// that is held only for its outputs passes.
pub fn refuse(policy: &Policy, name: &str, is_on_cells: bool) -> Result<()> {
    match policy.visibility.as_ref().map(|it| it.ground_at(&policy.project().join(name))) {
        Some(Ground::Outputs) if is_on_cells => Ok(()),
        Some(Ground::Outputs) => Err(Code::FileHeld.says(
            format!(
                "`{name}` is held, since it has outputs, pictures or settings that no action made"
            ),
            "use the notebook tool, which reads and edits its cells",
        )),
        Some(ground) if ground.is_held() => Err(Code::FileHeld.says(
            format!("`{name}` is held, since it may be participants' data"),
            "ask the researcher to keep it from you, which gives you a stand-in, or to open it",
        )),
        _ => Ok(()),
    }
}

/// Lets Heartwood's own tool use the notebook, if that is held only for its outputs.
pub fn lend(policy: &mut Policy, notebook: &str) {
    let path = policy.project().join(notebook);
    if policy.visibility.as_ref().is_some_and(|it| it.ground_at(&path) == Ground::Outputs) {
        policy.lend(path);
    }
}

/// Without a proven sandbox nothing can be held, so there must be nothing to hold.
pub(crate) fn require_none(visibility: &Visibility) -> Result<()> {
    let Survey { held, is_partial, .. } = visibility.survey(SURVEYED);
    (held.is_empty() && !is_partial).then_some(()).ok_or_else(|| {
        Code::DataUnhidden.says(
            "this project has files that may be data, and they cannot be held from the model, since no sandbox is proven here",
            "run `heartwood sandbox check` to see why").or(NextStep::OpenProject)
    })
}

/// Where there is no supervisor: the job with a mount over each held file, and what is held now.
pub(crate) fn by_mounts(job: &Job) -> Option<Result<(Job, Survey), Diagnostic>> {
    let visibility = job.policy.visibility.as_ref().filter(|it| it.is_guarding())?;
    (!job.method.has_supervisor()).then(|| {
        let (survey, mut job) = (visibility.survey(SURVEYED), job.clone());
        let Visibility { rules, .. } = visibility;
        let outermost = |file: &'_ Path| {
            let input = rules.inputs.iter().find(|input| file.starts_with(input));
            let area = input.and_then(|input| input.parent()).unwrap_or(&rules.root);
            survey.outermost(file, area).to_owned()
        };
        let held = survey.held.iter().filter(|file| Some(&*file.path) != job.policy.lent());
        let held = held.filter(|file| !file.path.is_symlink() && job.method != Method::Unconfined);
        // A mount over a file leaves its name in sight, so whole folders are covered where they can be.
        let mut covered: Vec<_> = held.map(|file| outermost(&file.path)).collect();
        covered.dedup();
        if survey.is_partial || covered.len() > MOST_MOUNTS {
            return Err(Code::DataUnhidden.says(
                "there are too many files to hold on a kernel before Linux 5.9",
                "move the data into folders of its own",
            ));
        }
        covered.iter().for_each(|path| job.policy.conceal(path, None));
        Ok((job, survey))
    })
}

/// An edit's preview is made outside the sandbox, where the real data lies.
pub fn refuse_hidden(
    policy: &Policy,
    file: &ProjectPath,
    operation: &Operation,
) -> Result<(), Diagnostic> {
    refuse(policy, file.as_str(), operation.is_of_notebook_tool())?;
    match policy.conceals(&policy.project().join(file.as_str())) {
        true => Err(Code::ReservedPath.says(
            format!(
                "`{}` is controlled data or may hold it, so it cannot be changed",
                file.as_str()
            ),
            "write to another file",
        )),
        false => Ok(()),
    }
}
