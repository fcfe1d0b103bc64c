//! The hosts that pip, conda and R install from.
//!
//! Each tool is asked, in the sandbox, so the answer is where it will really go from there.
//! A tool inside the project is not asked: an action could have written it.

use std::collections::BTreeSet;
use std::path::Path;

use heartwood_project::HostRule;
use heartwood_protocol::{Code, Result};

const PIP: &str = "echo \"$PIP_INDEX_URL\"; python3 -I -c 'import os; from pip._internal.models.index import PyPI
if (os.environ.get(\"PIP_INDEX_URL\") or PyPI.url).startswith(PyPI.url.rstrip(\"/\")): print(PyPI.simple_url, \"https://\" + PyPI.file_storage_domain)'";
const CONDA: &str =
    "conda config --show channel_alias channels default_channels || mamba info || micromamba info";
/// R's own mirror, unless one has been chosen.
const CRAN: &str = "Rscript --no-init-file -e 'r <- getOption(\"repos\"); cat(replace(r, r == \"@CRAN@\", getCRANmirrors(local.only = TRUE)$URL[1]))'";

#[derive(Clone, Copy)]
pub enum Installer {
    Pip,
    Conda,
    R,
}

impl Installer {
    /// The command that asks it. `path` is the researcher's `PATH`.
    pub fn question(self, path: &str, project: &Path) -> Vec<String> {
        let question = match self {
            Self::Pip => PIP,
            Self::Conda => CONDA,
            Self::R => CRAN,
        };
        // In the scratch home, so that no settings file in the project is read either.
        let script = format!("cd && PATH=$1 && {{ {question}; }}");
        ["/bin/sh", "-c", &script, "sh", &outside(path, project)].map(str::to_owned).into()
    }

    pub fn hosts(self, answer: &str) -> Result<BTreeSet<String>> {
        let rules = addresses(answer).filter_map(|address| address.parse::<HostRule>().ok());
        let hosts = BTreeSet::from_iter(rules.map(|host| host.to_string()));
        let tool = ["pip", "conda", "R"][self as usize];
        Some(hosts).filter(|it| !it.is_empty()).ok_or_else(|| {
            Code::BadPermission.says(
                format!("no {tool} outside the project could say where it installs from"),
                format!(
                    "put {tool} on PATH, or name the hosts with `heartwood sandbox allow --host`"
                ),
            )
        })
    }
}

pub(crate) fn addresses(answer: &str) -> impl Iterator<Item = &str> {
    answer.split_whitespace().filter(|it| it.starts_with("https://") || it.starts_with("http://"))
}

/// The entries of a list of folders that are not in the project.
pub(crate) fn outside(list: &str, project: &Path) -> String {
    let is_outside = |entry: &&str| {
        let path = Path::new(entry);
        path.is_absolute()
            && !path.starts_with(project)
            && !path.canonicalize().is_ok_and(|real| real.starts_with(project))
    };
    Vec::from_iter(list.split(':').filter(is_outside)).join(":")
}
