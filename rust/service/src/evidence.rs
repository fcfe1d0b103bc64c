//! Verifying, reporting, checkpointing and accepting a loss, for a gateway, which can open no record.
//!
//! None of it needs a service, which could not start on a project whose own chain is at fault.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::sync::Arc;

use heartwood_project::{Host, Lease, Project, verification};
use heartwood_protocol::evidence::{Evidence, EvidenceErrand, Loss};
use heartwood_protocol::{Code, Result, SessionId, random_hex};
use heartwood_signer::{LocalSigner, Wishes};

use crate::{connection, startup};

pub(crate) fn run(project: &Project, errand: EvidenceErrand) -> Result<Evidence> {
    project.require_records()?;
    let sessions = |one: Option<SessionId>| {
        one.map_or_else(|| verification::expected_sessions(project), |id| Ok(vec![id]))
    };
    let signers =
        || heartwood_signer::signers(project.user(), Some(project)).map(Evidence::Signers);
    match errand {
        EvidenceErrand::Signers => signers(),
        EvidenceErrand::CreateLocalSigner => {
            LocalSigner::init(project.user(), &Wishes::default()).and_then(|_| signers())
        }
        EvidenceErrand::Checkpoint { session, output, claims } => {
            heartwood_signer::checkpoint(project, session.as_ref(), Path::new(&output), &claims)
                .map(Evidence::Published)
        }
        EvidenceErrand::Verify { session } => {
            verification::verify(project, &sessions(session)?).map(Evidence::Verification)
        }
        EvidenceErrand::Report { session } => {
            verification::report(project, &sessions(session)?).map(Box::new).map(Evidence::Report)
        }
        EvidenceErrand::Losses => verification::losses(project).map(Evidence::Losses),
        EvidenceErrand::Accept { losses } => {
            accept(project, &losses).map(|()| Evidence::Losses(losses))
        }
    }
}

/// Holds the project as a service would, for as long as the writing takes.
fn accept(project: &Project, losses: &[Loss]) -> Result<()> {
    project.ensure_layout()?;
    let socket = format!("heartwood-{}", random_hex(16));
    let _sign_of_life = SocketAddr::from_abstract_name(&socket)
        .and_then(|address| UnixListener::bind_addr(&address))
        .map_err(startup::cannot_start)?;
    let lease = Lease::claim(project, &Host::this(), &socket, false)?.ok_or_else(|| {
        Code::SessionBusy.says(
            "the project's service has started again",
            "close Heartwood's other windows, then try again",
        )
    })?;
    let lease = Arc::new(lease);
    let accepted = verification::accept(project, Arc::clone(&lease), losses, &connection::parent());
    lease.release().and(accepted)
}
