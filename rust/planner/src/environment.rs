//! The caller's environment, as far as it may steer a program that runs outside the sandbox.
//!
//! An action can write anywhere in its project, so no program or library is taken from one.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use heartwood_protocol::{Handover, STATE_DIR};

/// A wedged driver or an unreachable Slurm controller makes its tool hang.
const PATIENCE: Duration = Duration::from_secs(20);

/// All that Slurm's programs get. Without SLURM_JOB_ID, `srun` asks for an allocation of its own even
/// from inside a Jupyter job. The job itself gets none of it.
pub const FOR_SLURM: &str = "PATH HOME USER LOGNAME LD_LIBRARY_PATH SLURM_CONF SLURM_CONF_SERVER";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    pub fn new(handover: &Handover) -> Self {
        let mut environment = Self(handover.runtime_environment());
        for name in ["PATH", "LD_LIBRARY_PATH", "CUDA_HOME"] {
            let Some(list) = environment.0.remove(name) else { continue };
            let is_safe = |folder: &&str| {
                folder.starts_with('/') && environment.project_around(Path::new(folder)).is_none()
            };
            let safe = list.split(':').filter(is_safe).collect::<Vec<_>>().join(":");
            environment.0.insert(name.to_owned(), safe);
        }
        environment.0.retain(|_, value| !value.is_empty());
        // Set and empty, this one hides every GPU.
        let devices = handover.runtime_environment().remove_entry("CUDA_VISIBLE_DEVICES");
        environment.0.extend(devices);
        environment
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Those of the space-separated `names` that are set.
    pub fn only(&self, names: &str) -> BTreeMap<String, String> {
        let set = names.split_ascii_whitespace().filter_map(|name| self.0.get_key_value(name));
        set.map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    /// The project whose actions could change what `path` leads to. It need not exist.
    pub fn project_around(&self, path: &Path) -> Option<PathBuf> {
        let home = self.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        let is_project =
            |folder: &&Path| folder.join(STATE_DIR).is_dir() && Some(*folder) != home.as_deref();
        // Each step counts, since a link on the way could be pointed elsewhere.
        let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
        steps.find_map(|step| step.ancestors().find(is_project).map(Path::to_owned))
    }

    pub fn find(&self, program: &str) -> Option<PathBuf> {
        let places = self.get("PATH")?.split(':').map(|folder| Path::new(folder).join(program));
        places.filter(|file| is_program(file)).find(|file| self.project_around(file).is_none())
    }

    /// The program with nothing of the environment but `names`, and no project as its folder.
    pub fn command(&self, program: &Path, names: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.only(names)).current_dir("/").stdin(Stdio::null());
        command
    }

    /// No more than Slurm's programs need, so that it can be stored.
    pub fn for_slurm(&self) -> Self {
        Self(self.only(FOR_SLURM))
    }

    pub fn slurm(&self, program: &str) -> io::Result<Command> {
        let missing = || io::Error::other(format!("Slurm's `{program}` is not on PATH"));
        Ok(self.command(&self.find(program).ok_or_else(missing)?, FOR_SLURM))
    }

    /// What a quick program prints. If it fails, the error holds its own words.
    pub fn output(command: &mut Command) -> io::Result<String> {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (said, complained) = (collect(child.stdout.take()), collect(child.stderr.take()));
        let Ok(said) = said.recv_timeout(PATIENCE) else {
            let _ = child.kill();
            std::thread::spawn(move || child.wait());
            return Err(io::Error::other("it did not answer in 20 seconds"));
        };
        if child.wait()?.success() {
            return Ok(said);
        }
        let words = complained.recv_timeout(PATIENCE).unwrap_or_default() + &said;
        Err(io::Error::other(format!(
            "{:.300}",
            words.trim().lines().next().unwrap_or("it failed")
        )))
    }
}

fn collect(stream: Option<impl Read + Send + 'static>) -> mpsc::Receiver<String> {
    let (sender, text) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = stream.map(|stream| stream.take(8 << 20).read_to_end(&mut bytes));
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    text
}

fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
