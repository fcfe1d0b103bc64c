//! What the researcher says of the project's files: a dataset, open, closed, or to stay held.
//!
//! Only hiding what the model could have read withdraws the sessions' history and undo.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use heartwood_data::{Prepared, kept};
use heartwood_exec::busy;
use heartwood_exec::launch::confinement::{self, Confinement, RunsFor};
use heartwood_project::{ProjectLock, shown_paths};
use heartwood_protocol::data::{DataAccess, Draft, HeldGroup};
use heartwood_protocol::visibility::HeldKind;
use heartwood_protocol::{Code, NextStep, ProjectEvent, Result};
use heartwood_sandbox::Access;
use heartwood_visibility::{Ground, SURVEYED};

use crate::handlers::Work;

const LISTED_HELD: usize = 10_000;
const MOMENT: Duration = Duration::from_millis(50);

impl Work {
    /// The paths that are held from a model that is not approved, and the same in groups.
    pub(super) fn held(&self) -> Result<(Vec<String>, Vec<HeldGroup>)> {
        let (project, terms) = (&self.shared.project, self.shared.project.terms()?);
        let is_approved =
            project.is_approved(&terms.register, project.settings()?.model.as_ref())?;
        let visibility = project
            .visibility(&terms, if is_approved { DataAccess::Real } else { DataAccess::StandIn });
        let survey = visibility.survey(SURVEYED);
        let paths = survey
            .held
            .iter()
            .take(LISTED_HELD)
            .map(|file| file.path.strip_prefix(project.root()).unwrap_or(&file.path));
        let paths = paths.map(|path| path.display().to_string()).collect();
        Ok((paths, heartwood_data::held_groups(&visibility, &survey, &terms.register)))
    }

    pub(super) fn preview(&self, mut prepared: Prepared) -> Result<Draft> {
        self.weigh(&mut prepared).map(|()| prepared.draft)
    }

    /// Returns whether it withdrew anything, as [`Self::close`] does.
    pub(super) fn add(&self, mut prepared: Prepared) -> Result<bool> {
        let _alone = self.alone("declaring data")?;
        self.weigh(&mut prepared)?;
        let added = ProjectEvent::DataAdded {
            name: prepared.dataset.name.clone(),
            has_own_stand_in: prepared.dataset.has_own_stand_in,
            kept_columns: prepared.dataset.kept_columns,
            actor: self.caller.actor.clone(),
        };
        // A release is recorded before it is made.
        if prepared.dataset.keeps_values() || !prepared.draft.references.is_empty() {
            self.shared.project_log.note(ProjectEvent::DictionaryReleased {
                name: prepared.dataset.name.clone(),
                dictionary: prepared.dictionary.clone(),
                columns: prepared.dataset.kept_columns,
                references: prepared.draft.references.clone(),
                rule: self.shared.project.rule(None)?,
                actor: self.caller.actor.clone(),
            })?;
        }
        let withdraws = prepared.draft.withdraws;
        self.shared.project_log.record(added, |project| {
            self.withdraw_undo(withdraws)?;
            prepared.declare(project).map(|()| withdraws)
        })
    }

    pub(super) fn remove(&self, name: &str) -> Result<()> {
        if self.shared.project.register()?.datasets.iter().all(|dataset| dataset.name != name) {
            return Err(Code::NoSuchData
                .says(format!("there is no dataset `{name:.70}`"), NextStep::ListData));
        }
        let _alone = self.alone("removing data")?;
        let removed =
            ProjectEvent::DataRemoved { name: name.to_owned(), actor: self.caller.actor.clone() };
        self.shared.project_log.record(removed, |project| heartwood_data::remove(project, name))?;
        self.shared.clear_up();
        Ok(())
    }

    pub(super) fn restore(&self, name: &str) -> Result<()> {
        let (project, _alone) = (&self.shared.project, self.alone("putting a dataset back")?);
        let own = project.register()?.datasets.into_iter().find(|dataset| dataset.name == name);
        let earlier = own.and_then(|own| kept::earlier(project, &own)).ok_or_else(|| {
            Code::NoSuchData
                .says(format!("there is no earlier `{name:.70}` to put back"), NextStep::ListData)
        })?;
        let actor = self.caller.actor.clone();
        let added = ProjectEvent::DataAdded {
            name: name.to_owned(),
            has_own_stand_in: false,
            kept_columns: 0,
            actor,
        };
        self.shared.project_log.record(added, |project| kept::restore(project, earlier))
    }

    pub(super) fn openable(&self, typed: &[String]) -> Result<Vec<PathBuf>> {
        self.shared.project.require_may_open()?;
        self.resolve(typed)
    }

