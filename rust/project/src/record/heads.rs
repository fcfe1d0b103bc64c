//! How far each chain has come, noted outside the project.
//!
//! A chain with its end cut off is still a valid chain, so only something kept elsewhere can show
//! the loss. The notes lie in the user's state folder, which no action can reach. They stop neither
//! the user nor root: that takes a checkpoint.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use heartwood_audit::{Chain, has_hash};
use heartwood_protocol::evidence::{Loss, PROJECT_CHAIN, chain_title};
use heartwood_protocol::{Code, Diagnostic, Digest, Result, SessionId, random_hex, wire};
use serde::{Deserialize, Serialize};

use crate::config::past::{HEAD, note_file, own_folder, set_aside};
use crate::config::state;
use crate::disk::private::{ensure_folder, read_versioned, storage, write_private};
use crate::record::{journal, records};
use crate::{Project, Store};

const ORIGIN: &str = "origin.json";

/// A note fills one sector, so that it is overwritten whole or not at all, and on a full disk too.
const NOTE_BYTES: usize = 512;

/// The notes that speak for a project.
pub(crate) enum Heads {
    Own(PathBuf),
    /// Those of `from`, where the project no longer is.
    Moved {
        folder: PathBuf,
        from: String,
    },
    /// None: those of the original go on without this copy.
    Copy {
        of: String,
    },
    Absent,
}

/// Whose notes a folder holds.
#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    version: u32,
    root: String,
    state_id: Option<String>,
    /// The state folder's inode and time of birth, which a rename keeps and a copy does not.
    folder: Option<(u64, Option<u64>)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    version: u32,
    pub records: u64,
    pub head: Option<Digest>,
    at: String,
    database: Option<Stamp>,
}

/// Tells a file that was edited from one that was put in its place.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    born_ns: Option<u64>,
    modified: (i64, i64),
}

/// The writing end of one chain's note.
pub(crate) struct HeadWriter(File);

impl Heads {
    pub(crate) fn of(project: &Project) -> Result<Self> {
        let Some(own) = own_folder(project) else { return Ok(Self::Absent) };
        let (here, noted) = (Origin::of(project)?, Origin::read(&own)?);
        if noted.as_ref() == Some(&here) {
            return Ok(Self::Own(own));
        }
        let folders = fs::read_dir(own.with_file_name("")).into_iter().flatten().flatten();
        let mut kin: Vec<_> = folders
            .filter_map(|entry| Some((entry.path(), Origin::read(&entry.path()).ok()??)))
            .filter(|(_, origin)| here.state_id.is_some() && origin.state_id == here.state_id)
            .collect();
        kin.sort_by_cached_key(|(folder, _)| {
            Stamp::of(&note_file(folder, PROJECT_CHAIN)).map(|it| it.modified)
        });
        let moved = |(folder, origin): &(PathBuf, Origin)| Self::Moved {
            folder: folder.clone(),
            from: origin.root.clone(),
        };
        let is_still_there =
            |(_, origin): &&(PathBuf, Origin)| project.has_twin_at(&origin.root).unwrap_or(false);
        Ok(if let Some(same) = kin.iter().rfind(|(_, origin)| origin.folder == here.folder) {
            moved(same)
        } else if noted.is_some() {
            // A backup, or another project's state, has taken the place of the one that was noted.
            Self::Own(own)
        } else if let Some((_, original)) = kin.iter().find(is_still_there) {
            Self::Copy { of: original.root.clone() }
        } else {
            kin.last().map_or(Self::Absent, moved)
        })
    }

    /// Makes the notes this project's own, and returns their folder. Notes that may be another
    /// folder's are copied, so that it still finds them wherever it turns up.
    fn adopt(project: &Project) -> Result<PathBuf> {
        let own = own_folder(project).ok_or_else(crate::config::trust::no_home)?;
        let here = Origin::of(project)?;
        if Origin::read(&own)?.as_ref() == Some(&here) {
            return Ok(own);
        }
        let heads = Self::of(project)?;
        let draft = own.with_file_name(random_hex(16));
        ensure_folder(&draft)?;
        for id in heads.sessions().iter().map(SessionId::as_str).chain([PROJECT_CHAIN]) {
            let earlier =
                heads.folder().map(|folder| note_file(folder, id)).filter(|file| file.exists());
            if let Some(file) = earlier {
                write_private(
                    &note_file(&draft, id),
                    &fs::read(&file).map_err(storage("read", &file))?,
                )?;
            }
        }
        // Sessions that came with the folder are noted as they are now.
        for id in records::sessions(project)? {
            let (store, file) = (Store::session(project, &id)?, note_file(&draft, id.as_str()));
            if let (false, Ok(Some(end))) = (file.exists(), store.end()) {
                write_private(&file, &Note::sector(&end, store.file()))?;
            }
        }
        write_private(&draft.join(ORIGIN), &wire::line(&here))?;
        if let Some(folder) = heads.folder()
            && Origin::read(folder)?.is_some_and(|origin| origin.folder == here.folder)
        {
            fs::remove_dir_all(folder).map_err(storage("remove", folder))?;
        }
        set_aside(project)?;
        fs::rename(&draft, &own).map(|()| own).map_err(storage("move", &draft))
    }

    pub(crate) fn forget(project: &Project, id: &SessionId) -> Result<()> {
        let file = note_file(&Self::adopt(project)?, id.as_str());
        match fs::remove_file(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(storage("remove", &file)),
        }
    }

