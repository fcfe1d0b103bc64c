//! A query as a job. The service runs it itself, since no other process may have the credentials.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use heartwood_protocol::data::Run;
use heartwood_protocol::{Code, Handover, JobName, Result};

use super::Jobs;
use super::active::Active;
use super::folder::{End, Folder, JobSpec, Mark};
use crate::action::JobCall;

const LOOK: Duration = Duration::from_millis(100);

pub(crate) struct OwnJob {
    folder: Folder,
    log: File,
    /// It is locked for as long as this process is at work on the job.
    _claim: File,
}

impl Jobs {
    pub(crate) fn begin_query(&self, name: &JobName, run: &Run) -> Result<OwnJob> {
        let call = JobCall { command: run.command.clone(), timeout: None, slurm: None };
        let order =
            JobSpec::new(&self.project, None, &Handover::default(), &call, run.proposed.clone())?
                .into_query(&run.id);
        let (folder, mut state) = (self.folder(name), self.state());
        folder.create(&order, None)?;
        let claim = folder
            .claim()?
            .ok_or_else(|| Code::JobRefused.says("the query was cancelled", "run it again"))?;
        state.active.insert(name.clone(), Active::new(folder.clone(), order, false));
        Ok(OwnJob { log: folder.create_log()?, folder, _claim: claim })
    }
}

impl OwnJob {
    pub(crate) fn log(&self, line: &str) {
        let _ = writeln!(&self.log, "{line}");
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.folder.is(Mark::Cancelled)
    }

    pub(crate) async fn cancelled(&self) {
        while !self.is_cancelled() {
            tokio::time::sleep(LOOK).await;
        }
    }

    pub(crate) fn finish(&self, end: &End) -> Result<()> {
        self.folder.finish(end)
    }
}
