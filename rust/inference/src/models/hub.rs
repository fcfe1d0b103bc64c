//! A public repository on Hugging Face, or on the mirror that `HF_ENDPOINT` names.
//!
//! Nothing is sent but the names of what is wanted: no token, and nothing of the project.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufReader, Read};
use std::path::Path;
use std::time::Duration;

use heartwood_planner::{Environment, Files};
use heartwood_project::Endpoint;
use heartwood_project::private::storage;
use heartwood_protocol::{Code, Diagnostic, Result, VERSION};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_RANGE, LINK, RANGE};
use reqwest::{StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha1::{Digest, Sha1};

use super::address::is_commit;
use super::manifest::Hashed;
use super::transfer::{self, Tally, TransferError};
use crate::Meter;

const HUGGING_FACE: &str = "https://huggingface.co";
/// For each read, not for a whole file.
const PATIENCE: Duration = Duration::from_secs(45);
/// Before each further try that follows one with no progress.
const WAITS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];
const MAX_REDIRECTS: usize = 5;
const MAX_PAGES: usize = 20;
const MAX_PAGE_BYTES: u64 = 16 << 20;
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const PATH: &AsciiSet = &SEGMENT.remove(b'/');

pub(super) struct Hub {
    pub endpoint: Endpoint,
    client: Client,
}

/// One commit of a repository.
pub(super) struct Repository {
    hub: Hub,
    pub source: String,
    pub commit: String,
    pub license: Option<String>,
    sizes: BTreeMap<String, u64>,
    pub checks: BTreeMap<String, Check>,
}

/// The hub knows the SHA-256 of large files, and of small ones only Git's own hash.
#[derive(Clone)]
pub(super) enum Check {
    Sha256(String),
    GitBlob(String),
}

#[derive(Deserialize)]
struct Listed {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    oid: String,
    #[serde(default)]
    lfs: Value,
}

/// The second says that another try may well succeed.
type FetchError = (Diagnostic, bool);

impl Hub {
    pub(super) fn endpoint(environment: &Environment) -> Result<Endpoint> {
        let named = environment.get("HF_ENDPOINT").unwrap_or(HUGGING_FACE).parse::<Endpoint>();
        named.ok().filter(|url| url.is_encrypted() || url.is_loopback()).ok_or_else(|| {
            Code::BadRoute.says(
                "HF_ENDPOINT is not an https:// address without a password",
                "correct it, or unset it to use Hugging Face itself",
            )
        })
    }

