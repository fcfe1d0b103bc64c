//! `doctor`: what is in order here and what is not. It starts nothing, sends nothing to the
//! model, and writes nothing.

use heartwood_project::{Host, Lease, ModelSettings, Project, Standing, records};
use heartwood_protocol::{
    Code, CredentialBoundary, Diagnostic, Exit, Platform, SandboxReport, SandboxTier, VERSION,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{sandbox, setup};
use crate::terminal::render::{self, Health};
use crate::terminal::{Output, safe};

#[derive(Default, Serialize)]
struct Report {
    version: &'static str,
    project: Option<String>,
    platform: Platform,
    model: Option<Value>,
    service: Option<Value>,
    credential_boundary: CredentialBoundary,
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
        if self.platform != Platform::Generic {
            self.note("platform", Health::Ok, self.platform.name().to_owned());
        }
        if let Some(warning) = project.durability_warning() {
            self.note("storage", Health::Warning, warning);
        }
        let model = self.examine_settings(project);

        if self.model.is_some() {
            self.examine_records(project);
        }

        let client = super::client(project);
        let service = client.service().and_then(|service| match service {
            None => Lease::refuse_other_host(project, &Host::this()).map(|()| None),
            running => Ok(running),
        });
        let running = service.as_ref().ok().and_then(|service| service.as_ref()?.1.clone());
        let holds_key = running.as_ref().is_some_and(|service| service.holds_key);
        // What a running service measured is what its actions get.
        let is_isolated = match running.map_or_else(
            || sandbox::measure(project, &client.handover),
            |service| Ok(service.sandbox),
        ) {
            Ok(report) => self.examine_sandbox(&report),
            // Broken settings have been reported already.
            Err(error) if self.error.as_ref() == Some(&error) => false,
            Err(error) => {
                self.fault("sandbox", error);
                false
            }
        };
        if let Some(model) = model {
            let variable = model.source.key_variable();
            let holder = client
                .handover
                .key(model.source)
                .map(|_| variable)
                .or(holds_key.then_some("the running service's memory"));
            let reach = match is_isolated {
                true => "out of reach of actions",
                false => "not passed to actions, which still run as you",
            };
            let message = holder.map_or_else(
                || format!("none; if the service needs one, set {variable}"),
                |holder| format!("from {holder}; {reach}"),
            );
            self.credential_boundary = CredentialBoundary::of(holder.is_some(), is_isolated);
            self.note("key", Health::Ok, message);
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

    fn examine_records(&mut self, project: &Project) {
        let verify_all = || {
            records::verify_project(project)?;
            records::sessions(project)?
                .iter()
                .try_for_each(|id| records::verify_session(project, id).map(drop))
        };
        match verify_all() {
            Ok(()) => self.note("records", Health::Ok, "every chain verifies".to_owned()),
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
