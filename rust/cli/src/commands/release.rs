//! `data release` and `data check`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_data::{Checker, MAX_CHECKED_BYTES};
use heartwood_project::{Project, Text, User, enclosing_project};
use heartwood_protocol::data::{Checked, Output as Held, OutputReview, Rule, RunReview};
use heartwood_protocol::methods::{OutputChoice, ReadOutput, ReleaseOutput, ReviewRun};
use heartwood_protocol::{Code, Digest, Exit, Result};
use serde_json::json;

use super::Context;
use super::data::can_ask;
use crate::terminal::{self, Output, render_data as render};

pub(super) fn run(
    context: &Context,
    id: Option<String>,
    digests: Vec<Digest>,
    rule: Rule,
) -> Result<()> {
    if let Some(id) = id.as_ref().filter(|_| !digests.is_empty()) {
        let released = digests.into_iter().map(|digest| {
            context.client.call(ReleaseOutput(OutputChoice {
                run: id.clone(),
                sha256: digest,
                rule,
            }))
        });
        let released = released.collect::<Result<Vec<_>>>()?;
        context.output.either(&json!({ "released": released }), || {
            released.iter().map(render::released).collect()
        });
        return Ok(());
    }
    let review = context.client.call(ReviewRun { run: id, rule })?;
    if context.output.json {
        context.output.either(&review, String::new);
        return Ok(());
    }
    let (run, is_asking) = (&review.run.id, can_ask(context));
    terminal::print(&render::review(&review));
    for each @ OutputReview { output, checked, suppressed } in &review.outputs {
        terminal::print(&shown(context, &review, each)?);
        let despite =
            if checked.findings.is_empty() { "" } else { " as it is, despite the findings" };
        let choices = [
            (suppressed.as_ref(), "Release the suppressed copy?".to_owned()),
            (Some(output), format!("Release {}{despite}?", output.name)),
        ];
        let chosen = choices.into_iter().find_map(|(output, question)| {
            output.filter(|_| is_asking && terminal::confirm(&question))
        });
        if let Some(chosen) = chosen {
            terminal::print(&render::released(
                &context.client.call(ReleaseOutput(review.choose(chosen)))?,
            ));
        }
    }
    if !is_asking && !review.outputs.is_empty() {
        terminal::print(&format!(
            "\nNothing was released. To release one:  heartwood data release {run} --rule {rule} --sha256 DIGEST\n"
        ));
    }
    Ok(())
}

/// One output with its findings, and its suppressed copy.
pub(super) fn shown(context: &Context, review: &RunReview, each: &OutputReview) -> Result<String> {
    let content = |output: &Held| -> Result<String> {
        let base64 = context.client.call(ReadOutput(review.choose(output)))?.base64;
        let text = Text::decode_start(&BASE64_STANDARD.decode(base64).unwrap_or_default());
        Ok(render::content(text.map(|text| text.content).as_deref(), &review.folder, output))
    };
    let copy =
        each.suppressed.as_ref().map(|copy| content(copy).map(|text| render::copy(copy, &text)));
    Ok(render::output(each, &content(&each.output)?) + &copy.transpose()?.unwrap_or_default())
}

/// A hook runs at the top of a repository, so each file is checked against the project that it lies
/// in, or else against this folder's.
pub(super) fn check(files: &[PathBuf], rule: Rule, output: Output) -> Result<Exit> {
    let user = User::from_environment()?;
    let project_of = |path: &Path| {
        let real = path.canonicalize().ok()?;
        Some(Project::at(enclosing_project(&real, &user)?, user.clone()))
    };
    let mut results = Vec::new();
    for file in files {
        let project = project_of(file).or_else(|| project_of(Path::new("."))).transpose()?;
        let (checker, name) = (Checker::new(project.as_ref(), rule)?, file.to_string_lossy());
        let (mut checked, _) = checker.check(&name, &read(file)?)?;
        if !checker.knows_identifiers() {
            checked
                .notes
                .push("No identifiers are known here, so none were looked for.".to_owned());
        }
        results.push((name, checked));
    }
    let count: usize = results.iter().map(|(_, checked)| checked.findings.len()).sum();
    let failure = (count > 0).then(|| {
        Code::Disclosive.says(
            format!(
                "the checks have {count} finding{} under the rule {rule}",
                if count == 1 { "" } else { "s" }
            ),
            "look at each before you share the file",
        )
    });
    let each = results.iter().map(|(file, Checked { findings, notes })| json!({ "file": file, "findings": findings, "notes": notes }));
    output.either(
        &json!({ "rule": rule, "files": each.collect::<Vec<_>>(), "error": failure }),
        || render::checks(&results, rule),
    );
    failure.iter().for_each(|failure| terminal::complain(failure, true));
    Ok(failure.map_or(Exit::Done, |failure| failure.code.exit()))
}

fn read(file: &Path) -> Result<Vec<u8>> {
    let refuse = |why: String, hint| {
        Code::UnusableFile.says(format!("cannot check {}: {why}", file.display()), hint)
    };
    let mut bytes = Vec::new();
    match File::open(file).and_then(|file| file.take(MAX_CHECKED_BYTES + 1).read_to_end(&mut bytes))
    {
        Ok(length) if length as u64 <= MAX_CHECKED_BYTES => Ok(bytes),
        Ok(_) => Err(refuse(
            "it is over 64 MiB".to_owned(),
            "a file of that size is seldom a summary: look at it yourself",
        )),
        Err(error) => Err(refuse(error.kind().to_string(), "name a file that you can read")),
    }
}
