//! A job's folder in the private state, which is all that the service and the job's runner share.
//!
//! Whoever makes the `claim` file decides the job's fate: the runner, which then runs it, or the
//! service, after which nothing can. So a job runs at most once, whatever Slurm or a crash repeats.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heartwood_planner::Environment;
use heartwood_project::private::{
    Kind, ensure_folder, present, read_up_to, read_versioned, storage,
};
use heartwood_project::{Project, now, write_private};
use heartwood_protocol::data::{DataAccess, Proposer};
use heartwood_protocol::jobs::JobState;
use heartwood_protocol::provenance::Trace;
use heartwood_protocol::{ActionId, Handover, JobName, Result, SandboxTier, SessionId, wire};
use serde::{Deserialize, Serialize};

use crate::action::JobCall;
use crate::workplace::RealOrder;

/// The most of a log that one request returns.
const LOG_BYTES: u64 = 64 << 10;

/// A reader of version 1 would send the log of a job on the real data to the model.
const REAL_VERSION: u32 = 2;
/// One of version 2 would do so with a query's.
const QUERY_VERSION: u32 = 3;

/// What was allowed, and on what terms.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct JobSpec {
    pub version: u32,
    /// `None` for a run on the real data that the researcher started.
    pub session: Option<SessionId>,
    pub action: Option<ActionId>,
    pub call: JobCall,
    pub submitted_at: String,
    /// Of the project. A job that came with a copied folder is another project's.
    pub confirmation: String,
    pub data: DataAccess,
    pub wanted_tier: Option<SandboxTier>,
    pub environment: BTreeMap<String, String>,
    /// For Slurm's own programs.
    pub cluster: Option<Environment>,
    pub real: Option<RealOrder>,
    /// Its run, if it is a query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
}

impl JobSpec {
    /// With no data, and an empty environment.
    pub(crate) fn new(
        project: &Project,
        wanted_tier: Option<SandboxTier>,
        handover: &Handover,
        call: &JobCall,
        by: Option<Proposer>,
    ) -> Result<Self> {
        let (session, action) = by.map(|by| (by.session_id, by.action)).unzip();
        Ok(Self {
            version: 1,
            session,
            action,
            call: call.clone(),
            submitted_at: now(),
            confirmation: project.confirmation()?,
            data: DataAccess::None,
            wanted_tier,
            environment: BTreeMap::new(),
            cluster: call.slurm.as_ref().map(|_| Environment::new(handover).for_slurm()),
            real: None,
            query: None,
        })
    }

    pub(super) fn ends_with_service(&self) -> bool {
        self.cluster.is_none() && self.real.is_none()
    }

    /// Its run in the quarantine. A job with none works in the project, and the model hears of its end.
    pub(super) fn run(&self) -> Option<&str> {
        self.query.as_deref().or(self.real.as_ref().map(|real| &*real.run))
    }

    pub(super) fn into_query(self, run: &str) -> Self {
        Self { version: QUERY_VERSION, data: DataAccess::Real, query: Some(run.to_owned()), ..self }
    }

    pub(crate) fn on_real_data(self, real: RealOrder) -> Self {
        Self { version: REAL_VERSION, data: DataAccess::Real, real: Some(real), ..self }
    }
}

#[derive(Serialize, Deserialize)]
pub struct End {
    pub(crate) version: u32,
    pub at: String,
    pub state: JobState,
    pub detail: String,
    pub sandbox: Option<SandboxTier>,
    pub trace: Option<Trace>,
    /// It is a query that left nothing to release.
    #[serde(default)]
    pub needs_no_review: bool,
}

#[derive(Clone)]
pub(super) struct Folder {
    pub name: JobName,
    pub path: PathBuf,
}

/// Empty files that say one thing each.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    Cancelled,
    /// The session has been shown its end.
    Reported,
    /// Its run on the real data has been recorded as ended.
    Settled,
}

impl End {
    pub(crate) fn new(state: JobState, detail: impl Into<String>) -> Self {
        Self {
            version: 1,
            at: now(),
            state,
            detail: detail.into(),
            sandbox: None,
            trace: None,
            needs_no_review: false,
        }
    }

    pub(super) fn after_running(self, sandbox: SandboxTier, trace: Option<Trace>) -> Self {
        Self { sandbox: Some(sandbox), trace, ..self }
    }

    pub(super) fn not_started(why: &str) -> Self {
        Self::new(JobState::Failed, format!("did not start: {why}"))
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(JobState::Cancelled, "was cancelled by the researcher")
    }
}

impl Folder {
    pub(super) fn new(state: &Path, name: &JobName) -> Self {
        Self { name: name.clone(), path: state.join("jobs").join(name.as_str()) }
    }

    pub(super) fn all(project: &Project) -> Result<Vec<(Self, JobSpec)>> {
        let (jobs, mut found) = (project.state().join("jobs"), Vec::new());
        if !present(&jobs, Kind::Folder)? {
            return Ok(found);
        }
        for entry in fs::read_dir(&jobs).map_err(storage("read", &jobs))?.flatten() {
            let name = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if let Some(name) = name.filter(|_| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
                let folder = Self::new(project.state(), &name);
                found.extend(folder.order()?.map(|order| (folder, order)));
            }
        }
        Ok(found)
    }

