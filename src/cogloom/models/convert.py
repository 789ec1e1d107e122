"""Turns a Llama-style checkpoint in safetensors into a quantised GGUF file that llama.cpp can run."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Teaches numpy bfloat16, which the checkpoints are stored in.
import numpy as np
from safetensors import safe_open

from cogloom.core.errors import SetupError

DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")


def require_convertible(folder: Path, name: str) -> None:
    """Judges by the small files alone, so that gigabytes are not downloaded in vain."""
    config, tokenizer, _ = _describe(folder)
    splitters = [part["type"] for part in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])]
    # llama.cpp has each family's word splitter built in. Naming the wrong one garbles text silently.
    if config.get("model_type") != "llama" or config.get("rope_scaling") or splitters != ["Digits", "ByteLevel"]:
        raise SetupError(
            f"{name} has no GGUF file, and only SmolLM2-style checkpoints can be converted. "
            "Name a repository that holds GGUF files, or a file: local:path/to/model.gguf."
        )


def convert(folder: Path, target: Path, report: Callable[[int, int], None]) -> None:
    """Writes the checkpoint in `folder` to `target` at Q8_0, reporting (tensors done, tensors in all)."""
    config, tokenizer, tokenizer_config = _describe(folder)
    writer = gguf.GGUFWriter(target, "llama")
    _add_shape(writer, config)
    _add_vocabulary(writer, config, tokenizer, tokenizer_config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    shards: list[Any] = [safe_open(path, "numpy") for path in sorted(folder.glob("*.safetensors"))]
    tensors = [(shard, key) for shard in shards for key in shard.offset_keys()]
    for done, (shard, key) in enumerate(tensors, 1):
        name = names.get_name(key, try_suffixes=(".weight",))
        if name is None:
            raise SetupError(f"The checkpoint holds a tensor, {key}, that a Llama model has no place for.")
        weights = shard.get_tensor(key).astype(np.float32)
        if key.endswith("q_proj.weight"):
            weights = _interleave(weights, config["num_attention_heads"])
        elif key.endswith("k_proj.weight"):
            weights = _interleave(weights, config["num_key_value_heads"])
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
        report(done, len(tensors))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _describe(folder: Path) -> list[dict[str, Any]]:
    return [json.loads((folder / name).read_bytes()) for name in DESCRIPTION_FILES]


def _interleave(weights: Any, heads: int) -> Any:
    """Transformers rotates the two halves of a head together; llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(
    writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], settings: dict[str, Any]
) -> None:
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    by_id |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    ids = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id.get(number, f"[PAD{number}]") for number in ids])
    writer.add_token_types([gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in ids])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := settings.get("chat_template"):
        writer.add_chat_template(template)
