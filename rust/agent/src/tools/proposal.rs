//! Turns a reply's calls into what a researcher reviews. Nothing here writes.

use std::collections::hash_map::{Entry, HashMap};
use std::time::UNIX_EPOCH;

use heartwood_exec::action::in_input;
use heartwood_exec::action::notebook::{self, CellEdit};
use heartwood_exec::action::{Call, Edit, EditError, FileCall, Operation};
use heartwood_exec::launch::held::{self, refuse_hidden};
use heartwood_exec::real::scripts;
use heartwood_models::{Redactor, ToolCall};
use heartwood_project::Project;
use heartwood_project::files::ProjectPath;
use heartwood_protocol::database::QueryPlan;
use heartwood_protocol::{Action, ActionId, Basis, Diagnostic, Digest, Preview, Risk};
use heartwood_undo::{file_diff, text_diff};
use serde_json::json;

use super::RISK_ARGUMENT;
use crate::tools::risk::{self, Rating, Situation};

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
    project: &'a Project,
    situation: &'a Situation<'a>,
    files: HashMap<String, ForecastFile>,
    follows_command: bool,
}

struct ForecastFile {
    on_disk: Option<Digest>,
    content: Option<Vec<u8>>,
}

struct Assessment {
    rating: Rating,
    preview: Preview,
    basis: Option<Basis>,
}

/// Proposes `calls` as the actions numbered from `first`.
pub(crate) fn propose(
    project: &Project,
    situation: &Situation,
    calls: Vec<(ToolCall, Option<Result<QueryPlan, String>>)>,
    first: ActionId,
    redactor: &Redactor,
) -> Vec<Proposal> {
    let mut forecast =
        Forecast { project, situation, files: HashMap::new(), follows_command: false };
    let proposal = |(number, (mut call, checked)): (usize, (ToolCall, Option<Result<_, _>>))| {
        call.arguments.iter_mut().for_each(|arguments| redactor.json(arguments));
        let read = super::read(&call);
        let (arguments, assessment) = match &read {
            Ok(call) => (call.arguments(), forecast.assess(call)),
            Err(_) => (
                json!({}),
                Assessment::new(Risk::High, "the call is malformed", "A malformed call".into()),
            ),
        };
        let Assessment { rating, mut preview, basis } = assessment;
        let (plan, mistake) = checked.map_or((None, None), |it| (it.clone().ok(), it.err()));
        let refusal =
            plan.as_ref().and_then(|plan: &QueryPlan| plan.cost.as_ref()?.refusal.as_ref());
        preview.warning =
            refusal.map(|it| format!("This will be refused: {}.", it.message)).or(preview.warning);
        preview.query = plan.map(Box::new);
        let rating = rating.or_higher(own_rating(&call));
        let (risk, reason) = (rating.risk, redactor.text(&rating.words()));
        preview.at_stake = rating.at_stake.iter().map(|path| redactor.text(path)).collect();
        preview.diff = preview.diff.map(|diff| redactor.text(&diff));
        preview.command = preview.command.map(|code| redactor.text(&code));
        for script in &mut preview.scripts {
            script.text = redactor.text(&script.text);
            script.changes = script.changes.take().map(|changes| redactor.text(&changes));
        }
        let tool = tool_name(&redactor.text(&call.name));
        Proposal {
            action: Action {
                id: ActionId(number),
                tool,
                arguments,
                risk,
                risk_reason: reason,
                preview,
            },
            call_id: redactor.text(&call.id),
            as_text: call.as_text,
            basis,
            fault: read.err().or(mistake),
        }
    };
    (first.0..).zip(calls).map(proposal).collect()
}

fn with_kernel(notebook: Option<&[u8]>) -> String {
    notebook
        .and_then(notebook::kernel)
        .map(|name| format!(" with the kernel {name:.80}"))
        .unwrap_or_default()
}

fn own_rating(call: &ToolCall) -> Rating {
    let said = call
        .arguments
        .as_ref()
        .and_then(|arguments| arguments[RISK_ARGUMENT].as_str())
        .unwrap_or_default();
    let risk = match said.to_lowercase().as_str() {
        "high" => Risk::High,
        "medium" => Risk::Medium,
        _ => Risk::Low,
    };
    Rating::new(risk, "the model itself rated it so")
}

