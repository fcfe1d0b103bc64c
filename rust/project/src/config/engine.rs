//! Where OpenHands lies, and the credential that it keeps for a ChatGPT account.

use std::path::PathBuf;

use heartwood_protocol::engine::{Engine, OPENHANDS_VERSION};
use heartwood_protocol::{Code, Diagnostic, Result};

use crate::disk::private::storage;
use crate::{Project, User, no_home};

/// Below the user's data folder.
pub const ENGINES: &str = "engines";
/// An environment cannot be moved into place, so this is written in it last.
pub const COMPLETE: &str = ".complete";
const CREDENTIAL: &str = "openai_oauth.json";

/// The engine of new sessions.
#[derive(Clone, Copy, Debug)]
pub struct EngineChoice {
    pub engine: Engine,
    /// By the policy, and so for older sessions too.
    pub is_required: bool,
}

/// Of its folder among the [`ENGINES`].
pub fn openhands_name() -> String {
    format!("openhands-{OPENHANDS_VERSION}")
}

impl User {
    /// OpenHands' own, which its other programs share.
    pub(crate) fn sign_in_folder(&self) -> Option<PathBuf> {
        Some(self.homes.first()?.join(".openhands/auth"))
    }
}

impl Project {
    pub fn engine(&self) -> Result<EngineChoice> {
        let (required, chosen) =
            (self.deployment()?.engine, self.trust()?.map(|trust| trust.engine));
        Ok(EngineChoice {
            engine: required.or(chosen).unwrap_or_default(),
            is_required: required.is_some(),
        })
    }

    /// Its environment, if that is whole.
    pub fn openhands(&self) -> Result<PathBuf> {
        let data = &self.user.stores.as_ref().ok_or_else(no_home)?.data;
        let folder = data.join(ENGINES).join(openhands_name()).canonicalize().ok();
        let folder = folder.filter(|folder| folder.join(COMPLETE).is_file()).ok_or_else(|| {
            Code::NoEngine.says(
                format!("OpenHands {OPENHANDS_VERSION} is not installed"),
                "run `heartwood engine install openhands`",
            )
        })?;
        self.out_of_reach(folder)
    }

    /// It need not exist.
    pub fn sign_in_folder(&self) -> Result<PathBuf> {
        let folder = self.user.sign_in_folder().ok_or_else(no_home)?;
        let real = folder.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?))
        });
        self.out_of_reach(real.unwrap_or(folder))
    }

    pub fn is_signed_in(&self) -> bool {
        self.sign_in_folder().is_ok_and(|folder| folder.join(CREDENTIAL).is_file())
    }

    /// As the SDK does it, but also when that cannot run. Says whether anybody was signed in.
    pub fn sign_out(&self) -> Result<bool> {
        let file = self.user.sign_in_folder().ok_or_else(no_home)?.join(CREDENTIAL);
        match std::fs::remove_file(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(storage("remove", &file)),
        }
    }

    fn out_of_reach(&self, folder: PathBuf) -> Result<PathBuf> {
        if !(folder.starts_with(self.root()) || self.root().starts_with(&folder)) {
            return Ok(folder);
        }
        Err(Code::UnsafeCache.says(
            format!("OpenHands' folder {} and the project overlap", folder.display()),
            "work in another folder, or move that one out of the project",
        ))
    }
}

pub fn not_allowed(engine: Engine) -> Diagnostic {
    Code::Forbidden.says(
        format!("this deployment's policy does not allow the {} engine", engine.name()),
        "use the one that `heartwood engine list` shows, in a new session",
    )
}

pub fn needs_sandbox() -> Diagnostic {
    Code::SandboxUnavailable.says(
        "OpenHands runs only in a proven sandbox",
        "run `heartwood sandbox check` to see why there is none",
    )
}
