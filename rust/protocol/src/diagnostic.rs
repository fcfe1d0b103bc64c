//! Failures as people and programs meet them: a stable code, what happened, and what to do next.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{NextStep, join_steps};

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message} [{code}]")]
pub struct Diagnostic {
    /// Stable. Later versions add others.
    #[schema(value_type = String, example = "HW-AGENT-005")]
    pub code: Code,
    pub message: String,
    /// What to do next, on the command line.
    pub hint: String,
    /// The same as values. Absent where `hint` is only advice. Later versions add other steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
}

/// The exit statuses of the `heartwood` command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Refused = 64,
    CheckFailed = 65,
    Busy = 75,
    Interrupted = 130,
}

macro_rules! codes {
    ($($name:ident = $text:literal, $exit:ident;)*) => {
        /// Every failure code. Scripts and stored events rely on them, so none is ever reused.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Code {
            $(#[serde(rename = $text)] $name,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => $text,)* }
            }

            pub fn exit(self) -> Exit {
                match self { $(Self::$name => Exit::$exit,)* }
            }
        }
    };
}

// Numbers follow the Python Heartwood's where it has the same fault, hence the gaps.
codes! {
    Usage = "HW-USAGE-001", Usage;
    NeedsConsent = "HW-USAGE-002", Refused;
    Interrupted = "HW-USAGE-003", Interrupted;

    Storage = "HW-PROJECT-001", Failed;
    NotSetUp = "HW-PROJECT-002", Refused;
    BroadRoot = "HW-PROJECT-003", Refused;
    NestedProject = "HW-PROJECT-004", Refused;
    UnsafeState = "HW-PROJECT-005", Refused;
    Unconfirmed = "HW-PROJECT-006", Refused;
    PythonState = "HW-PROJECT-007", Refused;
    NewerFormat = "HW-PROJECT-008", Refused;
    UnknownPlatform = "HW-PROJECT-009", Refused;

    BadSettings = "HW-SETUP-001", Refused;
    BadRoute = "HW-SETUP-003", Refused;
    NoModel = "HW-MODEL-001", Refused;
    ModelAbsent = "HW-MODEL-002", Refused;
    UnusableModel = "HW-MODEL-003", Refused;
    UnsafeModel = "HW-MODEL-004", Refused;
    DoesNotFit = "HW-MODEL-005", Refused;
    NoRoom = "HW-MODEL-006", Refused;
    DownloadFailed = "HW-MODEL-007", Failed;
    WrongHash = "HW-MODEL-008", CheckFailed;
    BadBundle = "HW-MODEL-009", CheckFailed;
    ModelsBusy = "HW-MODEL-010", Busy;
    KeyMissing = "HW-CREDENTIAL-001", Failed;
    KeyNotIsolated = "HW-CREDENTIAL-002", Refused;
    KeyMalformed = "HW-CREDENTIAL-003", Failed;
    NoKeyring = "HW-CREDENTIAL-004", Failed;
    KeyUnavailable = "HW-CREDENTIAL-005", Failed;

    RuntimeMissing = "HW-RUNTIME-001", Refused;
    InstallFailed = "HW-RUNTIME-002", Failed;
    UnsafeCache = "HW-RUNTIME-003", Refused;
    RuntimeMemory = "HW-RUNTIME-004", Failed;
    RuntimeDriver = "HW-RUNTIME-005", Failed;
    NoToolSupport = "HW-RUNTIME-006", Failed;
    RuntimeEnded = "HW-RUNTIME-007", Failed;
    NeedsAllocation = "HW-SLURM-001", Refused;
    BadAllocation = "HW-SLURM-002", Refused;
    AllocationEnded = "HW-SLURM-003", Failed;

    BadPolicy = "HW-POLICY-001", Refused;
    Forbidden = "HW-POLICY-002", Refused;

    SandboxUnavailable = "HW-SANDBOX-001", CheckFailed;
    BadPermission = "HW-SANDBOX-002", Refused;
    CapExceeded = "HW-SANDBOX-003", Failed;

    CannotTrack = "HW-UNDO-001", Failed;
    NothingToUndo = "HW-UNDO-002", Refused;
    EditedSince = "HW-UNDO-003", Refused;

    CannotLaunch = "HW-AGENT-001", Failed;
    StepLimit = "HW-AGENT-003", Failed;
    Stuck = "HW-AGENT-004", Failed;
    WrongState = "HW-AGENT-005", Refused;
    OutcomeUnknown = "HW-AGENT-006", Failed;
    TurnCutShort = "HW-AGENT-007", Failed;
    ModelRefusedKey = "HW-AGENT-008", Failed;
    ModelRateLimit = "HW-AGENT-009", Failed;
    ModelRefusedRequest = "HW-AGENT-010", Failed;
    ModelUnavailable = "HW-AGENT-011", Failed;
    ModelNonsense = "HW-AGENT-012", Failed;
    ModelSilent = "HW-AGENT-013", Failed;
    ContextFull = "HW-AGENT-014", Failed;
    BudgetSpent = "HW-AGENT-015", Failed;

    BadInput = "HW-SESSION-001", Refused;
    NoSuchSession = "HW-SESSION-002", Refused;
    CommandIdReused = "HW-SESSION-003", Refused;
    SessionBusy = "HW-SESSION-004", Busy;

    CannotStartService = "HW-SERVICE-001", Failed;
    ServiceGone = "HW-SERVICE-002", Failed;
    OtherHost = "HW-SERVICE-003", Busy;
    OtherVersion = "HW-SERVICE-004", Busy;
    CallerRefused = "HW-SERVICE-005", Refused;
    TakenOver = "HW-SERVICE-006", Busy;

    UnsafeIngress = "HW-INGRESS-001", Refused;
    OffRoute = "HW-INGRESS-002", Refused;
    MalformedRequest = "HW-INGRESS-003", Refused;
    WrongToken = "HW-INGRESS-004", Refused;
    RequestTooLarge = "HW-INGRESS-005", Refused;
    CannotListen = "HW-GATEWAY-001", Failed;
    NoSuchRoute = "HW-GATEWAY-002", Refused;

    BrokenChain = "HW-AUDIT-001", CheckFailed;
    DamagedRecord = "HW-AUDIT-002", CheckFailed;
    CannotRecord = "HW-AUDIT-003", Failed;
    CannotExport = "HW-AUDIT-004", Refused;
    EntriesLost = "HW-AUDIT-005", CheckFailed;
    BadCheckpoint = "HW-AUDIT-006", CheckFailed;
    HistoryDiffers = "HW-AUDIT-007", CheckFailed;
    BadPublicKey = "HW-AUDIT-008", Refused;
    NoSigner = "HW-SIGNER-001", Refused;
    BadRegistry = "HW-SIGNER-002", Refused;
    SignerUnavailable = "HW-SIGNER-003", Failed;
    SignerRefused = "HW-SIGNER-004", Failed;
    WrongSignature = "HW-SIGNER-005", CheckFailed;

    BadSkillSources = "HW-SKILL-001", Refused;
    SourceUnavailable = "HW-SKILL-002", Failed;
    SourceUntrusted = "HW-SKILL-003", CheckFailed;
    SourceExpired = "HW-SKILL-004", CheckFailed;
    NoSuchSkill = "HW-SKILL-005", Refused;
    BadSkill = "HW-SKILL-006", Refused;
    BadPackage = "HW-SKILL-007", CheckFailed;
    SkillChanged = "HW-SKILL-008", CheckFailed;
    SkillRevoked = "HW-SKILL-009", CheckFailed;
    SkillNotAllowed = "HW-SKILL-010", Refused;
    CannotPublish = "HW-SKILL-011", Refused;

    BadDataset = "HW-DATA-001", Refused;
    DataUnhidden = "HW-DATA-002", Refused;
    ProjectControlled = "HW-DATA-003", Refused;
    NoSuchData = "HW-DATA-004", Refused;
    DataBusy = "HW-DATA-005", Busy;
    OutputChanged = "HW-DATA-006", CheckFailed;
    Disclosive = "HW-DATA-007", CheckFailed;
    FileHeld = "HW-DATA-008", Refused;
    CannotDeclare = "HW-DATA-009", Refused;
    NeedsReason = "HW-DATA-010", CheckFailed;
    NeedsSecondCheck = "HW-DATA-011", Refused;
    BadSecondCheck = "HW-DATA-012", CheckFailed;
    DatabaseUnavailable = "HW-DATA-013", Failed;
    DatabaseLogin = "HW-DATA-014", Refused;
    BadQuery = "HW-DATA-015", Refused;
    QueryTooCostly = "HW-DATA-016", Refused;
    QueryFailed = "HW-DATA-017", Failed;

    NoSuchJob = "HW-JOB-001", Refused;
    JobsRunning = "HW-JOB-002", Busy;
    JobRefused = "HW-JOB-003", Failed;
    JobEnded = "HW-JOB-004", Failed;

    NoProvenance = "HW-PROVENANCE-001", Refused;
    NotReproducible = "HW-PROVENANCE-002", Refused;

    RepairOff = "HW-REPAIR-001", Refused;
    NoSuchRepair = "HW-REPAIR-002", Refused;
    RedLane = "HW-REPAIR-003", Refused;
    GateRefused = "HW-REPAIR-004", CheckFailed;
    GateFailed = "HW-REPAIR-005", Failed;
    BaseChanged = "HW-REPAIR-006", CheckFailed;
    RepairBusy = "HW-REPAIR-007", Busy;
    ForgeCredential = "HW-REPAIR-008", Refused;
    ForgeFailed = "HW-REPAIR-009", Failed;
    NotDelivered = "HW-NOTIFY-001", Failed;
    NoBrowser = "HW-BROWSER-001", Refused;
    TooManyBrowsers = "HW-BROWSER-002", Busy;

    NoEngine = "HW-ENGINE-001", Refused;
    EngineFailed = "HW-ENGINE-002", Failed;
    SignInFailed = "HW-ENGINE-003", Failed;

    OutsideProject = "HW-WORKSPACE-001", Refused;
    ReservedPath = "HW-WORKSPACE-002", Refused;
    UnusableFile = "HW-WORKSPACE-003", Refused;
    NotText = "HW-WORKSPACE-004", Refused;
    Conflict = "HW-WORKSPACE-005", Refused;
    EditDoesNotApply = "HW-WORKSPACE-006", Refused;
}

