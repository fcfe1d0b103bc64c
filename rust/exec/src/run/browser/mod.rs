//! The `browser` tool. Chromium runs in the action's own sandbox, so a redirect, a frame or a script
//! reaches only what a command could.

mod chromium;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use heartwood_project::files::ProjectPath;
use heartwood_protocol::{Code, Result};
use heartwood_sandbox::{Ending, Job, Program, Warden};
use serde::Deserialize;
use serde_json::json;
use url::Url;

pub(crate) use self::chromium::is_usable;
use crate::ServiceState;
use crate::action::{BoundedOutput, BrowserCall, notebook};
use crate::launch::confinement::Confinement;
use crate::launch::helper::ask_helper;
use crate::run::{RunResult, Runner};

const DRIVER: &str = include_str!("visit.py");
/// Heartwood's own Python comes first, since an action can change the project's.
const STARTER: &str = r#"[ -x "$1" ] && exec "$1" -I -c "$0"; exec python3 -I -c "$0""#;
const PATIENCE: Duration = Duration::from_secs(180);
const MAX_RESULT_BYTES: usize = 16 << 20;

/// One browser. It counts against the cap until it is dropped.
pub struct Visit {
    pub job: Job,
    confinement: Confinement,
    input: String,
    shared: Arc<ServiceState>,
}

#[derive(Deserialize)]
struct Seen {
    text: String,
    picture: Option<String>,
    is_open: bool,
}

impl Visit {
    pub fn new(runner: &Runner, call: &BrowserCall) -> Result<Self> {
        let (mut confinement, shared) = (runner.confinement()?, Arc::clone(&runner.shared));
        let program =
            chromium::find(runner, &mut confinement).filter(|_| shared.sandbox.report.is_proven());
        let program = program.ok_or_else(|| {
            Code::NoBrowser.says(
                "there is no Chromium that runs in the sandbox here",
                "read the file, or fetch the page with a command",
            )
        })?;
        if call.command.is_none() {
            confinement.policy.freeze_project();
        }
        let input = json!({ "program": program, "url": address(runner, &call.url)?, "command": call.command }).to_string();
        let own = std::env::current_exe().unwrap_or_default().with_file_name("python3");
        let words =
            ["bash", "--norc", "-c", STARTER, DRIVER, &own.to_string_lossy()].map(str::to_owned);
        let job =
            confinement.job(shared.sandbox.method, Program::Command(words.into()), Some(PATIENCE));

        let cap = confinement.terms.limits.browser_sessions;
        let take = |open: u32| (open < cap).then_some(open + 1);
        shared.browsers.fetch_update(Ordering::SeqCst, Ordering::SeqCst, take).map_err(|_| {
            Code::TooManyBrowsers.says(
                format!("{cap} browsers are open in this project, which is its cap"),
                "try again when one has closed",
            )
        })?;
        Ok(Self { job: Job { merges_output: false, ..job }, confinement, input, shared })
    }

    pub async fn carry_out(
        self,
        runner: &Runner,
        warden: Warden,
        stop: impl Future<Output = ()>,
    ) -> RunResult {
        let (mut ran, result, said) =
            ask_helper(&self.confinement, warden, (&self.job, &self.input), MAX_RESULT_BYTES, stop)
                .await;
        let seen = serde_json::from_slice(&result);
        let Seen { text, picture, is_open } =
            seen.unwrap_or(Seen { text: said, picture: None, is_open: false });
        if let Ending::Exited { status, .. } = &mut ran.ending {
            *status = i32::from(!is_open);
        }
        let mut output = BoundedOutput::default();
        output.push(runner.redactor().text(&text).as_bytes());
        (
            ran,
            output.finish(),
            picture.into_iter().filter(|picture| notebook::is_picture(picture)).collect(),
        )
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.shared.browsers.fetch_sub(1, Ordering::SeqCst);
    }
}

/// A path becomes the address of that file.
fn address(runner: &Runner, url: &str) -> Result<String> {
    if BrowserCall::is_web(url) {
        return Ok(url.to_owned());
    }
    let is_whole = runner.root().join(url).exists();
    let (path, place) =
        url.split_at(url.find(['?', '#']).filter(|_| !is_whole).unwrap_or(url.len()));
    let file = ProjectPath::resolve(runner.root(), path)?;
    let address = Url::from_file_path(runner.root().join(file.as_str()));
    Ok(address.map(String::from).unwrap_or_default() + place)
}
