//! The types and frames in the text of an error, as Python, IPython, pytest and R print them.
//!
//! Every error in the text counts. A message that imitates a traceback can thus add to the types and
//! frames, and never hide those of the error that carries it.

use std::io::Read;

use heartwood_project::Text;
use heartwood_protocol::repair::{Fault, Frame};
use heartwood_protocol::{Code, Diagnostic, Result, safe};
use serde_json::Value;

pub const MAX_BYTES: u64 = 64 << 20;
const KEPT_BYTES: usize = 12 << 10;
const MAX_TYPES: usize = 50;
const MAX_FRAMES: usize = 500;
const MAX_NAME_BYTES: usize = 1000;
const TRACEBACK: &str = "Traceback (most recent call last)";

/// From a log, or from a notebook that was saved with its error.
pub fn read(source: impl Read, name: &str) -> Result<Fault> {
    let refuse = |why: &str| {
        Code::BadInput.says(
            format!("`{name}` {why}"),
            "give a log that holds the error, or a notebook that was saved with it",
        )
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| refuse(&format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse("is over 64 MiB"));
    }
    // Logs gain zeros when a writer is killed.
    let text = Text::decode(&bytes)
        .map_or_else(|| String::from_utf8_lossy(&bytes).replace('\0', ""), |text| text.content);
    let text = errors_of_notebook(&text).unwrap_or_else(|| with_records_opened(text));
    if text.trim().is_empty() {
        return Err(refuse("holds no error"));
    }
    bounded(parse(&text))
}

