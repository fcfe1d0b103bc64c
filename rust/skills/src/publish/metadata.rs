//! TUF's four roles, as consistent snapshots: no file but the timestamp is ever rewritten.

use heartwood_protocol::{Digest, Result, wire};
use serde_json::{Map, Value, json};

use super::DAY;
use super::keys::{Key, Keys};
use crate::catalog::Catalog;
use crate::memory::now;

const SPEC_VERSION: &str = "1.0.31";
const ROOT_DAYS: i64 = 5 * 365;

/// A root to follow `last`, if the keys are to change or it would expire before `expires`.
pub(super) fn next_root(
    last: Option<&Value>,
    keys: &Keys,
    expires: i64,
    rotate: bool,
) -> Result<Option<Value>> {
    let lasts = |root: &Value| root["signed"]["expires"].as_str() >= Some(&time(expires));
    if !rotate && last.is_some_and(lasts) {
        return Ok(None);
    }
    let old = last.map(|last| keys.load("root", last)).transpose()?;
    let key = |role| {
        last.filter(|_| !rotate).map_or_else(|| keys.create(role), |last| keys.load(role, last))
    };
    let (root, releases) = (key("root")?, key("targets")?);
    let role = |key: &Key| json!({ "keyids": [key.id()], "threshold": 1 });
    let fields = json!({
        "consistent_snapshot": true,
        "keys": { root.id(): root.public(), releases.id(): releases.public() },
        "roles": { "root": role(&root), "targets": role(&releases), "snapshot": role(&releases), "timestamp": role(&releases) },
    });
    let version = last.and_then(|last| last["signed"]["version"].as_u64()).unwrap_or(0) + 1;
    // The old key's signature is what hands its trust on.
    let signers: Vec<_> = old.iter().filter(|_| rotate).chain([&root]).collect();
    Ok(Some(signed("root", version, now() + ROOT_DAYS * DAY, fields, &signers)))
}

/// The files of one release but its archives, each with its place, in the order for writing them.
pub(super) fn release(
    roots: &[Value],
    catalog: &Catalog,
    version: u64,
    expires: i64,
    keys: &Keys,
) -> Result<Vec<(String, Vec<u8>)>> {
    let key = keys.load("targets", roots.last().unwrap_or(&Value::Null))?;
    let target =
        |length: u64, sha256: &str| json!({ "length": length, "hashes": { "sha256": sha256 } });
    let (mut files, mut targets) = (Vec::new(), Map::new());
    for entry in &catalog.entries {
        targets.insert(entry.target.clone(), target(entry.archive_size, &entry.archive_sha256));
    }
    for (name, content) in catalog.write() {
        let digest = Digest::of(&content);
        targets.insert(name.to_owned(), target(content.len() as u64, digest.hex()));
        files.push((place(name, digest.hex()), content.into_bytes()));
    }
    let role = |role, fields| wire::line(&signed(role, version, expires, fields, &[&key]));
    let naming = |name: &str, content: &[u8]| {
        let mut file = target(content.len() as u64, Digest::of(content).hex());
        file["version"] = version.into();
        json!({ "meta": { name: file } })
    };
    let targets = role("targets", json!({ "targets": targets }));
    let snapshot = role("snapshot", naming("targets.json", &targets));
    let timestamp = role("timestamp", naming("snapshot.json", &snapshot));
    files.push((format!("metadata/{version}.targets.json"), targets));
    files.push((format!("metadata/{version}.snapshot.json"), snapshot));
    files.extend(
        roots
            .iter()
            .zip(1..)
            .map(|(root, version)| (format!("metadata/{version}.root.json"), wire::line(root))),
    );
    files.push(("metadata/timestamp.json".to_owned(), timestamp));
    Ok(files)
}

/// Where a target lies in the repository.
pub(super) fn place(target: &str, sha256: &str) -> String {
    let (folder, name) = target.split_at(target.rfind('/').map_or(0, |at| at + 1));
    format!("targets/{folder}{sha256}.{name}")
}

pub(super) fn time(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds).unwrap_or_default().to_string()
}

fn signed(role: &str, version: u64, expires: i64, mut fields: Value, keys: &[&Key]) -> Value {
    (fields["_type"], fields["spec_version"]) = (role.into(), SPEC_VERSION.into());
    (fields["version"], fields["expires"]) = (version.into(), time(expires).into());
    json!({ "signatures": Vec::from_iter(keys.iter().map(|key| key.sign(&fields))), "signed": fields })
}
