//! How a request to a model is stored.

use serde::{Deserialize, Serialize};

/// A request's body, as a change to the session's last one. They differ by little, and keeping each
/// whole would grow with the square of a session's length.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Splice {
    /// Bytes kept from the start of the last body, and from its end.
    start: usize,
    end: usize,
    between: String,
}

impl Splice {
    pub fn new(last: &str, body: &str) -> Self {
        let same = |(a, b): &(u8, u8)| a == b;
        let start =
            body.floor_char_boundary(last.bytes().zip(body.bytes()).take_while(same).count());
        let (last, rest) = (&last.as_bytes()[start..], &body[start..]);
        let end = last.iter().copied().rev().zip(rest.bytes().rev()).take_while(same).count();
        let between = &rest[..rest.ceil_char_boundary(rest.len() - end)];
        Self { start, end: rest.len() - between.len(), between: between.to_owned() }
    }

    /// Turns the last body into this one. `None` if it is not the one that this was made from.
    pub fn apply(&self, body: &mut String) -> Option<()> {
        let replaced = self.start..body.len().checked_sub(self.end)?;
        body.get(replaced.clone())?;
        body.replace_range(replaced, &self.between);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_splice_gives_back_the_body_even_where_characters_share_bytes() {
        let bodies = ["", "aaa", "aa", "aaaa", "[é]", "[è]", "[ĩ]", "[é, é]", "患者", "者"];
        for (last, body) in bodies.iter().flat_map(|last| bodies.map(|body| (last, body))) {
            let mut rebuilt = last.to_string();
            Splice::new(last, body).apply(&mut rebuilt).unwrap();
            assert_eq!(rebuilt, body);
        }
        assert_eq!(Splice::new("[1] tools", "[1,2] tools").between, ",2");
        assert_eq!(Splice::new("[1] tools", "[1,2] tools").apply(&mut "x".to_owned()), None);
    }
}
