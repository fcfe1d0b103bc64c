//! What the researcher has opened to the model and closed to it, and the rules that follow.
//!
//! A path here is real, and relative if it is in the project. The empty path is the project.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use heartwood_protocol::data::DataAccess;
use heartwood_protocol::visibility::{Sees, SeesInputs};
use heartwood_protocol::{Code, NextStep, Permission, ProjectEvent, Result, wire};
use heartwood_visibility::{Declared, LOG_HEADER, Rules, Visibility};
use serde::{Deserialize, Serialize};

use crate::config::trust;
use crate::disk::files;
use crate::disk::private::{newer_format, read_versioned, storage, write_private};
use crate::{Project, Register, Store, Terms, terms};

const OPENINGS: &str = "audit/opened.json";
const MADE: &str = "audit/made.log";
/// A log of this size is worth rewriting.
const LONG_LOG_BYTES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
struct Openings {
    version: u32,
    /// Each with the confirmation under which it was opened.
    paths: Vec<(PathBuf, String)>,
}

impl Project {
    pub(crate) fn with_openings(&self, mut register: Register) -> Result<Register> {
        let paths = self.openings()?;
        if !paths.is_empty() {
            let (own, may_open) = (self.confirmation().ok(), self.deployment()?.data.open);
            for (path, confirmation) in paths {
                let counts = may_open && own.as_ref() == Some(&confirmation);
                if counts { &mut register.opened } else { &mut register.lapsed }.push(path);
            }
        }
        Ok(register)
    }

    fn openings(&self) -> Result<Vec<(PathBuf, String)>> {
        let stored: Option<Openings> = read_versioned(&self.state().join(OPENINGS))?;
        Ok(stored.unwrap_or_default().paths)
    }

    fn store_openings(&self, paths: Vec<(PathBuf, String)>) -> Result<()> {
        write_private(&self.state().join(OPENINGS), &wire::line(&Openings { version: 1, paths }))
    }

    /// Where typed paths lead, if something can be said of what is there.
    pub fn declarable(&self, typed: &[String]) -> Result<Vec<PathBuf>> {
        let terms = self.terms()?;
        typed.iter().map(|typed| self.one_declarable(typed, &terms)).collect()
    }

    fn one_declarable(&self, typed: &str, terms: &Terms) -> Result<PathBuf> {
        let refuse =
            |why: &str, hint: &str| Code::CannotDeclare.says(format!("`{typed}` {why}"), hint);
        let spelled = self.typed_path(typed);
        let inside = |real: &Path| real.strip_prefix(self.root()).unwrap_or(real).to_owned();
        let real = match spelled.canonicalize() {
            Ok(real) if !typed.is_empty() => real,
            // What has gone can still be closed.
            _ if terms.register.opened.contains(&inside(&spelled)) && !typed.is_empty() => spelled,
            _ => {
                return Err(refuse("does not exist", "").instead(NextStep::ListHeld));
            }
        };
        let around = terms.register.datasets.iter().find(|dataset| {
            dataset.path().is_some_and(|path| real.starts_with(self.root().join(path)))
        });
        if real.to_str().is_none() || inside(&real).iter().any(files::is_reserved) {
            Err(refuse(
                "is Heartwood's private state, or has a name that is not UTF-8",
                "name another",
            ))
        } else if let Some(name) = around.map(|dataset| &dataset.name) {
            Err(refuse(
                &format!("is controlled, as part of the dataset `{name}`"),
                &format!("move it out of the dataset, or run `heartwood data remove {name}`"),
            ))
        } else if !terms.inputs().chain([self.root()]).any(|area| real.starts_with(area)) {
            Err(refuse(
                "is neither in the project nor in one of its inputs, so no action can read it",
                "make it an input first, with `heartwood sandbox allow --input PATH`",
            ))
        } else {
            Ok(inside(&real))
        }
    }

    pub fn require_may_open(&self) -> Result<()> {
        let is_allowed = self.deployment()?.data.open;
        is_allowed.then_some(()).ok_or_else(|| terms::forbidden("opening files to the model"))
    }

