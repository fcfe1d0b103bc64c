//! Picks a model's files out of a folder or a repository, and refuses those that could run code.
//!
//! Only what a [`Description`] names is ever copied, so neither a pickle nor a script reaches a runtime.

use std::collections::BTreeSet;
use std::io::{self, Read};

use heartwood_protocol::local::Runtime;
use heartwood_protocol::{Code, Diagnostic, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::{Files, config, gguf, is_plain_name, read_json, unusable};

const INDEX: &str = "model.safetensors.index.json";
const PICKLES: [&str; 6] = [".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle"];
const VOCABULARIES: &str = "tokenizer.json tokenizer.model tekken.json vocab.json vocab.txt \
    spiece.model sentencepiece.bpe.model tiktoken.model qwen.tiktoken";
/// By whole names, because a folder may hold data or keys beside a model, and a bundle leaves the host.
const COMPANIONS: &str = "config.json generation_config.json model.safetensors.index.json params.json \
    tokenizer_config.json special_tokens_map.json added_tokens.json merges.txt chat_template.jinja \
    chat_template.json preprocessor_config.json processor_config.json video_preprocessor_config.json \
    quantize_config.json quant_config.json hf_quant_config.json LICENSE LICENSE.txt NOTICE";

#[derive(Clone, Debug)]
pub struct Description {
    /// A GGUF model's parts, in order, or the safetensors.
    pub weights: Vec<String>,
    pub companions: Vec<String>,
    pub needs: Needs,
    pub warnings: Vec<String>,
}

/// All that planning has to know of a model.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Needs {
    pub runtime: Runtime,
    pub weight_bytes: u64,
    pub shape: Option<Shape>,
    pub least_capability: Option<f64>,
    pub tool_parser: Option<String>,
    pub reasoning_parser: Option<String>,
    /// The window that it is known to work with.
    pub usual_tokens: Option<u32>,
    pub most_gpus: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Shape {
    /// Those that keep a cache.
    pub layers: u32,
    pub heads: u32,
    pub kv_heads: u32,
    pub head_size: u32,
    pub max_tokens: u32,
}

impl Description {
    pub fn files(&self) -> impl Iterator<Item = &String> {
        self.companions.iter().chain(&self.weights)
    }
}

impl Needs {
    fn plain(
        runtime: Runtime,
        files: &dyn Files,
        weights: &[String],
        shape: Option<Shape>,
    ) -> Self {
        let sizes = weights.iter().filter_map(|name| files.sizes().get(name));
        Self {
            runtime,
            weight_bytes: sizes.fold(0, |all, bytes| all.saturating_add(*bytes)),
            shape,
            least_capability: None,
            tool_parser: None,
            reasoning_parser: None,
            usual_tokens: None,
            most_gpus: None,
        }
    }
}

/// `file` names a GGUF file. Without it, safetensors are preferred.
pub fn describe(files: &dyn Files, file: Option<&str>) -> Result<Description> {
    let ending = |ends: &[&str]| -> Vec<&str> {
        let has_end = |name: &&str| ends.iter().any(|end| name.to_lowercase().ends_with(end));
        files.sizes().keys().map(String::as_str).filter(has_end).collect()
    };
    let (mut tensors, mut ggufs) = (ending(&[".safetensors"]), ending(&[".gguf"]));
    tensors.retain(|name| !name.contains('/'));
    ggufs.retain(|name| !name.contains("mmproj") && parts(name)[0] == *name);
    let mut description = match (file, &ggufs[..]) {
        (Some(file), _) if ending(&PICKLES).contains(&file) => {
            describe_gguf(files, file).map_err(|_| pickled(file))
        }
        (Some(file), _) if !tensors.contains(&file) => describe_gguf(files, meant(file, &ggufs)),
        _ if !tensors.is_empty() => describe_safetensors(files, &tensors),
        (_, [only]) => describe_gguf(files, only),
        (_, []) => Err(match ending(&PICKLES).first() {
            Some(pickle) => pickled(pickle),
            None if files.sizes().contains_key("heartwood-model.json") => {
                unusable("that is an unpacked bundle, whose model is in the folder `model`")
            }
            None => {
                unusable("there are no model weights there, and folders below it are not searched")
            }
        }),
        (_, several) => Err(Code::UnusableModel.says(
            format!("there are {} GGUF models there: {:.1500}", several.len(), several.join(", ")),
            "name one of the files, or for a repository add its kind, as in OWNER/NAME:Q4_K_M",
        )),
    }?;
    if let Some(odd) =
        description.files().find(|name| !is_plain_name(name.rsplit('/').next().unwrap_or(name)))
    {
        return Err(Code::UnusableModel.says(
            format!("`{odd:.200}` cannot be the name of a model's file"),
            "use letters, digits, dots and dashes",
        ));
    }
    if description.needs.shape.is_none() {
        let warning = "The model does not state its shape, so the memory that it needs is a guess.";
        description.warnings.push(warning.to_owned());
    }
    Ok(description)
}

/// The one file whose name ends in `kind`, such as Q4_K_M; otherwise `kind` is taken for a name.
pub fn meant<'a>(kind: &'a str, ggufs: &[&'a str]) -> &'a str {
    let endings = ['-', '.', '_'].map(|mark| format!("{mark}{kind}.gguf").to_lowercase());
    let is_it = |name: &&&str| endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
    match ggufs.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [only] => only,
        _ => kind,
    }
}

fn describe_gguf(files: &dyn Files, file: &str) -> Result<Description> {
    let weights = parts(file);
    if let Some(missing) = weights.iter().find(|part| !files.sizes().contains_key(*part)) {
        return Err(unusable(format!("there is no file {missing:.200} there")));
    }
    let first = &weights[0];
    let (mut opened, mut start) = (files.open(first)?, Vec::new());
    let _ = (&mut opened).take(8).read_to_end(&mut start);
    if !start.starts_with(gguf::MAGIC) {
        return Err(not_weights(first, &start, "GGUF"));
    }
    let cut = || unusable(format!("{first} is cut short: its copying may not have finished"));
    let header = gguf::Header::read(start.chain(opened)).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => cut(),
        _ => unusable(format!("{first} cannot be read as a GGUF file: {error}")),
    })?;
    if header.least_bytes > files.sizes()[first] {
        return Err(cut());
    }
    let needs = Needs::plain(Runtime::LlamaCpp, files, &weights, gguf_shape(&header));
    let warnings = template_warning(header.text("tokenizer.chat_template").unwrap_or_default());
    Ok(Description { weights, companions: Vec::new(), needs, warnings })
}

