//! What is in the project now, by metadata alone. No link is followed.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::Tracker;
use crate::tree::Tree;
use crate::version::{Kind, Name, Stamp};

/// With more entries, a project is not tracked.
const MAX_ENTRIES: usize = 500_000;

/// Deeper folders are not looked into.
const MAX_DEPTH: usize = 100;

const THREADS: usize = 4;

/// Everything but the `excluded` paths, sorted. `None` if there is too much.
pub(crate) fn scan(
    Tracker { root, tree, .. }: &Tracker,
    excluded: &[PathBuf],
) -> io::Result<Option<Vec<(Name, Stamp)>>> {
    let excluded: Vec<_> = excluded
        .iter()
        .filter_map(|path| path.strip_prefix(root).ok())
        .map(|path| path.as_os_str().as_bytes())
        .collect();
    let (mut found, mut folders) = (Vec::new(), vec![Name::new()]);
    let seen = AtomicUsize::new(0);
    for depth in 1.. {
        let (mut inner, mut closed) = (Vec::new(), Vec::new());
        for (folder, entries) in folders.iter().zip(list_all(tree, &folders, &excluded, &seen)) {
            match entries {
                Err(error) if depth == 1 => return Err(error),
                Ok(entries) if depth <= MAX_DEPTH => {
                    inner.extend(
                        entries
                            .iter()
                            .filter(|(_, stamp)| stamp.kind == Kind::Folder)
                            .map(|(name, _)| name.clone()),
                    );
                    found.extend(entries);
                }
                _ => closed.push(folder),
            }
        }
        if !closed.is_empty() {
            closed.sort_unstable();
            found.iter_mut().for_each(|(name, stamp)| {
                stamp.is_partial |= closed.binary_search(&&*name).is_ok()
            });
        }
        if inner.is_empty() || seen.load(Relaxed) > MAX_ENTRIES {
            break;
        }
        folders = inner;
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok((seen.into_inner() <= MAX_ENTRIES).then_some(found))
}

type Listing = io::Result<Vec<(Name, Stamp)>>;

/// Several at a time where there are many: on network storage each entry is a round trip.
fn list_all(tree: &Tree, folders: &[Name], excluded: &[&[u8]], seen: &AtomicUsize) -> Vec<Listing> {
    let list_each = |folders: &[Name]| {
        folders.iter().map(|folder| list(tree, folder, excluded, seen)).collect::<Vec<_>>()
    };
    if folders.len() < 4 * THREADS {
        return list_each(folders);
    }
    std::thread::scope(|scope| {
        let shares = folders.chunks(folders.len().div_ceil(THREADS));
        let threads: Vec<_> = shares
            .map(|share| {
                (share, std::thread::Builder::new().spawn_scoped(scope, move || list_each(share)))
            })
            .collect();
        threads
            .into_iter()
            .flat_map(|(share, thread)| {
                thread
                    .ok()
                    .and_then(|thread| thread.join().ok())
                    .unwrap_or_else(|| list_each(share))
            })
            .collect()
    })
}

/// `seen` counts the entries of all folders, so that a huge project is given up early.
fn list(tree: &Tree, name: &[u8], excluded: &[&[u8]], seen: &AtomicUsize) -> Listing {
    let prefix = if name.is_empty() { Vec::new() } else { [name, b"/"].concat() };
    let mut entries = Vec::new();
    for entry in tree.list(name)?.take_while(|_| seen.fetch_add(1, Relaxed) <= MAX_ENTRIES) {
        let entry = entry?;
        let path = [&prefix[..], entry.file_name().as_bytes()].concat();
        // A file that was passed over for any other reason would later look like an action's own.
        match entry.metadata() {
            _ if excluded.contains(&&path[..]) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            found => entries.extend(Stamp::of(&found?).map(|stamp| (path, stamp))),
        }
    }
    Ok(entries)
}
