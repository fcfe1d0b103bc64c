//! Unified diff hunks, without file headers.

use std::time::Duration;

use heartwood_project::Text;
use similar::{ChangeTag, TextDiff};

const MAX_DIFF_BYTES: usize = 1 << 20;

/// `None` if either side is not text, or if showing what was there before would take over 1 MiB.
pub fn file_diff(before: &[u8], after: &[u8]) -> Option<String> {
    let diff = text_diff(&Text::decode(before)?.content, &Text::decode(after)?.content);
    (before.is_empty() || diff.len() <= MAX_DIFF_BYTES).then_some(diff)
}

/// Lines end at `\n` alone. A bare carriage return stays inside its line, where it is made visible.
pub fn text_diff(before: &str, after: &str) -> String {
    let [before, after] =
        [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&before, &after);
    let mut text = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        text += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            text += &format!("{}{}\n", change.tag(), change.value().trim_end_matches('\n'));
            if !change.value().ends_with('\n')
                && change.tag() != ChangeTag::Equal
                && !before.is_empty()
            {
                text += "\\ No newline at end of file\n";
            }
        }
    }
    text
}
