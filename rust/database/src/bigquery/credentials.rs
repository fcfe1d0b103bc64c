//! Google's application default credentials: a file of a user or a service account, or else the machine's.
//!
//! Google's own crates read the process's environment, and these have to be each client's.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use heartwood_project::Endpoint;
use heartwood_protocol::{Code, Diagnostic, Login, Result};
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Url};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::text;
use super::transport::client;

const SCOPE: &str = "https://www.googleapis.com/auth/bigquery";
const TOKENS: &str = "https://oauth2.googleapis.com/token";
const METADATA: &str = "metadata.google.internal";
const MARGIN: Duration = Duration::from_secs(60);

pub(super) struct Credentials {
    origin: Origin,
    /// With when it ends.
    token: Mutex<Option<(String, Instant)>>,
}

enum Origin {
    File(Value),
    Machine(String),
    /// An emulator needs none.
    Nobody,
}

pub(crate) fn credentials_file(login: &Login) -> Option<PathBuf> {
    let name = "application_default_credentials.json";
    match (login.get("GOOGLE_APPLICATION_CREDENTIALS"), login.get("CLOUDSDK_CONFIG")) {
        (None, Some(folder)) => Some(Path::new(folder).join(name)).filter(|it| it.exists()),
        _ => login.file("GOOGLE_APPLICATION_CREDENTIALS", &format!(".config/gcloud/{name}")),
    }
}

fn refused(why: impl std::fmt::Display) -> Diagnostic {
    Code::DatabaseLogin.says(
        format!("there are no Google credentials to use: {why}"),
        "run `gcloud auth application-default login`, or name a key's file in GOOGLE_APPLICATION_CREDENTIALS",
    )
}

impl Credentials {
    pub(super) fn find(login: &Login, is_emulated: bool) -> Result<Self> {
        let origin = match (credentials_file(login), login.get("GCE_METADATA_HOST")) {
            (Some(file), _) => {
                let text =
                    heartwood_project::toml_file::read(&file).map_err(|it| refused(it.message))?;
                Origin::File(
                    serde_json::from_str(&text)
                        .map_err(|_| refused(format!("{} is not JSON", file.display())))?,
                )
            }
            (_, None) if is_emulated => Origin::Nobody,
            (_, host) => Origin::Machine(host.unwrap_or(METADATA).to_owned()),
        };
        Ok(Self { origin, token: Mutex::default() })
    }

    /// The project that they say is to pay.
    pub(super) fn project(&self) -> Option<&str> {
        let Origin::File(file) = &self.origin else { return None };
        file["quota_project_id"].as_str().or(file["project_id"].as_str())
    }

    pub(super) async fn forget(&self) {
        *self.token.lock().await = None;
    }

    pub(super) async fn sign(&self, request: RequestBuilder) -> Result<RequestBuilder> {
        let mut held = self.token.lock().await;
        if held.as_ref().is_none_or(|(_, ends)| *ends < Instant::now() + MARGIN) {
            *held = self.fetch().await?;
        }
        Ok(held.iter().fold(request, |request, (token, _)| request.bearer_auth(token)))
    }

    async fn fetch(&self) -> Result<Option<(String, Instant)>> {
        let request = match &self.origin {
            Origin::Nobody => return Ok(None),
            Origin::Machine(host) => {
                let url = format!(
                    "http://{host}/computeMetadata/v1/instance/service-accounts/default/token"
                );
                let url: Url =
                    url.parse().map_err(|_| refused("GCE_METADATA_HOST names no host"))?;
                client(&url)?.get(url).header("Metadata-Flavor", "Google")
            }
            Origin::File(file) => {
                let address = file["token_uri"].as_str().unwrap_or(TOKENS);
                let is_safe =
                    address.parse().is_ok_and(|it: Endpoint| it.is_encrypted() || it.is_loopback());
                let url: Option<Url> = address.parse().ok().filter(|_| is_safe);
                let url = url.ok_or_else(|| refused("the file's `token_uri` is not https"))?;
                let form = serde_urlencoded::to_string(grant(file, address)?).map_err(refused)?;
                client(&url)?
                    .post(url)
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                    .body(form)
            }
        };
        let exchange =
            async { request.timeout(Duration::from_secs(30)).send().await?.bytes().await };
        let bytes = exchange.await.map_err(|error| match self.origin {
            Origin::Machine(_) => {
                refused("there is no file of them, and this is no machine of Google's cloud")
            }
            _ => refused(crate::with_causes(&error.without_url())),
        })?;
        let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        let token = reply["access_token"].as_str().ok_or_else(|| {
            refused(format!("Google gave no token ({:.80})", text(&reply["error"])))
        })?;
        let lasts = Duration::from_secs(reply["expires_in"].as_u64().unwrap_or(3600).min(86_400));
        Ok(Some((token.to_owned(), Instant::now() + lasts)))
    }
}

/// The form that asks for a token.
fn grant(file: &Value, audience: &str) -> Result<Vec<(&'static str, String)>> {
    match text(&file["type"]) {
        "authorized_user" => {
            let fields = ["client_id", "client_secret", "refresh_token"]
                .map(|it| (it, text(&file[it]).to_owned()));
            Ok([("grant_type", "refresh_token".to_owned())].into_iter().chain(fields).collect())
        }
        "service_account" => {
            let assertion = assertion(file, audience)
                .ok_or_else(|| refused("the file's private key cannot be read"))?;
            Ok(vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".to_owned()),
                ("assertion", assertion),
            ])
        }
        other => Err(refused(format!("those of the type `{other:.40}` are not supported"))),
    }
}

fn assertion(file: &Value, audience: &str) -> Option<String> {
    let key = PrivateKeyDer::from_pem_slice(text(&file["private_key"]).as_bytes()).ok()?;
    let key =
        RsaKeyPair::from_pkcs8(key.secret_der()).or(RsaKeyPair::from_der(key.secret_der())).ok()?;
    let now = UNIX_EPOCH.elapsed().ok()?.as_secs();
    let claims = json!({ "iss": file["client_email"], "scope": SCOPE, "aud": audience, "iat": now, "exp": now + 3600 });
    let parts = [json!({ "alg": "RS256", "typ": "JWT" }), claims];
    let signed = parts.map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
