//! Work that must not hold up the thread that serves everyone.

use std::io;

use heartwood_protocol::{Code, Diagnostic, Result};

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|_| Code::ServiceGone.says("the service could not finish reading", "try again"))?
}

pub(crate) fn cannot_start(error: io::Error) -> Diagnostic {
    Code::CannotStartService.says(
        format!("cannot start the project service: {error}"),
        "check the limits on processes and open files (`ulimit -a`), then try again",
    )
}
