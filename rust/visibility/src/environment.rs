//! Package environments, whose files are visible whatever their kind.
//!
//! Only the parts in which installers put packages count, and only under a marker that no action
//! made. So a marker that an action plants opens nothing, and nor does one at the top of a project
//! open the data beside it.

use std::path::Path;

use heartwood_protocol::is_in;

use crate::{MadeKind, Subject, Visibility};

const VENV_MARKER: &str = "pyvenv.cfg";
const CONDA_MARKER: &str = "conda-meta/history";
pub(crate) const MARKERS: [&str; 2] = [VENV_MARKER, CONDA_MARKER];

/// Actions cannot move a held file into one of these, so their names are enough.
const BY_NAME: [&[&str]; 4] =
    [&["node_modules"], &["renv", "library"], &["renv", "staging"], &["packrat", "lib"]];
const CONDA_PARTS: &str = "bin sbin condabin lib lib64 libexec include share etc ssl man fonts \
    conda-meta compiler_compat x86_64-conda-linux-gnu x86_64-conda_cos6-linux-gnu";

/// Whether a file at `path` would mark an environment.
pub fn is_marker(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.eq_ignore_ascii_case(VENV_MARKER) || name.eq_ignore_ascii_case("history")
}

impl Visibility {
    pub(crate) fn is_environment(&self, path: &Path) -> bool {
        let Some(area) = self.area(path) else { return false };
        let inside = crate::within(path, area).unwrap_or(path);
        let names: Vec<_> = inside.iter().map(|name| name.to_str().unwrap_or_default()).collect();
        let mut prefix = area.to_owned();
        (0..names.len()).any(|at| {
            let is_it = self.is_part(&prefix, &names[at..]);
            prefix.push(names[at]);
            is_it
        })
    }

    /// Whether `rest` leads from an environment at `prefix` into one of its parts.
    fn is_part(&self, prefix: &Path, rest: &[&str]) -> bool {
        let is_library = matches!(rest, ["lib" | "lib64", runtime, _, ..]
            if runtime.starts_with("python3") || *runtime == "R");
        let is_of_venv = is_library
            || matches!(
                rest,
                [VENV_MARKER | "lib64"]
                    | ["bin", _]
                    | ["include", "site", ..]
                    | ["share" | "etc", "jupyter" | "man", ..]
            );
        let is_of_conda = is_in(CONDA_PARTS, rest[0]) && prefix != self.rules.root;
        // An action's own environment, in which the researcher may install more.
        let is_actions = || {
            let made = self.made(&prefix.join(rest[0]).join(rest[1]));
            made.is_some_and(|made| made.thing == MadeKind::Folder)
        };
        BY_NAME.iter().any(|names| rest.len() > names.len() && rest.starts_with(names))
            || is_of_venv && self.is_marked(&prefix.join(VENV_MARKER))
            || is_of_conda && self.is_marked(&prefix.join(CONDA_MARKER))
            || is_library && is_actions()
    }

    fn is_marked(&self, path: &Path) -> bool {
        let is_real = |part: &Path| part.symlink_metadata().ok().filter(|it| !it.is_symlink());
        let marker =
            is_real(path).filter(|it| it.is_file() && path.parent().and_then(is_real).is_some());
        marker.is_some_and(|metadata| {
            let file = Subject { path, via: path, metadata: &metadata };
            !self.made(path).is_some_and(|made| made.may_describe(&file))
        })
    }
}
