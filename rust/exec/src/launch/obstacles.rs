//! Telling from a command's output that the sandbox is why it failed, and what would cure that.
//!
//! A path is judged by its name alone, or the note would tell a model what exists in the home.

use std::path::{Component, Path};

use heartwood_sandbox::Access;

use super::confinement::Confinement;

const UNREADABLE: [&str; 4] =
    ["No such file", "Permission denied", "cannot open", "does not exist"];
const UNWRITABLE: [&str; 3] = ["Read-only file system", "Permission denied", "is not writable"];
const NO_PACKAGE: [&str; 2] = ["ModuleNotFoundError", "there is no package called"];
const NO_NAME: [&str; 3] =
    ["Temporary failure in name resolution", "Could not resolve host", "Network is unreachable"];

const WORKTREE: &str = "This is a git worktree, whose history lies outside the sandbox. The researcher can run \
    `heartwood sandbox allow --input` and `heartwood data open` on the main .git folder, and `heartwood data open .git`";
const HOME: &str = "In the sandbox, ~ is an empty folder and not the researcher's home. They can run \
    `heartwood sandbox allow --input` on a folder there, which you then name by its full path";

/// The note for a command that failed with this output.
pub fn explain(confinement: &Confinement, output: &str) -> Option<String> {
    output.lines().rev().find_map(|line| {
        let says = |signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
        if says(&NO_PACKAGE) {
            return confinement.venv.as_ref()?.obstacle();
        } else if line.contains("not a git repository") && confinement.policy.project().join(".git").is_file() {
            return Some(WORKTREE.to_owned());
        } else if let Some(start) = line.strip_suffix(": cannot execute: required file not found") {
            return hidden_program(confinement, start.rsplit(['/', ' ']).next()?);
        } else if says(&NO_NAME) {
            return Some("The sandbox has no network. The researcher can allow a web address with `heartwood sandbox allow --host HOST`".to_owned());
        } else if let Some(start) = line.strip_suffix(": command not found") {
            return hidden_program(confinement, start.rsplit(' ').next()?);
        }
        // A program begins its message with its own path.
        let is_program = |start: &str| start.starts_with('/') && start.contains("/bin/") && !start.contains(' ');
        let line = line.split_once(": ").filter(|it| is_program(it.0)).map_or(line, |it| it.1);
        let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c)).map(Path::new);
        let is_plain = |it: &&Path| it.is_absolute() && it.iter().count() > 2 && !it.components().any(|it| it == Component::ParentDir);
        let policy = &confinement.policy;
        let is_own = |it: &Path| it.starts_with(policy.project()) || policy.conceals(it) || ["/proc", "/dev", "/tmp", "/bin"].iter().any(|own| it.starts_with(own) && it.iter().count() < 4);
        words.filter(is_plain).filter(|it| !is_own(it)).rev().find_map(|path| match policy.access(path) {
            Access::Hidden if says(&UNREADABLE) => Some(format!(
                "{:.300} is outside the sandbox, so commands cannot use it even if it exists. The researcher can run \
                 `heartwood sandbox allow --input` on its folder, and then `heartwood data open` if you may read that",
                path.to_string_lossy()
            )),
            Access::Read if says(&UNWRITABLE) => Some(format!(
                "{:.300} is read-only in the sandbox. Write in the project or in $TMPDIR",
                path.to_string_lossy()
            )),
            Access::Write if says(&UNREADABLE) && confinement.is_in_own_home(path) => Some(HOME.to_owned()),
            _ => None,
        })
    })
}

/// One that is on the researcher's own `PATH`.
fn hidden_program(confinement: &Confinement, name: &str) -> Option<String> {
    let policy = &confinement.policy;
    let folders = confinement.variables().get("PATH").into_iter().flat_map(std::env::split_paths);
    let mut programs = folders
        .filter(|it| it.is_absolute() && !it.starts_with(policy.project()) && !name.contains('/'))
        .map(|it| it.join(name));
    let program = programs.find(|it| it.is_file())?.canonicalize().ok()?;
    (policy.access(&program) == Access::Hidden && !policy.conceals(&program)).then(|| format!(
        "{name} is installed in a folder that the sandbox hides. The researcher can install it with conda, load \
         it as a module, or run `heartwood sandbox allow --input` and `heartwood data open` on its folder"
    ))
}
