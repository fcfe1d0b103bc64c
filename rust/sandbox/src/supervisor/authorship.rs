//! Which of the project's files are the action's own.
//!
//! Every change that the action makes passes through the supervisor, and none that the researcher
//! makes meanwhile does. A file is noted as it is when the action has closed it, so a later
//! save no longer matches the note. [`OpenFiles`] tells of one that comes before that.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use heartwood_protocol::STATE_DIR;
use heartwood_visibility::{Declared, Ground, HeldFile, MadeKind, Subject, Visibility, is_marker};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::Result;
use super::changes::Changes;
use super::open_files::{Closed, OpenFiles};
use super::resolve::{Object, Resolver};
use crate::journal::{Stamp, Writer};
use crate::{Footprint, Job, Policy, Program};

/// Other actions learn of a file this soon, or as soon as this one rests.
const SAVE_EVERY: Duration = Duration::from_secs(1);
/// Reading more than this for digests would hold the action up.
const DIGESTED_BYTES: u64 = 256 << 20;
const MOST_READ: usize = 100_000;

pub(super) struct Authorship<'a> {
    visibility: &'a Visibility,
    policy: &'a Policy,
    lent: Option<&'a Path>,
    /// Heartwood's own editor writes only what the model typed.
    is_editor: bool,
    open: OpenFiles,
    has_read: bool,
    changes: Changes<'a>,
    footprint: Footprint,
    undigested: HashSet<OsString>,
    digest_room: u64,
    saved_at: Instant,
}

/// A file as it was just before the action changed it.
pub(super) struct Before {
    pub path: PathBuf,
    /// What is there has to be noted, since its place does not make it visible.
    is_noted: bool,
    is_derived: bool,
    is_invented: bool,
}

impl<'a> Authorship<'a> {
    pub(super) fn new(job: &'a Job, visibility: &'a Visibility, journal: Option<Writer>) -> Self {
        let is_editor = matches!(job.program, Program::Builtin);
        Self {
            visibility,
            policy: &job.policy,
            lent: job.policy.lent.as_deref().filter(|_| is_editor),
            is_editor,
            open: OpenFiles::default(),
            has_read: false,
            changes: Changes::new(&visibility.rules.root, job.journal.as_ref().zip(journal)),
            footprint: Footprint::default(),
            undigested: HashSet::new(),
            digest_room: DIGESTED_BYTES,
            saved_at: Instant::now(),
        }
    }

