//! A failed run in one line: the type of its error, and where in the project's code.
//!
//! A message can quote a row, and code can name an exception after one. So the type has to be a
//! known one, and the place has to exist.

use std::path::Path;

use heartwood_project::files::ProjectPath;

const TYPES: &str = "ArithmeticError AssertionError AttributeError EOFError FileNotFoundError ImportError \
    IndentationError IndexError IsADirectoryError KeyError LookupError MemoryError ModuleNotFoundError \
    NameError NotADirectoryError NotImplementedError OSError OverflowError PermissionError RecursionError \
    RuntimeError StopIteration SyntaxError TypeError UnboundLocalError UnicodeDecodeError UnicodeEncodeError \
    ValueError ZeroDivisionError ArrowInvalid ArrowTypeError BinderException CatalogException \
    ColumnNotFoundError ComputeError ConversionException ConvergenceError DateParseError EmptyDataError \
    IntCastingNaNError LinAlgError MergeError OperationalError OutOfBoundsDatetime ParserError \
    PerfectSeparationError";

pub(crate) fn summary(errors: &str, root: &Path) -> String {
    let kind = |line: &str| {
        let name = line.split(':').next()?.rsplit('.').next()?;
        let is_r = line.starts_with("Error in ") || line.starts_with("Error: ");
        TYPES.split_whitespace().find(|known| *known == name).or(is_r.then_some("an error in R"))
    };
    let kind = errors.lines().rev().find_map(kind).unwrap_or("an error of no well-known type");
    let place = errors.lines().rev().take(2000).find_map(|line| place(line, root));
    format!("The run failed with {kind}{}.\n", place.unwrap_or_default())
}

fn place(line: &str, root: &Path) -> Option<String> {
    let python = || line.trim_start().strip_prefix("File \"")?.split_once("\", line ");
    let r = || line.rsplit_once(" at ")?.1.split_once('#');
    let (path, rest) = python().or_else(|| line.split_once(": line ")).or_else(r)?;
    let number: usize = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    let file = ProjectPath::resolve(root, path).ok()?;
    let extension = file.as_str().rsplit_once('.')?.1.to_lowercase();
    let is_own_code = ["py", "r", "sh"].contains(&extension.as_str())
        && !file.as_str().contains("site-packages/");
    (is_own_code && (1..=file.excerpt(1 << 20).ok()?.text.lines().count()).contains(&number))
        .then(|| format!(", at line {number} of {}", file.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_type_and_a_line_that_exists_are_told() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        std::fs::write(root.join("count.py"), "a\nb\nc\n").unwrap();
        let cases = [
            (
                "  File \"count.py\", line 3, in <module>\n  File \"/usr/x.py\", line 1\npandas.errors.ParserError: Ng",
                "ParserError, at line 3 of count.py",
            ),
            ("  File \"count.py\", line 1954\nNgError: 1954", "an error of no well-known type"),
            ("  File \"Ng.py\", line 1\nKeyError: 'Ng'", "KeyError"),
            ("Error in f(Ng) : no\nExecution halted", "an error in R"),
        ];
        for (errors, told) in cases {
            assert_eq!(summary(errors, &root), format!("The run failed with {told}.\n"));
        }
    }
}
