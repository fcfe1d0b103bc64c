//! The `job` tool: a command for the background, and what it asks of Slurm.
//!
//! Models know `sbatch`'s flags, so they are taken as such. Only those that ask for resources pass:
//! any other could run something outside the sandbox, or send it elsewhere.

use std::collections::BTreeMap;
use std::time::Duration;

use heartwood_planner::{is_slurm_name, slurm_minutes};
use heartwood_project::{Deployment, Terms};
use heartwood_protocol::jobs::JobPlace;
use heartwood_protocol::{Code, Diagnostic, Permission, Platform};
use serde::{Deserialize, Serialize};

use super::Arguments;

pub const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

const FLAGS: [(&str, &str); 9] = [
    ("--account", "-A"),
    ("--constraint", "-C"),
    ("--cpus-per-task", "-c"),
    ("--gpus", "-G"),
    ("--gres", ""),
    ("--mem", ""),
    ("--partition", "-p"),
    ("--qos", "-q"),
    ("--time", "-t"),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobCall {
    pub command: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<u64>,
    /// Flags in one spelling, with a space between them. Without it, the job is local.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<String>,
}

impl JobCall {
    pub(super) fn read(arguments: &Arguments) -> Result<Self, String> {
        let (command, mut timeout) = arguments.command()?;
        let given =
            (!arguments.0["slurm"].is_null()).then(|| arguments.text("slurm")).transpose()?;
        let mut flags = read_flags(given.as_deref().unwrap_or_default())?;
        if let Some(time) = flags.get("--time") {
            let seconds = slurm_minutes(time).map(|minutes| u64::from(minutes) * 60);
            let seconds = seconds.filter(|seconds| (1..=LONGEST.as_secs()).contains(seconds));
            timeout =
                Some(seconds.ok_or("`--time` must be from a minute to 7 days, such as 4:00:00")?);
        }
        if let Some(seconds) = timeout.filter(|_| !flags.is_empty()) {
            flags.insert("--time", seconds.div_ceil(60).to_string());
            timeout = Some(seconds.next_multiple_of(60));
        }
        let flags: Vec<_> = flags.iter().map(|(flag, value)| format!("{flag}={value}")).collect();
        Ok(Self { command, timeout, slurm: (!flags.is_empty()).then(|| flags.join(" ")) })
    }

    pub fn place(&self) -> JobPlace {
        if self.slurm.is_some() { JobPlace::Slurm } else { JobPlace::Local }
    }

    /// Refuses what it would not get.
    pub(crate) fn admit(&self, terms: &Terms) -> Result<(), Diagnostic> {
        let allowed = self.time(&terms.deployment).as_secs();
        let wants_gpus =
            self.slurm.iter().any(|it| it.contains("--gpus=") || it.contains("--gres=gpu"));
        if self.timeout.is_some_and(|asked| asked > allowed) {
            return Err(Code::JobRefused.says(
                format!(
                    "the job asks for more time than the {allowed} seconds that the policy allows"
                ),
                "ask for less, or split the work",
            ));
        } else if wants_gpus && !terms.permissions.contains(&Permission::Gpu) {
            return Err(Code::JobRefused.says(
                "the job asks for GPUs, which this project's sandbox would hide from it",
                "the researcher can allow them with `heartwood sandbox allow --gpu`",
            ));
        }
        Ok(())
    }

    /// How long it may run here.
    pub fn time(&self, deployment: &Deployment) -> Duration {
        let cap = deployment.caps.job_seconds.or(deployment.caps.action_seconds).map(u64::from);
        self.timeout.into_iter().chain(cap).min().map_or(LONGEST, Duration::from_secs)
    }

    pub fn title(&self) -> String {
        format!("Start a background job {}", self.terms())
    }

    pub(super) fn terms(&self) -> String {
        let place = if self.slurm.is_some() { "through Slurm" } else { "on this computer" };
        let time = match self.timeout {
            None => String::new(),
            Some(seconds) if seconds % 3600 == 0 => format!(", for up to {} h", seconds / 3600),
            Some(seconds) if seconds % 60 == 0 => format!(", for up to {} min", seconds / 60),
            Some(seconds) => format!(", for up to {seconds} s"),
        };
        format!("{place}{time}")
    }

    /// What to know before it is allowed as a job.
    pub fn warning(&self, platform: Platform) -> Option<String> {
        let Some(flags) = &self.slurm else { return platform.pausing().map(str::to_owned) };
        Some(format!(
            "Slurm is asked for one node, with {flags}. Your account may be charged for it."
        ))
    }
}

fn read_flags(text: &str) -> Result<BTreeMap<&'static str, String>, String> {
    let mut words = text.split_whitespace().skip_while(|word| *word == "sbatch");
    let mut flags = BTreeMap::new();
    while let Some(word) = words.next() {
        let (name, value) =
            word.split_once('=').unwrap_or_else(|| (word, words.next().unwrap_or_default()));
        let Some((flag, _)) = FLAGS
            .iter()
            .find(|(long, short)| name == *long || (name == *short && !short.is_empty()))
        else {
            return Err(format!("`slurm` takes only {}", FLAGS.map(|(long, _)| long).join(", ")));
        };
        let value = value.trim_matches(['"', '\'']);
        if value.len() > 200
            || value.starts_with('-')
            || !value.split([':', ',']).all(is_slurm_name)
        {
            return Err(format!("`{flag}` needs a value of letters, digits and `.:,_-`"));
        }
        flags.insert(*flag, value.to_owned());
    }
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(slurm: &str) -> Result<JobCall, String> {
        JobCall::read(&Arguments(&json!({ "command": "true", "slurm": slurm })))
    }

    #[test]
    fn a_request_has_one_spelling_which_reads_back_as_itself() {
        let call = read("sbatch -p gpu --time=2:00:00 --gres gpu:a100:1 --mem='16G'").unwrap();
        let flags = "--gres=gpu:a100:1 --mem=16G --partition=gpu --time=120";
        assert_eq!((call.slurm.as_deref(), call.timeout), (Some(flags), Some(7200)));
        assert_eq!(JobCall::read(&Arguments(&json!(call))), Ok(call));
        assert_eq!(read(" ").unwrap().place(), JobPlace::Local);
    }

    #[test]
    fn only_resources_can_be_asked_for() {
        for flags in
            ["--wrap=id", "--export=ALL", "--output=/x", "--mail-user=a", "job.sh", "-p", "=x"]
        {
            assert!(read(flags).is_err(), "{flags}");
        }
        for flags in ["-p --wrap", "--mem=$(id)", "--time=0", "--time=8-0", "--time=soon"] {
            assert!(read(flags).is_err(), "{flags}");
        }
    }
}
