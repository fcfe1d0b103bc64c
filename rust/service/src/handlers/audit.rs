//! The record. Verifying, signing and accepting a loss are standalone, since no service can start on
//! a project whose own chain is at fault.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::sync::Arc;

use heartwood_project::{Host, Lease, Project, Store, history, records, verification};
use heartwood_protocol::evidence::{Loss, Published, Signers, Verification};
use heartwood_protocol::methods::{
    AcceptLosses, AuditReport, ChooseSigner, CreateLocalSigner, ExportAudit, Handle, ListLosses,
    ListRecords, ListSigners, Losses, MakeCheckpoint, RecordCheckpoint, Records, VerifyAudit,
};
use heartwood_protocol::report::Report;
use heartwood_protocol::{Code, ProjectEvent, Result, SessionId, random_hex};
use heartwood_signer::{LocalSigner, SignerOptions};

use super::{Call, Standalone};
use crate::{actor, threads};

impl Handle<ListRecords> for Call {
    async fn handle(self, ListRecords { session, before }: ListRecords) -> Result<Records> {
        self.blocking(move |work| match session {
            Some(id) => history::records(&Store::session(&work.shared.project, &id)?, before),
            None => history::records(&Store::project(&work.shared.project), before),
        })
        .await
    }
}

impl Handle<ExportAudit> for Call {
    async fn handle(self, ExportAudit { session }: ExportAudit) -> Result<String> {
        self.blocking(move |work| {
            let mut lines = String::new();
            records::scan(&work.shared.project, session.as_ref(), |record| {
                lines.extend([&String::from_utf8_lossy(record), "\n"]);
                Ok(())
            })?;
            Ok(lines)
        })
        .await
    }
}

impl Handle<ChooseSigner> for Call {
    async fn handle(self, ChooseSigner { profile }: ChooseSigner) -> Result<()> {
        let chosen =
            ProjectEvent::SignerChosen { profile: profile.clone(), actor: self.caller.actor };
        self.service
            .shared
            .project_log
            .record(chosen, |project| project.choose_signer(profile.as_deref()))
    }
}

impl Handle<RecordCheckpoint> for Call {
    async fn handle(self, RecordCheckpoint(checkpoint): RecordCheckpoint) -> Result<()> {
        self.service.shared.project_log.note(ProjectEvent::Checkpointed {
            chain: checkpoint.id,
            records: checkpoint.records,
            head: checkpoint.head,
            key: checkpoint.signer.public_key_sha256,
            actor: self.caller.actor,
        })
    }
}

impl Handle<VerifyAudit> for Standalone {
    async fn handle(self, VerifyAudit { session }: VerifyAudit) -> Result<Verification> {
        verification::verify(&self.project, &self.sessions(session)?)
    }
}

impl Handle<AuditReport> for Standalone {
    async fn handle(self, AuditReport { session }: AuditReport) -> Result<Report> {
        verification::report(&self.project, &self.sessions(session)?)
    }
}

impl Handle<ListSigners> for Standalone {
    async fn handle(self, _: ListSigners) -> Result<Signers> {
        heartwood_signer::signers(self.project.user(), Some(self.with_records()?))
    }
}

impl Handle<CreateLocalSigner> for Standalone {
    async fn handle(self, _: CreateLocalSigner) -> Result<Signers> {
        LocalSigner::init(self.with_records()?.user(), &SignerOptions::default())?;
        self.handle(ListSigners {}).await
    }
}

impl Handle<MakeCheckpoint> for Standalone {
    async fn handle(self, request: MakeCheckpoint) -> Result<Published> {
        let (project, MakeCheckpoint { session, output, claims }) =
            (self.with_records()?.clone(), request);
        // The signer's client blocks, and has a runtime of its own.
        threads::blocking(move || {
            heartwood_signer::checkpoint(&project, session.as_ref(), Path::new(&output), &claims)
        })
        .await
    }
}

impl Handle<ListLosses> for Standalone {
    async fn handle(self, _: ListLosses) -> Result<Losses> {
        Ok(Losses { losses: verification::losses(self.with_records()?)? })
    }
}

impl Handle<AcceptLosses> for Standalone {
    async fn handle(self, AcceptLosses(shown): AcceptLosses) -> Result<()> {
        accept(self.with_records()?, &shown.losses)
    }
}

impl Standalone {
    fn with_records(&self) -> Result<&Project> {
        self.project.require_records().map(|()| &self.project)
    }

    /// The one that is named, or else all.
    fn sessions(&self, one: Option<SessionId>) -> Result<Vec<SessionId>> {
        let project = self.with_records()?;
        one.map_or_else(|| verification::expected_sessions(project), |id| Ok(vec![id]))
    }
}

/// Holds the project as a service would, for as long as the writing takes.
fn accept(project: &Project, losses: &[Loss]) -> Result<()> {
    project.ensure_layout()?;
    let socket = format!("heartwood-{}", random_hex(16));
    let _sign_of_life = SocketAddr::from_abstract_name(&socket)
        .and_then(|address| UnixListener::bind_addr(&address))
        .map_err(threads::cannot_start)?;
    let lease = Lease::claim(project, &Host::this(), &socket, false)?.ok_or_else(|| {
        Code::SessionBusy.says(
            "the project's service has started again",
            "close Heartwood's other windows, then try again",
        )
    })?;
    let lease = Arc::new(lease);
    let accepted = verification::accept(project, Arc::clone(&lease), losses, &actor::parent());
    lease.release().and(accepted)
}
