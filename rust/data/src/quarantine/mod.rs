//! What runs on real data printed and wrote. It lies in the project's state, which no action sees,
//! and leaves only by [`Releasable::place`].

mod failure;
mod release;
mod review;
mod second_check;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use heartwood_project::private::{copy_private, ensure_folder, read_versioned, storage};
use heartwood_project::{Project, now, write_private};
use heartwood_protocol::checks::{Correction, DeclaredOutput};
use heartwood_protocol::data::{Output, Run};
use heartwood_protocol::{Code, Digest, NextStep, Result, random_hex, wire};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

pub use self::release::Releasable;
pub use self::second_check::{Request, SecondChecks};
use crate::digest::digest;

const MAX_OUTPUTS: usize = 200;
const MAX_RUN_BYTES: u64 = 512 << 20;
/// What a run wrote to its standard error.
const ERRORS: &str = "errors.txt";
const NAME_BYTES: usize = 100;

pub struct Quarantine<'a>(pub &'a Project);

/// One run.
pub struct Held<'a> {
    project: &'a Project,
    pub run: Run,
    /// Each with the digest of its output.
    corrections: Vec<(Digest, Correction)>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Orders runs that started in the same second.
    number: u64,
    run: Run,
    #[serde(default)]
    corrections: Vec<(Digest, Correction)>,
}

impl<'a> Quarantine<'a> {
    pub fn begin(
        &self,
        command: String,
        by_agent: bool,
        declared: Vec<DeclaredOutput>,
    ) -> Result<Held<'a>> {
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
            declared,
        };
        let number = self.stored()?.first().map_or(1, |latest| latest.number + 1);
        let held = Held { project: self.0, run, corrections: Vec::new() };
        ensure_folder(&held.files())?;
        held.write(number).map(|()| held)
    }

    /// Newest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        Ok(self.stored()?.into_iter().map(|stored| stored.run).collect())
    }

    /// Without `id`, the latest.
    pub fn open(&self, id: Option<&str>) -> Result<Held<'a>> {
        let found = self.stored()?.into_iter().find(|it| id.is_none_or(|id| it.run.id == id));
        let named = id.map(|id| format!(" `{id:.40}`")).unwrap_or_default();
        found
            .map(|Stored { run, corrections, .. }| Held { project: self.0, run, corrections })
            .ok_or_else(|| {
                Code::NoSuchData
                    .says(format!("the quarantine holds no run{named}"), NextStep::ListData)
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
            self.keep_text("failure.txt", summary.as_bytes())?;
        }
        for entry in WalkDir::new(written).follow_root_links(false).min_depth(1).sort_by_file_name()
        {
            let Ok(entry) = entry.inspect_err(|_| self.run.left_out += 1) else { continue };
            let kept: u64 = self.run.outputs.iter().map(|output| output.bytes).sum();
            let room = MAX_RUN_BYTES.saturating_sub(kept);
            let has_room = self.run.outputs.len() < MAX_OUTPUTS
                && entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= room);
            let (name, before) = (
                entry.path().strip_prefix(written).unwrap_or(entry.path()),
                self.run.outputs.len(),
            );
            if let Some((sha256, content)) =
                has_room.then(|| digest(entry.path()).zip(File::open(entry.path()).ok())).flatten()
            {
                self.keep(&name.to_string_lossy(), sha256, content.take(room))?;
            }
            self.run.left_out +=
                usize::from(self.run.outputs.len() == before && !entry.file_type().is_dir());
        }
        self.keep_text("printed.txt", &output)?;
        self.keep_text(ERRORS, &errors)?;
        (self.run.ending, self.run.status) = (Some(ending), status);
        self.save().map(|()| self.run)
    }

    fn keep_text(&mut self, name: &str, text: &[u8]) -> Result<()> {
        self.keep(name, Digest::of(text), text)
    }

    /// A digest names one output, so the same content is kept once.
    fn keep(&mut self, name: &str, sha256: Digest, content: impl Read) -> Result<()> {
        let outputs = &self.run.outputs;
        if sha256 == Digest::of("") || outputs.iter().any(|output| output.sha256 == sha256) {
            return Ok(());
        }
        let name =
            numbered(&plain(name)).find(|name| outputs.iter().all(|output| output.name != *name));
        let name = name.unwrap_or_default();
        let bytes = copy_private(&self.files().join(&name), content)?;
        self.run.outputs.push(Output { name, bytes, sha256 });
        Ok(())
    }

    pub fn discard(&self) -> Result<()> {
        fs::remove_dir_all(self.folder()).map_err(storage("remove", &self.folder()))
    }

    fn save(&self) -> Result<()> {
        let stored: Option<Stored> = read_versioned(&self.folder().join("run.json"))?;
        self.write(stored.map_or(0, |stored| stored.number))
    }

    fn write(&self, number: u64) -> Result<()> {
        write_private(
            &self.folder().join("run.json"),
            &wire::line(&Stored {
                version: 1,
                number,
                run: self.run.clone(),
                corrections: self.corrections.clone(),
            }),
        )
    }

    fn folder(&self) -> PathBuf {
        self.project.data_folder().join("runs").join(&self.run.id)
    }

    fn files(&self) -> PathBuf {
        self.folder().join("files")
    }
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
