//! An action as a value: how a call is read, and what an edit does to a file.
//!
//! Names and arguments are OpenHands', so that published Skills and trained habits carry over.

mod browser;
mod declared;
mod edit;
mod file_editor;
mod install;
mod job;
pub mod notebook;
mod output;
mod real;

use std::path::Path;

use heartwood_protocol::Tool;
use heartwood_protocol::methods::CheckQuery;
use notebook::{CellEdit, CellType};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use browser::BrowserCall;
pub use edit::{Edit, EditError};
pub use file_editor::FileRequest;
pub use file_editor::{file_tool_main, in_input, refusal};
pub use install::{InstallCall, Language};
pub use job::{JobCall, LONGEST};
pub use output::{BoundedOutput, Printed};
pub use real::RealCall;

/// Linux refuses a longer argument.
const MAX_COMMAND_BYTES: usize = (128 << 10) - 1;

/// A call whose arguments make sense.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Terminal { command: String, timeout: Option<u64> },
    File(FileCall),
    Job(JobCall),
    Browser(BrowserCall),
    DataRun(RealCall),
    Query(CheckQuery),
    Install(InstallCall),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileCall {
    pub path: String,
    #[serde(flatten)]
    pub operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Operation {
    View {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        view_range: Option<(i64, i64)>,
    },
    /// A notebook's cells, from this one on.
    Read {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        index: Option<usize>,
    },
    Run {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        timeout: Option<u64>,
    },
    #[serde(untagged)]
    Edit(Edit),
}

impl Operation {
    /// It changes or runs a notebook's cells.
    pub fn is_on_cells(&self) -> bool {
        matches!(self, Self::Run { .. } | Self::Edit(Edit::Cells(_)))
    }

    pub fn is_of_notebook_tool(&self) -> bool {
        self.is_on_cells() || matches!(self, Self::Read { .. })
    }
}

impl Call {
    /// The error is for the model, and tells it how to do better.
    pub fn from_arguments(tool: &str, arguments: &Value) -> Result<Self, String> {
        let arguments = Arguments(arguments);
        match Tool::named(tool) {
            Some(Tool::Terminal) => {
                arguments.command().map(|(command, timeout)| Self::Terminal { command, timeout })
            }
            Some(Tool::DataRun) => RealCall::read(arguments.0).map(Self::DataRun),
            Some(Tool::Query) => Ok(Self::Query(CheckQuery {
                source: arguments.text("source")?,
                sql: arguments.text("sql")?,
                name: arguments.text("name")?,
            })),
            Some(Tool::Install) => InstallCall::read(&arguments).map(Self::Install),
            Some(Tool::Job) => JobCall::read(&arguments).map(Self::Job),
            Some(Tool::Browser) => BrowserCall::read(&arguments).map(Self::Browser),
            Some(Tool::FileEditor) => arguments.file_editor().map(Self::File),
            Some(Tool::Notebook) => arguments.notebook().map(Self::File),
            None => Err("there is no such tool; use one of those that you were given".to_owned()),
        }
    }

    pub fn may_write(&self) -> bool {
        !matches!(
            self,
            Self::DataRun(_)
                | Self::Query(_)
                | Self::Browser(BrowserCall { command: None, .. })
                | Self::File(FileCall {
                    operation: Operation::View { .. } | Operation::Read { .. },
                    ..
                })
        )
    }

    /// It may change any file.
    pub fn runs_code(&self) -> bool {
        matches!(
            self,
            Self::Terminal { .. }
                | Self::Install(_)
                | Self::Browser(BrowserCall { command: Some(_), .. })
                | Self::File(FileCall { operation: Operation::Run { .. }, .. })
        )
    }

    pub fn command(&self) -> Option<&str> {
        match self {
            Self::Terminal { command, .. }
            | Self::DataRun(RealCall { work: JobCall { command, .. }, .. })
            | Self::Job(JobCall { command, .. }) => Some(command),
            Self::Browser(call) => call.command.as_deref(),
            Self::File(_) | Self::Query(_) | Self::Install(_) => None,
        }
    }

    /// The arguments that take effect, and no others.
    pub fn arguments(&self) -> Value {
        match self {
            Self::Terminal { command, timeout } => {
                let mut arguments = json!({ "command": command });
                timeout.iter().for_each(|seconds| arguments["timeout"] = json!(seconds));
                arguments
            }
            Self::DataRun(call) => call.arguments(),
            Self::Query(call) => json!(call),
            Self::Install(call) => json!(call),
            Self::File(call) => json!(call),
            Self::Job(call) => json!(call),
            Self::Browser(call) => json!(call),
        }
    }
}

/// Reads arguments as models write them: null for absent, and numbers in quotes.
struct Arguments<'a>(&'a Value);

