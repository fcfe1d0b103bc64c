//! The header of a safetensors file: its length in eight bytes, then JSON.

use std::collections::BTreeMap;
use std::io::Read;

use heartwood_protocol::Result;
use serde::Deserialize;

use crate::{Files, unusable};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

#[derive(Debug, Deserialize)]
pub struct Tensor {
    pub dtype: String,
    pub shape: Vec<u64>,
    /// From the start of the file.
    pub data_offsets: [u64; 2],
}

/// By name. Each lies within the file.
pub fn tensors(files: &dyn Files, name: &str) -> Result<BTreeMap<String, Tensor>> {
    let (mut file, size) = (files.open(name)?, files.sizes().get(name).copied().unwrap_or(0));
    let mut start = [0; 8];
    let length = file.read_exact(&mut start).ok().map(|()| u64::from_le_bytes(start));
    let header = length.filter(|length| *length <= MAX_HEADER_BYTES).and_then(|length| {
        let mut header: BTreeMap<String, serde_json::Value> =
            serde_json::from_reader(file.take(length)).ok()?;
        header.remove("__metadata__");
        let placed = |(name, tensor)| {
            let mut tensor: Tensor = serde_json::from_value(tensor).ok()?;
            tensor.data_offsets = tensor.data_offsets.map(|at| at.saturating_add(8 + length));
            Some((name, tensor))
        };
        header.into_iter().map(placed).collect::<Option<BTreeMap<_, _>>>()
    });
    let header = header.ok_or_else(|| crate::describe::not_weights(name, &start, "safetensors"))?;
    if header.values().any(|tensor| tensor.data_offsets[1] > size) {
        return Err(unusable(format!("{name} is cut short: its copying may not have finished")));
    }
    Ok(header)
}
