//! `data`: opening, closing and declaring files, approving a route, and running code on the real data.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_present as present;
use heartwood_present::data::{AFTER_OPENING, AFTER_REMOVAL};
use heartwood_project::{Address, no_model, sent};
use heartwood_protocol::data::NewDataset;
use heartwood_protocol::methods::{
    ApproveRoute, CheckOpening, CloseData, DeclineRun, DiscardRun, ListData, ListSent, OpenData,
    ReleaseOutputs, RemoveData, RestoreDataset, RestoreReleases, RevokeRoute, RunOnData,
};
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Code, Exit, Result};
use serde_json::json;

use super::drafting::{self, Change, Drafting, Keeping};
use super::{Context, confined, release};
use crate::args::{Add, Data};
use crate::terminal::{self, Output, render_checks, render_data as render, safe};

pub(super) fn run(
    command: Data,
    output: Output,
    context: impl FnOnce() -> Result<Context>,
) -> Result<Exit> {
    match command {
        Data::Check { files, strict, checks } => {
            return super::check::run(&files, checks.rule, strict, output);
        }
        Data::Countersign { folder, key, sha256 } => {
            return super::countersign::run(&folder, &key, sha256, output);
        }
        _ => {}
    }
    let context = &context()?;
    context.require_settings()?;
    let client = &context.client;
    let show = |data| output.either(&data, || render::list(&data));
    match command {
        Data::Add(wanted) => add(context, wanted)?,
        Data::List => show(client.call(ListData {})?),
        // The command is the declaration, so a script needs no `--yes`.
        Data::Open { paths, yes } => {
            // Nobody is asked about what would be refused.
            client.call(CheckOpening { paths: paths.clone() })?;
            let what = if paths == ["."] {
                "every file in this project".to_owned()
            } else {
                safe::line(&paths.join(", "))
            };
            let question = format!("{AFTER_OPENING}\nLet the model read {what}?");
            require(
                yes || !can_ask(context) || terminal::confirm(&question),
                "nothing was opened",
            )?;
            show(client.call(OpenData { paths })?)
        }
        Data::Close { paths } => show(client.call(CloseData { paths })?),
        Data::Remove { name, yes } => {
            let question = format!("{AFTER_REMOVAL}\nRemove the dataset `{}`?", safe::line(&name));
            require(
                yes || can_ask(context) && terminal::confirm(&question),
                "the dataset is still controlled",
            )?;
            show(client.call(RemoveData { name })?)
        }
        Data::ApproveRoute { revoke: true, .. } => show(client.call(RevokeRoute {})?),
        Data::ApproveRoute { yes, .. } => {
            show(client.call(ApproveRoute { route: confirm_route(context, yes)? })?)
        }
        Data::Run { skill, timeout, job, slurm, no_rehearsal, command } => {
            let rehearse = Some(!no_rehearsal);
            return on_real_data(
                context,
                RunOnData { command, skills: skill, timeout, job, slurm, rehearse },
            );
        }
        Data::Query(wanted) => return super::query::run(context, wanted),
        Data::Release { id: Some(run), sha256, reason, note, checks } if !sha256.is_empty() => {
            let done =
                client.call(ReleaseOutputs { run, sha256, rule: checks.rule, reason, note })?;
            output.either(&done, || render_checks::released(&done));
        }
        Data::Release { id, checks, .. } => release::run(context, id, checks.rule)?,
        Data::Decline { id, note } => {
            let run = client.call(DeclineRun { run: id, note })?;
            output.either(&run, || release::DECLINED.to_owned());
        }
        Data::Correct(wanted) => release::correct(context, wanted)?,
        Data::Rule { rule } => release::rule(context, rule)?,
        Data::Restore { dataset: Some(name), .. } => show(client.call(RestoreDataset { name })?),
        Data::Restore { path, .. } => {
            let done = client.call(RestoreReleases { path })?;
            let lines = done.released.iter().map(|it| format!("Put back {}.\n", it.path));
            let none = done.released.is_empty().then(|| "No release is missing.\n".to_owned());
            output.either(&done, || lines.chain(none).collect());
        }
        Data::Discard { id } => show(client.call(DiscardRun { run: id })?),
        Data::Sent { number, search } => {
            let session = context.global.session_id.is_some().then(|| context.session.clone());
            let wanted = ListSent { session, number, search };
            let sent = sent::sent(&context.project, &wanted)?;
            output.either(&sent, || render::sent(&sent, wanted.search.is_some()));
        }
        Data::Check { .. } | Data::Countersign { .. } => unreachable!("it was carried out above"),
    }
    Ok(Exit::Done)
}

