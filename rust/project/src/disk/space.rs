//! How much room a disk has, and how much of that Heartwood may take for copies.

use std::path::Path;

/// The most that is held back, however large the disk.
const RESERVE_BYTES: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub free: u64,
    /// What is free beyond the reserve, which is left for the researcher's work and for the record.
    pub spare: u64,
}

impl Space {
    /// Of the disk on which `folder` is, or would be. It has no bound if the disk does not say.
    pub fn at(folder: &Path) -> Self {
        let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
        // Some network file systems report no size at all.
        let Some(disk) = disk.filter(|disk| disk.f_blocks > 0) else {
            return Self { free: u64::MAX, spare: u64::MAX };
        };
        let [free, size] =
            [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        Self { free, spare: free.saturating_sub(RESERVE_BYTES.min(size / 4)) }
    }
}
