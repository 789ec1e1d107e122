"""How a graph names a model and sets it up."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidatorFunctionWrapHandler, WithJsonSchema, WrapValidator, model_validator

from cogloom.core.limits import Count, Positive, Seconds
from cogloom.core.messages import Profile
from cogloom.util.errors import InputError, closest
from cogloom.util.frozen import Address, Frozen, OneOrMore, parsed_by, value_error
from cogloom.util.imports import load_object, locate

EMBEDDED = "local:ibm-granite/granite-3.3-2b-instruct"
EMBEDDER = "local:Xenova/all-MiniLM-L6-v2"
LOCAL_WINDOW = 8192
RESAMPLING_TEMPERATURE = 0.7  # In place of 0, for a model that is asked the same again.
EXAMPLE = "openai:gpt-6.1-terra"  # The one hosted model that help and docs name.
OPENAI_URL = "https://api.openai.com/v1"
PROVIDERS = (
    *("openai", "local"),
    # Those of LangChain's `init_chat_model`, which is slow to import and may not be installed.
    *("anthropic", "anthropic_bedrock", "azure_ai", "azure_openai", "baseten", "bedrock", "bedrock_converse"),
    *("bedrock_mantle_anthropic", "bedrock_mantle_openai", "cohere", "deepseek", "fireworks"),
    *("google_anthropic_vertex", "google_genai", "google_vertexai", "groq", "huggingface", "ibm", "langsmith"),
    *("litellm", "meta", "mistralai", "nvidia", "ollama", "openrouter", "perplexity", "together", "upstage", "xai"),
)
_NAMES = WithJsonSchema({"type": ["string", "array"], "items": {"type": "string"}})
_KNOWN_AS = {"google": "google_genai", "gemini": "google_genai", "azure": "azure_openai", "claude": "anthropic"}
_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key", "ocp-apim-subscription-key"}


def usual_url() -> str:
    return os.environ.get("OPENAI_BASE_URL") or OPENAI_URL


class RequestSettings(Frozen):
    max_tokens: Positive | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: list[str] | str | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = Field({}, description="Further fields of the request, sent as they are.")

    def body(self) -> dict[str, Any]:
        names = dict.fromkeys(["max_completion_tokens", "max_output_tokens"], "max_tokens")
        extra = {names.get(key, key): value for key, value in self.extra_body.items()}
        return {**self.model_dump(exclude_none=True, exclude={"extra_body"}), **extra}


class Price(Frozen):
    """Per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0, description="Input that is read from the cache.")
    cache_write: float | None = Field(None, ge=0, description="Input that is written to the cache.")


def _parse_name(value: Any, folder: Path) -> str:
    """Returns a model's name as provider:NAME, with the path of a local file made absolute."""
    provider, _, name = str(value).strip().partition(":")
    if provider.lower() not in PROVIDERS or not name.strip():
        fix = _suggest_name(value, provider, name)
        raise InputError(
            f'"{value}" is not a model: the forms are PROVIDER:NAME, local:REPO and local:FILE.gguf. {fix}',
            "unknown-model",
        )
    provider = provider.lower()
    name = name.strip()
    if provider == "local" and name.lower().endswith((".gguf", ".onnx")):
        name = str(locate(name, folder).resolve())
        if not Path(name).is_file():
            raise InputError(f"there is no model file {name}. Check the path.", "unknown-model")
    return f"{provider}:{name}"


def _suggest_name(value: Any, provider: str, name: str) -> str:
    if name:
        guess = _KNOWN_AS.get(provider.lower()) or closest(provider, PROVIDERS)
        if guess:
            return f'Did you mean "{guess}:{name}"?'
    return f'For an endpoint, write "openai:{value}".'


def _load_chat_model(value: Any, folder: Path) -> Any:
    found = load_object(value, folder) if isinstance(value, str) else value
    if not (hasattr(found, "send") or hasattr(found, "ainvoke") or callable(found)):
        raise InputError(f"{value} is not a LangChain chat model, nor a function that makes one.", "unknown-model")
    return found


def _role_or_model(value: Any, parse: ValidatorFunctionWrapHandler) -> Any:
    return value if isinstance(value, str) and ":" not in value else parse(value)


class ModelSpec(Frozen):
    model: Annotated[str, parsed_by(_parse_name), WithJsonSchema({"type": "string"})] | None = Field(
        None, description="PROVIDER:NAME, such as openai:NAME or anthropic:NAME; local:REPO or local:FILE.gguf"
    )
    use: Annotated[Any, parsed_by(_load_chat_model), WithJsonSchema({"type": "string"})] = Field(
        None, description="file.py:name of a LangChain chat model"
    )
    api: Literal["responses", "chat"] | None = Field(None, description="responses at OpenAI, and chat elsewhere.")
    fallback: Annotated[list[Annotated[ModelSpec, WrapValidator(_role_or_model)]], OneOrMore, _NAMES] = Field(
        [], exclude=True, description="Roles or models that are asked in turn when a call to this one fails."
    )
    base_url: Address | None = None
    api_key: str | None = Field(None, repr=False)
    headers: dict[str, str] = Field({}, repr=False)
    context_window: Positive | None = None
    timeout: Seconds | None = Field(None, description="Seconds to wait for a reply, or for its next piece.")
    retries: Count = 3
    cache: bool = Field(True, description="Asks the provider to cache prompts, if it has to be asked.")
    tool_calls: Literal["native", "json"] | None = None
    profile: Profile | None = Field(None, description="small for local: models, and general for all others.")
    price: Price | None = None
    request: RequestSettings = Field(default_factory=RequestSettings)

    @property
    def window(self) -> int | None:
        if self.context_window:
            return self.context_window
        return LOCAL_WINDOW if str(self.model).startswith(("local:", "ollama:")) else None

    @property
    def fallback_roles(self) -> list[str]:
        """The roles among its fallbacks, and among theirs."""
        fallbacks: list[ModelSpec | str] = [*self.fallback]
        roles = []
        for fallback in fallbacks:
            if isinstance(fallback, str):
                roles.append(fallback)
            else:
                roles += fallback.fallback_roles
        return roles

    @property
    def has_key_header(self) -> bool:
        return any(name.lower() in _KEY_HEADERS for name in self.headers)

    @property
    def borrows_key(self) -> bool:
        """Whether the model's server is sent OPENAI_API_KEY."""
        return str(self.model).startswith("openai:") and self.api_key is None and not self.has_key_header

    @property
    def key_warning(self) -> str | None:
        host = urlsplit(self.base_url or usual_url()).hostname
        if not self.borrows_key or not os.environ.get("OPENAI_API_KEY") or host == urlsplit(usual_url()).hostname:
            return None
        return f"OPENAI_API_KEY is sent to {host}, which OPENAI_BASE_URL does not name. Give the model its own api_key."

    @property
    def is_small(self) -> bool:
        if self.profile:
            return self.profile == "small"
        return str(self.model).startswith("local:")

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict | ModelSpec) or value is None:
            return value
        if isinstance(value, str | int | float) and ".py:" not in str(value):
            return {"model": value}
        return {"use": value}

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if (self.model is None) == (self.use is None):
            raise value_error("unknown-model", 'give either "model" (such as openai:NAME) or "use" (file.py:name).')
        if self.api and not str(self.model).startswith("openai:"):
            raise value_error("bad-value", '"api" is for openai: models alone. Remove it.')
        return self


RoleOrModel = Annotated[ModelSpec, WrapValidator(_role_or_model)]  # A role's name stays a str.