fn gguf_shape(header: &gguf::Header) -> Option<Shape> {
    let architecture = header.text("general.architecture")?;
    let number = |key: &str| {
        u32::try_from(header.number(&format!("{architecture}.{key}"))?).ok().filter(|n| *n > 0)
    };
    let heads = number("attention.head_count")?;
    Some(Shape {
        layers: number("block_count")? / number("full_attention_interval").unwrap_or(1),
        heads,
        kv_heads: number("attention.head_count_kv").unwrap_or(heads),
        head_size: number("attention.key_length")
            .or_else(|| Some(number("embedding_length")? / heads))?,
        max_tokens: number("context_length")?,
    })
}

/// All the files of a model that was split as `NAME-00001-of-00003.gguf`.
fn parts(file: &str) -> Vec<String> {
    let split = || {
        let (name, ending) = file.rsplit_once('.')?;
        let (rest, count) = name.rsplit_once("-of-")?;
        let (stem, number) = rest.rsplit_once('-')?;
        let last = count.parse::<u16>().ok().filter(|last| (1..1000).contains(last))?;
        (number.len() == 5 && count.len() == 5).then(|| {
            (1..=last).map(|part| format!("{stem}-{part:05}-of-{count}.{ending}")).collect()
        })
    };
    split().unwrap_or_else(|| vec![file.to_owned()])
}