    /// What was closed inside one of them stays so.
    pub fn open_to_model(&self, paths: &[PathBuf]) -> Result<()> {
        if self.register()?.closed.iter().any(|closed| paths.contains(closed)) {
            self.update_register(|register| {
                register.closed.retain(|closed| !paths.contains(closed))
            })?;
        }
        let (mut openings, confirmation) = (self.openings()?, self.confirmation()?);
        openings.retain(|(old, under)| {
            let is_covered = paths.iter().any(|new| self.contains(new, old));
            !paths.contains(old) && (*under == confirmation || !is_covered)
        });
        openings.extend(paths.iter().map(|path| (path.clone(), confirmation.clone())));
        self.store_openings(openings)
    }

    /// Closing the project guards it again. Closing anything else holds all of it.
    pub fn close_to_model(&self, paths: &[PathBuf], withdraws: bool) -> Result<()> {
        self.hide(withdraws, |register| {
            register.closed.retain(|old| !paths.contains(old));
            register
                .closed
                .extend(paths.iter().filter(|path| !path.as_os_str().is_empty()).cloned());
        })?;
        self.forget_openings(paths)
    }

    pub fn forget_openings(&self, paths: &[PathBuf]) -> Result<()> {
        let mut openings = self.openings()?;
        let gone =
            openings.extract_if(.., |(old, _)| paths.iter().any(|new| self.contains(new, old)));
        if gone.count() > 0 { self.store_openings(openings) } else { Ok(()) }
    }

    /// Changes the register so that it hides more. With `withdraws`, a new generation begins.
    pub fn hide(&self, withdraws: bool, change: impl FnOnce(&mut Register)) -> Result<()> {
        let Register { mut lapsed, opened, .. } = self.register()?;
        lapsed.extend(opened.into_iter().filter(|path| withdraws && self.is_gone(path)));
        self.update_register(|register| {
            register.generation = register.generation() + u32::from(withdraws);
            change(register);
        })?;
        if !lapsed.is_empty() {
            let mut openings = self.openings()?;
            openings.retain(|(path, _)| !lapsed.contains(path));
            self.store_openings(openings)?;
        }
        if withdraws { self.update_trust(|trust| trust.has_guarded_past = true) } else { Ok(()) }
    }

    /// Whether anything at `path` was open to the model, or it may have been read before files were held.
    pub fn was_open(&self, register: &Register, path: &Path) -> Result<bool> {
        let is_closed = |open: &Path| {
            let hidden = register.closed.iter().map(PathBuf::as_path).chain(register.paths());
            hidden
                .filter(|hidden| self.contains(open, hidden))
                .any(|hidden| self.contains(hidden, path))
        };
        let reaches = |open: &PathBuf| {
            // What has gone may have been moved there.
            self.is_gone(open)
                || self.contains(path, open)
                || self.contains(open, path) && !is_closed(open)
        };
        let has_guarded_past = self.trust()?.is_some_and(|trust| trust.has_guarded_past);
        Ok(!has_guarded_past || register.opened.iter().any(reaches))
    }

    fn is_gone(&self, path: &Path) -> bool {
        self.root().join(path).symlink_metadata().is_err()
    }

    /// Fails if any of these files of the project is held from a model that is not approved.
    pub fn require_unheld(&self, mut files: impl Iterator<Item = PathBuf>) -> Result<()> {
        let visibility = self.visibility(&self.terms()?, DataAccess::StandIn);
        let held = files.find(|file| visibility.ground_at(&self.root().join(file)).is_held());
        held.map_or(Ok(()), |file| {
            Err(Code::FileHeld.says(
                format!("`{}` is held from the model, which would read it", file.display()),
                "take it out, or if the model may read it, open it with `heartwood data open`",
            ))
        })
    }

    /// The project contains its inputs too.
    fn contains(&self, outer: &Path, inner: &Path) -> bool {
        outer.as_os_str().is_empty() || self.root().join(inner).starts_with(self.root().join(outer))
    }

