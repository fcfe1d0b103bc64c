//! `repair`. Publishing and listening are done in this process, so the service never has a forge's
//! token or a port.

use std::net::SocketAddr;
use std::path::Path;

use heartwood_project::Project;
use heartwood_protocol::data::DataAccess;
use heartwood_protocol::methods::{
    ApplyRepair, ConfigureRepair, DiscardRepair, ExportRepair, ListLanes, ListRepairs,
    NotePullRequest, QueueRepair, ReadJobLog, RunRepair, SetWebhookToken, ShowRepair,
};
use heartwood_protocol::repair::{Fault, Repair, RepairOutcome, RepairProposal, RepairSettings};
use heartwood_protocol::wire::Update;
use heartwood_protocol::{Code, Digest, Exit, Result, random_hex};
use heartwood_repair::forge::Forge;
use heartwood_repair::{hook, trace};
use heartwood_visibility::FileState;
use serde_json::json;

use super::Context;
use crate::args::{self, Publication, Source};
use crate::terminal::{complain, confirm, render_repair, safe};

pub(super) fn run(context: &Context, command: args::Repair) -> Result<Exit> {
    let Context { client, output, .. } = context;
    context.require_settings()?;
    let lanes = || {
        client
            .call(ListLanes {})
            .map(|lanes| output.either(&lanes, || render_repair::lanes(&lanes)))
    };
    match command {
        args::Repair::Setup { tests, test_path, green, amber } => {
            client.call(ConfigureRepair {
                settings: Some(RepairSettings { tests, test_path, green, amber }),
            })?;
            lanes()?;
        }
        args::Repair::Off => {
            client.call(ConfigureRepair { settings: None }).and_then(|()| lanes())?
        }
        args::Repair::Lanes => lanes()?,
        args::Repair::Run { source, approve } => return attempt(context, source, approve),
        args::Repair::List => {
            let list = client.call(ListRepairs {})?;
            output.either(&list, || render_repair::list(&list));
        }
        args::Repair::Show { id } => {
            let repair = client.call(ShowRepair { id })?;
            output
                .either(&repair, || render_repair::whole(&repair) + &render_repair::next(&repair));
        }
        args::Repair::Apply { id, yes } => {
            let (repair, proposal) =
                reviewed(context, id, yes, "Write these files into the project?")?;
            let repair = client.call(ApplyRepair {
                id: repair.id.to_string(),
                proposal_sha256: proposal.seal.proposal_sha256,
            })?;
            output.either(&repair, || format!("\nApplied {}.\n", repair.id));
        }
        args::Repair::Discard { id } => {
            let list = client.call(DiscardRepair { id })?;
            output.either(&list, || "Discarded.\n".to_owned());
        }
        args::Repair::Publish(publication) => publish(context, publication)?,
        args::Repair::Serve { host, port } => serve(context, SocketAddr::new(host, port))?,
        args::Repair::RotateToken => {
            let path = draw_token(context)?;
            output.either(&json!({ "path": path }), || {
                format!(
                    "The old token opens nothing now. The address ends in this, which \
                 is shown only now:\n\n  {path}\n"
                )
            });
        }
    }
    Ok(Exit::Done)
}

fn attempt(
    context: &Context,
    Source { id, error, job, .. }: Source,
    approve: bool,
) -> Result<Exit> {
    let Context { client, output, .. } = context;
    let one = |id: String| {
        let mut shown = None;
        let repair = client.follow(RunRepair { id, approve }, |update| {
            if let Update::Repair { repair } = update {
                output
                    .text(&render_repair::progress(&repair, shown.replace(repair.evidence.len())));
            }
        })?;
        output.text(&(render_repair::proposal(&repair) + &render_repair::next(&repair)));
        repair.error.iter().for_each(|error| complain(error, true));
        Result::<_>::Ok(repair)
    };
    let queue = |fault| {
        client.call(QueueRepair { fault, is_webhook: false }).map(|repair| repair.id.to_string())
    };
    let repair = match (id, error, job) {
        (Some(id), ..) => one(id)?,
        (_, Some(file), _) => one(queue(fault_in_file(&context.project, &file)?)?)?,
        (.., Some(job)) => one(queue(fault_of_job(context, job)?)?)?,
        _ => {
            let all = client.call(ListRepairs {})?.repairs.into_iter().rev();
            let queued = all.filter(|repair| repair.outcome == RepairOutcome::Queued);
            let repairs =
                queued.map(|repair| one(repair.id.to_string())).collect::<Result<Vec<_>>>()?;
            output.either(&json!({ "repairs": repairs }), || {
                if repairs.is_empty() { "Nothing is queued.\n" } else { "" }.to_owned()
            });
            let mut errors = repairs.iter().filter_map(|repair| repair.error.as_ref());
            return Ok(errors.next().map_or(Exit::Done, |error| error.code.exit()));
        }
    };
    output.either(&repair, String::new);
    Ok(repair.error.map_or(Exit::Done, |error| error.code.exit()))
}

