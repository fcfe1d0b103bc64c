//! Making and updating a signed repository.
//!
//! What has been published is known from the publisher's own folder, never from the repository:
//! whoever can write to a web server must not get a signature by it. The state is saved before the
//! repository is touched and the timestamp is written last, so a run that dies can just be repeated.

mod keys;
mod metadata;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use heartwood_project::private::{newer_format, storage, sync_folder_of};
use heartwood_project::{User, enclosing_project, write_private};
use heartwood_protocol::{Code, Diagnostic, Digest, Platform, Result, wire};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::keys::Keys;
use crate::catalog::{self, Catalog, Claims, Entry};
use crate::definition::Definition;
use crate::memory::{now, take_turn};
use crate::repository::{Datastore, Repository};
use crate::{archive, folder, registry};

const STATE: &str = "published.json";
const DAY: i64 = 24 * 3600;

pub struct Publication {
    /// Holds one folder for each Skill. Without it, the catalog is signed again as it is.
    pub skills: Option<PathBuf>,
    pub repository: PathBuf,
    pub keys: PathBuf,
    pub valid_days: u16,
    /// Names or digests, with the reason.
    pub revoke: Option<(Vec<String>, String)>,
    pub rotate_keys: bool,
    /// A repository's address, and a commit.
    pub built_from: Option<(String, String)>,
}

#[derive(Serialize)]
pub struct Published {
    pub repository: String,
    /// The file to hand to those who will trust it.
    pub trusted_root: String,
    pub version: u64,
    pub expires_at: String,
    pub skills: Vec<PublishedSkill>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct PublishedSkill {
    pub name: String,
    pub version: String,
    pub tree_sha256: Option<Digest>,
    pub revoked: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    version: u32,
    /// Of the last targets, snapshot and timestamp.
    release: u64,
    /// Signed, oldest first.
    roots: Vec<Value>,
    catalog: Catalog,
    /// The bare digest of everything ever published, by `name version`.
    history: BTreeMap<String, String>,
}

pub fn publish(wanted: &Publication, user: &User) -> Result<Published> {
    let (repository, folder) = (real(&wanted.repository)?, real(&wanted.keys)?);
    let inside = [Some(repository.clone()), wanted.skills.as_deref().map(real).transpose()?];
    if inside.iter().flatten().any(|public| folder.starts_with(public))
        || enclosing_project(&folder, user).is_some()
    {
        return Err(refusal(
            "the keys would lie in the repository, among the Skills, or in a project",
            "give `--keys` a private folder of its own",
        ));
    }
    check_provenance(wanted.built_from.as_ref())?;
    let skills = wanted.skills.as_deref().map(read_all).transpose()?;
    let is_new = !folder.join(STATE).exists();
    if is_new && skills.is_none() {
        return Err(refusal(
            "nothing has been published with these keys",
            "name the folder of Skills, or the right `--keys`",
        ));
    }
    let _turn = take_turn(&folder.join(STATE))?;
    let mut state = State::read(&folder.join(STATE))?;
    state.refuse_foreign(&repository)?;
    let (mut warnings, earlier) = (Vec::new(), state.history.clone());
    let archives = match skills {
        Some(skills) => state.replace(skills, wanted.built_from.as_ref(), &mut warnings)?,
        None => Vec::new(),
    };
    if let Some((names, reason)) = &wanted.revoke {
        names.iter().try_for_each(|name| state.revoke(name, reason.trim(), &earlier))?;
    }
    for entry in &mut state.catalog.entries {
        entry.revocation_reason = state.catalog.revoked.get(&entry.claims.tree_sha256).cloned();
        entry.revoked = entry.revocation_reason.is_some();
        warnings.extend(entry.revoked.then(|| {
            format!(
                "The latest `{}` is revoked, which stops every version of it \
                 until you publish a later one.",
                entry.claims.name
            )
        }));
    }
    state.catalog.check().map_err(|why| {
        refusal(&format!("the catalog {why}"), "give each Skill its own `heartwood.id`")
    })?;

    let (keys, expires) =
        (Keys { folder: &folder, user }, now() + i64::from(wanted.valid_days) * DAY);
    let root = metadata::next_root(state.roots.last(), &keys, expires, wanted.rotate_keys)?;
    state.roots.extend(root);
    state.release += 1;
    let files = metadata::release(&state.roots, &state.catalog, state.release, expires, &keys)?;
    write_private(&folder.join(STATE), &wire::line(&state))?;
    archives
        .into_iter()
        .chain(files)
        .try_for_each(|(path, content)| put(&repository.join(path), &content))?;
    let trusted_root = folder.join("root.json");
    put(&trusted_root, &wire::line(&state.roots.last()))?;
    state.verify(&repository)?;

    let listed = |entry: &Entry| PublishedSkill {
        name: entry.claims.name.clone(),
        version: entry.claims.policy.version.clone(),
        tree_sha256: catalog::digest(&entry.claims.tree_sha256),
        revoked: entry.revoked,
    };
    Ok(Published {
        repository: repository.display().to_string(),
        trusted_root: trusted_root.display().to_string(),
        version: state.release,
        expires_at: metadata::time(expires),
        skills: state.catalog.entries.iter().map(listed).collect(),
        warnings,
    })
}

impl State {
    fn read(file: &Path) -> Result<Self> {
        let bytes = match fs::read(file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return Ok(Self { version: 1, ..Self::default() });
            }
            read => read.map_err(storage("read", file))?,
        };
        let value: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if value["version"].as_u64().is_some_and(|version| version > 1) {
            return Err(newer_format(file));
        }
        serde_json::from_value(value).map_err(|_| {
            refusal(&format!("{} is damaged", file.display()), "restore it from a backup")
        })
    }