    /// For actions that find this of the data.
    pub fn visibility(&self, terms: &Terms, access: DataAccess) -> Visibility {
        let (root, register) = (self.root(), &terms.register);
        let real = |path: &Path| root.join(path).components().collect::<PathBuf>();
        let datasets = register.paths().map(|path| (real(path), Declared::Controlled));
        let opened = register.opened.iter().map(|path| (real(path), Declared::Open));
        let closed = register.closed.iter().map(|path| (real(path), Declared::Closed));
        let mut rules = Rules {
            root: root.to_owned(),
            inputs: terms
                .inputs()
                .filter(|input| !input.starts_with(root))
                .map(Path::to_owned)
                .collect(),
            declared: opened.chain(closed).chain(datasets).collect(),
            releases: register.releases.clone().unwrap_or_default(),
            generation: register.generation(),
            log: Some(self.state().join(MADE)),
            censuses: Vec::new(),
        };
        if access == DataAccess::Real {
            rules.inputs.extend(register.paths().map(real).filter(|path| !path.starts_with(root)));
        }
        // A folder that has never been a project has no model to keep anything from.
        if access == DataAccess::Real || !self.state().exists() && !self.has_register() {
            (rules.declared, rules.generation) =
                ([(root.to_owned(), Declared::Open)].into(), u32::MAX);
        }
        Visibility::new(rules)
    }

    /// `is_confined` says that a self-test has proved the sandbox.
    pub fn model_sees(&self, is_confined: bool) -> Result<Sees> {
        let (register, model) = (self.register()?, self.settings().ok().and_then(|it| it.model));
        let now = SeesInputs {
            is_open: register.is_open(),
            opened: register.opened.len(),
            closed: register.closed.len(),
            datasets: register.datasets.iter().map(|dataset| dataset.name.clone()).collect(),
            references: register.datasets.iter().map(|it| self.references(it).len()).sum(),
            is_approved: self.is_approved(&register, model.as_ref())?,
            is_sealed: register.sealed_at.is_some(),
            is_confined,
        };
        Ok(now.sees())
    }

    /// Makes the log of what actions made, if it is missing from a project.
    pub fn ensure_made_log(&self) -> Result<()> {
        let log = self.state().join(MADE);
        let mut first = String::new();
        match File::open(&log).and_then(|file| BufReader::new(file).read_line(&mut first)) {
            Ok(_) if first.starts_with("{\"version\"") && first != LOG_HEADER => {
                Err(newer_format(&log))
            }
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && self.confirmation().is_ok() =>
            {
                let made = File::options().append(true).create(true).mode(0o600).open(&log);
                made.and_then(|mut file| file.write_all(LOG_HEADER.as_bytes()))
                    .map_err(storage("write", &log))
            }
            _ => Ok(()),
        }
    }

    /// For a service that starts. It brings the register up to date, and shortens the log.
    pub fn tend_declarations(&self) -> Result<()> {
        if self.register()?.releases.is_none() {
            let mut releases = Vec::new();
            Store::project(self).events(|stamped| {
                if let ProjectEvent::OutputReleased { sha256, .. } = stamped.event {
                    releases.push(sha256);
                }
            })?;
            self.update_register(|register| register.releases = Some(releases))?;
        }
        let log = self.state().join(MADE);
        self.ensure_made_log()?;
        if log.metadata().is_ok_and(|log| log.len() > LONG_LOG_BYTES)
            && let Ok(Some(_alone)) = self.enter_alone()
        {
            write_private(&log, &heartwood_visibility::compact(&log, self.root()))?;
        }
        Ok(())
    }

    /// For a folder that is being confirmed: what protected it in its last place, or before its state
    /// was deleted, goes on doing so.
    pub(crate) fn inherit_restrictions(&self, state_id: &str) -> Result<()> {
        let mut read_only = Vec::new();
        for earlier in trust::all(self.user())?.filter(|earlier| earlier.state_id == state_id) {
            read_only.extend(earlier.permissions.iter().filter_map(
                |permission| match permission {
                    Permission::Input(path) => {
                        Path::new(path).strip_prefix(&earlier.root).ok().map(Path::to_owned)
                    }
                    _ => None,
                },
            ));
        }
        if read_only.is_empty() && !self.has_register() {
            return Ok(());
        }
        self.update_register(|register| {
            read_only.retain(|path| !register.read_only.contains(path));
            register.read_only.extend(read_only);
        })
    }
}

/// Declared paths as a person writes them.
pub fn shown_paths(paths: &[PathBuf]) -> Vec<String> {
    let shown = |path: &PathBuf| {
        if path.as_os_str().is_empty() { ".".to_owned() } else { path.display().to_string() }
    };
    paths.iter().map(shown).collect()
}
