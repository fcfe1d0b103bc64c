//! `audit`: verifying, exporting, reporting on and checkpointing the record.

use std::path::Path;

use heartwood_audit::{Bundle, PublicKey, Tally};
use heartwood_present as present;
use heartwood_project::{now, records, verification};
use heartwood_protocol::evidence::{Claims, PROJECT_CHAIN, Sealed, Verified};
use heartwood_protocol::methods::ListLosses;
use heartwood_protocol::report::Report;
use heartwood_protocol::{Code, Exit, Result, SessionId};
use serde_json::json;

use super::{Context, signer};
use crate::args::{Audit, Checkpoint};
use crate::terminal::{Output, confirm, render_audit as render, safe, warn};

/// `context` is called only by the commands that need a project.
pub(super) fn run(
    command: Audit,
    output: Output,
    context: impl FnOnce() -> Result<Context>,
) -> Result<Exit> {
    let context =
        || context().and_then(|context| context.project.require_records().map(|()| context));
    match command {
        Audit::Verify { all, against, public_key } => {
            let against = against.map(|folder| open(&folder, public_key.as_deref())).transpose()?;
            verify(&context()?, all, against)
        }
        Audit::Export { output, project } => export(&context()?, project, output.as_deref()),
        Audit::Report { output: file, checkpoint, public_key } => {
            let report = match checkpoint {
                Some(folder) => report_on_checkpoint(open(&folder, public_key.as_deref())?),
                None => report_on_project(&context()?)?,
            };
            return show_report(&report, file.as_deref(), output);
        }
        Audit::Checkpoint(arguments) => checkpoint(&context()?, arguments),
        Audit::VerifyCheckpoint { bundle, public_key } => {
            let (bundle, key) = open(&bundle, public_key.as_deref())?;
            let sealed = bundle.verify(&key, |_| {})?.summary();
            output.either(&json!({ "valid": true, "checkpoint": sealed, "notes": present::audit::limits(&sealed) }), || {
                format!("The checkpoint is valid.\n{}{}\n", render::sealed(&sealed), present::audit::limits(&sealed).join("\n"))
            });
            Ok(())
        }
        Audit::VerifyExport { file } => {
            let chain = heartwood_audit::verify_export(&file)?;
            output.either(&json!({ "valid": true, "chain": chain }), || match &chain {
                Some(chain) => format!("Its entries fit together.\n{}An export is not signed: one that \
                     was cut short or rewritten whole would pass too.\n", render::chain(chain)),
                None => "The export is empty.\n".to_owned(),
            });
            Ok(())
        }
        Audit::AcceptLoss { yes } => accept_loss(&context()?, yes),
        Audit::Signer(choice) => signer::choose(choice, output, context),
    }
    .map(|()| Exit::Done)
}

fn open(folder: &Path, public_key: Option<&Path>) -> Result<(Bundle, PublicKey)> {
    let bundle = Bundle::open(folder)?;
    heartwood_signer::trusted_key(&bundle, public_key).map(|key| (bundle, key))
}

fn verify(context: &Context, all: bool, against: Option<(Bundle, PublicKey)>) -> Result<()> {
    let Context { project, session, output, .. } = context;
    let extended =
        against.map(|(bundle, key)| verification::extends(project, &bundle, &key)).transpose()?;
    let mut sessions = verification::expected_sessions(project)?;
    // A session that was asked for by name must exist. Without the default one, take all.
    if !all && (context.global.session_id.is_some() || sessions.contains(session)) {
        sessions = vec![session.clone()];
    }
    let signed = extended
        .iter()
        .map(|sealed| &sealed.id)
        .find(|id| id.as_str() != PROJECT_CHAIN && !sessions.contains(id));
    sessions.extend(signed.cloned());
    let verified = verification::verify(project, &sessions)?;
    if context.global.session_id.is_none() {
        verification::check_ends(project)?;
    }
    let mut result = json!(verified);
    (result["valid"], result["extends"]) = (json!(true), json!(extended));
    output.either(&result, || render::verification(&verified, extended.as_ref()));
    Ok(())
}

