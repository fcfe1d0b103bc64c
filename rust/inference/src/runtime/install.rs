//! Finding a runtime, and installing one into the user's own folder.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};

use heartwood_planner::Environment;
use heartwood_project::private::{storage, write_private};
use heartwood_protocol::local::{Runtime, TaskOutcome};
use heartwood_protocol::{Code, Result};
use heartwood_sandbox::process;
use rustix::process::{Pid, Signal};

use super::relay::{self, Heard};
use crate::meter::TICK;
use crate::site::make_private;
use crate::{Meter, Site};

/// The one whose source the command and the environment were checked against.
const VLLM_VERSION: &str = "0.35.0";
const VLLM_PYTHON: &str =
    "import sys, venv, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 15))";
/// Older builds lack options that keep the server private.
const LLAMA_CPP: &str = "llama.cpp >=9222 cpu_*";

/// An environment cannot be moved into place, so this is written last.
const COMPLETE: &str = ".complete";

/// How an installer reaches the user's package index.
const FOR_INSTALLERS: &str = "PATH HOME LD_LIBRARY_PATH PIP_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX PIP_CERT \
    HEARTWOOD_CONDA_CHANNEL SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE";
const PROXIES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

fn names(runtime: Runtime) -> (String, &'static str) {
    match runtime {
        Runtime::LlamaCpp => ("llama.cpp".to_owned(), "llama-server"),
        Runtime::Vllm => (format!("vllm-{VLLM_VERSION}"), "vllm"),
    }
}

impl Site {
    /// A site's own llama.cpp is likely built for its hardware. Its vLLM is a last resort, since
    /// that one's options change from version to version.
    pub fn program(&self, runtime: Runtime) -> Option<PathBuf> {
        let on_path = || self.environment.find(names(runtime).1);
        match runtime {
            Runtime::LlamaCpp => on_path().or_else(|| self.installed(runtime)),
            Runtime::Vllm => self.installed(runtime).or_else(on_path),
        }
    }

    pub(super) fn own_program(&self, runtime: Runtime) -> Result<PathBuf> {
        let (folder, program) = names(runtime);
        Ok(self.data_folder()?.join("runtimes").join(folder).join("bin").join(program))
    }

    fn installed(&self, runtime: Runtime) -> Option<PathBuf> {
        let is_whole = |program: &PathBuf| {
            program.is_file()
                && program.ancestors().nth(2).is_some_and(|prefix| prefix.join(COMPLETE).is_file())
        };
        self.own_program(runtime).ok().filter(is_whole)
    }
}

/// One that is there already is left as it is.
pub fn install(site: &Site, runtime: Runtime, meter: &Meter) -> Result<TaskOutcome> {
    let outcome = |summary, warnings| TaskOutcome { summary, model: None, digest: None, warnings };
    let runtimes = make_private(&site.data_folder()?, "runtimes")?;
    let _turn = meter.take_turn(&runtimes.join(".lock"), "Waiting for your other installation")?;
    if let Some(program) =
        if runtime == Runtime::Vllm { site.installed(runtime) } else { site.program(runtime) }
    {
        return Ok(outcome(
            format!("{} is there already: {}", runtime.title(), program.display()),
            Vec::new(),
        ));
    }
    let (prefix, work) = (runtimes.join(names(runtime).0), runtimes.join(".work"));
    let clear = |folder: &Path| drop(fs::remove_dir_all(folder));
    [&prefix, &work].into_iter().for_each(|folder| clear(folder));
    fs::create_dir(&work).map_err(storage("create", &work))?;
    let installer = Installer { environment: &site.environment, work: &work, meter };
    let installed = match runtime {
        Runtime::LlamaCpp => installer.conda(&prefix, LLAMA_CPP).map(|()| Vec::new()),
        Runtime::Vllm => installer.vllm(&prefix),
    };
    clear(&work);
    let program = site.own_program(runtime)?;
    let complete = |warnings| {
        program.metadata().map_err(storage("find", &program))?;
        write_private(&prefix.join(COMPLETE), b"").map(|()| warnings)
    };
    let warnings = installed.and_then(complete).inspect_err(|_| clear(&prefix))?;
    Ok(outcome(format!("{} is installed in {}", runtime.title(), prefix.display()), warnings))
}

