//! The planner, for `heartwood.runtime`. Values cross as the JSON that the commands print.

use std::path::Path;

use heartwood_planner::{
    Environment, Folder, Machine, Preferences, catalog, describe, fit, known_gpu,
};
use heartwood_protocol::local::Hardware;
use heartwood_protocol::{Code, Handover, Result};
use pyo3::prelude::*;
use serde_json::json;

use crate::raise;

#[pyfunction]
pub(crate) fn model_catalog() -> String {
    json!(catalog::entries().iter().map(catalog::Entry::card).collect::<Vec<_>>()).to_string()
}

#[pyfunction]
pub(crate) fn detect_hardware(python: Python) -> String {
    let environment = Environment::new(&Handover::from_environment(std::env::vars_os()));
    json!(python.detach(|| Machine::detect(&environment).hardware)).to_string()
}

#[pyfunction]
pub(crate) fn gpu_named(name: &str) -> PyResult<String> {
    known_gpu(name).map(|gpu| json!(gpu).to_string()).ok_or_else(|| {
        raise(Code::BadInput.says(
            format!("`{name:.80}` is not a GPU that Heartwood knows"),
            "give its memory and compute capability yourself, with `Gpu(...)`",
        ))
    })
}

#[pyfunction]
pub(crate) fn plan_model(
    python: Python,
    model: &str,
    hardware: &str,
    context_tokens: Option<i128>,
    gpus: Option<i128>,
) -> PyResult<String> {
    let plan = || -> Result<_> {
        let wish = Preferences { context_tokens: count(context_tokens)?, gpus: count(gpus)? };
        let hardware: Hardware = serde_json::from_str(hardware).map_err(|error| {
            Code::BadInput.says(
                format!("that is not hardware: {error}"),
                "give sizes as whole numbers of bytes",
            )
        })?;
        let needs = match catalog::named(model) {
            Some(entry) => entry.needs.clone(),
            None => {
                let (folder, file) = Folder::around(Path::new(model))?;
                describe(&folder, file.as_deref())?.needs
            }
        };
        fit(&needs, &hardware, wish)
    };
    python.detach(plan).map(|fit| json!(fit).to_string()).map_err(raise)
}

fn count(given: Option<i128>) -> Result<Option<u32>> {
    let read = |given| {
        u32::try_from(given).ok().filter(|count| *count > 0).ok_or_else(|| {
            Code::BadInput.says(
                format!("{given} is not a number of tokens or GPUs"),
                "give a whole number from 1, or leave it out",
            )
        })
    };
    given.map(read).transpose()
}
