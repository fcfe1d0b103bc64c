use std::collections::BTreeMap;
use std::io::Read;

use heartwood_planner::{Files, Preferences, catalog, describe, fit, gguf, known_gpu};
use heartwood_protocol::local::Hardware;
use heartwood_protocol::{Code, Result};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

fn hardware(gpu: &str, count: usize, memory_gb: u64) -> Hardware {
    let gpus = known_gpu(gpu).into_iter().cycle().take(count).collect();
    Hardware { memory_bytes: memory_gb << 30, gpus }
}

/// The first model that fits, its window, and its number of GPUs.
fn best(hardware: &Hardware) -> Option<(&'static str, u32, usize)> {
    catalog::entries().iter().find_map(|entry| {
        let fit = fit(&entry.needs, hardware, Preferences::default()).ok()?;
        Some((entry.id.as_str(), fit.context_tokens, fit.gpus.len()))
    })
}

#[test]
fn each_kind_of_machine_gets_the_best_model_that_fits() {
    for (gpu, count, memory_gb, expected) in [
        ("", 0, 4, None),
        ("", 0, 7, Some(("smollm3-3b", 16_384, 0))),
        ("", 0, 16, Some(("qwen2.5-7b-q4", 32_768, 0))),
        ("Tesla V100", 4, 64, Some(("qwen2.5-7b-q4", 32_768, 0))),
        ("Tesla T4", 1, 64, Some(("qwen2.5-7b-q4", 32_768, 0))),
        ("Tesla T4", 2, 64, Some(("qwen3-coder-30b-awq", 18_432, 2))),
        ("Tesla T4", 4, 64, Some(("qwen3-coder-30b-awq", 18_432, 2))),
        ("nvidia_l40s", 1, 96, Some(("qwen3-coder-30b-fp8", 32_768, 1))),
        ("nvidia_l40s", 2, 96, Some(("qwen3-coder-30b-fp8", 32_768, 1))),
        ("h100", 2, 200, Some(("qwen3-coder-next-fp8", 131_072, 2))),
    ] {
        assert_eq!(
            best(&hardware(gpu, count, memory_gb)),
            expected,
            "{count} {gpu}, {memory_gb} GB"
        );
    }
}

