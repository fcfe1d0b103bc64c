//! The private extension behind the `heartwood` Python package.

mod audit;
mod client;
mod ingress;
mod runtime;
mod words;

use heartwood_protocol::Diagnostic;
use pyo3::{PyErr, PyResult};

pyo3::import_exception!(heartwood._error, HeartwoodError);

/// The one place where a diagnostic becomes an exception.
fn raise(error: impl Into<Diagnostic>) -> PyErr {
    let Diagnostic { code, message, hint, .. } = error.into();
    HeartwoodError::new_err((code.as_str(), message, hint))
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).map_err(|error| raise(heartwood_protocol::methods::malformed(error)))
}

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::audit::{respell, verify_checkpoint, verify_export};
    #[pymodule_export]
    use crate::client::{Client, Updates, check_session_id, methods};
    #[pymodule_export]
    use crate::ingress::Ingress;
    #[pymodule_export]
    use crate::runtime::{detect_hardware, gpu_named, model_catalog, plan_model};
    #[pymodule_export]
    use crate::words::{
        caption, change_flags, diff_lines, differences, draft_cautions, draft_words, plan_words,
        real_values, release_answer, release_choices, run_notes, script_words, sentences,
        status_words, step_cautions, undo_sections, visible,
    };

    #[pymodule_export]
    const VERSION: &str = heartwood_protocol::VERSION;
}
