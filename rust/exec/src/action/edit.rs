//! What an edit does to a file's bytes. Every byte that the edit is not about stays as it was:
//! the encoding, the byte order mark and each line's own ending.

use heartwood_project::Text;
use heartwood_protocol::{Code, Diagnostic};
use serde::{Deserialize, Serialize};

use super::notebook::CellEdit;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Edit {
    Create {
        file_text: String,
    },
    StrReplace {
        old_str: String,
        new_str: String,
    },
    Insert {
        insert_line: usize,
        new_str: String,
    },
    #[serde(untagged)]
    Cells(CellEdit),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("the file does not exist")]
    Missing,
    #[error("it is not a text file")]
    NotText,
    #[error("`old_str` does not occur in the file")]
    NoMatch,
    #[error("`old_str` occurs more than once in the file")]
    Ambiguous,
    #[error("the file has only {0} lines")]
    PastTheEnd(usize),
    #[error("the file is in an older encoding that lacks a character of the new text")]
    Unencodable,
    #[error("it is not a valid notebook of format 4")]
    NotNotebook,
    #[error("it is an empty file")]
    EmptyNotebook,
    #[error("it is in the old format {0}")]
    OldNotebook(u32),
    #[error("its cell {0} lacks a field, or holds half of a character")]
    InvalidCell(usize),
    #[error("there is a file of that name already")]
    NotebookExists,
    #[error("the notebook has {0} cells, counted from 0")]
    NoSuchCell(usize),
    #[error(
        "it would show a picture from the internet, which the researcher's browser would fetch"
    )]
    Fetches,
}

impl EditError {
    pub fn about(&self, path: &str) -> Diagnostic {
        let (verb, hint) = match self {
            Self::NotNotebook | Self::InvalidCell(_) => ("use", "view it with file_editor"),
            Self::EmptyNotebook => ("use", "create it"),
            Self::OldNotebook(_) => ("use", "convert it with `jupyter nbconvert --to notebook`"),
            Self::NotebookExists => ("create", "edit its cells, or choose another name"),
            Self::NoSuchCell(_) => ("use", "read the notebook to see its cells"),
            Self::Fetches => ("write", "use a picture in the project, or a plain link"),
            _ => ("edit", "view the file, then quote enough of it, exactly, to name one place"),
        };
        Code::EditDoesNotApply.says(format!("cannot {verb} `{path}`: {self}"), hint)
    }
}

impl Edit {
    /// As [`Self::apply`], unless that gives a notebook an address to fetch. A run's outputs are kept
    /// whatever they hold, and are flagged as a command's changes are.
    pub fn apply_to(&self, path: &str, before: Option<&[u8]>) -> Result<Vec<u8>, EditError> {
        let after = self.apply(before)?;
        let is_typed = !matches!(self, Self::Cells(CellEdit::Record { .. }));
        let addresses = |bytes| heartwood_markup::remote_addresses(path, bytes);
        let has_new = || !addresses(&after).is_subset(&addresses(before.unwrap_or_default()));
        if is_typed && path.to_lowercase().ends_with(".ipynb") && has_new() {
            Err(EditError::Fetches)
        } else {
            Ok(after)
        }
    }
    pub fn apply(&self, before: Option<&[u8]>) -> Result<Vec<u8>, EditError> {
        let change = |change: &dyn Fn(&mut String) -> Result<(), EditError>| {
            let mut text =
                Text::decode(before.ok_or(EditError::Missing)?).ok_or(EditError::NotText)?;
            change(&mut text.content)?;
            text.encode().ok_or(EditError::Unencodable)
        };
        match self {
            Self::Cells(edit) => edit.apply(before),
            Self::Create { file_text } => Ok(file_text.clone().into_bytes()),
            Self::StrReplace { old_str, new_str } => {
                change(&|text| replace(text, old_str, new_str))
            }
            Self::Insert { insert_line, new_str } => {
                change(&|text| insert(text, *insert_line, new_str))
            }
        }
    }
}

fn replace(text: &mut String, old: &str, new: &str) -> Result<(), EditError> {
    // Models see neither the mark nor the carriage returns, and quote them only by accident.
    let [old, new] = [old, new].map(|quoted| plain(quoted.trim_start_matches('\u{feff}')));
    let haystack = plain(text);
    let start = haystack.find(&old).ok_or(EditError::NoMatch)?;
    if haystack.rfind(&old) != Some(start) {
        return Err(EditError::Ambiguous);
    }
    // What the two have in common is only there to find the place, and is left alone.
    let lead = common_length(old.chars(), new.chars());
    let trail = common_length(old[lead..].chars().rev(), new[lead..].chars().rev());
    let range = real_offset(text, start + lead)..real_offset(text, start + old.len() - trail);
    let new = new[lead..new.len() - trail].replace('\n', line_ending(text, range.start));
    text.replace_range(range, &new);
    Ok(())
}

