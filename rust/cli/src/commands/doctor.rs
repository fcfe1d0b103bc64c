//! `doctor`: what is in order here and what is not. It starts nothing, sends nothing to the
//! model, and writes nothing.

use std::path::Path;
use std::time::{Duration, Instant};

use heartwood_exec::launch::clearance::{Wall, clear_route};
use heartwood_exec::launch::confinement;
use heartwood_inference::{Site, Store};
use heartwood_models::{Keys, ModelError};
use heartwood_project::{Grant, Host, Lease, ModelSettings, Project, Space, Standing, records};
use heartwood_protocol::engine::Engine;
use heartwood_protocol::local::size;
use heartwood_protocol::{
    Code, CredentialBoundary, Diagnostic, Exit, Handover, KeySource, ModelSource, Platform, Result,
    RouteRule, SandboxReport, SandboxTier, VERSION,
};
use rustix::fs::Access;
use serde::Serialize;
use serde_json::{Value, json};

use super::{sandbox, setup};
use crate::terminal::render::{self, Health};
use crate::terminal::{Output, safe};

const RECORDS_PATIENCE: Duration = Duration::from_millis(40);
/// With less, a turn may not fit in the record.
const LEAST_FREE_BYTES: u64 = 2_000_000;

#[derive(Default, Serialize)]
struct Report {
    version: &'static str,
    project: Option<String>,
    platform: Platform,
    model: Option<Value>,
    service: Option<Value>,
    credential_boundary: CredentialBoundary,
    credential_source: Option<KeySource>,
    policy: Option<Value>,
    sandbox: SandboxTier,
    checks: Vec<Check>,
    /// The first fault.
    error: Option<Diagnostic>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Health,
    message: String,
    code: Option<Code>,
    hint: Option<String>,
}

pub(super) fn run(output: Output) -> Exit {
    let mut report = Report { version: VERSION, ..Report::default() };
    // A platform that is misnamed is reported as a fault of the project, below.
    report.platform = Platform::detect(std::env::vars_os()).unwrap_or_default();
    match Project::here() {
        Ok(project) => report.examine(&project),
        Err(error) => report.fault("project", error),
    }

    output.either(&report, || {
        let line = |check: &Check| {
            let code = check.code.map(|code| format!(" [{code}]")).unwrap_or_default();
            render::check(
                check.status,
                check.name,
                &(safe::line(&check.message) + &code),
                check.hint.as_deref(),
            )
        };
        format!("Heartwood {VERSION}\n\n{}", report.checks.iter().map(line).collect::<String>())
    });
    report.error.map_or(Exit::Done, |error| error.code.exit())
}

impl Report {
    fn examine(&mut self, project: &Project) {
        let root = project.root().to_string_lossy().into_owned();
        self.project = Some(root.clone());
        self.note("project", Health::Ok, root);
        if let Some(warning) = project.durability_warning() {
            self.note("storage", Health::Warning, warning);
        }
        self.examine_disks(project);
        let has_policy = self.examine_policy(project);
        let model = self.examine_settings(project);
        let grant =
            model.filter(|_| has_policy).and_then(|model| self.examine_route(project, &model));

        if grant.as_ref().is_some_and(|grant| grant.service.source == ModelSource::Heartwood) {
            self.examine_runtime(project);
        }
        let signs_in = grant
            .as_ref()
            .is_some_and(|grant| grant.service.source == ModelSource::OpenaiSubscription);
        let needs_openhands =
            signs_in || project.engine().is_ok_and(|choice| choice.engine == Engine::Openhands);
        if let Some(warning) = super::engine::cramped(project) {
            self.note("window", Health::Warning, warning);
        }
        if needs_openhands {
            match project.openhands() {
                Ok(folder) => {
                    self.note("engine", Health::Ok, folder.to_string_lossy().into_owned())
                }
                Err(error) => self.fault("engine", error),
            }
        }
        if self.model.is_some() {
            self.examine_records(project);
        }

        let client = super::client(project);
        let service = client.service().and_then(|service| match service {
            None => Lease::refuse_other_host(project, &Host::this()).map(|()| None),
            running => Ok(running),
        });
        let running = service.as_ref().ok().and_then(|service| service.as_ref()?.1.clone());
        let held_key = running.as_ref().and_then(|service| service.held_key);
        // What a running service measured is what its actions get.
        let is_isolated = match running.map_or_else(
            || sandbox::measure(project, &client.handover),
            |service| Ok(service.sandbox),
        ) {
            Ok(report) => {
                let tier = if report.is_proven() { report.tier } else { SandboxTier::None };
                let is_isolated = self.examine_sandbox(&report);
                if needs_openhands && !report.is_proven() {
                    self.fault("engine", heartwood_project::engine::needs_sandbox());
                }
                if let Ok(Err(error)) = project.deployment().map(|policy| policy.require_tier(tier))
                {
                    self.fault("policy", error);
                }
                is_isolated
            }
            // Broken settings have been reported already.
            Err(error) if self.error.as_ref() == Some(&error) => false,
            Err(error) => {
                self.fault("sandbox", error);
                false
            }
        };
        if let Err(error) = self.examine_data(project, is_isolated) {
            self.fault("data", error);
        }
        if let Some(grant) = grant {
            self.credential_source = Keys::source(&grant, held_key, &client.handover);
            self.credential_boundary = Keys::boundary(&grant, self.credential_source, is_isolated);
            if let Err(error) = self.examine_key(project, &grant, &client.handover) {
                self.fault("key", error);
            }
        }
        match service {
            Ok(Some((pid, _))) => {
                self.service = Some(json!({ "pid": pid }));
                self.note("service", Health::Ok, format!("running as process {pid}"));
            }
            Ok(None) => {
                self.note("service", Health::Ok, "not running; it starts when needed".to_owned())
            }
            Err(error) => self.fault("service", error),
        }
    }

