//! The private extension behind the `heartwood` Python package.

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    const VERSION: &str = heartwood_protocol::VERSION;
}
