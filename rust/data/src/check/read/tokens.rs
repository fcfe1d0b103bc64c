//! Cuts a line of text into words, numbers and marks.

use heartwood_protocol::is_in;

use crate::check::cell::Number;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    Number(&'a str, Number),
    /// A date, a time, or a long number inside a word.
    Odd(&'a str),
    Mark(&'a str),
}

pub(super) fn tokens(line: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut rest) = (Vec::new(), line.trim_start());
    while let Some(first) = rest.chars().next() {
        let is_digit = |text: &str| text.starts_with(|c: char| c.is_numeric());
        let is_joined = line[..line.len() - rest.len()]
            .ends_with(|c: char| c.is_alphanumeric() || "%)".contains(c));
        let is_signed = "-−.".contains(first)
            && !is_joined
            && is_digit(rest[first.len_utf8()..].trim_start_matches('.'));
        let run = |from: usize, is_in: &dyn Fn(char, &str) -> bool| {
            let mut chars = rest[from..].char_indices().map(|(at, c)| (from + at, c));
            chars
                .find(|(at, c)| !is_in(*c, &rest[at + c.len_utf8()..]))
                .map_or(rest.len(), |(at, _)| at)
        };
        let (token, length);
        if first.is_numeric() && !"²³¹".contains(first) || is_signed {
            let dated = run(0, &|c, next| c.is_numeric() || "-/:.".contains(c) && is_digit(next));
            let is_odd = !is_signed
                && (['-', '/', ':', '.'].iter().any(|it| rest[..dated].matches(*it).count() > 1)
                    && !(rest[..dated].contains('.') && rest[..dated].matches('-').count() == 1));
            let is_grouped = |next: &str| next.bytes().take_while(u8::is_ascii_digit).count() == 3;
            let is_percent = |next: &str| {
                is_digit(next)
                    && next.trim_start_matches(char::is_numeric).trim_start().starts_with('%')
            };
            let mut end = run(first.len_utf8(), &|c, next| {
                c.is_numeric()
                    || c == '.' && is_digit(next)
                    || c == ',' && (is_grouped(next) || is_percent(next))
            });
            if let Some(power) = rest[end..]
                .strip_prefix('e')
                .map(|it| it.trim_start_matches(['-', '+']))
                .filter(|it| is_digit(it))
            {
                end = rest.len() - power.trim_start_matches(|c: char| c.is_ascii_digit()).len();
            }
            end += ["%", " %"]
                .iter()
                .find(|it| rest[end..].starts_with(**it))
                .map_or(0, |it| it.len());
            let suffix = run(end, &|c, _| c.is_alphabetic());
            (token, length) = match Number::read(&rest[..end], false) {
                _ if is_odd => (Token::Odd(&rest[..dated]), dated),
                _ if is_in("st nd rd th q", &rest[end..suffix]) => {
                    (Token::Word(&rest[..suffix]), suffix)
                }
                Some(number) => (Token::Number(&rest[..end], number), end),
                None => (Token::Odd(&rest[..end]), end),
            };
        } else if first.is_alphabetic() || first == '_' {
            length = run(0, &|c, next| {
                c.is_alphanumeric()
                    || c == '_'
                    || ".-/'".contains(c)
                        && next.starts_with(|c: char| c.is_alphabetic() || c == '_')
            });
            let word = &rest[..length];
            let is_coded = word.ends_with(|c: char| c.is_ascii_digit())
                && rest[length..].strip_prefix('.').is_some_and(is_digit);
            let length = length
                + if is_coded
                    || is_in("covid icd il sf phq gad", word) && rest[length..].starts_with('-')
                {
                    run(length + 1, &|c, _| c.is_numeric()) - length
                } else {
                    0
                };
            let is_long = word.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 4)
                && !word.starts_with("rs")
                && !word.starts_with("ens");
            tokens.push(if is_long { Token::Odd(word) } else { Token::Word(&rest[..length]) });
            rest = rest[length..].trim_start();
            continue;
        } else {
            length =
                if rest.starts_with("<=") || rest.starts_with(">=") { 2 } else { first.len_utf8() };
            token = Token::Mark(&rest[..length]);
        }
        tokens.extend((!matches!(token, Token::Mark("*" | "'" | "\"" | "`"))).then_some(token));
        rest = rest[length..].trim_start();
    }
    tokens
}
