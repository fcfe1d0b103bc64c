//! A list of words is written as one string, with spaces between them.

#[inline]
pub fn is_in(list: &str, word: &str) -> bool {
    list.contains(word) && list.split_ascii_whitespace().any(|listed| listed == word)
}
