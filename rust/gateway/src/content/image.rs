//! Pictures, as `data:` addresses for an `<img>`.
//!
//! No project file ever has an address on our origin. In an `<img>` an SVG runs no script and
//! fetches nothing, and opened by itself a `data:` address has an origin of its own.

const TYPES: [(&str, &str); 6] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
    ("svg", "image/svg+xml"),
];

/// The media type that a file's name promises, if it is a picture's.
pub(crate) fn media_type(path: &str) -> Option<&'static str> {
    let (_, extension) = path.rsplit_once('.')?;
    TYPES.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known)).map(|(_, media)| *media)
}

pub(crate) fn address(media_type: &'static str, base64: &str) -> String {
    let digits = base64.chars().filter(|c| c.is_ascii_alphanumeric() || "+/=".contains(*c));
    format!("data:{media_type};base64,{}", digits.collect::<String>())
}
