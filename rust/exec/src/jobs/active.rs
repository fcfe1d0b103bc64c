//! A job that has yet to end, and how the service finds that it has gone without a word.

use std::process::Child;
use std::time::{Duration, Instant};

use heartwood_protocol::Result;
use heartwood_protocol::jobs::JobState;

use super::folder::{End, Folder, JobSpec, Mark};
use super::slurm::{self, SlurmState};
use crate::action::LONGEST;

/// Slurm is asked after the first, and then at twice the interval up to the second.
const POLLS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));
/// A result can take a minute to show on another client of network storage.
const SLURM_GRACE: Duration = Duration::from_secs(75);
const LOCAL_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Active {
    pub folder: Folder,
    pub order: JobSpec,
    /// The runner, if this service started it.
    pub child: Option<Child>,
    pub is_submitting: bool,
    /// Slurm's, for keeping it waiting.
    pub reason: Option<String>,
    next_poll: (Instant, Duration),
    missing_since: Option<Instant>,
}

impl Active {
    pub(super) fn new(folder: Folder, order: JobSpec, is_submitting: bool) -> Self {
        let next_poll = (Instant::now() + POLLS.0, POLLS.0);
        Self {
            folder,
            order,
            child: None,
            is_submitting,
            reason: None,
            next_poll,
            missing_since: None,
        }
    }

    /// Whether it is time to ask Slurm. If so, the next time is later.
    pub(super) fn take_turn(&mut self) -> bool {
        let (due, interval) = self.next_poll;
        let is_due = !self.is_submitting && due <= Instant::now();
        if is_due {
            let interval = POLLS.1.min(2 * interval);
            self.next_poll = (Instant::now() + interval, interval);
        }
        is_due
    }

    pub(super) fn look_here(&mut self) -> Result<()> {
        let is_alive =
            self.child.as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)));
        if self.is_submitting || is_alive || self.folder.is_held() {
            self.missing_since = None;
            return Ok(());
        }
        self.miss(LOCAL_GRACE, "its process has gone")
    }

    /// `None` if Slurm did not answer, which says nothing of the job until its time is long over.
    pub(super) fn hear(&mut self, standing: Option<SlurmState>) -> Result<()> {
        let time = self.order.call.timeout.map_or(LONGEST, Duration::from_secs);
        match standing {
            Some(SlurmState::Present(id, reason)) => {
                if self.folder.slurm_id().is_none() {
                    self.folder.note_slurm_id(&id);
                }
                (self.reason, self.missing_since) = (reason, None);
                Ok(())
            }
            Some(SlurmState::Gone(state)) => {
                let log = self.folder.slurm_log();
                let why = match (slurm::verdict(&log), log.trim().lines().last(), state) {
                    (Some(verdict), ..) => format!("it {verdict}"),
                    (_, Some(line), _) => format!("{line:.300}"),
                    (.., Some(state)) => format!("Slurm lists it as {state}"),
                    _ => "Slurm does not have it".to_owned(),
                };
                self.miss(SLURM_GRACE, &why)
            }
            None if self.folder.age().is_some_and(|age| age > time + SLURM_GRACE) => {
                self.miss(SLURM_GRACE, "its time is over, and Slurm cannot be asked")
            }
            None => Ok(()),
        }
    }

    fn miss(&mut self, grace: Duration, why: &str) -> Result<()> {
        if self.folder.has_ended() || self.folder.forestall(&End::not_started(why))? {
            return Ok(());
        }
        if self.missing_since.get_or_insert_with(Instant::now).elapsed() < grace {
            return Ok(());
        }
        let detail = match self.order.query {
            Some(_) => "was cut short when Heartwood ended, and is not repeated. If you run the same statement within 20 hours, BigQuery does not charge for it again".to_owned(),
            None => format!("left no result ({why}), so it may have done all, part or none of its work"),
        };
        // A runner that is alive after all finds the mark, and stops.
        let _ = self.folder.set(Mark::Cancelled);
        self.folder.finish(&End::new(JobState::OutcomeUnknown, detail))
    }
}
