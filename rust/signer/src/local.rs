//! A signer of the user's own, for a workstation and for trying things out.
//!
//! Its key is closed to other users and to actions, but not to the user. So what it signs shows that
//! nobody else changed the record, and says nothing about them.

use std::fs;
use std::path::{Path, PathBuf};

use heartwood_audit::Statement;
use heartwood_project::guarded::Secrecy;
use heartwood_project::private::{ensure_folder, storage};
use heartwood_project::{User, toml_file, write_private};
use heartwood_protocol::evidence::{Algorithm, Identity, LOCAL_SIGNER};
use heartwood_protocol::{ClaimId, Code, Result, random_hex};
use secrecy::SecretString;
use serde::Deserialize;
use toml_edit::{Array, DocumentMut, Item, Table, value};

use crate::key::PrivateKey;
use crate::registry::{self, Registry, is_absent, read_token};
use crate::{GUARD, SIGN_PATH};

const KEY_ID: &str = "local-checkpoint-signing";
const DEFAULT_PORT: u16 = 8771;
const SETTINGS: &str = "signer.toml";
const TOKEN: &str = "token";

pub struct LocalSigner {
    settings: Settings,
    pub(crate) key: PrivateKey,
    pub(crate) token: SecretString,
    pub identity: Identity,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    #[serde(rename = "version", deserialize_with = "toml_file::between::<_, 1, 1>")]
    _version: u32,
    port: u16,
    key_version: u16,
    /// `None` is any.
    deployments: Option<Vec<ClaimId>>,
    retention_policies: Option<Vec<ClaimId>>,
}

/// What is not wished for stays as it is.
#[derive(Default)]
pub struct SignerOptions {
    pub algorithm: Option<Algorithm>,
    pub port: Option<u16>,
    pub deployments: Vec<ClaimId>,
    pub retention_policies: Vec<ClaimId>,
    pub rotate: bool,
}

impl LocalSigner {
    pub fn find(user: &User) -> Result<Option<Self>> {
        let Some(folder) = folder(user).filter(|folder| !is_absent(&folder.join(SETTINGS))) else {
            return Ok(None);
        };
        let file = folder.join(SETTINGS);
        let settings: Settings =
            toml_file::parse(&GUARD.read(&file, Secrecy::Public, user)?, &file)?;
        let key = read_key(&private_file(&folder, settings.key_version), user)?;
        Ok(Some(Self {
            identity: identity(&key, settings.key_version),
            token: read_token(&folder.join(TOKEN), user)?,
            key,
            settings,
        }))
    }

    /// Makes the signer, or changes it, and lists it in the registry. A run that was cut short is
    /// finished by the next, since the signer's own settings are written last.
    pub fn init(user: &User, wishes: &SignerOptions) -> Result<Self> {
        let (folder, registry) = places(user)?;
        ensure_folder(&folder)?;
        let (mut settings, settings_file) =
            (document(&folder.join(SETTINGS), user)?, folder.join(SETTINGS));
        let old = (!settings.is_empty())
            .then(|| toml_file::parse::<Settings>(&settings.to_string(), &settings_file))
            .transpose()?;
        let mut listed = document(&registry, user)?;
        if !listed.is_empty() {
            Registry::parse(&listed.to_string(), registry.clone())?;
        }
        let old_version = old.as_ref().map(|old| old.key_version);
        let public_file = |version| folder.join(format!("public-v{version}.pem"));
        // A retired key has only its public half, which is never replaced.
        let is_unretired = |version: &u16| {
            is_absent(&public_file(*version)) || !is_absent(&private_file(&folder, *version))
        };
        let version = match old_version {
            Some(old) if !wishes.rotate => old,
            old => (old.map_or(1, |old| old.saturating_add(1))..u16::MAX)
                .find(is_unretired)
                .unwrap_or(u16::MAX),
        };
        let port = wishes.port.or(old.map(|old| old.port)).unwrap_or(DEFAULT_PORT);

        let key_file = private_file(&folder, version);
        if old_version != Some(version) && is_absent(&key_file) {
            let key = PrivateKey::generate(wishes.algorithm.unwrap_or(Algorithm::Ed25519));
            write_private(&key_file, key.to_pem().as_bytes())?;
        }
        let key = read_key(&key_file, user)?;
        if wishes.algorithm.is_some_and(|wished| wished != key.public().algorithm()) {
            return Err(Code::BadInput.says(
                "your signer has a key of another algorithm",
                "add `--rotate` for a new key",
            ));
        }
        let (public_file, token_file) = (public_file(version), folder.join(TOKEN));
        write_private(&public_file, key.public().to_pem().as_bytes())?;
        if is_absent(&token_file) {
            write_private(&token_file, random_hex(32).as_bytes())?;
        }

        let identity = identity(&key, version);
        let profile = Table::from_iter([
            ("mode", "development"),
            ("endpoint", &endpoint(port)),
            ("signer_id", LOCAL_SIGNER),
            ("key_id", KEY_ID),
            ("key_version", &identity.key_version),
            ("algorithm", identity.algorithm.name()),
            ("public_key_sha256", identity.public_key_sha256.as_str()),
            ("trusted_public_key", &public_file.to_string_lossy()),
            ("authorization_token_file", &token_file.to_string_lossy()),
        ]);
        enlist(&mut listed, profile, &identity);
        Registry::parse(&listed.to_string(), registry.clone())?;
        write_private(&registry, listed.to_string().as_bytes())?;

        for (name, number) in [("version", 1), ("port", port), ("key_version", version)] {
            settings[name] = value(i64::from(number));
        }
        for (name, ids) in [
            ("deployments", &wishes.deployments),
            ("retention_policies", &wishes.retention_policies),
        ] {
            if !ids.is_empty() {
                settings[name] = value(ids.iter().map(ClaimId::as_str).collect::<Array>());
            }
        }
        write_private(&settings_file, settings.to_string().as_bytes())?;
        // Its public key stays. A retired key that could still sign would be a risk and no use.
        if let Some(retired) = old_version
            .filter(|old| *old != version)
            .map(|old| private_file(&folder, old))
            .filter(|file| !is_absent(file))
        {
            fs::remove_file(&retired).map_err(storage("remove", &retired))?;
        }
        Self::require(user)
    }

