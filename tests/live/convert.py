"""Convert SmolLM3 from BF16 safetensors to a Q8_0 GGUF, one tensor at a time and without torch.

Usage: python convert.py MODEL_FOLDER OUTPUT.gguf
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

ARCHITECTURE = gguf.MODEL_ARCH.SMOLLM3
Q8_0 = gguf.GGMLQuantizationType.Q8_0


@dataclass(frozen=True)
class Tensor:
    """Where one BF16 tensor lies in a safetensors file."""

    name: str
    shape: tuple[int, ...]
    file: Path
    offset: int

    @property
    def stays_f32(self) -> bool:
        """llama.cpp reads normalization weights, the one-dimensional tensors, only as F32."""
        return len(self.shape) == 1

    def load(self) -> NDArray[np.float32]:
        """Widen to F32, of which BF16 is the upper half."""
        halves = np.memmap(self.file, "<u2", mode="r", offset=self.offset, shape=self.shape)
        bits = np.array(halves, dtype=np.uint32)
        bits <<= 16
        return bits.view(np.float32)


def convert(folder: Path, output: Path) -> None:
    """Write the model in `folder` to `output`."""
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] != "smollm3":
        raise ValueError(f"{folder} holds a {config['model_type']} model, not SmolLM3")

    writer = gguf.GGUFWriter(output, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    add_hyperparameters(writer, config)
    add_tokenizer(writer, folder, config)

    tensors = list(find_tensors(folder))
    names = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"])
    for tensor in tensors:
        name = names.get_name(tensor.name, try_suffixes=(".weight",))
        if name is None:
            raise ValueError(f"GGUF has no name for the tensor {tensor.name}")
        declare(writer, name, tensor)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for tensor in tensors:
        writer.write_tensor_data(encode(tensor, config))
    writer.close()


def add_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name("SmolLM3")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {
        id_: (text, gguf.TokenType.NORMAL) for text, id_ in tokenizer["model"]["vocab"].items()
    }
    for token in tokenizer["added_tokens"]:
        # The server leaves control tokens out of a reply, so `<tool_call>` must not be one.
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        by_id[token["id"]] = (token["content"], kind)
    tokens = [by_id[id_] for id_ in range(config["vocab_size"])]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template((folder / "chat_template.jinja").read_text(encoding="utf-8"))


def find_tensors(folder: Path) -> Iterator[Tensor]:
    """Read each shard's header: its length in eight bytes, then JSON."""
    index = json.loads((folder / "model.safetensors.index.json").read_bytes())
    for shard in sorted(set(index["weight_map"].values())):
        with (folder / shard).open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        header.pop("__metadata__", None)
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                raise ValueError(f"the tensor {name} is {entry['dtype']}, not BF16")
            offset = start + entry["data_offsets"][0]
            yield Tensor(name, tuple(entry["shape"]), folder / shard, offset)


def declare(writer: gguf.GGUFWriter, name: str, tensor: Tensor) -> None:
    """Add a tensor to the file's index, which precedes all data."""
    if tensor.stays_f32:
        writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), tensor.shape[0] * 4)
    else:
        rows, row_bytes = gguf.quant_shape_to_byte_shape(tensor.shape, Q8_0)
        writer.add_tensor_info(name, (rows, row_bytes), np.dtype(np.uint8), rows * row_bytes, Q8_0)


def encode(tensor: Tensor, config: dict[str, Any]) -> NDArray[Any]:
    values = tensor.load()
    if tensor.stays_f32:
        return values
    if tensor.name.endswith("q_proj.weight"):
        values = interleave_rotary_halves(values, config["num_attention_heads"])
    elif tensor.name.endswith("k_proj.weight"):
        values = interleave_rotary_halves(values, config["num_key_value_heads"])
    return gguf.quantize(values, Q8_0)


def interleave_rotary_halves(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Convert SmolLM3 to a Q8_0 GGUF.")
    parser.add_argument("folder", type=Path, help="the downloaded model repository")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    arguments = parser.parse_args()
    convert(arguments.folder, arguments.output)
