//! One tensor of a model, as Q8_0.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use half::{bf16, f16};
use heartwood_planner::safetensors::Tensor;
use heartwood_planner::{Folder, Shape};
use heartwood_project::private::storage;
use heartwood_protocol::Result;

use crate::Meter;

/// Q8_0 keeps each run of this many values as one 16-bit scale and a byte each.
pub(super) const BLOCK: usize = 32;
pub(super) const BLOCK_BYTES: usize = BLOCK + 2;

const NAMES: [(&str, &str); 12] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// One tensor, and where it lies.
pub(super) struct Part<'a> {
    shard: &'a str,
    pub(super) name: String,
    pub(super) shape: Vec<u64>,
    pub(super) range: [u64; 2],
    dtype: Dtype,
    /// The rows of one attention head, where they have to be reordered, and otherwise one.
    group: u64,
}

#[derive(Clone, Copy)]
enum Dtype {
    Bf16,
    F16,
    F32,
}

impl<'a> Part<'a> {
    pub(super) fn new(shard: &'a str, name: &str, tensor: Tensor, model: Shape) -> Option<Self> {
        let name = name.strip_suffix(".weight")?;
        let (layer, name) =
            match name.strip_prefix("model.layers.").and_then(|rest| rest.split_once('.')) {
                Some((layer, name)) => (format!("blk.{}.", layer.parse::<u16>().ok()?), name),
                None => (String::new(), name),
            };
        let name = NAMES.iter().find(|(theirs, _)| *theirs == name)?.1;
        let (dtype, width) = match tensor.dtype.as_str() {
            "BF16" => (Dtype::Bf16, 2),
            "F16" => (Dtype::F16, 2),
            "F32" => (Dtype::F32, 4),
            _ => return None,
        };
        let Tensor { shape, data_offsets: range, .. } = tensor;
        let group: u64 =
            if matches!(name, "attn_q" | "attn_k") { model.head_size.into() } else { 1 };
        let bytes = shape.iter().try_fold(width, |all: u64, length| all.checked_mul(*length))?;
        let is_sound = match shape[..] {
            [length] => group == 1 && length <= 1 << 20,
            [rows, length] => {
                length <= 1 << 20
                    && (group == 1 || group.is_multiple_of(2) && group <= 1024)
                    && rows.is_multiple_of(group)
            }
            _ => false,
        };
        (is_sound && bytes > 0 && Some(bytes) == range[1].checked_sub(range[0])).then(|| Self {
            shard,
            name: format!("{layer}{name}.weight"),
            shape,
            range,
            dtype,
            group,
        })
    }

    fn row_length(&self) -> usize {
        self.shape[self.shape.len() - 1] as usize
    }

    /// llama.cpp reads the one-dimensional tensors, the norms, only as F32.
    pub(super) fn is_quantized(&self) -> bool {
        self.shape.len() == 2 && self.row_length().is_multiple_of(BLOCK)
    }

    pub(super) fn converted_bytes(&self) -> u64 {
        let values: u64 = self.shape.iter().product();
        if self.is_quantized() { values / BLOCK as u64 * BLOCK_BYTES as u64 } else { values * 4 }
    }

    pub(super) fn convert(
        &self,
        folder: &Folder,
        meter: &Meter,
        mut emit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let path = folder.path().join(self.shard);
        let mut file =
            BufReader::with_capacity(1 << 20, File::open(&path).map_err(storage("read", &path))?);
        file.seek(SeekFrom::Start(self.range[0])).map_err(storage("read", &path))?;
        let (group, row_bytes) = (
            self.group as usize,
            self.row_length() * if matches!(self.dtype, Dtype::F32) { 4 } else { 2 },
        );
        let (mut rows, mut values, mut converted) =
            (vec![0; group * row_bytes], Vec::new(), Vec::new());
        for _ in 0..(self.range[1] - self.range[0]) / rows.len() as u64 {
            file.read_exact(&mut rows).map_err(storage("read", &path))?;
            values.clear();
            // Transformers rotates row i of a head with row i + half, and llama.cpp rotates neighbours.
            for row in (0..group).map(|at| at / 2 + at % 2 * group / 2) {
                let row = &rows[row * row_bytes..][..row_bytes];
                match self.dtype {
                    Dtype::Bf16 => values.extend(
                        row.as_chunks().0.iter().map(|&bits| bf16::from_le_bytes(bits).to_f32()),
                    ),
                    Dtype::F16 => values.extend(
                        row.as_chunks().0.iter().map(|&bits| f16::from_le_bytes(bits).to_f32()),
                    ),
                    Dtype::F32 => values
                        .extend(row.as_chunks().0.iter().map(|&bits| f32::from_le_bytes(bits))),
                }
            }
            converted.clear();
            match self.is_quantized() {
                true => {
                    values.as_chunks().0.iter().for_each(|block| quantize(block, &mut converted))
                }
                false => converted.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            }
            emit(&converted)?;
            meter.advance(rows.len() as u64)?;
        }
        Ok(())
    }
}

fn quantize(block: &[f32; BLOCK], out: &mut Vec<u8>) {
    let scale = block.iter().fold(0f32, |largest, value| largest.max(value.abs())) / 127.0;
    let inverse = if scale == 0.0 { 0.0 } else { 1.0 / scale };
    // This is `round`, which without SSE 4.1 would be a call for each value.
    let round = |value: f32| (value + 0.5f32.next_down().copysign(value)) as i8;
    out.extend(f16::from_f32(scale).to_le_bytes());
    out.extend(block.map(|value| round(value * inverse).cast_unsigned()));
}