fn insert(text: &mut String, after_line: usize, new: &str) -> Result<(), EditError> {
    let lines = text.split_inclusive('\n');
    if after_line > lines.clone().count() {
        return Err(EditError::PastTheEnd(lines.count()));
    }
    let at: usize = lines.take(after_line).map(str::len).sum();
    let mut new = plain(new);
    if at > 0 && !text[..at].ends_with('\n') {
        new.insert(0, '\n');
    } else if !new.ends_with('\n') {
        new.push('\n');
    }
    text.insert_str(at, &new.replace('\n', line_ending(text, at)));
    Ok(())
}

fn plain(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// Where an offset into `plain(text)` lies in `text`.
fn real_offset(text: &str, plain_offset: usize) -> usize {
    let grow = |offset, (at, _)| if at < offset { offset + 1 } else { offset };
    text.match_indices("\r\n").fold(plain_offset, grow)
}

/// The ending of the line at `offset`, or else of the last line that has one.
fn line_ending(text: &str, offset: usize) -> &'static str {
    let end = text[offset..].find('\n').map(|at| offset + at).or_else(|| text.rfind('\n'));
    if end.is_some_and(|end| text[..end].ends_with('\r')) { "\r\n" } else { "\n" }
}

fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn replaced(before: &[u8], old: &str, new: &str) -> Result<Vec<u8>, EditError> {
        Edit::StrReplace { old_str: old.into(), new_str: new.into() }.apply(Some(before))
    }

    fn inserted(before: &str, insert_line: usize, new: &str) -> Result<String, EditError> {
        let after =
            Edit::Insert { insert_line, new_str: new.into() }.apply(Some(before.as_bytes()));
        after.map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_replacement_changes_no_other_byte() {
        let cases: [(&[u8], &str, &str, &[u8]); 9] = [
            (b"foo\r\nbar\r\n", "foo\n", "FOO\n", b"FOO\r\nbar\r\n"),
            (b"foo\r\nbar\r\n", "foo\r\nbar", "a\nb\nc", b"a\r\nb\r\nc\r\n"),
            (b"a\r\nb\nc\r\n", "a\nb\nc\n", "a\nB\nc\n", b"a\r\nB\nc\r\n"),
            (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
            (b"\xEF\xBB\xBFx = 1\n", "x = 1\n", "x = 2\n", b"\xEF\xBB\xBFx = 2\n"),
            (b"\xEF\xBB\xBFx = 1\n", "\u{feff}x = 1", "\u{feff}y", b"\xEF\xBB\xBFy\n"),
            (b"a=1\n# caf\xe9\n", "a=1", "a=2", b"a=2\n# caf\xe9\n"),
            (b"# caf\xe9 \x81\n", "café", "thé", b"# th\xe9 \x81\n"),
            (b"\xFF\xFEa\0=\0x\0", "x", "y", b"\xFF\xFEa\0=\0y\0"),
        ];
        for (before, old, new, after) in cases {
            assert_eq!(replaced(before, old, new).as_deref(), Ok(after), "{old:?}");
        }
    }

    #[test]
    fn a_replacement_that_cannot_be_exact_is_refused() {
        assert_eq!(replaced(b"abc", "x", "y"), Err(EditError::NoMatch));
        assert_eq!(replaced(b"a a", "a", "b"), Err(EditError::Ambiguous));
        assert_eq!(replaced(b"aaa", "aa", "b"), Err(EditError::Ambiguous));
        assert_eq!(replaced(b"abc", "", "b"), Err(EditError::Ambiguous));
        assert_eq!(replaced(b"a\0b", "a", "b"), Err(EditError::NotText));
        assert_eq!(replaced(b"caf\xe9", "caf", "β"), Err(EditError::Unencodable));
    }

    #[test]
    fn inserted_lines_take_the_ending_of_their_neighbours() {
        assert_eq!(inserted("a\r\nb\r\n", 1, "x\ny").unwrap(), "a\r\nx\r\ny\r\nb\r\n");
        assert_eq!(inserted("a\n", 0, "x\n").unwrap(), "x\na\n");
        assert_eq!(inserted("a\r\nb", 2, "x").unwrap(), "a\r\nb\r\nx");
        assert_eq!(inserted("", 0, "x").unwrap(), "x\n");
        assert_eq!(inserted("a\n", 2, "x"), Err(EditError::PastTheEnd(1)));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn line_endings_never_change_what_a_replacement_means(
            [before, after, new] in prop::array::uniform3("([aé]|\n|\r\n){0,8}"),
            old in "X([aé]|\n){0,4}",
        ) {
            let file = format!("{before}{}{after}", old.replace('\n', "\r\n"));
            let edited = String::from_utf8(replaced(file.as_bytes(), &old, &new).unwrap()).unwrap();
            prop_assert_eq!(plain(&edited), plain(&format!("{before}{new}{after}")));
            prop_assert!(edited.starts_with(&before) && edited.ends_with(&after));
        }
    }
}
