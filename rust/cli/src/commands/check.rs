//! `data check`, which needs no project and no service.

use std::fs::File;
use std::path::{Path, PathBuf};

use heartwood_data::Checker;
use heartwood_project::{Deployment, Project, User, enclosing_project};
use heartwood_protocol::checks::{Checked, Rule, Verdict};
use heartwood_protocol::{Code, Exit, Result};
use serde_json::json;

use crate::terminal::{self, Output, render_checks as render};

/// A hook runs at the top of a repository, so each file is checked against the project that it lies
/// in, or else against this folder's.
pub(super) fn run(
    files: &[PathBuf],
    asked: Option<Rule>,
    is_strict: bool,
    output: Output,
) -> Result<Exit> {
    let user = User::from_environment()?;
    let root_of =
        |path: &Path| enclosing_project(&path.canonicalize().ok()?, &user).map(Path::to_owned);
    let rooted = Vec::from_iter(
        files.iter().map(|file| (root_of(file).or_else(|| root_of(Path::new("."))), file)),
    );
    let mut results = Vec::new();
    for run in rooted.chunk_by(|a, b| a.0 == b.0) {
        let project = run[0].0.clone().map(|root| Project::at(&root, user.clone())).transpose()?;
        let rule = match (asked, &project) {
            (Some(rule), _) => rule,
            (None, Some(project)) => project.rule(None)?,
            (None, None) => Deployment::outside_projects(&user)?.data.rule.unwrap_or_default(),
        };
        let checker = Checker::new(project.as_ref(), rule)?;
        for (_, file) in run {
            let name = file.to_string_lossy();
            results.push((name.clone(), rule, checker.check(&name, open(file)?)?));
        }
    }
    let rule = results[0].1;
    let findings: usize = results.iter().map(|(.., checked)| checked.findings.len()).sum();
    let unexamined =
        results.iter().filter(|(.., it)| is_strict && it.verdict == Verdict::Unexamined).count();
    let failure = match (findings, unexamined) {
        (0, 0) => None,
        (0, count) => Some(format!("the checks could not judge all of {count} of the files")),
        (count, _) => Some(format!(
            "the checks have {count} finding{} under the rule {rule}",
            if count == 1 { "" } else { "s" }
        )),
    };
    let failure =
        failure.map(|why| Code::Disclosive.says(why, "look at each before you share the file"));
    let each = results.iter().map(|(file, rule, Checked { verdict, findings, unexamined, notes, .. })| {
        json!({ "file": file, "rule": rule, "verdict": verdict, "findings": findings, "unexamined": unexamined, "notes": notes })
    });
    output
        .either(&json!({ "rule": rule, "files": Vec::from_iter(each), "error": failure }), || {
            render::checks(&results)
        });
    failure.iter().for_each(|failure| terminal::complain(failure, true));
    Ok(failure.map_or(Exit::Done, |failure| failure.code.exit()))
}

fn open(file: &Path) -> Result<File> {
    let opened =
        if file.is_dir() { Err(std::io::ErrorKind::IsADirectory.into()) } else { File::open(file) };
    opened.map_err(|error| {
        Code::UnusableFile.says(
            format!("cannot check {}: {}", file.display(), error.kind()),
            "name a file that you can read",
        )
    })
}
