//! Splits a response body into the JSON texts that it carries.
//!
//! The body is usually server-sent events. Some servers answer with one plain JSON document
//! however they were asked, and label it either way, so the first byte decides.

use crate::ModelError;

/// The most that one event, or one plain document, may hold.
const MAX_EVENT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct Events {
    /// What has not been split into lines yet.
    unread: Vec<u8>,
    /// The `data` lines of the event that is being read.
    data: Vec<u8>,
    is_document: Option<bool>,
    after_carriage_return: bool,
}

impl Events {
    pub(crate) fn push(&mut self, mut bytes: &[u8]) -> Result<Vec<Vec<u8>>, ModelError> {
        let first = || bytes.iter().find(|byte| byte.is_ascii_graphic());
        self.is_document = self.is_document.or_else(|| first().map(|byte| *byte == b'{'));
        let mut events = Vec::new();
        while let Some(end) = memchr::memchr2(b'\n', b'\r', bytes).filter(|_| !self.is_document()) {
            self.unread.extend_from_slice(&bytes[..end]);
            let is_half_of_crlf =
                self.after_carriage_return && bytes[end] == b'\n' && self.unread.is_empty();
            self.after_carriage_return = bytes[end] == b'\r';
            if !is_half_of_crlf {
                events.extend(self.end_line());
            }
            bytes = &bytes[end + 1..];
        }
        self.unread.extend_from_slice(bytes);
        if self.unread.len() + self.data.len() > MAX_EVENT_BYTES {
            return Err(ModelError::Nonsense("one piece of it is over 16 MiB"));
        }
        Ok(events)
    }

    pub(crate) fn is_document(&self) -> bool {
        self.is_document == Some(true)
    }

    /// The document, or a last event that lacked its blank line.
    pub(crate) fn finish(&mut self) -> Option<Vec<u8>> {
        if self.is_document() {
            return Some(without_mark(&self.unread).to_vec());
        }
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        let line = std::mem::take(&mut self.unread);
        let line = without_mark(&line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data);
            self.data.push(b'\n');
        } else if let Some(error) = line.strip_prefix(b"error:") {
            // Older builds of llama.cpp report a failure under a field of their own.
            return Some([br#"{"error":"#, error, b"}"].concat());
        } else if line.is_empty() {
            return Some(std::mem::take(&mut self.data))
                .filter(|data| !data.trim_ascii().is_empty());
        }
        None
    }
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
