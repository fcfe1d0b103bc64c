//! `files`: the project's files as the agent's editor sees them.

use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Exit, FileKind, Listed, Result};
use serde_json::json;

use super::Context;
use crate::args::Files;
use crate::terminal::{self, safe};

/// More than anyone reads in a terminal.
const SHOWN_BYTES: u64 = 1 << 20;

pub(super) fn run(context: &Context, command: Files) -> Result<Exit> {
    let root = context.project.root();
    match command {
        Files::List { folder } => {
            let folder = ProjectPath::resolve(root, &folder)?;
            let entries = folder.list(usize::MAX)?;
            context.output.either(&json!({ "path": folder.as_str(), "entries": entries }), || {
                match entries.is_empty() {
                    true => "This folder is empty.\n".to_owned(),
                    false => entries.iter().map(line).collect(),
                }
            });
        }
        Files::Show { file } => {
            let file = ProjectPath::resolve(root, &file)?;
            let excerpt = file.excerpt(SHOWN_BYTES)?;
            let shown = json!({ "path": file.as_str(), "text": excerpt.text, "truncated": !excerpt.is_whole });
            context.output.either(&shown, || {
                excerpt.text.lines().map(|line| safe::code(line) + "\n").collect()
            });
            if !excerpt.is_whole {
                terminal::warn("Only the first 1 MiB of this file is shown.");
            }
        }
    }
    Ok(Exit::Done)
}

fn line(entry: &Listed) -> String {
    let (size, slash) = match entry.kind {
        FileKind::Folder => (String::new(), "/"),
        FileKind::Link => ("link".to_owned(), ""),
        FileKind::File | FileKind::Other => (entry.size(), ""),
    };
    format!("{size:>9}  {}{slash}\n", safe::line(&entry.name))
}
