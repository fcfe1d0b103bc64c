//! Turning file libraries' panics into errors.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread is about to become an error, so that a hook should let it pass.
pub fn is_catching_panics() -> bool {
    IS_CATCHING.get()
}

/// Libraries panic on some damaged files, and their errors can quote the content. `why` is said instead.
pub(crate) fn guarded<T, E>(
    why: &'static str,
    work: impl FnOnce() -> Result<T, E>,
) -> io::Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let done = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    done.ok().and_then(Result::ok).ok_or_else(|| io::Error::other(why))
}
