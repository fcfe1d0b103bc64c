//! Whether a model may be used at all, given what can be hidden from it here.

use heartwood_project::{ModelSettings, Project, Register, Terms};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::{Code, Diagnostic, Result};
use heartwood_sandbox::Measured;

/// What keeps an action from the data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wall {
    /// No self-test has proved a sandbox.
    None,
    Sandbox,
    /// A sandbox whose supervisor judges each file as it is opened.
    Supervisor,
}

impl Wall {
    /// For a check that is to look at every file now.
    pub fn if_proven(is_proven: bool) -> Self {
        if is_proven { Self::Sandbox } else { Self::None }
    }

    pub fn of(sandbox: &Measured) -> Self {
        match sandbox.report.is_proven() {
            true if sandbox.method.has_supervisor() => Self::Supervisor,
            is_proven => Self::if_proven(is_proven),
        }
    }
}

pub fn clear_route(
    project: &Project,
    model: &ModelSettings,
    wall: Wall,
) -> Result<(DataAccess, Register)> {
    let terms = project.terms()?;
    let register = terms.register.clone();
    let is_approved = project.is_approved(&register, Some(model))?;
    register.require_route(is_approved)?;
    let access = register.access(is_approved);
    // A route that is about to be shown the data has nothing to be kept from it.
    require_safe(
        project,
        &terms,
        if register.needs_seal(is_approved) { DataAccess::Real } else { access },
        wall,
    )?;
    Ok((access, register))
}

pub fn require_safe(
    project: &Project,
    terms: &Terms,
    access: DataAccess,
    wall: Wall,
) -> Result<()> {
    let (register, is_confined) = (&terms.register, wall != Wall::None);
    match access {
        DataAccess::None if is_confined => Ok(()),
        DataAccess::None => super::held::require_none(&project.visibility(terms, access)),
        DataAccess::Real => heartwood_data::require_readable(project, &register.datasets),
        DataAccess::StandIn if is_confined => {
            heartwood_data::require_hidden(project, &register.datasets, wall == Wall::Supervisor)
        }
        DataAccess::StandIn => Err(no_sandbox()),
    }
}

pub(crate) fn no_sandbox() -> Diagnostic {
    Code::DataUnhidden.says(
        "this project's controlled data cannot be kept from the model, since no sandbox is proven here",
        "run `heartwood sandbox check` to see why, or use a model that is approved for the data",
    )
}
