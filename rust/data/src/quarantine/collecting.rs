//! Taking what a run wrote into quarantine, each file under its own path. What cannot be taken is named.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use heartwood_project::private::{copy_private, ensure_folder, storage, sync_folder_of};
use heartwood_project::{Dataset, Project, write_private};
use heartwood_protocol::data::{KEEP_VARIABLE, LeftOut, Output, Run};
use heartwood_protocol::{Digest, Result};
use walkdir::WalkDir;

use super::names::{numbered, plain_path};
use super::{ERRORS, Left};
use crate::digest::digest;
use crate::kept;

/// Enough for the results of a genome-wide study, by chromosome and by trait.
pub(super) const MAX_OUTPUTS: usize = 5000;
pub(super) const MAX_RUN_BYTES: u64 = 20 << 30;
const NAMED_LEFT_OUT: usize = 100;
const NO_FILE: &str = "it is a link, or no ordinary file";
const UNREADABLE: &str = "it cannot be read";

pub(super) struct Collector<'a> {
    run: &'a mut Run,
    folder: &'a Path,
    room: u64,
    /// The name of each output, by its digest.
    kept: HashMap<Digest, String>,
    /// In lower case, as some file systems compare them.
    files: HashSet<String>,
    folders: HashSet<String>,
}

impl<'a> Collector<'a> {
    pub(super) fn new(run: &'a mut Run, folder: &'a Path, room: u64) -> Self {
        let (kept, files, folders) = Default::default();
        Self { run, folder, room, kept, files, folders }
    }

    pub(super) fn take(
        &mut self,
        Left { printed: [output, errors], folders }: &Left,
    ) -> Result<()> {
        self.take_files(folders)?;
        self.take_text("printed.txt", output)?;
        self.take_text(ERRORS, errors)
    }

    /// Past the quota, small files go first, so that one that is too large costs no other its place.
    fn take_files(&mut self, folders: &[PathBuf]) -> Result<()> {
        let mut files = Vec::new();
        for folder in folders {
            let name = |path: &Path| plain_path(&below(folder, path));
            for entry in
                WalkDir::new(folder).follow_root_links(false).min_depth(1).sort_by_file_name()
            {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                    Ok((file, _)) if file.is_dir() => {}
                    Ok((file, path)) if file.is_file() => {
                        files.push((file.len(), below(folder, &path), path))
                    }
                    Ok((_, path)) => self.leave_out(name(&path), NO_FILE),
                    Err(error) => self.leave_out(name(error.path().unwrap_or(folder)), UNREADABLE),
                }
            }
        }
        if files.iter().map(|(bytes, ..)| *bytes).fold(0, u64::saturating_add) > self.room {
            files.sort();
        }
        for (bytes, written, path) in files {
            let name = plain_path(&written);
            let why = match () {
                () if bytes == 0 => "it is empty",
                () if self.run.outputs.len() >= MAX_OUTPUTS => "a run keeps 5,000 files",
                () if bytes > self.room => "a run keeps 20 GiB",
                () => match digest(&path) {
                    None => UNREADABLE,
                    // A digest names one output.
                    Some(sha256) if let Some(same) = self.kept.get(&sha256) => {
                        &format!("it is the same as {same}")
                    }
                    Some(sha256) => {
                        self.keep(&name, sha256, bytes, |file| move_private(&path, file))?;
                        let renamed = self.run.outputs.last().filter(|it| {
                            it.name != written && self.run.cautions.len() < NAMED_LEFT_OUT
                        });
                        let caution =
                            renamed.map(|it| format!("{written:.200} is named {} here.", it.name));
                        self.run.cautions.extend(caution);
                        continue;
                    }
                },
            };
            self.leave_out(name, why);
        }
        Ok(())
    }

    /// Fills the datasets from their folders in `written`, unless the run failed.
    pub(super) fn take_datasets(
        &mut self,
        project: &Project,
        written: &Path,
        datasets: &[Dataset],
        has_succeeded: bool,
    ) {
        let name = |path: &Path| format!("${KEEP_VARIABLE}/{}", plain_path(&below(written, path)));
        for entry in fs::read_dir(written).into_iter().flatten().flatten() {
            if !datasets.iter().any(|dataset| entry.file_name() == *dataset.name) {
                self.leave_out(name(&entry.path()), "no rehearsal kept a dataset of that name");
            }
        }
        for dataset in datasets {
            let folder = written.join(&dataset.name);
            let filled = match folder.symlink_metadata() {
                _ if !has_succeeded => Err("the run did not succeed".to_owned()),
                Ok(it) if it.is_dir() => {
                    kept::fill(project, dataset, &folder).map_err(|it| it.message)
                }
                _ => Err("only the rehearsal made that folder".to_owned()),
            };
            match filled {
                Ok(others) => others.iter().for_each(|it| self.leave_out(name(it), NO_FILE)),
                Err(why) => self.leave_out(name(&folder), &why),
            }
        }
    }

    pub(super) fn take_text(&mut self, name: &str, text: &[u8]) -> Result<()> {
        let sha256 = Digest::of(text);
        if text.is_empty() || self.kept.contains_key(&sha256) {
            Ok(())
        } else {
            self.keep(name, sha256, text.len() as u64, |file| write_private(file, text))
        }
    }

    fn leave_out(&mut self, name: String, why: &str) {
        self.run.left_out += 1;
        if self.run.left_out_files.len() < NAMED_LEFT_OUT {
            self.run.left_out_files.push(LeftOut { name, why: why.to_owned() });
        }
    }

    fn keep(
        &mut self,
        name: &str,
        sha256: Digest,
        bytes: u64,
        put: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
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
        put(&file)?;
        self.room = self.room.saturating_sub(bytes);
        self.folders.extend(above(&name));
        self.files.insert(name.to_lowercase());
        self.kept.insert(sha256.clone(), name.clone());
        self.run.outputs.push(Output { name, bytes, sha256 });
        Ok(())
    }
}

fn below(folder: &Path, path: &Path) -> String {
    path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned()
}

/// A real run writes on the quarantine's own file system, so only a rehearsal's files are copied.
fn move_private(from: &Path, to: &Path) -> Result<()> {
    let file = File::open(from).map_err(storage("read", from))?;
    if fs::rename(from, to).is_err() {
        return copy_private(to, file).map(drop);
    }
    let private = file.set_permissions(Permissions::from_mode(0o600));
    private.and(file.sync_all()).and(sync_folder_of(to)).map_err(storage("write", to))
}
