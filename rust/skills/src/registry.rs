//! The registry: the sources that Skills may come from, each with the root that it is trusted by.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use heartwood_project::guarded::{Guard, Secrecy};
use heartwood_project::{User, toml_file};
use heartwood_protocol::{Code, Diagnostic, Digest, Result};
use serde::Deserialize;
use url::Url;

const SYSTEM_FILE: &str = "/etc/heartwood/skill-sources.toml";
const SCHEMA: &str = "heartwood.skill-sources.v1";
const GUARD: Guard = Guard { code: Code::BadSkillSources, max_bytes: 512_000 };

#[derive(Clone)]
pub(crate) struct Source {
    pub id: String,
    pub metadata: Url,
    pub targets: Url,
    trusted_root: PathBuf,
    pub approved_for_controlled_data: Vec<Digest>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "schema_version")]
    _schema: String,
    #[serde(default)]
    sources: Vec<WrittenSource>,
}

#[derive(Deserialize)]
struct Versioned {
    schema_version: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct WrittenSource {
    id: String,
    kind: Kind,
    trusted_root: PathBuf,
    metadata_url: Option<String>,
    targets_url: Option<String>,
    repository: Option<PathBuf>,
    enabled: Option<bool>,
    #[serde(default)]
    controlled_data_approved_digests: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
    Remote,
    Offline,
}

/// The enabled sources of the first registry that is found.
pub(crate) fn sources(user: &User) -> Result<Vec<Source>> {
    let usual =
        [Some(SYSTEM_FILE.into()), user.config.as_ref().map(|own| own.join("skill-sources.toml"))];
    let mut present = usual.into_iter().flatten().filter(|file: &PathBuf| {
        !file.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    });
    let Some(file) = user.skill_sources.clone().or_else(|| present.next()) else {
        return Ok(Vec::new());
    };
    let text = GUARD.read(&file, Secrecy::Public, user)?;
    let recoded = |error| Diagnostic { code: Code::BadSkillSources, ..error };
    let Versioned { schema_version } = toml_file::parse(&text, &file).map_err(recoded)?;
    if schema_version != SCHEMA {
        return Err(mistake(&file, &format!("is not `{SCHEMA}`, and may need a newer Heartwood")));
    }
    let written: Written = toml_file::parse(&text, &file).map_err(recoded)?;
    let (mut ids, mut sources) = (HashSet::new(), Vec::new());
    for source in written.sources {
        let (id, is_enabled) = (source.id.clone(), source.enabled != Some(false));
        let checked =
            if ids.insert(id.clone()) { source.check(&file) } else { Err("is listed twice") };
        let source = checked
            .map_err(|why| mistake(&file, &format!("has a source `{id:.80}` that {why}")))?;
        sources.extend(is_enabled.then_some(source));
    }
    Ok(sources)
}

fn mistake(file: &Path, why: &str) -> Diagnostic {
    Code::BadSkillSources
        .says(format!("{} {why}", file.display()), "correct it, or ask whoever keeps it")
}

impl WrittenSource {
    fn check(self, file: &Path) -> Result<Source, &'static str> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if !(1..=64).contains(&self.id.len())
            || !self.id.chars().all(is_plain)
            || self.id.trim_matches('-') != self.id
        {
            return Err("needs an id of 1 to 64 lower-case letters, digits and inner hyphens");
        } else if !self.controlled_data_approved_digests.is_empty()
            && file != Path::new(SYSTEM_FILE)
        {
            return Err(
                "approves Skills for controlled data, which only /etc/heartwood/skill-sources.toml can",
            );
        }
        let beside = file.parent().unwrap_or(file);
        let (metadata, targets) =
            match (self.kind, self.metadata_url, self.targets_url, self.repository) {
                (Kind::Remote, Some(metadata), Some(targets), None) => https(&metadata)
                    .zip(https(&targets))
                    .ok_or("needs https:// addresses, with no password, query or fragment")?,
                (Kind::Offline, None, None, Some(repository)) => folders(&beside.join(repository))
                    .ok_or("has a `repository` that is not a path")?,
                (Kind::Remote, ..) => {
                    return Err("needs `metadata-url` and `targets-url`, and no `repository`");
                }
                (Kind::Offline, ..) => return Err("needs `repository`, and no address"),
            };
        let digests = self.controlled_data_approved_digests.iter();
        let digests = digests.map(|hex| Digest::typed(hex));
        Ok(Source {
            id: self.id,
            metadata,
            targets,
            trusted_root: beside.join(self.trusted_root),
            approved_for_controlled_data: digests
                .collect::<Option<_>>()
                .ok_or("lists a digest that is not 64 hex digits")?,
        })
    }
}

fn https(text: &str) -> Option<Url> {
    Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok().filter(|url| {
        let has_more = url.query().or(url.fragment()).or(url.password()).is_some();
        url.scheme() == "https" && url.username().is_empty() && !has_more
    })
}

/// An offline repository's `metadata/` and `targets/`.
pub(crate) fn folders(repository: &Path) -> Option<(Url, Url)> {
    // Parsing is what resolves `..` in a URL.
    let url =
        |name| Url::parse(Url::from_directory_path(repository.join(name)).ok()?.as_str()).ok();
    url("metadata").zip(url("targets"))
}

impl Source {
    pub(crate) fn is_remote(&self) -> bool {
        self.metadata.scheme() != "file"
    }

    pub(crate) fn location(&self) -> String {
        let folder = self
            .metadata
            .to_file_path()
            .ok()
            .and_then(|path| Some(path.parent()?.display().to_string()));
        folder.unwrap_or_else(|| self.metadata.to_string())
    }

    pub(crate) fn trusted_root(&self, user: &User) -> Result<String> {
        GUARD.read(&self.trusted_root, Secrecy::Public, user)
    }
}
