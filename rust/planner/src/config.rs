//! What `config.json` and the chat template say about running a model under vLLM.

use serde_json::Value;

use crate::Shape;

pub(crate) fn shape(config: &Value) -> Option<Shape> {
    // A model that also sees images keeps its language part's numbers apart.
    let config = config.get("text_config").filter(|text| text.is_object()).unwrap_or(config);
    let number = |key: &str| u32::try_from(config[key].as_u64()?).ok().filter(|number| *number > 0);
    let (all_layers, heads) = (number("num_hidden_layers")?, number("num_attention_heads")?);
    // A sliding window is counted in full, which errs on the safe side.
    let keeps_cache = |kind: &&Value| !matches!(kind.as_str(), Some("linear_attention" | "mamba"));
    let layers = match config["layer_types"].as_array() {
        Some(kinds) => u32::try_from(kinds.iter().filter(keeps_cache).count()).ok()?,
        None => all_layers / number("full_attention_interval").unwrap_or(1),
    };
    let (kv_heads, head_size) = match number("kv_lora_rank") {
        // Latent attention keeps one vector a token, in place of keys and values.
        Some(rank) => (1, rank.checked_add(number("qk_rope_head_dim").unwrap_or(0))?.div_ceil(2)),
        None => (
            number("num_key_value_heads").unwrap_or(heads),
            number("head_dim").or_else(|| Some(number("hidden_size")? / heads))?,
        ),
    };
    let max_tokens = number("max_position_embeddings")?;
    Some(Shape { layers, heads, kv_heads, head_size, max_tokens })
}

/// FP8 and the 4-bit floating-point formats need Ampere.
pub(crate) fn least_capability(config: &Value) -> Option<f64> {
    let scheme = config["quantization_config"].to_string().to_lowercase();
    ["fp8", "fp4", "float-quantized"].iter().any(|sign| scheme.contains(sign)).then_some(8.0)
}

/// vLLM's name for the way in which the model writes its calls. Qwen's coder models share their
/// architectures with its others, so there the template decides.
pub(crate) fn tool_parser(architecture: &str, template: &str) -> Option<&'static str> {
    let (writes_xml, writes_json) =
        (template.contains("<function="), template.contains("<tool_call>"));
    let family = architecture.split("For").next().unwrap_or_default();
    Some(match family {
        _ if family.starts_with("Qwen") && writes_xml => "qwen3_coder",
        "Qwen3Moe" | "Qwen3Next" | "Qwen3_5" | "Qwen3_5Moe" if !writes_json => "qwen3_coder",
        _ if family.starts_with("Qwen") => "hermes",
        "SmolLM3" => "hermes",
        "Llama" if writes_json => "hermes",
        "Llama" => "llama3_json",
        "Llama4" => "llama4_pythonic",
        "GptOss" => "openai",
        "Mistral" | "Mistral3" | "Mixtral" => "mistral",
        "Glm4Moe" => "glm45",
        "Glm4MoeLite" => "glm47",
        "DeepseekV3" if template.contains("```json") => "deepseek_v3",
        "DeepseekV3" => "deepseek_v31",
        "DeepseekV32" => "deepseek_v32",
        _ => return None,
    })
}

/// Without one, the model's thinking would be taken for its answer.
pub(crate) fn reasoning_parser(architecture: &str, template: &str) -> Option<&'static str> {
    let thinks = template.contains("enable_thinking");
    [("Qwen3", "qwen3"), ("Glm4Moe", "glm45")]
        .into_iter()
        .find_map(|(family, parser)| (thinks && architecture.starts_with(family)).then_some(parser))
}