    pub(super) fn open(&self, typed: &[String]) -> Result<()> {
        let paths = self.openable(typed)?;
        let opened = ProjectEvent::DataOpened {
            paths: shown_paths(&paths),
            actor: self.caller.actor.clone(),
        };
        self.shared.project_log.record(opened, |project| project.open_to_model(&paths))
    }

    pub(super) fn close(&self, typed: &[String]) -> Result<bool> {
        let (project, paths) = (&self.shared.project, self.resolve(typed)?);
        let _alone = self.alone("closing files")?;
        let mut withdraws = false;
        for path in &paths {
            withdraws |= match path.as_os_str().is_empty() {
                true => project.was_open(&project.register()?, path)?,
                false => self.was_readable(path)?,
            };
        }
        let actor = Some(self.caller.actor.clone());
        self.shared.project_log.record(
            ProjectEvent::DataClosed { paths: shown_paths(&paths), withdraws, actor },
            |project| {
                self.withdraw_undo(withdraws)?;
                project.close_to_model(&paths, withdraws).map(|()| withdraws)
            },
        )
    }

    pub(super) fn keep(&self, folder: String, kind: HeldKind) -> Result<()> {
        let (_, groups) = self.held()?;
        // Its tables may just have become a dataset.
        let is_it = |group: &&HeldGroup| {
            (&group.folder, group.kind, group.is_kept) == (&folder, kind, false)
        };
        let Some(group) = groups.iter().find(is_it) else { return Ok(()) };
        let kept = ProjectEvent::DataKept { files: group.count, actor: self.caller.actor.clone() };
        self.shared.project_log.record(kept, |project| {
            project.update_register(|register| register.kept.push((folder, kind)))
        })
    }

    fn resolve(&self, typed: &[String]) -> Result<Vec<PathBuf>> {
        if typed.is_empty() {
            return Err(Code::CannotDeclare
                .says("no file or folder was named", "name one, or `.` for the project"));
        }
        self.shared.project.declarable(typed)
    }

    fn weigh(&self, Prepared { dataset, draft, .. }: &mut Prepared) -> Result<()> {
        let project = &self.shared.project;
        draft.withdraws = dataset.path().map_or(Ok(false), |path| self.was_readable(path))?;
        for old in project.register()?.datasets.iter().filter(|old| old.name == dataset.name) {
            draft.withdraws |= !project.kept_values(old)?.is_subset(&project.kept_values(dataset)?)
                || old.keeps_values()
                    && (old.shared_by < dataset.shared_by
                        || old.kept_columns > dataset.kept_columns)
                || old.reference_tables().iter().any(|it| !dataset.reference_tables().contains(it))
                || project
                    .references(old)
                    .iter()
                    .any(|file| !project.references(dataset).contains(file));
        }
        Ok(())
    }

    /// Whether an action could have shown the model anything at or below `path`.
    fn was_readable(&self, path: &Path) -> Result<bool> {
        let (project, environment) =
            (&self.shared.project, self.caller.handover.action_environment());
        let scratch = confinement::scratch(project, &project.tag())?;
        let Confinement { policy, terms, .. } =
            Confinement::new(project, &scratch, environment, RunsFor::Nothing)?;
        let (real, visibility) =
            (project.root().join(path), project.visibility(&terms, DataAccess::StandIn));
        let is_reached = policy.access(&real) != Access::Hidden
            || policy
                .paths()
                .any(|(inner, access)| inner.starts_with(&real) && access != Access::Hidden);
        let survey = visibility.survey_of(Vec::from_iter(is_reached.then_some(real)), SURVEYED);
        // Moving a file changes it later than it was made or written.
        let was_moved = |file: &Path| {
            let Ok(file) = file.symlink_metadata() else { return false };
            let changed =
                UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32);
            let written = file.created().into_iter().chain(file.modified()).max();
            written.is_none_or(|written| changed > written + MOMENT)
        };
        let has_open_folder = terms
            .register
            .opened
            .iter()
            .any(|open| !open.as_os_str().is_empty() && project.root().join(open).is_dir());
        let may_be_from_open = has_open_folder
            && (survey.held.iter().any(|file| was_moved(&file.path))
                || was_moved(&project.root().join(path)));
        let has_cells = survey.held.iter().any(|file| file.ground == Ground::Outputs);
        Ok(project.was_open(&terms.register, path)?
            || !survey.readable.is_empty()
            || has_cells
            || may_be_from_open
            || survey.is_partial)
    }

    /// An undo could bring back a copy of the data that an action once made.
    fn withdraw_undo(&self, withdraws: bool) -> Result<()> {
        if withdraws { self.shared.forget_changes() } else { Ok(()) }
    }

    fn alone(&self, what: &str) -> Result<ProjectLock> {
        self.shared.enter_alone(what)?.filter(|_| !self.shared.is_busy()).ok_or_else(busy)
    }
}
