use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use heartwood_audit::{Bundle, CHECKPOINT_FILE, PublicKey, RECORDS_FILE, canonical};
use heartwood_protocol::{Code, Digest, Result};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};
use tempfile::TempDir;

const SIGNERS: &[&str] = &["ed25519", "ecdsa-p256"];

/// A bundle of the Python Heartwood's, to be changed.
struct Copy {
    folder: TempDir,
    key: PublicKey,
    lines: Vec<Vec<u8>>,
}

fn captured(signer: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/checkpoints").join(signer)
}

impl Copy {
    fn of(signer: &str) -> Self {
        let (folder, original) = (tempfile::tempdir().unwrap(), captured(signer));
        let read = |name| fs::read(original.join("bundle").join(name)).unwrap();
        fs::write(folder.path().join(CHECKPOINT_FILE), read(CHECKPOINT_FILE)).unwrap();
        let lines =
            read(RECORDS_FILE).split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
        Self { folder, key: PublicKey::read(&original.join("public.pem")).unwrap(), lines }
    }

    fn verify(&self) -> Result<u64> {
        fs::write(self.folder.path().join(RECORDS_FILE), self.lines.concat()).unwrap();
        Ok(Bundle::open(self.folder.path())?.verify(&self.key, |_| {})?.summary().records)
    }

    fn fails_at(&self, entry: usize) -> bool {
        self.verify().is_err_and(|error| error.message.contains(&format!("at entry {entry}:")))
    }

    /// Changes one record, and mends the hashes of `count` records from there on.
    fn forge(&mut self, from: usize, count: usize) {
        let mut head = None;
        for line in self.lines.iter_mut().skip(from).take(count) {
            let mut record: Value = serde_json::from_slice(line).unwrap();
            match head {
                None => record["payload"]["forged"] = json!(true),
                Some(head) => record["previous_event_hash"] = head,
            }
            record["event_hash"] = Value::Null;
            record["event_hash"] = json!(Digest::of(canonical(&record)));
            head = Some(record["event_hash"].clone());
            *line = (canonical(&record) + "\n").into_bytes();
        }
    }
}

#[test]
fn each_bundle_verifies_with_its_own_key_and_not_with_the_other() {
    let (mut first, mut second) = (Copy::of(SIGNERS[0]), Copy::of(SIGNERS[1]));
    assert_eq!((first.verify(), second.verify()), (Ok(67), Ok(65)));
    std::mem::swap(&mut first.key, &mut second.key);
    for copy in [first, second] {
        assert_eq!(copy.verify().unwrap_err().code, Code::BadCheckpoint);
    }
}

#[test]
fn no_part_of_a_bundle_may_be_a_link() {
    let (around, real) = (tempfile::tempdir().unwrap(), captured(SIGNERS[0]).join("bundle"));
    symlink(&real, around.path().join("link")).unwrap();
    for name in ["link", "link/", "link/."] {
        assert!(Bundle::open(&around.path().join(name)).is_err(), "{name}");
    }
    for name in [RECORDS_FILE, CHECKPOINT_FILE] {
        let copy = Copy::of(SIGNERS[0]);
        copy.verify().unwrap();
        fs::remove_file(copy.folder.path().join(name)).unwrap();
        symlink(real.join(name), copy.folder.path().join(name)).unwrap();
        assert!(Bundle::open(copy.folder.path()).is_err(), "{name}");
    }
}

#[test]
fn a_line_without_end_is_refused_before_it_fills_the_memory() {
    let mut copy = Copy::of(SIGNERS[0]);
    copy.lines[3].splice(1..1, vec![b' '; 2 << 20]);
    assert!(
        copy.verify()
            .unwrap_err()
            .message
            .contains("entry 3: its line is cut short, or far too long")
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_changed_byte_of_a_record_names_it(signer in select(SIGNERS), which: Index, at: Index, flip in 1..=255u8) {
        let mut copy = Copy::of(signer);
        let which = which.index(copy.lines.len());
        *at.get_mut(&mut copy.lines[which]) ^= flip;
        prop_assert!(copy.fails_at(which));
    }

    #[test]
    fn any_changed_byte_of_the_checkpoint_fails(signer in select(SIGNERS), at: Index, bit in 0..8u8) {
        let copy = Copy::of(signer);
        let file = copy.folder.path().join(CHECKPOINT_FILE);
        let mut bytes = fs::read(&file).unwrap();
        *at.get_mut(&mut bytes) ^= 1 << bit;
        fs::write(file, bytes).unwrap();
        prop_assert_eq!(copy.verify().unwrap_err().code, Code::BadCheckpoint);
    }

    #[test]
    fn a_removed_repeated_or_moved_record_is_named(one: Index, other: Index, how in 0..4) {
        let mut copy = Copy::of(SIGNERS[0]);
        let (one, other) = (one.index(copy.lines.len()), other.index(copy.lines.len()));
        prop_assume!(one != other);
        let first_bad = match how {
            0 => { copy.lines.remove(one); one }
            1 => { copy.lines.truncate(one); one }
            2 => { copy.lines.insert(one, copy.lines[one].clone()); one + 1 }
            _ => { copy.lines.swap(one, other); one.min(other) }
        };
        prop_assert!(copy.fails_at(first_bad));
    }

    #[test]
    fn mending_the_hashes_only_moves_the_failure(from in 0..60usize, count in 1..7usize, to_the_end: bool) {
        let mut copy = Copy::of(SIGNERS[0]);
        copy.forge(from, if to_the_end { usize::MAX } else { count });
        match to_the_end {
            true => prop_assert!(copy.verify().unwrap_err().message.contains("not those that were signed")),
            false => prop_assert!(copy.fails_at(from + count)),
        }
    }

    #[test]
    fn any_extra_file_is_named(name in "\\.?[a-zA-Z_]{1,12}") {
        let copy = Copy::of(SIGNERS[0]);
        fs::write(copy.folder.path().join(&name), "").unwrap();
        let named = format!("`{name}`");
        prop_assert!(copy.verify().unwrap_err().message.contains(&named));
    }

    /// The checkpoint is made to name the key, so that only the signature stands in its way.
    #[test]
    fn any_other_key_fails(signer in select(SIGNERS), seed in prop::array::uniform32(1..255u8)) {
        let mut copy = Copy::of(signer);
        let own = copy.key.fingerprint();
        copy.key = match copy.key {
            PublicKey::Ed25519(_) => PublicKey::Ed25519(ed25519_dalek::SigningKey::from_bytes(&seed).verifying_key()),
            PublicKey::P256(_) => PublicKey::P256(*p256::ecdsa::SigningKey::from_slice(&seed).unwrap().verifying_key()),
        };
        prop_assert!(copy.verify().unwrap_err().message.contains("was checked against"));
        let file = copy.folder.path().join(CHECKPOINT_FILE);
        let renamed = fs::read_to_string(&file).unwrap().replace(own.as_str(), copy.key.fingerprint().as_str());
        fs::write(file, renamed).unwrap();
        prop_assert!(copy.verify().unwrap_err().message.contains("signature does not match"));
    }
}
