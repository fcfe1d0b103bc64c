//! The runs that the service is at work on, and clearing up when there are none.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{MutexGuard, PoisonError};

use heartwood_data::{Held, Quarantine};
use heartwood_protocol::data::Run;
use heartwood_protocol::{Digest, JobName, ProjectEvent, Result};

use crate::ServiceState;
use crate::workplace::{give_up, workplaces};

/// The run counts as under way until this is dropped.
pub(crate) struct UnderWay<'a>(&'a ServiceState, String);

impl ServiceState {
    pub(crate) fn begin_run(&self, run: Run) -> Result<(Held<'_>, UnderWay<'_>)> {
        let mut runs = self.runs();
        let held = Quarantine(&self.project).begin(run)?;
        runs.insert(held.run.id.clone());
        let under_way = UnderWay(self, held.run.id.clone());
        Ok((held, under_way))
    }

    pub fn is_under_way(&self, run: &Run) -> bool {
        self.runs().contains(&run.id)
            || run.job.as_ref().is_some_and(|job| self.jobs.is_active(job))
    }

    /// Records what a job on the real data read, and ends its run if the job could not. It does so once.
    pub fn settle_job(&self, name: &JobName) -> Result<()> {
        let runs = self.runs();
        let is_settled = self.jobs.settle(name, |id, end| {
            let run = Digest::of(id);
            let traced = end.trace.map(|trace| ProjectEvent::DataRunTraced { run, trace });
            traced.map(|traced| self.project_log.note(traced)).transpose()?;
            // It may have been discarded.
            let _ = give_up(&self.project, id, end.detail);
            Ok(())
        });
        drop(runs);
        is_settled.map(|is_new| {
            if is_new {
                self.clear_up()
            }
        })
    }

    /// Removes what crashes left of runs, and the real files of datasets that have been replaced.
    pub fn clear_up(&self) {
        let runs = self.runs();
        if runs.is_empty() && !self.jobs.has_real() {
            let places = fs::read_dir(workplaces(&self.project)).into_iter().flatten().flatten();
            let kept = heartwood_data::kept::abandoned(&self.project).unwrap_or_default();
            places.map(|it| it.path()).chain(kept).for_each(|it| heartwood_sandbox::remove(&it));
        }
    }

    fn runs(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.runs().remove(&self.1);
        self.0.clear_up();
    }
}