    pub(super) fn new(environment: &Environment) -> Result<Self> {
        let endpoint = Self::endpoint(environment)?;
        // A mirror may fetch a whole file before it answers.
        let wished = environment.get("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
        let patience = PATIENCE.max(Duration::from_secs(wished.unwrap_or(0).min(3600)));
        // Large files are served from other hosts. Wherever they come from, their hashes decide.
        let is_local = endpoint.is_loopback();
        let follow = move |attempt: redirect::Attempt| {
            let target = attempt.url().origin().ascii_serialization().parse::<Endpoint>();
            let is_sound = target.is_ok_and(|target| {
                if target.is_loopback() { is_local } else { target.is_encrypted() }
            });
            match is_sound && attempt.previous().len() <= MAX_REDIRECTS {
                true => attempt.follow(),
                false => attempt.stop(),
            }
        };
        let builder = Client::builder()
            .user_agent(format!("heartwood/{VERSION}"))
            .timeout(patience)
            .referer(false)
            .redirect(redirect::Policy::custom(follow));
        let client = if is_local { builder.no_proxy() } else { builder }.build();
        Ok(Self { client: client.map_err(|error| unreachable(&endpoint, &error))?, endpoint })
    }

    /// Resolves the revision. The files are listed by [`Repository::list`].
    pub(super) fn resolve(self, source: &str, revision: Option<&str>) -> Result<Repository> {
        let revision = revision.unwrap_or("main");
        let path =
            format!("api/models/{source}/revision/{}", utf8_percent_encode(revision, SEGMENT));
        let info: Value =
            self.json(self.get(&self.endpoint.operation(&path), 0).map_err(|(error, _)| error)?)?;
        if !matches!(info["gated"], Value::Null | Value::Bool(false)) {
            return Err(Code::UnusableModel.says(
                format!("{source} is gated: its publisher wants you to sign in and accept terms"),
                "fetch it with your own account, then run `heartwood models import`",
            ));
        }
        let commit = info["sha"].as_str().filter(|sha| {
            is_commit(sha) && (!is_commit(revision) || sha.eq_ignore_ascii_case(revision))
        });
        let commit = commit.ok_or_else(|| self.nonsense())?.to_lowercase();
        let tags = info["tags"].as_array().into_iter().flatten();
        let license = tags.filter_map(|tag| tag.as_str()?.strip_prefix("license:")).next();
        let license =
            license.or(info["cardData"]["license"].as_str()).map(|name| format!("{name:.60}"));
        let (sizes, checks) = Default::default();
        Ok(Repository { hub: self, source: source.to_owned(), commit, license, sizes, checks })
    }

    fn get(&self, url: &str, from: u64) -> Result<Response, FetchError> {
        let mut request = self.client.get(url);
        if from > 0 {
            request = request.header(RANGE, format!("bytes={from}-"));
        }
        let response =
            request.send().map_err(|error| (unreachable(&self.endpoint, &error), true))?;
        let (status, hub) = (response.status().as_u16(), &self.endpoint);
        let (why, hint) = match status {
            200 | 206 => return Ok(response),
            300..=399 => (
                "redirected the download in a loop, or to an address that is not safe".to_owned(),
                "check HF_ENDPOINT and your proxy",
            ),
            401 | 403 | 404 => (
                format!("has no such public model, revision or file (HTTP {status})"),
                "check the name; if the hub is closed to this computer, download elsewhere and use `heartwood models import`",
            ),
            _ => (
                format!("answered with HTTP {status}"),
                "try again in a while; the download goes on from where it was",
            ),
        };
        Err((
            Code::DownloadFailed.says(format!("{hub} {why}"), hint),
            matches!(status, 408 | 429 | 500..),
        ))
    }

    fn json<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        serde_json::from_reader(BufReader::new(response.take(MAX_PAGE_BYTES)))
            .map_err(|_| self.nonsense())
    }

    fn nonsense(&self) -> Diagnostic {
        Code::DownloadFailed.says(
            format!("{} did not answer as a model hub does", self.endpoint),
            "check HF_ENDPOINT, and whether your network wants you to sign in",
        )
    }
}

impl Repository {
    pub(super) fn list(&mut self) -> Result<()> {
        let hub = &self.hub;
        let mut url = hub
            .endpoint
            .operation(&format!("api/models/{}/tree/{}?recursive=true", self.source, self.commit));
        for _ in 0..MAX_PAGES {
            let response = hub.get(&url, 0).map_err(|(error, _)| error)?;
            let link = response
                .headers()
                .get(LINK)
                .and_then(|link| link.to_str().ok())
                .unwrap_or_default();
            // Only the cursor is taken, so the next page is on the same hub.
            let next = link
                .split(',')
                .find(|link| link.contains("rel=\"next\""))
                .and_then(|link| Some(link.split_once('?')?.1.split_once('>')?.0.to_owned()));
            for file in hub.json::<Vec<Listed>>(response)? {
                if file.r#type != "file"
                    || file.path.split('/').any(|name| name.is_empty() || name.starts_with('.'))
                {
                    continue;
                }
                let check = file.lfs["oid"]
                    .as_str()
                    .map_or(Check::GitBlob(file.oid), |hash| Check::Sha256(hash.to_owned()));
                self.checks.insert(file.path.clone(), check);
                self.sizes.insert(file.path, file.size);
            }
            match next {
                Some(query) => {
                    url = format!("{}?{query}", url.split('?').next().unwrap_or_default())
                }
                None => return Ok(()),
            }
        }
        Err(hub.nonsense())
    }

    fn url(&self, name: &str) -> String {
        self.hub.endpoint.operation(&format!(
            "{}/resolve/{}/{}",
            self.source,
            self.commit,
            utf8_percent_encode(name, PATH)
        ))
    }

