//! One model service, and the only code that sends anything to it.

use std::time::Duration;

use heartwood_project::ModelSettings;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Client, Response, redirect};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, timeout_at};

use crate::{ModelError, Reply, ReplyStream};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// How much of a failure's body is read to find its category.
const FAILURE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Route {
    model: ModelSettings,
    client: Client,
}

impl Route {
    pub fn new(model: ModelSettings) -> Result<Self, ModelError> {
        let mut builder = Client::builder()
            .user_agent(format!("heartwood/{}", heartwood_protocol::VERSION))
            .connect_timeout(CONNECT_TIMEOUT)
            // A redirect would take the key and the conversation to an address nobody confirmed.
            .redirect(redirect::Policy::none());
        if model.base_url.is_loopback() {
            builder = builder.no_proxy();
            if !model.base_url.is_encrypted() {
                // Reading the system's roots takes longer than all the rest of a cold start.
                builder = builder.tls_certs_only([]);
            }
        }
        let client = builder.build().map_err(|error| ModelError::transport(&error))?;
        Ok(Self { model, client })
    }

    pub fn model(&self) -> &ModelSettings {
        &self.model
    }

    /// Sends an encoded [`Prompt`](crate::Prompt) and passes on the reply's text as it is written.
    /// Dropping the future closes the connection, which stops the model.
    pub async fn complete(
        &self,
        body: Vec<u8>,
        key: Option<&SecretString>,
        silence: Duration,
        mut on_text: impl FnMut(&str),
    ) -> Result<Reply, ModelError> {
        let source = self.model.source;
        let mut request = self
            .client
            .post(self.model.base_url.operation("chat/completions"))
            .header(CONTENT_TYPE, "application/json")
            .header(ACCEPT, "text/event-stream")
            .body(body);
        if let Some(key) = key {
            request =
                request.header(AUTHORIZATION, bearer(key).ok_or(ModelError::KeyMalformed(source))?);
        }

        let mut deadline = Instant::now() + silence;
        let silent = |_| ModelError::Silent(silence);
        let sent = timeout_at(deadline, request.send()).await.map_err(silent)?;
        let mut response = sent.map_err(|error| ModelError::transport(&error))?;
        if !response.status().is_success() {
            let status = response.status().as_u16();
            let body = timeout_at(deadline, failure_body(response)).await.unwrap_or_default();
            return Err(ModelError::classify(status, &body, source, key.is_some()));
        }

        let mut stream = ReplyStream::new(self.model.tool_calls);
        while !stream.is_done() {
            // A connection that breaks is judged by what had arrived.
            let Ok(Some(bytes)) = timeout_at(deadline, response.chunk()).await.map_err(silent)?
            else {
                break;
            };
            if stream.push(&bytes)? {
                deadline = Instant::now() + silence;
                on_text(stream.fresh_text());
            }
        }
        stream.finish()
    }
}

fn bearer(key: &SecretString) -> Option<HeaderValue> {
    let key =
        Some(key.expose_secret()).filter(|key| key.bytes().all(|byte| byte.is_ascii_graphic()))?;
    let mut value = HeaderValue::try_from(format!("Bearer {key}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

async fn failure_body(mut response: Response) -> Vec<u8> {
    let mut body = Vec::new();
    while let (true, Ok(Some(bytes))) = (body.len() < FAILURE_BYTES, response.chunk().await) {
        body.extend_from_slice(&bytes);
    }
    body
}
