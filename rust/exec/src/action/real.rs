//! The `data_run` tool: a command for the real data, now or as a job.

use heartwood_protocol::checks::DeclaredOutput;
use serde_json::{Value, json};

use super::{Arguments, JobCall};

#[derive(Clone, Debug, PartialEq)]
pub struct RealCall {
    /// Its command and its time, whether or not it is a job.
    pub work: JobCall,
    pub is_job: bool,
    pub rehearses: bool,
    pub outputs: Vec<DeclaredOutput>,
}

impl RealCall {
    pub fn read(arguments: &Value) -> Result<Self, String> {
        let arguments = Arguments(arguments);
        let work = JobCall::read(&arguments)?;
        Ok(Self {
            is_job: arguments.flag("job")?.unwrap_or(false) || work.slurm.is_some(),
            rehearses: arguments.flag("rehearse")?.unwrap_or(true),
            outputs: arguments.outputs()?,
            work,
        })
    }

    pub(super) fn arguments(&self) -> Value {
        let mut arguments = json!(self.work);
        let unusual = [
            self.is_job.then_some(("job", json!(true))),
            (!self.rehearses).then_some(("rehearse", json!(false))),
            (!self.outputs.is_empty()).then(|| ("outputs", json!(self.outputs))),
        ];
        unusual.into_iter().flatten().for_each(|(name, value)| arguments[name] = value);
        arguments
    }

    pub fn title(&self) -> String {
        let rehearsal = if self.rehearses { "after a rehearsal" } else { "with no rehearsal" };
        let job = self.is_job.then(|| format!(", as a job {}", self.work.terms()));
        format!("Run on the real data, {rehearsal}{}", job.unwrap_or_default())
    }
}
