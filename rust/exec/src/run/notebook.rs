//! Running a notebook: its kernel in one sandbox, and then the edit that saves its outputs in another.

use std::cell::RefCell;
use std::time::Duration;

use heartwood_project::files::{MAX_TEXT_BYTES, ProjectPath};
use heartwood_protocol::{Basis, Code, Digest, Result};
use heartwood_sandbox::{Ending, Input, Job, Program, Warden};
use heartwood_visibility::notebook::digest;

use crate::action::notebook::{self, CellEdit, Executed, Launch};
use crate::action::{BoundedOutput, Edit, FileRequest, Operation};
use crate::launch::confinement::{Confinement, Exited};
use crate::launch::held;
use crate::launch::helper::ask_helper;
use crate::run::{RunResult, Runner};

pub struct NotebookRun {
    pub job: Job,
    confinement: Confinement,
    input: String,
    basis: Basis,
}

impl NotebookRun {
    /// `reviewed` is what the file holds, and has to when the outputs are saved.
    pub(crate) fn new(
        runner: &Runner,
        file: &ProjectPath,
        reviewed: Option<&[u8]>,
        timeout: Option<u64>,
    ) -> Result<Self> {
        let (project, path) = (runner.shared.project.root(), file.as_str());
        let reviewed = reviewed.ok_or_else(|| {
            Code::UnusableFile
                .says(format!("there is no notebook `{path}`"), "check its name, or create it")
        })?;
        let Launch { program, input, environment } = Launch::new(
            project,
            &runner.root().join(path),
            reviewed,
            runner.environment.clone(),
            false,
        )
        .map_err(|error| error.about(path))?;
        let confinement = Runner { environment, ..runner.clone() }.confinement()?;
        let job = confinement.job(
            runner.shared.sandbox.method,
            Program::Command(program),
            timeout.map(Duration::from_secs),
        );
        let basis =
            Basis { path: path.to_owned(), digest: Some(Digest::of(reviewed)), cells: None };
        Ok(Self { job: Job { merges_output: false, ..job }, confinement, input, basis })
    }

    pub(crate) async fn carry_out(
        self,
        runner: &Runner,
        warden: Warden,
        stop: impl Future<Output = ()>,
    ) -> RunResult {
        let most = MAX_TEXT_BYTES as usize;
        let (mut ran, results, said) =
            ask_helper(&self.confinement, warden, (&self.job, &self.input), most, stop).await;
        let redactor = runner.redactor();
        let cells = serde_json::from_str::<Vec<Executed>>(
            &redactor.text(&String::from_utf8_lossy(&results)),
        );
        let (text, pictures, is_saved) = match cells {
            _ if ran.ending == Ending::Overwritten => Default::default(),
            Ok(cells) => self.save(runner, cells, &mut ran).await,
            Err(_) if results.len() as u64 > MAX_TEXT_BYTES => {
                ("Its outputs are over 16 MiB, so none were saved.\n".to_owned(), Vec::new(), false)
            }
            Err(_) if results.is_empty() => {
                ("The notebook is unchanged.\n".to_owned(), Vec::new(), false)
            }
            Err(error) => (format!("Its outputs cannot be saved: {error}.\n"), Vec::new(), false),
        };
        if let Ending::Exited { status: status @ 0, .. } = &mut ran.ending {
            *status = i32::from(!is_saved);
        }
        (ran, redactor.text(&(text + &said)), pictures)
    }

    /// The researcher may have saved the notebook meanwhile, and that work stays.
    async fn save(
        &self,
        runner: &Runner,
        mut cells: Vec<Executed>,
        kernel: &mut Exited,
    ) -> (String, Vec<String>, bool) {
        cells.iter_mut().for_each(|cell| cell.outputs = notebook::joined_streams(&cell.outputs));
        let (pictures, shown) = (notebook::pictures(&cells), notebook::results(&cells));
        let outputs = cells.iter().flat_map(|cell| &cell.outputs).map(digest).collect();
        let edit = CellEdit::Record { cells };
        let order = FileRequest {
            operation: Operation::Edit(Edit::Cells(edit)),
            basis: self.basis.clone(),
            shown_outputs: None,
        };
        let mut job = Job {
            end_mark: self.job.end_mark.clone(),
            journal: self.job.journal.clone(),
            ..self.confinement.job(self.job.method, Program::Builtin, None)
        };
        held::lend(&mut job.policy, &self.basis.path);
        if let Some((path, visibility)) = job.policy.lent().zip(job.policy.visibility.as_ref()) {
            visibility.note_content(path, None, outputs);
            // What could not be noted is held.
            let _ = visibility.save();
        }
        let (order, said) =
            (serde_json::json!(order).to_string(), RefCell::new(BoundedOutput::default()));
        let (input, hear) =
            (Input::Bytes(order.as_bytes()), |_, bytes: &[u8]| said.borrow_mut().push(bytes));
        let ran = self
            .confinement
            .run(Warden::start(runner.root()), &job, input, hear, std::future::pending())
            .await;
        kernel.footprint = kernel.footprint.take().zip(ran.footprint).map(|(mut both, saving)| {
            both.changed.extend(saving.changed);
            both.spared.extend(saving.spared);
            both
        });
        let is_invented = kernel.footprint.as_ref().is_some_and(|own| own.has_read_invented);
        let is_saved = matches!(ran.ending, Ending::Exited { status: 0, .. });
        if let Some(visibility) = job.policy.visibility.as_ref().filter(|_| is_saved) {
            visibility.note_invented(&job.policy.project().join(&self.basis.path), is_invented);
            let _ = visibility.save();
        }
        let fate = if is_saved {
            "The outputs were saved in the notebook.".to_owned()
        } else {
            format!("The outputs were not saved. {}", said.into_inner().finish())
        };
        (format!("{shown}{fate}\n"), pictures, is_saved)
    }
}
