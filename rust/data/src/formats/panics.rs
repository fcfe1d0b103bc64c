//! Turning the Parquet library's panics into errors.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};

use parquet::errors::ParquetError;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Whether a panic on this thread is about to become an error, so that a hook should let it pass.
pub fn is_catching_panics() -> bool {
    IS_CATCHING.get()
}

/// The library panics on some damaged files, and its errors can quote their content.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> io::Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let done = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    done.ok().and_then(Result::ok).ok_or_else(|| {
        io::Error::other(
            "it is damaged or encrypted, is not Parquet, or is compressed with Brotli or LZO",
        )
    })
}