    /// Goes on from what `folder` has of the file. Whatever fails its check is deleted.
    pub(super) fn fetch(&self, name: &str, folder: &Path, meter: &Meter) -> Result<Hashed> {
        let (own_name, size) = (base_name(name), self.sizes[name]);
        let path = folder.join(own_name);
        loop {
            transfer::append(&path)?;
            let mut tally = Tally::of_file(&path, meter)?;
            let was_resumed = tally.bytes > 0;
            let mut waits = WAITS.iter();
            while tally.bytes < size {
                let before = tally.bytes;
                match self.fetch_rest(name, &path, &mut tally, meter) {
                    Ok(()) => {}
                    Err((_, true)) if tally.bytes > before => waits = WAITS.iter(),
                    Err((_, true)) if let Some(wait) = waits.next() => meter.sleep(*wait)?,
                    Err((error, _)) => return Err(error),
                }
            }
            let hashed = tally.named(own_name);
            if hashed.bytes == size && self.checks[name].holds(&hashed, &path) {
                return Ok(hashed);
            }
            fs::remove_file(&path).map_err(storage("remove", &path))?;
            meter.retreat(hashed.bytes);
            // What was there from before may have been the bad part.
            if !was_resumed {
                return Err(Code::WrongHash.says(
                    format!("{name} arrived with another hash than the one that was published, and has been deleted"),
                    "try again; if it happens again, something between you and the hub is changing it",
                ));
            }
        }
    }

    fn fetch_rest(
        &self,
        name: &str,
        path: &Path,
        tally: &mut Tally,
        meter: &Meter,
    ) -> Result<(), FetchError> {
        let (size, from) = (self.sizes[name], tally.bytes);
        let mut response = self.hub.get(&self.url(name), from)?;
        let range = response.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok());
        let cut = || {
            (
                Code::DownloadFailed.says(
                    format!("the download of {name} keeps being cut off"),
                    "check your connection, and try again: it goes on from where it was",
                ),
                true,
            )
        };
        if response.status() != StatusCode::PARTIAL_CONTENT {
            // Some proxies ignore a range, and send it all again.
            std::io::copy(&mut (&mut response).take(from), &mut std::io::sink())
                .map_err(|_| cut())?;
        } else if !range.is_some_and(|range| range.starts_with(&format!("bytes {from}-"))) {
            return Err((self.hub.nonsense(), false));
        }
        let file = transfer::append(path).map_err(|error| (error, false))?;
        // One byte more shows a file that is too long, and it can fill no disk.
        match tally.copy_hashed(response.take((size - from).saturating_add(1)), (file, path), meter)
        {
            Ok(()) if tally.bytes >= size => Ok(()),
            Ok(()) | Err(TransferError::Source(_)) => Err(cut()),
            Err(TransferError::Other(error)) => Err((error, false)),
        }
    }
}

impl Files for Repository {
    fn sizes(&self) -> &BTreeMap<String, u64> {
        &self.sizes
    }

    fn open(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(BufReader::new(self.hub.get(&self.url(name), 0).map_err(|(error, _)| error)?)))
    }
}

impl Check {
    fn holds(&self, found: &Hashed, path: &Path) -> bool {
        match self {
            Self::Sha256(expected) => found.sha256.eq_ignore_ascii_case(expected),
            Self::GitBlob(expected) => {
                let mut hash = Sha1::new_with_prefix(format!("blob {}\0", found.bytes));
                let read =
                    fs::File::open(path).and_then(|mut file| std::io::copy(&mut file, &mut hash));
                read.is_ok() && hex::encode(hash.finalize()).eq_ignore_ascii_case(expected)
            }
        }
    }
}

pub(super) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn unreachable(hub: &Endpoint, error: &reqwest::Error) -> Diagnostic {
    let first: &dyn std::error::Error = error;
    let cause = std::iter::successors(Some(first), |error| error.source())
        .last()
        .unwrap_or(first)
        .to_string();
    let hint = match cause.contains("certificate") {
        true => "set SSL_CERT_FILE to your institution's certificates and run `heartwood stop`",
        false => {
            "check your connection and HTTPS_PROXY; with no internet here, download elsewhere and use `heartwood models export` and `import`"
        }
    };
    Code::DownloadFailed.says(format!("cannot reach {hub}: {cause:.200}"), hint)
}
