//! Controlled data in a session: which route may go on, what its agent is told, and what of the
//! past it may be sent.

use std::path::{Path, PathBuf};

use heartwood_project::{ModelSettings, Project, Register, Terms, now};
use heartwood_protocol::data::{DATA_VARIABLE, DataAccess, OUTPUT_VARIABLE};
use heartwood_protocol::{ActionState, Code, Diagnostic, Event, Outcome, ProjectEvent, Result};

use crate::Shared;
use crate::ledger::Ledger;
use crate::prompt::within;

const FILES_BYTES: usize = 600;
const WITHDRAWN: &str = "Not run: files were hidden from you after this was proposed.";

impl Shared {
    /// Makes the project controlled, if `model` is approved and could not read the data until now.
    pub fn seal_for(&self, model: &ModelSettings) -> Result<()> {
        let is_due = |register: Register| {
            Ok::<_, Diagnostic>(
                register.needs_seal(self.project.is_approved(&register, Some(model))?),
            )
        };
        if !is_due(self.project.register()?)? {
            return Ok(());
        }
        // An action that is running may have a connection open.
        let _alone = self.enter_alone("showing the real data to this model")?.ok_or_else(busy)?;
        let sealed =
            ProjectEvent::Sealed { origin: model.base_url.origin(), model: model.id.clone() };
        self.chronicle.record(sealed, |project| {
            project.update_register(|register| register.sealed_at = Some(now()))
        })?;
        self.chronicle.changes.send_replace(());
        Ok(())
    }

    /// What `model`'s actions find, provided that it may be used at all.
    pub fn clear_route(&self, model: &ModelSettings) -> Result<(DataAccess, Register)> {
        clear_route(&self.project, model, self.sandbox.report.is_proven())
    }
}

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

pub(crate) fn require_safe(
    project: &Project,
    terms: &Terms,
    access: DataAccess,
    is_confined: bool,
) -> Result<()> {
    let register = &terms.register;
    match access {
        DataAccess::None if is_confined => Ok(()),
        DataAccess::None => crate::held::require_none(&project.visibility(terms, access)),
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

pub fn busy() -> Diagnostic {
    Code::DataBusy.says(
        "the agent, an action or a run is at work in this project",
        "wait for it to finish, or pause it, and try again",
    )
}

/// Seals the project for an approved model. For any other, it ends the session's past if
/// something has been hidden since, and then says whether there was any.
pub(crate) fn meet(shared: &Shared, ledger: &mut Ledger) -> Result<Option<bool>> {
    let project = &shared.project;
    let Some(model) = project.settings()?.model else { return Ok(None) };
    if project.grant(model.service()).is_ok() {
        shared.seal_for(&model)?;
    }
    let mut register = project.register()?;
    if !register.lapsed.is_empty() {
        let closed = ProjectEvent::DataClosed {
            paths: shown(&register.lapsed),
            withdraws: true,
            actor: None,
        };
        shared.chronicle.record(closed, |project| {
            shared.forget_changes()?;
            project.hide(false, |_| {})
        })?;
        register = project.register()?;
    }
    // A route that a sealed project refuses is sent nothing, so the past can stay for another.
    let is_shown_stand_ins =
        register.sealed_at.is_none() && !project.is_approved(&register, Some(&model))?;
    if !(is_shown_stand_ins && has_stale_past(ledger, register.access(false), &register)) {
        return Ok(None);
    }
    let had_past = !ledger.conversation().messages().is_empty();
    ledger.commit(withholding(ledger, &register, had_past)).map(|()| Some(had_past))
}

/// What ends the session's past.
fn withholding(ledger: &Ledger, register: &Register, had_history: bool) -> Vec<Event> {
    let open = ledger.view().actions.iter().filter(|action| {
        matches!(action.state, ActionState::AwaitingReview | ActionState::Approved)
    });
    let lapsed = open.map(|action| Event::ActionFinished {
        action: action.id,
        outcome: Outcome::NotRun,
        output: WITHDRAWN.to_owned(),
    });
    lapsed
        .chain([Event::HistoryWithheld { generation: register.generation(), had_history }])
        .collect()
}

pub(crate) fn has_stale_past(ledger: &Ledger, access: DataAccess, register: &Register) -> bool {
    access != DataAccess::Real && ledger.conversation().generation() != register.generation()
}

/// Declared paths as a person writes them.
pub fn shown(paths: &[PathBuf]) -> Vec<String> {
    let shown = |path: &PathBuf| {
        if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
    };
    paths.iter().map(shown).collect()
}

/// What the system prompt says. `released` lists the outputs that the researcher has let through.
pub(crate) fn briefing(
    project: &Project,
    register: &Register,
    access: DataAccess,
    released: &str,
) -> String {
    let line = |dataset: &heartwood_project::Dataset| {
        let files = heartwood_data::stand_in_files(project, dataset);
        let names = files.iter().map(|name| name.replace(char::is_control, "?"));
        let path = Path::display(&dataset.path).to_string().replace(char::is_control, "?");
        format!(
            "\n- ${DATA_VARIABLE}/{}/ (declared at {path}): {}",
            dataset.name,
            within(FILES_BYTES, files.len(), names, ", ")
        )
    };
    let datasets: String = register.datasets.iter().map(line).collect();
    let released = if released.is_empty() {
        String::new()
    } else {
        format!("\nResults on the real data that the researcher has released: {released}")
    };
    match access {
        _ if register.datasets.is_empty() => String::new(),
        DataAccess::Real => format!("\n\nControlled data, real and read-only:{datasets}"),
        _ => format!(
            "\n\nThe real data is controlled, and hidden from you. Commands find a stand-in with the same files, \
             columns and types, and invented values: never report its numbers as findings. Write a script that \
             reads only from these folders, and writes aggregate tables or plots only to ${OUTPUT_VARIABLE}. Test it \
             with terminal, then run it on the real data with data_run.{datasets}{released}"
        ),
    }
}