fn fault_in_file(project: &Project, file: &Path) -> Result<Fault> {
    let name = file.to_string_lossy();
    if name == "-" {
        return trace::read(std::io::stdin().lock(), "standard input");
    }
    refuse_readable(project, file)?;
    let opened = std::fs::File::open(file).map_err(|error| {
        Code::BadInput.says(format!("cannot read `{name}`: {error}"), "check its name")
    });
    trace::read(opened?, &name)
}

/// It would be of no use to withhold the error's text from a model whose actions can read the file.
fn refuse_readable(project: &Project, file: &Path) -> Result<()> {
    let (terms, real) = (project.terms()?, file.canonicalize().unwrap_or_default());
    let is_approved = project.is_approved(&terms.register, project.settings()?.model.as_ref())?;
    let access = terms.register.access(is_approved);
    let visibility = project.visibility(&terms, access);
    let is_readable = visibility.covers(&real)
        && matches!(visibility.state(&real), FileState::Visible | FileState::Open);
    if is_readable && access == DataAccess::StandIn {
        return Err(Code::BadInput.says(
            format!(
                "`{}` may quote controlled data, and the agent could read it \
                 there with nobody watching",
                file.display()
            ),
            "move it out of the project, and keep logs of runs on the real data outside it",
        ));
    }
    Ok(())
}

fn fault_of_job(context: &Context, job: String) -> Result<Fault> {
    let log = context.client.call(ReadJobLog { job: Some(job), from: None })?;
    trace::read(log.text.as_bytes(), &format!("the log of {}", log.job.name))
}

/// Shows the proposal, and has it confirmed.
fn reviewed(
    context: &Context,
    id: String,
    yes: bool,
    question: &str,
) -> Result<(Repair, RepairProposal)> {
    let repair = context.client.call(ShowRepair { id })?;
    let proposal = repair.proposal.clone().ok_or_else(|| {
        Code::WrongState.says(
            format!("{} has no proposal", repair.id),
            format!("run `heartwood repair show {}` to see why", repair.id),
        )
    })?;
    context
        .output
        .text(&(render_repair::progress(&repair, None) + &render_repair::proposal(&repair)));
    if !(yes
        || (!context.output.json
            && crate::terminal::is_attended()
            && confirm(&format!("\n{question}"))))
    {
        return Err(Code::NeedsConsent.says(
            "it was not confirmed, so nothing was done",
            "add `--yes` once you have read the proposal",
        ));
    }
    Ok((repair, proposal))
}

fn publish(
    context: &Context,
    Publication { id, repository, base, github, yes }: Publication,
) -> Result<()> {
    let forge = Forge::new(&context.project, &repository, github)?;
    let (repair, proposal) =
        reviewed(context, id, yes, &format!("Send these files to {}?", safe::line(&repository)))?;
    let (id, proposal_sha256) = (repair.id.to_string(), proposal.seal.proposal_sha256.clone());
    let files = context.client.call(ExportRepair {
        id: id.clone(),
        proposal_sha256,
        origin: repository,
    })?;
    let address = forge.open_draft(&repair, &proposal, &files, base.as_deref())?;
    context.output.text(&format!("\nOpened a draft pull request: {}\n", safe::line(&address)));
    context.output.either(&context.client.call(NotePullRequest { id, address })?, String::new);
    Ok(())
}

fn serve(context: &Context, address: SocketAddr) -> Result<()> {
    let listener = hook::listen(&context.project, address)?;
    let origin = format!("http://{}", listener.local_addr().unwrap_or(address));
    let is_new = context.project.unattended()?.webhook_sha256.is_none();
    let url =
        is_new.then(|| draw_token(context)).transpose()?.map(|path| format!("{origin}{path}"));
    context.output.either(&json!({ "origin": origin, "url": url }), || {
        let place = match &url {
            Some(url) => format!("Send errors to this address. It is a secret, and is shown only now:\n\n  {url}\n"),
            None => format!("Listening on {origin}. If its token is lost, run `heartwood repair rotate-token`.\n"),
        };
        format!("{place}\nErrors are only queued; `heartwood repair run --queued` attempts them. Ctrl-C ends this.\n")
    });
    let client = context.client.clone();
    let queue =
        move |fault| client.call(QueueRepair { fault, is_webhook: true }).map(|repair| repair.id);
    hook::serve(context.project.clone(), listener, Box::new(queue))
}

/// Returns the path of the webhook's address. Only the token's digest leaves this process.
fn draw_token(context: &Context) -> Result<String> {
    let token = random_hex(24);
    context.client.call(SetWebhookToken { sha256: Digest::of(&token) })?;
    Ok(format!("{}{token}", hook::PATH))
}
