//! Waiting for what another process holds, and for async work from a plain thread.

use std::time::Duration;

use heartwood_protocol::{Code, Diagnostic, Result};

/// Waits until `attempt` has a result. Another process can hold what it waits for, so it asks again.
pub async fn when<T>(
    mut attempt: impl FnMut() -> Option<T>,
    stop: impl Future<Output = ()>,
) -> Result<T> {
    let waiting = async {
        loop {
            match attempt() {
                Some(done) => return done,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    tokio::select! {
        biased;
        done = waiting => Ok(done),
        () = stop => Err(Code::Interrupted.says("it was stopped while it waited for other work in the project", "run it again")),
    }
}

/// Runs `work` on this thread.
pub fn block_on<T>(work: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| {
        Code::CannotLaunch.says(format!("cannot start: {error}"), "check `ulimit -n`")
    })?;
    let done = runtime.block_on(work);
    // A name lookup that hangs must not keep the caller from ending.
    runtime.shutdown_background();
    Ok(done)
}

pub fn stopped() -> Diagnostic {
    Code::Interrupted.says("it was stopped before it finished", "run it again")
}
