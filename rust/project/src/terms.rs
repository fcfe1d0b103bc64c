//! The terms on which a project's actions run: what the researcher chose, within what the
//! deployment allows.
//!
//! The choices are kept with the user's confirmation, outside the project, so they change only by
//! a recorded command and never arrive with a folder.

use std::path::{Path, PathBuf};

use heartwood_protocol::engine::Engine;
use heartwood_protocol::{Code, Diagnostic, Permission, Result, ReviewMode, TermsChange};

use crate::config::deployment::Deployment;
use crate::config::trust;
use crate::disk::boundary;
use crate::{HostRule, Limits, Project, Register, Standing, controlled};

/// Read anew for each proposal and each action, so that a change holds at once.
#[derive(Clone, Debug)]
pub struct Terms {
    pub deployment: Deployment,
    pub review: ReviewMode,
    /// Those that the policy allows now.
    pub permissions: Vec<Permission>,
    /// The project's, lowered to the deployment's.
    pub limits: Limits,
    /// Folders that no action may see, wherever they lie.
    pub private: Vec<PathBuf>,
    pub homes: Vec<PathBuf>,
    pub register: Register,
}

impl Terms {
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.permissions.iter().filter_map(|p| {
            if let Permission::Input(path) = p { Some(Path::new(path)) } else { None }
        })
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostRule> {
        self.permissions
            .iter()
            .filter_map(|p| if let Permission::Host(host) = p { host.parse().ok() } else { None })
    }
}

impl Project {
    /// A folder that the user has not confirmed gets the defaults.
    pub fn terms(&self) -> Result<Terms> {
        let deployment = Deployment::load(&self.user, self.root())?;
        let (mut review, mut permissions) =
            self.trust()?.map(|trust| (trust.review, trust.permissions)).unwrap_or_default();
        if !deployment.sandbox.automation {
            review = ReviewMode::AskEveryTime;
        }
        let register = self.register()?;
        for path in register.read_only.iter().map(|path| self.root().join(path)) {
            let input = Permission::Input(path.to_string_lossy().into_owned());
            permissions.extend((!permissions.contains(&input)).then_some(input));
        }
        permissions.retain(|permission| match permission {
            Permission::Host(_) if register.sealed_at.is_some() => false,
            // This only takes rights away, so nothing that an action does to the path can cancel it.
            Permission::Input(path) if Path::new(path).starts_with(self.root()) => true,
            // One that has become a link is not the input that was declared.
            _ => self.admit(permission, &deployment).as_ref() == Ok(permission),
        });
        let limits = match self.standing()? {
            Standing::Confirmed(settings) | Standing::Unconfirmed(settings) => settings.limits,
            Standing::New | Standing::Python(_) => Limits::default(),
        };
        let mut private = trust::known_projects(&self.user).unwrap_or_default();
        private.retain(|other| other != self.root() && boundary::is_project(other));
        private.extend(self.user.state.iter().chain(&self.user.config).cloned());
        private.extend(self.user.stores.clone().into_iter().flat_map(|own| [own.data, own.cache]));
        private.extend(self.user.sign_in_folder());
        private.extend(deployment.data.second_check.iter().map(|it| it.folder.clone()));
        let limits = limits.within(&deployment.caps);
        Ok(Terms {
            deployment,
            review,
            permissions,
            limits,
            private,
            homes: self.user.homes.clone(),
            register,
        })
    }

    /// The change in its one spelling, if it is allowed. Call it before recording the change.
    pub fn check_change(&self, change: TermsChange) -> Result<TermsChange> {
        let deployment = Deployment::load(&self.user, self.root())?;
        match change {
            TermsChange::Allow(Permission::Host(_)) if self.register()?.sealed_at.is_some() => {
                Err(controlled::no_network())
            }
            TermsChange::Allow(permission) => {
                self.admit(&permission, &deployment).map(TermsChange::Allow)
            }
            TermsChange::Revoke(permission) => {
                let mut granted = self.trust()?.map(|trust| trust.permissions).unwrap_or_default();
                granted.extend(self.terms()?.permissions);
                // One whose folder has gone, or that the policy no longer allows, goes by its name.
                let spellings =
                    [self.admit(&permission, &Deployment::default()).ok(), Some(permission)];
                let found =
                    spellings.into_iter().flatten().find(|spelling| granted.contains(spelling));
                found.map(TermsChange::Revoke).ok_or_else(|| {
                    Code::BadPermission.says(
                        "this project does not have that permission",
                        "run `heartwood sandbox show` to see those that it has",
                    )
                })
            }
            TermsChange::Review(ReviewMode::AutoApproveLowRisk)
                if !deployment.sandbox.automation =>
            {
                Err(forbidden("approval without review"))
            }
            TermsChange::Engine(engine) if deployment.engine.is_some_and(|only| only != engine) => {
                Err(crate::config::engine::not_allowed(engine))
            }
            TermsChange::Engine(Engine::Openhands) => self.openhands().map(|_| change),
            TermsChange::Review(_) | TermsChange::Engine(_) => Ok(change),
        }
    }

