//! `.heartwood/logs/service.log`: when services started and why they ended. It holds codes and
//! source locations, never content.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

use heartwood_project::Project;
use rustix::fs::OFlags;

const ROTATE_BYTES: u64 = 1 << 20;

/// Sends standard error to the log. A service that cannot log still serves.
pub(crate) fn begin(project: &Project) {
    let path = project.state().join("logs/service.log");
    if fs::metadata(&path).is_ok_and(|log| log.len() > ROTATE_BYTES) {
        let _ = fs::rename(&path, path.with_extension("log.old"));
    }
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    if let Ok(file) =
        OpenOptions::new().create(true).append(true).mode(0o600).custom_flags(flags).open(path)
    {
        let _ = rustix::stdio::dup2_stderr(file);
    }
    // A panic's message can quote the text that caused it. Aborting hands over to crash recovery,
    // which is better tested than a service with one thread gone.
    std::panic::set_hook(Box::new(|panic| {
        if heartwood_data::is_catching_panics() {
            return;
        }
        note(&format!(
            "panicked at {}",
            panic.location().map(ToString::to_string).unwrap_or_default()
        ));
        std::process::abort();
    }));
}

pub(crate) fn note(what: &str) {
    let _ = writeln!(io::stderr(), "{} [{}] {what}", heartwood_project::now(), std::process::id());
}
