//! SmolLM's safetensors as a Q8_0 GGUF file, so that the starter model can come from its publisher.
//!
//! Only what has been checked against llama.cpp is converted: a near miss would load, and talk nonsense.

use std::io::{BufWriter, Write};

use heartwood_planner::gguf::{ALIGNMENT, MAGIC, kind};
use heartwood_planner::{
    Description, Files, Folder, Needs, Shape, read_json, safetensors, unusable,
};
use heartwood_project::private::storage;
use heartwood_protocol::local::Runtime;
use heartwood_protocol::{Code, Result};
use serde_json::Value;

use super::manifest::Hashed;
use super::tensor::{BLOCK, BLOCK_BYTES, Part};
use super::transfer::{self, Tally};
use crate::{Meter, Site};

pub(crate) const CONVERTED: &str = "model-Q8_0.gguf";
const LLAMA_3_SPLIT: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub(super) struct Conversion {
    config: Value,
    tokenizer: Value,
    shape: Shape,
    /// llama.cpp's name for the way in which text is split before it is tokenized.
    splitter: &'static str,
}

impl Conversion {
    /// Unless the researcher has named a runtime, safetensors are converted where no GPU can run them.
    pub(super) fn choose(
        site: &Site,
        files: &dyn Files,
        model: &Description,
        runtime: Option<Runtime>,
    ) -> Result<Option<Self>> {
        match runtime {
            Some(runtime) => Self::require(files, model, runtime),
            None if model.needs.runtime == Runtime::Vllm
                && site.prospect(&model.needs).fit.is_none() =>
            {
                Self::read(files, model)
            }
            None => Ok(None),
        }
    }

    /// `None` if the runtime takes the model as it is.
    pub(super) fn require(
        files: &dyn Files,
        model: &Description,
        runtime: Runtime,
    ) -> Result<Option<Self>> {
        if runtime == model.needs.runtime {
            return Ok(None);
        }
        Self::read(files, model)?.map(Some).ok_or_else(|| {
            Code::UnusableModel.says(
                format!(
                    "these files are for {}, and cannot be converted for {}",
                    model.needs.runtime.title(),
                    runtime.title()
                ),
                "llama.cpp takes a GGUF copy of a model, and vLLM its safetensors",
            )
        })
    }

    fn read(files: &dyn Files, model: &Description) -> Result<Option<Self>> {
        let config = read_json(files, "config.json")?;
        let is_plain = matches!(config["model_type"].as_str(), Some("llama" | "smollm3"))
            && ["rope_scaling", "quantization_config", "head_dim"]
                .iter()
                .all(|key| config[key].is_null())
            && ["rope_theta", "rms_norm_eps"].iter().all(|key| config[key].is_number())
            && ["attention_bias", "mlp_bias"].iter().all(|key| config[key] != true);
        let Some(shape) = model.needs.shape.filter(|_| is_plain) else { return Ok(None) };
        let tokenizer = read_json(files, "tokenizer.json")?;
        let first = &tokenizer["pre_tokenizer"]["pretokenizers"][0];
        let splitter = match config["model_type"].as_str() {
            Some("llama") if first["type"] == "Digits" => "smollm",
            Some("smollm3") if first["pattern"]["Regex"] == LLAMA_3_SPLIT => "smaug-bpe",
            _ => return Ok(None),
        };
        Ok(Some(Self { config, tokenizer, shape, splitter }))
    }

    pub(super) fn needs(&self, model: &Description) -> Needs {
        let values =
            model.needs.weight_bytes / if self.config["torch_dtype"] == "float32" { 4 } else { 2 };
        let weight_bytes = values / BLOCK as u64 * BLOCK_BYTES as u64;
        Needs { runtime: Runtime::LlamaCpp, weight_bytes, tool_parser: None, ..model.needs.clone() }
    }

    /// Writes it beside the safetensors, a few rows at a time.
    pub(super) fn write(
        &self,
        folder: &Folder,
        model: &Description,
        meter: &Meter,
    ) -> Result<Hashed> {
        let mut parts = Vec::new();
        for shard in &model.weights {
            for (name, tensor) in safetensors::tensors(folder, shard)? {
                parts.push(Part::new(shard, &name, tensor, self.shape).ok_or_else(|| {
                    unusable(format!("the tensor {name:.100} cannot be converted"))
                })?);
            }
        }
        let mut header = self.header(folder, parts.len())?;
        let mut offset = 0;
        for part in &parts {
            header.text(&part.name).u32(part.shape.len() as u32);
            part.shape.iter().rev().for_each(|&length| _ = header.u64(length));
            header.u32(if part.is_quantized() { 8 } else { 0 }).u64(offset);
            offset += part.converted_bytes().next_multiple_of(ALIGNMENT);
        }

        meter.begin(
            "Converting it for llama.cpp",
            parts.iter().map(|part| part.range[1] - part.range[0]).sum(),
        );
        let path = folder.path().join(CONVERTED);
        let (mut file, mut tally) =
            (BufWriter::with_capacity(1 << 20, transfer::append(&path)?), Tally::default());
        let mut emit = |bytes: &[u8], is_last: bool| {
            let end = tally.bytes + bytes.len() as u64;
            let padding =
                vec![0; if is_last { end.next_multiple_of(ALIGNMENT) - end } else { 0 } as usize];
            [bytes, &padding].into_iter().try_for_each(|bytes| {
                tally.add(bytes);
                file.write_all(bytes).map_err(storage("write", &path))
            })
        };
        emit(&header.0, true)?;
        for part in &parts {
            part.convert(folder, meter, |bytes| emit(bytes, false))?;
            emit(&[], true)?;
        }
        file.flush().map_err(storage("write", &path))?;
        Ok(tally.named(CONVERTED))
    }

