//! The conversation, which follows the session as it goes: on the whole screen, or line by line.
//!
//! It only renders and forwards. Whatever another client does to the session appears here too.

mod dialogue;
mod full_screen;
mod plain;
mod question;

use heartwood_present as present;
use heartwood_project::{ModelSettings, Standing};
use heartwood_protocol::methods::{DescribeService, GetOverview, Request, WatchSession};
use heartwood_protocol::{Exit, Overview, Result};

use super::{Context, model_questions, runtime, setup};
use crate::args::Setup;
use crate::terminal::screen::Console;
use crate::terminal::{self, render};

pub(super) fn run(context: &mut Context, is_plain: bool) -> Result<Exit> {
    let is_ready = matches!(context.project.standing()?, Standing::Confirmed(settings) if settings.model.is_some());
    if !is_ready {
        setup::guide(context, Setup::default(), false)?;
    }
    // The session can still be read and reviewed without its model.
    if context.project.settings()?.require_local_model().is_ok() {
        runtime::prepare(context, !is_ready)
            .err()
            .iter()
            .for_each(|error| terminal::complain(error, false));
    }
    let settings = context.project.settings()?;
    let model = settings.require_model()?;
    if is_ready && !model.is_local() {
        see_to_key(context, model)?;
    }
    let updates =
        context.client.send(&Request::new(&WatchSession { session: context.session.clone() }))?;
    let warning = context.project.durability_warning().filter(|_| is_ready);
    context.client.call(DescribeService {})?;
    // The service has it now. Sending it again would undo `models forget`.
    context.client.handover.drop_entered_key();
    let Overview { sandbox, review_in_force, sees, .. } = context.client.call(GetOverview {})?;
    let (root, terms) = (context.project.root(), (sandbox.tier, review_in_force));
    let banner = render::banner(root, model, &context.session, terms, &sees, warning);
    match (!is_plain).then(Console::take).flatten() {
        Some(console) => full_screen::run(context, console, &model.id, &banner, updates),
        None => plain::run(context, &banner, updates),
    }
}

/// A typed key is forgotten with the service. A model on this computer seldom needs one, so it
/// is asked for only once it has been missed.
fn see_to_key(context: &mut Context, model: &ModelSettings) -> Result<()> {
    let grant = context.project.grant(model.service())?;
    if context.view()?.error.is_some_and(|error| present::hint::needs_key(&error))
        && !grant.supply.has_key()
    {
        model_questions::enter_key(context, &grant);
    } else if !model.base_url.is_loopback() || model.source.address().is_some() {
        model_questions::ask_key(
            context,
            &grant,
            context.client.call(DescribeService {})?.held_key,
        );
    }
    Ok(())
}
