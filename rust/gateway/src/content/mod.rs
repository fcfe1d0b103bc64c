//! Text from a model or a file, turned into HTML that can only be looked at.
//!
//! Terra replaces our content security policy, so nothing here relies on one: what comes out holds
//! no script, no style and no address that a browser would fetch by itself.

pub(crate) mod highlight;
pub(crate) mod image;
pub mod markdown;
pub(crate) mod notebook;
pub(crate) mod table;

use heartwood_protocol::safe;

/// How templates spell out what would otherwise be invisible. They escape the result.
pub(crate) trait Visible {
    fn as_line(&self) -> String;
    fn as_prose(&self) -> String;
    /// Keeps its line breaks.
    fn as_code(&self) -> String;
    /// As [`Self::as_code`], for a program's output, whose colours and progress bars are noise.
    fn as_output(&self) -> String;
}

impl Visible for str {
    fn as_line(&self) -> String {
        safe::line(self)
    }

    fn as_prose(&self) -> String {
        safe::prose(&self.replace("\r\n", "\n"))
    }

    fn as_code(&self) -> String {
        self.split_terminator('\n').map(safe::code).collect::<Vec<_>>().join("\n")
    }

    fn as_output(&self) -> String {
        let mut pieces = self.split("\u{1b}[");
        let mut plain = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match piece
                .trim_start_matches(|c: char| c.is_ascii_digit() || c == ';')
                .strip_prefix('m')
            {
                Some(after_colour) => plain += after_colour,
                None => plain.extend(["\u{1b}[", piece]),
            }
        }
        plain.replace("\r\n", "\n").replace('\r', "\n").as_code()
    }
}

/// For HTML that has been cleaned, since before that an entity can stand for a hidden character.
fn spell_out_in_html(html: &str) -> String {
    let spelled = |c: char| match safe::prose(&c.to_string()) {
        same if same.chars().eq([c]) => same,
        spelled => escape(&spelled),
    };
    html.chars().map(spelled).collect()
}

pub(crate) fn escape(text: &str) -> String {
    let Ok(escaped) = askama::filters::escape(text, askama::filters::Html);
    escaped.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_hides_nothing_and_output_loses_only_its_colours() {
        assert_eq!("rm x\rls\n\u{1b}[31ma\n".as_code(), "rm x<CR>ls\n<ESC>[31ma");
        assert_eq!(
            "\u{1b}[0;31mError\u{1b}[0m\r\n\u{1b}[2Ka\u{202e}".as_output(),
            "Error\n<ESC>[2Ka<U+202E>"
        );
    }
}
