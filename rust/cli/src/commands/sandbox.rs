//! `sandbox check`, `show`, `allow` and `revoke`, and `actions`.

use heartwood_exec::launch::confinement::{self, Confinement, RunsFor};
use heartwood_exec::launch::tier;
use heartwood_exec::waiting;
use heartwood_project::Project;
use heartwood_protocol::methods::{ChangeTerms, GetOverview};
use heartwood_protocol::{
    Code, Exit, Handover, Overview, Permission, Result, SandboxReport, TermsChange,
};
use serde_json::json;

use super::{Context, confined, presets};
use crate::args::{Actions, Relaxation, Sandbox};
use crate::terminal::render::{self, Health};
use crate::terminal::{self, safe};

pub(super) fn run(context: &Context, command: Sandbox) -> Result<Exit> {
    match command {
        Sandbox::Check => check(context),
        Sandbox::Run { skill, command } => confined::run(context, command, &skill),
        Sandbox::Show => show(context),
        Sandbox::Allow(what) => change(context, what, TermsChange::Allow),
        Sandbox::Revoke(what) => change(context, what, TermsChange::Revoke),
    }
}

/// Runs the self-test in this process. It writes nothing in the project.
pub(super) fn measure(project: &Project, handover: &Handover) -> Result<SandboxReport> {
    let (scratch, wanted) =
        (confinement::scratch(project, "check")?, tier::wanted_tier(&handover.profile)?);
    Ok(waiting::block_on(tier::self_test(project, &scratch, wanted))??.report)
}

fn check(context: &Context) -> Result<Exit> {
    let report = measure(&context.project, &context.client.handover)?;
    let by = if report.has_cgroup {
        "a control group, resource limits and counting"
    } else {
        "resource limits and counting"
    };
    let failure = (!report.is_proven()).then(|| {
        Code::SandboxUnavailable.says(
            "the self-test could not prove a sandbox on this host, so every action is reviewed",
            "read each command with care, or work on a host that allows user namespaces or seccomp",
        )
    });
    let mut value = json!(report);
    value["error"] = json!(failure);
    context.output.either(&value, || {
        let property = |property: &heartwood_protocol::Property| match property.enforced {
            true => render::check(Health::Ok, "", &property.name, None),
            false => render::check(Health::Fault, "", &property.name, None),
        };
        let obstacles: String = report
            .obstacles
            .iter()
            .map(|why| format!("Passed over {}\n", safe::line(why)))
            .collect();
        let properties: String = report.properties.iter().map(property).collect();
        format!(
            "Sandbox tier: {}\n{obstacles}\n{properties}\nCaps are held by {by}.\n",
            report.tier.name()
        )
    });
    failure.iter().for_each(|failure| terminal::complain(failure, true));
    Ok(failure.map_or(Exit::Done, |failure| failure.code.exit()))
}

fn show(context: &Context) -> Result<Exit> {
    let scratch = confinement::scratch(&context.project, "check")?;
    let confinement = Confinement::new(
        &context.project,
        &scratch,
        context.client.handover.action_environment(),
        RunsFor::Nothing,
    )?;
    let (terms, caps) = (&confinement.terms, confinement.caps(None));
    let inputs: Vec<_> = terms.inputs().map(|input| input.to_string_lossy().into_owned()).collect();
    let hosts: Vec<_> = terms.hosts().map(|host| host.to_string()).collect();
    let gpu = terms.permissions.contains(&Permission::Gpu);
    let (seconds, memory_mb, limits) =
        (caps.time.as_secs(), caps.memory_bytes / 1_000_000, terms.limits);
    let value = json!({
        "inputs": inputs, "hosts": hosts, "gpu": gpu,
        "caps": {
            "action_seconds": seconds, "memory_mb": memory_mb, "processes": limits.processes, "file_mb": limits.file_mb,
            "output_mb": limits.output_mb, "concurrent_actions": limits.concurrent_actions,
        },
    });
    context.output.either(&value, || {
        let list = |items: &[String]| if items.is_empty() { "none".to_owned() } else { safe::line(&items.join(", ")) };
        format!(
            "Actions can change the project, and read the system and your Python, conda and R.\n  \
             Read-only inputs  {}\n  Hosts             {}\n  GPUs              {}\n  \
             Caps              {seconds} s, {memory_mb} MB of memory, {} processes, files of {} MB\n",
            list(&inputs), list(&hosts), if gpu { "allowed" } else { "none" }, limits.processes, limits.file_mb,
        )
    });
    Ok(Exit::Done)
}

fn change(
    context: &Context,
    Relaxation { input, mut host, preset, gpu }: Relaxation,
    verb: fn(Permission) -> TermsChange,
) -> Result<Exit> {
    context.require_settings()?;
    for preset in preset {
        host.extend(presets::hosts(context, preset)?);
    }
    let permissions = input
        .into_iter()
        .map(Permission::Input)
        .chain(host.into_iter().map(Permission::Host))
        .chain(gpu.then_some(Permission::Gpu));
    // All are checked before any is made, so that a refusal changes nothing.
    let changes = permissions
        .map(|permission| context.project.check_change(verb(permission)))
        .collect::<Result<Vec<_>>>()?;
    if changes.iter().any(|change| matches!(change, TermsChange::Allow(Permission::Host(_)))) {
        terminal::warn(
            "An action can send anything that it can read to an allowed host. Revoke it when you are done.",
        );
    }
    changes.into_iter().try_for_each(|change| context.client.call(ChangeTerms(change)))?;
    show(context)
}

pub(super) fn actions(context: &Context, command: Option<Actions>) -> Result<Exit> {
    context.require_settings()?;
    if let Some(Actions::Set { mode }) = command {
        context.client.call(ChangeTerms(TermsChange::Review(mode)))?;
    }
    let Overview { review: chosen, review_in_force: in_force, .. } =
        context.client.call(GetOverview {})?;
    context.output.either(&json!({ "mode": chosen, "in_force": in_force }), || {
        let caveat = if chosen == in_force {
            ""
        } else {
            "There is no proven sandbox here, so you are asked every time all the same.\n"
        };
        format!("{}: {}\n{caveat}", chosen.name(), render::review_mode(chosen))
    });
    Ok(Exit::Done)
}
