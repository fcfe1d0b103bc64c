//! Turns a reply's calls into what a researcher reviews. Nothing here writes.

use std::collections::hash_map::{Entry, HashMap};
use std::path::Path;
use std::time::Duration;

use heartwood_models::{Redactor, ToolCall};
use heartwood_project::Text;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Action, ActionId, Basis, Diagnostic, Digest, Preview, Risk};
use serde_json::json;
use similar::{ChangeTag, TextDiff};

use super::{Call, Edit, FileCall, Operation};

/// Past this size a diff shows only the text that the model wrote, which is always shown whole.
const MAX_DIFF_BYTES: usize = 1 << 20;

pub(crate) struct Proposal {
    pub action: Action,
    pub call_id: String,
    pub as_text: bool,
    pub basis: Option<Basis>,
    /// Why the call is malformed. Such a call is answered at once, and is never offered for review.
    pub fault: Option<String>,
}

/// The files of one set, as its earlier edits would leave them.
struct Forecast<'a> {
    root: &'a Path,
    files: HashMap<String, Foreseen>,
    follows_command: bool,
}

struct Foreseen {
    on_disk: Option<Digest>,
    content: Option<Vec<u8>>,
}

struct Assessment {
    risk: (Risk, &'static str),
    preview: Preview,
    basis: Option<Basis>,
}

/// Proposes `calls` as the actions numbered from `first`.
pub(crate) fn propose(
    root: &Path,
    calls: Vec<ToolCall>,
    first: ActionId,
    redactor: &Redactor,
) -> Vec<Proposal> {
    let mut forecast = Forecast { root, files: HashMap::new(), follows_command: false };
    let proposal = |(number, mut call): (usize, ToolCall)| {
        call.arguments.iter_mut().for_each(|arguments| redactor.json(arguments));
        let read = Call::read(&call);
        let (arguments, assessment) = match &read {
            Ok(call) => (call.arguments(), forecast.assess(call)),
            Err(_) => (
                json!({}),
                Assessment::new(Risk::High, "the call is malformed", "A malformed call".into()),
            ),
        };
        let Assessment { risk: (risk, reason), mut preview, basis } = assessment;
        preview.diff = preview.diff.map(|diff| redactor.text(&diff));
        let tool = tool_name(&redactor.text(&call.name));
        Proposal {
            action: Action {
                id: ActionId(number),
                tool,
                arguments,
                risk,
                risk_reason: reason.into(),
                preview,
            },
            call_id: redactor.text(&call.id),
            as_text: call.as_text,
            basis,
            fault: read.err(),
        }
    };
    (first.0..).zip(calls).map(proposal).collect()
}

/// Services refuse a history in which a tool's name is anything else.
fn tool_name(name: &str) -> String {
    let is_plain = (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain { name } else { "unknown" }.to_owned()
}

impl Assessment {
    fn new(risk: Risk, reason: &'static str, title: String) -> Self {
        Self { risk: (risk, reason), preview: Preview { title, ..Preview::default() }, basis: None }
    }
}

impl Forecast<'_> {
    fn assess(&mut self, call: &Call) -> Assessment {
        match call {
            Call::Terminal { command, timeout } => {
                self.follows_command = true;
                let limit =
                    timeout.map(|seconds| format!(" for up to {seconds} s")).unwrap_or_default();
                let reason = "unsandboxed: it can do anything that you can";
                let mut assessment =
                    Assessment::new(Risk::High, reason, format!("Run a command{limit}"));
                assessment.preview.command = Some(command.clone());
                assessment
            }
            Call::File(call) => self.assess_file(call).unwrap_or_else(|error| {
                let verb =
                    if matches!(call.operation, Operation::View { .. }) { "Read" } else { "Write" };
                let reason = "the path cannot be used";
                let mut assessment =
                    Assessment::new(Risk::High, reason, format!("{verb} {}", call.path));
                assessment.preview.warning =
                    Some(format!("This will be refused: {}.", error.message));
                assessment
            }),
        }
    }

    fn assess_file(&mut self, call: &FileCall) -> Result<Assessment, Diagnostic> {
        let file = ProjectPath::resolve(self.root, &call.path)?;
        // The name shown is where the path really leads, which a link can make another file.
        let path = file.as_str().to_owned();
        let (mut assessment, digest) = match &call.operation {
            Operation::View { .. } if file.is_folder() => (
                Assessment::new(
                    Risk::Low,
                    "the model sees the names in it",
                    format!("List the folder {path}"),
                ),
                None,
            ),
            Operation::View { view_range } => {
                let lines = match view_range {
                    None => String::new(),
                    Some((first, -1)) => format!(" from line {first}"),
                    Some((first, last)) => format!(", lines {first} to {last}"),
                };
                (
                    Assessment::new(
                        Risk::Low,
                        "the model sees what it holds",
                        format!("Read {path}{lines}"),
                    ),
                    None,
                )
            }
            Operation::Edit(edit) => self.assess_edit(&file, edit)?,
        };
        assessment.basis = Some(Basis { path, digest });
        Ok(assessment)
    }

    fn assess_edit(
        &mut self,
        file: &ProjectPath,
        edit: &Edit,
    ) -> Result<(Assessment, Option<Digest>), Diagnostic> {
        let path = file.as_str();
        file.refuse_read_only()?;
        let foreseen = match self.files.entry(path.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let content = file.read()?;
                unknown.insert(Foreseen { on_disk: content.as_ref().map(Digest::of), content })
            }
        };
        let mut assessment = match (edit, &foreseen.content) {
            (Edit::Create { .. }, None) => {
                Assessment::new(Risk::Medium, "adds a file", format!("Create {path}"))
            }
            (Edit::Create { .. }, Some(_)) => Assessment::new(
                Risk::High,
                "overwrites a file that exists",
                format!("Replace {path}"),
            ),
            _ => Assessment::new(Risk::Medium, "changes part of a file", format!("Edit {path}")),
        };
        let preview = &mut assessment.preview;
        match edit.apply(foreseen.content.as_deref()) {
            Ok(after) => {
                preview.diff = file_diff(foreseen.content.as_deref().unwrap_or_default(), &after);
                if preview.diff.is_none() {
                    preview.warning = Some(
                        "The old content cannot be shown: it is too long, or not text.".into(),
                    );
                }
                foreseen.content = Some(after);
            }
            Err(error) if self.follows_command => {
                preview.warning = Some(format!(
                    "This needs an earlier command to change the file, since {error}."
                ));
            }
            Err(error) => preview.warning = Some(format!("This will fail: {error}.")),
        }
        preview.diff.get_or_insert_with(|| match edit {
            Edit::StrReplace { old_str, new_str } => diff(old_str, new_str),
            Edit::Create { file_text: new } | Edit::Insert { new_str: new, .. } => diff("", new),
        });
        Ok((assessment, foreseen.on_disk.clone()))
    }
}

fn file_diff(before: &[u8], after: &[u8]) -> Option<String> {
    let diff = diff(&Text::decode(before)?.content, &Text::decode(after)?.content);
    (before.is_empty() || diff.len() <= MAX_DIFF_BYTES).then_some(diff)
}

/// Lines end at `\n` alone. A bare carriage return stays inside its line, where it is made visible.
fn diff(before: &str, after: &str) -> String {
    let [before, after] =
        [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&before, &after);
    let mut text = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        text += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            text += &format!("{}{}\n", change.tag(), change.value().trim_end_matches('\n'));
            if !change.value().ends_with('\n')
                && change.tag() != ChangeTag::Equal
                && !before.is_empty()
            {
                text += "\\ No newline at end of file\n";
            }
        }
    }
    text
}
