//! What runs on real data printed and wrote. It lies in the project's state, which no action sees,
//! and leaves only by [`Releasable::place`].

mod collecting;
mod failure;
mod names;
mod release;
mod review;
mod second_check;

use std::fs;
use std::path::PathBuf;

use heartwood_project::private::{ensure_folder, read_versioned, storage};
use heartwood_project::{Dataset, Project, now, write_private};
use heartwood_protocol::checks::Correction;
use heartwood_protocol::data::{Output, Proposer, Run};
use heartwood_protocol::{Code, Digest, NextStep, Result, random_hex, wire};
use serde::{Deserialize, Serialize};

use self::collecting::{Collector, MAX_RUN_BYTES};
use self::failure::Known;
use self::names::plain_path;
pub use self::release::{Releasable, restore_releases};
pub use self::second_check::{Request, SecondChecks};
use crate::stand_in::dictionary::stand_in_names;

/// What a run wrote to its standard error.
const ERRORS: &str = "errors.txt";
/// Of a rehearsal's outputs together.
const REHEARSED_BYTES: u64 = 32 << 20;

/// What a run, or its rehearsal, printed and wrote. Its files are moved or copied from there.
#[derive(Default)]
pub struct Left {
    /// Its standard output and error.
    pub printed: [Vec<u8>; 2],
    pub folders: Vec<PathBuf>,
}

/// How a run ended, and what it left.
#[derive(Default)]
pub struct Ended {
    pub ending: String,
    pub status: Option<i32>,
    pub left: Left,
    /// Its folder of datasets, and those that it was to make there.
    pub kept: Option<(PathBuf, Vec<Dataset>)>,
    /// The copy of the project that it ran in.
    pub copy: PathBuf,
    /// The project's files that it read, of those that the model can read too.
    pub code: Vec<String>,
}

pub struct Quarantine<'a>(pub &'a Project);

/// One run.
pub struct Held<'a> {
    project: &'a Project,
    pub run: Run,
    /// Each with the digest of its output.
    corrections: Vec<(Digest, Correction)>,
    /// The outputs of its rehearsal, if it had one.
    rehearsed: Option<Vec<Output>>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Orders runs that started in the same second.
    number: u64,
    run: Run,
    #[serde(default)]
    corrections: Vec<(Digest, Correction)>,
    #[serde(default)]
    rehearsed: Option<Vec<Output>>,
}

impl<'a> Quarantine<'a> {
    /// Gives it an id and a time.
    pub fn begin(&self, run: Run) -> Result<Held<'a>> {
        let run = Run { id: format!("run-{}", random_hex(8)), started_at: now(), ..run };
        let number = self.stored()?.first().map_or(1, |latest| latest.number + 1);
        let held = Held { project: self.0, run, corrections: Vec::new(), rehearsed: None };
        ensure_folder(&held.files())?;
        held.write(number).map(|()| held)
    }

    /// Newest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        Ok(self.stored()?.into_iter().map(|stored| stored.run).collect())
    }

    /// Without `id`, the latest.
    pub fn open(&self, id: Option<&str>) -> Result<Held<'a>> {
        let named = id.map(|id| format!(" `{id:.40}`")).unwrap_or_default();
        self.find(|run| id.is_none_or(|id| run.id == id), &named)
    }

    pub fn proposed(&self, by: &Proposer) -> Result<Held<'a>> {
        self.find(|run| run.proposed.as_ref() == Some(by), " of that action")
    }

    fn find(&self, is_it: impl Fn(&Run) -> bool, named: &str) -> Result<Held<'a>> {
        let found = self.stored()?.into_iter().find(|stored| is_it(&stored.run));
        let Stored { run, corrections, rehearsed, .. } = found.ok_or_else(|| {
            Code::NoSuchData.says(format!("the quarantine holds no run{named}"), NextStep::ListData)
        })?;
        Ok(Held { project: self.0, run, corrections, rehearsed })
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
    /// Keeps what its rehearsal left, to be compared with.
    pub fn take_rehearsal(&mut self, left: &Left) -> Result<()> {
        let (mut run, folder) = (Run::default(), self.rehearsal());
        Collector::new(&mut run, &folder, REHEARSED_BYTES).take(left)?;
        self.rehearsed = Some(run.outputs);
        Ok(())
    }

    /// Call it once the run's processes have gone.
    pub fn finish(
        mut self,
        Ended { ending, status, left, kept, copy, code }: Ended,
    ) -> Result<Run> {
        let summary = match status {
            Some(0) => String::new(),
            Some(status) => {
                let (root, names) = (self.project.root(), stand_in_names(self.project)?);
                // The scripts are read from the project, since the run could write in its copies of them.
                let errors = String::from_utf8_lossy(&left.printed[1])
                    .replace(&*copy.to_string_lossy(), &root.to_string_lossy());
                Known::new(root, &self.run.command, &code, names).summary(&errors, status)
            }
            None => format!("The run {ending}.\n"),
        };
        let folder = self.files();
        let mut collector = Collector::new(&mut self.run, &folder, MAX_RUN_BYTES);
        collector.take_text("failure.txt", summary.as_bytes())?;
        collector.take(&left)?;
        if let Some((written, datasets)) = kept {
            collector.take_datasets(self.project, &written, &datasets, status == Some(0));
        }
        (self.run.ending, self.run.status) = (Some(ending), status);
        self.save().map(|()| self.run)
    }

    pub fn discard(&self) -> Result<()> {
        fs::remove_dir_all(self.folder()).map_err(storage("remove", &self.folder()))
    }

    pub fn save(&self) -> Result<()> {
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
                rehearsed: self.rehearsed.clone(),
            }),
        )
    }

    fn folder(&self) -> PathBuf {
        self.project.data_folder().join("runs").join(&self.run.id)
    }

    pub fn files(&self) -> PathBuf {
        self.folder().join("files")
    }

    fn rehearsal(&self) -> PathBuf {
        self.folder().join("rehearsal")
    }
}
