//! The conversation on the service's socket: one JSON value per line, each way.
//!
//! A connection carries a [`Hello`] and its answer, then one [`Request`] and its [`Response`]s,
//! the last of which is `Done` or `Failed`. Only the greeting, its answers and the [`Address`]
//! must keep their shape between versions.

use serde::{Deserialize, Serialize};

use crate::data::{DataAnswer, DataOrder};
use crate::evidence::{Evidence, EvidenceErrand, Sealed};
use crate::jobs::{Job, JobLog, JobOrder};
use crate::local::{LocalFinding, LocalInquiry, LocalOrder, LocalStatus};
use crate::notice::{NoticeOrder, Notifications};
use crate::provenance::{Provenance, Reproduction};
use crate::repair::{RepairAnswer, RepairOrder};
use crate::skills::{SkillOrder, SkillReview, Skills};
use crate::{
    Change, Command, CommandId, Denial, Diagnostic, Entry, Finding, Forgotten, Handover, Inquiry,
    KeySource, ListedModel, ModelChoice, Overview, Profile, Receipt, SandboxReport, ServiceChoice,
    SessionId, Survey, TermsChange, UndoPlan, View,
};

/// Where, below the state folder, a running service leaves its [`Address`].
pub const ADDRESS_FILE: &str = "runtime/service.json";

/// The first argument that turns the `heartwood` executable into the service.
pub const SERVICE_ARGUMENT: &str = "__service";

/// The second argument, if the service may displace one on another host.
pub const TAKE_OVER_ARGUMENT: &str = "--take-over";

/// The first argument that has the executable read one [`Errand`], and write its one [`Response`].
pub const ERRAND_ARGUMENT: &str = "__errand";

/// The first argument that turns the executable into the keeper of a local model.
pub const KEEPER_ARGUMENT: &str = "__runtime";

/// The first argument that has the executable run one job, whose name follows.
pub const JOB_ARGUMENT: &str = "__job";

/// The name that a gateway gives its process, by which the record tells the browser's commands
/// from the terminal's.
pub const GATEWAY_NAME: &std::ffi::CStr = c"hw-gateway";

/// The longest line that a service reads: the longest message, with every byte escaped.
pub const MAX_REQUEST_BYTES: usize = 8 * crate::MAX_MESSAGE_BYTES;

/// How to reach the service. The file is readable by its owner alone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    /// A name in Linux's abstract socket namespace.
    pub socket: String,
    pub token: String,
    pub version: String,
    #[serde(default)]
    pub profile: Profile,
    /// Of the project's real path: a copied folder must not lead to the original's service.
    pub root: crate::Digest,
}

/// The one line that a starting service writes to the client that started it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Startup {
    Ready,
    /// Another service on this host holds the project, and may still be starting or ending.
    AlreadyRunning,
    Failed {
        error: Diagnostic,
    },
}

