//! Folders: which names an action finds in one, and what is held below one.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::{fs, io};

use heartwood_protocol::{STATE_DIR, is_in};

use crate::environment::MARKERS;
use crate::kinds::{self, Kind};
use crate::{Declared, FileState, Ground, MadeKind, Subject, Visibility};

/// How many entries are looked at for one that makes a folder's name worth listing.
const SEARCHED: usize = 1000;
/// How many a survey looks at, unless a rough one will do.
pub const SURVEYED: usize = 200_000;

#[derive(Debug, Default)]
pub struct Survey {
    /// Sorted.
    pub held: Vec<HeldFile>,
    /// The folders that have a file in or below them which the model may read.
    pub readable: BTreeSet<PathBuf>,
    /// There was too much to look at all of it, or some could not be read.
    pub is_partial: bool,
}

#[derive(Debug)]
pub struct HeldFile {
    /// A file, or a whole folder of a tool's history, such as `.git`.
    pub path: PathBuf,
    pub ground: Ground,
}

impl Visibility {
    /// Whether a listing of its folder names it. A name can be a participant's, so that of a folder
    /// with nothing visible in it is left out too, unless it is an ordinary word or a new folder at the top.
    pub fn is_listed(&self, path: &Path) -> bool {
        let mut folders = VecDeque::new();
        if self.is_shown(path, &mut folders)
            || !folders.is_empty() && kinds::is_ordinary_folder(path)
        {
            return true;
        }
        let (is_folder, mut room) = (!folders.is_empty(), SEARCHED);
        while let Some(folder) = folders.pop_front() {
            let Ok(entries) = fs::read_dir(folder) else { return false };
            for entry in entries.flatten() {
                // A `.gitkeep` makes nobody's folder the project's.
                let is_dotted = entry.file_name().as_encoded_bytes().starts_with(b".");
                if !is_dotted && self.is_shown(&entry.path(), &mut folders) {
                    return true;
                } else if room == 0 {
                    return false;
                }
                room -= 1;
            }
        }
        let is_numbered =
            path.file_name().is_some_and(|it| it.as_encoded_bytes().iter().any(u8::is_ascii_digit));
        let is_at_top = path.parent() == Some(&self.rules.root);
        is_folder && room == SEARCHED && is_at_top && !is_numbered && self.made(path).is_none()
    }

    /// A notebook's name is shown whatever its outputs, since its cells can be read. That also spares
    /// reading every notebook for a listing.
    pub fn shows_name(&self, file: &Subject) -> bool {
        let inside = file.path.strip_prefix(&self.rules.root);
        Kind::of(file.path) == Some(Kind::Notebook)
            && self.declaration(file.path).is_none()
            && inside.is_ok_and(|inside| !kinds::is_archived(inside))
            || !self.ground(file).is_held()
    }

    /// A folder that is not shown for its own sake is put in `folders`.
    fn is_shown(&self, path: &Path, folders: &mut VecDeque<PathBuf>) -> bool {
        let Ok(metadata) = path.symlink_metadata() else { return false };
        if !metadata.is_dir() {
            return self.shows_name(&Subject { path, via: path, metadata: &metadata });
        }
        let is_shown = self.by_place(path).is_some() || self.has_own_file(path);
        folders.extend((!is_shown).then(|| path.to_owned()));
        is_shown
    }

    /// Whether an action made the folder, or something in it.
    fn has_own_file(&self, folder: &Path) -> bool {
        let Some(key) = self.key(folder) else { return false };
        let (mut log, inside) = (self.log(), format!("{key}/"));
        let notes = log.current();
        let below = notes.range::<str, _>((Bound::Included(&*inside), Bound::Unbounded));
        let below = below.take_while(|(path, _)| path.starts_with(&inside)).map(|(_, made)| made);
        let mut all = notes.get(&key).into_iter().chain(below);
        all.any(|made| made.generation == self.rules.generation && made.thing != MadeKind::Withheld)
    }

    /// What is held in the project and its inputs.
    pub fn survey(&self, most_entries: usize) -> Survey {
        let areas = [&self.rules.root].into_iter().chain(&self.rules.inputs);
        if self.is_guarding() {
            self.survey_of(areas.cloned().collect(), most_entries)
        } else {
            Survey::default()
        }
    }

