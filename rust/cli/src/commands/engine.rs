//! `engine`, and `models sign-in`, which OpenHands carries out.

use heartwood_project::Project;
use heartwood_protocol::engine::{DeviceCode, Engine, SUBSCRIPTION_WARNING};
use heartwood_protocol::methods::{ChangeTerms, SignIn};
use heartwood_protocol::{Exit, Result, TermsChange};
use serde_json::json;

use super::{Context, runtime};
use crate::args;
use crate::terminal::{self, Output, safe};

/// Installing works in any folder.
pub(super) fn run(
    command: Option<args::Engine>,
    output: Output,
    context: impl FnOnce() -> Result<Context>,
) -> Result<Exit> {
    if let Some(args::Engine::Install { .. }) = command {
        return runtime::install_with(output, |site, _, meter| {
            heartwood_inference::install_openhands(site, meter)
        });
    }
    let Context { project, client, .. } = context()?;
    if let Some(args::Engine::Use { engine }) = command {
        project.settings()?;
        client.call(ChangeTerms(TermsChange::Engine(engine)))?;
    }
    let choice = project.engine()?;
    cramped(&project).iter().for_each(|warning| terminal::warn(warning));
    let is_installed = |engine| engine == Engine::Native || project.openhands().is_ok();
    let engines = Engine::ALL.map(|engine| json!({ "name": engine, "version": engine.version(), "installed": is_installed(engine) }));
    output.either(&json!({ "engine": choice.engine, "engines": engines }), || {
        let line = |engine: Engine| {
            let state = if is_installed(engine) {
                "installed"
            } else {
                "not installed; `heartwood engine install openhands` does that"
            };
            format!("  {:<11}{:<8}{state}\n", engine.name(), engine.version())
        };
        let rest = if choice.is_required {
            "as the policy requires"
        } else {
            "and the others keep their own"
        };
        format!(
            "New sessions use the {} engine, {rest}.\n\n{}",
            choice.engine.name(),
            Engine::ALL.map(line).concat()
        )
    });
    Ok(Exit::Done)
}

/// A warning, if OpenHands' prompt leaves the project's model little room.
pub(super) fn cramped(project: &Project) -> Option<String> {
    let tokens = project.settings().ok()?.model?.context_tokens?;
    (tokens < 16_000 && project.engine().ok()?.engine == Engine::Openhands).then(|| {
        format!(
            "OpenHands' prompt takes about 6,000 of this model's {tokens} \
             tokens, so it will soon forget its own steps."
        )
    })
}

/// The code goes to standard error, which is shown under `--json` too.
pub(super) fn sign_in(context: &Context) -> Result<()> {
    terminal::warn(SUBSCRIPTION_WARNING);
    if let Some(DeviceCode { url, code }) = context.client.call(SignIn { wait: false })?.waiting {
        let mut bar = terminal::ProgressLine::default();
        bar.say(&format!("Open {} and enter the code {}", safe::line(&url), safe::line(&code)));
        bar.say(
            "Signing in accepts OpenAI's terms of use. Give the code to nobody. Waiting for you",
        );
        while context.client.call(SignIn { wait: true })?.waiting.is_some() {}
    }
    context.output.text(
        "You are signed in, in all your projects. `heartwood models forget` signs you out.\n",
    );
    Ok(())
}
