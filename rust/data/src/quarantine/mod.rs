//! What runs on real data printed and wrote. It lies in the project's state, which no action sees,
//! and leaves only by [`Releasable::place`].

mod collecting;
mod failure;
mod names;
mod release;
mod review;
mod second_check;

use std::fs;
use std::path::{Path, PathBuf};

use heartwood_project::private::{ensure_folder, read_versioned, storage};
use heartwood_project::{Project, now, write_private};
use heartwood_protocol::checks::{Correction, DeclaredOutput};
use heartwood_protocol::data::Run;
use heartwood_protocol::{Code, Digest, NextStep, Result, random_hex, wire};
use serde::{Deserialize, Serialize};

use self::collecting::Collector;
use self::failure::Known;
use self::names::plain_path;
pub use self::release::{Releasable, restore_releases};
pub use self::second_check::{Request, SecondChecks};
use crate::stand_in::dictionary::stand_in_names;

/// What a run wrote to its standard error.
const ERRORS: &str = "errors.txt";

/// How a run ended, and what it left.
pub struct Ended<'a> {
    pub ending: String,
    pub status: Option<i32>,
    /// Its standard output and error.
    pub printed: [Vec<u8>; 2],
    pub written: &'a Path,
    /// The project's files that it read, of those that the model can read too.
    pub code: &'a [String],
}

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
            left_out_files: Vec::new(),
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
                    && run.outputs.iter().all(|output| plain_path(&output.name) == output.name)
            };
            runs.extend(read_versioned(&folder.path().join("run.json"))?.filter(is_sound));
        }
        runs.sort_by_key(|stored| std::cmp::Reverse(stored.number));
        Ok(runs)
    }
}

impl Held<'_> {
    /// Call it once the run's processes have gone.
    pub fn finish(mut self, ended: Ended) -> Result<Run> {
        let Ended { ending, status, printed: [output, errors], written, code } = ended;
        let summary = match status {
            Some(0) => String::new(),
            Some(status) => Known::new(
                self.project.root(),
                &self.run.command,
                code,
                stand_in_names(self.project)?,
            )
            .summary(&String::from_utf8_lossy(&errors), status),
            None => format!("The run {ending}.\n"),
        };
        let folder = self.files();
        let mut collector = Collector::new(&mut self.run, &folder);
        collector.take_text("failure.txt", summary.as_bytes())?;
        collector.take_all(written)?;
        collector.take_text("printed.txt", &output)?;
        collector.take_text(ERRORS, &errors)?;
        (self.run.ending, self.run.status) = (Some(ending), status);
        self.save().map(|()| self.run)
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