    /// Up to the list of tensors.
    fn header(&self, files: &dyn Files, tensors: usize) -> Result<Encoder> {
        let (config, shape) = (&self.config, self.shape);
        let number = |key: &str| {
            let number = config[key].as_u64().and_then(|number| u32::try_from(number).ok());
            number.ok_or_else(|| unusable(format!("config.json has no `{key}`")))
        };
        let (architecture, mut keys) =
            (config["model_type"].as_str().unwrap_or_default(), Encoder::default());
        let template = match files.text("chat_template.jinja")? {
            Some(template) => Some(template),
            None => read_json(files, "tokenizer_config.json")?["chat_template"]
                .as_str()
                .map(str::to_owned),
        };
        let texts = [
            ("general.architecture", architecture),
            ("tokenizer.ggml.model", "gpt2"),
            ("tokenizer.ggml.pre", self.splitter),
        ];
        for (key, text) in texts
            .into_iter()
            .chain(template.as_deref().map(|text| ("tokenizer.chat_template", text)))
        {
            keys.key(key, kind::TEXT).text(text);
        }
        keys.key("general.file_type", kind::U32).u32(7);
        keys.key("general.quantization_version", kind::U32).u32(2);
        for (key, value) in [
            ("vocab_size", number("vocab_size")?),
            ("context_length", shape.max_tokens),
            ("block_count", number("num_hidden_layers")?),
            ("embedding_length", number("hidden_size")?),
            ("feed_forward_length", number("intermediate_size")?),
            ("attention.head_count", shape.heads),
            ("attention.head_count_kv", shape.kv_heads),
            ("rope.dimension_count", shape.head_size),
        ] {
            keys.key(&format!("{architecture}.{key}"), kind::U32).u32(value);
        }
        for (key, from) in
            [("attention.layer_norm_rms_epsilon", "rms_norm_eps"), ("rope.freq_base", "rope_theta")]
        {
            let value = config[from].as_f64().unwrap_or_default() as f32;
            keys.key(&format!("{architecture}.{key}"), kind::F32).u32(value.to_bits());
        }
        for (key, from) in
            [("bos", "bos_token_id"), ("eos", "eos_token_id"), ("padding", "pad_token_id")]
        {
            if let Ok(id) = number(from) {
                keys.key(&format!("tokenizer.ggml.{key}_token_id"), kind::U32).u32(id);
            }
        }
        keys.key("tokenizer.ggml.add_bos_token", kind::BOOL).0.push(0);
        self.vocabulary(&mut keys, number("vocab_size")?.into()).ok_or_else(|| {
            unusable("tokenizer.json does not have the vocabulary that config.json states")
        })?;

        let mut header = Encoder(MAGIC.to_vec(), 0);
        header.u32(3).u64(tensors as u64).u64(keys.1).0.extend(keys.0);
        Ok(header)
    }

    fn vocabulary(&self, keys: &mut Encoder, size: u64) -> Option<()> {
        const NORMAL: u32 = 1;
        const CONTROL: u32 = 3;
        const USER_DEFINED: u32 = 4;
        let mut by_id = std::collections::BTreeMap::new();
        for (text, id) in self.tokenizer["model"]["vocab"].as_object()? {
            by_id.insert(id.as_u64()?, (text.as_str(), NORMAL));
        }
        for token in self.tokenizer["added_tokens"].as_array()? {
            // The server leaves control tokens out of a reply, so `<tool_call>` must not be one.
            let kind = if token["special"] == true { CONTROL } else { USER_DEFINED };
            by_id.insert(token["id"].as_u64()?, (token["content"].as_str()?, kind));
        }
        let tokens = (0..size).map(|id| by_id.get(&id)).collect::<Option<Vec<_>>>()?;
        keys.key("tokenizer.ggml.tokens", kind::ARRAY).u32(kind::TEXT).u64(size);
        tokens.iter().for_each(|(text, _)| _ = keys.text(text));
        keys.key("tokenizer.ggml.token_type", kind::ARRAY).u32(kind::I32).u64(size);
        tokens.iter().for_each(|(_, kind)| _ = keys.u32(*kind));
        let merges = self.tokenizer["model"]["merges"].as_array()?;
        keys.key("tokenizer.ggml.merges", kind::ARRAY).u32(kind::TEXT).u64(merges.len() as u64);
        for merge in merges {
            match merge.as_str() {
                Some(pair) => keys.text(pair),
                None => keys.text(&format!("{} {}", merge[0].as_str()?, merge[1].as_str()?)),
            };
        }
        Some(())
    }
}

/// GGUF's bytes, and how many keys are among them.
#[derive(Default)]
struct Encoder(Vec<u8>, u64);

impl Encoder {
    fn key(&mut self, name: &str, kind: u32) -> &mut Self {
        self.1 += 1;
        self.text(name).u32(kind)
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.u64(text.len() as u64).0.extend(text.as_bytes());
        self
    }

    fn u32(&mut self, number: u32) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }

    fn u64(&mut self, number: u64) -> &mut Self {
        self.0.extend(number.to_le_bytes());
        self
    }
}
