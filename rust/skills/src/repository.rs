//! One visit to a TUF repository. tough checks signatures, thresholds, expiry, rollback, root
//! rotation and hashes; this words its verdicts, and keeps what it needs from one visit to the next.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::fs;
use std::path::Path;

use heartwood_project::private::storage;
use heartwood_protocol::{Code, Diagnostic, Digest, NextStep, Result};
use tough::error::Error;
use tough::schema::Target;
use tough::{IntoVec, RepositoryLoader, TargetName, TransportErrorKind};
use url::Url;

use crate::archive::MAX_ARCHIVE_BYTES;
use crate::catalog::{CATALOG, Catalog, Entry, MAX_CATALOG_BYTES, REVOCATIONS};
use crate::transport::Fetcher;

/// Its files, by name. tough rewrites them in place, which a crash could tear, so it gets copies.
pub(crate) type Datastore = BTreeMap<String, String>;

const KEPT: [&str; 4] = ["root.json", "timestamp.json", "snapshot.json", "targets.json"];
const TELL: &str = "nothing was taken from it; tell whoever publishes it";

pub(crate) struct Repository {
    /// How messages name it.
    title: String,
    verified: tough::Repository,
    runtime: Runtime,
    _datastore: tempfile::TempDir,
}

/// Does not wait, as it ends, for a name lookup that hangs.
struct Runtime(Option<tokio::runtime::Runtime>);

impl Repository {
    /// Brings `datastore` up to date with whatever was verified, even if a later step fails.
    pub(crate) fn load(
        title: String,
        (metadata, targets): (&Url, &Url),
        anchor: &str,
        datastore: &mut Datastore,
    ) -> Result<Self> {
        let scratch = |error| storage("work in", &std::env::temp_dir())(error);
        let folder = tempfile::tempdir().map_err(scratch)?;
        for (name, text) in KEPT.iter().filter_map(|name| datastore.get_key_value(*name)) {
            fs::write(folder.path().join(name), text).map_err(scratch)?;
        }
        // tough stores the newest root, but starts from the one that it is given.
        let root = datastore.get("root.json").map_or(anchor, String::as_str).to_owned();
        let fetcher = Fetcher::new(targets).map_err(|error| unreachable(&title, &error))?;
        let loader = RepositoryLoader::new(&root, metadata.clone(), targets.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = Runtime(Some(runtime.map_err(scratch)?));
        let loaded = runtime.run(loader.transport(fetcher).datastore(folder.path()).load());
        keep(folder.path(), datastore);
        let verified = loaded.map_err(|error| verdict(&title, &error))?;
        Ok(Self { title, verified, runtime, _datastore: folder })
    }

    /// When the first of its metadata expires, in Unix seconds.
    pub(crate) fn expires(&self) -> i64 {
        let all = &self.verified;
        let delegated = all.targets().signed.signed_delegated_targets();
        let top = [
            all.root().signed.expires,
            all.timestamp().signed.expires,
            all.snapshot().signed.expires,
            all.targets().signed.expires,
        ];
        let times = top.into_iter().chain(delegated.iter().map(|role| role.signed.targets.expires));
        times.map(|time| time.as_second()).min().unwrap_or_default()
    }

    pub(crate) fn catalog(&self) -> Result<Catalog> {
        let catalog = self.read(CATALOG, MAX_CATALOG_BYTES)?;
        let catalog = catalog.ok_or_else(|| self.untrusted("has no signed catalog.json"))?;
        Catalog::read(&catalog, self.read(REVOCATIONS, MAX_CATALOG_BYTES)?.as_deref())
            .map_err(|why| self.untrusted(&format!("has a catalog that {why}")))
    }

    pub(crate) fn archive(&self, entry: &Entry) -> Result<Vec<u8>> {
        let archive = self.read(&entry.target, MAX_ARCHIVE_BYTES)?;
        let is_listed = |archive: &Vec<u8>| {
            archive.len() as u64 == entry.archive_size
                && Digest::of(archive).hex() == entry.archive_sha256
        };
        archive.filter(is_listed).ok_or_else(|| {
            self.untrusted(&format!(
                "has not signed the archive that its catalog names for `{}`",
                entry.claims.name
            ))
        })
    }

    /// All of the target or nothing, since tough checks its hash only at the end.
    fn read(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let failed = |error| verdict(&self.title, &error);
        let name = TargetName::new(name).map_err(failed)?;
        let signed = self.verified.targets().signed.find_target(&name, false);
        if matches!(signed, Ok(Target { length, .. }) if *length > limit) {
            return Err(self.untrusted(&format!(
                "has a `{}` of over {} MiB",
                name.raw(),
                limit >> 20
            )));
        }
        let read = async {
            match self.verified.read_target(&name).await? {
                Some(stream) => stream.into_vec().await.map(Some),
                None => Ok(None),
            }
        };
        self.runtime.run(read).map_err(failed)
    }

    fn untrusted(&self, why: &str) -> Diagnostic {
        Code::SourceUntrusted.says(format!("{} {why}", self.title), TELL)
    }
}

impl Runtime {
    /// On a thread of its own, since the caller's may be inside another runtime.
    fn run<T: Send>(&self, work: impl Future<Output = T> + Send) -> T {
        let runtime = self.0.as_ref().expect("it is taken only on drop");
        let done = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(work)).join());
        done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

/// tough writes maps in no fixed order, so each file is respelled, to tell when it has changed.
fn keep(folder: &Path, datastore: &mut Datastore) {
    for name in KEPT {
        match fs::read(folder.join(name))
            .map(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes))
        {
            Ok(Ok(value)) => {
                drop(datastore.insert(name.to_owned(), heartwood_audit::canonical(&value)))
            }
            // A write that failed must not erase what was known.
            Ok(Err(_)) => {}
            Err(_) if name == "root.json" => {}
            // tough removes these when their keys are rotated.
            Err(_) => drop(datastore.remove(name)),
        }
    }
}