    /// Writing over another publisher's work, or over a later release, would strand its users.
    fn refuse_foreign(&self, repository: &Path) -> Result<()> {
        let read = |name| {
            serde_json::from_slice::<Value>(&fs::read(repository.join("metadata").join(name)).ok()?)
                .ok()
        };
        let release =
            read("timestamp.json").and_then(|timestamp| timestamp["signed"]["version"].as_u64());
        if read("1.root.json").is_some_and(|root| Some(&root) != self.roots.first())
            || release > Some(self.release)
        {
            let why = format!(
                "{} was published with other keys, or with a later copy of these",
                repository.display()
            );
            return Err(refusal(
                &why,
                "give the `--keys` folder that it was last published with, or a new `--repository`",
            ));
        }
        Ok(())
    }

    /// Makes the catalog list `skills`, and returns their archives, each with its place.
    fn replace(
        &mut self,
        skills: Vec<(Claims, Vec<u8>)>,
        built_from: Option<&(String, String)>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let (mut entries, mut archives) = (Vec::new(), Vec::new());
        for (claims, archive) in skills {
            let release = format!("{} {}", claims.name, claims.policy.version);
            if *self.history.entry(release.clone()).or_insert_with(|| claims.tree_sha256.clone())
                != claims.tree_sha256
            {
                return Err(refusal(
                    &format!("{release} has been published with other content"),
                    "raise `heartwood.version` in its SKILL.md",
                ));
            }
            let same = self.catalog.entry(&claims.name).filter(|old| old.claims == claims);
            let built_from = built_from
                .cloned()
                .or_else(|| same?.source_repository.clone().zip(same?.source_revision.clone()));
            let entry = Entry::new(claims, &archive, built_from);
            archives.push((metadata::place(&entry.target, &entry.archive_sha256), archive));
            entries.push(entry);
        }
        if entries.iter().any(|entry| entry.source_revision.is_none()) {
            warnings.push(
                "Without --source-repository and --source-revision, the Python \
                 Heartwood will not read this catalog."
                    .to_owned(),
            );
        }
        for old in std::mem::take(&mut self.catalog.entries) {
            match entries.iter().any(|entry| entry.claims.name == old.claims.name) {
                true => {}
                false if old.revoked => entries.push(old),
                false => warnings.push(format!(
                    "`{}` is not in the folder, so it is withdrawn: installed copies stop working.",
                    old.claims.name
                )),
            }
        }
        entries.sort_by(|a, b| a.claims.name.cmp(&b.claims.name));
        self.catalog.entries = entries;
        Ok(archives)
    }

    /// A name stands for its `earlier` versions, so one run can publish a fix and revoke the rest.
    fn revoke(
        &mut self,
        wanted: &str,
        reason: &str,
        earlier: &BTreeMap<String, String>,
    ) -> Result<()> {
        let is_meant = |(release, _): &(&String, &String)| {
            release.split(' ').next() == Some(wanted) && earlier.contains_key(*release)
                || release.replace(' ', "@") == wanted
        };
        // Any digest can be revoked, such as one that a stolen key signed.
        let given = Digest::typed(wanted);
        let digests = self.history.iter().filter(is_meant).map(|(_, digest)| digest.clone());
        let digests: Vec<_> = digests.chain(given.map(|digest| digest.hex().to_owned())).collect();
        if digests.is_empty() {
            return Err(refusal(
                &format!("`{wanted:.80}` has never been published here"),
                "give a Skill's name, NAME@VERSION or a digest",
            ));
        } else if reason.is_empty() {
            return Err(refusal("the reason is empty", "say why, for those who have installed it"));
        }
        self.catalog.revoked.extend(digests.into_iter().map(|digest| (digest, reason.to_owned())));
        Ok(())
    }