/// Services refuse a history in which a tool's name is anything else.
fn tool_name(name: &str) -> String {
    let is_plain = (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain { name } else { "unknown" }.to_owned()
}

impl Assessment {
    fn new(risk: Risk, reason: &'static str, title: String) -> Self {
        Self::rated(Rating::new(risk, reason), title)
    }

    fn rated(rating: Rating, title: String) -> Self {
        Self { rating, preview: Preview { title, ..Preview::default() }, basis: None }
    }
}

impl Forecast<'_> {
    fn assess(&mut self, call: &Call) -> Assessment {
        let project = self.project;
        let platform = || project.deployment().map(|it| it.platform()).unwrap_or_default();
        match call {
            Call::Terminal { command, timeout } => {
                self.follows_command = true;
                let limit =
                    timeout.map(|seconds| format!(" for up to {seconds} s")).unwrap_or_default();
                let mut assessment = Assessment::rated(
                    risk::command(command, self.situation),
                    format!("Run a command{limit}"),
                );
                assessment.preview.command = Some(command.clone());
                assessment
            }
            Call::DataRun(call) => {
                let command = &call.work.command;
                let reason = "it reads the real data; what it prints and writes goes to a \
                     quarantine that only you see";
                let mut assessment = Assessment::new(Risk::High, reason, call.title());
                assessment.preview.outputs.clone_from(&call.outputs);
                assessment.preview.read_at =
                    UNIX_EPOCH.elapsed().ok().map(|it| it.as_micros() as i64);
                let mut edited = Vec::from_iter(self.files.keys().map(String::as_str));
                edited.sort_unstable();
                let mut read = |file: &ProjectPath| match self.files.get(file.as_str()) {
                    Some(foreseen) => foreseen.content.clone(),
                    None => file.read().ok()?,
                };
                let named = scripts::named(self.project.root(), command, &edited, &mut read);
                assessment.preview.scripts =
                    named.iter().map(|it| it.shown(self.project, self.situation.policy)).collect();
                let more = (named.len() == scripts::MOST_SCRIPTS)
                    .then(|| "It may run more scripts than are shown here.".to_owned());
                let warnings = Vec::from_iter(
                    call.work.warning(platform()).filter(|_| call.is_job).into_iter().chain(more),
                );
                assessment.preview.warning = Some(warnings.join(" ")).filter(|it| !it.is_empty());
                assessment.preview.command = Some(command.clone());
                assessment
            }
            Call::Query(call) => {
                let reason = "it reads the real data; only you see its result";
                let title = heartwood_exec::query::title(&call.source, &call.name);
                let mut assessment = Assessment::new(Risk::High, reason, title);
                assessment.preview.command = Some(call.sql.clone());
                assessment
            }
            Call::Install(call) => {
                self.follows_command = true;
                let reason = "it adds other people's code to the project; the package host is open only \
                     while they are fetched, with none of your files in reach";
                Assessment::new(Risk::Medium, reason, call.title())
            }
            Call::Browser(visit) => {
                self.follows_command |= visit.command.is_some();
                let start = if visit.command.is_some() { "Start an app, and open" } else { "Open" };
                let mut assessment = Assessment::rated(
                    self.situation.browse(visit),
                    format!("{start} {} in a browser", visit.url),
                );
                assessment.preview.command.clone_from(&visit.command);
                assessment
            }
            Call::Job(job) => {
                let reason =
                    "it goes on in the background, with no network, and undo does not cover it";
                let situation = Situation { has_job: true, has_network: false, ..*self.situation };
                // A node of the cluster is tested by the job, which refuses one with no sandbox.
                let situation = Situation { is_confined: true, ..situation };
                let rating = Rating::new(Risk::Medium, reason)
                    .or_higher(risk::command(&job.command, &situation));
                let mut assessment = Assessment::rated(rating, job.title());
                assessment.preview.command = Some(job.command.clone());
                assessment.preview.warning = job.warning(platform());
                assessment
            }
            Call::File(call) => self.assess_file(call).unwrap_or_else(|error| {
                let verb = match call.operation {
                    Operation::View { .. } | Operation::Read { .. } => "Read",
                    Operation::Run { .. } => "Run",
                    Operation::Edit(_) => "Write",
                };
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
        if let (Operation::View { .. }, Some(path)) =
            (&call.operation, in_input(self.situation.policy, &call.path))
        {
            held::refuse(self.situation.policy, &path, false)?;
            let assessment =
                Assessment::new(Risk::Low, "the model sees what it holds", format!("Read {path}"));
            return Ok(Assessment {
                basis: Some(Basis { path, digest: None, cells: None }),
                ..assessment
            });
        }
        let file = ProjectPath::resolve(self.situation.policy.project(), &call.path)?;
        // The name shown is where the path really leads, which a link can make another file.
        let path = file.as_str().to_owned();
        match call.operation {
            // A view runs in the sandbox, which may show a stand-in there.
            Operation::View { .. } => held::refuse(self.situation.policy, &path, false)?,
            Operation::Read { .. } => held::refuse(self.situation.policy, &path, true)?,
            _ => refuse_hidden(self.situation.policy, &file, &call.operation)?,
        }
        let cells = match call.operation.is_on_cells() {
            true => notebook::gist(self.foresee(&file)?.content.as_deref()),
            false => None,
        };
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
            Operation::Read { .. } => (
                Assessment::new(
                    Risk::Low,
                    if self.situation.policy.holds(&self.situation.policy.project().join(&path)) {
                        "the model sees its cells, and only the outputs that its actions made"
                    } else {
                        "the model sees its cells and their outputs"
                    },
                    format!("Read {path}"),
                ),
                None,
            ),
            Operation::Run { timeout } => self.assess_run(&file, *timeout)?,
            Operation::Edit(edit) => self.assess_edit(&file, edit)?,
        };
        assessment.basis = Some(Basis { path, digest, cells });
        Ok(assessment)
    }

    fn foresee(&mut self, file: &ProjectPath) -> Result<&mut ForecastFile, Diagnostic> {
        file.refuse_read_only()?;
        Ok(match self.files.entry(file.as_str().to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let content = file.read()?;
                unknown.insert(ForecastFile { on_disk: content.as_ref().map(Digest::of), content })
            }
        })
    }

    fn assess_run(
        &mut self,
        file: &ProjectPath,
        timeout: Option<u64>,
    ) -> Result<(Assessment, Option<Digest>), Diagnostic> {
        let limit = timeout.map(|seconds| format!(" for up to {seconds} s")).unwrap_or_default();
        let rating = self.situation.any_code().or_higher(self.situation.write(file));
        self.follows_command = true;
        let foreseen = self.foresee(file)?;
        let content = foreseen.content.as_deref();
        let title = format!("Run the notebook {}{}{limit}", file.as_str(), with_kernel(content));
        let mut assessment = Assessment::rated(rating, title);
        match content.ok_or(EditError::Missing).and_then(notebook::code) {
            Ok(code) => assessment.preview.command = Some(code),
            Err(error) => assessment.preview.warning = Some(format!("This will fail: {error}.")),
        }
        Ok((assessment, foreseen.on_disk.clone()))
    }

    fn assess_edit(
        &mut self,
        file: &ProjectPath,
        edit: &Edit,
    ) -> Result<(Assessment, Option<Digest>), Diagnostic> {
        let (path, rating, follows_command) =
            (file.as_str(), self.situation.write(file), self.follows_command);
        let foreseen = self.foresee(file)?;
        let verb = match (edit, &foreseen.content) {
            (Edit::Create { .. } | Edit::Cells(CellEdit::Create { .. }), None) => "Create",
            (Edit::Create { .. }, Some(_)) => "Replace",
            _ => "Edit",
        };
        let mut assessment = Assessment::rated(rating, format!("{verb} {path}"));
        let preview = &mut assessment.preview;
        match edit.apply_to(path, foreseen.content.as_deref()) {
            Ok(after) => {
                let before = foreseen.content.as_deref().unwrap_or_default();
                let cells = |bytes| notebook::as_text(bytes).unwrap_or_default();
                preview.diff = match edit {
                    Edit::Cells(_) => Some(text_diff(&cells(before), &cells(&after))),
                    _ => file_diff(before, &after),
                };
                if let Edit::Cells(CellEdit::Create { .. }) = edit {
                    preview.title += &with_kernel(Some(&after));
                }
                if preview.diff.is_none() {
                    preview.warning = Some(
                        "The old content cannot be shown: it is too long, or not text.".into(),
                    );
                }
                foreseen.content = Some(after);
            }
            Err(error) if follows_command && !matches!(edit, Edit::Cells(_)) => {
                preview.warning = Some(format!(
                    "This needs an earlier command to change the file, since {error}."
                ));
            }
            Err(error) => preview.warning = Some(format!("This will fail: {error}.")),
        }
        preview.diff.get_or_insert_with(|| match edit {
            Edit::Cells(edit) => text_diff("", edit.source()),
            Edit::StrReplace { old_str, new_str } => text_diff(old_str, new_str),
            Edit::Create { file_text: new } | Edit::Insert { new_str: new, .. } => {
                text_diff("", new)
            }
        });
        Ok((assessment, foreseen.on_disk.clone()))
    }
}
