//! Source code as lines of HTML, coloured by the page's own classes.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use heartwood_protocol::safe;
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::escape;

/// Whatever is left after this long, or from a longer line on, is shown without colours.
const PATIENCE: Duration = Duration::from_millis(1500);
const MAX_LINE_BYTES: usize = 2000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "comment"),
        ("string", "string"),
        ("constant", "constant"),
        ("keyword.operator", "operator"),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity.name", "name"),
        ("support.function", "name"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

/// Colours several texts, such as a notebook's cells, within one allowance of time.
pub(crate) struct Highlighter {
    give_up: Instant,
}

impl Highlighter {
    pub(crate) fn new() -> Self {
        Self { give_up: Instant::now() + PATIENCE }
    }

    pub(crate) fn is_spent(&self) -> bool {
        Instant::now() >= self.give_up
    }

    /// `language` is a name or a file's extension.
    pub(crate) fn lines(&self, text: &str, language: &str) -> Vec<String> {
        let syntax = SYNTAXES.find_syntax_by_token(language);
        let mut parser = syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new()));
        let line = |line: &str| {
            let line = safe::code(line);
            let is_affordable = line.len() <= MAX_LINE_BYTES && !self.is_spent();
            let coloured = parser
                .as_mut()
                .filter(|_| is_affordable)
                .and_then(|(state, stack)| colour(&line, state, stack));
            coloured.unwrap_or_else(|| {
                parser = None;
                escape(&line)
            })
        };
        text.lines().map(line).collect()
    }
}

fn colour(line: &str, state: &mut ParseState, stack: &mut ScopeStack) -> Option<String> {
    let line = format!("{line}\n");
    let changes = state.parse_line(&line, &SYNTAXES).ok()?;
    let mut html = String::new();
    for (text, change) in ScopeRegionIterator::new(&changes, &line) {
        stack.apply(change).ok()?;
        let text = escape(text.trim_end_matches('\n'));
        let class = stack.scopes.iter().rev().find_map(|scope| {
            CLASSES.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|(_, class)| *class)
        });
        match class.filter(|_| !text.is_empty()) {
            Some(class) => html.extend([r#"<span class="hl-"#, class, r#"">"#, &text, "</span>"]),
            None => html += &text,
        }
    }
    Some(html)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_coloured_and_stays_text() {
        let lines = Highlighter::new().lines("if x: # <b>\r\n  # \u{202e}", "py");
        assert!(lines[0].starts_with(r#"<span class="hl-keyword">if</span>"#), "{lines:?}");
        assert!(lines[0].contains("&#60;b&#62;") && !lines[0].contains("CR"), "{lines:?}");
        assert!(lines[1].contains("U+202E"));
        assert!(Highlighter::new().lines("x <- 'a'", "R")[0].contains("hl-string"));
        assert_eq!(Highlighter::new().lines("<i>", "unheard-of"), ["&#60;i&#62;"]);
    }
}
