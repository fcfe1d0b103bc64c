//! Held files in a session: what the model is told of them, and holding them with no supervisor.

use std::collections::BTreeMap;
use std::path::Path;

use heartwood_project::Register;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Code, Diagnostic, NextStep, Result};
use heartwood_sandbox::{Job, Method, Policy};
use heartwood_visibility::{Ground, SURVEYED, Survey, Visibility};

use crate::prompt::within;

/// Follows the output of an action that was refused a held file.
pub(crate) const MET: &str = "It was refused a held file, which may be participants' data. Do not work \
round this: ask the researcher to keep that file from you, which gives you a stand-in, or to open it.";

/// The prompt is made for every turn, and needs no exact count.
const GLANCED: usize = 20_000;
const GROUPS_BYTES: usize = 300;
/// Each takes time at every launch.
const MOST_MOUNTS: usize = 2000;

/// What the system prompt says. It names no held file, since a name can be a participant's.
pub(crate) fn briefing(policy: &Policy, register: &Register) -> String {
    let Some(visibility) = policy.visibility.as_ref() else { return String::new() };
    let (survey, root) = (visibility.survey(GLANCED), &visibility.rules.root);
    let groups = heartwood_data::held_groups(visibility, &survey, register);
    let mut counts = BTreeMap::<_, usize>::new();
    for group in &groups {
        let folder = root.join(&group.folder);
        let is_named = folder.ancestors().take_while(|above| above != root).all(|above| {
            !visibility.covers(above)
                || visibility.rules.inputs.iter().any(|input| input == above)
                || visibility.is_listed(above)
        });
        let place = match group.folder.replace(char::is_control, "?") {
            folder if is_named && folder != "." => format!(" in {folder}/"),
            _ => String::new(),
        };
        *counts.entry((group.kind, place)).or_default() += group.count;
    }
    let counted = counts.iter().map(|((kind, place), count)| kind.counted(*count) + place);
    let has_git = survey.held.iter().any(|file| file.path == root.join(".git"));
    let git = if has_git { "\n.git is held, so git cannot be used." } else { "" };
    match counts.len() {
        0 => git.to_owned(),
        count => format!(
            "\n\nHeld from you, as possibly participants' data: {}. You cannot read or list them. If you need \
             them, do not guess: ask the researcher to keep them from you (`heartwood data add`), which gives \
             you a stand-in, or to open them (`heartwood data open`).{git}",
            within(GROUPS_BYTES, count, counted, ", ")
        ),
    }
}

/// Previews are made outside the sandbox, where the file can be read. With `is_on_cells`, a notebook
/// that is held only for its outputs passes.
pub(crate) fn refuse(policy: &Policy, file: &ProjectPath, is_on_cells: bool) -> Result<()> {
    let (name, visibility) = (file.as_str(), policy.visibility.as_ref());
    match visibility.map(|it| it.ground_at(&policy.project().join(name))) {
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
pub(crate) fn lend(policy: &mut Policy, notebook: &str) {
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