#[test]
fn what_cannot_run_is_refused_with_the_reason() {
    let refusal = |id, hardware: Hardware, context_tokens, gpus| {
        let needs = &catalog::named(id).unwrap().needs;
        let error = fit(needs, &hardware, Preferences { context_tokens, gpus }).unwrap_err();
        assert_eq!(error.code, Code::DoesNotFit);
        error.message
    };
    let (fp8, awq) = ("qwen3-coder-30b-fp8", "qwen3-coder-30b-awq");
    for (message, reason) in [
        (refusal(fp8, hardware("t4", 4, 64), None, None), "capability 8.0, and t4 has 7.5"),
        (refusal(awq, hardware("p100", 2, 64), None, None), "vLLM needs"),
        (refusal(awq, hardware("", 0, 64), None, None), "needs an NVIDIA GPU"),
        (refusal(awq, hardware("t4", 4, 64), None, Some(4)), "cannot be split over 4"),
        (refusal(awq, hardware("t4", 2, 64), None, Some(0)), "cannot be split over 0"),
        (refusal(awq, hardware("t4", 2, 64), None, Some(3)), "only 2 usable"),
        (refusal(awq, hardware("t4", 1, 64), None, None), "22.0 GB on one GPU, and 14.5 GB"),
        (refusal(fp8, hardware("l40s", 1, 64), Some(200_000), None), "window of 200000"),
        (refusal("smollm3-3b", hardware("", 0, 64), Some(70_000), None), "at most 65536"),
    ] {
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn the_catalog_pins_commits_and_has_one_starter() {
    let entries = catalog::entries();
    let is_commit = |text: &str| text.len() == 40 && text.bytes().all(|b| b.is_ascii_hexdigit());
    assert!(entries.iter().all(|entry| is_commit(&entry.revision)));
    assert_eq!(entries.iter().filter(|entry| entry.card().is_starter).count(), 1);
}

struct InMemory(BTreeMap<String, u64>, BTreeMap<String, Vec<u8>>);

fn files(content: &[(&str, &[u8])]) -> InMemory {
    let sizes = content.iter().map(|(name, bytes)| (name.to_string(), bytes.len() as u64));
    let content = content.iter().map(|(name, bytes)| (name.to_string(), bytes.to_vec()));
    InMemory(sizes.collect(), content.collect())
}

impl Files for InMemory {
    fn sizes(&self) -> &BTreeMap<String, u64> {
        &self.0
    }

    fn open(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        Ok(Box::new(&self.1[name][..]))
    }
}

#[test]
fn the_tool_parser_follows_the_architecture_and_its_template() {
    for (architecture, template, expected) in [
        ("Qwen2ForCausalLM", "", Some("hermes")),
        ("Qwen3MoeForCausalLM", "", Some("qwen3_coder")),
        ("Qwen3MoeForCausalLM", "<tool_call><function=", Some("qwen3_coder")),
        ("Qwen3MoeForCausalLM", "<tool_call>{", Some("hermes")),
        ("GptOssForCausalLM", "", Some("openai")),
        ("LlamaForCausalLM", "", Some("llama3_json")),
        ("MistralForCausalLM", "", Some("mistral")),
        ("GPT2LMHeadModel", "", None),
    ] {
        let config = json!({ "architectures": [architecture] }).to_string();
        let model = files(&[
            ("config.json", config.as_bytes()),
            ("chat_template.jinja", template.as_bytes()),
            ("model.safetensors", b""),
        ]);
        assert_eq!(describe(&model, None).unwrap().needs.tool_parser.as_deref(), expected);
    }
}

#[test]
fn a_split_gguf_model_needs_all_its_parts() {
    let empty = [&b"GGUF\x03"[..], &[0; 19]].concat();
    let parts = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"];
    let whole = files(&[(parts[0], &empty), (parts[1], &empty)]);
    for named in [None, Some(parts[1])] {
        assert_eq!(describe(&whole, named).unwrap().weights, parts);
    }
    assert!(describe(&files(&[(parts[0], &empty)]), None).unwrap_err().message.contains(parts[1]));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_gguf_header_is_never_read_past_its_bytes(
        counts in (0..3u64, 0..3u64),
        rest in prop::collection::vec(prop_oneof![8 => Just(0u8), 3 => 0..13u8, 1 => Just(255)], 0..200),
    ) {
        let file = [&b"GGUF\x03\0\0\0"[..], &counts.0.to_le_bytes(), &counts.1.to_le_bytes(), &rest].concat();
        if let Ok(header) = gguf::Header::read(&file[..]) {
            prop_assert!(header.least_bytes >= 24);
            prop_assert!(counts.0 > 0 || header.least_bytes <= file.len() as u64);
        }
    }

    #[test]
    fn a_plan_never_exceeds_the_memory_whatever_the_configuration_says(
        numbers in prop::array::uniform5(prop_oneof![0..130u64, Just(40_000), Just(u32::MAX.into()), Just(u64::MAX)]),
        gpus in 1..9usize,
    ) {
        let config = json!({
            "num_hidden_layers": numbers[0], "num_attention_heads": numbers[1],
            "num_key_value_heads": numbers[2], "head_dim": numbers[3], "max_position_embeddings": numbers[4],
        }).to_string();
        let model = files(&[("config.json", config.as_bytes()), ("model.safetensors", b"")]);
        let hardware = hardware("t4", gpus, 64);
        if let Ok(fit) = fit(&describe(&model, None).unwrap().needs, &hardware, Preferences::default()) {
            prop_assert!(fit.memory_bytes <= hardware.gpus[0].memory_bytes);
            prop_assert!(fit.context_tokens >= 2000);
        }
    }
}
