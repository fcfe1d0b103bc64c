//! The placement of the last allocation that was agreed to, so that an account or a GPU's memory is
//! typed once. It only shapes the next request, which is shown and agreed to like any other.

use std::path::PathBuf;

use heartwood_project::Project;
use heartwood_project::private::{read_versioned, write_private};
use heartwood_protocol::local::Placement;
use heartwood_protocol::{Result, wire};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct LastPlacement {
    version: u32,
    placement: Placement,
}

pub(super) fn read(project: &Project) -> Option<Placement> {
    Some(read_versioned::<LastPlacement>(&file(project)).ok()??.placement)
}

pub(super) fn keep(project: &Project, placement: &Placement) -> Result<()> {
    read_versioned::<LastPlacement>(&file(project))?;
    write_private(
        &file(project),
        &wire::line(&LastPlacement { version: 1, placement: placement.clone() }),
    )
}

fn file(project: &Project) -> PathBuf {
    project.state().join("runtime/placement.json")
}
