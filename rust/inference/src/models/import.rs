//! Taking in a model that is on this computer. It is copied, since the agent may reach the original.

use std::fs;
use std::path::Path;

use heartwood_planner::{Files, Folder, describe, safetensors};
use heartwood_project::private::storage;
use heartwood_protocol::local::{Import, Runtime};
use heartwood_protocol::{Code, Result};

use super::convert::Conversion;
use super::hub::base_name;
use super::{Manifest, Store, bundle, transfer};
use crate::{Meter, Site};

impl Store<'_> {
    pub fn import(&self, site: &Site, import: &Import, meter: &Meter) -> Result<Manifest> {
        let path = self.project.typed_path(&import.path);
        self.with_fresh_stage(|stage| {
            let mut manifest = match bundle::is_bundle(&path) {
                true => {
                    Manifest { is_downloaded: false, ..bundle::unpack(&path, Some(stage), meter)? }
                }
                false => copy(site, &path, stage, meter)?,
            };
            let claims = [
                (&mut manifest.source, &import.source),
                (&mut manifest.revision, &import.revision),
                (&mut manifest.license, &import.license),
            ];
            for (own, given) in claims {
                *own = given
                    .as_deref()
                    .map(str::trim)
                    .filter(|text| !text.is_empty())
                    .map(str::to_owned)
                    .or(own.take());
            }
            finish(stage, &mut manifest, meter)?;
            let (found, expected) =
                (manifest.digest(), import.expected_sha256.as_deref().map(str::trim));
            match expected.filter(|expected| {
                heartwood_protocol::Digest::typed(expected).as_ref() != Some(&found)
            }) {
                Some(expected) => Err(Code::WrongHash.says(
                    format!(
                        "the model's digest is {found}, not {expected:.80}, so it was not imported"
                    ),
                    "check that this is the bundle that was exported, and copy it again",
                )),
                None => Ok(manifest),
            }
        })
    }
}

fn copy(site: &Site, path: &Path, stage: &Path, meter: &Meter) -> Result<Manifest> {
    let (folder, file) = Folder::around(path)?;
    let description = describe(&folder, file.as_deref())?;
    let is_gguf = description.needs.runtime == Runtime::LlamaCpp;
    if !is_gguf {
        description
            .weights
            .iter()
            .try_for_each(|name| safetensors::tensors(&folder, name).map(drop))?;
    }
    let converted = Conversion::choose(site, &folder, &description, None)?
        .map(|conversion| conversion.needs(&description));
    let bytes =
        description.files().fold(0, |all: u64, name| all.saturating_add(folder.sizes()[name]));
    transfer::require_room(
        stage,
        bytes.saturating_add(converted.as_ref().map_or(0, |needs| needs.weight_bytes)),
    )?;

    let real = folder.path().canonicalize().map_err(storage("read", path))?;
    let real = real.to_string_lossy();
    let name = match real.split_once("/snapshots/") {
        _ if is_gguf => without_ending(&description.weights[0]),
        // A hub's cache names a model's folder by its commit, below `models--OWNER--NAME`.
        Some((cache, _)) => base_name(cache).rsplit("--").next().unwrap_or_default(),
        None => base_name(&real),
    };
    let mut manifest = Manifest::new(name, converted.unwrap_or(description.needs.clone()).runtime);
    meter.begin(format!("Copying {}", manifest.id), bytes);
    for name in description.files() {
        // The other runtimes know a GGUF file by its ending.
        let own_name = if is_gguf && !name.to_lowercase().ends_with(".gguf") {
            format!("{name}.gguf")
        } else {
            name.clone()
        };
        let copied = transfer::copy(folder.open(name)?, stage, &own_name, meter);
        manifest.files.push(copied.map_err(|spill| spill.reading(&folder.path().join(name)))?);
    }
    Ok(manifest)
}

fn without_ending(name: &str) -> &str {
    let split = name.rsplit_once('.').filter(|(_, ending)| ending.eq_ignore_ascii_case("gguf"));
    split.map_or(name, |(stem, _)| stem)
}

/// Judges the staged files themselves, and converts them if the manifest's runtime needs that.
pub(super) fn finish(stage: &Path, manifest: &mut Manifest, meter: &Meter) -> Result<()> {
    let staged = Folder::read(stage)?;
    let description = describe(&staged, None)?;
    if let Some(stray) =
        staged.sizes().keys().find(|name| !description.files().any(|own| own == *name))
    {
        return Err(Code::UnsafeModel.says(
            format!("{stray} is not among the weights, tokenizer and settings of a model"),
            "import the model from its own files",
        ));
    }
    if description.needs.runtime == Runtime::Vllm {
        description
            .weights
            .iter()
            .try_for_each(|name| safetensors::tensors(&staged, name).map(drop))?;
    }
    if let Some(conversion) = Conversion::require(&staged, &description, manifest.runtime)? {
        let converted = conversion.write(&staged, &description, meter)?;
        for file in std::mem::replace(&mut manifest.files, vec![converted]) {
            fs::remove_file(stage.join(file.name)).map_err(storage("write in", stage))?;
        }
    }
    manifest.files.sort();
    match manifest.fault() {
        Some(fault) => Err(Code::UnusableModel
            .says(format!("the model cannot be kept: {fault}"), "correct that, and try again")),
        None => Ok(()),
    }
}
