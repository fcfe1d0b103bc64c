//! What runs on real data printed and wrote. It lies in the project's state, which no action sees,
//! and leaves only by [`Releasable::place`].

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use heartwood_project::files::ProjectPath;
use heartwood_project::private::{ensure_folder, read_versioned, storage};
use heartwood_project::{Project, now, write_private};
use heartwood_protocol::data::{
    Output, OutputReview, RELEASED_FOLDER, Released, Rule, Run, RunReview,
};
use heartwood_protocol::{Code, Diagnostic, Digest, NextStep, Result, random_hex, wire};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::check::{Checker, MAX_CHECKED_BYTES};
use crate::failure;

const MAX_OUTPUTS: usize = 200;
const MAX_RUN_BYTES: u64 = 512 << 20;
const NAME_BYTES: usize = 100;

pub struct Quarantine<'a>(pub &'a Project);

/// One run.
pub struct Held<'a> {
    project: &'a Project,
    pub run: Run,
}

/// An output or its suppressed copy, read and found to have the digest that was asked for.
pub struct Releasable {
    pub output: Output,
    pub content: Vec<u8>,
    pub is_suppressed: bool,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Orders runs that started in the same second.
    number: u64,
    run: Run,
}

impl<'a> Quarantine<'a> {
    pub fn begin(&self, command: String, by_agent: bool) -> Result<Held<'a>> {
        let run = Run {
            id: format!("run-{}", random_hex(8)),
            command,
            started_at: now(),
            by_agent,
            ending: None,
            status: None,
            outputs: Vec::new(),
            left_out: 0,
            released: Vec::new(),
        };
        let number = self.stored()?.first().map_or(1, |latest| latest.number + 1);
        let held = Held { project: self.0, run };
        ensure_folder(&held.files())?;
        held.write(number).map(|()| held)
    }

    /// Newest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        Ok(self.stored()?.into_iter().map(|stored| stored.run).collect())
    }

    /// Without `id`, the latest.
    pub fn open(&self, id: Option<&str>) -> Result<Held<'a>> {
        let run = self.runs()?.into_iter().find(|run| id.is_none_or(|id| run.id == id));
        let named = id.map(|id| format!(" `{id:.40}`")).unwrap_or_default();
        run.map(|run| Held { project: self.0, run }).ok_or_else(|| {
            Code::NoSuchData.says(format!("the quarantine holds no run{named}"), NextStep::ListData)
        })
    }

    fn stored(&self) -> Result<Vec<Stored>> {
        let mut runs = Vec::new();
        for folder in
            fs::read_dir(self.0.data_folder().join("runs")).into_iter().flatten().flatten()
        {
            // A record that came with the folder could name any path.
            let is_sound = |Stored { run, .. }: &Stored| {
                folder.file_name() == *run.id
                    && run.outputs.iter().all(|output| plain(&output.name) == output.name)
            };
            runs.extend(read_versioned(&folder.path().join("run.json"))?.filter(is_sound));
        }
        runs.sort_by_key(|stored| std::cmp::Reverse(stored.number));
        Ok(runs)
    }
}

