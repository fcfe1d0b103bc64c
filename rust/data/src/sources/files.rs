//! The files that make up a dataset.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heartwood_protocol::{Code, Digest, Result};
use walkdir::WalkDir;

const MAX_ENTRIES: usize = 200_000;

pub(crate) struct Member {
    pub path: PathBuf,
    /// Below the dataset's folder, or the name of its one file.
    pub name: PathBuf,
    pub metadata: Metadata,
}

pub(super) struct Contents {
    pub members: Vec<Member>,
    /// Its folders and links.
    pub places: Vec<PathBuf>,
}

/// Every file at `root`, by name. Fails if one has a name outside it, which hiding `root` would miss.
pub(crate) fn members(root: &Path) -> Result<Vec<Member>> {
    contents(root).map(|contents| contents.members)
}

pub(super) fn contents(root: &Path) -> Result<Contents> {
    let unhidden = |what: String, hint: &str| {
        Code::DataUnhidden
            .says(format!("{} cannot be hidden from a model: {what}", root.display()), hint)
    };
    let unreadable = |error: &dyn std::fmt::Display| {
        unhidden(error.to_string(), "make all of it readable to you, then try again")
    };
    let base = if root.is_dir() { root } else { root.parent().unwrap_or(root) };
    let (mut members, mut places, mut names) = (Vec::new(), Vec::new(), HashMap::<_, u64>::new());
    for (count, entry) in WalkDir::new(root).sort_by_file_name().into_iter().enumerate() {
        let entry = entry.map_err(|error| unreadable(&error))?;
        if count == MAX_ENTRIES {
            return Err(unhidden(
                "it has over 200,000 files and folders".to_owned(),
                "declare the part that this project needs, and keep the rest outside the project",
            ));
        }
        let is_link = entry.path_is_symlink();
        places.extend((is_link || entry.file_type().is_dir()).then(|| entry.path().to_owned()));
        match is_link.then(|| entry.path().canonicalize()) {
            Some(Ok(target)) if !target.starts_with(root) => {
                return Err(unhidden(
                    format!("the link {} leads out of it", entry.path().display()),
                    "declare the folder that really holds the files, or remove the link",
                ));
            }
            Some(Err(_)) => continue,
            _ => {}
        }
        let metadata = fs::metadata(entry.path()).map_err(|error| unreadable(&error))?;
        if metadata.is_file() {
            *names.entry((metadata.dev(), metadata.ino())).or_default() += u64::from(!is_link);
            let name = entry.path().strip_prefix(base).unwrap_or(entry.path()).to_owned();
            members.push(Member { path: entry.into_path(), name, metadata });
        }
    }
    let has_other_name = |Member { metadata, .. }: &&Member| {
        metadata.nlink() > names[&(metadata.dev(), metadata.ino())]
    };
    match members.iter().find(has_other_name) {
        None => Ok(Contents { members, places }),
        Some(linked) => Err(unhidden(
            format!("{} has a second hard link somewhere else", linked.name.display()),
            "remove the other link (`find FOLDER -samefile FILE` finds it), or declare a copy made with `cp`",
        )),
    }
}

/// Changes when a file comes, goes or is written.
pub(crate) fn fingerprint(members: &[Member]) -> Digest {
    let look = |Member { name, metadata, .. }: &Member| {
        format!("{name:?} {} {} {}\n", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
    };
    Digest::of(String::from_iter(members.iter().map(look)))
}

/// The files below `folder` that hold the same bytes as a member. It follows no link.
pub(crate) fn copies(
    members: &[Member],
    folder: &Path,
    is_skipped: impl Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let mut by_size = HashMap::<_, Vec<_>>::new();
    for member in members.iter().filter(|member| member.metadata.len() > 0) {
        by_size.entry(member.metadata.len()).or_default().push(&member.path);
    }
    let is_copy = |entry: &walkdir::DirEntry| {
        let size = entry.metadata().ok().filter(Metadata::is_file).map(|file| file.len());
        let mut alike = size.and_then(|size| by_size.get(&size)).into_iter().flatten().take(20);
        alike.any(|member| have_same_bytes(member, entry.path()).unwrap_or(false))
    };
    let entries = WalkDir::new(folder).into_iter().filter_entry(|entry| !is_skipped(entry.path()));
    entries.flatten().take(MAX_ENTRIES).filter(is_copy).map(walkdir::DirEntry::into_path).collect()
}

fn have_same_bytes(a: &Path, b: &Path) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(fs::File::open(a)?), BufReader::new(fs::File::open(b)?));
    loop {
        let (ours, theirs) = (a.fill_buf()?, b.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        a.consume(length);
        b.consume(length);
    }
}
