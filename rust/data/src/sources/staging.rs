//! What a sandbox needs in order to show the data, or to hide it and show its stand-in.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use heartwood_project::private::storage;
use heartwood_project::{Dataset, Project, Register};
use heartwood_protocol::checks::Rule;
use heartwood_protocol::{Code, Diagnostic, NextStep, Result};
use heartwood_visibility::VERSION_STORES;
use serde::de::IgnoredAny;

use crate::sources::store::{self, Planted, copy_files};
use crate::sources::{census, files};

pub struct Staged {
    /// Holds a folder for each dataset, of its name.
    pub by_name: PathBuf,
    pub datasets: Vec<Placed>,
}

pub struct Placed {
    pub name: String,
    /// `None` if it has no files here.
    pub real: Option<PathBuf>,
    /// The file or folder that stands in for it.
    pub stand_in: Option<PathBuf>,
    /// Its reference files that are as they were confirmed. The stand-in has links to them.
    pub references: Vec<PathBuf>,
}

impl Staged {
    /// Fills `folder`, unless it is as it should be. The real data and a stand-in are both reached by
    /// links, so that code which finds one finds the other.
    pub fn new(
        project: &Project,
        register: &Register,
        is_real: bool,
        folder: &Path,
    ) -> Result<Self> {
        let (by_name, stamp) = (folder.join("by-name"), folder.join("staged"));
        let rule = project.rule(None)?;
        let datasets = &register.datasets;
        let standing = Vec::from_iter(datasets.iter().map(|dataset| {
            let planted = Planted::<IgnoredAny>::of(project, dataset, register.generation());
            let overlay = planted.map(|it| store::folder(project, &dataset.id).join(it.folder));
            let is_withheld = is_too_fine(dataset, rule) || dataset.is_withheld(register);
            (&dataset.id, is_withheld, overlay, project.references(dataset))
        }));
        let wanted = format!("{is_real} {standing:?}");
        let is_stale = !fs::read_to_string(&stamp).is_ok_and(|staged| staged == wanted);
        let place = |(dataset, (_, is_withheld, overlay, references)): (
            &Dataset,
            (_, bool, Option<PathBuf>, Vec<&Path>),
        )| {
            // The description of a database is the same for everyone.
            let is_real = is_real && dataset.address().is_none();
            let (real, copy) =
                (dataset.path().map(|path| project.root().join(path)), folder.join(&dataset.id));
            let (mut link, mut stand_in) = (by_name.join(&dataset.name), copy.clone());
            if let Some(name) =
                real.as_ref().filter(|real| real.is_file()).and_then(|real| real.file_name())
            {
                (link, stand_in) = (link.join(name), copy.join(name));
            }
            if is_stale {
                link.parent().map(fs::create_dir_all).transpose()?;
                // It has none if the project's state has been deleted since.
                match store::files_folder(project, &dataset.id) {
                    _ if is_real => {}
                    files if files.exists() && !is_withheld => [files]
                        .iter()
                        .chain(&overlay)
                        .try_for_each(|files| copy_files(files, &copy))?,
                    _ => fs::create_dir_all(&copy)?,
                }
                for (file, real) in references.iter().zip(real.iter().cycle()).filter(|_| !is_real)
                {
                    copy.join(file).parent().map(fs::create_dir_all).transpose()?;
                    symlink(real.join(file), copy.join(file))?;
                }
                let shown = match is_real {
                    true => Some(project.real_files(dataset)),
                    false => stand_in.exists().then(|| stand_in.clone()),
                };
                shown.map(|shown| symlink(shown, link)).transpose()?;
            }
            let references =
                references.iter().filter_map(|file| Some(real.as_ref()?.join(file))).collect();
            let stand_in = stand_in.exists().then_some(stand_in);
            Ok(Placed { name: dataset.name.clone(), real, stand_in, references })
        };
        let stage = || {
            if is_stale {
                let _ = fs::remove_dir_all(folder);
                fs::create_dir_all(&by_name)?;
            }
            let placed = datasets.iter().zip(standing).map(place).collect::<io::Result<_>>()?;
            if is_stale { fs::write(&stamp, &wanted).map(|()| placed) } else { Ok(placed) }
        };
        let datasets = stage().map_err(storage("lay out the datasets in", folder))?;
        Ok(Self { by_name, datasets })
    }
}

/// Where git, Jupyter and file servers may have copies of the data at `real`. Only those that are
/// `is_visible` are looked for, and none may be overlooked.
pub fn companions(real: &Path, is_visible: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let archives = real
        .ancestors()
        .skip(1)
        .flat_map(|folder| VERSION_STORES.split(' ').map(|name| folder.join(name)));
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
pub fn require_hidden(project: &Project, datasets: &[Dataset], is_supervised: bool) -> Result<()> {
    with_files(datasets).try_for_each(|(dataset, path)| {
        let root = &locate(project, dataset, path)?;
        match is_supervised {
            true => census::check(&census::file(project, dataset), root),
            false => files::members(root).map(drop),
        }
    })
}

/// Its stand-in was made under a looser rule.
fn is_too_fine(dataset: &Dataset, rule: Rule) -> bool {
    dataset.keeps_values() && dataset.address().is_none() && dataset.shared_by < rule.least_shared()
}

/// A declaration outlives the project's state, and its stand-in does not.
pub fn require_stand_ins(project: &Project, datasets: &[Dataset]) -> Result<()> {
    let rule = project.rule(None)?;
    let too_fine = datasets.iter().find(|dataset| is_too_fine(dataset, rule));
    if let Some(dataset @ Dataset { name, shared_by, .. }) = too_fine {
        let source =
            if dataset.result.is_some() { String::new() } else { format!(" {}", dataset.source) };
        return Err(Code::BadDataset.says(
            format!("the stand-in for `{name}` is withheld: it has real levels that as few as {shared_by} may share, which the rule {rule} does not allow"),
            format!("run `heartwood data add {name}{source}` to make a new one"),
        ));
    }
    let is_lost =
        |it: &&Dataset| it.secret().is_none() && !store::files_folder(project, &it.id).exists();
    datasets.iter().find(is_lost).map_or(Ok(()), |Dataset { name, source, .. }| {
        Err(Code::NoSuchData.says(
            format!("the data `{name}` is still hidden, but its stand-in went with the project's `.heartwood`"),
            format!("run `heartwood data add {name} {source}` to make one"),
        ))
    })
}

/// Fails unless this user declared the data, and the policy lets actions read it.
pub fn require_readable(project: &Project, datasets: &[Dataset]) -> Result<()> {
    for (dataset, path) in with_files(datasets) {
        project.admit_data(&locate(project, dataset, path)?)?;
        if path.is_absolute() && dataset.confirmation != project.confirmation()? {
            return Err(astray(dataset, "was declared before this project was moved or copied"));
        }
    }
    Ok(())
}

fn with_files(datasets: &[Dataset]) -> impl Iterator<Item = (&Dataset, &Path)> {
    datasets.iter().filter_map(|dataset| Some((dataset, dataset.path()?)))
}

fn locate(project: &Project, dataset: &Dataset, path: &Path) -> Result<PathBuf> {
    let declared = project.root().join(path);
    let real = declared.canonicalize().ok().filter(|real| real.as_os_str() == declared.as_os_str());
    real.ok_or_else(|| astray(dataset, "is no longer there, and could be anywhere in the project"))
}

fn astray(Dataset { name, source, .. }: &Dataset, what: &str) -> Diagnostic {
    Code::DataUnhidden.says(
        format!("the controlled data `{name}`, at {source}, {what}"),
        NextStep::DeclareAgain { name: name.clone() },
    )
}
