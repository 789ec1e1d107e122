"""Runs a BERT encoder from its safetensors, for an embedder that is published without an ONNX file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file


class Bert:
    def __init__(self, folder: Path) -> None:
        self._config = json.loads((folder / "config.json").read_bytes())
        if (self._config.get("model_type"), self._config.get("hidden_act")) != ("bert", "gelu"):
            raise ValueError("without an ONNX file, only BERT models can be run")
        tensors = load_file(folder / "model.safetensors")
        self._weights = {name.removeprefix("bert."): tensor for name, tensor in tensors.items()}

    def states(self, ids: Any, mask: Any) -> Any:
        """Returns the last layer's vector for each token."""
        words = self._weights["embeddings.word_embeddings.weight"]
        places = self._weights["embeddings.position_embeddings.weight"]
        kinds = self._weights["embeddings.token_type_embeddings.weight"]
        states = self._layer_norm((words[ids] + places[: ids.shape[1]] + kinds[0]).astype(np.float32), "embeddings")
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._dense(self._attention(states, mask, layer), f"{layer}.attention.output.dense")
            states = self._layer_norm(states + attended, f"{layer}.attention.output")
            inner = self._dense(states, f"{layer}.intermediate.dense")
            inner *= 0.5 + 0.5 * np.tanh(0.7978846 * inner * (1 + 0.044715 * inner * inner))  # GELU.
            states = self._layer_norm(states + self._dense(inner, f"{layer}.output.dense"), f"{layer}.output")
        return states

    def _attention(self, states: Any, mask: Any, layer: str) -> Any:
        heads = (*states.shape[:2], self._config["num_attention_heads"], -1)
        query, key, value = (
            self._dense(states, f"{layer}.attention.self.{name}").reshape(heads).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        scores = np.where(mask[:, None, None], query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5, -np.inf)
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return (shares / shares.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2).reshape(states.shape)

    def _dense(self, values: Any, name: str) -> Any:
        rows = values.reshape(-1, values.shape[-1]) @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]
        return rows.reshape(*values.shape[:-1], -1)

    def _layer_norm(self, values: Any, name: str) -> Any:
        spread = np.sqrt(values.var(axis=-1, keepdims=True) + self._config["layer_norm_eps"])
        scaled = (values - values.mean(axis=-1, keepdims=True)) / spread
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
