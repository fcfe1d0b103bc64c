//! Text as people save it, read so that writing it back gives the same bytes.

use encoding_rs::WINDOWS_1252;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text {
    /// Without the byte order mark. Line endings are as they were.
    pub content: String,
    encoding: Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16 {
        big_endian: bool,
    },
    /// Anything else. Windows-1252 is the likeliest, and maps every byte there and back, so a
    /// wrong guess misspells a character on screen and harms nothing.
    Legacy,
}

impl Text {
    /// `None` for a file that is not text.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (content, encoding) = match bytes {
            [0xFF, 0xFE, rest @ ..] => {
                (from_utf16(rest, u16::from_le_bytes)?, Encoding::Utf16 { big_endian: false })
            }
            [0xFE, 0xFF, rest @ ..] => {
                (from_utf16(rest, u16::from_be_bytes)?, Encoding::Utf16 { big_endian: true })
            }
            _ => match str::from_utf8(bytes) {
                Ok(text) => match text.strip_prefix('\u{feff}') {
                    Some(text) => (text.to_owned(), Encoding::Utf8WithMark),
                    None => (text.to_owned(), Encoding::Utf8),
                },
                Err(_) => (
                    WINDOWS_1252.decode_without_bom_handling(bytes).0.into_owned(),
                    Encoding::Legacy,
                ),
            },
        };
        (!content.contains('\0')).then_some(Self { content, encoding })
    }

    /// Decodes the first part of a longer file, which may end in the middle of a character.
    pub fn decode_start(bytes: &[u8]) -> Option<Self> {
        let whole = match str::from_utf8(bytes) {
            Err(error) if error.error_len().is_none() => error.valid_up_to(),
            _ => bytes.len(),
        };
        Self::decode(&bytes[..whole]).or_else(|| Self::decode(&bytes[..whole.saturating_sub(2)]))
    }

    /// `None` if the content has gained a character that the file's encoding lacks.
    pub fn encode(&self) -> Option<Vec<u8>> {
        match self.encoding {
            Encoding::Utf8 => Some(self.content.clone().into_bytes()),
            Encoding::Utf8WithMark => Some(format!("\u{feff}{}", self.content).into_bytes()),
            Encoding::Utf16 { big_endian } => {
                let bytes = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                Some(
                    [0xFEFF]
                        .into_iter()
                        .chain(self.content.encode_utf16())
                        .flat_map(bytes)
                        .collect(),
                )
            }
            Encoding::Legacy => {
                let (bytes, _, lossy) = WINDOWS_1252.encode(&self.content);
                (!lossy).then(|| bytes.into_owned())
            }
        }
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