impl Held<'_> {
    /// `printed` is standard output and error. Call it once the run's processes have gone.
    pub fn finish(
        mut self,
        ending: String,
        status: Option<i32>,
        printed: [Vec<u8>; 2],
        written: &Path,
    ) -> Result<Run> {
        let [output, errors] = printed;
        if status != Some(0) {
            let summary = match status {
                Some(_) => failure::summary(&String::from_utf8_lossy(&errors), self.project.root()),
                None => format!("The run {ending}.\n"),
            };
            self.keep("failure.txt", summary.as_bytes())?;
        }
        for entry in WalkDir::new(written).follow_root_links(false).min_depth(1).sort_by_file_name()
        {
            let Ok(entry) = entry.inspect_err(|_| self.run.left_out += 1) else { continue };
            let kept: u64 = self.run.outputs.iter().map(|output| output.bytes).sum();
            let has_room = self.run.outputs.len() < MAX_OUTPUTS && kept < MAX_RUN_BYTES;
            match (entry.file_type().is_file() && has_room).then(|| read(entry.path())).flatten() {
                Some(content) => {
                    let name = entry.path().strip_prefix(written).unwrap_or(entry.path());
                    let before = self.run.outputs.len();
                    self.keep(&name.to_string_lossy(), &content)?;
                    self.run.left_out += usize::from(self.run.outputs.len() == before);
                }
                None => self.run.left_out += usize::from(!entry.file_type().is_dir()),
            }
        }
        self.keep("printed.txt", &output)?;
        self.keep("errors.txt", &errors)?;
        (self.run.ending, self.run.status) = (Some(ending), status);
        self.save().map(|()| self.run)
    }

    /// A digest names one output, so the same content is kept once.
    fn keep(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let (outputs, sha256) = (&self.run.outputs, Digest::of(content));
        if content.is_empty() || outputs.iter().any(|output| output.sha256 == sha256) {
            return Ok(());
        }
        let name =
            numbered(&plain(name)).find(|name| outputs.iter().all(|output| output.name != *name));
        let name = name.unwrap_or_default();
        write_private(&self.files().join(&name), content)?;
        self.run.outputs.push(Output { name, bytes: content.len() as u64, sha256 });
        Ok(())
    }

    pub fn review(self, rule: Rule) -> Result<RunReview> {
        let checker = Checker::new(Some(self.project), rule)?;
        let review = |output: &Output| {
            let (checked, copy) = checker.check(&output.name, &self.content(output)?)?;
            let suppressed = copy.map(|copy| suppressed(output, copy).output);
            Ok(OutputReview { output: output.clone(), checked, suppressed })
        };
        let outputs = self.run.outputs.iter().map(review).collect::<Result<_>>()?;
        Ok(RunReview {
            folder: self.files().to_string_lossy().into_owned(),
            run: self.run,
            rule,
            outputs,
        })
    }

    pub fn find(&self, sha256: &Digest, rule: Rule) -> Result<Releasable> {
        if let Some(output) = self.run.outputs.iter().find(|output| output.sha256 == *sha256) {
            return Ok(Releasable {
                output: output.clone(),
                content: self.content(output)?,
                is_suppressed: false,
            });
        }
        let checker = Checker::new(Some(self.project), rule)?;
        for output in &self.run.outputs {
            let (_, copy) = checker.check(&output.name, &self.content(output)?)?;
            if let Some(copy) = copy.filter(|copy| Digest::of(copy) == *sha256) {
                return Ok(suppressed(output, copy));
            }
        }
        Err(Code::OutputChanged.says(
            format!(
                "no output of `{}`, nor its copy under the rule {rule}, has that digest",
                self.run.id
            ),
            "review the run again, and give a digest and the rule that are shown",
        ))
    }

    pub fn discard(&self) -> Result<()> {
        fs::remove_dir_all(self.folder()).map_err(storage("remove", &self.folder()))
    }

    fn content(&self, output: &Output) -> Result<Vec<u8>> {
        let content = read(&self.files().join(&output.name));
        content.filter(|content| Digest::of(content) == output.sha256).ok_or_else(|| {
            Code::OutputChanged
                .says(format!("`{}` has changed in quarantine", output.name), "run the code again")
        })
    }

    fn save(&self) -> Result<()> {
        let stored: Option<Stored> = read_versioned(&self.folder().join("run.json"))?;
        self.write(stored.map_or(0, |stored| stored.number))
    }

    fn write(&self, number: u64) -> Result<()> {
        write_private(
            &self.folder().join("run.json"),
            &wire::line(&Stored { version: 1, number, run: self.run.clone() }),
        )
    }

    fn folder(&self) -> PathBuf {
        self.project.data_folder().join("runs").join(&self.run.id)
    }

    fn files(&self) -> PathBuf {
        self.folder().join("files")
    }
}

impl Releasable {
    /// A place in the project that is free, or holds this already.
    pub fn destination(&self, project: &Project) -> Result<ProjectPath> {
        for name in numbered(&self.output.name) {
            let wanted = format!("{RELEASED_FOLDER}/{name}");
            let (path, real) =
                (ProjectPath::resolve(project.root(), &wanted)?, project.root().join(&wanted));
            // An action could have aimed a link at something that runs outside the sandbox.
            if path.as_str() != wanted || !project.overlapping_data(&real)?.is_empty() {
                return Err(unusable_destination());
            } else if !real.exists() || read(&real).is_some_and(|held| held == self.content) {
                return Ok(path);
            }
        }
        Err(unusable_destination())
    }

    /// Call it once the release has been recorded.
    pub fn place(self, mut held: Held, destination: &ProjectPath) -> Result<Released> {
        if !held.project.root().join(destination.as_str()).exists() {
            destination.replace(&self.content, None)?;
        }
        let released =
            Released { sha256: self.output.sha256, path: destination.as_str().to_owned() };
        held.run.released.retain(|earlier| earlier.sha256 != released.sha256);
        held.run.released.push(released.clone());
        held.save().map(|()| released)
    }
}

fn suppressed(of: &Output, content: Vec<u8>) -> Releasable {
    let output =
        Output { name: of.name.clone(), bytes: content.len() as u64, sha256: Digest::of(&content) };
    Releasable { output, content, is_suppressed: true }
}

fn unusable_destination() -> Diagnostic {
    Code::UnusableFile.says(
        format!(
            "`{RELEASED_FOLDER}` is or holds a link, or is controlled data, so nothing was released"
        ),
        "move it out of the way, and release again",
    )
}

/// `None` unless it is a regular file within the limit.
fn read(path: &Path) -> Option<Vec<u8>> {
    path.symlink_metadata()
        .ok()
        .filter(|file| file.is_file() && file.len() <= MAX_CHECKED_BYTES)?;
    let mut content = Vec::new();
    File::open(path).ok()?.take(MAX_CHECKED_BYTES).read_to_end(&mut content).ok().map(|_| content)
}

/// The code chose the name, and it has to be seen for what it is.
fn plain(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
    let name = name[name.len().saturating_sub(NAME_BYTES)..].trim_start_matches(['.', '-']);
    if name.is_empty() { "output" } else { name }.to_owned()
}

fn numbered(name: &str) -> impl Iterator<Item = String> + use<> {
    let (stem, extension) = name.split_at(name.find('.').unwrap_or(name.len()));
    let (stem, extension) = (stem.to_owned(), extension.to_owned());
    std::iter::once(name.to_owned())
        .chain((2..10_000).map(move |number| plain(&format!("{stem}-{number}{extension}"))))
}