    pub(crate) fn note(&self, id: &SessionId) -> Result<Option<Note>> {
        let Some(folder) = self.folder() else { return Ok(None) };
        let read = || read_versioned::<Note>(&note_file(folder, id.as_str()));
        // The service may be overwriting it, which a reader can see half done.
        let mut note = read()?;
        loop {
            match read()? {
                again if again == note => return Ok(note.filter(|note| note.records > 0)),
                again => note = again,
            }
        }
    }

    /// The sessions that have a note.
    pub(crate) fn sessions(&self) -> Vec<SessionId> {
        let files = self.folder().and_then(|folder| fs::read_dir(folder).ok());
        let ids = files.into_iter().flatten().flatten().filter_map(|file| {
            file.file_name().to_str()?.strip_suffix(HEAD)?.parse::<SessionId>().ok()
        });
        let is_noted = |id: &SessionId| !matches!(self.note(id), Ok(None));
        ids.filter(|id| id.as_str() != PROJECT_CHAIN && is_noted(id)).collect()
    }

    /// A sentence for whoever verifies, if the project is not where it was.
    pub(crate) fn whereabouts(&self, project: &Project) -> Option<String> {
        match self {
            Self::Moved { from, .. } if Path::new(from) == project.root() => None,
            Self::Moved { from, .. } => Some(format!("This project was moved here from {from}.")),
            Self::Copy { of } => {
                Some(format!("This is a copy of {of}, which may have gone on since."))
            }
            Self::Own(_) | Self::Absent => None,
        }
    }

    fn folder(&self) -> Option<&Path> {
        match self {
            Self::Own(folder) | Self::Moved { folder, .. } => Some(folder),
            Self::Copy { .. } | Self::Absent => None,
        }
    }
}

impl Note {
    pub(crate) fn is_of(&self, record: &[u8]) -> bool {
        self.head.as_ref().is_some_and(|head| has_hash(record, head))
    }

    /// Words the failure of a chain of `found` records, kept in `database`, to pass through this note.
    pub(crate) fn loss(&self, id: &SessionId, found: u64, database: &Path) -> Loss {
        let Self { records, at, .. } = self;
        let what = match records.checked_sub(found) {
            _ if found == 0 => format!("is missing, and had {records} entries at {at}"),
            Some(1..) => {
                format!("has lost its end from entry {found} on: it had {records} entries at {at}")
            }
            _ => format!("is not the one that had {records} entries at {at}"),
        };
        let cause = match (Stamp::of(database), self.database) {
            (None, _) => "; it was removed without Heartwood, or is newer than a restored backup",
            (Some(now), Some(then)) if now.modified < then.modified => {
                "; its file is older than that, as when a backup is restored"
            }
            (Some(now), Some(then)) if (now.inode, now.born_ns) != (then.inode, then.born_ns) => {
                "; its file was replaced, as when a backup is restored"
            }
            _ => "; its file was changed in place, by an edit or by a copy written over it",
        };
        Loss {
            id: id.clone(),
            noted_records: *records,
            noted_head: self.head.clone(),
            found_records: found,
            message: format!("the record of {} {what}{cause}", chain_title(id.as_str())),
        }
    }

    fn sector(chain: &Chain, database: &Path) -> Vec<u8> {
        let mut sector = wire::line(&Self {
            version: 1,
            records: chain.length(),
            head: chain.head().cloned(),
            at: journal::now(),
            database: Stamp::of(database),
        });
        sector.resize(NOTE_BYTES, b' ');
        sector
    }
}

pub(crate) fn lost(loss: &Loss) -> Diagnostic {
    Code::EntriesLost.says(
        &loss.message,
        "put the newer record back if you have it; if not, or if you restored a backup, run \
         `heartwood audit accept-loss`, which records the loss and lets work go on",
    )
}

impl HeadWriter {
    /// `chain` is verified, and stored in `database`.
    pub(crate) fn open(project: &Project, chain: &Chain, database: &Path) -> Result<Self> {
        let file = note_file(&Heads::adopt(project)?, chain.id().as_str());
        if !file.exists() {
            write_private(&file, &Note::sector(chain, database))?;
        }
        File::options().write(true).open(&file).map(Self).map_err(storage("write", &file))
    }

    /// Follows a commit, and is not synced: a note that lags behind its chain shows less, but is
    /// never wrong. For the same reason a failure here undoes nothing.
    pub(crate) fn note(&self, chain: &Chain, database: &Path) {
        let _ = self.0.write_all_at(&Note::sector(chain, database), 0);
    }
}

impl Origin {
    fn of(project: &Project) -> Result<Self> {
        Ok(Self {
            version: 1,
            root: project.root().to_string_lossy().into_owned(),
            state_id: state::state_id(project.state())?,
            folder: Stamp::of(project.state()).map(|stamp| (stamp.inode, stamp.born_ns)),
        })
    }

    fn read(folder: &Path) -> Result<Option<Self>> {
        read_versioned(&folder.join(ORIGIN))
    }
}

impl Stamp {
    fn of(file: &Path) -> Option<Self> {
        let found = file.metadata().ok()?;
        let born = found.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        Some(Self {
            inode: found.ino(),
            born_ns: born.and_then(|born| born.as_nanos().try_into().ok()),
            modified: (found.mtime(), found.mtime_nsec()),
        })
    }
}
