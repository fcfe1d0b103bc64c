"""Small files with the form of real models, written with none of Heartwood's code."""

import json
import random
import struct

TOOLS_TEMPLATE = "{% if tools %}<tool_call>{% endif %}"
SHAPE = {"block_count": 2, "attention.head_count": 4, "embedding_length": 64}


def _text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf(*, seed=0, values=75_000, template=TOOLS_TEMPLATE, context_length=32768):
    """A header, and one tensor of noise."""
    texts = {"general.architecture": "llama", "tokenizer.chat_template": template}
    numbers = {**SHAPE, "context_length": context_length}
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, len(texts) + len(numbers))
    for key, text in texts.items():
        header += _text(key) + struct.pack("<I", 8) + _text(text)
    for key, number in numbers.items():
        header += _text(f"llama.{key}") + struct.pack("<II", 4, number)
    header += _text("output_norm.weight") + struct.pack("<IQIQ", 1, values, 0, 0)
    return header + bytes(-len(header) % 32) + random.Random(seed).randbytes(4 * values)


def safetensors(tensors):
    """`tensors` maps a name to a shape and its values, which are stored as BF16."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (shape, values) in tensors.items():
        halves = b"".join(struct.pack("<f", value)[2:] for value in values)
        place = [len(data), len(data) + len(halves)]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": place}
        data += halves
    encoded = json.dumps(header).encode()
    return struct.pack("<Q", len(encoded)) + encoded + data


def transformers(architecture="Qwen3MoeForCausalLM", **settings):
    """A repository's files, with the attention of Qwen3-Coder-30B and next to no weights."""
    config = {
        "architectures": [architecture],
        "num_hidden_layers": 48,
        "num_attention_heads": 32,
        "num_key_value_heads": 4,
        "head_dim": 128,
        "max_position_embeddings": 262144,
        **settings,
    }
    template = "{{ tools }}<tool_call><function="
    return {
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": b"{}",
        "tokenizer_config.json": json.dumps({"chat_template": template}).encode(),
        "model.safetensors": safetensors({"model.norm.weight": ([4], [1, 2, 3, 4])}),
    }


def smollm(tensors):
    """The files of a model that Heartwood can convert: two heads, of four rows each."""
    files = transformers(
        "LlamaForCausalLM",
        model_type="llama",
        head_dim=None,
        hidden_size=8,
        intermediate_size=8,
        num_attention_heads=2,
        num_key_value_heads=2,
        rms_norm_eps=1e-5,
        rope_theta=10000,
        vocab_size=2,
    )
    tokenizer = {
        "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}]},
        "model": {"vocab": {"a": 0}, "merges": ["a a"]},
        "added_tokens": [{"id": 1, "content": "<end>", "special": True}],
    }
    files["tokenizer.json"] = json.dumps(tokenizer).encode()
    return files | {"model.safetensors": safetensors(tensors)}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