fn export(context: &Context, of_project: bool, file: Option<&Path>) -> Result<()> {
    let (path, chain) = records::export(&context.project, chain(context, of_project), file)?;
    let path = path.to_string_lossy();
    context.output.either(&json!({ "path": path, "chain": chain }), || {
        format!(
            "Wrote {} verified entries to {}\nThey hold no message, command, file name or output.\n",
            chain.records,
            safe::line(&path)
        )
    });
    Ok(())
}

fn checkpoint(context: &Context, arguments: Checkpoint) -> Result<()> {
    let claims = Claims {
        deployment_id: arguments.deployment_id.try_into()?,
        retention_policy: arguments.retention_policy.try_into()?,
        retain_until: arguments.retain_until,
    };
    let chain = chain(context, arguments.project);
    let published =
        heartwood_signer::checkpoint(&context.project, chain, &arguments.output, &claims)?;
    let published = context.client.record_checkpoint(published);
    context.output.either(&published, || {
        format!(
            "Wrote a checkpoint to {}\n{}",
            safe::line(&published.path),
            render::sealed(&published.checkpoint)
        )
    });
    published.warnings.iter().for_each(|warning| warn(warning));
    Ok(())
}

fn chain(context: &Context, of_project: bool) -> Option<&SessionId> {
    (!of_project).then_some(&context.session)
}

fn report_on_project(Context { project, session, global, .. }: &Context) -> Result<Report> {
    match global.session_id {
        Some(_) => verification::report(project, std::slice::from_ref(session)),
        None => verification::report(project, &verification::expected_sessions(project)?),
    }
}

/// Of a checkpoint that fails, nothing is reported but that.
fn report_on_checkpoint((bundle, key): (Bundle, PublicKey)) -> Report {
    let (mut tally, mut report) =
        (Tally::default(), Report { created_at: now(), ..Report::default() });
    match bundle.verify(&key, |record| tally.add(record)).map(|checkpoint| checkpoint.summary()) {
        Ok(sealed) => {
            let Sealed { id, records, head, .. } = sealed.clone();
            report.verified.push(Verified { id, records, head, end_checked: true });
            report.notes = present::audit::limits(&sealed);
            (report.checkpoint, report.findings) = (Some(sealed), tally.finish());
        }
        Err(error) => report.failures.push(error),
    }
    report
}

fn show_report(report: &Report, file: Option<&Path>, output: Output) -> Result<Exit> {
    let saved = file
        .map(|file| records::save_report(file, &heartwood_gateway::report_page(report)))
        .transpose()?;
    output.either(report, || match saved {
        Some(file) => format!(
            "{}Wrote the report to {}\n",
            render::verdict(report),
            safe::line(&file.to_string_lossy())
        ),
        None => render::report(report),
    });
    Ok(if report.failures.is_empty() { Exit::Done } else { Exit::CheckFailed })
}

fn accept_loss(Context { client, output, .. }: &Context, yes: bool) -> Result<()> {
    let losses = client.call(ListLosses {})?.losses;
    output.text(
        &losses.iter().map(|loss| format!("- {}\n", safe::line(&loss.message))).collect::<String>(),
    );
    let question =
        "Record this loss for good, end any running action, and go on from what is left?";
    if !(losses.is_empty() || yes) && (output.json || !confirm(question)) {
        return Err(Code::NeedsConsent.says(
            "the loss was not accepted, and nothing has changed",
            "add `--yes` to accept it",
        ));
    }
    client.accept_losses(losses.clone())?;
    output.either(&json!({ "accepted": losses }), || match losses.is_empty() {
        true => "No entries are known to be lost.\n".to_owned(),
        false => "The loss is on the project's record, and work can go on. What \
             the lost entries describe may still have happened.\n"
            .to_owned(),
    });
    Ok(())
}
