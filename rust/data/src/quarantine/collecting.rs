//! Taking what a run wrote into quarantine, each file under its own path. What cannot be taken is named.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use heartwood_project::Space;
use heartwood_project::private::{copy_private, ensure_folder};
use heartwood_protocol::data::{LeftOut, Output, Run};
use heartwood_protocol::{Digest, Result};
use walkdir::{DirEntry, WalkDir};

use super::names::{numbered, plain_path};
use crate::digest::digest;

/// Enough for the results of a genome-wide study, by chromosome and by trait.
pub(super) const MAX_OUTPUTS: usize = 5000;
const MAX_RUN_BYTES: u64 = 20 << 30;
const NAMED_LEFT_OUT: usize = 100;

pub(super) struct Collector<'a> {
    run: &'a mut Run,
    folder: &'a Path,
    bytes: u64,
    /// The name of each output, by its digest.
    kept: HashMap<Digest, String>,
    /// In lower case, as some file systems compare them.
    files: HashSet<String>,
    folders: HashSet<String>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(run: &'a mut Run, folder: &'a Path) -> Self {
        Self {
            run,
            folder,
            bytes: 0,
            kept: HashMap::new(),
            files: HashSet::new(),
            folders: HashSet::new(),
        }
    }

    /// Small files go first, so that one that is too large costs no other its place.
    pub(super) fn take_all(&mut self, written: &Path) -> Result<()> {
        let name =
            |path: &Path| plain_path(&path.strip_prefix(written).unwrap_or(path).to_string_lossy());
        let mut entries = Vec::new();
        for entry in WalkDir::new(written).follow_root_links(false).min_depth(1).sort_by_file_name()
        {
            match entry {
                Ok(entry) => entries.extend((!entry.file_type().is_dir()).then_some(entry)),
                Err(error) => {
                    self.leave_out(name(error.path().unwrap_or(written)), "it cannot be read")
                }
            }
        }
        let size = |entry: &DirEntry| entry.metadata().map_or(0, |file| file.len());
        if entries.iter().map(size).fold(0, u64::saturating_add) > self.room() {
            entries.sort_by_cached_key(size);
        }
        for entry in entries {
            let (name, bytes) = (name(entry.path()), size(&entry));
            let why = match () {
                () if !entry.file_type().is_file() => "it is a link, or no ordinary file",
                () if bytes == 0 => "it is empty",
                () if self.run.outputs.len() >= MAX_OUTPUTS => "a run keeps 5,000 files",
                () if bytes > MAX_RUN_BYTES.saturating_sub(self.bytes) => "a run keeps 20 GiB",
                () if bytes > self.room() => "the project's disk has no room for it",
                () => match digest(entry.path()).zip(File::open(entry.path()).ok()) {
                    None => "it cannot be read",
                    // A digest names one output.
                    Some((sha256, _)) if let Some(same) = self.kept.get(&sha256) => {
                        &format!("it is the same as {same}")
                    }
                    Some((sha256, file)) => {
                        self.keep(&name, sha256, file.take(bytes))?;
                        continue;
                    }
                },
            };
            self.leave_out(name, why);
        }
        Ok(())
    }

    pub(super) fn take_text(&mut self, name: &str, text: &[u8]) -> Result<()> {
        let sha256 = Digest::of(text);
        if text.is_empty() || self.kept.contains_key(&sha256) {
            Ok(())
        } else {
            self.keep(name, sha256, text)
        }
    }

    fn room(&self) -> u64 {
        Space::at(self.folder).spare.min(MAX_RUN_BYTES.saturating_sub(self.bytes))
    }

    fn leave_out(&mut self, name: String, why: &str) {
        self.run.left_out += 1;
        if self.run.left_out_files.len() < NAMED_LEFT_OUT {
            self.run.left_out_files.push(LeftOut { name, why: why.to_owned() });
        }
    }

    fn keep(&mut self, name: &str, sha256: Digest, content: impl Read) -> Result<()> {
        let above = |name: &str| {
            Vec::from_iter(name.match_indices('/').map(|(at, _)| name[..at].to_lowercase()))
        };
        // Two names can become one when they are made plain, and one of the two can be a folder's.
        let is_blocked = above(name).iter().any(|folder| self.files.contains(folder));
        let is_free = |name: &String| {
            !self.files.contains(&name.to_lowercase())
                && !self.folders.contains(&name.to_lowercase())
        };
        let wanted = if is_blocked { plain_path(&name.replace('/', "_")) } else { name.to_owned() };
        let name = numbered(&wanted).find(is_free).unwrap_or_default();
        let file = self.folder.join(&name);
        file.parent().map(ensure_folder).transpose()?;
        let bytes = copy_private(&file, content)?;
        self.bytes += bytes;
        self.folders.extend(above(&name));
        self.files.insert(name.to_lowercase());
        self.kept.insert(sha256.clone(), name.clone());
        self.run.outputs.push(Output { name, bytes, sha256 });
        Ok(())
    }
}
