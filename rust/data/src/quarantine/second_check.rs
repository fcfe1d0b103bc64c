//! A second person's check of a release, where the policy asks for one.
//!
//! The review is put in a folder that the checkers can read, with the outputs and the code. A checker
//! signs its digest, which covers all of those. The release then goes ahead when it is asked for again.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use heartwood_audit::PublicKey;
use heartwood_project::SecondCheckRules;
use heartwood_project::private::{read_versioned, storage};
use heartwood_protocol::checks::Rule;
use heartwood_protocol::data::{Output, OutputReview};
use heartwood_protocol::{Actor, Code, Diagnostic, Digest, Result, SecondCheck, wire};
use serde::{Deserialize, Serialize};

use super::names::plain;
use super::{Held, Releasable};
use crate::digest::digest;

const REVIEW: &str = "review.json";
/// So that no other signature of a checker's can pass for one of these.
const PURPOSE: &str = "heartwood second check 1";
const MEND_POLICY: &str =
    "nothing can be released until it is mended: ask whoever keeps the policy";

pub struct SecondChecks<'a>(pub &'a SecondCheckRules);

/// What a checker is shown.
#[derive(Serialize, Deserialize)]
pub struct Request {
    version: u32,
    pub requester: Option<String>,
    pub requester_uid: u32,
    pub project: PathBuf,
    pub run: String,
    pub command: String,
    pub rule: Rule,
    pub reason: Option<String>,
    /// Each is in `outputs/`, under its digest and its name.
    pub outputs: Vec<OutputReview>,
    /// The same in `code/`, by their paths in the project.
    pub code: Vec<Output>,
}

#[derive(Serialize, Deserialize)]
struct Signed {
    version: u32,
    #[serde(flatten)]
    check: SecondCheck,
}

impl SecondChecks<'_> {
    /// Fails unless a checker has signed, and asks for that if it has not been asked for.
    pub fn require(
        &self,
        held: &Held,
        outputs: &mut [Releasable],
        rule: Rule,
        actor: &Actor,
        code: impl FnOnce() -> Result<Vec<(String, Vec<u8>)>>,
    ) -> Result<()> {
        let folder = self
            .0
            .folder
            .canonicalize()
            .ok()
            .filter(|it| self.0.folder.is_absolute() && !it.starts_with(held.project.root()));
        let folder = folder.ok_or_else(|| {
            Code::BadPolicy.says(
                format!(
                    "the folder for second checks, {}, is missing or lies in this project",
                    self.0.folder.display()
                ),
                MEND_POLICY,
            )
        })?;
        let mut others = Vec::from_iter(self.keys()?.into_iter().map(|(user, _)| user));
        others.retain(|user| Some(*user) != actor.user.as_deref());
        if others.is_empty() {
            let fault = "the policy asks for a second check, and names no checker but you";
            return Err(Code::BadPolicy.says(fault, MEND_POLICY));
        }
        let mut reviews = Vec::from_iter(outputs.iter().map(|it| held.shown(&it.choice)));
        reviews.sort_by(|a, b| a.output.sha256.as_str().cmp(b.output.sha256.as_str()));
        // Another release can change the findings, and the review is then another one.
        let folder =
            folder.join(&Digest::of(wire::line(&(&held.run.id, rule, &reviews))).hex()[..16]);
        if !folder.join(REVIEW).exists() {
            let code = code()?;
            let described = |(path, content): &(String, Vec<u8>)| Output {
                name: path.clone(),
                bytes: content.len() as u64,
                sha256: Digest::of(content),
            };
            let request = Request {
                version: 1,
                requester: actor.user.clone(),
                requester_uid: actor.uid,
                project: held.project.root().to_owned(),
                run: held.run.id.clone(),
                command: held.run.command.clone(),
                rule,
                reason: outputs[0].grounds.reason.clone(),
                outputs: reviews.clone(),
                code: code.iter().map(described).collect(),
            };
            for output in outputs.iter() {
                share(
                    &Request::file(&folder, "outputs", &output.choice.output),
                    &output.content()?,
                )?;
            }
            for (file, (_, content)) in request.code.iter().zip(&code) {
                share(&Request::file(&folder, "code", file), content)?;
            }
            share(&folder.join(REVIEW), &wire::line(&request))?;
        }
        let (request, review) = Request::read(&folder)?;
        if request.run != held.run.id
            || request.rule != rule
            || wire::line(&request.outputs) != wire::line(&reviews)
        {
            return Err(damaged(&folder));
        }
        let signed = fs::read_dir(&folder)
            .map_err(storage("read", &folder))?
            .flatten()
            .map(|entry| entry.path());
        let signed = signed.filter(|file| file.extension().is_some_and(|it| it == "signature"));
        let mut checks = signed
            .filter_map(|file| read_versioned::<Signed>(&file).ok().flatten())
            .map(|it| it.check);
        let check = checks.find(|check| {
            check.review == review && self.accepts(check, actor.user.as_deref()).is_ok()
        });
        let check = check.ok_or_else(|| {
            Code::NeedsSecondCheck.says(
                format!("nothing was released yet, since a second person has to check it: {}", others.join(" or ")),
                format!("ask them to run `heartwood data countersign {} --key FILE`, and then release it again", folder.display()),
            )
        })?;
        for output in outputs {
            (output.grounds.reason, output.grounds.second_check) =
                (request.reason.clone(), Some(check.clone()));
        }
        Ok(())
    }

    /// The account that the policy registers this key for. Fails if that is the requester's.
    pub fn checker(&self, key: &Digest, requester: Option<&str>) -> Result<(&str, PublicKey)> {
        let mut holders = self.keys()?;
        holders.retain(|(_, own)| own.fingerprint() == *key);
        let is_own = holders.iter().any(|(user, _)| requester.is_none_or(|it| it == *user));
        holders.into_iter().next().filter(|_| !is_own).ok_or_else(|| {
            let why = if is_own {
                "whoever asks for a release cannot be its second checker"
            } else {
                "the policy registers no second checker with this key"
            };
            Code::BadSecondCheck.says(why, "ask another of the checkers that the policy names")
        })
    }

    fn keys(&self) -> Result<Vec<(&str, PublicKey)>> {
        let keys = self.0.checkers.iter().map(|it| {
            let key = PublicKey::from_pem(it.key.as_bytes()).map_err(|_| {
                let fault = format!("the key of the second checker `{}` cannot be read", it.user);
                Code::BadPolicy.says(fault, MEND_POLICY)
            });
            Ok((it.user.as_str(), key?))
        });
        keys.collect()
    }

    fn accepts(&self, check: &SecondCheck, requester: Option<&str>) -> Result<()> {
        let (checker, key) = self.checker(&check.key, requester)?;
        let signature = BASE64_STANDARD.decode(&check.signature).unwrap_or_default();
        let is_sound =
            checker == check.checker && key.verifies(&message(&check.review), &signature);
        is_sound
            .then_some(())
            .ok_or_else(|| Code::BadSecondCheck.says("the signature is not valid", "sign it again"))
    }

    /// `review` is the digest of the request that the checker was shown.
    pub fn sign(
        &self,
        folder: &Path,
        (request, review): &(Request, Digest),
        key: &PublicKey,
        sign: impl FnOnce(&[u8]) -> Vec<u8>,
    ) -> Result<SecondCheck> {
        let (checker, _) = self.checker(&key.fingerprint(), request.requester.as_deref())?;
        let signature = BASE64_STANDARD.encode(sign(&message(review)));
        let check = SecondCheck {
            checker: checker.to_owned(),
            key: key.fingerprint(),
            review: review.clone(),
            signature,
        };
        let file = folder.join(&check.key.hex()[..16]).with_extension("signature");
        share(&file, &wire::line(&Signed { version: 1, check: check.clone() })).map(|()| check)
    }
}