    /// What is held at and below these paths, and where there is something that is not.
    pub fn survey_of(&self, mut waiting: Vec<PathBuf>, most_entries: usize) -> Survey {
        let mut survey = Survey::default();
        let has_closed = |path: &Path| {
            let mut declared = self.rules.declared.iter();
            declared.any(|(inner, is)| *is == Declared::Closed && inner.starts_with(path))
        };
        for _ in 0..most_entries {
            let Some(path) = waiting.pop() else { break };
            let Ok(metadata) = path.symlink_metadata() else { continue };
            let name = Path::new(path.file_name().unwrap_or_default());
            let ground = match self.by_place(&path) {
                _ if name.to_string_lossy().starts_with(STATE_DIR) => continue,
                Some(ground) if !has_closed(&path) => ground,
                None if kinds::is_archived(name) && !self.has_own_file(&path) => Ground::Unknown,
                _ if metadata.is_dir() => {
                    match fs::read_dir(&path) {
                        Ok(entries) => waiting.extend(entries.flatten().map(|entry| entry.path())),
                        Err(_) => survey.is_partial = true,
                    }
                    continue;
                }
                _ => self.ground(&Subject { path: &path, via: &path, metadata: &metadata }),
            };
            match ground.state() {
                FileState::Held => survey.held.push(HeldFile { path, ground }),
                FileState::Controlled => {}
                _ if name.to_str().is_some_and(|name| is_in(".gitkeep .gitignore", name)) => {}
                FileState::Visible | FileState::Open => {
                    let above = path.ancestors().skip(usize::from(!metadata.is_dir()));
                    let new = above.take_while(|above| !survey.readable.contains(*above));
                    survey.readable.extend(Vec::from_iter(new.map(Path::to_owned)));
                }
            }
        }
        survey.is_partial |= !waiting.is_empty();
        survey.held.sort_by_cached_key(|file| order(&file.path));
        survey
    }

    /// Where no supervisor saw an action, takes whatever has come since `before` for its work.
    pub fn note_since(&self, before: &Survey) -> io::Result<()> {
        let was_held = |path: &Path| {
            before.held.binary_search_by_key(&order(path), |it| order(&it.path)).is_ok()
        };
        for HeldFile { path, .. } in before.held.iter().filter(|it| it.path.exists()) {
            if !self.ground_at(path).is_held() {
                // The action has planted a marker, or taken away the source of a report.
                let markers =
                    path.ancestors().flat_map(|above| MARKERS.map(|name| above.join(name)));
                markers
                    .filter(|marker| marker.exists())
                    .for_each(|marker| self.note(&marker, MadeKind::Unsettled, false));
                self.note(path, MadeKind::Withheld, false);
            }
        }
        for HeldFile { path, .. } in
            self.survey(SURVEYED).held.iter().filter(|it| !was_held(&it.path))
        {
            let Ok(metadata) = &path.symlink_metadata() else { continue };
            self.note(path, MadeKind::of(metadata), true);
            self.note_bytes(&Subject { path, via: path, metadata });
        }
        self.save()
    }
}

/// Sorts as paths do, with a folder's files together, and is much quicker to compare.
fn order(path: &Path) -> Vec<u8> {
    path.as_os_str()
        .as_encoded_bytes()
        .iter()
        .map(|byte| if *byte == b'/' { 0 } else { *byte })
        .collect()
}

impl Survey {
    /// The largest folder below `area` that holds `file` and nothing readable, or else the file.
    pub fn outermost<'a>(&self, file: &'a Path, area: &Path) -> &'a Path {
        let is_closed = |above: &&Path| *above != area && !self.readable.contains(*above);
        file.ancestors().take_while(is_closed).last().unwrap_or(file)
    }
}

impl HeldFile {
    /// It is a tool's history, cache or settings, which nobody needs to be asked about.
    pub fn is_incidental(path: &Path) -> bool {
        path.iter().any(|name| name.as_encoded_bytes().starts_with(b".") || name == "__pycache__")
    }
}