    pub fn require(user: &User) -> Result<Self> {
        Self::find(user)?.ok_or_else(|| {
            Code::NoSigner
                .says("you have no signer of your own", "run `heartwood signer init-local`")
        })
    }

    pub fn port(&self) -> u16 {
        self.settings.port
    }

    /// The deployments and the retention policies that it signs for. `None` is any.
    pub fn allowed(&self) -> [Option<&[ClaimId]>; 2] {
        [self.settings.deployments.as_deref(), self.settings.retention_policies.as_deref()]
    }

    pub(crate) fn authorize(&self, statement: &Statement) -> Result<(), String> {
        statement.check()?;
        let claims = [
            ("deployment", &statement.deployment_id),
            ("retention policy", &statement.retention.policy_id),
        ];
        match claims
            .into_iter()
            .zip(self.allowed())
            .find(|((_, id), list)| list.is_some_and(|list| !list.contains(id)))
        {
            Some(((what, id), _)) => Err(format!("it does not sign for the {what} `{id}`")),
            None => Ok(()),
        }
    }
}

pub(crate) fn endpoint(port: u16) -> String {
    format!("http://127.0.0.1:{port}{SIGN_PATH}")
}

pub(crate) fn is_named(identity: &Identity) -> bool {
    identity.signer_id.as_str() == LOCAL_SIGNER && identity.key_id == KEY_ID
}

/// The signer's folder, and the registry that is to list it.
fn places(user: &User) -> Result<(PathBuf, PathBuf)> {
    let Some((folder, registry)) = folder(user).zip(Registry::place(user)) else {
        return Err(Code::Storage
            .says("this account has no home folder for a signer", "set HOME or XDG_CONFIG_HOME"));
    };
    if registry == Path::new(registry::SYSTEM_FILE) {
        return Err(Code::Forbidden.says(
            format!("{} decides which signers are used here", registry.display()),
            "run `heartwood audit signer list` to see them",
        ));
    }
    for path in [&folder, &registry] {
        if !path.is_absolute() || heartwood_project::enclosing_project(path, user).is_some() {
            return Err(Code::BadRegistry.says(
                format!("{} is not a full path outside every project", path.display()),
                "check XDG_CONFIG_HOME and HEARTWOOD_CHECKPOINT_SIGNER_REGISTRY",
            ));
        }
    }
    Ok((folder, registry))
}

/// No profile for another key is replaced, so what that key signed stays verifiable. The default
/// passes on only from one local key to the next.
fn enlist(registry: &mut DocumentMut, profile: Table, identity: &Identity) {
    registry.entry("schema_version").or_insert(value(registry::SCHEMA));
    let field = |name: &str, key: &str| registry.get("profiles")?.get(name)?.get(key)?.as_str();
    let mut names =
        (1..).map(|n| if n == 1 { LOCAL_SIGNER.to_owned() } else { format!("{LOCAL_SIGNER}-{n}") });
    let is_free = |name: &String| {
        field(name, "public_key_sha256")
            .is_none_or(|key| key == identity.public_key_sha256.as_str())
    };
    let name = names.find(is_free).unwrap_or_default();
    let default = registry.get("default_profile").and_then(Item::as_str);
    if default.is_none_or(|default| field(default, "signer_id") == Some(LOCAL_SIGNER)) {
        registry["default_profile"] = value(&name);
    }
    let mut profiles = Table::new();
    profiles.set_implicit(true);
    let profiles = registry.entry("profiles").or_insert(profiles.into());
    profiles.as_table_like_mut().map(|profiles| profiles.insert(&name, profile.into()));
}

/// Empty if there is no such file yet.
fn document(file: &Path, user: &User) -> Result<DocumentMut> {
    let text =
        if is_absent(file) { String::new() } else { GUARD.read(file, Secrecy::Public, user)? };
    toml_file::editable(&text, file)
}

fn read_key(file: &Path, user: &User) -> Result<PrivateKey> {
    PrivateKey::read(file, user, "run `heartwood signer init-local --rotate` for a new one")
}

fn identity(key: &PrivateKey, version: u16) -> Identity {
    Identity {
        signer_id: LOCAL_SIGNER.parse().expect("it is a valid id"),
        key_id: KEY_ID.to_owned(),
        key_version: format!("v{version}"),
        algorithm: key.public().algorithm(),
        public_key_sha256: key.public().fingerprint(),
    }
}

fn folder(user: &User) -> Option<PathBuf> {
    Some(user.config.as_ref()?.join("local-signer"))
}

fn private_file(folder: &Path, version: u16) -> PathBuf {
    folder.join(format!("private-v{version}.pem"))
}