fn describe_safetensors(files: &dyn Files, tensors: &[&str]) -> Result<Description> {
    let config = read_json(files, "config.json")?;
    if !config.is_object() {
        return Err(unusable("the safetensors have no config.json beside them"));
    }
    let tokenizer = read_json(files, "tokenizer_config.json")?;
    for (name, settings) in [("config.json", &config), ("tokenizer_config.json", &tokenizer)] {
        if !settings["auto_map"].is_null() {
            return Err(Code::UnsafeModel.says(
                format!("the model asks for code of its own to be run (`auto_map` in {name})"),
                "choose a model that needs no remote code, or a GGUF copy of this one",
            ));
        }
    }
    let architecture = config["architectures"][0].as_str().unwrap_or_default();
    let writes_text = ["CausalLM", "ConditionalGeneration", "LMHeadModel"];
    if config["is_encoder_decoder"] == true
        || !architecture.is_empty() && !writes_text.iter().any(|end| architecture.ends_with(end))
    {
        return Err(Code::UnusableModel.says(
            format!("this is a `{architecture:.80}`, which cannot hold a conversation"),
            "choose a chat model; `heartwood models managed` lists some",
        ));
    }
    let weights: Vec<_> = match read_json(files, INDEX)?["weight_map"].as_object() {
        Some(map) => {
            let named: BTreeSet<_> = map.values().map(|file| file.as_str().unwrap_or("")).collect();
            if let Some(missing) = named.iter().find(|file| !tensors.contains(file)) {
                return Err(unusable(format!(
                    "{INDEX} names `{missing:.200}`, which is not among the safetensors there"
                )));
            }
            named.into_iter().map(str::to_owned).collect()
        }
        // Mistral's repositories hold the weights a second time, as `consolidated`.
        None if tensors.contains(&"model.safetensors") => vec!["model.safetensors".to_owned()],
        None => tensors.iter().map(|&name| name.to_owned()).collect(),
    };
    let mut every_part = weights.iter().flat_map(|name| parts(name));
    if let Some(missing) = every_part.find(|part| !tensors.contains(&part.as_str())) {
        return Err(unusable(format!("{missing} is missing: its copying may not have finished")));
    } else if weights.is_empty() {
        return Err(unusable(format!("{INDEX} names no weights")));
    }
    let template = match (files.text("chat_template.jinja")?, &tokenizer["chat_template"]) {
        (Some(template), _) => template,
        (None, Value::Null) => String::new(),
        (None, named) => named.to_string(),
    };
    let needs = Needs {
        least_capability: config::least_capability(&config),
        tool_parser: config::tool_parser(architecture, &template).map(str::to_owned),
        reasoning_parser: config::reasoning_parser(architecture, &template).map(str::to_owned),
        ..Needs::plain(Runtime::Vllm, files, &weights, config::shape(&config))
    };
    let present = |names: &'static str| {
        names.split_ascii_whitespace().filter(|name| files.sizes().contains_key(*name))
    };
    let companions = present(COMPANIONS).chain(present(VOCABULARIES)).map(str::to_owned).collect();
    let mut warnings = template_warning(&template);
    if present(VOCABULARIES).next().is_none() {
        warnings.push("The model has no tokenizer file, so it is unlikely to load.".to_owned());
    }
    Ok(Description { weights, companions, needs, warnings })
}

fn template_warning(template: &str) -> Vec<String> {
    let warning = match template {
        "" => "The model has no chat template, so it is unlikely to hold a conversation.",
        _ if template.contains("tools") => return Vec::new(),
        _ => {
            "The model's template has no tools. They will be described in its prompt, which works less well."
        }
    };
    vec![warning.to_owned()]
}

/// `start` is the file's first bytes.
pub(crate) fn not_weights(name: &str, start: &[u8], format: &str) -> Diagnostic {
    match start {
        b"version " => Code::UnusableModel.says(
            format!("{name} is a Git LFS pointer, not the weights"),
            "run `git lfs pull` in that folder, then try again",
        ),
        [b'P', b'K', 3, 4, ..] | [0x80, 2..=5, ..] => pickled(name),
        [0x1f, 0x8b, ..] => {
            unusable(format!("{name} is compressed: unpack it with `gunzip` first"))
        }
        [b'<', ..] => unusable(format!("{name} is a web page: its download may have failed")),
        _ => unusable(format!("{name} is not a {format} file")),
    }
}

fn pickled(name: &str) -> Diagnostic {
    Code::UnsafeModel.says(
        format!("{name:.200} is a pickle or a zip archive, and pickled weights can run any code as they load"),
        "use the model's safetensors, or a GGUF copy of it; unpack an archive first",
    )
}
