//! `.heartwood/models/`: a folder for each model, which is there whole or not at all.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use heartwood_planner::{Description, Files, Folder, catalog};
use heartwood_project::Project;
use heartwood_project::private::{
    Kind, ensure_folder, present, read_versioned, storage, sync_folder_of, write_private,
};
use heartwood_protocol::{Code, Diagnostic, Digest, Result, wire};

use super::Manifest;
use super::address::Address;
use super::library::Library;
use super::transfer::Tally;
use crate::{Meter, Site};

/// No file of a model starts with a dot.
const MANIFEST: &str = ".manifest.json";
const PARTIAL: &str = ".partial-";

pub struct Store<'a> {
    pub(crate) project: &'a Project,
    pub(super) folder: PathBuf,
    pub(super) library: Library,
}

/// A model whose files have just been found to be those of its manifest.
pub(crate) struct Verified {
    manifest: Manifest,
}

impl<'a> Store<'a> {
    pub fn new(project: &'a Project) -> Self {
        // Without a home no project can be confirmed, so nothing is ever written there.
        let notes = project.user_state().unwrap_or(Path::new("/nonexistent")).join("models");
        Self { project, folder: project.state().join("models"), library: Library(notes) }
    }

    pub fn list(&self) -> Result<Vec<Manifest>> {
        let mut models = Vec::new();
        for id in self.names().filter(|name| !name.starts_with('.')) {
            let manifest = read_versioned::<Manifest>(&self.folder.join(&id).join(MANIFEST))?;
            models.extend(
                manifest.filter(|manifest| manifest.id == id && manifest.fault().is_none()),
            );
        }
        models.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(models)
    }

