//! Whether a model may be used at all, given what can be hidden from it here.

use heartwood_project::{ModelSettings, Project, Register, Terms};
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::{Code, Diagnostic, Result};

/// `is_confined` says that a self-test has proved the sandbox.
pub fn clear_route(
    project: &Project,
    model: &ModelSettings,
    is_confined: bool,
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
        is_confined,
    )?;
    Ok((access, register))
}

pub fn require_safe(
    project: &Project,
    terms: &Terms,
    access: DataAccess,
    is_confined: bool,
) -> Result<()> {
    let register = &terms.register;
    match access {
        DataAccess::None if is_confined => Ok(()),
        DataAccess::None => super::held::require_none(&project.visibility(terms, access)),
        DataAccess::Real => heartwood_data::require_readable(project, &register.datasets),
        DataAccess::StandIn if is_confined => {
            heartwood_data::require_hidden(project, &register.datasets)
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
