//! Finding a runtime, and installing one, or OpenHands, into the user's own folder.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};

use heartwood_planner::Environment;
use heartwood_project::engine::{COMPLETE, ENGINES, openhands_name};
use heartwood_project::private::{storage, write_private};
use heartwood_protocol::engine::OPENHANDS_VERSION;
use heartwood_protocol::local::{Runtime, TaskOutcome};
use heartwood_protocol::{Code, Result};
use heartwood_sandbox::process;
use rustix::process::{Pid, Signal};

use super::relay::{self, RelayEvent};
use crate::meter::TICK;
use crate::site::make_private;
use crate::{Meter, Site};

/// The one whose source the command and the environment were checked against.
const VLLM_VERSION: &str = "0.35.0";
const VLLM_PYTHON: &str =
    "import sys, venv, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 15))";
/// Older builds lack options that keep the server private.
const LLAMA_CPP: &str = "llama.cpp >=9222 cpu_*";

const OPENHANDS_PYTHON: &str =
    "import sys, venv, ensurepip; sys.exit(sys.version_info[:2] != (3, 12))";
const OPENHANDS_PACKAGES: &str = include_str!("openhands.txt");
/// It imports no package, some of which would fetch from the network outside a sandbox.
const OPENHANDS_CHECK: &str = "
import csv, importlib.metadata, sys
for name, version in (pin.split('==') for pin in sys.argv[1:]):
    package = importlib.metadata.distribution(name)
    files = csv.reader(package.read_text('RECORD').splitlines())
    assert package.version == version
    assert all(package.locate_file(file).exists() for file, digest, _ in files if digest)
";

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
    let (prefix, program) = (runtimes.join(names(runtime).0), site.own_program(runtime)?);
    fill(site, runtime.title(), &prefix, meter, |installer| {
        let warnings = match runtime {
            Runtime::LlamaCpp => installer.conda(&prefix, LLAMA_CPP).map(|()| Vec::new()),
            Runtime::Vllm => installer.vllm(&prefix),
        }?;
        program.metadata().map_err(storage("find", &program)).map(|_| warnings)
    })
}

/// One that has lost its Python or a file is made anew.
pub fn install_openhands(site: &Site, meter: &Meter) -> Result<TaskOutcome> {
    let engines = make_private(&site.data_folder()?, ENGINES)?;
    let _turn = meter.take_turn(&engines.join(".lock"), "Waiting for your other installation")?;
    let (prefix, title) =
        (engines.join(openhands_name()), format!("OpenHands {OPENHANDS_VERSION}"));
    let pins = || OPENHANDS_PACKAGES.lines().skip(1);
    let mut check = site.environment.command(&prefix.join("bin/python"), FOR_INSTALLERS);
    if prefix.join(COMPLETE).is_file()
        && Environment::output(check.args(["-I", "-c", OPENHANDS_CHECK]).args(pins())).is_ok()
    {
        return Ok(outcome(format!("{title} is there already: {}", prefix.display()), Vec::new()));
    }
    fill(site, &title, &prefix, meter, |installer| {
        installer.environment(&prefix, OPENHANDS_PYTHON).map_err(|error| match error.code {
            Code::InstallFailed => Code::InstallFailed.says(
                format!(
                    "OpenHands needs Python 3.12; none on PATH can make an \
                     environment, and none could be fetched: {}",
                    error.message
                ),
                format!(
                    "put `python3.12` on PATH, as with `module load` or conda, or else {}",
                    error.hint
                ),
            ),
            _ => error,
        })?;
        let step = format!(
            "Installing {title} and {} other packages, which takes a few minutes",
            pins().count() - 1
        );
        installer
            .run(&step, installer.pip(&prefix).arg("--no-deps").args(pins()))
            .map(|()| Vec::new())
    })
}

/// Leaves nothing in `prefix`, unless `install` succeeds. That returns its warnings.
fn fill(
    site: &Site,
    title: &str,
    prefix: &Path,
    meter: &Meter,
    install: impl FnOnce(&Installer) -> Result<Vec<String>>,
) -> Result<TaskOutcome> {
    let work = prefix.with_file_name(".work");
    let clear = |folder: &Path| drop(fs::remove_dir_all(folder));
    [prefix, &work].into_iter().for_each(clear);
    fs::create_dir(&work).map_err(storage("create", &work))?;
    let installed = install(&Installer { environment: &site.environment, work: &work, meter });
    clear(&work);
    let complete = |warnings| write_private(&prefix.join(COMPLETE), b"").map(|()| warnings);
    let warnings = installed.and_then(complete).inspect_err(|_| clear(prefix))?;
    Ok(outcome(format!("{title} is installed in {}", prefix.display()), warnings))
}

fn outcome(summary: String, warnings: Vec<String>) -> TaskOutcome {
    TaskOutcome { summary, model: None, digest: None, warnings }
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

    /// From a Python that passes `check`, or else from conda-forge's 3.12, as on Terra.
    fn environment(&self, prefix: &Path, check: &str) -> Result<()> {
        match self.python(check) {
            Some(python) => self.run(
                "Making an environment",
                self.command(&python).args(["-m", "venv"]).arg(prefix),
            ),
            None => self.conda(prefix, "python=3.12"),
        }
    }

    fn pip(&self, prefix: &Path) -> Command {
        let mut pip = self.command(&prefix.join("bin/python"));
        pip.args("-m pip install --no-input --no-cache-dir --disable-pip-version-check".split(' '));
        pip
    }

    fn vllm(&self, prefix: &Path) -> Result<Vec<String>> {
        self.environment(prefix, VLLM_PYTHON)?;
        let mut pip = self.pip(prefix);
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
        let on_path =
            ["python3", "python3.12"].into_iter().filter_map(|name| self.environment.find(name));
        let mut found = beside.into_iter().chain(on_path);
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
                Ok(RelayEvent::Line(line)) => {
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
