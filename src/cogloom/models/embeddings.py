"""Turns texts into unit vectors, with a local model or an OpenAI-compatible endpoint."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cogloom.models.retry import with_retries
from cogloom.models.spec import ModelSpec
from cogloom.util.concurrency import run_blocking
from cogloom.util.errors import ModelError, SetupError, describe
from cogloom.util.secrets import Secrets
from cogloom.util.values import shorten, well_formed

Vectors = NDArray[np.float32]
_PROBE = "The ferry leaves at nine, and Ms Okoro prefers the window seat."
# The start of a longer text stands for it.
_MAX_TOKENS = 256
_MAX_CHARACTERS = 2000


class Embedder(ABC):
    batch: int

    def __init__(self, spec: ModelSpec) -> None:
        self.name = str(spec.model)

    @cached_property
    def probe(self) -> Vectors:
        """The embedder's vector for one fixed text. Two models behind one name give different ones."""
        return self.embed([_PROBE])[0]  # type: ignore[no-any-return]

    def embed(self, texts: Sequence[str]) -> Vectors:
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))  # So that little is padding.
        cut = [well_formed(texts[index][:_MAX_CHARACTERS]) for index in order]
        batches = [self._embed(cut[start : start + self.batch]) for start in range(0, len(cut), self.batch)]
        try:
            vectors = np.concatenate([np.asarray(batch, np.float32) for batch in batches])
            if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
                raise ValueError("there is not one vector of numbers for each text")
        except (ValueError, TypeError) as error:
            raise ModelError(f"{self.name} gave unusable embeddings: {shorten(str(error), 100)}.") from error
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors[np.argsort(order)]

    @abstractmethod
    def _embed(self, texts: list[str]) -> Any: ...


class _Local(Embedder):
    batch = 16

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        from cogloom.models.local.bert import Bert
        from cogloom.models.local.weights import fetch_embedder

        onnxruntime.disable_telemetry_events()
        path = fetch_embedder(self.name.partition(":")[2])
        vocabulary = _find_tokenizer(path)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # A chat model needs the cores next.
        try:
            self._tokenizer = Tokenizer.from_file(str(vocabulary))
            self._bert = Bert(path.parent) if path.suffix == ".safetensors" else None
            self._session: Any = self._bert or onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # Neither library has an error type of its own.
            reason = shorten(describe(error), 200)
            raise SetupError(f"{path} cannot be loaded ({reason}). If it is damaged, delete its folder.") from error
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.no_padding()

    def _embed(self, texts: list[str]) -> Any:
        rows = [self._tokenizer.encode(text).ids for text in texts]
        ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = row
            mask[index, : len(row)] = 1
        if self._bert:
            outputs = [self._bert.states(ids, mask)]
        else:
            offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            inputs = {wanted.name: offered[wanted.name] for wanted in self._session.get_inputs()}
            outputs = self._session.run(None, inputs)
        for output in outputs:
            if output.ndim == 2:  # The model has pooled its tokens' vectors itself.
                return output
        return (outputs[0] * mask[..., None].astype(np.float32)).sum(axis=1)


def _find_tokenizer(model_path: Path) -> Path:
    for folder in model_path.parents[:2]:
        file = folder / "tokenizer.json"
        if file.exists():
            return file
    raise SetupError(f"{model_path} needs its tokenizer.json beside it, or in the folder above.")


class _Remote(Embedder):
    batch = 64

    def __init__(self, spec: ModelSpec) -> None:
        from cogloom.models.openai import Endpoint

        super().__init__(spec)
        self._endpoint = Endpoint(spec)
        self._retries = spec.retries

    def _embed(self, texts: list[str]) -> Any:
        try:
            return run_blocking(self._embed_with_retries(texts))
        except ModelError as error:  # A server may quote the key that it refuses.
            kind = SetupError if isinstance(error, SetupError) else ModelError
            raise kind(Secrets(self._endpoint.secrets).scrub(f"Embedding failed: {error}")) from None

    async def _embed_with_retries(self, texts: list[str]) -> Any:
        await self._endpoint.prepare()
        return await with_retries(lambda: self._endpoint.embed(texts), self._retries, self._endpoint.pace)


_opening = threading.Lock()


def open_embedder(spec: ModelSpec) -> Embedder:
    if not str(spec.model).startswith(("openai:", "local:")) or str(spec.model).lower().endswith(".gguf"):
        raise SetupError("An embedder is openai:NAME, local:REPO or local:FILE.onnx. Name one of those.")
    environment = None
    if not _is_local(spec):
        environment = (os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY"))
    with _opening:
        return _open_cached(spec.model_dump_json(exclude_none=True), os.getpid(), environment)


def _is_local(spec: ModelSpec) -> bool:
    return str(spec.model).startswith("local:")


@lru_cache(maxsize=8)
def _open_cached(spec_json: str, process_id: int, environment: object) -> Embedder:
    """Opens an embedder. The process and the environment are here only as part of the cache's key."""
    spec = ModelSpec.model_validate_json(spec_json)
    return _Local(spec) if _is_local(spec) else _Remote(spec)


def to_bytes(vectors: Vectors) -> list[bytes]:
    return [vector.tobytes() for vector in vectors.astype("<f2")]


def from_bytes(stored: Sequence[bytes]) -> Vectors:
    return np.frombuffer(b"".join(stored), "<f2").reshape(len(stored), -1).astype(np.float32)
