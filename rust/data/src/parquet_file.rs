//! Reading Parquet files that may be damaged.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};

use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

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

/// The headings and then the rows, as text, up to about `most_cells`.
pub(crate) fn records(bytes: &[u8], most_cells: usize) -> io::Result<Vec<Vec<String>>> {
    guarded(|| {
        let file = SerializedFileReader::new(bytes::Bytes::copy_from_slice(bytes))?;
        let fields = file.metadata().file_metadata().schema().get_fields();
        let mut records = vec![fields.iter().map(|field| field.name().to_owned()).collect()];
        for row in file.get_row_iter(None)?.take(most_cells / fields.len().max(1) + 1) {
            let cell = |(_, field)| match field {
                Field::Null => String::new(),
                Field::Str(text) => text,
                other => other.to_string(),
            };
            records.push(row?.into_columns().into_iter().map(cell).collect());
        }
        Ok(records)
    })
}
