//! Work that must not hold up the thread that serves everyone.

use std::io;

use heartwood_protocol::wire::gone;
use heartwood_protocol::{Code, Diagnostic, Result};
use tokio::sync::oneshot;

/// Boxed, so that what starts it is compiled once and not for each caller.
type Task = Box<dyn FnOnce() + Send>;

/// For work on storage. A service that ends waits for it.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (task, reply) = task(work);
    tokio::task::spawn_blocking(task);
    reply.await.map_err(|_| gone())?
}

/// For work that can take hours. A service that ends takes it along, as a crash would.
pub(crate) async fn detached<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (task, reply) = task(work);
    std::thread::Builder::new().name("request".into()).spawn(task).map_err(cannot_start)?;
    reply.await.map_err(|_| gone())?
}

fn task<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> (Task, oneshot::Receiver<T>) {
    let (reply, replied) = oneshot::channel();
    (Box::new(|| drop(reply.send(work()))), replied)
}

pub(crate) fn cannot_start(error: io::Error) -> Diagnostic {
    Code::CannotStartService.says(
        format!("cannot start the project service: {error}"),
        "check the limits on processes and open files (`ulimit -a`), then try again",
    )
}