    pub(super) fn create(&self, order: &JobSpec, skills: Option<&Path>) -> Result<()> {
        ensure_folder(&self.path)?;
        skills.map(|skills| crate::launch::skills::copy(skills, &self.skills())).transpose()?;
        write_private(&self.path.join("order.json"), &wire::line(order))
    }

    pub(super) fn order(&self) -> Result<Option<JobSpec>> {
        read_up_to(&self.path.join("order.json"), QUERY_VERSION.into())
    }

    /// Those that were loaded when the job was allowed.
    pub(super) fn skills(&self) -> PathBuf {
        self.path.join("skills")
    }

    /// `None` if it has been claimed before. The file is locked for as long as it stays open.
    pub(super) fn claim(&self) -> Result<Option<File>> {
        match self.create_new("claim") {
            Ok(claim) => {
                // Without locks, a runner on this host is still known by its process.
                let _ = claim.try_lock();
                Ok(Some(claim))
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(storage("write in", &self.path)(error)),
        }
    }

    /// Ends a job that has not begun, and says whether it had not.
    pub(super) fn forestall(&self, end: &End) -> Result<bool> {
        match self.claim()? {
            Some(_claim) => self.finish(end).map(|()| true),
            None => Ok(false),
        }
    }

    /// How long ago it was claimed.
    pub(super) fn age(&self) -> Option<Duration> {
        let claimed = self.path.join("claim").metadata().ok()?.modified().ok()?;
        Some(claimed.elapsed().unwrap_or_default())
    }

    pub(super) fn is_held(&self) -> bool {
        let claim = File::open(self.path.join("claim"));
        claim.is_ok_and(|claim| matches!(claim.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(super) fn finish(&self, end: &End) -> Result<()> {
        let _ = fs::remove_dir_all(self.skills());
        write_private(&self.path.join("end.json"), &wire::line(end))
    }

    pub(super) fn has_ended(&self) -> bool {
        self.path.join("end.json").exists()
    }

    pub(super) fn end(&self) -> Result<Option<End>> {
        if !self.has_ended() {
            return Ok(None);
        }
        let damaged = || End::new(JobState::OutcomeUnknown, "ended, but its result is damaged");
        Ok(Some(read_versioned(&self.path.join("end.json"))?.unwrap_or_else(damaged)))
    }

    pub(super) fn set(&self, mark: Mark) -> Result<()> {
        write_private(&self.mark(mark), b"")
    }

    pub(super) fn is(&self, mark: Mark) -> bool {
        self.mark(mark).exists()
    }

    pub(super) fn note_slurm_id(&self, id: &str) {
        // It is only shown. Slurm is asked by name.
        let _ = write_private(&self.path.join("slurm-id"), id.as_bytes());
    }

    pub(super) fn slurm_id(&self) -> Option<String> {
        Some(format!("{:.40}", self.read("slurm-id", None).ok()?.0))
    }

    /// What Slurm itself wrote, or the shell that was to start the runner.
    pub(super) fn slurm_log(&self) -> String {
        self.read(super::slurm::LOG, None).map(|(text, ..)| text).unwrap_or_default()
    }

    pub(super) fn create_log(&self) -> Result<File> {
        self.create_new("log").map_err(storage("write in", &self.path))
    }

    pub(super) fn open(&self, name: &str) -> io::Result<File> {
        let file = self.path.join(name);
        match present(&file, Kind::File) {
            Ok(true) => File::open(file),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    /// Some text, where it starts and where the rest does. Without `from`, it is the file's end.
    ///
    /// Only whole lines are given until the job ends, so that no piece splits a character or a key.
    pub(super) fn read(&self, name: &str, from: Option<u64>) -> io::Result<(String, u64, u64)> {
        let (has_ended, mut file) = (self.has_ended(), self.open(name)?);
        let length = file.metadata()?.len();
        let start = from.unwrap_or(length.saturating_sub(LOG_BYTES)).min(length);
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(LOG_BYTES).read_to_end(&mut bytes)?;
        let is_break = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let is_last = start + bytes.len() as u64 >= length;
        let end = match bytes.iter().rposition(is_break) {
            _ if is_last && (has_ended || name != "log") => bytes.len(),
            Some(last) => last + 1,
            None if bytes.len() as u64 == LOG_BYTES => bytes.len(),
            None => 0,
        };
        let first_break = bytes[..end].iter().position(is_break);
        let skip = first_break.filter(|_| from.is_none() && start > 0).map_or(0, |at| at + 1);
        let text = String::from_utf8_lossy(&bytes[skip..end]).into_owned();
        Ok((text, start + skip as u64, start + end as u64))
    }

    fn mark(&self, mark: Mark) -> PathBuf {
        self.path.join(match mark {
            Mark::Cancelled => "cancelled",
            Mark::Reported => "reported",
            Mark::Settled => "settled",
        })
    }

    fn create_new(&self, name: &str) -> io::Result<File> {
        File::options().write(true).create_new(true).mode(0o600).open(self.path.join(name))
    }
}