struct Installer<'a> {
    environment: &'a Environment,
    /// Beside the target, since the system's temporary folder is often too small for these wheels.
    work: &'a Path,
    meter: &'a Meter,
}

impl Installer<'_> {
    fn conda(&self, prefix: &Path, spec: &str) -> Result<()> {
        let python = self.python("import heartwood._conda").ok_or_else(|| {
            Code::InstallFailed.says(
                "installing from conda-forge needs Heartwood's `local` extra, in a Python environment outside every project",
                "run `pip install py-rattler` in the environment that has Heartwood, then try again",
            )
        })?;
        let mut command = self.command(&python);
        let step = format!(
            "Installing {} from conda-forge",
            spec.split([' ', '=']).next().unwrap_or(spec)
        );
        self.run(&step, command.args(["-m", "heartwood._conda", spec]).arg(prefix).arg(self.work))
    }

    fn vllm(&self, prefix: &Path) -> Result<Vec<String>> {
        match self.python(VLLM_PYTHON) {
            Some(python) => self.run(
                "Making an environment",
                self.command(&python).args(["-m", "venv"]).arg(prefix),
            )?,
            // Terra's Python is too old for it.
            None => self.conda(prefix, "python=3.12")?,
        }
        let mut pip = self.command(&prefix.join("bin/python"));
        pip.args([
            "-m",
            "pip",
            "install",
            "--no-input",
            "--no-cache-dir",
            "--disable-pip-version-check",
        ]);
        self.run(
            "Installing vLLM, which takes several minutes",
            pip.arg(format!("vllm=={VLLM_VERSION}")),
        )?;
        // On a login node vLLM finds no device, and would not even read its arguments.
        let mut vllm = self.command(&prefix.join("bin/vllm"));
        vllm.env("VLLM_TARGET_DEVICE", "cpu").arg("download-kernels");
        match self.run("Fetching its GPU kernels", &mut vllm) {
            Err(error) if error.code == Code::InstallFailed => Ok(vec![format!(
                "vLLM will have to compile some kernels as it starts, or do without them, because {}",
                error.message
            )]),
            done => done.map(|()| Vec::new()),
        }
    }

    /// The first that runs `check`: the one that Heartwood is installed in, or one on PATH.
    fn python(&self, check: &str) -> Option<PathBuf> {
        let beside = std::env::current_exe().ok().map(|own| own.with_file_name("python3"));
        let beside = beside.filter(|python| self.environment.project_around(python).is_none());
        let mut found = beside.into_iter().chain(self.environment.find("python3"));
        found.find(|python| Environment::output(self.command(python).args(["-c", check])).is_ok())
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = self.environment.command(program, FOR_INSTALLERS);
        let proxies = PROXIES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        command
            .envs(proxies)
            .env("TMPDIR", self.work)
            .env("DO_NOT_TRACK", "1")
            .env("PYTHONUNBUFFERED", "1");
        command
    }

    fn run(&self, step: &str, command: &mut Command) -> Result<()> {
        let failed = |why: &str| {
            Code::InstallFailed.says(
                format!("this step failed: {step} ({why:.600})"),
                "check your network, and the space in your home folder, then try again; XDG_DATA_HOME names another folder",
            )
        };
        self.meter.begin(step, 0);
        process::end_with_this_thread(
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0),
        );
        let mut child = command.spawn().map_err(|error| failed(&error.to_string()))?;
        let (sender, heard) = mpsc::channel();
        relay::hear_lines(child.stdout.take(), sender.clone());
        relay::hear_lines(child.stderr.take(), sender);
        let mut last = VecDeque::new();
        while !self.meter.is_cancelled() {
            match heard.recv_timeout(TICK) {
                Ok(Heard::Line(line)) => {
                    last.drain(..last.len().saturating_sub(1));
                    // An installer repeats the address of its index.
                    last.push_back(
                        line.split(' ')
                            .map(heartwood_protocol::without_login)
                            .collect::<Vec<_>>()
                            .join(" "),
                    );
                }
                Err(RecvTimeoutError::Disconnected) => break,
                _ => {}
            }
        }
        if self.meter.is_cancelled() {
            let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
        }
        let status = child.wait().map_err(|error| failed(&error.to_string()))?;
        self.meter.check()?;
        if status.success() { Ok(()) } else { Err(failed(&Vec::from(last).join(" "))) }
    }
}
