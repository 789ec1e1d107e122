"""Turns a Llama-style checkpoint in safetensors into a quantised GGUF file that llama.cpp can run."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  Teaches numpy bfloat16, which the checkpoints are stored in.
import numpy as np
from safetensors import safe_open

from cogloom.util.errors import SetupError

DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
TEMPLATE_FILE = "chat_template.jinja"
_Kind = gguf.GGMLQuantizationType


@dataclass(frozen=True)
class _Family:
    architecture: gguf.MODEL_ARCH
    splitter: str  # llama.cpp has each family's word splitter built in. Naming the wrong one garbles text silently.
    splits_by: list[str]  # How tokenizer.json describes that splitter.
    kind: _Kind


_FAMILIES = {
    "llama": _Family(gguf.MODEL_ARCH.LLAMA, "smollm", ["Digits", "ByteLevel"], _Kind.Q8_0),
    "smollm3": _Family(gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe", ["Split", "ByteLevel"], _Kind.Q4_0),
    "granite": _Family(gguf.MODEL_ARCH.GRANITE, "gpt-2", ["ByteLevel"], _Kind.Q4_0),
}


def require_convertible(folder: Path, name: str) -> None:
    """Raises SetupError unless a checkpoint can be converted.

    It judges by the small files alone, so that gigabytes are not downloaded in vain.
    """
    config, tokenizer, _ = _read_description(folder)
    splitter = tokenizer.get("pre_tokenizer") or {}
    splits_by = [part.get("type") for part in splitter.get("pretokenizers", [splitter])]
    family = _FAMILIES.get(config.get("model_type", ""))
    if family is None or config.get("rope_scaling") or splits_by != family.splits_by:
        raise SetupError(
            f"{name} has no GGUF file, and only SmolLM2, SmolLM3 and Granite 3 checkpoints can be converted. "
            "Name a repository that holds GGUF files, or a file: local:path/to/model.gguf."
        )


def convert(folder: Path, target: Path, report: Callable[[int, int], None]) -> None:
    """Writes the checkpoint in `folder` to `target`, reporting (tensors done, tensors in all)."""
    config, tokenizer, tokenizer_config = _read_description(folder)
    family = _FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[family.architecture])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{family.kind.name}"])
    _add_shape(writer, config)
    _add_vocabulary(writer, config, tokenizer, family.splitter)
    template_file = folder / TEMPLATE_FILE
    template = template_file.read_text("utf-8") if template_file.exists() else tokenizer_config.get("chat_template")
    if template:
        writer.add_chat_template(template)
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    shards: list[Any] = [safe_open(path, "numpy") for path in sorted(folder.glob("*.safetensors"))]
    tensors = [(shard, key) for shard in shards for key in shard.offset_keys()]
    for done, (shard, key) in enumerate(tensors, 1):
        name = names.get_name(key, try_suffixes=(".weight",))
        if name is None:
            raise SetupError(f"The checkpoint holds a tensor, {key}, that this kind of model has no place for.")
        weights = shard.get_tensor(key).astype(np.float32)
        if key.endswith("q_proj.weight"):
            weights = _interleave(weights, config["num_attention_heads"])
        elif key.endswith("k_proj.weight"):
            weights = _interleave(weights, config["num_key_value_heads"])
        kind = _choose_quantisation(name, weights, family)
        writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
        report(done, len(tensors))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _choose_quantisation(name: str, weights: Any, family: _Family) -> _Kind:
    if weights.ndim != 2:
        return _Kind.F32
    if name.startswith("blk."):
        return family.kind
    return _Kind.Q8_0  # The embeddings also pick each next token, where four bits would cost the most.


def _read_description(folder: Path) -> list[dict[str, Any]]:
    return [json.loads((folder / name).read_bytes()) for name in DESCRIPTION_FILES]


def _interleave(weights: Any, heads: int) -> Any:
    """Reorders each head's rows for llama.cpp, which rotates neighbours where Transformers rotates the two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_vocabulary(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any], splitter: str) -> None:
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    by_id |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    kinds = {
        token["id"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        for token in tokenizer["added_tokens"]
    }
    ids = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list([by_id.get(number, f"[PAD{number}]") for number in ids])
    writer.add_token_types([kinds.get(number, gguf.TokenType.NORMAL) for number in ids])
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer["model"]["merges"]]
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
