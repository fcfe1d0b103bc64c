//! How tough reaches a repository: over HTTPS, or in a folder.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream;
use reqwest::{Client, StatusCode};
use tough::{Transport, TransportError, TransportErrorKind, TransportStream, async_trait};
use url::Url;

const SILENCE: Duration = Duration::from_secs(10);
/// For one file, however slowly it is sent.
const LONGEST: Duration = Duration::from_secs(600);
const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Fetcher {
    targets: Url,
    /// `None` for a folder.
    client: Option<Client>,
}

impl Fetcher {
    pub(crate) fn new(targets: &Url) -> reqwest::Result<Self> {
        let client = || {
            let agent = format!("heartwood/{}", heartwood_protocol::VERSION);
            let builder = Client::builder().user_agent(agent).https_only(true).referer(false);
            builder.connect_timeout(SILENCE).read_timeout(SILENCE).timeout(LONGEST).build()
        };
        Ok(Self {
            targets: targets.clone(),
            client: (targets.scheme() != "file").then(client).transpose()?,
        })
    }

    /// Where a target may be. In a consistent snapshot tough puts the hash before the whole path;
    /// the specification, and python-tuf, put it before the file's name.
    fn places(&self, url: Url) -> Vec<Url> {
        let below = url.as_str().strip_prefix(self.targets.as_str());
        let specified = below.and_then(|below| {
            let (hash, path) = below.split_once('.').filter(|(hash, _)| hash.len() == 64)?;
            let (folder, name) = path.rsplit_once('/')?;
            self.targets.join(&format!("{folder}/{hash}.{name}")).ok()
        });
        specified.into_iter().chain([url]).collect()
    }
}

#[async_trait]
impl Transport for Fetcher {
    async fn fetch(&self, url: Url) -> Result<TransportStream, TransportError> {
        for place in self.places(url.clone()) {
            let found = match &self.client {
                Some(client) => download(client, place).await,
                None => open(place),
            };
            if let Some(stream) = found? {
                return Ok(stream);
            }
        }
        Err(TransportError::new(TransportErrorKind::FileNotFound, url))
    }
}

async fn download(client: &Client, url: Url) -> Result<Option<TransportStream>, TransportError> {
    let response = client.get(url.clone()).send().await.map_err(failure(&url))?;
    // Object stores answer 403 for a file that is not there.
    if matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::FORBIDDEN | StatusCode::GONE)
    {
        return Ok(None);
    }
    let response = response.error_for_status().map_err(failure(&url))?;
    Ok(Some(Box::pin(stream::try_unfold((response, url), async |(mut response, url)| {
        let chunk = response.chunk().await.map_err(failure(&url))?;
        Ok(chunk.map(|chunk| (chunk, (response, url))))
    }))))
}

fn open(url: Url) -> Result<Option<TransportStream>, TransportError> {
    // A pipe in a file's place must not hold the reader for ever.
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let file = match File::options()
        .read(true)
        .custom_flags(flags)
        .open(url.to_file_path().unwrap_or_default())
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.map_err(failure(&url))?,
    };
    let chunks = std::iter::from_fn(move || {
        let mut chunk = Vec::new();
        match (&file).take(CHUNK_BYTES).read_to_end(&mut chunk) {
            Ok(0) => None,
            read => Some(read.map(|_| Bytes::from(chunk)).map_err(failure(&url))),
        }
    });
    Ok(Some(Box::pin(stream::iter(chunks))))
}

fn failure<E: std::error::Error + Send + Sync + 'static>(
    url: &Url,
) -> impl FnOnce(E) -> TransportError {
    move |error| TransportError::new_with_cause(TransportErrorKind::Other, url, error)
}
