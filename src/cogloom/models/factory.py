"""Turns a model's description into something that can be asked. Heavy imports happen here, and late."""

import os
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cogloom.models.base import Model
from cogloom.models.langchain_providers import chat_model
from cogloom.models.spec import EMBEDDER, ModelSpec
from cogloom.util.errors import InputError, SetupError, describe
from cogloom.util.frozen import summarise


def override(model: Any) -> ModelSpec | None:
    """The model that replaces every role of a graph: the caller's, or else COGLOOM_MODEL."""
    chosen, place = _chosen(model), "COGLOOM_MODEL" if model is None else "The model"
    is_a_name = isinstance(chosen, str) and chosen.startswith("openai:")  # Which means the same each time.
    return None if chosen is None else (_parsed_once if is_a_name else _parsed)(chosen, place)


def embedder_spec(named: Any = None) -> ModelSpec:
    """The one that was named, or else COGLOOM_EMBEDDER, or else the small local one."""
    if named is not None:
        return _parsed(named, "The embedder")
    return _parsed(os.environ.get("COGLOOM_EMBEDDER", "").strip() or EMBEDDER, "COGLOOM_EMBEDDER")


def _parsed(chosen: Any, place: str) -> ModelSpec:
    try:
        return ModelSpec.model_validate(chosen)
    except ValidationError as error:
        reason = summarise(error).removeprefix("model: ").removeprefix("use: ")
        raise InputError(f"{place} is wrong: {reason}", "unknown-model") from None


_parsed_once = lru_cache(maxsize=32)(_parsed)


def override_name(model: Any) -> str | None:
    """The same choice as text that means the same in any folder. Empty if no text can name it."""
    chosen, spec = _chosen(model), override(model)
    if spec is None or not isinstance(chosen, str):
        return None if spec is None else ""
    return spec.model or str(Path(chosen).absolute())


def _chosen(model: Any) -> Any:
    return (os.environ.get("COGLOOM_MODEL", "").strip() or None) if model is None else model


def open_model(spec: ModelSpec) -> Model:
    model = _of_its_kind(spec)
    model.request = {**model.request, **spec.request.body()}
    model.context_window = spec.window
    model.price = spec.price or model.price
    model.retries = spec.retries
    model.profile = spec.profile or model.profile
    if spec.tool_calls:
        model.abilities.tools = spec.tool_calls == "native"
    if model.provider and not model.price:
        import_module("genai_prices")  # Now, and not on the loop of the first call.
    return model


def _of_its_kind(spec: ModelSpec) -> Model:
    if spec.model and spec.model.startswith("local:"):
        from cogloom.models.local.server import LocalModel

        return LocalModel(spec)
    if spec.model and spec.model.startswith("openai:"):
        from cogloom.models.openai import Endpoint

        return Endpoint(spec)
    found = chat_model(spec) if spec.model else spec.use
    if isinstance(found, type) or not (isinstance(found, Model) or hasattr(found, "ainvoke")):
        try:
            found = found()
        except Exception as error:
            raise SetupError(f"Making the model failed: {describe(error)}") from error
    if isinstance(found, Model):
        return found
    if not hasattr(found, "ainvoke"):
        raise SetupError(f"The model's function returned {type(found).__name__}. Return a LangChain chat model.")
    from cogloom.models.langchain_chat import LangChainModel

    return LangChainModel(found, spec)
