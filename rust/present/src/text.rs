//! Small changes of form.

/// A message is a clause.
pub fn sentence(clause: &str) -> String {
    let mut characters = clause.chars();
    let first = characters.next().map(|first| first.to_uppercase().to_string()).unwrap_or_default();
    first + characters.as_str() + if clause.ends_with(['.', '?']) { "" } else { "." }
}

pub fn time(at: &str) -> String {
    at.replacen('T', " ", 1).replacen('Z', " UTC", 1)
}

/// Enough of a command to know it again, and whether there is more.
pub fn gist(command: &str, chars: usize) -> (String, bool) {
    let first = format!("{:.chars$}", command.trim().lines().next().unwrap_or_default());
    let is_cut = first.len() < command.trim().len();
    (first, is_cut)
}