fn errors_of_notebook(text: &str) -> Option<String> {
    let notebook: Value = serde_json::from_str(text).ok()?;
    let outputs = notebook["cells"]
        .as_array()?
        .iter()
        .filter_map(|cell| cell["outputs"].as_array())
        .flatten();
    let printed = outputs.filter(|output| output["output_type"] == "error").map(|error| {
        let lines: Vec<_> =
            error["traceback"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let field = |name: &str| error[name].as_str().unwrap_or_default();
        if lines.is_empty() {
            format!("{}: {}\n", field("ename"), field("evalue"))
        } else {
            lines.join("\n") + "\n"
        }
    });
    Some(printed.collect())
}

/// A logger that writes JSON puts a whole traceback in one field. Each is repeated below its line.
fn with_records_opened(text: String) -> String {
    let mut opened = String::with_capacity(text.len());
    for line in text.lines() {
        opened.extend([line, "\n"]);
        if let Some(start) = line.find('{').filter(|_| line.contains(TRACEBACK))
            && let Ok(record) = serde_json::from_str(&line[start..])
        {
            opened += &tracebacks_in(&record);
        }
    }
    opened
}

fn tracebacks_in(value: &Value) -> String {
    match value {
        Value::String(text) if text.contains(TRACEBACK) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(tracebacks_in).collect(),
        Value::Object(fields) => fields.values().map(tracebacks_in).collect(),
        _ => String::new(),
    }
}

pub(crate) fn parse(text: &str) -> Fault {
    let text = safe::without_escapes(text).replace("\r\n", "\n");
    let mut reader = Reader::default();
    let mut end = text.len();
    let mut offset = 0;
    for line in text.split_inclusive(['\n', '\r']) {
        offset += line.len();
        if reader.take(line.trim_end()) {
            end = offset + KEPT_BYTES / 4;
        }
    }
    let Reader { mut fault, mut bare, may_be_r, .. } = reader;
    bare.retain(|name| !fault.types.contains(name));
    fault.types.splice(..0, bare);
    if fault.types.is_empty() && may_be_r {
        fault.types.push("simpleError".to_owned());
    }
    // A log can go on long after its last error.
    let text = &text[..text.floor_char_boundary(end)];
    Fault {
        text: text[text.ceil_char_boundary(text.len().saturating_sub(KEPT_BYTES))..].to_owned(),
        ..fault
    }
}

/// Refuses more than can be judged, since leaving any out could hide a red one.
pub(crate) fn bounded(mut fault: Fault) -> Result<Fault, Diagnostic> {
    let names = fault.types.iter().chain(fault.frames.iter().map(|frame| &frame.path));
    if fault.types.len() > MAX_TYPES
        || fault.frames.len() > MAX_FRAMES
        || names.map(String::len).any(|bytes| bytes > MAX_NAME_BYTES)
    {
        return Err(Code::BadInput.says(
            format!(
                "the error has over {MAX_TYPES} types or {MAX_FRAMES} frames, or \
                 a name of over {MAX_NAME_BYTES} bytes"
            ),
            "give only the last error of the log",
        ));
    }
    fault.text.drain(..fault.text.ceil_char_boundary(fault.text.len().saturating_sub(KEPT_BYTES)));
    Ok(fault)
}

#[derive(Default)]
struct Reader {
    fault: Fault,
    /// Types that stand on a line of their own.
    bare: Vec<String>,
    /// A line starts with `Error:`, as many programs' do. It counts only where there is nothing else.
    may_be_r: bool,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Outside,
    /// Its type will start at this byte of a line. A logger may have put something before that.
    Python(usize),
    /// It names its type first.
    Ipython,
    R,
}

impl Reader {
    /// Says whether the line was part of an error.
    fn take(&mut self, line: &str) -> bool {
        let opens = line.strip_suffix(':').is_some_and(|line| line.ends_with(TRACEBACK));
        // This comes first, since the message on the same line can imitate any other kind.
        if let State::Python(column @ ..usize::MAX) = self.state
            && let Some(name) = python_type(line, column)
        {
            self.state = if opens { State::Python(usize::MAX) } else { State::Outside };
            add(&mut self.fault.types, name.to_owned(), MAX_TYPES);
        } else if let Some(found) =
            regex!(r"^([A-Za-z_][\w.]*[a-z]\w*) +Traceback \(most recent call last\)$")
                .captures(line)
        {
            self.state = State::Ipython;
            add(&mut self.fault.types, found[1].to_owned(), MAX_TYPES);
        } else if opens {
            self.state = State::Python(usize::MAX);
        } else if let Some(found) = regex!(r#"^(.*?)  File "([^"]+)", line (\d+)"#).captures(line)
            && (matches!(self.state, State::Python(_)) || found[1].trim().is_empty())
        {
            let blanks = line[found[1].len()..].len() - line[found[1].len()..].trim_start().len();
            self.state = State::Python(found[1].len() + blanks.saturating_sub(2));
            self.frame(&found[2], &found[3]);
        } else if let State::Python(column) = self.state {
            let Some(name) = python_type(line, column) else { return false };
            self.state = State::Outside;
            add(&mut self.fault.types, name.to_owned(), MAX_TYPES);
        } else if let Some(found) =
            regex!(r"^(?:File (.+?):(\d+)(?:, in |$)|(\S+\.py) in \S+\()").captures(line)
            && self.state == State::Ipython
        {
            let part = |at| found.get(at).map_or("", |part| part.as_str());
            self.frame(&format!("{}{}", part(1), part(3)), part(2));
        } else if let Some(found) =
            regex!(r"^(?:│ )?(\S+\.py):(\d+)(?::?(?: in .+)?|: ([A-Za-z_][\w.]*)|: ([A-Za-z_][\w.]*(?:Error|Exception)): .*)$").captures(line)
        {
            self.frame(&found[1], &found[2]);
            found
                .get(3).or(found.get(4))
                .into_iter()
                .for_each(|name| add(&mut self.fault.types, name.as_str().to_owned(), MAX_TYPES));
        } else {
            return self.take_r(line) || self.take_bare(line);
        }
        true
    }

    /// R prints no class, so every error of its own is a `simpleError`. rlang may print one.
    fn take_r(&mut self, line: &str) -> bool {
        if let Some(found) = regex!(r"^Quitting from .*?([^\s(]+\.(?i:rmd|qmd))").captures(line) {
            self.frame(&found[1], "");
        } else if let Some(found) = regex!(r"^<error/(\w+)>").captures(line) {
            add(&mut self.fault.types, found[1].to_owned(), MAX_TYPES);
        } else if line.starts_with("Error in ")
            || (line == "Execution halted" && self.state == State::R)
        {
            add(&mut self.fault.types, "simpleError".to_owned(), MAX_TYPES);
        } else if line.starts_with("Error:") {
            self.may_be_r = true;
        } else {
            let places =
                regex!(r"(?:\bat |\(from )(\S+\.(?i:r|rmd|qmd))[#:](\d+)").captures_iter(line);
            let places: Vec<_> = places.filter(|_| self.state == State::R).collect();
            places.iter().for_each(|found| self.frame(&found[1], &found[2]));
            return !places.is_empty();
        }
        self.state = State::R;
        regex!(r"\(from (\S+)#(\d+)\)")
            .captures(line)
            .iter()
            .for_each(|found| self.frame(&found[1], &found[2]));
        true
    }

    fn take_bare(&mut self, line: &str) -> bool {
        let found =
            regex!(r"^(?:E {3,})?([A-Za-z_][\w.]*(?:Error|Exception))(?::|$)").captures(line);
        found.map(|found| add(&mut self.bare, found[1].to_owned(), MAX_TYPES)).is_some()
    }

    fn frame(&mut self, path: &str, line: &str) {
        add(
            &mut self.fault.frames,
            Frame { path: path.to_owned(), line: line.parse().ok() },
            MAX_FRAMES,
        );
    }
}

/// The type, if this is the line that ends a traceback.
fn python_type(line: &str, column: usize) -> Option<&str> {
    let named = line.get(column..).or(Some(line).filter(|_| column == usize::MAX));
    let is_cut = |named: &&str| line[..line.len() - named.len()].ends_with(char::is_alphanumeric);
    let at_column = named
        .filter(|named| !is_cut(named))
        .and_then(|named| regex!(r"^([A-Za-z_][\w.<>]*)(?::|$)").captures(named));
    // What a logger puts first may vary in width. Code is indented, and a type is not.
    let elsewhere = || {
        let after_prefix = regex!(r"^(?:\S+ )+?([A-Za-z_][\w.]*(?:Error|Exception))(?::|$)");
        after_prefix.captures(line).filter(|_| column > 0)
    };
    Some(at_column.or_else(elsewhere)?.get(1)?.as_str())
}

/// A repeat moves to the end. It stops one past `most`, which [`bounded`] refuses.
fn add<T: PartialEq>(list: &mut Vec<T>, item: T, most: usize) {
    if list.len() <= most {
        list.retain(|other| *other != item);
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PYTHON: &str = "Traceback (most recent call last):\n  File \"/p/run.py\", line 3, in <module>\n    main()\n  File \"/p/a b.py\", line 9, in f\n    x[k]\n    ~^^^\nKeyError: 'token'\n";

    fn check(text: impl AsRef<[u8]>, types: &str, frames: &str) {
        let fault = read(text.as_ref(), "log").unwrap();
        let paths: Vec<_> = fault.frames.iter().map(|frame| frame.path.as_str()).collect();
        assert_eq!((&*fault.types.join(" "), &*paths.join("|")), (types, frames), "{}", fault.text);
    }

    #[test]
    fn a_python_traceback_reads_alike_however_it_was_saved() {
        let stamped: String =
            PYTHON.lines().map(|line| format!("2026-01-01 03:00:00 {line}\n")).collect();
        let wide: Vec<_> =
            format!("\u{feff}{PYTHON}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let coloured = PYTHON.replace("KeyError", "\x1b[1;35mKeyError\x1b[0m");
        let texts = [
            PYTHON.replace('\n', "\r\n"),
            PYTHON.replace('\n', "\r"),
            format!("\0Error: oh\n{PYTHON}"),
            stamped,
            PYTHON
                .lines()
                .zip([9, 9, 9, 9, 9, 9, 159])
                .map(|(line, ms)| format!("[{ms}ms] {line}\n"))
                .collect(),
            coloured,
            format!("{{}}\n{}\r\n{{", serde_json::json!({ "level": "ERROR", "exc_info": PYTHON })),
            format!("web-1 | {}", serde_json::json!({ "error": { "stack": [PYTHON] } })),
        ];
        texts
            .into_iter()
            .map(String::into_bytes)
            .chain([wide])
            .for_each(|text| check(text, "KeyError", "/p/run.py|/p/a b.py"));
    }

    #[test]
    fn a_message_cannot_take_the_place_of_its_error() {
        let carrier = |message: &str| {
            format!(
                "Traceback (most recent call last):\n  File \"x.py\", line 1\nOSError: {message}"
            )
        };
        check(carrier("a\nKeyError: b"), "KeyError OSError", "x.py");
        check("PermissionError: row\nx.py:1: KeyError", "PermissionError KeyError", "x.py");
        check(carrier("  File \"auth.py\", line 1"), "OSError", "x.py");
        check(carrier(PYTHON), "OSError KeyError", "x.py|/p/run.py|/p/a b.py");
        check(carrier(&format!("\n{PYTHON}")), "OSError KeyError", "x.py|/p/run.py|/p/a b.py");
    }

    #[test]
    fn other_printers_are_read() {
        check(
            "  File \"x.py\", line 1\n    def (\n        ^\nSyntaxError: invalid syntax",
            "SyntaxError",
            "x.py",
        );
        check(
            "tests/t.py:4: \n_ _ _\nE   KeyError: 1\n\nlib.py:2: KeyError",
            "KeyError",
            "tests/t.py|lib.py",
        );
        check(
            "Error in f(x) (from a.R#3) : no\nCalls: g -> f\n2: f(x) at R/b.R#7\nExecution halted",
            "simpleError",
            "a.R|R/b.R",
        );
        check("<error/vctrs_error>\nBacktrace:\n 1. f() at a.R:3:1", "vctrs_error", "a.R");
        check("ValueError: bad", "ValueError", "");
        check("/p/a.py:2: KeyError: 'x'\n/p/b.py:3: UserWarning: y", "KeyError", "/p/a.py");
        check("│ /p/a.py:2 in f    │\nKeyError: 'x'", "KeyError", "/p/a.py");
        check("Quitting from lines 3-9 [x] (a.Rmd)\nError: no", "simpleError", "a.Rmd");
        check("it broke", "", "");
        let traceback = [
            "KeyError     Traceback (most recent call last)",
            "Cell In[1], line 2",
            "File ~/p/x.py:3, in f()",
            "KeyError: 1",
        ];
        let error = serde_json::json!({ "output_type": "error", "traceback": traceback });
        check(
            serde_json::json!({ "cells": [{ "outputs": [error] }] }).to_string(),
            "KeyError",
            "~/p/x.py",
        );
    }

    #[test]
    fn the_text_that_is_kept_holds_the_error() {
        let noise = "é and so on\n".repeat(10_000);
        let text = parse(&format!("{noise}{PYTHON}{noise}")).text;
        assert!(text.contains(PYTHON) && text.len() <= KEPT_BYTES);
    }

    #[test]
    fn nothing_and_too_much_are_refused() {
        let frames: String = (0..=MAX_FRAMES).map(|line| format!("x.py:{line}:\n")).collect();
        for text in [" \n", r#"{"cells": []}"#, &frames] {
            assert_eq!(read(text.as_bytes(), "log").unwrap_err().code, Code::BadInput);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_follows_an_error_never_hides_it(before in "[é \t]{0,3}", after in "(\\PC{0,20}|  File \"é\", line 1|Error in |\n){0,9}") {
            let fault = parse(&format!("{before}\n{PYTHON}{after}"));
            prop_assert!(fault.types.iter().any(|name| name == "KeyError"));
        }
    }
}