pub(crate) fn expired(title: &str, what: &str) -> Diagnostic {
    Code::SourceExpired
        .says(
            format!("{title} has {what} that has expired, so a revocation could have been missed"),
            "check this computer's clock",
        )
        .then(NextStep::RefreshSkills)
        .or("ask its publisher to sign it again")
}

fn verdict(title: &str, error: &Error) -> Diagnostic {
    let why = match error {
        Error::ExpiredMetadata { role, .. } => return expired(title, &format!("{role} metadata")),
        Error::Transport { url, source, .. } => {
            let name =
                url.path_segments().and_then(|mut path| path.next_back()).unwrap_or_default();
            // tough's own checks of a stream come wrapped as the transport's.
            match (source.kind(), source.source().and_then(|cause| cause.downcast_ref::<Error>())) {
                (_, Some(_)) => format!("sent a `{name}` that is not the one that was signed"),
                (TransportErrorKind::FileNotFound, _) => {
                    return Code::SourceUnavailable.says(
                        format!("{title} has no `{name}`"),
                        "check its place in the registry, and that all of it was copied there",
                    );
                }
                _ => return unreachable(title, source),
            }
        }
        Error::OlderMetadata { .. }
        | Error::OlderSnapshotInTimestamp { .. }
        | Error::SnapshotRoleRollback { .. }
        | Error::SnapshotRoleMissing { .. } => {
            "has been rolled back: it is older than it was when it was last read".to_owned()
        }
        Error::VersionMismatch { role, .. } => {
            format!("sent another version of its {role} metadata than was signed")
        }
        Error::VerifyMetadata { role, .. } => {
            format!("has {role} metadata that too few of its trusted keys have signed")
        }
        Error::VerifyTrustedMetadata { .. } => {
            "has a trusted root that too few of its own keys have signed".to_owned()
        }
        Error::ParseTrustedMetadata { source, .. } | Error::ParseMetadata { source, .. }
            if source.to_string().contains("Invalid key ID") =>
        {
            let why = format!(
                "{title} names a key by an id that is not the key's hash, as some tuf-on-ci roots do; Heartwood cannot read such metadata"
            );
            return Code::SourceUntrusted.says(
                why,
                "ask its publisher for a root whose key ids are the hashes of the \
                 keys as they are written",
            );
        }
        Error::ParseTrustedMetadata { source, .. } => {
            let why = format!(
                "{title} has a `trusted-root` that is not a TUF root: {:.200}",
                source.to_string()
            );
            return Code::BadSkillSources.says(why, "get its root.json again from its publisher");
        }
        other => format!("fails verification: {:.300}", other.to_string()),
    };
    Code::SourceUntrusted.says(format!("{title} {why}"), TELL)
}

fn unreachable(title: &str, error: &(dyn std::error::Error + 'static)) -> Diagnostic {
    let cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    Code::SourceUnavailable
        .says(
            format!("{title} cannot be reached: {:.200}", cause.to_string()),
            "check the connection and its place in the registry",
        )
        .then(NextStep::RefreshSkills)
}