pub(super) fn can_ask(context: &Context) -> bool {
    !context.output.json && terminal::is_attended()
}

fn require(is_agreed: bool, consequence: &str) -> Result<()> {
    is_agreed.then_some(()).ok_or_else(|| {
        Code::NeedsConsent.says(
            format!("{consequence}, since you have not agreed"),
            "to agree, run the command again with `--yes`",
        )
    })
}

fn add(context: &Context, add: Add) -> Result<()> {
    let Add {
        name,
        path,
        participant: participants,
        heading: headings,
        keep_levels: keep,
        omit,
        reference: references,
        stand_in,
        yes,
    } = add;
    let path = path.unwrap_or_default();
    context.output.text(match Address::is_meant(&path) {
        true => "Asking the database for the names of its tables and columns. No row is read.\n",
        false => "Reading the data once, to learn its columns. Nothing leaves this computer.\n",
    });
    let wanted = NewDataset { name, path, stand_in, participants, headings, references };
    let mut drafting =
        Drafting::new(context, wanted, Keeping { keep, omit }, !context.output.json)?;
    context.output.text(&render::draft(&drafting.draft));
    let cautions =
        if context.output.json { present::data::cautions(&drafting.draft) } else { Vec::new() };
    cautions
        .into_iter()
        .chain(drafting::approval_warning(context)?)
        .for_each(|warning| terminal::warn(&warning));
    require(
        yes || can_ask(context) && settle(context, &mut drafting)?,
        "the data was not declared controlled",
    )?;
    let (data, said) = drafting.accept(context)?;
    data.problem.iter().for_each(|problem| terminal::complain(problem, false));
    let mut value = json!(data);
    value["stand_in"] = json!(drafting.draft);
    context.output.either(&value, || said);
    Ok(())
}

/// Asks what is left to ask, and shows the stand-in again after each change.
fn settle(context: &Context, drafting: &mut Drafting) -> Result<bool> {
    let change = |drafting: &mut Drafting, change| {
        drafting.change(context, change).map(|()| terminal::print(&render::draft(&drafting.draft)))
    };
    let mut headed = drafting.doubted();
    headed.retain(|file| {
        terminal::confirm(&format!(
            "Is the first row of {} column names, which the model may see?",
            safe::line(file)
        ))
    });
    if !headed.is_empty() {
        change(drafting, Change::Headings(headed))?;
    }
    let suggested = safe::line(&drafting.draft.suggested_references.join(", "));
    if !suggested.is_empty()
        && terminal::confirm(&format!(
            "Are these public, so that the model may read them: {suggested}?"
        ))
    {
        change(drafting, Change::References)?;
    }
    if drafting.offers_dictionary() {
        terminal::print(&format!("{}\n", present::data::dictionary(&drafting.draft)));
        if terminal::confirm("Review it? Nothing is kept until you accept the stand-in.") {
            change(drafting, Change::KeepAll)?;
        }
    }
    loop {
        terminal::print(&render::choices("To change it, answer:", drafting.choices()));
        let answer =
            terminal::answer_to("Declare this data controlled, with this stand-in? [y/N] ");
        let (word, rest) = answer.trim().split_once(' ').unwrap_or((answer.trim(), ""));
        match drafting.understand(&word.to_lowercase(), rest.trim()) {
            Some(asked) => {
                change(drafting, asked).unwrap_or_else(|error| terminal::complain(&error, true))
            }
            None => return Ok(terminal::is_yes(&answer)),
        }
    }
}

fn confirm_route(context: &Context, yes: bool) -> Result<String> {
    let standing = context.client.call(ListData {})?.route.ok_or_else(no_model)?;
    if standing.may_be_approved {
        terminal::warn(present::data::ONE_WAY);
        let question = format!("Approve {} for controlled data?", safe::line(&standing.route));
        require(
            yes || can_ask(context) && terminal::confirm(&question),
            "the model was not approved",
        )?;
    }
    Ok(standing.route)
}

fn on_real_data(context: &Context, request: RunOnData) -> Result<Exit> {
    let mut kept = [Vec::new(), Vec::new()];
    if context.project.enter_with_others().is_none() {
        terminal::warn(present::jobs::COMMANDS_WAIT);
    }
    let run = context.client.follow(request, |update| {
        let Update::Printed { is_error, base64 } = update else { return };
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
        anstream::eprint!("{}", render::ran(&run));
    }
    if run.job.is_some() {
        return Ok(Exit::Done);
    }
    std::process::exit(run.status.unwrap_or(Exit::Failed as i32))
}
