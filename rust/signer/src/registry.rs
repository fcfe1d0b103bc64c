//! `checkpoint-signers.toml`: the signers that may be used, each pinned to one key.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heartwood_audit::{Bundle, PublicKey};
use heartwood_project::guarded::Secrecy;
use heartwood_project::{Project, Standing, User, toml_file};
use heartwood_protocol::evidence::{Algorithm, Identity, SignerMode, SignerProfile, Signers};
use heartwood_protocol::{ClaimId, Code, Diagnostic, Digest, Result};
use secrecy::SecretString;
use serde::Deserialize;
use url::{Host, Url};

use crate::GUARD;
use crate::SIGN_PATH;

pub(crate) const SCHEMA: &str = "heartwood.checkpoint-signer-registry.v1";
pub(crate) const SYSTEM_FILE: &str = "/etc/heartwood/checkpoint-signers.toml";

pub struct Registry {
    file: PathBuf,
    default_profile: String,
    profiles: Vec<Profile>,
}

pub(crate) struct Profile {
    pub name: String,
    pub mode: SignerMode,
    pub endpoint: Url,
    pub identity: Identity,
    pub timeout: Duration,
    key_file: PathBuf,
    token_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    schema_version: String,
    default_profile: String,
    profiles: BTreeMap<String, WrittenProfile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenProfile {
    mode: SignerMode,
    endpoint: String,
    signer_id: ClaimId,
    key_id: String,
    key_version: String,
    algorithm: Algorithm,
    public_key_sha256: Digest,
    trusted_public_key: PathBuf,
    authorization_token_file: Option<PathBuf>,
    timeout_seconds: Option<f64>,
}

impl Registry {
    /// Where the registry in force is, or where the user's would go. Registries are never merged.
    pub(crate) fn place(user: &User) -> Option<PathBuf> {
        let system = Some(PathBuf::from(SYSTEM_FILE)).filter(|file| !is_absent(file));
        let own = || Some(user.config.as_ref()?.join("checkpoint-signers.toml"));
        user.signer_registry.clone().or(system).or_else(own)
    }

    pub fn find(user: &User) -> Result<Option<Self>> {
        let file =
            Self::place(user).filter(|file| user.signer_registry.is_some() || !is_absent(file));
        file.map(|file| Self::parse(&GUARD.read(&file, Secrecy::Public, user)?, file)).transpose()
    }

    pub fn require(user: &User) -> Result<Self> {
        Self::find(user)?.ok_or_else(|| {
            Code::NoSigner.says(
                "no signer is set up to sign checkpoints",
                "ask whoever administers Heartwood here, or run `heartwood signer init-local` for one of your own",
            )
        })
    }

    pub(crate) fn parse(text: &str, file: PathBuf) -> Result<Self> {
        let written: Written = toml_file::parse(text, &file)
            .map_err(|error| Diagnostic { code: Code::BadRegistry, ..error })?;
        let mistake = |why: String| {
            Code::BadRegistry
                .says(format!("{}: {why}", file.display()), "correct it, or ask whoever keeps it")
        };
        if written.schema_version != SCHEMA {
            return Err(mistake(format!(
                "this Heartwood knows only the `schema_version` {SCHEMA}"
            )));
        } else if !written.profiles.contains_key(&written.default_profile) {
            return Err(mistake("`default_profile` names no profile".to_owned()));
        }
        let profiles = written.profiles.into_iter().map(|(name, profile)| {
            Profile::new(&name, profile)
                .map_err(|why| mistake(format!("profile `{name:.80}`: {why}")))
        });
        Ok(Self {
            profiles: profiles.collect::<Result<_>>()?,
            default_profile: written.default_profile,
            file,
        })
    }

    /// Refuses a name that a project may not choose.
    pub fn admit(&self, name: &str) -> Result<()> {
        self.profile(Some(name)).map(drop)
    }