    fn names(&self) -> impl Iterator<Item = String> + use<> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.filter_map(|entry| entry.file_name().into_string().ok())
    }

    /// By its id, or by the repository that it came from.
    pub fn find(&self, name: &str) -> Result<Option<Manifest>> {
        let mut models = self.list()?;
        let by_id = models.iter().position(|model| model.id.eq_ignore_ascii_case(name.trim()));
        let by_source = || {
            let address = Address::of_name(name).ok()?;
            models.iter().position(|model| address.is_source_of(model))
        };
        Ok(by_id.or_else(by_source).map(|at| models.swap_remove(at)))
    }

    pub fn require(&self, name: &str) -> Result<Manifest> {
        self.find(name)?.ok_or_else(|| absent(name))
    }

    /// The id under which the settings name a model that is here, or could be downloaded.
    pub fn id_for(&self, name: &str) -> Result<String> {
        Ok(match (self.find(name)?, catalog::named(name)) {
            (Some(own), _) => own.id,
            (None, Some(entry)) => entry.id.clone(),
            (None, None) => Address::of_name(name).map(|_| name.trim().to_owned())?,
        })
    }

    pub(crate) fn path(&self, id: &str) -> PathBuf {
        self.folder.join(id)
    }

    pub(crate) fn describe(&self, manifest: &Manifest) -> Result<Description> {
        let described =
            Folder::read(&self.path(&manifest.id)).and_then(|files| manifest.describe(&files));
        described.map_err(|error| match error.code {
            Code::UnusableModel => damaged(manifest, &error.message),
            _ => error,
        })
    }

    /// Hashes only the files that have changed since they were last hashed.
    pub(crate) fn verify(&self, manifest: Manifest, meter: &Meter) -> Result<Verified> {
        let folder = self.path(&manifest.id);
        let found = Folder::read(&folder)?;
        if let Some(extra) =
            found.sizes().keys().find(|name| manifest.files.iter().all(|file| file.name != **name))
        {
            return Err(damaged(&manifest, &format!("{extra} has been added")));
        }
        let is_suspect = |file: &&super::manifest::Hashed| {
            !self.library.is_unchanged(&folder.join(&file.name), &file.sha256)
        };
        let suspects: Vec<_> = manifest.files.iter().filter(is_suspect).collect();
        if !suspects.is_empty() {
            meter.begin(
                "Checking the model's files",
                suspects.iter().fold(0, |all, file| file.bytes.saturating_add(all)),
            );
        }
        for file in suspects {
            let path = folder.join(&file.name);
            if !present(&path, Kind::File)? {
                return Err(damaged(&manifest, &format!("{} is missing", file.name)));
            } else if Tally::of_file(&path, meter)?.named(&file.name) != *file {
                self.library.disown(&path, &file.sha256);
                return Err(damaged(&manifest, &format!("{} has changed", file.name)));
            }
            self.library.note(&path, &file.sha256);
        }
        Ok(Verified { manifest })
    }

    /// Where the files of a model gather. What an earlier try left under the same key is still there.
    pub(super) fn stage(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{PARTIAL}{key}"))
    }

    /// For work that cannot be resumed: it starts empty, and is removed unless it is published.
    pub(super) fn with_fresh_stage(
        &self,
        work: impl FnOnce(&Path) -> Result<Manifest>,
    ) -> Result<Manifest> {
        let stage = self.stage("copy");
        let _ = fs::remove_dir_all(&stage);
        let published = ensure_folder(&stage)
            .and_then(|()| work(&stage))
            .and_then(|manifest| self.publish(&stage, manifest));
        let _ = fs::remove_dir_all(&stage);
        published
    }

    /// `manifest` has the hashes of the staged files, as they have just been found.
    pub(super) fn publish(&self, stage: &Path, mut manifest: Manifest) -> Result<Manifest> {
        manifest.files.sort();
        let is_taken = |id: &str| match read_versioned::<Manifest>(&self.path(id).join(MANIFEST)) {
            Ok(Some(other)) => other.files != manifest.files,
            Ok(None) => false,
            Err(_) => true,
        };
        // An importer can claim any source, so only a download takes a name of the catalog.
        let is_pinned = manifest.is_downloaded && manifest.entry().is_some();
        let is_reserved = catalog::named(&manifest.id).is_some() && !is_pinned;
        if is_reserved || is_taken(&manifest.id) {
            manifest.id = format!("{}-{}", manifest.id, &manifest.digest().hex()[..8]);
        }
        let seal = |path: &Path| {
            let file = File::open(path)?;
            file.sync_all()?;
            file.set_permissions(Permissions::from_mode(0o400))
        };
        for path in manifest.files.iter().map(|file| stage.join(&file.name)) {
            seal(&path).map_err(storage("write", &path))?;
        }
        write_private(&stage.join(MANIFEST), &wire::line(&manifest))?;
        let target = self.path(&manifest.id);
        // The same model again, perhaps to mend it.
        self.discard(&target)?;
        fs::rename(stage, &target)
            .and_then(|()| sync_folder_of(&target))
            .map_err(storage("write", &target))?;
        manifest
            .files
            .iter()
            .for_each(|file| self.library.note(&target.join(&file.name), &file.sha256));
        Ok(manifest)
    }

    /// Gives a download a second name in the user's cache, where that takes no space, so that it
    /// outlasts this project.
    pub(super) fn shelve(&self, site: &Site, manifest: &Manifest) {
        self.library.note_download(manifest);
        let Ok(shelf) =
            site.cache_folder().and_then(|cache| crate::site::make_private(&cache, "models"))
        else {
            return;
        };
        for file in &manifest.files {
            let (own, kept) = (self.path(&manifest.id).join(&file.name), shelf.join(&file.sha256));
            if !self.library.is_unchanged(&kept, &file.sha256) {
                let _ = fs::remove_file(&kept);
                if fs::hard_link(&own, &kept).is_ok() {
                    self.library.note(&kept, &file.sha256);
                }
            }
        }
    }

    /// Also removes its unfinished downloads, and the cache's copy unless another project has it too.
    /// Returns `None` if there was only the former.
    pub fn remove(&self, site: &Site, name: &str) -> Result<Option<Manifest>> {
        let found = self.find(name)?;
        let source = found.as_ref().map_or_else(
            || Address::of_name(name).ok().map(|address| address.source),
            |own| own.source.clone(),
        );
        let start = source.map(|source| format!("{PARTIAL}{}", source_tag(&source)));
        let partial =
            self.names().filter(|name| start.as_ref().is_some_and(|start| name.starts_with(start)));
        let partial: Vec<_> = partial.map(|name| self.folder.join(name)).collect();
        if found.is_none() && partial.is_empty() {
            return Err(Code::ModelAbsent.says(
                format!("this project has no model `{name:.200}`"),
                "`heartwood models managed` lists those that it has",
            ));
        }
        let own = found.iter().map(|manifest| self.path(&manifest.id));
        own.chain(partial).try_for_each(|folder| self.discard(&folder))?;
        for file in found.iter().flat_map(|manifest| &manifest.files) {
            let kept = site.cache_folder().map(|cache| cache.join("models").join(&file.sha256));
            let alone =
                kept.ok().filter(|kept| kept.metadata().is_ok_and(|kept| kept.nlink() == 1));
            let _ = alone.map(fs::remove_file);
        }
        self.library.tidy();
        Ok(found)
    }

    /// Out of sight first, so that a crash leaves no half of a model.
    fn discard(&self, folder: &Path) -> Result<()> {
        let bin = self.stage("old");
        if folder != bin && present(folder, Kind::Folder)? {
            let _ = fs::remove_dir_all(&bin);
            fs::rename(folder, &bin).map_err(storage("remove", folder))?;
        }
        match fs::remove_dir_all(&bin) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(storage("remove", &bin)(error))
            }
            _ => Ok(()),
        }
    }
}

/// How the stages of downloads from this repository begin.
pub(super) fn source_tag(source: &str) -> String {
    Digest::of(source.to_lowercase()).hex()[..16].to_owned()
}

pub(crate) fn absent(name: &str) -> Diagnostic {
    if Address::of_name(name).is_err() {
        return Code::ModelAbsent.says(
            format!("the model `{name:.200}` is not in this project"),
            "import it again, or choose another; `heartwood models managed` shows the choice",
        );
    }
    Code::ModelAbsent.says(
        format!("the model `{name:.200}` has not been downloaded to this project"),
        "run `heartwood models download`, or `heartwood models managed` to see the choice",
    )
}

fn damaged(manifest: &Manifest, how: &str) -> Diagnostic {
    let mend = match manifest.is_downloaded {
        true => format!(
            "run `heartwood models remove {0}`, then `heartwood models download {0}`",
            manifest.id
        ),
        false => "import it again from the original".to_owned(),
    };
    Code::WrongHash
        .says(format!("the model `{}` is not as it was verified: {how}", manifest.id), mend)
}

impl Verified {
    pub(crate) fn manifest(&self) -> &Manifest {
        &self.manifest
    }
}
