//! One model service, and the only code that sends anything to it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use heartwood_project::{Grant, Service};
use heartwood_protocol::{Api, KeySource, ToolCallMode};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, redirect};
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout_at};

use crate::error::named_wait;
use crate::keys::Key;
use crate::{Failure, Keys, ModelError, Redactor, Reply, ReplyStream, messages};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// How much of a failure's body is read to find its category.
const FAILURE_BYTES: usize = 64 << 10;

/// Keeps connections open between requests. Each request needs its own [`Grant`].
#[derive(Clone)]
pub struct Route {
    service: Service,
    client: Client,
}

impl Route {
    /// For Heartwood's own model this leads nowhere, until it is replaced by [`Self::through`].
    pub fn new(service: Service) -> Result<Self, ModelError> {
        Self::through(service, Path::new("/dev/null"))
    }

    /// `socket` is that of Heartwood's own model, and is used for no other.
    pub fn through(service: Service, socket: &Path) -> Result<Self, ModelError> {
        let mut builder = Client::builder()
            .user_agent(format!("heartwood/{}", heartwood_protocol::VERSION))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would take the key and the conversation to an address nobody confirmed.
            .redirect(redirect::Policy::none());
        if service.base_url.address().is_none() {
            builder = builder.unix_socket(socket.to_owned());
        }
        if service.base_url.is_loopback() {
            builder = builder.no_proxy();
            if !service.base_url.is_encrypted() {
                // Reading the system's roots takes longer than all the rest of a cold start.
                builder = builder.tls_certs_only([]);
            }
        }
        let client = builder.build().map_err(|error| ModelError::transport(&error))?;
        Ok(Self { service, client })
    }

    pub fn service(&self) -> &Service {
        &self.service
    }

    /// Sends an encoded [`Prompt`](crate::Prompt) and passes on the reply's text as it is written.
    /// Dropping the future closes the connection, which stops the model, and so does forgetting the key.
    pub async fn complete(
        &self,
        (grant, keys): (&Grant, &Keys),
        body: Vec<u8>,
        (mode, silence): (ToolCallMode, Duration),
        mut on_text: impl FnMut(String),
    ) -> Result<Reply, Failure> {
        let api = self.service.api;
        let request = self.client.post(self.service.base_url.operation(api.path()));
        let request = request
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream")
            .body(body);
        let exchange = async {
            let (mut response, redactor) = self.send(request, grant, keys, silence).await?;
            let (mut stream, mut redacting) = (ReplyStream::new(api, mode), redactor.stream());
            let mut deadline = Instant::now() + silence;
            let mut is_broken = false;
            while !stream.is_done() {
                // A connection that breaks is judged by what had arrived.
                let chunk = timeout_at(deadline, response.chunk()).await;
                let chunk = chunk.map_err(|_| ModelError::Silent(silence))?;
                is_broken = chunk.is_err();
                let Ok(Some(bytes)) = chunk else { break };
                let pushed = stream.push(&bytes);
                if pushed.map_err(|error| Failure { error, retry_after: stream.named_wait })? {
                    deadline = Instant::now() + silence;
                    let clean = redacting.push(stream.fresh_text().as_bytes());
                    if !clean.is_empty() {
                        on_text(String::from_utf8_lossy(&clean).into_owned());
                    }
                }
            }
            // A server that dies while it reads the prompt has sent nothing but its headers.
            let is_cut = is_broken || (promises_events(&response) && stream.awaits_first_event());
            let mut reply = stream.finish().map_err(|error| {
                if is_cut && error == ModelError::NotTheApi { ModelError::CutOff } else { error }
            })?;
            redactor.reply(&mut reply);
            Ok(reply)
        };
        tokio::select! {
            biased;
            () = keys.forgetting() => Err(ModelError::KeyForgotten(self.service.source).into()),
            reply = exchange => reply,
        }
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(self.service.base_url.operation(path))
    }

    /// Returns a successful response, and what takes the key out of whatever it says.
    pub(crate) async fn send(
        &self,
        request: RequestBuilder,
        grant: &Grant,
        keys: &Keys,
        patience: Duration,
    ) -> Result<(Response, Redactor), Failure> {
        assert_eq!(grant.service, self.service, "a grant is for one service");
        let key = keys.resolve(grant).await?;
        let again = request
            .try_clone()
            .filter(|_| key.as_ref().is_some_and(|key| key.source == KeySource::Identity));
        let response = match (self.attempt(request, key.as_ref(), patience).await, again) {
            // A token may have been near its end when it was fetched.
            (Err(Failure { error: ModelError::KeyRefused(..), .. }), Some(request)) => {
                keys.discard_fetched();
                self.attempt(request, keys.resolve(grant).await?.as_ref(), patience).await
            }
            (sent, _) => sent,
        };
        Ok((response?, keys.redactor()))
    }

    async fn attempt(
        &self,
        mut request: RequestBuilder,
        key: Option<&Key>,
        patience: Duration,
    ) -> Result<Response, Failure> {
        let Service { source, api, .. } = self.service;
        if api == Api::Messages {
            request = request.header("anthropic-version", messages::VERSION);
        }
        if let Some(key) = key {
            let (name, value) =
                credential(api, key).ok_or(ModelError::KeyMalformed(source, key.source))?;
            request = request.header(name, value);
        }
        let deadline = Instant::now() + patience;
        let sent =
            timeout_at(deadline, request.send()).await.map_err(|_| ModelError::Silent(patience))?;
        let response = sent.map_err(|error| ModelError::transport(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, retry_after) = (response.status().as_u16(), retry_after(response.headers()));
        let body =
            timeout_at(deadline, start_of(response, FAILURE_BYTES)).await.unwrap_or_default();
        Err(Failure {
            error: ModelError::classify(status, &body, api, source, key.map(|key| key.source)),
            retry_after: retry_after.or_else(|| named_wait(&body)),
        })
    }
}

fn credential(api: Api, key: &Key) -> Option<(HeaderName, HeaderValue)> {
    let secret = Some(key.secret.expose_secret())
        .filter(|key| key.bytes().all(|byte| byte.is_ascii_graphic()))?;
    let (name, mut value) = match api == Api::Messages && key.source != KeySource::Identity {
        true => (HeaderName::from_static("x-api-key"), HeaderValue::try_from(secret).ok()?),
        false => (AUTHORIZATION, HeaderValue::try_from(format!("Bearer {secret}")).ok()?),
    };
    value.set_sensitive(true);
    Some((name, value))
}

fn promises_events(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

/// In seconds or as a date, or in milliseconds as OpenAI and Azure also send it.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |text: &str, unit: f64| {
        Duration::try_from_secs_f64(text.parse::<f64>().ok()?.clamp(0.0, 1e12) * unit).ok()
    };
    header("retry-after-ms").and_then(|text| seconds(text, 0.001)).or_else(|| {
        let text = header("retry-after")?;
        seconds(text, 1.0).or_else(|| {
            httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
        })
    })
}

/// As much of the body as came, stopping soon after `limit` bytes.
pub(crate) async fn start_of(mut response: Response, limit: usize) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Ok(Some(bytes)) = response.chunk().await
    {
        body.extend_from_slice(&bytes);
    }
    body
}