    pub(crate) fn profile(&self, name: Option<&str>) -> Result<&Profile> {
        let name = name.unwrap_or(&self.default_profile);
        self.profiles.iter().find(|profile| profile.name == name).ok_or_else(|| {
            Code::NoSigner.says(
                format!("{} has no signer `{name:.80}`", self.file.display()),
                "run `heartwood audit signer list` to see those that it has, or `heartwood audit signer default`",
            )
        })
    }
}

impl Profile {
    fn new(name: &str, written: WrittenProfile) -> Result<Self, String> {
        let WrittenProfile {
            mode,
            signer_id,
            key_id,
            key_version,
            algorithm,
            public_key_sha256,
            ..
        } = written;
        let identity = Identity { signer_id, key_id, key_version, algorithm, public_key_sha256 };
        identity.check()?;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let endpoint =
            Url::parse(&written.endpoint).map_err(|error| format!("`endpoint`: {error}"))?;
        let is_bare =
            endpoint.as_str() == format!("{}{SIGN_PATH}", endpoint.origin().ascii_serialization());
        let is_private = match endpoint.scheme() {
            "http" => mode == SignerMode::Development && is_loopback(&endpoint),
            scheme => scheme == "https",
        };
        let seconds = written.timeout_seconds.unwrap_or(15.0);
        let (key_file, token_file) = (written.trusted_public_key, written.authorization_token_file);
        let rules = [
            (
                name.starts_with(is_plain) && name.chars().all(|c| is_plain(c) || "_-".contains(c)),
                "a name is lower-case letters, digits, `-` and `_`",
            ),
            (
                is_bare,
                "`endpoint` must end in /v1/checkpoints/sign, with no login, query or other path",
            ),
            (
                is_private,
                "`endpoint` must be https, unless the mode is development and the host 127.0.0.1 or [::1]",
            ),
            (seconds > 0.0 && seconds <= 120.0, "`timeout_seconds` is above 0 and at most 120"),
            (
                token_file.iter().chain([&key_file]).all(|file| file.is_absolute()),
                "files are named by their full paths",
            ),
            (
                token_file.is_some() || mode == SignerMode::Production,
                "development needs an `authorization_token_file`",
            ),
        ];
        if let Some((_, rule)) = rules.iter().find(|(holds, _)| !holds) {
            return Err((*rule).to_owned());
        }
        let timeout = Duration::from_secs_f64(seconds);
        Ok(Self { name: name.to_owned(), mode, endpoint, identity, timeout, key_file, token_file })
    }

    /// The key, provided that it is the pinned one.
    pub(crate) fn key(&self, user: &User) -> Result<PublicKey> {
        let pem = GUARD.read(&self.key_file, Secrecy::Public, user)?;
        let Identity { algorithm, public_key_sha256, .. } = &self.identity;
        let why = match PublicKey::from_pem(pem.as_bytes()) {
            Ok(key) if key.fingerprint() == *public_key_sha256 && key.algorithm() == *algorithm => {
                return Ok(key);
            }
            Ok(_) => "its fingerprint or its algorithm is not the profile's",
            Err(why) => why,
        };
        Err(Code::BadRegistry.says(
            format!(
                "{} is not the key of the signer `{}`: {why}",
                self.key_file.display(),
                self.name
            ),
            "ask whoever keeps the registry; a new key needs a new profile",
        ))
    }

    pub(crate) fn token(&self, user: &User) -> Result<Option<SecretString>> {
        self.token_file.as_deref().map(|file| read_token(file, user)).transpose()
    }

    fn summary(&self) -> SignerProfile {
        SignerProfile {
            name: self.name.clone(),
            mode: self.mode,
            endpoint: self.endpoint.to_string(),
            identity: self.identity.clone(),
            trusted_public_key: self.key_file.to_string_lossy().into_owned(),
        }
    }
}

pub(crate) fn read_token(file: &Path, user: &User) -> Result<SecretString> {
    let text = GUARD.read(file, Secrecy::OwnerOnly, user)?;
    match text.trim() {
        token if !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Ok(token.into())
        }
        _ => Err(Code::BadRegistry.says(
            format!("{} does not hold a token", file.display()),
            "it should hold the token alone, on one line",
        )),
    }
}

/// By its address, since a name could lead anywhere.
pub(crate) fn is_loopback(endpoint: &Url) -> bool {
    match endpoint.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => false,
    }
}

pub(crate) fn is_absent(file: &Path) -> bool {
    file.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

/// The project's choice, confirmed or not: it can only be among the registry's.
pub(crate) fn selected(project: &Project) -> Result<Option<String>> {
    Ok(match project.standing()? {
        Standing::Confirmed(settings) | Standing::Unconfirmed(settings) => settings.audit.signer,
        Standing::New | Standing::Python(_) => None,
    })
}

pub fn signers(user: &User, project: Option<&Project>) -> Result<Signers> {
    let selected_profile = project.map(selected).transpose()?.flatten();
    let Some(registry) = Registry::find(user)? else {
        return Ok(Signers { selected_profile, ..Signers::default() });
    };
    Ok(Signers {
        registry: Some(registry.file.to_string_lossy().into_owned()),
        profiles: registry.profiles.iter().map(Profile::summary).collect(),
        default_profile: Some(registry.default_profile),
        selected_profile,
    })
}

/// The key in `given`, or else that of whichever profile, past or present, is the bundle's signer.
pub fn trusted_key(bundle: &Bundle, given: Option<&Path>) -> Result<PublicKey> {
    if let Some(file) = given {
        return PublicKey::read(file);
    }
    let user = User::from_environment()?;
    let profiles = Registry::find(&user)?.map(|registry| registry.profiles).unwrap_or_default();
    let Identity { signer_id, public_key_sha256, .. } = bundle.signer();
    match profiles.iter().find(|profile| profile.identity == *bundle.signer()) {
        Some(profile) => profile.key(&user),
        None => Err(Code::BadCheckpoint.says(
            format!("the checkpoint names the signer {signer_id} with the key \
                 {public_key_sha256}, which is not one that you trust"),
            "get that signer's public key from whoever runs it, not with the checkpoint, and give it with `--public-key`",
        )),
    }
}
