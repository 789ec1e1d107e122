"""Turns a model's description into something that can be asked. Heavy imports happen here, and late."""

import os
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cogloom.models.base import Model
from cogloom.models.langchain_providers import create_chat_model
from cogloom.models.spec import EMBEDDER, ModelSpec
from cogloom.util.errors import InputError, SetupError, describe
from cogloom.util.frozen import summarise


def override(model: Any) -> ModelSpec | None:
    """Returns the model that replaces every role of a graph: the caller's, or else COGLOOM_MODEL."""
    chosen = _choose_override(model)
    if chosen is None:
        return None
    place = "COGLOOM_MODEL" if model is None else "The model"
    if isinstance(chosen, str) and chosen.startswith("openai:"):  # Such a name means the same each time.
        return _parse_spec_cached(chosen, place)
    return _parse_spec(chosen, place)


def embedder_spec(named: Any = None) -> ModelSpec:
    """Returns the embedder that was named, or else COGLOOM_EMBEDDER, or else the small local one."""
    if named is not None:
        return _parse_spec(named, "The embedder")
    return _parse_spec(os.environ.get("COGLOOM_EMBEDDER", "").strip() or EMBEDDER, "COGLOOM_EMBEDDER")


def _parse_spec(chosen: Any, place: str) -> ModelSpec:
    try:
        return ModelSpec.model_validate(chosen)
    except ValidationError as error:
        reason = summarise(error).removeprefix("model: ").removeprefix("use: ")
        raise InputError(f"{place} is wrong: {reason}", "unknown-model") from None


_parse_spec_cached = lru_cache(maxsize=32)(_parse_spec)


def override_name(model: Any) -> str | None:
    """Returns the overriding model as text that means the same in any folder.

    It is None if there is no override, and empty if no text can name it.
    """
    chosen = _choose_override(model)
    spec = override(model)
    if spec is None:
        return None
    if not isinstance(chosen, str):
        return ""
    return spec.model or str(Path(chosen).absolute())


def _choose_override(model: Any) -> Any:
    if model is not None:
        return model
    return os.environ.get("COGLOOM_MODEL", "").strip() or None


def open_model(spec: ModelSpec) -> Model:
    model = _create_model(spec)
    model.request = {**model.request, **spec.request.body()}
    model.context_window = spec.window
    model.price = spec.price or model.price
    model.retries = spec.retries
    model.profile = spec.profile or model.profile
    if not spec.cache:
        model.abilities.cache_mark = None
    if spec.tool_calls:
        model.abilities.tools = spec.tool_calls == "native"
    if model.provider and not model.price:
        import_module("genai_prices")  # Now, and not on the loop of the first call.
    return model


def _create_model(spec: ModelSpec) -> Model:
    if spec.model and spec.model.startswith("local:"):
        from cogloom.models.local.server import LocalModel

        return LocalModel(spec)
    if spec.model and spec.model.startswith("openai:"):
        from cogloom.models.openai import Endpoint

        return Endpoint(spec)
    candidate = create_chat_model(spec) if spec.model else spec.use
    is_factory = isinstance(candidate, type) or not (isinstance(candidate, Model) or hasattr(candidate, "ainvoke"))
    if is_factory:
        try:
            candidate = candidate()
        except Exception as error:
            raise SetupError(f"Making the model failed: {describe(error)}") from error
    if isinstance(candidate, Model):
        return candidate
    if not hasattr(candidate, "ainvoke"):
        raise SetupError(f"The model's function returned {type(candidate).__name__}. Return a LangChain chat model.")
    from cogloom.models.langchain_chat import LangChainModel

    return LangChainModel(candidate, spec)
