//! The hosts that a preset stands for.

use std::cell::RefCell;
use std::collections::BTreeSet;

use heartwood_exec::launch::indexes::Installer;
use heartwood_protocol::Result;
use heartwood_sandbox::{Input, Stream};

use super::{Context, confined};
use crate::args::Preset;

pub(super) fn hosts(context: &Context, preset: Preset) -> Result<BTreeSet<String>> {
    let installer = match preset {
        Preset::Pip => Installer::Pip,
        Preset::Conda => Installer::Conda,
        Preset::Cran => Installer::R,
    };
    let path = context.client.handover.action_environment().remove("PATH").unwrap_or_default();
    let said = RefCell::new(Vec::new());
    confined::confine(
        context,
        installer.question(&path, context.project.root()),
        &[],
        || Input::Bytes(&[]),
        |stream, bytes| said.borrow_mut().extend(bytes.iter().filter(|_| stream == Stream::Output)),
    )?;
    installer.hosts(&String::from_utf8_lossy(&said.take()))
}
