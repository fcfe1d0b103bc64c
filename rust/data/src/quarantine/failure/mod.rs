//! A failed run in a few lines: the type of its last error, its message if that is a known one, and where
//! in the project's code it came.
//!
//! A message can quote a row, and code can print a traceback of its own making. So nothing is copied from
//! what the run printed: each word comes from a list here, from the stand-in's names, or from the code.

mod messages;

use std::collections::HashSet;
use std::path::Path;

use heartwood_project::files::ProjectPath;
use heartwood_protocol::is_in;

const TYPES: &str = "ArithmeticError AssertionError AttributeError EOFError FileNotFoundError ImportError \
    IndentationError IndexError IsADirectoryError KeyError LookupError MemoryError ModuleNotFoundError \
    NameError NotADirectoryError NotImplementedError OSError OverflowError PermissionError RecursionError \
    RuntimeError StopIteration SyntaxError TypeError UnboundLocalError UnicodeDecodeError UnicodeEncodeError \
    ValueError ZeroDivisionError ArrowInvalid ArrowTypeError BinderException CatalogException \
    ColumnNotFoundError ComputeError ConversionException ConvergenceError DateParseError EmptyDataError \
    IntCastingNaNError LinAlgError MergeError OperationalError OutOfBoundsDatetime ParserError \
    PerfectSeparationError MissingDataError PatsyError UFuncTypeError _ArrayMemoryError \
    CalledProcessError OutOfMemoryException InvalidIndexError";

/// Each is a choice that code could make by the data.
const FRAMES: usize = 5;
const LOOKED_AT_LINES: usize = 2000;
const SCRIPT_BYTES: u64 = 1 << 20;
const SCRIPTS: usize = 50;
/// The kernel's way of ending a program when memory has run out, as a shell reports it.
const KILLED: i32 = 137;

/// What the model could know without the run.
pub(super) struct Known<'a> {
    root: &'a Path,
    command: &'a str,
    /// The project's code that the run read, by path.
    scripts: Vec<(String, String)>,
    /// Of the stand-ins' files and columns.
    names: HashSet<String>,
}

/// A script, and a line of it from 1.
type Frame<'a> = (&'a str, usize);

impl<'a> Known<'a> {
    /// `code` has only files that the model can read.
    pub(super) fn new(
        root: &'a Path,
        command: &'a str,
        code: &[String],
        names: HashSet<String>,
    ) -> Self {
        let is_own = |path: &&String| {
            let extension = path.rsplit_once('.').unwrap_or_default().1.to_lowercase();
            is_in("py r sh", &extension) && !path.contains("site-packages/")
        };
        let script = |path: &String| {
            let file = ProjectPath::resolve(root, path).ok()?;
            Some((file.as_str().to_owned(), file.excerpt(SCRIPT_BYTES).ok()?.text))
        };
        Self {
            root,
            command,
            scripts: code.iter().filter(is_own).take(SCRIPTS).filter_map(script).collect(),
            names,
        }
    }

