//! A table of any format as CSV, for the bundled Skills, which have only Python's own library.

use std::io;
use std::path::Path;
use std::process::ExitCode;

use serde::Deserialize;

use crate::formats::delimited::Framing;
use crate::formats::{self, Batch, Holds, Reading};

/// The caller can read it as it is.
const ORDINARY: u8 = 3;
const UNREADABLE: u8 = 65;

/// With a file, prints the names of its tables, a line each. With the number of one, prints that.
pub fn export_main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(2);
    let path = arguments.next().unwrap_or_default();
    let number = arguments.next().and_then(|number| number.to_str()?.parse().ok());
    export(path.as_ref(), number).unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::from(UNREADABLE)
    })
}

fn export(path: &Path, number: Option<usize>) -> io::Result<ExitCode> {
    let Some(format) = formats::of_file(path) else { return Ok(ORDINARY.into()) };
    let mut sources = format.open(path, false)?;
    sources.retain(|source| source.holds != Holds::Variants && !source.first_rows.names.is_empty());
    let mut out = csv::Writer::from_writer(io::stdout().lock());
    let Some(source) = number.and_then(|number| sources.get_mut(number)) else {
        let is_ordinary = |it: &formats::Source| {
            it.holds == Holds::Rows
                && Framing::deserialize(&it.layout).is_ok_and(|it| it.is_ordinary())
        };
        if sources.iter().any(is_ordinary) {
            return Ok(ORDINARY.into());
        }
        sources
            .iter()
            .try_for_each(|it| out.write_record([it.sheet.as_deref().unwrap_or_default()]))?;
        return out.flush().map(|()| ExitCode::SUCCESS);
    };
    let all = Vec::from_iter(0..source.first_rows.names.len());
    out.write_record(&source.first_rows.names)?;
    (source.rows)(Reading::Whole(&all), &mut |batch: Batch| {
        for row in 0..batch.rows() {
            all.iter().try_for_each(|at| out.write_field(&*batch.cell(*at, row)))?;
            out.write_record(None::<&str>)?;
        }
        Ok(())
    })?;
    out.flush().map(|()| ExitCode::SUCCESS)
}