/// What is done in a folder that has no service, and perhaps can have none.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Errand {
    Survey,
    /// Makes the folder a project, unless the model that is to follow would be refused.
    Confirm {
        model: Option<ModelChoice>,
        remember: bool,
    },
    ListModels {
        service: ServiceChoice,
        handover: Handover,
    },
    /// Deletes the saved key, for when no service can start.
    ForgetKey,
    Local {
        inquiry: LocalInquiry,
        handover: Handover,
    },
    Evidence {
        errand: EvidenceErrand,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub token: String,
    pub version: String,
    /// Asks the service to end, whatever its version and whatever it is doing.
    #[serde(default)]
    pub stop: bool,
    #[serde(default)]
    pub handover: Handover,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Request {
    /// With `follow`, answered by updates until the session next rests, ending in that view.
    Command {
        session: SessionId,
        id: CommandId,
        command: Command,
        follow: bool,
    },
    /// Answered by the view.
    View {
        session: SessionId,
    },
    /// Answered by the position and the view's outline, and then by updates for as long as the
    /// connection lasts.
    Watch {
        session: SessionId,
    },
    /// Stores the model, which also confirms its endpoint.
    ChooseModel {
        model: ModelChoice,
        /// Also saves its key in the keyring.
        remember: bool,
    },
    ListModels {
        service: ServiceChoice,
    },
    ValidateModel,
    /// Answered by [`Response::SignIn`]. Unless it `begins`, it waits a little for the last code.
    SignIn {
        begins: bool,
    },
    ForgetKey,
    DeleteSession {
        session: SessionId,
    },
    ChangeTerms {
        change: TermsChange,
    },
    /// Records what the proxy of a `sandbox run` refused.
    ReportDenials {
        denials: Vec<Denial>,
    },
    /// `None` is the registry's default.
    ChooseSigner {
        profile: Option<String>,
    },
    /// Records a checkpoint that has been published.
    ReportCheckpoint {
        checkpoint: Box<Sealed>,
    },
    /// Answered by the changes, to all files or to one.
    Changes {
        session: SessionId,
        path: Option<String>,
    },
    /// Answered by the plan. Nothing is undone.
    PlanUndo {
        session: SessionId,
    },
    /// Answered by [`Response::Service`].
    Describe,
    Overview,
    Inquire {
        inquiry: Inquiry,
    },
    Local {
        order: LocalOrder,
    },
    /// Answered by [`Response::Skill`] for an order that names content, else by [`Response::Skills`].
    Skills {
        order: SkillOrder,
    },
    Data {
        order: DataOrder,
    },
    Jobs {
        order: JobOrder,
    },
    Repair {
        order: RepairOrder,
    },
    Notify {
        order: NoticeOrder,
    },
    Why {
        path: String,
    },
    /// It lasts for as long as the connection does, or until [`Request::StopReproducing`].
    Reproduce {
        path: String,
    },
    StopReproducing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Response {
    Welcome,
    /// The service is ending, because it was asked to or to make way for the client's version.
    Leaving,
    Failed {
        error: Diagnostic,
    },
    Done,
    Service {
        pid: u32,
        /// Of the key in its memory, if that is for the project's model.
        held_key: Option<KeySource>,
        sandbox: SandboxReport,
    },
    Changes {
        changes: Vec<Change>,
    },
    UndoPlan {
        plan: UndoPlan,
    },
    Overview {
        overview: Overview,
    },
    /// `None` once the researcher is signed in.
    SignIn {
        waiting: Option<crate::engine::DeviceCode>,
    },
    Survey {
        survey: Box<Survey>,
    },
    Models {
        models: Vec<ListedModel>,
    },
    Validated {
        receipt: Receipt,
    },
    Forgotten {
        outcome: Forgotten,
    },
    Finding {
        finding: Finding,
    },
    Evidence {
        evidence: Box<Evidence>,
    },
    Skill {
        skill: Box<SkillReview>,
    },
    Skills {
        skills: Skills,
    },
    Data {
        answer: Box<DataAnswer>,
    },
    /// The latest first.
    Jobs {
        jobs: Vec<Job>,
    },
    Repair {
        answer: RepairAnswer,
    },
    Notifications {
        notifications: Notifications,
    },
    JobLog {
        log: Box<JobLog>,
    },
    Provenance {
        provenance: Box<Provenance>,
    },
    Reproduction {
        reproduction: Box<Reproduction>,
    },
    LocalFinding {
        finding: Box<LocalFinding>,
    },
    /// Also sent to whoever watches or follows a session, when the runtime's part of it changes.
    Local {
        status: Box<LocalStatus>,
    },
    /// No entry that follows has a lower sequence number, and none from there on is left out.
    Position {
        next: u64,
    },
    /// The model or the terms have changed.
    ProjectChanged,
    /// Sent whenever the status, the name, the plan or the jobs change.
    View {
        view: Box<View>,
    },
    Entry {
        entry: Box<Entry>,
    },
    /// A piece of the reply being written, starting at byte `offset` of it. Pieces are not
    /// stored, and a slow client may miss some: the reply's entry has the whole text.
    Text {
        offset: usize,
        text: String,
    },
}

impl From<Diagnostic> for Response {
    fn from(error: Diagnostic) -> Self {
        Self::Failed { error }
    }
}

/// One message as a line.
pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages have string keys");
    line.push(b'\n');
    line
}
