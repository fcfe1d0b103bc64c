//! Unified diff hunks as the lines that a reviewer reads.

use heartwood_protocol::safe;

#[derive(Debug, PartialEq, Eq)]
pub struct Line {
    /// `added`, `removed`, `same` or `place`.
    pub kind: &'static str,
    /// With its sign, so that colour is not the only way to tell.
    pub text: String,
}

pub fn lines(diff: &str) -> Vec<Line> {
    let lines = || diff.split_terminator('\n');
    // In a file with Windows line endings throughout, they are no news.
    let is_crlf = lines().all(|line| line.starts_with(['@', '\\']) || line.ends_with('\r'));
    let line = |line: &str| {
        let line = line.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(line);
        let (kind, text) = match line.chars().next() {
            Some('@') if line.starts_with("@@ -0,0") => return None,
            Some('@') => {
                let number =
                    line.split('+').nth(1).and_then(|range| range.split([',', ' ']).next());
                ("place", &*format!("at line {}", number.unwrap_or("?")))
            }
            Some('\\') => ("place", "(no line break at the end)"),
            Some('+') => ("added", line),
            Some('-') => ("removed", line),
            _ => ("same", line),
        };
        Some(Line { kind, text: safe::code(text) })
    };
    lines().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_ending_shows_only_where_it_is_news() {
        let texts = |diff| lines(diff).into_iter().map(|line| line.text).collect::<Vec<_>>();
        assert_eq!(texts("@@ -3 +3 @@\n-a\r\n+b\r\n"), ["at line 3", "-a", "+b"]);
        assert_eq!(texts("@@ -3 +3 @@\n-a\n+a\r\n"), ["at line 3", "-a", "+a<CR>"]);
    }
}
