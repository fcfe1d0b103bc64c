//! What is stored of the project as a whole. The rules for changing a session's events hold here too.

use serde::{Deserialize, Serialize};

use crate::checks::{Grounds, Rule};
use crate::database::Dialect;
use crate::local::{Allocation, Runtime};
use crate::provenance::{Mismatch, Trace};
use crate::repair::{Gate, Lane, RepairOutcome, RepairSettings, Seal};
use crate::skills::SkillIdentity;
use crate::{
    ActionId, Actor, Code, Denial, Digest, JobName, ModelCall, ModelSource, Receipt, RepairId,
    SandboxReport, SessionId, TermsChange,
};

/// Something that happened to the project as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum ProjectEvent {
    Confirmed {
        confirmation: String,
        actor: Actor,
    },
    ModelChosen {
        source: ModelSource,
        origin: String,
        model: String,
        actor: Actor,
    },
    /// A request that belongs to no session.
    ModelRequested(ModelCall),
    ModelValidated {
        receipt: Receipt,
        actor: Actor,
    },
    KeyRemembered {
        origin: String,
        actor: Actor,
    },
    SignedIn {
        actor: Actor,
    },
    KeyForgotten {
        actor: Actor,
    },
    TakenOver {
        from_host: String,
        to_host: String,
        actor: Actor,
    },
    /// The self-test, at the start of a service.
    SandboxMeasured {
        report: SandboxReport,
    },
    TermsChanged {
        change: TermsChange,
        actor: Actor,
    },
    /// During `sandbox run`, which belongs to no session.
    /// They were open to a sandbox with nothing of the project, for as long as it fetched these.
    PackageHostsOpened {
        hosts: Vec<String>,
        packages: Vec<String>,
    },
    EgressDenied {
        denials: Vec<Denial>,
        actor: Actor,
    },
    ModelAdded {
        model: String,
        digest: Digest,
        /// The repository and its commit, where Heartwood fetched it. `None` for an import.
        downloaded: Option<(String, String)>,
        actor: Actor,
    },
    ModelRemoved {
        model: String,
        actor: Actor,
    },
    /// Committed before Slurm is asked.
    AllocationRequested {
        allocation: Allocation,
        actor: Actor,
    },
    /// Committed before the runtime runs, once its files have been checked.
    RuntimeStarted {
        runtime: Runtime,
        model: String,
        digest: Digest,
        context_tokens: u32,
    },
    /// `code` is set if it failed.
    RuntimeEnded {
        code: Option<Code>,
    },
    /// Committed once the copy has been checked, and before it counts.
    SkillInstalled {
        skill: SkillIdentity,
        for_controlled_data: bool,
        actor: Actor,
    },
    SkillDeclined {
        tree_sha256: Digest,
        actor: Actor,
    },
    /// An install that was asked for, and failed a check.
    SkillRefused {
        code: Code,
        actor: Actor,
    },
    SkillRemoved {
        skill: SkillIdentity,
        actor: Actor,
    },
    /// `code` is set if it failed.
    SkillSourceRefreshed {
        source: String,
        code: Option<Code>,
        actor: Actor,
    },
    DataAdded {
        name: String,
        has_own_stand_in: bool,
        /// How many columns keep real levels in the stand-in.
        kept_columns: usize,
        actor: Actor,
    },
    /// The researcher has let a stand-in have real values, or the model read files of a dataset.
    DictionaryReleased {
        name: String,
        /// Of all that the stand-in is made from.
        dictionary: Digest,
        columns: usize,
        references: Vec<String>,
        rule: crate::checks::Rule,
        actor: Actor,
    },
    DataRemoved {
        name: String,
        actor: Actor,
    },
    /// The model may read these. `.` is the project.
    DataOpened {
        paths: Vec<String>,
        actor: Actor,
    },
    /// Without `actor`, they were open and no longer count as that: the project has moved, or the
    /// policy forbids it. `withdraws` if the model could have read any.
    DataClosed {
        paths: Vec<String>,
        withdraws: bool,
        actor: Option<Actor>,
    },
    /// The researcher was asked about held files, and they are to stay so.
    DataKept {
        files: usize,
        actor: Actor,
    },
    /// An approval for controlled data, or its end. `is_listed` if the policy lists the route.
    RouteApproved {
        origin: String,
        model: String,
        is_approved: bool,
        is_listed: bool,
        actor: Actor,
    },
    /// Committed before an approved route's actions can read the data.
    Sealed {
        origin: String,
        model: String,
    },
    /// `run` is the digest of its id, which no action may learn. Without `actor`, it was allowed in
    /// a session.
    DataRunStarted {
        run: Digest,
        command: String,
        actor: Option<Actor>,
        /// The action that it is.
        #[serde(default)]
        action: Option<(SessionId, ActionId)>,
        /// The kept datasets that it needs, each with the run that was to make it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        needs: Vec<(String, Digest)>,
        /// The names of those that it is to make.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        keeps: Vec<String>,
        /// The database that it asks, if the command is SQL.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        source: Option<String>,
    },
    /// Committed before a database is asked for its tables' names. No row is read.
    DatabaseListed {
        name: String,
        dialect: Dialect,
        actor: Actor,
    },
    /// Committed before the engine sees the statement. A lookup then runs, and any other needs a decision.
    QueryChecked {
        source: String,
        sql: String,
        is_lookup: bool,
    },
    /// Committed before BigQuery is given the job. It counts as charged in full until it is billed.
    QuerySent {
        job: String,
        /// Of its source's address and its text.
        statement: Digest,
        most_bytes: u64,
        is_lookup: bool,
    },
    QueryBilled {
        job: String,
        bytes: u64,
        /// Where to ask again, if it was stopped and `bytes` is only the most that it may cost.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unsettled: Option<crate::database::Billing>,
    },
    /// What the run read.
    DataRunTraced {
        run: Digest,
        trace: Trace,
    },
    /// Committed before the output reaches the project.
    OutputReleased {
        run: Digest,
        sha256: Digest,
        is_suppressed: bool,
        rule: Rule,
        findings: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        grounds: Option<Grounds>,
        actor: Actor,
    },
    RuleChosen {
        rule: Rule,
        actor: Actor,
    },
    DataRunDiscarded {
        run: Digest,
        actor: Actor,
    },
    /// Committed before the job is stopped.
    JobCancelled {
        job: JobName,
        actor: Actor,
    },
    /// Committed before the `steps` behind a file run again, in a copy.
    ReproductionStarted {
        path: String,
        steps: usize,
        actor: Actor,
    },
    /// Without `cause`, the bytes matched.
    Reproduced {
        path: String,
        cause: Option<Mismatch>,
    },
    /// `None` switches repair off.
    RepairConfigured {
        settings: Option<RepairSettings>,
        actor: Actor,
    },
    WebhookTokenDrawn {
        actor: Actor,
    },
    RepairQueued {
        repair: RepairId,
        lane: Lane,
        is_webhook: bool,
        actor: Actor,
    },
    /// Committed before the tests first run. In the amber lane, `actor` approved it.
    RepairStarted {
        repair: RepairId,
        lane: Lane,
        actor: Actor,
    },
    RepairTested {
        repair: RepairId,
        gate: Gate,
        held: bool,
    },
    RepairEnded {
        repair: RepairId,
        outcome: RepairOutcome,
        code: Option<Code>,
        seal: Option<Seal>,
    },
    /// Committed before any file is written.
    RepairApplied {
        repair: RepairId,
        proposal_sha256: Digest,
        actor: Actor,
    },
    /// What applying it wrote, and the set by which that is undone.
    RepairTraced {
        repair: RepairId,
        set: crate::SetId,
        trace: Trace,
    },
    /// Committed before the forge is sent anything.
    RepairPublished {
        repair: RepairId,
        proposal_sha256: Digest,
        origin: String,
        actor: Actor,
    },
    RepairDiscarded {
        repair: RepairId,
        actor: Actor,
    },
    /// `None` switches them off.
    NotificationsChanged {
        origin: Option<String>,
        actor: Actor,
    },
    /// Committed before it leaves.
    NotificationSent {
        origin: String,
    },
    /// `None` is the registry's default.
    SignerChosen {
        profile: Option<String>,
        actor: Actor,
    },
    /// `key` is the signer's fingerprint.
    Checkpointed {
        chain: SessionId,
        records: u64,
        head: Option<Digest>,
        key: Digest,
        actor: Actor,
    },
    /// The chain goes on from its `found` records, though it once had `noted`.
    LossAccepted {
        chain: SessionId,
        noted: u64,
        noted_head: Option<Digest>,
        found: u64,
        actor: Actor,
    },
    /// `head` is the last hash of the deleted chain, or if that is damaged, the one that was noted.
    SessionDeleted {
        session: SessionId,
        head: Option<Digest>,
        actor: Actor,
    },
}
