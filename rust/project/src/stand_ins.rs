//! What of a dataset the model may read: the values that were kept in its stand-in, and its reference files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use heartwood_protocol::{Result, wire};
use serde::{Deserialize, Serialize};

use crate::disk::private::{read_versioned, write_private};
use crate::{Dataset, Project, Reference};

/// There can be many thousands, and the register is read at every step.
const KEPT_FILE: &str = "kept.json";

#[derive(Serialize, Deserialize)]
struct Kept {
    version: u32,
    values: BTreeSet<String>,
}

impl Dataset {
    pub fn keeps_values(&self) -> bool {
        self.kept_columns > 0 || !self.kept_levels.is_empty()
    }
}

impl Project {
    /// Has a dataset's stand-in, its dictionary and its indexes.
    pub fn dataset_folder(&self, id: &str) -> PathBuf {
        self.data_folder().join("sets").join(id)
    }

    /// The reference files that count, below the dataset's folder. One that has changed is held again.
    pub fn references<'a>(&self, dataset: &'a Dataset) -> Vec<&'a Path> {
        let is_ours = || self.confirmation().is_ok_and(|ours| ours == dataset.confirmation);
        let real = dataset.path().filter(|_| !dataset.references.is_empty() && is_ours());
        let holds = |it: &&Reference| real.is_some_and(|real| it.holds(&self.root().join(real)));
        dataset.references.iter().filter(holds).map(|it| it.file.as_path()).collect()
    }

    /// The real levels and labels in a dataset's stand-in.
    pub fn kept_values(&self, dataset: &Dataset) -> Result<BTreeSet<String>> {
        let kept = read_versioned::<Kept>(&self.dataset_folder(&dataset.id).join(KEPT_FILE))?;
        Ok(kept.map_or_else(|| dataset.kept_levels.iter().cloned().collect(), |kept| kept.values))
    }

    pub fn save_kept_values<'a>(
        &self,
        dataset: &Dataset,
        values: impl Iterator<Item = &'a String>,
    ) -> Result<()> {
        let kept = Kept { version: 1, values: values.cloned().collect() };
        write_private(&self.dataset_folder(&dataset.id).join(KEPT_FILE), &wire::line(&kept))
    }
}
