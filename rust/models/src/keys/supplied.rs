//! Keys that the deployment supplies: in a file, or from a command that knows the platform's identity.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use heartwood_project::Text;
use heartwood_protocol::{Code, Diagnostic, Result, pasted_key};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

const MAX_KEY_BYTES: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

const INHERITED: &str = "HOME SSL_CERT_FILE SSL_CERT_DIR HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    http_proxy https_proxy all_proxy no_proxy";

pub(super) fn from_file(file: &Path) -> Result<SecretString> {
    let fault = |why: &dyn std::fmt::Display| {
        unavailable(format!("cannot read a key from {}: {why}", file.display()))
    };
    // Opening a pipe would wait for a writer.
    if !file.metadata().map_err(|error| fault(&error.kind()))?.is_file() {
        return Err(fault(&"it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|open| open.take(MAX_KEY_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| fault(&error.kind()))?;
    key_in(&bytes).ok_or_else(|| fault(&"it must hold the key and nothing else"))
}

/// What the command says of a failure is dropped unread: it can hold a token.
pub(super) async fn from_command(words: &[String]) -> Result<SecretString> {
    let (program, arguments) = words.split_first().expect("the policy has no empty command");
    let fault = |why: &dyn std::fmt::Display| {
        unavailable(format!("the policy's key command, {program}, {why}"))
    };
    let inherited =
        INHERITED.split_ascii_whitespace().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut child = Command::new(program)
        .args(arguments)
        // Python, which both clouds' tools are written in, would import from the project.
        .current_dir("/")
        .env_clear()
        .envs(inherited)
        .env("PATH", "/usr/local/bin:/usr/bin:/bin")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| fault(&format_args!("cannot be run: {}", error.kind())))?;
    let mut printed = Vec::new();
    let run = async {
        child
            .stdout
            .take()
            .expect("it is piped")
            .take(MAX_KEY_BYTES + 1)
            .read_to_end(&mut printed)
            .await?;
        child.wait().await
    };
    match tokio::time::timeout(PATIENCE, run).await {
        Ok(Ok(status)) if status.success() => {
            key_in(&printed).ok_or_else(|| fault(&"printed something other than one token"))
        }
        Ok(Ok(status)) => Err(fault(&format_args!("failed ({status})"))),
        Ok(Err(error)) => Err(fault(&format_args!("cannot be read: {}", error.kind()))),
        Err(_) => Err(fault(&format_args!("gave no token in {} seconds", PATIENCE.as_secs()))),
    }
}

fn key_in(bytes: &[u8]) -> Option<SecretString> {
    let key =
        pasted_key(&Text::decode(bytes).filter(|_| bytes.len() as u64 <= MAX_KEY_BYTES)?.content)?;
    key.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()).then_some(key)
}

fn unavailable(message: String) -> Diagnostic {
    Code::KeyUnavailable.says(
        message,
        "check that you are signed in to the platform, or ask whoever administers Heartwood here",
    )
}
