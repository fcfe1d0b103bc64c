//! `signer` and `audit signer`: the user's own signer, and the project's choice among all.

use heartwood_project::User;
use heartwood_protocol::methods::ChooseSigner;
use heartwood_protocol::{ClaimId, Exit, Result};
use heartwood_signer::{LocalSigner, Registry, SignerOptions};
use serde_json::json;

use super::Context;
use crate::args::{Signer, SignerChoice};
use crate::terminal::{Output, render_audit as render, safe};

pub(super) fn run(command: Signer, output: Output) -> Result<Exit> {
    let user = User::from_environment()?;
    match command {
        Signer::InitLocal { deployment_id, retention_policy, algorithm, port, rotate } => {
            let ids =
                |ids: Vec<String>| ids.into_iter().map(ClaimId::try_from).collect::<Result<_>>();
            let (deployments, retention_policies) = (ids(deployment_id)?, ids(retention_policy)?);
            init(
                &user,
                &SignerOptions { algorithm, port, deployments, retention_policies, rotate },
                output,
            )
        }
        Signer::ServeLocal => {
            let signer = LocalSigner::require(&user)?;
            let port = signer.port();
            let serving = signer.serve(port)?;
            output.either(&json!({ "endpoint": serving.endpoint.as_str() }), || {
                format!("Your signer is at {}\nCtrl-C ends it.\n", serving.endpoint)
            });
            loop {
                std::thread::park();
            }
        }
    }
}

fn init(user: &User, wishes: &SignerOptions, output: Output) -> Result<Exit> {
    let signer = LocalSigner::init(user, wishes)?;
    let signers = heartwood_signer::signers(user, None)?;
    let own = signers.profiles.iter().find(|profile| profile.identity == signer.identity);
    let [deployments, policies] = signer.allowed();
    let result = json!({ "registry": signers.registry, "profile": own, "deployments": deployments, "retention_policies": policies });
    output.either(&result, || {
        let list = |ids: Option<&[ClaimId]>| ids.map_or("any".to_owned(), |ids| ids.iter().map(ClaimId::as_str).collect::<Vec<_>>().join(", "));
        let choose = own.filter(|own| Some(&own.name) != signers.default_profile.as_ref());
        format!(
            "Your own signer is ready. Give its public key to whoever will verify your checkpoints.\n  \
             Public key   {}\n  Fingerprint  {}\n  Deployments  {}\n  Retention    {}\n\
             You hold its key, so what it signs is not independent evidence.\n{}",
            safe::line(own.map_or("", |own| &own.trusted_public_key)),
            signer.identity.public_key_sha256,
            list(deployments),
            list(policies),
            choose.map(|own| format!("To use it, run `heartwood audit signer select {}`.\n", own.name)).unwrap_or_default(),
        )
    });
    Ok(Exit::Done)
}

pub(super) fn choose(
    choice: SignerChoice,
    output: Output,
    context: impl FnOnce() -> Result<Context>,
) -> Result<()> {
    let user = User::from_environment()?;
    let choose =
        |context: Context, profile| context.client.call(ChooseSigner { profile }).map(|()| context);
    let context = match choice {
        // The registry can be read from any folder.
        SignerChoice::List => context().ok(),
        SignerChoice::Select { profile } => {
            // Here, because the service may have been started with another registry in view.
            Registry::require(&user)?.admit(&profile)?;
            Some(choose(context()?, Some(profile))?)
        }
        SignerChoice::Default => Some(choose(context()?, None)?),
    };
    let signers =
        heartwood_signer::signers(&user, context.as_ref().map(|context| &context.project))?;
    output.either(&signers, || render::signers(&signers));
    Ok(())
}
