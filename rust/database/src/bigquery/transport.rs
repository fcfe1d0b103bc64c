//! Requests to BigQuery. Each is safe to repeat, since every job has an id of our choosing.

use std::time::Duration;

use heartwood_project::Endpoint;
use heartwood_protocol::{Code, Diagnostic, Login, Result, is_in};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Client, Method, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::credentials::Credentials;
use super::text;

const SERVICE: &str = "https://bigquery.googleapis.com";
const FIRST_WAIT: Duration = Duration::from_millis(250);
const RETRIES: u32 = 7;
/// The reasons that pass by themselves.
const PASSING: &str = "rateLimitExceeded backendError internalError";

pub(super) struct Transport {
    client: Client,
    service: Url,
    pub credentials: Credentials,
}

/// As BigQuery words it.
pub(super) struct Refusal {
    pub reason: String,
    pub message: String,
    /// One of our own, if BigQuery was not reached.
    failure: Option<Box<Diagnostic>>,
}

type Query<'a> = &'a [(&'a str, Option<String>)];

impl Transport {
    pub(super) fn new(login: &Login) -> Result<Self> {
        let emulator = login.get("BIGQUERY_EMULATOR_HOST").map(|host| {
            let address = if host.contains("://") { host.to_owned() } else { format!("http://{host}") };
            address.parse().is_ok_and(|it: Endpoint| it.is_loopback()).then_some(address).ok_or_else(|| {
                Code::DatabaseUnavailable.says(
                    "BIGQUERY_EMULATOR_HOST names another computer, which would be sent your credentials",
                    "unset it",
                )
            })
        });
        let emulator = emulator.transpose()?;
        let service = emulator.as_deref().unwrap_or(SERVICE).parse().map_err(unreachable)?;
        let credentials = Credentials::find(login, emulator.is_some())?;
        Ok(Self { client: client(&service)?, service, credentials })
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Query<'_>,
    ) -> Result<T, Refusal> {
        self.send(Method::GET, path, query, None).await
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: Query<'_>,
        body: Option<&Value>,
    ) -> Result<T, Refusal> {
        self.send(Method::POST, path, query, body).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        query: Query<'_>,
        body: Option<&Value>,
    ) -> Result<T, Refusal> {
        let mut url = self.service.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(["bigquery", "v2"]).extend(path);
        }
        let (mut retries, mut has_renewed) = (0, false);
        loop {
            let mut request = self.client.request(method.clone(), url.clone()).query(query);
            request = match body {
                Some(body) => {
                    request.header(CONTENT_TYPE, "application/json").body(body.to_string())
                }
                None if method == Method::POST => request.header(CONTENT_LENGTH, 0),
                None => request,
            };
            let request = self.credentials.sign(request).await?;
            let exchange = async {
                let response = request.send().await?;
                reqwest::Result::Ok((response.status(), response.bytes().await?))
            };
            let (refusal, patience) = match exchange.await {
                Ok((status, bytes)) if status.is_success() => {
                    return Ok(serde_json::from_slice(&bytes)
                        .map_err(|_| unreachable_because("its reply cannot be read"))?);
                }
                Ok((StatusCode::UNAUTHORIZED, _)) if !std::mem::replace(&mut has_renewed, true) => {
                    self.credentials.forget().await;
                    continue;
                }
                Ok((status, bytes)) => {
                    let refusal = Refusal::of_reply(status, &bytes);
                    let passes = status.is_server_error()
                        || status == StatusCode::TOO_MANY_REQUESTS
                        || is_in(PASSING, &refusal.reason);
                    (refusal, if passes { RETRIES } else { 0 })
                }
                Err(error) => {
                    let patience = if error.is_connect() { 2 } else { RETRIES };
                    (unreachable(error.without_url()).into(), patience)
                }
            };
            if retries >= patience {
                return Err(refusal);
            }
            tokio::time::sleep(FIRST_WAIT * 2u32.pow(retries)).await;
            retries += 1;
        }
    }
}

/// What is not encrypted is on this computer or is its own metadata server, and goes through no proxy.
pub(super) fn client(service: &Url) -> Result<Client> {
    let builder = Client::builder()
        .user_agent(format!("heartwood/{}", heartwood_protocol::VERSION))
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(Duration::from_secs(120))
        .redirect(redirect::Policy::none());
    let builder =
        if service.scheme() == "https" { builder } else { builder.no_proxy().tls_certs_only([]) };
    builder.build().map_err(unreachable)
}

fn unreachable(error: impl std::error::Error) -> Diagnostic {
    unreachable_because(&crate::with_causes(&error))
}

fn unreachable_because(why: &str) -> Diagnostic {
    Code::DatabaseUnavailable
        .says(format!("BigQuery cannot be used: {why:.500}"), "check the network, and try again")
}

impl Refusal {
    fn of_reply(status: StatusCode, bytes: &[u8]) -> Self {
        let error = &serde_json::from_slice::<Value>(bytes).unwrap_or_default()["error"];
        let reason = match status {
            StatusCode::UNAUTHORIZED => "authError",
            StatusCode::CONFLICT => "duplicate",
            _ => text(&error["errors"][0]["reason"]),
        };
        let message = error["message"].as_str().map_or_else(|| status.to_string(), str::to_owned);
        Self { reason: reason.to_owned(), message, failure: None }
    }

    /// The job, unless it has failed.
    pub(super) fn of_job(job: Value) -> Result<Value, Self> {
        match &job["status"]["errorResult"] {
            Value::Null => Ok(job),
            error => Err(Self {
                reason: text(&error["reason"]).to_owned(),
                message: text(&error["message"]).to_owned(),
                failure: None,
            }),
        }
    }
}

impl From<Diagnostic> for Refusal {
    fn from(failure: Diagnostic) -> Self {
        Self { reason: String::new(), message: String::new(), failure: Some(failure.into()) }
    }
}

impl From<Refusal> for Diagnostic {
    fn from(Refusal { reason, message, failure }: Refusal) -> Self {
        let said = format!("BigQuery says: {message:.1000}");
        failure.map(|it| *it).unwrap_or_else(|| match &*reason {
            "authError" | "accessDenied" => Code::DatabaseLogin.says(
                said,
                "check that you may read the dataset, and run jobs in the project that GOOGLE_PROJECT names",
            ),
            "notFound" => Code::DatabaseUnavailable.says(said, "check the names; if the tables have changed, add the data again"),
            "bytesBilledLimitExceeded" => Code::QueryTooCostly.says(said, "read fewer columns, or have it reviewed again"),
            _ if is_in(PASSING, &reason) || is_in("quotaExceeded", &reason) || reason.is_empty() => {
                Code::DatabaseUnavailable.says(said, "try again later")
            }
            _ => crate::failed(said),
        })
    }
}