impl Code {
    /// The word between `HW-` and its number.
    pub fn family(self) -> &'static str {
        self.as_str().split('-').nth(1).unwrap_or_default()
    }

    /// A failure of this kind: what happened, then what to do next.
    pub fn says(self, message: impl Into<String>, next: impl Into<NextStep>) -> Diagnostic {
        Diagnostic { code: self, message: message.into(), hint: String::new(), next: Vec::new() }
            .instead(next)
    }
}

impl Diagnostic {
    pub fn then(self, step: impl Into<NextStep>) -> Self {
        let steps = [self.steps(), vec![step.into()]].concat();
        self.with(steps)
    }

    pub fn or(self, step: impl Into<NextStep>) -> Self {
        self.then(NextStep::Or).then(step)
    }

    pub fn instead(self, step: impl Into<NextStep>) -> Self {
        self.with(vec![step.into()])
    }

    pub fn steps(&self) -> Vec<NextStep> {
        if self.next.is_empty() { vec![self.hint.as_str().into()] } else { self.next.clone() }
    }

    /// Makes the commands in the hint start with `heartwood`, which names a session.
    pub fn for_command(self, heartwood: &str) -> Self {
        let hint = match self.next.is_empty() {
            // Format version 1 stored a paused turn's hint as text alone.
            true => self.hint.replace("`heartwood resume", &format!("`{heartwood} resume")),
            false => join_steps(&self.next, |step| step.on_command_line(heartwood)),
        };
        Self { hint, ..self }
    }

    fn with(self, mut next: Vec<NextStep>) -> Self {
        let hint = join_steps(&next, |step| step.on_command_line("heartwood"));
        if matches!(next[..], [NextStep::Advice { .. }]) {
            next.clear();
        }
        Self { hint, next, ..self }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_is_documented_once_with_its_exit_status() {
        let page = include_str!("../../../docs/reference/errors.md");
        for code in Code::ALL {
            let row = format!("| `{code}` | {} |", code.exit() as u8);
            assert_eq!(page.matches(&row).count(), 1, "{row}");
        }
    }
}