    pub(super) fn summary(&self, errors: &str, status: i32) -> String {
        let mut lines = Vec::from_iter(errors.lines().rev().take(LOOKED_AT_LINES));
        lines.reverse();
        let last = (0..lines.len()).rev().find_map(|at| {
            self.in_python(&lines[..=at])
                .or_else(|| self.in_r(&lines[at..]))
                .or_else(|| self.in_shell(lines[at]))
        });
        let Some((kind, message, frames)) = last.filter(|_| status != KILLED) else {
            let why = if status == KILLED {
                "was killed, most likely for lack of memory"
            } else {
                "failed with an error of no well-known type"
            };
            return format!("The run {why}.\n");
        };
        let is_in_code = |word: &str| {
            let texts = self.scripts.iter().map(|(_, text)| &**text).chain([self.command]);
            !word.is_empty()
                && texts
                    .flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c)))
                    .any(|it| it == word)
        };
        let message = messages::told(&message, &|name| self.names.contains(name), &is_in_code);
        let place = |(script, line): &Frame| format!("line {line} of {script}");
        let mut frames = frames.iter().rev().take(FRAMES).map(place);
        let innermost = frames.next().map(|place| format!(", at {place}")).unwrap_or_default();
        let message = message.map(|message| format!("Its message: {message}\n"));
        let callers = frames.map(|place| format!("That was called from {place}.\n"));
        [format!("The run failed with {kind}{innermost}.\n")]
            .into_iter()
            .chain(callers)
            .chain(message)
            .collect()
    }

    /// Of an exception on the last of these lines.
    fn in_python(&self, lines: &[&str]) -> Option<(&'static str, String, Vec<Frame<'_>>)> {
        let (last, before) = lines.split_last()?;
        let (name, message) = last.split_once(": ").unwrap_or((last, ""));
        let known = TYPES.split_whitespace().find(|known| Some(*known) == name.rsplit('.').next());
        let traceback = &before
            [before.iter().rposition(|line| !line.starts_with(' ')).map_or(0, |at| at + 1)..];
        let is_traced =
            traceback.iter().any(|line| line.starts_with("  File \"")) && !last.starts_with(' ');
        let frame = |line: &&str| {
            let (path, rest) =
                line.trim_start().strip_prefix("File \"")?.split_once("\", line ")?;
            self.frame(path, rest)
        };
        let kind = known.or(is_traced.then_some("an error of no well-known type"))?;
        Some((
            kind.trim_start_matches("_Array"),
            message.to_owned(),
            traceback.iter().filter_map(frame).collect(),
        ))
    }

    /// Of an error on the first of these lines. R gives calls and no lines, so those are looked for.
    fn in_r(&self, lines: &[&str]) -> Option<(&'static str, String, Vec<Frame<'_>>)> {
        let (first, after) = lines.split_first()?;
        let (call, message) = match first.strip_prefix("Error in ") {
            Some(rest) => rest.split_once(" :").or(rest.rsplit_once(':')).unwrap_or((rest, "")),
            None => ("", first.strip_prefix("Error: ")?),
        };
        // A long call pushes the message to the next line, and the tidyverse marks its own.
        let marked = after
            .iter()
            .take(10)
            .find_map(|line| line.strip_prefix("✖ ").or(line.strip_prefix("! ")));
        let message =
            Some(message.trim()).filter(|it| !it.is_empty()).or(marked).or(after.first().copied());
        let callers =
            after.iter().find_map(|line| line.strip_prefix("Calls: ")).unwrap_or_default();
        let callers = callers
            .split(' ')
            .filter(|name| !["->", "...", ""].contains(name))
            .map(|name| format!("{name}("));
        let mut frames = Vec::from_iter(
            callers.chain([call.to_owned()]).filter_map(|call| self.only_place_of(&call)),
        );
        frames.dedup();
        Some(("an error in R", message.unwrap_or_default().to_owned(), frames))
    }

    fn in_shell(&self, line: &str) -> Option<(&'static str, String, Vec<Frame<'_>>)> {
        let (place, command) = line.strip_suffix(": command not found")?.rsplit_once(": ")?;
        let frame = place.split_once(": line ").and_then(|(path, rest)| self.frame(path, rest));
        Some(("a missing command", format!("{command}: command not found"), Vec::from_iter(frame)))
    }

    /// `rest` starts with the number of a line, which the script has to have.
    fn frame(&self, path: &str, rest: &str) -> Option<Frame<'_>> {
        let number = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
        let file = ProjectPath::resolve(self.root, path).ok()?;
        let (path, text) = self.scripts.iter().find(|(own, _)| own == file.as_str())?;
        (1..=text.lines().count()).contains(&number).then_some((path, number))
    }

    /// The one line of R that has this call, however it is spaced.
    fn only_place_of(&self, call: &str) -> Option<Frame<'_>> {
        let squeezed = |code: &str| code.replace('\'', "\"").replace(char::is_whitespace, "");
        let (call, scripts) =
            (squeezed(call), self.scripts.iter().filter(|(path, _)| path.ends_with(['r', 'R'])));
        let lines = scripts.flat_map(|(path, text)| {
            text.lines().zip(1..).map(move |(line, number)| (line, (&**path, number)))
        });
        let mut found =
            lines.filter(|(line, _)| !call.is_empty() && squeezed(line).contains(&call));
        found.next().filter(|_| found.next().is_none()).map(|(_, frame)| frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_model_knows_already_is_told() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let code = [
            ("count.py", "import lifelines\nb\nc\n"),
            ("a.R", "f <- function(d) {\n  log(d$x)\n}\nf( t )\n"),
        ];
        code.iter().for_each(|(path, text)| std::fs::write(root.join(path), text).unwrap());
        std::fs::write(root.join("unread.py"), "a\n").unwrap();
        let names = ["age", "person.csv"].map(str::to_owned).into();
        let known = Known::new(&root, "plink2 --glm", &code.map(|it| it.0.to_owned()), names);
        for (errors, told) in [
            (
                "  File \"count.py\", line 3, in <module>\n  File \"count.py\", line 2\n  File \"/usr/x.py\", line 1\npandas.errors.ParserError: Ng",
                "ParserError, at line 2 of count.py.\nThat was called from line 3 of count.py.",
            ),
            (
                "  File \"count.py\", line 1\nKeyError: 'age'\n\nDuring handling\n  File \"count.py\", line 1954\nNgError: 1954",
                "an error of no well-known type.",
            ),
            ("  File \"unread.py\", line 1\nKeyError: 'Ng'", "KeyError.\nIts message: '…'"),
            ("KeyError: 'age'", "KeyError.\nIts message: 'age'"),
            (
                "ValueError: could not convert string to float: 'Ng'",
                "ValueError.\nIts message: could not convert string to float: '…'",
            ),
            ("ValueError: division by zero for Ng", "ValueError."),
            (
                "FileNotFoundError: [Errno 2] No such file or directory: '/Ng/person.csv'",
                "FileNotFoundError.\nIts message: [Errno 2] No such file or directory: 'person.csv'",
            ),
            (
                "ModuleNotFoundError: No module named 'lifelines'",
                "ModuleNotFoundError.\nIts message: No module named 'lifelines'",
            ),
            (
                "ModuleNotFoundError: No module named 'Ng'",
                "ModuleNotFoundError.\nIts message: No module named '…'",
            ),
            (
                "bash: line 1: plink2: command not found",
                "a missing command.\nIts message: plink2: command not found",
            ),
            (
                "Error in log(d$x) : \n  non-numeric argument to mathematical function\nCalls: f\nExecution halted",
                "an error in R, at line 2 of a.R.\nThat was called from line 4 of a.R.\nIts message: non-numeric argument to mathematical function",
            ),
            ("Error in g(Ng) : no\nExecution halted", "an error in R."),
        ] {
            assert_eq!(known.summary(errors, 1), format!("The run failed with {told}\n"));
        }
        assert!(known.summary("KeyError: 'age'", KILLED).contains("lack of memory"));
    }
}
