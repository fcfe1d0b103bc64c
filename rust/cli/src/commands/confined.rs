//! `sandbox run`: one command, confined exactly as an action is.
//!
//! It needs no service, and skips the self-test: it takes the first method that starts, and a
//! method starts only with all of its protections in place.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};

use heartwood_exec::launch::clearance::Wall;
use heartwood_exec::launch::confinement::{self, Confinement, Exited, RunsFor};
use heartwood_exec::launch::tier;
use heartwood_exec::waiting::{self, block_on};
use heartwood_protocol::methods::{ReportDenials, SealProject};
use heartwood_protocol::{Code, Exit, Result, SandboxTier};
use heartwood_sandbox::{Ending, Input, Job, Method, Program, Stream, Warden};
use heartwood_skills::{Library, Reach, Skill};
use serde_json::json;

use super::Context;
use crate::terminal::{self, safe};

pub(super) fn run(context: &Context, command: Vec<String>, skills: &[String]) -> Result<Exit> {
    let activate = |name: &String| Library(&context.project).activate(name, Reach::All);
    let skills = skills.iter().map(activate).collect::<Result<Vec<_>>>()?;
    let cannot = |error: io::Error| {
        Code::CannotLaunch.says(format!("cannot pass on the input: {error}"), "check `ulimit -n`")
    };
    let (input, mut writer) = io::pipe().map_err(cannot)?;
    // An action has no keyboard. Piped input is passed on.
    std::thread::spawn(move || {
        io::stdin().is_terminal() || io::copy(&mut io::stdin(), &mut writer).is_ok()
    });

    let kept = RefCell::new([Vec::new(), Vec::new()]);
    let output = |stream, bytes: &[u8]| match (context.output.json, stream) {
        (true, _) => kept.borrow_mut()[stream as usize].extend(bytes),
        (false, Stream::Output) => pass_on(io::stdout(), bytes),
        (false, Stream::Error) => pass_on(io::stderr(), bytes),
    };
    let ran = confine(context, command, &skills, || Input::Pipe(&input), output)?;
    ran.denials.iter().for_each(|denial| terminal::warn(&denial.to_string()));
    if !ran.denials.is_empty() && context.project.confirmation().is_ok() {
        context.client.call(ReportDenials { denials: ran.denials.clone() })?;
    }
    let status = match ran.ending {
        Ending::Exited { status, .. } => status,
        Ending::Signalled(signal) => 128 + signal,
        Ending::Exceeded(cap) => {
            return Err(Code::CapExceeded.says(
                format!("the command {}", ran.exceeded(cap)),
                "raise the cap under [limits] in .heartwood/config.toml",
            ));
        }
        Ending::Stopped => {
            return Err(Code::Interrupted
                .says("interrupted: the command was ended", "run it again when you are ready"));
        }
        Ending::Overwritten => {
            return Err(Code::FileHeld.says(format!("the command {}", ran.words()), "run it again"));
        }
        Ending::NotStarted(why) => {
            return Err(Code::CannotLaunch.says(
                format!("the command could not be started: {why}"),
                "run `heartwood sandbox check`",
            ));
        }
        Ending::Lost => {
            return Err(Code::CannotLaunch.says(
                "the process that watched the command was killed",
                "check what the command left behind",
            ));
        }
    };
    let [stdout, stderr] = kept.take().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    context
        .output
        .either(&json!({ "status": status, "stdout": stdout, "stderr": stderr }), String::new);
    std::process::exit(status)
}

pub(super) fn confine<'a>(
    context: &Context,
    command: Vec<String>,
    skills: &[Skill],
    input: impl Fn() -> Input<'a>,
    output: impl Fn(Stream, &[u8]),
) -> Result<Exited> {
    let wanted = tier::wanted_tier(&context.client.handover.profile)?;
    let project = &context.project;
    let (model, register) =
        (project.settings().ok().and_then(|settings| settings.model), project.register()?);
    if register.needs_seal(project.is_approved(&register, model.as_ref())?) {
        context.client.call(SealProject {})?;
    }
    block_on(async {
        if project.enter_with_others().is_none() {
            crate::terminal::warn(heartwood_present::jobs::COMMANDS_WAIT);
        }
        let _inside = waiting::when(|| project.enter_with_others(), std::future::pending()).await?;
        let start = || Warden::start(context.project.root());
        let mut early = Some(start());
        let scratch = confinement::scratch(&context.project, "run")?;
        skills.iter().try_for_each(|skill| skill.stage(&scratch.skills()))?;
        let confinement = Confinement::new(
            &context.project,
            &scratch,
            context.client.handover.action_environment(),
            RunsFor::Route(model.as_ref()),
        )?;
        let mut run = async |method: Method| {
            confinement.require(method.tier())?;
            confinement.require_safe(project, Wall::if_proven(method != Method::Unconfined))?;
            let job = Job {
                merges_output: false,
                ..confinement.job(method, Program::Command(command.clone()), None)
            };
            Ok(confinement
                .run(early.take().unwrap_or_else(start), &job, input(), &output, async {
                    drop(tokio::signal::ctrl_c().await)
                })
                .await)
        };
        let mut obstacles = Vec::new();
        for method in
            Method::candidates(wanted).filter(|method| confinement.require(method.tier()).is_ok())
        {
            match run(method).await? {
                Exited { ending: Ending::NotStarted(why), .. } => obstacles.push(why),
                ran => return Ok(ran),
            }
        }
        obstacles.dedup();
        confinement.require(wanted.unwrap_or(SandboxTier::None))?;
        match wanted {
            Some(SandboxTier::None) => {}
            Some(tier) => return Err(tier::unavailable(tier, &obstacles)),
            // Something that an action left in the project may be what keeps the sandbox from starting.
            None => {
                let hint = "run `heartwood sandbox check`; to run it unconfined all the \
                     same, set HEARTWOOD_SANDBOX=none";
                return Err(Code::SandboxUnavailable.says(
                    format!("no sandbox could be started ({})", obstacles.join("; ")),
                    hint,
                ));
            }
        }
        confinement.require_safe(project, Wall::None)?;
        terminal::warn("This command runs unsandboxed.");
        run(Method::Unconfined).await
    })?
}

/// Byte for byte into a file or a pipe, and with control characters spelled out on a terminal.
pub(super) fn pass_on(mut to: impl Write + IsTerminal, bytes: &[u8]) {
    let _ = match to.is_terminal() {
        true => to.write_all(safe::prose(&String::from_utf8_lossy(bytes)).as_bytes()),
        false => to.write_all(bytes),
    }
    .and_then(|()| to.flush());
}
