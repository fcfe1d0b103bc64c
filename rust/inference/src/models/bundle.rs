//! A model as one file, for a host with no internet: a plain tar archive, with the manifest first.
//!
//! Nothing is unpacked by the name that the archive gives it. An entry is written only if it is the
//! regular file that the manifest names next, and the manifest's names are plain.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use heartwood_project::private::{newer_format, storage};
use heartwood_protocol::{Code, Diagnostic, Result, wire};
use serde_json::Value;

use super::manifest::VERSION;
use super::transfer::{self, Tally, TransferError};
use super::{Manifest, Store};
use crate::Meter;

const MANIFEST: &str = "heartwood-model.json";
const FILES: &str = "model";
const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const BLOCK: u64 = 512;

/// Reads all of it, and keeps nothing.
pub fn inspect_bundle(path: &Path, meter: &Meter) -> Result<Manifest> {
    unpack(path, None, meter)
}

pub(super) fn is_bundle(path: &Path) -> bool {
    let mut start = [0; 262];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start.ends_with(b"ustar")
}

pub(super) fn unpack(path: &Path, stage: Option<&Path>, meter: &Meter) -> Result<Manifest> {
    let bad = |why: &str| -> Diagnostic {
        Code::BadBundle.says(
            format!("{} is not a sound model bundle: {why}", path.display()),
            "copy it again, uncompressed, or make a new one with `heartwood models export`",
        )
    };
    path.metadata().map_err(storage("read", path))?;
    if !is_bundle(path) {
        return Err(bad("it is not a tar archive"));
    }
    let mut archive =
        tar::Archive::new(BufReader::new(File::open(path).map_err(storage("read", path))?));
    // Raw, so that no extension of the format is read into memory or obeyed.
    let mut entries = archive.entries().map_err(storage("read", path))?.raw(true);
    let mut next = |expected: Option<&str>| match entries
        .next()
        .transpose()
        .map_err(|_| bad("it is cut short or damaged"))?
    {
        None => expected.map_or(Ok(None), |name| Err(bad(&format!("{name} is missing")))),
        Some(entry)
            if entry.header().entry_type().is_file()
                && expected.map(str::as_bytes) == Some(&entry.path_bytes()) =>
        {
            Ok(Some(entry))
        }
        Some(entry) => Err(bad(&format!(
            "it holds `{:.200}` where {} belongs",
            String::from_utf8_lossy(&entry.path_bytes()),
            expected.map_or("nothing more".to_owned(), |name| format!("the regular file {name}"))
        ))),
    };
    let written =
        next(Some(MANIFEST))?.map(|entry| serde_json::from_reader(entry.take(MAX_MANIFEST_BYTES)));
    let written: Value = written.and_then(Result::ok).unwrap_or_default();
    if written["version"].as_u64().is_some_and(|version| version > VERSION.into()) {
        return Err(newer_format(path));
    }
    let manifest: Manifest =
        serde_json::from_value(written).map_err(|_| bad("its manifest cannot be read"))?;
    manifest.fault().map_or(Ok(()), |fault| Err(bad(&fault)))?;
    stage.map(|stage| transfer::require_room(stage, manifest.bytes())).transpose()?;
    meter.begin("Checking the bundle", manifest.bytes());
    for file in &manifest.files {
        let Some(entry) = next(Some(&format!("{FILES}/{}", file.name)))? else { continue };
        let entry = entry.take(file.bytes.saturating_add(1));
        let found = match stage {
            Some(stage) => transfer::copy(entry, stage, &file.name, meter),
            None => {
                let mut tally = Tally::default();
                tally
                    .copy_hashed(entry, (io::sink(), path), meter)
                    .map(|()| tally.named(&file.name))
            }
        };
        match found.map_err(|spill: TransferError| spill.reading(path))? {
            found if found.bytes < file.bytes => {
                return Err(bad(&format!("{} is cut short", file.name)));
            }
            found if found != *file => {
                return Err(bad(&format!(
                    "{} does not have the SHA-256 that the manifest gives",
                    file.name
                )));
            }
            _ => {}
        }
    }
    next(None)?;
    Ok(manifest)
}

impl Store<'_> {
    /// The file appears whole or not at all, and replaces nothing.
    pub fn export(&self, name: &str, path: &str, meter: &Meter) -> Result<Manifest> {
        let (manifest, path) = (self.require(name)?, self.project.typed_path(path));
        let folder = path.parent().unwrap_or(Path::new("/"));
        let real = folder.canonicalize().map_err(storage("write in", folder))?;
        if path.symlink_metadata().is_ok() || real.starts_with(self.project.state()) {
            return Err(Code::UnusableFile.says(
                format!("{} is there already, or is among Heartwood's own files", path.display()),
                "give the name of a new file",
            ));
        }
        transfer::require_room(folder, manifest.bytes())?;
        let manifest = self.verify(manifest, meter)?.manifest().clone();
        let mut draft = tempfile::Builder::new()
            .prefix(".draft-")
            .tempfile_in(folder)
            .map_err(storage("write in", folder))?;
        meter.begin("Writing the bundle", manifest.bytes());
        let listing = wire::line(&manifest);
        add(&mut draft, &path, (MANIFEST, listing.len() as u64), |to| {
            to.write_all(&listing).map_err(storage("write", &path))
        })?;
        for file in &manifest.files {
            let source = self.path(&manifest.id).join(&file.name);
            let from = File::open(&source).map_err(storage("read", &source))?;
            add(&mut draft, &path, (&format!("{FILES}/{}", file.name), file.bytes), |to| {
                Tally::default()
                    .copy_hashed(from, (to, &path), meter)
                    .map_err(|spill| spill.reading(&source))
            })?;
        }
        let ended =
            draft.write_all(&[0; 2 * BLOCK as usize]).and_then(|()| draft.as_file().sync_all());
        ended
            .and_then(|()| Ok(draft.persist_noclobber(&path)?))
            .map_err(storage("write", &path))?;
        Ok(manifest)
    }
}

fn add<W: Write>(
    to: &mut W,
    path: &Path,
    (name, bytes): (&str, u64),
    content: impl FnOnce(&mut W) -> Result<()>,
) -> Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(bytes);
    header.set_mode(0o644);
    header.set_path(name).map_err(|_| {
        Code::UnusableModel.says(
            format!("{name} has too long a name for a bundle"),
            "import the model under a file name of at most 100 characters",
        )
    })?;
    header.set_cksum();
    to.write_all(header.as_bytes()).map_err(storage("write", path))?;
    content(to)?;
    to.write_all(&vec![0; (bytes.next_multiple_of(BLOCK) - bytes) as usize])
        .map_err(storage("write", path))
}