    /// The end of each record is also noted in the user's own folder, which may be on another disk.
    fn examine_disks(&mut self, project: &Project) {
        let spaces = [project.root()].into_iter().chain(project.user_state());
        let spaces: Vec<_> = spaces.map(|folder| (folder, Space::at(folder))).collect();
        let short = |(folder, space): (&Path, Space), consequence: &str| {
            Code::Storage.says(
                format!(
                    "the disk with {} has {} free, so {consequence}",
                    folder.display(),
                    size(space.free)
                ),
                "delete or move files that you no longer need there; those that an undo took away are in .heartwood/cache/undone",
            )
        };
        if let Some(full) = spaces.iter().find(|(_, space)| space.free < LEAST_FREE_BYTES) {
            self.fault("disk", short(*full, "nothing can be recorded, and nothing runs"));
        } else if spaces[0].1.spare == 0 {
            self.add("disk", Health::Warning, short(spaces[0], "undo copies only small files"));
        }
    }

    fn examine_policy(&mut self, project: &Project) -> bool {
        let Ok(policy) = project.deployment().map_err(|error| self.fault("policy", error)) else {
            return false;
        };
        self.platform = policy.platform();
        let (file, platform) =
            (policy.file.map(|file| file.to_string_lossy().into_owned()), self.platform.name());
        self.policy = Some(json!({ "file": file, "platform": platform }));
        let file = file.map(|file| format!("{file}, over ")).unwrap_or_default();
        self.note("policy", Health::Ok, format!("{file}the defaults for {platform}"));
        true
    }

    fn examine_route(&mut self, project: &Project, model: &ModelSettings) -> Option<Grant> {
        let grant =
            project.grant(model.service()).map_err(|error| self.fault("route", error)).ok()?;
        let rule = if grant.rule == RouteRule::Listed {
            "listed in the policy"
        } else {
            "allowed by the policy"
        };
        self.note(
            "route",
            Health::Ok,
            format!("{} over {}, {rule}", model.source.name(), model.api().name()),
        );
        if let Some(warning) = model.exposure_warning() {
            self.note("route", Health::Warning, warning);
        }
        Some(grant)
    }

    fn examine_data(&mut self, project: &Project, is_confined: bool) -> Result<()> {
        let Some(model) = project
            .settings()
            .ok()
            .and_then(|settings| settings.model)
            .filter(|_| self.policy.is_some())
        else {
            return Ok(());
        };
        clear_route(project, &model, Wall::if_proven(is_confined))?;
        self.note("data", Health::Ok, project.model_sees(is_confined)?.sentence);
        Ok(())
    }

    /// Neither the GPUs nor Slurm are asked: either can take seconds.
    fn examine_runtime(&mut self, project: &Project) {
        let site = Site::new(&super::client(project).handover);
        let find = || {
            let runtime =
                Store::new(project).require(&project.settings()?.require_model()?.id)?.runtime;
            site.program(runtime).ok_or_else(|| runtime.missing())
        };
        match find() {
            Ok(program) => self.note("runtime", Health::Ok, program.to_string_lossy().into_owned()),
            Err(error) => self.fault("runtime", error),
        }
    }