impl Request {
    /// With its digest. Fails unless every file beside it is as it says.
    pub fn read(folder: &Path) -> Result<(Self, Digest)> {
        let request: Self = read_versioned(&folder.join(REVIEW))?.ok_or_else(|| damaged(folder))?;
        let outputs = request.outputs.iter().map(|it| ("outputs", &it.output));
        let mut files = outputs.chain(request.code.iter().map(|it| ("code", it)));
        if !files.all(|(kind, file)| {
            digest(&Self::file(folder, kind, file)).as_ref() == Some(&file.sha256)
        }) {
            return Err(damaged(folder));
        }
        let review = Digest::of(wire::line(&request));
        Ok((request, review))
    }

    /// `kind` is `outputs` or `code`.
    pub fn file(folder: &Path, kind: &str, file: &Output) -> PathBuf {
        folder.join(kind).join(plain(&format!("{:.8}-{}", file.sha256.hex(), file.name)))
    }
}

fn message(review: &Digest) -> Vec<u8> {
    format!("{PURPOSE}\n{review}\n").into_bytes()
}

fn damaged(folder: &Path) -> Diagnostic {
    Code::BadSecondCheck.says(
        format!("{} holds no whole review, or it has been changed", folder.display()),
        "check the path; if it is right, delete the folder and ask for the release again",
    )
}

/// For the folder's group, and nobody else. It follows no link that someone has left there.
fn share(file: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let missing = Vec::from_iter(
            file.ancestors().skip(1).take_while(|it| it.symlink_metadata().is_err()),
        );
        for folder in missing.into_iter().rev() {
            fs::create_dir(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o2770))?;
        }
        if file.ancestors().skip(1).take(2).any(Path::is_symlink) {
            return Err(io::Error::other("its folder is a link"));
        }
        let _ = fs::remove_file(file);
        let mut new = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?;
        new.write_all(content)?;
        new.set_permissions(Permissions::from_mode(0o640))
    };
    write().map_err(storage("write", file))
}
