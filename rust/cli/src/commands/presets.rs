//! The hosts that pip, conda and R install from.
//!
//! Each tool is asked, in the sandbox, so the answer is where it will really go from there.
//! A tool inside the project is not asked: an action could have written it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use heartwood_project::HostRule;
use heartwood_protocol::{Code, Result};
use heartwood_sandbox::{Input, Stream};

use super::{Context, confined};
use crate::args::Preset;

const PIP: &str = "[ -n \"$PIP_INDEX_URL\" ] && echo \"$PIP_INDEX_URL\" || python3 -I -c '\
from pip._internal.models.index import PyPI; print(PyPI.simple_url, \"https://\" + PyPI.file_storage_domain)'";
const CONDA: &str =
    "conda config --show channel_alias channels default_channels || mamba info || micromamba info";
const CRAN: &str = "Rscript --no-init-file -e 'cat(getOption(\"repos\"), getCRANmirrors(local.only = TRUE)$URL[1])'";

pub(super) fn hosts(context: &Context, preset: Preset) -> Result<BTreeSet<String>> {
    let (tool, question) = match preset {
        Preset::Pip => ("pip", PIP),
        Preset::Conda => ("conda", CONDA),
        Preset::Cran => ("R", CRAN),
    };
    let path = context.client.handover.action_environment().remove("PATH").unwrap_or_default();
    let is_outside = |folder: &&str| {
        Path::new(folder).canonicalize().is_ok_and(|real| !real.starts_with(context.project.root()))
    };
    let path = path.split(':').filter(is_outside).collect::<Vec<_>>().join(":");
    // In the scratch home, so that no settings file in the project is read either.
    let command = ["/bin/sh", "-c", &format!("cd && PATH=$1 && {{ {question}; }}"), "sh", &path]
        .map(str::to_owned)
        .into();

    let said = RefCell::new(Vec::new());
    confined::confine(
        context,
        command,
        &[],
        || Input::Bytes(&[]),
        |stream, bytes| said.borrow_mut().extend(bytes.iter().filter(|_| stream == Stream::Output)),
    )?;
    let said = String::from_utf8_lossy(&said.take()).into_owned();
    let addresses = said
        .split_whitespace()
        .filter(|word| word.starts_with("https://") || word.starts_with("http://"));
    let hosts: BTreeSet<_> = addresses
        .filter_map(|address| address.parse::<HostRule>().ok())
        .map(|host| host.to_string())
        .collect();
    if hosts.is_empty() {
        return Err(Code::BadPermission.says(
            format!("no {tool} outside the project could say where it installs from"),
            format!("put {tool} on PATH, or name the hosts with `--host`"),
        ));
    }
    Ok(hosts)
}
