//! A download: planned and shown first, and skipped where the user has the files already.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use heartwood_planner::{Description, Files, Folder};
use heartwood_project::Space;
use heartwood_project::private::{ensure_folder, storage};
use heartwood_protocol::local::{DownloadPlan, DownloadRequest, Runtime};
use heartwood_protocol::{Code, Digest, Result};

use super::address::{Address, is_commit};
use super::convert::Conversion;
use super::hub::{Check, Hub, Repository, base_name};
use super::library::Copies;
use super::transfer::{self, Tally};
use super::{Manifest, Store};
use crate::{Meter, Site};

pub struct Download {
    pub shown: DownloadPlan,
    /// Without files, unless they are known already.
    manifest: Manifest,
    origin: Origin,
}

enum Origin {
    Project,
    Copies(Copies),
    Hub(Box<Repository>),
}

impl Download {
    pub fn plan(site: &Site, store: &Store, wanted: DownloadRequest) -> Result<Self> {
        let is_plain =
            wanted == DownloadRequest { model: wanted.model.clone(), ..DownloadRequest::default() };
        if let Some(own) = store.list()?.into_iter().find(|own| is_plain && own.id == wanted.model)
        {
            let description = store.describe(&own)?;
            return Self::new(site, store, wanted, (own, description), Origin::Project);
        }
        let mut address = Address::of(&wanted)?;
        if address.revision.as_deref().is_some_and(is_commit)
            && let Some(known) = Self::known(site, store, &wanted, &address)?
        {
            return Ok(known);
        }
        store.project.deployment()?.allow_downloads()?;
        let hub = Hub::new(&site.environment)?;
        let mut repository = match hub.resolve(&address.source, address.revision.as_deref()) {
            Ok(repository) => repository,
            Err(error) if error.code == Code::DownloadFailed => {
                let mut known = Self::known(site, store, &wanted, &address)?.ok_or(error)?;
                let warning =
                    "The hub cannot be reached, so this is the revision that you fetched before.";
                known.shown.warnings.push(warning.to_owned());
                return Ok(known);
            }
            Err(error) => return Err(error),
        };
        address.revision = Some(repository.commit.clone());
        if let Some(known) = Self::known(site, store, &wanted, &address)? {
            return Ok(known);
        }
        repository.list()?;
        let model = read_repository(site, &mut repository, &address)?;
        Self::new(site, store, wanted, model, Origin::Hub(Box::new(repository)))
    }

    /// The project's own copy, or else one that the user has elsewhere.
    fn known(
        site: &Site,
        store: &Store,
        wanted: &DownloadRequest,
        address: &Address,
    ) -> Result<Option<Self>> {
        let own = store.list()?.into_iter().filter(|own| own.is_downloaded).map(|own| (own, true));
        let all = own.chain(store.library.downloads().map(|other| (other, false)));
        let usable = |(manifest, is_own): (Manifest, bool)| {
            let (description, origin) = match is_own {
                true => (store.describe(&manifest).ok()?, Origin::Project),
                false => {
                    let copies = store.library.copies(&manifest)?;
                    (manifest.describe(&copies).ok()?, Origin::Copies(copies))
                }
            };
            let known =
                Self::new(site, store, wanted.clone(), (manifest, description), origin).ok()?;
            // Safetensors that cannot run here may be of use once they are converted.
            (address.runtime.is_some()
                || known.manifest.runtime == Runtime::LlamaCpp
                || known.shown.prospect.fit.is_some())
            .then_some(known)
        };
        Ok(all.filter(|(manifest, _)| address.is_source_of(manifest)).find_map(usable))
    }

    fn new(
        site: &Site,
        store: &Store,
        wanted: DownloadRequest,
        (manifest, description): (Manifest, Description),
        origin: Origin,
    ) -> Result<Self> {
        let (mut card, files) = (manifest.card(), description.files().cloned().collect::<Vec<_>>());
        let converts = matches!(origin, Origin::Hub(_))
            && manifest.runtime == Runtime::LlamaCpp
            && manifest.file.is_none();
        let (download_bytes, disk_bytes) = match &origin {
            Origin::Project => (0, 0),
            Origin::Copies(copies) => {
                let device = |path: &Path| {
                    path.ancestors().find_map(|path| path.metadata().ok()).map(|found| found.dev())
                };
                let can_link =
                    copies.paths.values().all(|path| device(path) == device(&store.folder));
                (0, if can_link { 0 } else { manifest.bytes() })
            }
            Origin::Hub(repository) => {
                let stage = store.stage(&key(&manifest));
                let have = |name: &String| {
                    stage.join(base_name(name)).metadata().map_or(0, |file| file.len())
                };
                let sum = |less: &dyn Fn(&String) -> u64| {
                    files.iter().fold(0, |all: u64, name| {
                        all.saturating_add(repository.sizes()[name].saturating_sub(less(name)))
                    })
                };
                card.bytes = if converts { description.needs.weight_bytes } else { sum(&|_| 0) };
                // Even a whole file is still to be checked, and so to be agreed to.
                let left = sum(&have).max(1);
                (left, left.saturating_add(if converts { card.bytes } else { 0 }))
            }
        };
        let mut prospect = site.prospect(&description.needs);
        if let Err(no_room) = transfer::require_room(&store.folder, disk_bytes)
            && (prospect.obstacle.is_none() || wanted.for_runtime.is_some())
        {
            prospect.obstacle = Some(no_room);
        }
        let wanted = match (&origin, &manifest.source) {
            (Origin::Project, _) | (_, None) => {
                DownloadRequest { model: manifest.id.clone(), ..DownloadRequest::default() }
            }
            (_, Some(source)) => DownloadRequest {
                model: source.clone(),
                revision: manifest.revision.clone(),
                file: manifest.file.clone(),
                ..wanted
            },
        };
        let mut warnings = description.warnings;
        warnings.extend(
            card.license
                .is_none()
                .then(|| "The model states no licence: check that you may use it.".to_owned()),
        );
        let shown = DownloadPlan {
            card,
            prospect,
            wanted,
            hub: Hub::endpoint(&site.environment)?.to_string(),
            files,
            download_bytes,
            disk_bytes,
            free_bytes: Space::at(&store.folder).free,
            converts,
            warnings,
        };
        Ok(Self { shown, manifest, origin })
    }