impl Arguments<'_> {
    fn command(&self) -> Result<(String, Option<u64>), String> {
        let command = self.text("command")?;
        if command.trim().is_empty() || command.contains('\0') {
            return Err("`command` must be a command, with no NUL character".into());
        }
        if command.len() > MAX_COMMAND_BYTES {
            return Err("`command` is over 128 KiB; put it in a script with file_editor".into());
        }
        Ok((command, self.timeout()?))
    }

    fn timeout(&self) -> Result<Option<u64>, String> {
        let timeout = match &self.0["timeout"] {
            Value::Null => None,
            value => Some(
                number(value)
                    .filter(|n| *n >= 0.0)
                    .ok_or("`timeout` must be a number of seconds")?,
            ),
        };
        Ok(timeout.filter(|n| *n > 0.0).map(|n| (n.ceil() as u64).min(LONGEST.as_secs())))
    }

    fn file_editor(&self) -> Result<FileCall, String> {
        let operation = match self.text("command")?.as_str() {
            "view" => Operation::View { view_range: self.range()? },
            "create" => Operation::Edit(Edit::Create { file_text: self.text("file_text")? }),
            "str_replace" => Operation::Edit(Edit::StrReplace {
                old_str: self.text("old_str")?,
                new_str: if self.0["new_str"].is_null() {
                    String::new()
                } else {
                    self.text("new_str")?
                },
            }),
            "insert" => Operation::Edit(Edit::Insert {
                insert_line: whole(&self.0["insert_line"])
                    .and_then(|line| usize::try_from(line).ok())
                    .ok_or("`insert_line` must be a line number, or 0 for the start")?,
                new_str: self.text("new_str")?,
            }),
            _ => return Err("`command` must be view, create, str_replace or insert".into()),
        };
        self.at_path(operation)
    }

    fn notebook(&self) -> Result<FileCall, String> {
        let given = |name| !self.0[name].is_null();
        let index = || {
            let index = whole(&self.0["index"]).and_then(|index| usize::try_from(index).ok());
            index.ok_or("`index` must be a cell's number, counted from 0")
        };
        let cell_type =
            given("cell_type").then(|| serde_json::from_value(self.0["cell_type"].clone()));
        let cell_type =
            cell_type.transpose().map_err(|_| "`cell_type` must be code, markdown or raw")?;
        let (or_code, any_index) =
            (cell_type.unwrap_or(CellType::Code), || given("index").then(index).transpose());
        let optional = |name| given(name).then(|| self.text(name)).transpose();
        let edit = |edit| Operation::Edit(Edit::Cells(edit));
        let operation = match self.text("command")?.as_str() {
            "read" => Operation::Read { index: any_index()? },
            "run" => Operation::Run { timeout: self.timeout()? },
            "create" => edit(CellEdit::Create {
                kernel: optional("kernel")?,
                cell_type: or_code,
                source: optional("source")?,
            }),
            "insert" => edit(CellEdit::Insert {
                index: any_index()?,
                cell_type: or_code,
                source: self.text("source")?,
            }),
            "replace" => {
                edit(CellEdit::Replace { index: index()?, cell_type, source: self.text("source")? })
            }
            "delete" => edit(CellEdit::Delete { index: index()? }),
            _ => {
                return Err("`command` must be read, create, insert, replace, delete or run".into());
            }
        };
        let call = self.at_path(operation)?;
        match call.path.to_lowercase().ends_with(".ipynb") {
            true => Ok(call),
            false => Err("`path` must end in .ipynb".into()),
        }
    }

    fn at_path(&self, operation: Operation) -> Result<FileCall, String> {
        let path = self.text("path")?;
        if path.is_empty() || path.len() > 4096 || path.contains('\0') {
            return Err("`path` must be a path in the project".into());
        }
        if path.ends_with('/') && !matches!(operation, Operation::View { .. }) {
            return Err("`path` must name a file; its folders are made as needed".into());
        }
        Ok(FileCall { path, operation })
    }

    fn text(&self, name: &str) -> Result<String, String> {
        self.0[name]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| format!("`{name}` is required, as a string"))
    }

    fn flag(&self, name: &str) -> Result<Option<bool>, String> {
        let given = &self.0[name];
        let flag = given.as_bool().or_else(|| given.as_str()?.to_lowercase().parse().ok());
        (flag.is_some() || given.is_null())
            .then_some(flag)
            .ok_or(format!("`{name}` must be true or false"))
    }

    fn range(&self) -> Result<Option<(i64, i64)>, String> {
        let range = match &self.0["view_range"] {
            Value::Null => return Ok(None),
            Value::Array(range) if range.is_empty() => return Ok(None),
            Value::Array(range) if range.len() == 2 => whole(&range[0]).zip(whole(&range[1])),
            _ => None,
        };
        let range = range.filter(|&(first, last)| first >= 0 && (last == -1 || last >= first));
        range
            .map(Some)
            .ok_or_else(|| "`view_range` must be [first, last], where last may be -1".into())
    }
}

fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|n: &f64| n.is_finite())
}

fn whole(value: &Value) -> Option<i64> {
    number(value).filter(|n| n.fract() == 0.0).map(|n| n as i64)
}

pub fn bash(command: &str) -> Vec<String> {
    let bash = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "bash" };
    [bash, "--norc", "-c", "--", command].map(str::to_owned).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_arguments_that_take_effect_are_kept_and_they_read_back_the_same() {
        let cases = [
            (
                "terminal",
                json!({"command": "ls", "timeout": "2.5", "security_risk": "LOW"}),
                json!({"command": "ls", "timeout": 3}),
            ),
            ("terminal", json!({"command": "ls", "timeout": null}), json!({"command": "ls"})),
            (
                "file_editor",
                json!({"command": "view", "path": "a", "file_text": "unused", "view_range": [1, -1]}),
                json!({"command": "view", "path": "a", "view_range": [1, -1]}),
            ),
            (
                "file_editor",
                json!({"command": "insert", "path": "a", "insert_line": "2", "new_str": "x"}),
                json!({"command": "insert", "path": "a", "insert_line": 2, "new_str": "x"}),
            ),
        ];
        for (tool, sent, kept) in cases {
            let call = Call::from_arguments(tool, &sent).unwrap();
            assert_eq!(call.arguments(), kept);
            assert_eq!(Call::from_arguments(tool, &kept), Ok(call));
        }
    }

    #[test]
    fn a_malformed_call_names_what_is_wrong() {
        let cases = [
            ("terminal", json!({}), "`command`"),
            ("terminal", json!({"command": ["ls"]}), "`command`"),
            ("terminal", json!({"command": "a\0b"}), "NUL"),
            ("terminal", json!({"command": "x".repeat(128 << 10)}), "128 KiB"),
            ("terminal", json!({"command": "ls", "timeout": "soon"}), "`timeout`"),
            ("file_editor", json!({"command": "create", "path": "a"}), "`file_text`"),
            (
                "file_editor",
                json!({"command": "insert", "path": "a", "insert_line": -1}),
                "`insert_line`",
            ),
            (
                "file_editor",
                json!({"command": "view", "path": "a", "view_range": [5, 2]}),
                "`view_range`",
            ),
            ("teleport", json!({}), "no such tool"),
        ];
        for (tool, arguments, expected) in cases {
            let error = Call::from_arguments(tool, &arguments).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
