//! `data countersign`: a second checker's review of a release. It needs no project and no service.

use std::path::Path;

use heartwood_data::{Request, SecondChecks};
use heartwood_project::{Deployment, User};
use heartwood_protocol::{Code, Digest, Exit, Result};
use heartwood_signer::PrivateKey;
use serde_json::json;

use crate::terminal::{self, Output, render_checks as render};

pub(super) fn run(
    folder: &Path,
    key: &Path,
    confirmed: Option<Digest>,
    output: Output,
) -> Result<Exit> {
    let user = User::from_environment()?;
    let rules = Deployment::outside_projects(&user)?.data.second_check.ok_or_else(|| {
        Code::BadSecondCheck
            .says("this deployment's policy asks for no second check", "release it without one")
    })?;
    let (checks, key) = (
        SecondChecks(&rules),
        PrivateKey::read(
            &std::path::absolute(key).unwrap_or_default(),
            &user,
            "name the file that holds your Ed25519 or P-256 key, in PEM form",
        )?,
    );
    let shown @ (request, review) = &Request::read(folder)?;
    if request.requester_uid == rustix::process::geteuid().as_raw() {
        return Err(Code::BadSecondCheck.says(
            "whoever asks for a release cannot be its second checker",
            "ask another of the checkers that the policy names, on their own account",
        ));
    }
    checks.checker(&key.public().fingerprint(), request.requester.as_deref())?;
    let is_agreed = match confirmed {
        Some(confirmed) if confirmed != *review => {
            return Err(Code::BadSecondCheck.says(
                "the review does not have that digest",
                "look at it again, and give the digest that is shown",
            ));
        }
        Some(_) => true,
        None => {
            output.either(&json!({ "sha256": review, "review": request }), || {
                render::second_check(folder, request, review)
            });
            !output.json
                && terminal::is_attended()
                && terminal::confirm("Sign it, so that it can be released?")
        }
    };
    if is_agreed {
        let check = checks.sign(folder, shown, &key.public(), |message| key.sign(message))?;
        output.either(&check, || "Signed. The researcher can now release it.\n".to_owned());
    } else {
        output.text("Nothing was signed. To sign without being asked, give the review's digest with --sha256.\n");
    }
    Ok(Exit::Done)
}
