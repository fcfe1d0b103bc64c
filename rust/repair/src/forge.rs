//! Opening a draft pull request on GitHub or Forgejo. These few requests are all that Heartwood can
//! make of a forge: they write only to a new branch, and none merges.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_project::Project;
use heartwood_project::unattended::{Outbound, is_loopback};
use heartwood_protocol::repair::{ProposedFile, Repair, RepairProposal};
use heartwood_protocol::{Code, Diagnostic, Digest, Result, VERSION, pasted_key, random_hex};
use reqwest::header::{ACCEPT, AUTHORIZATION};
use reqwest::{Method, StatusCode, Url, blocking, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

pub(crate) const TOKEN_VARIABLE: &str = "HEARTWOOD_FORGE_TOKEN";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Forge {
    /// Of the repository, in the forge's API.
    api: Url,
    is_github: bool,
    token: SecretString,
    client: blocking::Client,
}

impl Forge {
    /// `repository` is its web address. Any host but github.com is Forgejo, unless `is_github`.
    pub fn new(project: &Project, repository: &str, is_github: bool) -> Result<Self> {
        let mut api = project.admit_outbound(Outbound::Forge, repository)?;
        let path = api.path().trim_end_matches('/').trim_end_matches(".git").to_owned();
        let found = regex!(r"^(.*)/([\w.-]+/[\w.-]+)$").captures(&path).ok_or_else(|| {
            Code::BadInput.says(
                "that is not the address of a repository",
                "give one such as https://github.com/OWNER/NAME",
            )
        })?;
        let is_public = api.host_str() == Some("github.com");
        let version = if is_public {
            ""
        } else if is_github {
            "/api/v3"
        } else {
            "/api/v1"
        };
        api.set_path(&format!("{}{version}/repos/{}", &found[1], &found[2]));
        api.set_query(None);
        if is_public {
            api.set_host(Some("api.github.com")).map_err(|error| failed(&error.to_string()))?;
        }
        let token =
            pasted_key(&std::env::var(TOKEN_VARIABLE).unwrap_or_default()).ok_or_else(|| {
                Code::ForgeCredential.says(
                    "there is no token for the forge",
                    format!("set {TOKEN_VARIABLE} for this one command"),
                )
            })?;
        let builder = blocking::Client::builder()
            .user_agent(format!("heartwood/{VERSION}"))
            .redirect(redirect::Policy::none())
            .timeout(PATIENCE);
        let client = if is_loopback(&api) { builder.no_proxy() } else { builder }
            .build()
            .map_err(|error| failed(&error.to_string()))?;
        Ok(Self { api, is_github: is_github || is_public, token, client })
    }

    /// `files` are in base64. Returns the pull request's address.
    pub fn open_draft(
        &self,
        repair: &Repair,
        proposal: &RepairProposal,
        files: &[(String, String)],
        base: Option<&str>,
    ) -> Result<String> {
        let default = self.ask(Method::GET, "", None)?;
        let base = base
            .or(default["default_branch"].as_str())
            .ok_or_else(|| failed("it names no default branch"))?;
        let blobs =
            proposal.files.iter().map(|file| self.blob(file, base)).collect::<Result<Vec<_>>>()?;
        let branch = format!("heartwood/{}-{}", repair.id, random_hex(2));
        if self.is_github {
            let tip = self.ask(Method::GET, &format!("git/ref/heads/{base}"), None)?;
            self.ask(
                Method::POST,
                "git/refs",
                Some(json!({ "ref": format!("refs/heads/{branch}"), "sha": tip["object"]["sha"] })),
            )?;
        } else {
            self.ask(
                Method::POST,
                "branches",
                Some(json!({ "new_branch_name": branch, "old_branch_name": base })),
            )?;
        }
        for ((path, content), blob) in files.iter().zip(blobs) {
            let mut change = json!({ "message": format!("Change {path} for {}", repair.id), "content": content, "branch": branch });
            let method = if self.is_github || blob.is_some() { Method::PUT } else { Method::POST };
            blob.into_iter().for_each(|blob| change["sha"] = blob);
            self.ask(method, &format!("contents/{path}"), Some(change))?;
        }
        let title = format!("Heartwood's fix {}", repair.id);
        let mut request = json!({ "title": title, "head": branch, "base": base, "body": description(repair, proposal) });
        match self.is_github {
            true => request["draft"] = true.into(),
            false => request["title"] = format!("WIP: {title}").into(),
        }
        let opened = self.ask(Method::POST, "pulls", Some(request))?;
        let address = format!("{:.500}", opened["html_url"].as_str().unwrap_or_default());
        match opened["draft"].as_bool() {
            Some(false) => Err(Code::ForgeFailed.says(
                format!("the forge opened {address}, but not as a draft"),
                "mark it as one there, or close it",
            )),
            _ => Ok(address),
        }
    }

    /// The forge's name for what the file holds on the base branch, which must be what was tested.
    fn blob(&self, file: &ProposedFile, base: &str) -> Result<Option<Value>> {
        let mut url = self.url(&format!("contents/{}", file.path));
        url.query_pairs_mut().append_pair("ref", base);
        let found = self.send(Method::GET, url, None)?;
        let digest = |found: &Value| {
            Some(Digest::of(
                BASE64_STANDARD.decode(found["content"].as_str()?.replace('\n', "")).ok()?,
            ))
        };
        if found.as_ref().map(digest) != file.before.clone().map(Some) {
            return Err(Code::BaseChanged.says(
                format!(
                    "`{}` on the branch {base:.100} is not what the tests ran on, so \
                     nothing was sent",
                    file.path
                ),
                "bring the repository and the project to the same state, or give `--base`",
            ));
        }
        Ok(found.map(|found| found["sha"].clone()))
    }

    fn url(&self, route: &str) -> Url {
        let mut url = self.api.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(route.split('/').filter(|part| !part.is_empty()));
        }
        url
    }

    fn ask(&self, method: Method, route: &str, body: Option<Value>) -> Result<Value> {
        self.send(method, self.url(route), body)?.ok_or_else(|| {
            failed("it has no such repository or branch, or does not show it to this token")
        })
    }

    /// `None` for what is not there.
    fn send(&self, method: Method, url: Url, body: Option<Value>) -> Result<Option<Value>> {
        let token = self.token.expose_secret();
        let mut request = self
            .client
            .request(method, url)
            .header(ACCEPT, "application/json")
            .header(AUTHORIZATION, format!("token {token}"));
        if let Some(body) = body {
            request = request
                .header(reqwest::header::CONTENT_TYPE, "application/json")
                .body(body.to_string());
        }
        let response = request.send().map_err(|error| failed(&error.without_url().to_string()))?;
        let status = response.status();
        let said: Value =
            serde_json::from_reader(std::io::Read::take(response, 32 << 20)).unwrap_or_default();
        match status {
            StatusCode::NOT_FOUND => Ok(None),
            _ if status.is_success() && !said.is_null() => Ok(Some(said)),
            _ => Err(failed(&format!(
                "{status} {:.300}",
                said["message"].as_str().unwrap_or_default().replace(token, "[token]")
            ))),
        }
    }
}

/// It has nothing of the error, the tests' output or the model's words, which no check has passed.
fn description(repair: &Repair, RepairProposal { seal, .. }: &RepairProposal) -> String {
    let gates: String =
        repair.evidence.iter().map(|run| format!("- {}\n", run.gate.claim())).collect();
    let model = seal.model.rsplit('/').next().unwrap_or_default().replace(['`', '\n'], "");
    format!(
        "A model wrote this fix with nobody watching. Read it before you merge it.\n\nHeartwood ran the tests in its sandbox:\n\n{gates}\n\
         Model: `{model}`\nSandbox: {}\nBase: `{}`\nProposal: `{}`\n",
        seal.sandbox.name(),
        seal.base_sha256,
        seal.proposal_sha256
    )
}

fn failed(why: &str) -> Diagnostic {
    Code::ForgeFailed.says(
        format!("the forge did not take the pull request: {why}"),
        format!(
            "check the address, and that {TOKEN_VARIABLE} may write contents \
             and pull requests; a branch may have been left there"
        ),
    )
}
