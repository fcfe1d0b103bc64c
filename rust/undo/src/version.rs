//! A file, folder or link as it was at one moment.

use heartwood_protocol::Digest;
pub(crate) use heartwood_sandbox::journal::{Kind, Stamp};
use serde::{Deserialize, Serialize};

/// Relative to the project, in bytes. In this order a folder comes before what is in it.
pub(crate) type Name = Vec<u8>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub stamp: Stamp,
    pub copy: Copied,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Copied {
    As(Digest),
    /// A folder, or too large for now.
    No,
    /// Unreadable, or holds a key.
    Never,
}

impl Version {
    pub(crate) fn uncopied(stamp: Stamp) -> Self {
        Self { stamp, copy: Copied::No }
    }

    pub(crate) fn digest(&self) -> Option<&Digest> {
        if let Copied::As(digest) = &self.copy { Some(digest) } else { None }
    }

    pub(crate) fn is_restorable(&self) -> bool {
        if self.is(Kind::Folder) { !self.stamp.is_partial } else { self.digest().is_some() }
    }

    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.stamp.kind == kind
    }

    /// A file keeps this when it is renamed, so it needs no copy to come back. A folder has none, and nor
    /// has one whose bytes are lost.
    pub(crate) fn identity(&self) -> Option<(u64, u64, i64)> {
        let Stamp { inode, size, modified, .. } = self.stamp;
        (inode != 0).then_some((inode, size, modified))
    }
}

/// Whether two moments show the same thing. A file that was rewritten as it was has not changed.
pub(crate) fn same(a: Option<&Version>, b: Option<&Version>) -> bool {
    let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
    (a.stamp.kind, a.stamp.mode) == (b.stamp.kind, b.stamp.mode)
        && match a.digest().zip(b.digest()) {
            Some((first, second)) => first == second,
            None => (a.identity(), a.stamp.changed) == (b.identity(), b.stamp.changed),
        }
}

pub(crate) fn shown(name: &[u8], kind: Kind) -> String {
    String::from_utf8_lossy(name).into_owned() + if kind == Kind::Folder { "/" } else { "" }
}
