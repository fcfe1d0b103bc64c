//! The words of a PDF.

use std::io;

use lopdf::{Document, LoadOptions};

use super::guarded;

const MOST_UNPACKED_BYTES: usize = 64 << 20;

/// The text of each page, as it is asked for.
pub fn pdf_pages(
    bytes: &[u8],
) -> io::Result<impl Iterator<Item = (u32, io::Result<String>)> + use<>> {
    let damaged = "it is damaged or encrypted";
    let options =
        LoadOptions { max_decompressed_size: Some(MOST_UNPACKED_BYTES), ..LoadOptions::default() };
    let document = guarded(damaged, || Document::load_mem_with_options(bytes, options))?;
    Ok(document.get_pages().into_keys().map(move |number| {
        (
            number,
            guarded(damaged, || document.extract_text_with_limit(&[number], MOST_UNPACKED_BYTES)),
        )
    }))
}
