//! `data`: declaring controlled data, approving a route, and running code on the real data.

use std::io::{self, IsTerminal};

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::history;
use heartwood_protocol::data::{DataOrder, Draft, RouteStanding, WantedData};
use heartwood_protocol::{Code, Exit, Result};
use serde_json::json;

use super::{Context, confined, release};
use crate::args::{Add, Data};
use crate::terminal::{self, Output, render_data as render, safe};

pub(super) fn run(
    command: Data,
    output: Output,
    context: impl FnOnce() -> Result<Context>,
) -> Result<Exit> {
    if let Data::Check { files, checks } = command {
        return release::check(&files, checks.rule, output);
    }
    let context = &context()?;
    context.project.settings()?;
    let show =
        |order| context.client.data(order).map(|data| output.either(&data, || render::list(&data)));
    match command {
        Data::Add(wanted) => add(context, wanted)?,
        Data::List => show(DataOrder::List)?,
        Data::Remove { name, yes } => {
            let question = format!(
                "Any model will be able to read `{}`, if it is in the project. Go on?",
                safe::line(&name)
            );
            require(
                yes || can_ask(context) && terminal::confirm(&question),
                "the dataset is still controlled",
            )?;
            show(DataOrder::Remove { name })?
        }
        Data::ApproveRoute { revoke: true, .. } => show(DataOrder::RevokeRoute)?,
        Data::ApproveRoute { yes, .. } => {
            show(DataOrder::ApproveRoute { route: confirm_route(context, yes)? })?
        }
        Data::Run { skill, timeout, command } => {
            return on_real_data(
                context,
                DataOrder::Run { command, skills: skill, timeout: timeout.map(u64::from) },
            );
        }
        Data::Release { id, sha256, checks } => release::run(context, id, sha256, checks.rule)?,
        Data::Discard { id } => show(DataOrder::Discard { run: id })?,
        Data::Sent { number } => {
            let sent = history::sent(&context.project, &context.session, number)?;
            output.either(&sent, || render::sent(&sent, &context.session));
        }
        Data::Check { .. } => unreachable!("it was carried out above"),
    }
    Ok(Exit::Done)
}

pub(super) fn can_ask(context: &Context) -> bool {
    !context.output.json && io::stdin().is_terminal()
}

fn require(is_agreed: bool, consequence: &str) -> Result<()> {
    is_agreed.then_some(()).ok_or_else(|| {
        Code::NeedsConsent.says(
            format!("{consequence}, since you have not agreed"),
            "to agree, run the command again with `--yes`",
        )
    })
}

fn add(context: &Context, Add { name, path, mut keep_levels, stand_in, yes }: Add) -> Result<()> {
    context
        .output
        .text("Reading the data once, to learn its columns. Nothing leaves this computer.\n");
    let draft = context.client.inspect_data(WantedData { name, path, stand_in })?;
    context.output.text(&render::draft(&draft));
    if context.output.json {
        draft.warnings.iter().for_each(|warning| terminal::warn(warning));
    }
    if context.client.data(DataOrder::List)?.route.is_some_and(|route| route.is_approved) {
        terminal::warn(&format!(
            "The connected model is approved, so it will read the real data. {}",
            RouteStanding::ONE_WAY
        ));
    }
    if !yes && can_ask(context) && keep_levels.is_empty() {
        keep_levels = ask_for_levels(&draft);
    }
    let question = "Declare this data controlled, with this stand-in?";
    require(
        yes || can_ask(context) && terminal::confirm(question),
        "the data was not declared controlled",
    )?;
    let data = context.client.data(DataOrder::Add { draft: draft.id.clone(), keep_levels })?;
    data.problem.iter().for_each(|problem| terminal::complain(problem, false));
    let mut value = json!(data);
    value["stand_in"] = json!(draft);
    context.output.either(&value, || {
        format!("`{0}` is controlled. Code finds it at $HEARTWOOD_DATA/{0}/. Earlier conversations are not sent to a model that may not see it, and earlier changes can no longer be undone.\n", draft.name)
    });
    Ok(())
}

fn ask_for_levels(draft: &Draft) -> Vec<String> {
    let columns = || {
        draft
            .tables
            .iter()
            .flat_map(|table| table.columns.iter().map(move |column| (table, column)))
    };
    let offered: Vec<_> = columns().filter(|(_, column)| !column.levels.is_empty()).collect();
    if offered.is_empty()
        || !terminal::confirm("Choose columns whose common levels the model may see?")
    {
        return Vec::new();
    }
    let ticked = offered
        .into_iter()
        .map(|(table, column)| (format!("{}:{}", table.file, column.name), &column.levels));
    let ticked = ticked.filter(|(name, levels)| {
        terminal::confirm(&safe::line(&format!("  {name}: {}", levels.join(", "))))
    });
    ticked.map(|(name, _)| name).collect()
}

/// The command is the declaration, so a script is only told what it means.
fn confirm_route(context: &Context, yes: bool) -> Result<String> {
    let settings = context.project.settings()?;
    let standing =
        context.project.route_standing(&context.project.register()?, settings.require_model()?)?;
    if standing.may_be_approved {
        terminal::warn(RouteStanding::ONE_WAY);
        let question = format!("Approve {} for controlled data?", safe::line(&standing.route));
        require(
            yes || !can_ask(context) || terminal::confirm(&question),
            "the model was not approved",
        )?;
    }
    Ok(standing.route)
}

fn on_real_data(context: &Context, order: DataOrder) -> Result<Exit> {
    let mut kept = [Vec::new(), Vec::new()];
    let run = context.client.run_on_data(order, |base64, is_error| {
        let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
        match (context.output.json, is_error) {
            (true, _) => kept[usize::from(is_error)].extend(bytes),
            (false, false) => confined::pass_on(io::stdout(), &bytes),
            (false, true) => confined::pass_on(io::stderr(), &bytes),
        }
    })?;
    let mut value = json!(run);
    [value["stdout"], value["stderr"]] = kept.map(|bytes| String::from_utf8_lossy(&bytes).into());
    context.output.either(&value, String::new);
    if !context.output.json {
        confined::pass_on(io::stderr(), render::ran(&run).as_bytes());
    }
    std::process::exit(run.status.unwrap_or(Exit::Failed as i32))
}
