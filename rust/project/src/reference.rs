//! A reference file, which counts only while it is the very file that was confirmed.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use heartwood_visibility::MadeKind;
use serde::{Deserialize, Serialize};

/// A file of a dataset that the researcher has said is public.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    /// Below the dataset's folder.
    pub file: PathBuf,
    stamp: MadeKind,
}

impl Reference {
    pub fn new(file: PathBuf, metadata: &Metadata) -> Self {
        Self { file, stamp: MadeKind::of(metadata) }
    }

    /// Whether the dataset at `real` has the very file that was confirmed, with no link on the way.
    pub fn holds(&self, real: &Path) -> bool {
        let path = real.join(&self.file);
        path.canonicalize().is_ok_and(|found| found == path && found.starts_with(real))
            && path.metadata().is_ok_and(|now| now.is_file() && MadeKind::of(&now) == self.stamp)
    }
}
