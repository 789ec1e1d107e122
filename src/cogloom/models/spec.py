"""How a graph names a model and sets it up."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from cogloom.core.chat import Profile
from cogloom.core.errors import InputError, closest
from cogloom.core.frozen import Address, Frozen, invalid, parsed_by
from cogloom.core.imports import load_object, locate
from cogloom.core.limits import Count, Positive, Seconds

EMBEDDED = "local:ibm-granite/granite-3.3-2b-instruct"
EMBEDDER = "local:Xenova/all-MiniLM-L6-v2"
LOCAL_WINDOW = 8192
PROVIDERS = ("openai", "local")


class RequestSettings(Frozen):
    max_tokens: Positive | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = None
    stop: list[str] | str | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = Field({}, description="Further fields of the request, sent as they are.")

    def body(self) -> dict[str, Any]:
        return {**self.model_dump(exclude_none=True, exclude={"extra_body"}), **self.extra_body}


class Price(Frozen):
    """Per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)


def _name(value: Any, folder: Path) -> str:
    provider, _, name = str(value).strip().partition(":")
    if provider.lower() not in PROVIDERS or not name.strip():
        guess = closest(provider, PROVIDERS) if name else None
        example = f'Did you mean "{guess}:{name}"?' if guess else f'For an endpoint, write "openai:{value}".'
        raise InputError(
            f'"{value}" is not a model: the forms are openai:NAME, local:REPO and local:FILE.gguf. {example}',
            "unknown-model",
        )
    provider, name = provider.lower(), name.strip()
    if provider == "local" and name.lower().endswith((".gguf", ".onnx")):
        name = str(locate(name, folder).resolve())
        if not Path(name).is_file():
            raise InputError(f"there is no model file {name}. Check the path.", "unknown-model")
    return f"{provider}:{name}"


def _object(value: Any, folder: Path) -> Any:
    found = load_object(value, folder) if isinstance(value, str) else value
    if not (hasattr(found, "send") or hasattr(found, "ainvoke") or callable(found)):
        raise InputError(f"{value} is not a LangChain chat model, nor a function that makes one.", "unknown-model")
    return found


class ModelSpec(Frozen):
    model: Annotated[str, parsed_by(_name), WithJsonSchema({"type": "string"})] | None = Field(
        None, description="openai:NAME, local:REPO or local:FILE.gguf"
    )
    use: Annotated[Any, parsed_by(_object), WithJsonSchema({"type": "string"})] = Field(
        None, description="file.py:name of a LangChain chat model"
    )
    base_url: Address | None = None
    api_key: str | None = Field(None, repr=False)
    headers: dict[str, str] = Field({}, repr=False)
    context_window: Positive | None = None
    timeout: Seconds | None = Field(None, description="Seconds to wait for a reply, or for its next piece.")
    retries: Count = 3
    tool_calls: Literal["native", "json"] | None = None
    profile: Profile | None = Field(None, description="small for local: models, and general for all others.")
    price: Price | None = None
    request: RequestSettings = Field(default_factory=RequestSettings)

    @property
    def window(self) -> int | None:
        return self.context_window or (LOCAL_WINDOW if str(self.model).startswith("local:") else None)

    @property
    def is_small(self) -> bool:
        return self.profile == "small" if self.profile else str(self.model).startswith("local:")

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict | ModelSpec) or value is None:
            return value
        return {"model": value} if isinstance(value, str | int | float) and ".py:" not in str(value) else {"use": value}

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if (self.model is None) == (self.use is None):
            raise invalid("unknown-model", 'give either "model" (such as openai:NAME) or "use" (file.py:name).')
        return self
