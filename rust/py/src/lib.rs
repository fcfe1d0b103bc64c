//! The private extension behind the `heartwood` Python package.

mod audit;
mod ingress;
mod runtime;
mod session;

use heartwood_protocol::Diagnostic;
use pyo3::PyErr;

pyo3::import_exception!(heartwood._error, HeartwoodError);

/// The one place where a diagnostic becomes an exception.
fn raise(error: impl Into<Diagnostic>) -> PyErr {
    let Diagnostic { code, message, hint } = error.into();
    HeartwoodError::new_err((code.as_str(), message, hint))
}

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::audit::{respell, verify_checkpoint, verify_export};
    #[pymodule_export]
    use crate::ingress::Ingress;
    #[pymodule_export]
    use crate::runtime::{detect_hardware, gpu_named, model_catalog, plan_model};
    #[pymodule_export]
    use crate::session::{
        Line, Updates, change_flags, diff_lines, draft_cautions, sentences, visible,
    };

    #[pymodule_export]
    const VERSION: &str = heartwood_protocol::VERSION;
}