    /// Plans anew, since another project of the user's may have been fetching the same model.
    pub fn run(
        site: &Site,
        store: &Store,
        wanted: DownloadRequest,
        meter: &Meter,
    ) -> Result<(Manifest, DownloadPlan)> {
        let source = Address::of(&wanted).map_or(wanted.model.clone(), |address| address.source);
        let lock = store.library.lock_file(&Digest::of(source.to_lowercase()))?;
        let _turn = meter.take_turn(&lock, "Waiting for your other download of this model")?;
        let Self { shown, manifest, origin } = Self::plan(site, store, wanted)?;
        shown.require_possible()?;
        let manifest = match origin {
            Origin::Project => {
                return Ok((store.verify(manifest, meter)?.manifest().clone(), shown));
            }
            Origin::Copies(copies) => store
                .with_fresh_stage(|stage| take_copies(store, manifest, &copies, stage, meter))?,
            Origin::Hub(repository) => fetch(store, manifest, &repository, &shown, meter)?,
        };
        store.shelve(site, &manifest);
        Ok((manifest, shown))
    }
}

/// Names the stage, so that only the same download goes on in it.
fn key(manifest: &Manifest) -> String {
    let which = Digest::of(format!("{:?}", (&manifest.revision, &manifest.file)).to_lowercase());
    let source = super::store::source_tag(manifest.source.as_deref().unwrap_or_default());
    format!("{source}-{}", &which.hex()[..32])
}

fn read_repository(
    site: &Site,
    repository: &mut Repository,
    address: &Address,
) -> Result<(Manifest, Description)> {
    let mut description = heartwood_planner::describe(repository, address.file.as_deref())?;
    let file =
        (description.needs.runtime == Runtime::LlamaCpp).then(|| description.weights[0].clone());
    if let Some(conversion) = Conversion::choose(site, repository, &description, address.runtime)? {
        description.needs = conversion.needs(&description);
    }
    let name =
        file.as_deref().map_or(address.source.as_str(), |file| file.trim_end_matches(".gguf"));
    let mut manifest = Manifest {
        is_downloaded: true,
        source: Some(repository.source.clone()),
        revision: Some(repository.commit.clone()),
        license: repository.license.clone(),
        file: file.clone(),
        ..Manifest::new(base_name(name), description.needs.runtime)
    };
    if let Some(entry) = manifest.entry() {
        manifest.id.clone_from(&entry.id);
        manifest.apply_catalog(&mut description);
        // What we pinned outranks what a hub or a mirror says.
        repository.checks.extend(
            entry.sha256.iter().map(|(name, hash)| (name.clone(), Check::Sha256(hash.clone()))),
        );
    }
    Ok((manifest, description))
}

fn fetch(
    store: &Store,
    mut manifest: Manifest,
    repository: &Repository,
    plan: &DownloadPlan,
    meter: &Meter,
) -> Result<Manifest> {
    let stage = store.stage(&key(&manifest));
    ensure_folder(&stage)?;
    let is_wanted = |name: &String| plan.files.iter().any(|file| base_name(file) == name);
    for stray in Folder::read(&stage)?.sizes().keys().filter(|name| !is_wanted(name)) {
        fs::remove_file(stage.join(stray)).map_err(storage("write in", &stage))?;
    }
    let total =
        plan.files.iter().fold(0, |all: u64, name| all.saturating_add(repository.sizes()[name]));
    meter.begin(format!("Downloading {}", manifest.id), total);
    manifest.files = plan
        .files
        .iter()
        .map(|name| repository.fetch(name, &stage, meter))
        .collect::<Result<_>>()?;
    // What was read for the plan had not been checked.
    super::import::finish(&stage, &mut manifest, meter)?;
    store.publish(&stage, manifest)
}

/// A second name for the same file where the disk allows it, and a copy elsewhere.
fn take_copies(
    store: &Store,
    manifest: Manifest,
    copies: &Copies,
    stage: &Path,
    meter: &Meter,
) -> Result<Manifest> {
    meter.begin("Taking your verified copy", manifest.bytes());
    for file in &manifest.files {
        let (source, target) = (&copies.paths[&file.name], stage.join(&file.name));
        let is_unchanged = store.library.is_unchanged(source, &file.sha256);
        let found = match fs::hard_link(source, &target) {
            Ok(()) if is_unchanged => meter.advance(file.bytes).map(|()| file.clone())?,
            Ok(()) => Tally::of_file(&target, meter)?.named(&file.name),
            Err(_) => transfer::copy(copies.open(&file.name)?, stage, &file.name, meter)
                .map_err(|spill| spill.reading(source))?,
        };
        if found != *file {
            store.library.disown(source, &file.sha256);
            return Err(Code::WrongHash.says(
                format!(
                    "your earlier copy of the model, {}, has changed, and was not used",
                    source.display()
                ),
                "try again, to download it anew",
            ));
        }
    }
    Ok(manifest)
}
