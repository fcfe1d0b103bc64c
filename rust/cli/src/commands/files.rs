//! `files`: the project's files as the agent's editor sees them.

use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Exit, Result};
use serde_json::json;

use super::Context;
use crate::args::Files;
use crate::terminal::{self, render, safe};

pub(super) fn run(context: &Context, command: Files) -> Result<Exit> {
    let root = context.project.root();
    match command {
        Files::List { folder } => {
            let folder = ProjectPath::resolve(root, &folder)?;
            let entries = folder.list(usize::MAX)?;
            context.output.either(&json!({ "path": folder.as_str(), "entries": entries }), || {
                match entries.is_empty() {
                    true => "This folder is empty.\n".to_owned(),
                    false => entries.iter().map(render::listed).collect(),
                }
            });
        }
        Files::Show { file } => {
            let file = ProjectPath::resolve(root, &file)?;
            let excerpt = file.excerpt(render::SHOWN_BYTES)?;
            let shown = json!({ "path": file.as_str(), "text": excerpt.text, "truncated": !excerpt.is_whole });
            context.output.either(&shown, || {
                excerpt.text.lines().map(|line| safe::code(line) + "\n").collect()
            });
            if !excerpt.is_whole {
                terminal::warn(render::CUT_SHORT);
            }
        }
    }
    Ok(Exit::Done)
}
