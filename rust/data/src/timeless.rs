//! Whether two files show the same thing, though each says when it was made.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::sync::LazyLock;

use heartwood_protocol::{Digest, Hasher};
use lopdf::{Document, LoadOptions, Object};
use regex::{Captures, Regex};

use crate::formats::guarded;

/// Of a file, and of what it unpacks to.
pub const MAX_TIMELESS_BYTES: u64 = 256 << 20;

static SVG_DATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("<dc:date>[^<]*</dc:date>").expect("it is a valid pattern"));
/// Matplotlib salts the names of its clip paths and markers anew each time.
static SVG_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(id="|href="\#|url\(\#)([\w.-]+)"#).expect("it is a valid pattern")
});

/// A digest of all but its time stamps. `None` unless it is a PDF, an SVG or a workbook.
pub fn timeless(name: &str, bytes: &[u8]) -> Option<Digest> {
    match name.rsplit_once('.')?.1.to_lowercase().as_str() {
        "pdf" => pdf(bytes),
        "svg" => str::from_utf8(bytes).ok().map(svg),
        "xlsx" => workbook(bytes),
        _ => None,
    }
}

fn pdf(bytes: &[u8]) -> Option<Digest> {
    let limit = Some(MAX_TIMELESS_BYTES as usize);
    let options = LoadOptions { max_decompressed_size: limit, ..LoadOptions::default() };
    let document = guarded("", || Document::load_mem_with_options(bytes, options)).ok()?;
    let mut hasher = Hasher::default();
    for (id, mut object) in document.objects {
        // The first two hold or point to the other objects, and the last repeats the dates.
        if matches!(object.type_name(), Ok(b"ObjStm" | b"XRef" | b"Metadata")) {
            continue;
        }
        match &mut object {
            Object::Dictionary(entries) => {
                drop([b"CreationDate", &b"ModDate"[..]].map(|key| entries.remove(key)))
            }
            Object::Stream(stream) => hasher.update(&stream.content),
            _ => {}
        }
        hasher.update(format!("{id:?} {object:?}\n").as_bytes());
    }
    Some(hasher.finish().1)
}

fn svg(text: &str) -> Digest {
    let mut numbers = HashMap::new();
    let numbered = |name: &Captures| {
        let next = numbers.len();
        format!("{}{}", &name[1], numbers.entry(name[2].to_owned()).or_insert(next))
    };
    Digest::of(&*SVG_NAME.replace_all(&SVG_DATE.replace_all(text, ""), numbered))
}

fn workbook(bytes: &[u8]) -> Option<Digest> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).ok()?;
    let (mut hasher, mut room) = (Hasher::default(), MAX_TIMELESS_BYTES);
    for at in 0..archive.len() {
        let (part, mut content) = (archive.by_index(at).ok()?, Vec::new());
        let name = part.name().ok()?.into_owned();
        room = room.checked_sub(part.take(room + 1).read_to_end(&mut content).ok()? as u64)?;
        if name != "docProps/core.xml" {
            hasher.update(format!("{name:?} {}\n", Digest::of(content)).as_bytes());
        }
    }
    Some(hasher.finish().1)
}