    /// Reads it all back as a researcher's Heartwood would.
    fn verify(&self, repository: &Path) -> Result<()> {
        let (metadata, targets) = registry::folders(repository)
            .ok_or_else(|| refusal("the repository has no usable path", "choose another"))?;
        let anchor = self.roots.first().map(Value::to_string).unwrap_or_default();
        let loaded = Repository::load(
            "the repository".to_owned(),
            (&metadata, &targets),
            &anchor,
            &mut Datastore::new(),
        );
        let verified = loaded.and_then(|loaded| {
            loaded
                .catalog()?
                .entries
                .iter()
                .filter(|entry| !entry.revoked)
                .try_for_each(|entry| loaded.archive(entry).map(drop))
        });
        verified.map_err(|error| Diagnostic {
            hint: "publish again, naming the folder of Skills, to write every file anew".to_owned(),
            ..error
        })
    }
}

fn read_all(skills: &Path) -> Result<Vec<(Claims, Vec<u8>)>> {
    let entries = fs::read_dir(skills).map_err(|error| {
        refusal(
            &format!("{} cannot be read: {}", skills.display(), error.kind()),
            "name the folder that holds the Skills' folders",
        )
    })?;
    let folders = entries.flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = folders
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| !name.starts_with('.'))
        .collect();
    names.sort();
    if names.is_empty() || skills.join("SKILL.md").exists() {
        return Err(refusal(
            &format!("{} is not a folder of Skills", skills.display()),
            "name the folder that holds one folder for each Skill",
        ));
    }
    let read = |name: &str| {
        let tree = folder::read(skills, name)?;
        let definition = Definition::read(&tree, name)?;
        if let Some(fault) = definition.faults.first() {
            return Err(
                Code::SkillNotAllowed.says(format!("the Skill {fault}"), "correct its SKILL.md")
            );
        }
        // They hold keys and notebook outputs, and an archive once published stays so.
        let is_stray =
            |path: &str| path.split('/').any(|part| part.starts_with('.') || part == "__pycache__");
        let claims = Claims::of(&tree, &definition)?;
        if let Some(stray) = tree.manifest().find(|file| is_stray(&file.path)) {
            return Err(refusal(
                &format!("`{}` is a hidden or cached file", stray.path),
                "remove it from the Skill's folder",
            ));
        } else if !claims
            .policy
            .platforms
            .iter()
            .any(|named| Platform::ALL.iter().any(|it| it.name() == named))
        {
            return Err(refusal(
                "it names no platform that Heartwood knows",
                "set `heartwood.platforms` to generic, terra, verily or carina",
            ));
        }
        Ok((claims, archive::pack(&tree, name).map_err(storage("pack", skills))?))
    };
    let named = |name: &String| {
        read(name).map_err(|error| Diagnostic {
            message: format!("nothing was published, because of `{name}`: {}", error.message),
            ..error
        })
    };
    names.iter().map(named).collect()
}

fn check_provenance(built_from: Option<&(String, String)>) -> Result<()> {
    let Some((address, commit)) = built_from else { return Ok(()) };
    let is_plain = |url: url::Url| {
        url.scheme() == "https" && url.username().is_empty() && url.password().is_none()
    };
    let is_commit =
        commit.len() == 40 && commit.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    match url::Url::parse(address).is_ok_and(is_plain) && is_commit {
        true => Ok(()),
        false => Err(refusal(
            "the source is not an https:// address with no login, and a full commit",
            "take the commit from `git rev-parse HEAD`",
        )),
    }
}

/// With links followed as far as the path exists.
fn real(path: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(path).map_err(storage("find", path))?;
    let found = whole
        .ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(whole.strip_prefix(above).ok()?)));
    Ok(found.map_or(whole.clone(), |real| real.components().collect()))
}

/// In one step, and readable by a web server.
fn put(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let put = || {
        let missing: Vec<_> = folder.ancestors().take_while(|above| !above.exists()).collect();
        fs::create_dir_all(folder)?;
        missing
            .into_iter()
            .try_for_each(|made| fs::set_permissions(made, fs::Permissions::from_mode(0o755)))?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        sync_folder_of(path)
    };
    put().map_err(storage("write", path))
}

fn refusal(why: &str, hint: &str) -> Diagnostic {
    Code::CannotPublish.says(why, hint)
}
