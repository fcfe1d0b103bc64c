//! Text from a model, a file or a command, made harmless and honest for a screen.
//!
//! Nothing is dropped: a character that would move the cursor, reorder the line or not show at
//! all is spelled out, so that what a reviewer reads is what is there.

use unicode_general_category::{GeneralCategory, get_general_category};

/// A sentence, in which odd spaces and the joiners of scripts and emoji are at home.
pub fn prose(text: &str) -> String {
    let is_typography =
        |c| matches!(c, '\n' | '\t' | '\u{200c}' | '\u{200d}' | '\u{fe0f}') || is_space(c);
    spell_out(text, |c| is_hidden(c) && !is_typography(c))
}

/// One line of a command, a diff or an output.
pub fn code(text: &str) -> String {
    spell_out(text, |c| is_hidden(c) && c != '\t')
}

/// A name or a message that must stay on its line.
pub fn line(text: &str) -> String {
    spell_out(text, is_hidden)
}

/// Serialized JSON, with what `serde_json` leaves raw escaped too. It parses to the same value.
pub fn json(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if c >= '\u{7f}' && is_hidden(c) {
            out.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            out.push(c);
        }
    }
    out
}

/// A program's output without what it sent to colour the text or move the cursor. Unlike the rest
/// here it drops something, so it is not for a reviewer's screen.
pub fn without_escapes(text: &str) -> String {
    let mut pieces = text.split("\u{1b}[");
    let first = pieces.next();
    let rest = pieces.map(|piece| {
        let command = piece.trim_start_matches(|c: char| c.is_ascii_digit() || ";?".contains(c));
        command.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(piece)
    });
    first.into_iter().chain(rest).collect()
}

fn spell_out(text: &str, needs_it: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !needs_it(c) => out.push(c),
            '\u{1b}' => out.push_str("<ESC>"),
            '\r' => out.push_str("<CR>"),
            '\n' => out.push_str("<LF>"),
            '\t' => out.push_str("<TAB>"),
            _ => out.push_str(&format!("<U+{:04X}>", u32::from(c))),
        }
    }
    out
}

fn is_hidden(c: char) -> bool {
    use GeneralCategory::{Control, Format, LineSeparator, ParagraphSeparator, Unassigned};
    // Variation selectors and fillers count as marks or letters, yet draw nothing.
    let is_blank = matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
    is_blank
        || is_space(c)
        || matches!(
            get_general_category(c),
            Control | Format | LineSeparator | ParagraphSeparator | Unassigned
        )
}

fn is_space(c: char) -> bool {
    c != ' ' && get_general_category(c) == GeneralCategory::SpaceSeparator
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_hide_or_reorder_a_command_is_spelled_out() {
        assert_eq!(code("rm x\r\u{1b}[2Kls"), "rm x<CR><ESC>[2Kls");
        assert_eq!(
            code("a\u{202e}b\u{200b}c\u{a0}d\u{9b}\u{3164}"),
            "a<U+202E>b<U+200B>c<U+00A0>d<U+009B><U+3164>"
        );
        assert_eq!(line("a\nb"), "a<LF>b");
        assert_eq!(prose("\u{1b}]52;\u{7}\u{e0041}"), "<ESC>]52;<U+0007><U+E0041>");
    }

    #[test]
    fn only_the_escapes_are_taken_out_of_an_output() {
        assert_eq!(without_escapes("a\u{1b}[2Kn=4, \u{1b}[1;31mmean\u{1b}[?25h 3"), "an=4, mean 3");
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        assert_eq!(code("\tβ-blocker 患者 é"), "\tβ-blocker 患者 é");
        assert_eq!(prose("10\u{202f}mg\n👩\u{200d}🔬"), "10\u{202f}mg\n👩\u{200d}🔬");
    }

    #[test]
    fn escaped_json_means_the_same() {
        let value = serde_json::json!("é\u{9b}\u{202e}\u{e0041}\u{7f}");
        let escaped = json(&value.to_string());
        assert_eq!(escaped, r#""é\u009b\u202e\udb40\udc41\u007f""#);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&escaped).unwrap(), value);
    }
}
