//! The project's own Python environment and R library, which actions use without their being activated.
//!
//! An action can write both, so they are taken up only once the sandbox has been drawn, and make
//! nothing readable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use heartwood_sandbox::{Access, Policy};

pub(crate) const VENV: &str = ".venv";
pub(crate) const R_LIBRARY: &str = ".r/lib/R";

type Variables = BTreeMap<String, String>;

pub struct Venv {
    pub folder: PathBuf,
    /// The real path of its Python, if the sandbox can run that.
    pub python: Option<PathBuf>,
}

impl Venv {
    /// The one that is active, if that is in the project, or else the one with a usual name.
    pub(crate) fn of(policy: &Policy, variables: &Variables) -> Option<Self> {
        let project = policy.project();
        let active = variables.get("VIRTUAL_ENV").and_then(|it| Path::new(it).canonicalize().ok());
        let usual = [VENV, "venv", "env"].map(|name| project.join(name));
        let mut folders = active.into_iter().filter(|it| it.starts_with(project)).chain(usual);
        let is_there = |it: &PathBuf| {
            !it.is_symlink()
                && it.join("pyvenv.cfg").is_file()
                && it.join("bin/python").symlink_metadata().is_ok()
        };
        let folder = folders.find(is_there)?;
        let python = folder.join("bin/python").canonicalize().ok();
        let is_usable = |it: &PathBuf| policy.access(it) != Access::Hidden && !policy.withholds(it);
        Some(Self { python: python.filter(is_usable), folder })
    }

    /// Why commands do not use it, with the cure.
    pub fn obstacle(&self) -> Option<String> {
        let name = self.folder.file_name()?.to_string_lossy().replace(char::is_control, "?");
        self.python.is_none().then(|| format!(
            "The project's {name} is not used: its Python is gone, or is one that the sandbox hides. The \
             researcher can run `source {name}/bin/activate`, and start Heartwood from there"
        ))
    }
}

pub(super) fn activate(project: &Path, venv: Option<&Venv>, variables: &mut Variables) {
    let mut put_first = |name: &str, folder: PathBuf| {
        let others = variables
            .get(name)
            .into_iter()
            .flat_map(std::env::split_paths)
            .filter(|it| *it != folder);
        if let Ok(list) = std::env::join_paths([folder.clone()].into_iter().chain(others)) {
            variables.insert(name.to_owned(), list.to_string_lossy().into_owned());
        }
    };
    if project.join(R_LIBRARY).is_dir() {
        put_first("R_LIBS", project.join(R_LIBRARY));
    }
    if let Some(Venv { folder, .. }) = venv.filter(|it| it.python.is_some()) {
        put_first("PATH", folder.join("bin"));
        variables.insert("VIRTUAL_ENV".to_owned(), folder.to_string_lossy().into_owned());
    }
}
