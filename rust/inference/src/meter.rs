//! The progress of long work, and the way to stop it.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use heartwood_project::private::storage;
use heartwood_protocol::local::Progress;
use heartwood_protocol::{Code, Result};

/// How often progress is reported, and a wait looks whether it should end.
pub(crate) const TICK: Duration = Duration::from_millis(100);

pub struct Meter {
    report: Box<dyn Fn(&Progress) + Send + Sync>,
    state: Mutex<(Progress, Instant)>,
    is_cancelled: AtomicBool,
}

impl Meter {
    pub fn new(report: impl Fn(&Progress) + Send + Sync + 'static) -> Self {
        let state = Mutex::new((Progress::default(), Instant::now()));
        Self { report: Box::new(report), state, is_cancelled: AtomicBool::new(false) }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
    }

    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::SeqCst)
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self.is_cancelled() {
            true => Err(Code::Interrupted.says(
                "it was stopped before it had finished",
                "start it again; a download goes on from where it was",
            )),
            false => Ok(()),
        }
    }

    pub(crate) fn begin(&self, step: impl Into<String>, total_bytes: u64) {
        let progress = Progress { step: step.into(), done_bytes: 0, total_bytes };
        (self.report)(&progress);
        *self.state.lock().unwrap_or_else(PoisonError::into_inner) = (progress, Instant::now());
    }

    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.update(|done| done + bytes);
        self.check()
    }

    /// For work that has to be done again.
    pub(crate) fn retreat(&self, bytes: u64) {
        self.update(|done| done.saturating_sub(bytes));
    }

    fn update(&self, change: impl FnOnce(u64) -> u64) {
        let (progress, reported) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        progress.done_bytes = change(progress.done_bytes);
        if reported.elapsed() >= TICK || progress.done_bytes == progress.total_bytes {
            *reported = Instant::now();
            (self.report)(progress);
        }
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result<()> {
        let end = Instant::now() + time;
        while Instant::now() < end {
            self.check()?;
            std::thread::sleep(TICK);
        }
        Ok(())
    }

    /// Waits until no other process is at the same work. The file holds the turn until it is closed.
    pub(crate) fn take_turn(&self, lock: &Path, waiting: &str) -> Result<File> {
        let file = File::create(lock).map_err(storage("create", lock))?;
        // Some cluster file systems have no locks. The work is then done twice, at worst.
        let is_held = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if is_held() {
            self.begin(waiting, 0);
        }
        while is_held() {
            self.sleep(TICK)?;
        }
        Ok(file)
    }
}