    /// What tells of a file's closing, unless that can wait for the next call or rest. Being woken
    /// by it moves the supervisor to another processor, which slows the next call too.
    pub(super) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.open.descriptor().filter(|_| !self.has_unsaved() || self.open.is_urgent())
    }

    pub(super) fn is_being_written(&self, file: &Metadata) -> bool {
        self.open.is_being_written(file)
    }

    fn ground(&self, file: &Subject) -> Ground {
        match self.open.is_being_written(file.metadata) || self.lent == Some(file.path) {
            true => Ground::Made,
            false => self.visibility.ground(file),
        }
    }

    /// Refuses a held file. One that programs look for unasked, such as `.RData`, seems absent.
    pub(super) fn admit(&mut self, file: &Subject, writes: bool) -> Result<Ground> {
        let ground = self.ground(file);
        match ground.is_held() {
            false if self.is_later_code(file) => Err(Errno::STALE),
            false => Ok(ground),
            true if self.is_incidental(file.path) => {
                Err(if writes { Errno::ACCESS } else { Errno::NOENT })
            }
            true => {
                self.footprint.has_met_held = true;
                Err(Errno::ACCESS)
            }
        }
    }

    /// The original of a file in a run's copy, which a full path leads to, and which has been edited since.
    fn is_later_code(&self, &Subject { path, metadata, .. }: &Subject) -> bool {
        self.policy.code_as_of.as_ref().is_some_and(|(project, then)| {
            let is_own = |inside: &Path| {
                !inside.starts_with(STATE_DIR) && !inside.iter().any(|it| it == "site-packages")
            };
            Stamp::of(metadata).is_some_and(|now| now.changed > *then)
                && (Visibility::has_known_name(path) || path.extension().is_none())
                && path.strip_prefix(project).is_ok_and(is_own)
        })
    }

    pub(super) fn is_incidental(&self, path: &Path) -> bool {
        path.strip_prefix(&self.visibility.rules.root).is_ok_and(HeldFile::is_incidental)
    }

    /// Whether `stat` may tell its size and times.
    pub(super) fn shows_size(&self, file: &Subject) -> bool {
        self.open.is_being_written(file.metadata) || self.visibility.shows_name(file)
    }

    /// Call it before the action changes what is at `path`, which is `now`, or puts something there.
    pub(super) fn before(&mut self, path: PathBuf, now: Option<Metadata>) -> Result<Before> {
        if !path.starts_with(&self.visibility.rules.root) {
            return Ok(Before {
                path,
                is_noted: false,
                is_derived: true,
                is_invented: self.footprint.has_read_invented,
            });
        }
        let made = self.visibility.made(&path);
        self.changes.before(&path, now.as_ref())?;
        let is_own = |now: &Metadata| {
            self.open.is_being_written(now)
                || made.as_ref().is_some_and(|made| made.thing == MadeKind::of(now))
        };
        let others = now.filter(|now| !now.is_dir() && !is_own(now));
        let is_noted = self.visibility.by_place(&path) != Some(Ground::Environment);
        let is_derived = made.as_ref().is_some_and(|made| made.is_derived)
            || !self.is_editor && others.is_some_and(|others| others.len() > 0);
        // No other action may take it for the researcher's, even for a moment or after a crash.
        if is_noted && is_marker(&path) && made.is_none() {
            self.visibility.note(&path, MadeKind::Unsettled, false);
            self.visibility.save().map_err(|_| Errno::IO)?;
        }
        Ok(Before {
            path,
            is_noted,
            is_derived,
            is_invented: made.is_some_and(|made| made.is_invented),
        })
    }

    /// Call it before the bytes of this file, which is at `path`, can change or go.
    pub(super) fn keep(&mut self, path: &Path, object: &Object) -> Result<()> {
        self.changes.keep(path, object, || self.open.peek(object))
    }

    /// The action has made or changed what is at that place, and `source` is where it came from.
    pub(super) fn changed(&mut self, place: &Before, source: Option<&Before>, now: &Metadata) {
        self.changes.put(&place.path, now);
        if !place.is_noted {
            return;
        }
        let is_derived = place.is_derived || source.is_some_and(|source| source.is_derived);
        let thing = match self.open.is_being_written(now) {
            true => MadeKind::Unsettled,
            false => MadeKind::of(now),
        };
        self.visibility.note(&place.path, thing, is_derived);
        // A notebook keeps its outputs when a cell is edited.
        let keeps_outputs =
            self.is_editor && place.is_invented && place.path.extension() == Some("ipynb".as_ref());
        self.visibility
            .note_invented(&place.path, source.unwrap_or(place).is_invented || keeps_outputs);
        self.undigested.insert(place.path.clone().into());
    }

    /// Call it before the action sets the times, the mode or the owner of the file at `path`.
    pub(super) fn touching(&mut self, path: &Path, now: &Metadata) -> Result<()> {
        if now.nlink() > 0 { self.changes.before(path, Some(now)) } else { Ok(()) }
    }

    /// Only its times or its mode have changed, which makes nobody else's file the action's.
    pub(super) fn touched(&mut self, path: &Path, then: &Metadata, now: &Metadata) {
        let made = self.visibility.made(path).filter(|made| made.thing == MadeKind::of(then));
        if let Some(made) = made.filter(|made| made.generation == self.visibility.rules.generation)
        {
            self.visibility.note(path, MadeKind::of(now), made.is_derived);
            self.undigested.insert(path.into());
        }
        self.changes.touched(then, now);
    }

    /// Call it before the name goes.
    pub(super) fn leaving(&mut self, path: &Path) -> Result<()> {
        if path.symlink_metadata().is_ok_and(|file| !file.is_dir() && file.nlink() > 1) {
            // The other names' stamps are about to change, so they have to be known by their bytes.
            self.save();
        }
        self.visibility.note_leaving(path).map_err(|_| Errno::IO)
    }

    pub(super) fn removed(&mut self, path: &Path) {
        self.changes.removed(path);
    }

    /// The action reads the file, or gives its bytes another name.
    pub(super) fn using(&mut self, path: &Path, file: &Metadata, ground: Ground) {
        let is_input = !matches!(
            ground,
            Ground::Environment | Ground::Elsewhere | Ground::Declared(Declared::Controlled)
        );
        let is_wanted = is_input && file.is_file() && self.footprint.read.len() < MOST_READ;
        if let Some(stamp) =
            Stamp::of(file).filter(|_| is_wanted && !self.changes.is_filled(path, file))
        {
            let name = path.strip_prefix(&self.visibility.rules.root).unwrap_or(path);
            let name = name.to_string_lossy().into_owned();
            self.footprint.read.entry(name).or_insert((stamp.size, stamp.modified));
        }
    }

    /// The action has been given a descriptor for reading alone.
    pub(super) fn opened(
        &mut self,
        path: &Path,
        then: &Metadata,
        ground: Ground,
        object: &Object,
    ) -> Result<()> {
        let is_covered = self.visibility.covers(path);
        self.has_read |= !self.is_editor
            && (is_covered && ground != Ground::Environment
                || path.starts_with(&self.policy.scratch));
        let dataset = self.policy.stand_in_of(path);
        self.footprint.datasets.extend(dataset.map(str::to_owned));
        self.footprint.has_read_invented |= dataset.is_some()
            && !self.policy.public.iter().any(|file| file == path)
            || is_covered
                && ground != Ground::Environment
                && self.visibility.is_invented(&Subject {
                    path,
                    via: object.path().as_ref(),
                    metadata: then,
                });
        if !is_covered || ground == Ground::Environment {
            return Ok(());
        }
        self.using(path, then, ground);
        // A save in place would put what is held behind this descriptor.
        let may_turn_held = matches!(ground, Ground::Made | Ground::Notebook);
        if may_turn_held && self.visibility.is_guarding() || self.open.has(then) {
            self.open.add(object, then, OFlags::RDONLY);
            let is_same = |now: Metadata| MadeKind::of(&now) == MadeKind::of(then);
            if !self.open.is_being_written(then) && !object.metadata().is_ok_and(is_same) {
                return Err(Errno::AGAIN);
            }
        }
        Ok(())
    }

    /// The action has been given a descriptor for writing.
    pub(super) fn opened_to_write(&mut self, mut place: Before, object: &Object, flags: OFlags) {
        let Ok(now) = object.metadata() else { return };
        place.is_derived &= now.len() > 0;
        place.is_invented &= now.len() > 0;
        self.has_read |= flags.contains(OFlags::RDWR) && place.is_derived;
        let is_watched = place.is_noted && self.open.add(object, &now, flags);
        self.changes.opened(&now, is_watched);
        // Unwatched, it cannot be told from a file that the researcher saves.
        self.changed(&Before { is_noted: is_watched, ..place }, None, &now);
    }

    /// Takes in what has been closed. False if a held file was saved behind one of its descriptors.
    pub(super) fn settle(&mut self, resolver: &Resolver, is_over: bool) -> bool {
        let mut is_sound = true;
        for (object, closed) in self.open.take_closed(is_over) {
            let Ok(path) = resolver.location(&object.handle) else { continue };
            match closed {
                Closed::Written(now) if now.nlink() > 0 => {
                    self.changes.closed(&now);
                    let made = self.visibility.made(&path).unwrap_or_default();
                    let is_derived = made.is_derived || self.has_read;
                    let is_invented =
                        made.is_invented || self.footprint.has_read_invented && !self.is_editor;
                    self.changed(
                        &Before { path, is_noted: true, is_derived, is_invented },
                        None,
                        &now,
                    );
                }
                Closed::Written(_) => {}
                Closed::Overwritten { was_readable } => {
                    object.metadata().iter().for_each(|now| self.changes.overwritten(now));
                    is_sound &= !(was_readable && self.visibility.ground_at(&path).is_held());
                }
            }
        }
        if is_sound && self.saved_at.elapsed() > SAVE_EVERY {
            self.save();
        }
        is_sound
    }

    pub(super) fn has_unsaved(&self) -> bool {
        !self.undigested.is_empty()
    }

    pub(super) fn save(&mut self) {
        self.saved_at = Instant::now();
        let undigested = std::mem::take(&mut self.undigested);
        // The draft of a notebook that was lent holds its outputs.
        if self.lent.is_some() {
            return;
        }
        for path in undigested.iter().map(Path::new) {
            let Ok(metadata) = &path.symlink_metadata() else { continue };
            if let Some(room) = self.digest_room.checked_sub(metadata.len()) {
                self.digest_room = room;
                self.visibility.note_bytes(&Subject { path, via: path, metadata });
            }
        }
        // What could not be noted is held.
        let _ = self.visibility.save();
    }

    /// Call it once the action's processes have gone, and it has been settled.
    pub(super) fn finish(&mut self) -> Footprint {
        self.save();
        let (changed, spared) = (self.changes.finish(), std::mem::take(&mut self.changes.spared));
        Footprint { changed, spared, ..std::mem::take(&mut self.footprint) }
    }
}
