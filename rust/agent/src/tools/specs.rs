//! What the model is told about the tools.

use heartwood_exec::run::Runner;
use heartwood_models::ToolSpec;
use heartwood_protocol::Tool;
use heartwood_protocol::data::DataAccess;
use serde_json::json;

use super::{RISK_ARGUMENT, aside, database, plan, plant};

/// What decides which tools there are.
#[derive(Clone, Copy, Default)]
pub(crate) struct Offer {
    pub data: DataAccess,
    pub has_database: bool,
    pub has_slurm: bool,
    pub has_browser: bool,
    pub can_install: bool,
    /// The work is in a copy of the project.
    pub is_for_copy: bool,
}

impl Offer {
    pub(crate) fn new(runner: &Runner, data: DataAccess) -> Self {
        Self {
            data,
            has_database: runner
                .shared
                .project
                .register()
                .is_ok_and(|it| it.datasets.iter().any(|it| it.address().is_some())),
            has_browser: runner.has_browser(),
            can_install: runner.can_install(),
            is_for_copy: false,
            has_slurm: runner.has_slurm(),
        }
    }
}

pub(crate) fn specs(
    Offer { data, has_database, has_slurm, has_browser, can_install, is_for_copy }: Offer,
) -> Vec<ToolSpec> {
    let command = || {
        json!({
            "command": { "type": "string" },
            "timeout": { "type": "number", "description": "Seconds" },
        })
    };
    let spec = |tool: Tool| {
        let (description, mut properties, required) = match tool {
            Tool::Terminal => (
                "Run a command in a new bash with no input. Background processes end with it.",
                command(),
                json!(["command"]),
            ),
            Tool::DataRun => {
                let mut properties = command();
                properties["outputs"] = json!({
                    "type": "array",
                    "items": { "type": "object" },
                    "description": "{file, purpose, columns: {NAME: label|count|share|estimate|setting}}",
                });
                properties["job"] =
                    json!({ "type": "boolean", "description": "If it takes hours" });
                properties["rehearse"] = json!({ "type": "boolean" });
                if has_slurm {
                    properties["slurm"] =
                        json!({ "type": "string", "description": "sbatch flags" });
                }
                (
                    "Rehearse a bash command, or a notebook's path, on the stand-in, and if that passes, run it on \
                 the real data. Your turn ends; the researcher reviews its outputs, and may release some.",
                    properties,
                    json!(["command"]),
                )
            }
            Tool::Query => (
                "Run one SELECT on a database. Its result, hidden from you, becomes the dataset of this name. Give a summary COUNT(DISTINCT the participant).",
                json!({ "source": { "type": "string" }, "sql": { "type": "string" }, "name": { "type": "string" } }),
                json!(["source", "sql", "name"]),
            ),
            Tool::Install => (
                "Install missing packages.",
                json!({ "language": { "type": "string", "enum": ["python", "r"] }, "packages": { "type": "array", "items": { "type": "string" } } }),
                json!(["language", "packages"]),
            ),
            Tool::Job => {
                let mut properties = json!({ "command": { "type": "string" } });
                if has_slurm {
                    properties["slurm"] =
                        json!({ "type": "string", "description": "sbatch flags" });
                }
                ("Start a command that takes hours.", properties, json!(["command"]))
            }
            Tool::Browser => (
                "Read a web page or HTML file. command starts its app.",
                json!({ "url": { "type": "string" }, "command": { "type": "string" } }),
                json!(["url"]),
            ),
            Tool::Notebook => (
                "Edit or run a notebook, in its folder. Cells count from 0.",
                json!({
                    "command": { "type": "string", "enum": ["read", "create", "insert", "replace", "delete", "run"] },
                    "path": { "type": "string" },
                    "index": { "type": "integer" },
                    "cell_type": { "type": "string", "enum": ["code", "markdown"] },
                    "source": { "type": "string" },
                    "kernel": { "type": "string" },
                }),
                json!(["command", "path"]),
            ),
            Tool::FileEditor => (
                "View a file, picture or folder, create a file (file_text), replace a unique old_str with \
                 new_str, or insert new_str after insert_line.",
                json!({
                    "command": { "type": "string", "enum": ["view", "create", "str_replace", "insert"] },
                    "path": { "type": "string" },
                    "file_text": { "type": "string" },
                    "old_str": { "type": "string" },
                    "new_str": { "type": "string" },
                    "insert_line": { "type": "integer" },
                    "view_range": { "type": "array", "items": { "type": "integer" } },
                }),
                json!(["command", "path"]),
            ),
        };
        // Every tool takes it, but the prompt has room to offer it only where rules can misjudge.
        if tool == Tool::Terminal {
            properties[RISK_ARGUMENT] =
                json!({ "type": "string", "enum": ["LOW", "MEDIUM", "HIGH"] });
        }
        let parameters =
            json!({ "type": "object", "properties": properties, "required": required });
        ToolSpec { name: tool.name(), description, parameters }
    };
    let extras = [
        (Tool::Browser, has_browser),
        (Tool::DataRun, data == DataAccess::StandIn),
        (Tool::Query, has_database),
        (Tool::Install, can_install),
    ];
    let tools = Tool::BASIC
        .into_iter()
        .chain(extras.into_iter().filter_map(|(tool, is_there)| is_there.then_some(tool)));
    let tools = tools.filter(|tool| {
        !is_for_copy || matches!(tool, Tool::Terminal | Tool::FileEditor | Tool::Notebook)
    });
    let lookup = (has_database && !is_for_copy).then(database::lookup_spec);
    let planting = (data == DataAccess::StandIn && !is_for_copy).then(plant::spec);
    tools
        .map(spec)
        .chain(lookup)
        .chain(planting)
        .chain([plan::spec()])
        .chain(aside::specs())
        .collect()
}
