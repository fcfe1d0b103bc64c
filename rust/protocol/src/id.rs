//! Names and digests, checked once where they enter.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use utoipa::ToSchema;

use crate::{Code, Diagnostic};

/// `bytes` bytes from the operating system's generator, in hex.
pub fn random_hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    getrandom::fill(&mut buffer).expect("the kernel provides random bytes");
    hex::encode(buffer)
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = Diagnostic;

            fn try_from(text: String) -> Result<Self, Diagnostic> {
                checked(text, $what).map(Self)
            }
        }

        impl FromStr for $name {
            type Err = Diagnostic;

            fn from_str(text: &str) -> Result<Self, Diagnostic> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

name! {
    /// Names a session and its audit chain. Safe as a file name.
    SessionId, "session id"
}
name! {
    /// Chosen by the client. A command sent again under the same id is not carried out again.
    CommandId, "command id"
}
name! {
    /// Names one set of actions, so that a decision applies only to what was shown.
    SetId, "action set id"
}

name! {
    /// Names a job, here and to Slurm. Safe as a file name.
    JobName, "job name"
}
name! {
    /// Safe as a file name.
    RepairId, "repair id"
}
name! {
    /// Names a deployment, a retention policy or a signer in a checkpoint.
    ClaimId, "id for a checkpoint"
}

fn checked(text: String, what: &str) -> Result<String, Diagnostic> {
    let valid = text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if valid {
        return Ok(text);
    }
    Err(Code::BadInput.says(
        format!("`{text:.140}` is not a valid {what}"),
        "use up to 128 letters (a to z), digits, `-`, `_` and `.`, starting with a letter or a digit",
    ))
}

impl Default for SessionId {
    fn default() -> Self {
        Self("session-main".to_owned())
    }
}

impl SessionId {
    /// How a command line for this session starts.
    pub fn command(&self) -> String {
        if *self == Self::default() {
            "heartwood".to_owned()
        } else {
            format!("heartwood --session-id {self}")
        }
    }
}

impl CommandId {
    pub fn random() -> Self {
        Self(random_hex(16))
    }
}

impl SetId {
    pub fn random() -> Self {
        Self(format!("set-{}", random_hex(6)))
    }
}

impl JobName {
    pub fn random() -> Self {
        Self(format!("job-{}", random_hex(5)))
    }
}

impl RepairId {
    pub fn random() -> Self {
        Self(format!("repair-{}", random_hex(5)))
    }
}

/// An action's number in its session, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct ActionId(pub usize);

/// A SHA-256 digest, spelled `sha256:` and 64 lower-case hex digits.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Digest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::of_parts([bytes])
    }

    pub fn of_parts(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = Hasher::default();
        parts.into_iter().for_each(|part| hasher.update(part.as_ref()));
        hasher.finish().1
    }

    pub fn parse(text: &str) -> Option<Self> {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let digits = text.strip_prefix("sha256:")?;
        (digits.len() == 64 && digits.bytes().all(is_digit)).then(|| Self(text.to_owned()))
    }

    /// As a person gives it: in either case, with or without `sha256:`.
    pub fn typed(text: &str) -> Option<Self> {
        Self::parse(&format!("sha256:{}", text.trim().to_lowercase().trim_start_matches("sha256:")))
    }

    /// What a project is known by outside its folder.
    pub fn of_path(path: &std::path::Path) -> Self {
        Self::of(path.as_os_str().as_encoded_bytes())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn hex(&self) -> &str {
        self.0.trim_start_matches("sha256:")
    }
}

/// Takes the [`Digest`] of a stream.
#[derive(Default)]
pub struct Hasher {
    state: Sha256,
    bytes: u64,
}

impl Hasher {
    pub fn update(&mut self, part: &[u8]) {
        self.state.update(part);
        self.bytes += part.len() as u64;
    }

    /// The stream's length, and its digest.
    pub fn finish(self) -> (u64, Digest) {
        let mut digits = [0; 64];
        hex::encode_to_slice(self.state.finalize(), &mut digits).expect("32 bytes are 64 digits");
        (self.bytes, Digest(["sha256:", str::from_utf8(&digits).unwrap_or_default()].concat()))
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, part: &[u8]) -> std::io::Result<usize> {
        self.update(part);
        Ok(part.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_id_cannot_name_another_place() {
        for good in ["session-main", "a", "Cohort_2.b", &"x".repeat(128)] {
            assert_eq!(good.parse::<SessionId>().unwrap().as_str(), good);
        }
        for bad in ["", "..", "../x", "a/b", ".hidden", "-x", "a b", "é", "a\0", &"x".repeat(129)]
        {
            assert_eq!(bad.parse::<SessionId>().unwrap_err().code, Code::BadInput, "{bad:?}");
            assert!(serde_json::from_value::<SessionId>(bad.into()).is_err(), "{bad:?}");
        }
    }
}
