//! Verification with no project, for `heartwood.audit`. Values cross as the JSON that the commands print.

use std::path::PathBuf;

use heartwood_audit::{Bundle, PublicKey};
use heartwood_protocol::Code;
use pyo3::prelude::*;
use serde_json::json;

use crate::raise;

#[pyfunction]
pub(crate) fn verify_checkpoint(
    python: Python,
    bundle: PathBuf,
    public_key: PathBuf,
) -> PyResult<String> {
    let verify = || Bundle::open(&bundle)?.verify(&PublicKey::read(&public_key)?, |_| {});
    python.detach(verify).map(|checkpoint| json!(checkpoint.summary()).to_string()).map_err(raise)
}

#[pyfunction]
pub(crate) fn verify_export(python: Python, file: PathBuf) -> PyResult<String> {
    python
        .detach(|| heartwood_audit::verify_export(&file))
        .map(|chain| json!(chain).to_string())
        .map_err(raise)
}

#[pyfunction]
pub(crate) fn respell(json: &str) -> PyResult<String> {
    heartwood_audit::respell(json).ok_or_else(|| {
        raise(Code::BadInput.says(
            "that is not JSON with one meaning",
            "give one value, with finite numbers, no repeated key and at most 256 levels",
        ))
    })
}
