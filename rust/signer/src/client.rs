//! Asking a signer, and believing only what verifies.

use std::error::Error;
use std::io::Read;

use heartwood_audit::{Checkpoint, PublicKey, Signature, Statement, canonical};
use heartwood_protocol::{Code, Diagnostic, Result, VERSION};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{blocking, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

use crate::registry::{Profile, is_loopback};
use crate::{JSON, MAX_BODY, SIGN_REQUEST};

pub(crate) struct Signer<'a> {
    pub profile: &'a Profile,
    pub key: PublicKey,
    pub token: Option<SecretString>,
}

impl Signer<'_> {
    pub(crate) fn sign(&self, endpoint: &Url, statement: Statement) -> Result<Checkpoint> {
        let answer = self.ask(endpoint, &statement)?;
        let signature: Signature = serde_json::from_slice(&answer)
            .map_err(|_| self.wrong("did not answer with a signature"))?;
        if signature.identity != self.profile.identity {
            return Err(self.wrong("answered with another identity or key than the registry pins"));
        }
        Checkpoint::new(statement, signature, &self.key)
            .map_err(|_| self.wrong("answered with a signature that does not verify"))
    }

    fn ask(&self, endpoint: &Url, statement: &Statement) -> Result<Vec<u8>> {
        let builder = blocking::Client::builder()
            .user_agent(format!("heartwood/{VERSION}"))
            .redirect(redirect::Policy::none());
        let builder = if is_loopback(endpoint) { builder.no_proxy() } else { builder };
        let client = builder.build().map_err(|error| self.unreachable(&error))?;
        let mut request = client
            .post(endpoint.clone())
            // On the request, this covers the whole answer and not each piece of it.
            .timeout(self.profile.timeout)
            .header(CONTENT_TYPE, JSON)
            .header(ACCEPT, JSON)
            .body(canonical(&json!({ "schema_version": SIGN_REQUEST, "statement": statement })));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        let response = request.send().map_err(|error| self.unreachable(&error))?;
        let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let is_json = kind
            .and_then(|kind| kind.split(';').next())
            .is_some_and(|kind| kind.trim().eq_ignore_ascii_case(JSON));
        let (status, mut body) = (response.status(), Vec::new());
        let read = response.take(MAX_BODY as u64 + 1).read_to_end(&mut body);
        // Simple servers end an answer by hanging up, without closing TLS first.
        if let (Err(error), Err(_)) = (read, serde_json::from_slice::<Value>(&body)) {
            return Err(self.unreachable(&error));
        }
        match status.as_u16() {
            200 if is_json && body.len() <= MAX_BODY => Ok(body),
            200..300 => Err(self.wrong("did not answer with a signature")),
            300..400 => Err(self.unavailable("redirects elsewhere, which is never followed")),
            400..500 => Err(Code::SignerRefused.says(
                self.says(&format!("refused ({status}){}", self.reason(&body))),
                "check the deployment id, the retention policy and your token with whoever runs the signer",
            )),
            _ => Err(self.unavailable(&format!("failed ({status}){}", self.reason(&body)))),
        }
    }

    fn reason(&self, body: &[u8]) -> String {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let Some(reason) = body["error"].as_str() else { return String::new() };
        let hide = |token: &SecretString| reason.replace(token.expose_secret(), "[token]");
        format!(": {:.300}", self.token.as_ref().map_or_else(|| reason.to_owned(), hide))
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> Diagnostic {
        let cause =
            std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
        self.unavailable(&format!("gave no answer ({cause})"))
    }

    fn unavailable(&self, what: &str) -> Diagnostic {
        Code::SignerUnavailable
            .says(self.says(what), "try again later, or tell whoever runs the signer")
    }

    fn wrong(&self, what: &str) -> Diagnostic {
        Code::WrongSignature.says(
            self.says(what),
            "tell whoever keeps the registry: the signer's key has changed, or something else answers in its place",
        )
    }

    fn says(&self, what: &str) -> String {
        let Profile { name, endpoint, .. } = self.profile;
        format!(
            "no checkpoint was made: the signer `{name}` at {} {what}",
            endpoint.origin().ascii_serialization()
        )
    }
}
