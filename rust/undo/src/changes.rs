//! Stored changes, as they are listed.

use heartwood_markup::{is_rendered, remote_addresses};
use heartwood_protocol::provenance::Fingerprint;
use heartwood_protocol::{Change, ChangeKind, Result, SessionId};

use crate::store::Recorded;
use crate::tracker::failure;
use crate::version::{Kind, Version, same, shown};
use crate::{Tracker, file_diff, runs_later};

/// How much diff is made for a list of changes. One file's can always be had by name.
const LISTED_DIFF_BYTES: usize = 64 << 10;
/// The largest file that is compared for such a list, and when it is named.
const COMPARED_BYTES: (u64, u64) = (1 << 20, 32 << 20);

/// What an action did to the project.
#[derive(Default)]
pub struct Changed {
    pub changes: Vec<Change>,
    /// What the files that it changed or removed had held, where there is a copy of that.
    pub replaced: Vec<Fingerprint>,
}

impl Tracker {
    /// The session's changes that can still be undone, to all files or to one, with diffs.
    pub fn changes(&self, session: &SessionId, path: Option<&str>) -> Result<Vec<Change>> {
        let (mut room, largest) = match path {
            Some(_) => (usize::MAX, COMPARED_BYTES.1),
            None => (LISTED_DIFF_BYTES, COMPARED_BYTES.0),
        };
        let mut changes = Vec::new();
        for recorded in self.store.changes(session, None).map_err(failure(&self.file))? {
            let is_wanted =
                |change: &Change| path.is_none_or(|path| change.path.trim_end_matches('/') == path);
            let Some(mut change) = self.describe(&recorded).filter(is_wanted) else { continue };
            let bytes = |version: &Option<Version>| match version {
                None => Some(Vec::new()),
                // Reading and comparing large files would keep every action waiting.
                Some(version) if version.stamp.size > largest => None,
                Some(version) => self.store.bytes(version.digest().filter(|_| room > 0)?).ok(),
            };
            let diff = bytes(&recorded.old)
                .zip(bytes(&recorded.new))
                .and_then(|(old, new)| file_diff(&old, &new));
            let length = diff.as_ref().map_or(0, String::len);
            change.diff = diff.filter(|_| length <= room);
            room = room.saturating_sub(length.min(LISTED_DIFF_BYTES / 8));
            changes.push(change);
        }
        Ok(changes)
    }

    pub(crate) fn summarize(&self, recorded: &[Recorded]) -> Changed {
        Changed {
            changes: recorded.iter().filter_map(|recorded| self.describe(recorded)).collect(),
            replaced: recorded.iter().filter_map(replaced).collect(),
        }
    }

    /// `None` if the action put the file back as it was.
    fn describe(
        &self,
        Recorded { action, name, old, new, is_moved, .. }: &Recorded,
    ) -> Option<Change> {
        let (kind, version) = match (old, new) {
            _ if same(old.as_ref(), new.as_ref()) => return None,
            (None, Some(new)) => (ChangeKind::Made, new),
            (Some(_), Some(new)) => (ChangeKind::Changed, new),
            (old, None) => (ChangeKind::Removed, old.as_ref()?),
        };
        let path = shown(name, version.stamp.kind);
        let runs_later = kind != ChangeKind::Removed && runs_later(&path);
        let small = new.as_ref().filter(|new| new.stamp.size <= COMPARED_BYTES.1);
        let content = small.and_then(Version::digest).filter(|_| is_rendered(&path));
        let content = content.and_then(|digest| self.store.bytes(digest).ok());
        // One that is too large for a copy has not been looked at.
        let fetches = kind != ChangeKind::Removed
            && is_rendered(&path)
            && content.is_none_or(|bytes| !remote_addresses(&path, &bytes).is_empty());
        Some(Change {
            fetches,
            action: *action,
            kind,
            restorable: *is_moved || old.as_ref().is_none_or(Version::is_restorable),
            runs_later,
            path,
            diff: None,
        })
    }
}

fn replaced(Recorded { name, old, .. }: &Recorded) -> Option<Fingerprint> {
    let old = old.as_ref().filter(|old| old.stamp.kind == Kind::File)?;
    let (path, sha256) = (shown(name, Kind::File), Some(old.digest()?.clone()));
    Some(Fingerprint { path, bytes: old.stamp.size, modified: None, sha256 })
}