    pub fn change_terms(&self, change: &TermsChange) -> Result<()> {
        if let TermsChange::Allow(Permission::Input(path))
        | TermsChange::Revoke(Permission::Input(path)) = change
            && let Ok(inside) = Path::new(path).strip_prefix(self.root())
        {
            self.update_register(|register| {
                register.read_only.retain(|other| other != inside);
                register
                    .read_only
                    .extend(matches!(change, TermsChange::Allow(_)).then(|| inside.to_owned()));
            })?;
        }
        self.update_trust(|trust| match change {
            TermsChange::Allow(permission) if trust.permissions.contains(permission) => {}
            TermsChange::Allow(permission) => trust.permissions.push(permission.clone()),
            TermsChange::Revoke(permission) => {
                trust.permissions.retain(|granted| granted != permission)
            }
            TermsChange::Review(mode) => trust.review = *mode,
            TermsChange::Engine(engine) => trust.engine = *engine,
        })
    }

    /// Where `path` really is, if it may be read as data.
    pub fn admit_data(&self, path: &Path) -> Result<PathBuf> {
        self.readable(path, &self.deployment()?, |why| {
            Code::BadDataset.says(
                format!("`{}` cannot be used as data: {why}", path.display()),
                "name the folder or file that holds just the data",
            )
        })
    }

    fn admit(&self, permission: &Permission, deployment: &Deployment) -> Result<Permission> {
        let rules = &deployment.sandbox;
        match permission {
            Permission::Gpu if rules.gpu => Ok(Permission::Gpu),
            Permission::Gpu => Err(forbidden("GPUs")),
            Permission::Host(host) => {
                let host: HostRule = host.parse().map_err(|error| {
                    Code::BadPermission.says(format!("{error}"), "give the host's name")
                })?;
                let is_permitted = rules.hosts.as_ref().is_none_or(|hosts| {
                    hosts.iter().chain(&rules.mirrors).any(|rule| rule.covers(&host))
                });
                if is_permitted {
                    Ok(Permission::Host(host.to_string()))
                } else {
                    Err(forbidden(&format!("the host {host}")))
                }
            }
            Permission::Input(path) => {
                let refuse = |why: &str| {
                    Code::BadPermission.says(
                        format!("`{path}` cannot be an input: {why}"),
                        "name the folder or file that holds just the data",
                    )
                };
                let real = self.readable(Path::new(path), deployment, refuse)?;
                Ok(Permission::Input(real.to_string_lossy().into_owned()))
            }
        }
    }

    fn readable(
        &self,
        path: &Path,
        deployment: &Deployment,
        refuse: impl Fn(&str) -> Diagnostic,
    ) -> Result<PathBuf> {
        let real = self
            .root()
            .join(path)
            .canonicalize()
            .map_err(|error| refuse(&error.kind().to_string()))?;
        if let Some(why) = boundary::unfit_as_input(&real, self.root(), &self.user) {
            return Err(refuse(&why));
        }
        let is_below =
            |root: &PathBuf| root.canonicalize().is_ok_and(|root| real.starts_with(root));
        let roots = deployment.sandbox.inputs.as_ref();
        if !(real.starts_with(self.root()) || roots.is_none_or(|roots| roots.iter().any(is_below)))
        {
            return Err(forbidden(&format!("inputs from {}", real.display())));
        }
        if real.to_str().is_some() { Ok(real) } else { Err(refuse("its name is not UTF-8")) }
    }
}

pub(crate) fn forbidden(what: &str) -> Diagnostic {
    Code::Forbidden.says(
        format!("this deployment's policy does not allow {what}"),
        "ask whoever administers Heartwood here",
    )
}
