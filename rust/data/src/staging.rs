//! What a sandbox needs in order to show the data, or to hide it and show its stand-in.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use heartwood_project::private::storage;
use heartwood_project::{Dataset, Project};
use heartwood_protocol::{Code, Diagnostic, NextStep, Result};
use walkdir::WalkDir;

use crate::{contents, draft};

/// Folders in which a tool keeps earlier versions of everything beside and below them.
const ARCHIVES: [&str; 8] =
    [".git", ".hg", ".svn", ".dvc", ".snapshot", ".snapshots", ".snap", ".zfs"];

pub struct Staged {
    /// Holds a folder for each dataset, of its name.
    pub by_name: PathBuf,
    pub datasets: Vec<Placed>,
}

pub struct Placed {
    pub real: PathBuf,
    /// The file or folder that stands in for it.
    pub stand_in: Option<PathBuf>,
}

impl Staged {
    /// Fills `folder`, unless it is as it should be. The real data and a stand-in are both reached by
    /// links, so that code which finds one finds the other.
    pub fn new(
        project: &Project,
        datasets: &[Dataset],
        is_real: bool,
        folder: &Path,
    ) -> Result<Self> {
        let (by_name, stamp) = (folder.join("by-name"), folder.join("staged"));
        let wanted = format!(
            "{is_real} {:?}",
            datasets.iter().map(|dataset| &dataset.id).collect::<Vec<_>>()
        );
        let is_stale = !fs::read_to_string(&stamp).is_ok_and(|staged| staged == wanted);
        let place = |dataset: &Dataset| {
            let (real, copy) = (project.root().join(&dataset.path), folder.join(&dataset.id));
            let (mut link, mut stand_in) = (by_name.join(&dataset.name), copy.clone());
            if let Some(name) = real.file_name().filter(|_| real.is_file()) {
                (link, stand_in) = (link.join(name), copy.join(name));
            }
            if is_stale {
                link.parent().map(fs::create_dir_all).transpose()?;
                // It has none if the project's state has been deleted since.
                match draft::files_folder(project, &dataset.id) {
                    _ if is_real => {}
                    files if files.exists() => copy_files(&files, &copy)?,
                    _ => fs::create_dir_all(&copy)?,
                }
                if is_real || stand_in.exists() {
                    symlink(if is_real { &real } else { &stand_in }, link)?;
                }
            }
            Ok(Placed { real, stand_in: stand_in.exists().then_some(stand_in) })
        };
        let stage = || {
            if is_stale {
                let _ = fs::remove_dir_all(folder);
                fs::create_dir_all(&by_name)?;
            }
            let placed = datasets.iter().map(place).collect::<io::Result<_>>()?;
            if is_stale { fs::write(&stamp, &wanted).map(|()| placed) } else { Ok(placed) }
        };
        let datasets = stage().map_err(storage("lay out the datasets in", folder))?;
        Ok(Self { by_name, datasets })
    }
}

/// Copies a file, or a folder's files and folders. It follows no link, and keeps no time.
pub fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry?;
        let copy: PathBuf =
            to.iter().chain(entry.path().iter().skip(from.iter().count())).collect();
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

/// Where git, Jupyter and file servers may have copies of the data at `real`. Only those that are
/// `is_visible` are looked for, and none may be overlooked.
pub fn companions(real: &Path, is_visible: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let archives =
        real.ancestors().skip(1).flat_map(|folder| ARCHIVES.map(|name| folder.join(name)));
    let checkpoints = real.with_file_name(".ipynb_checkpoints");
    let mut found = Vec::new();
    for path in archives.chain([checkpoints]).filter(|path| is_visible(path)) {
        match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(storage("look at", &path)(error)),
            Ok(kind) if kind.is_dir() => found.push(path),
            // A link, or git's file that names a folder elsewhere.
            Ok(_) => {
                let text = path
                    .is_file()
                    .then(|| heartwood_project::toml_file::read(&path).ok())
                    .flatten();
                let named = text.and_then(|text| {
                    Some(path.with_file_name(text.strip_prefix("gitdir:")?.trim()))
                });
                let folder = named.unwrap_or(path).canonicalize().ok();
                // A worktree's own folder lies two below the one that has the objects.
                let whole = folder.iter().flat_map(|folder| folder.ancestors().take(3));
                found.extend(
                    whole
                        .filter(|folder| {
                            folder.join("objects").is_dir()
                                && !real.starts_with(folder)
                                && is_visible(folder)
                        })
                        .map(Path::to_owned),
                );
            }
        }
    }
    Ok(found)
}

/// Fails unless hiding the declared paths hides the data.
pub fn require_hidden(project: &Project, datasets: &[Dataset]) -> Result<()> {
    datasets.iter().try_for_each(|dataset| contents::members(&locate(project, dataset)?).map(drop))
}

/// A declaration outlives the project's state, and its stand-in does not.
pub fn require_stand_ins(project: &Project, datasets: &[Dataset]) -> Result<()> {
    let is_lost = |dataset: &&Dataset| !draft::files_folder(project, &dataset.id).exists();
    datasets.iter().find(is_lost).map_or(Ok(()), |Dataset { name, path, .. }| {
        Err(Code::NoSuchData.says(
            format!("the data `{name}` is still hidden, but its stand-in went with the project's `.heartwood`"),
            format!("run `heartwood data add {name} {}` to make one", path.display()),
        ))
    })
}

/// Fails unless this user declared the data, and the policy lets actions read it.
pub fn require_readable(project: &Project, datasets: &[Dataset]) -> Result<()> {
    for dataset in datasets {
        project.admit_data(&locate(project, dataset)?)?;
        if dataset.path.is_absolute() && dataset.confirmation != project.confirmation()? {
            return Err(astray(dataset, "was declared before this project was moved or copied"));
        }
    }
    Ok(())
}

fn locate(project: &Project, dataset: &Dataset) -> Result<PathBuf> {
    let declared = project.root().join(&dataset.path);
    let real = declared.canonicalize().ok().filter(|real| real.as_os_str() == declared.as_os_str());
    real.ok_or_else(|| astray(dataset, "is no longer there, and could be anywhere in the project"))
}

fn astray(Dataset { name, path, .. }: &Dataset, what: &str) -> Diagnostic {
    Code::DataUnhidden.says(
        format!("the controlled data `{name}`, at {}, {what}", path.display()),
        NextStep::DeclareAgain { name: name.clone() },
    )
}
