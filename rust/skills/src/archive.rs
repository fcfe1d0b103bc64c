//! A tree as a zip, whose members are `<name>/<path>`.
//!
//! Nothing is unpacked to disk, and no member is inflated past the size that was signed for it.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use heartwood_protocol::skills::SkillFile;
use heartwood_protocol::{Diagnostic, Result};
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};

use crate::tree::{Tree, TreeBuilder, refusal};

pub(crate) const MAX_ARCHIVE_BYTES: u64 = 72 << 20;

/// Of a Unix mode. An archive from another system has none.
const KIND_BITS: u32 = 0o170_000;
const PLAIN_FILE: u32 = 0o100_000;

/// The caller still has to compare the tree with the manifest.
pub(crate) fn unpack(zip: &[u8], name: &str, manifest: &[SkillFile]) -> Result<Tree> {
    let refuse = |member: &str, why: &str| refusal(member, why, "tell whoever publishes it");
    let damaged = |error: &dyn std::error::Error| -> Diagnostic {
        refuse(&format!("{name}.zip"), &format!("is damaged: {error}"))
    };
    let archive = ZipArchive::from_slice(zip).map_err(|error| damaged(&error))?;
    let mut tree = TreeBuilder::default();
    for header in archive.entries() {
        let header = header.map_err(|error| damaged(&error))?;
        let member = String::from_utf8_lossy(header.file_path().as_bytes());
        let kind = header.mode().value() & KIND_BITS;
        if header.is_dir() || !matches!(kind, 0 | PLAIN_FILE) {
            return Err(refuse(&member, "is a link, a folder or a special file"));
        }
        let path = member.strip_prefix(name).and_then(|rest| rest.strip_prefix('/'));
        let listed = manifest.iter().find(|file| Some(file.path.as_str()) == path);
        let listed = listed.ok_or_else(|| refuse(&member, "is not in the signed list of files"))?;
        tree.add(&listed.path, listed.executable, |limit| {
            let packed =
                archive.get_entry(header.wayfinder()).map_err(|error| damaged(&error))?.data();
            let reader: Box<dyn Read> = match header.compression_method() {
                CompressionMethod::STORE => Box::new(packed),
                CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(packed)),
                _ => return Err(refuse(&member, "is compressed with another method than deflate")),
            };
            let mut content = Vec::new();
            let mut bounded = reader.take(limit.min(listed.size.saturating_add(1)));
            bounded.read_to_end(&mut content).map_err(|error| damaged(&error))?;
            match content.len() as u64 > listed.size {
                true => Err(refuse(&member, "expands past the size that was signed")),
                false => Ok(content),
            }
        })?;
    }
    Ok(tree.finish())
}

/// The same tree always gives the same members, with no times.
pub(crate) fn pack(tree: &Tree, name: &str) -> io::Result<Vec<u8>> {
    let pack = || -> Result<Vec<u8>, rawzip::Error> {
        let mut archive = ZipArchiveWriter::new(Vec::new());
        for (file, content) in tree.files() {
            let (mut member, config) = archive
                .new_file(format!("{name}/{}", file.path))
                .compression_method(CompressionMethod::DEFLATE)
                .unix_permissions(PLAIN_FILE | if file.executable { 0o755 } else { 0o644 })
                .start()?;
            let mut writer = config.wrap(DeflateEncoder::new(&mut member, Compression::default()));
            writer.write_all(content)?;
            let (encoder, descriptor) = writer.finish()?;
            encoder.finish()?;
            member.finish(descriptor)?;
        }
        archive.finish()
    };
    pack().map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::tree::tests::tree;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_damaged_archive_is_refused_or_unpacks_within_the_signed_sizes(
            damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..4),
        ) {
            let original = tree(&[("SKILL.md", &[b'a'; 500]), ("scripts/\u{e9}.py", b"print()")]).unwrap();
            let manifest: Vec<_> = original.manifest().cloned().collect();
            let mut zip = pack(&original, "x").unwrap();
            damage.iter().for_each(|(at, byte)| *at.get_mut(&mut zip) = *byte);
            match unpack(&zip, "x", &manifest) {
                Ok(tree) if damage.is_empty() => prop_assert_eq!(tree.digest(), original.digest()),
                Ok(tree) => prop_assert!(tree.manifest().map(|file| file.size).sum::<u64>() <= 507),
                Err(_) => prop_assert!(!damage.is_empty()),
            }
        }
    }
}