    /// Neither the keyring nor the policy's command is asked: either can prompt, or take seconds.
    fn examine_key(&mut self, project: &Project, grant: &Grant, handover: &Handover) -> Result<()> {
        let (source, supply) = (grant.service.source, &grant.supply);
        confinement::refuse_exposed_supply(project, grant, handover)?;
        match (self.credential_source, &supply.key_file, supply.key_command.as_deref()) {
            (Some(KeySource::File), Some(file), _) => Keys::check_file(file)?,
            (Some(KeySource::Identity), _, Some([program, ..])) => {
                rustix::fs::access(program, Access::EXEC_OK).map_err(|error| {
                    Code::KeyUnavailable.says(
                        format!(
                            "the policy's key command, {program}, cannot be run: {}",
                            error.kind()
                        ),
                        "ask whoever administers Heartwood here",
                    )
                })?;
            }
            _ => {}
        }
        let variable = source.key_variable();
        let message = match (
            self.credential_source.map(|key| key.describe(source)),
            self.credential_boundary,
        ) {
            (_, CredentialBoundary::PlatformIsolated) => {
                "none here; the policy says that the platform holds it".to_owned()
            }
            (Some(from), CredentialBoundary::SandboxIsolated) => {
                format!("from {from}; out of reach of actions")
            }
            (Some(from), _) => {
                format!("from {from}; not passed to actions, which still run as you")
            }
            (None, _) if source == ModelSource::Heartwood => "none is needed".to_owned(),
            (None, _) if source == ModelSource::Custom => {
                format!("none; if the service needs one, set {variable}")
            }
            (None, _) => return Err(ModelError::KeyMissing(source).diagnostic()),
        };
        self.note("key", Health::Ok, message);
        Ok(())
    }

    fn examine_settings(&mut self, project: &Project) -> Option<ModelSettings> {
        let standing = project.standing().map_err(|error| self.fault("settings", error)).ok()?;
        match (standing.obstacle(), standing) {
            (None, Standing::Confirmed(settings)) => {
                let model = settings
                    .require_model()
                    .map_err(|error| self.add("model", Health::Warning, error))
                    .ok()?;
                self.model = Some(setup::describe(model));
                self.note("model", Health::Ok, render::model(model));
                return Some(model.clone());
            }
            // A folder that nobody has set up yet has nothing wrong with it.
            (Some(next), Standing::New) => match project.refuse_inner_projects() {
                Ok(()) => self.add("settings", Health::Warning, next),
                Err(error) => self.fault("settings", error),
            },
            (obstacle, _) => obstacle.into_iter().for_each(|error| self.fault("settings", error)),
        }
        None
    }

    /// Returns whether the sandbox is proven.
    fn examine_sandbox(&mut self, report: &SandboxReport) -> bool {
        self.sandbox = report.tier;
        let unproven = if report.is_proven() || report.tier == SandboxTier::None {
            ""
        } else {
            "; `heartwood sandbox check` shows gaps"
        };
        self.note(
            "sandbox",
            if report.is_proven() { Health::Ok } else { Health::Warning },
            format!("actions are {}{unproven}", render::sandbox(report.tier)),
        );
        report.is_proven()
    }

    /// Only the end of each, for as long as that is quick.
    fn examine_records(&mut self, project: &Project) {
        let give_up = Instant::now() + RECORDS_PATIENCE;
        let verify = || {
            records::scan(project, None, |_| Ok(()))?;
            let sessions = heartwood_project::verification::expected_sessions(project)?;
            let checked = sessions
                .iter()
                .take_while(|_| Instant::now() < give_up)
                .map(|id| records::verify_latest(project, id));
            Ok((checked.collect::<Result<Vec<_>>>()?.len(), sessions.len()))
        };
        match verify() {
            Ok((checked, all)) => {
                let some = if checked < all {
                    format!(" in {checked} of {all} sessions")
                } else {
                    String::new()
                };
                self.note(
                    "records",
                    Health::Ok,
                    format!(
                        "the latest entries verify{some}; `heartwood audit verify --all` checks all"
                    ),
                );
            }
            Err(error) => self.fault("records", error),
        }
    }

    fn note(&mut self, name: &'static str, status: Health, message: String) {
        self.checks.push(Check { name, status, message, code: None, hint: None });
    }

    fn add(&mut self, name: &'static str, status: Health, finding: Diagnostic) {
        self.checks.push(Check {
            name,
            status,
            message: finding.message,
            code: Some(finding.code),
            hint: Some(finding.hint),
        });
    }

    fn fault(&mut self, name: &'static str, error: Diagnostic) {
        self.error.get_or_insert_with(|| error.clone());
        self.add(name, Health::Fault, error);
    }
}
