"""Other providers by name, through LangChain's `init_chat_model`."""

from typing import Any

from cogloom.models.spec import ModelSpec
from cogloom.util.errors import SetupError, describe
from cogloom.util.values import shorten


def create_chat_model(spec: ModelSpec) -> Any:
    provider, _, name = str(spec.model).partition(":")
    try:
        from langchain.chat_models import init_chat_model
    except ImportError as error:
        raise SetupError(
            f"{spec.model} needs the langchain package, and the provider's own. Begin with: pip install langchain"
        ) from error
    try:
        return init_chat_model(name, model_provider=provider, **_build_arguments(provider, spec))
    except ImportError as error:
        raise SetupError(f"{spec.model} cannot be used. {error}") from error
    except Exception as error:
        raise SetupError(f"{spec.model} cannot be set up: {shorten(describe(error), 400)}") from None


def _build_arguments(provider: str, spec: ModelSpec) -> dict[str, Any]:
    arguments = _ollama_arguments(spec) if provider == "ollama" else _usual_arguments(provider, spec)
    return {key: value for key, value in arguments.items() if value is not None}


def _usual_arguments(provider: str, spec: ModelSpec) -> dict[str, Any]:
    # Retries are ours. Google counts attempts, and reads 0 as its default.
    max_retries = 1 if provider.startswith("google_") else 0
    arguments: dict[str, Any] = {"max_retries": max_retries, "base_url": spec.base_url, "api_key": spec.api_key}
    headers_key = "additional_headers" if provider == "google_genai" else "default_headers"
    arguments[headers_key] = spec.headers or None
    if provider == "azure_openai":
        arguments["azure_endpoint"] = arguments.pop("base_url")
    return arguments


def _ollama_arguments(spec: ModelSpec) -> dict[str, Any]:
    headers = {}
    if spec.api_key:
        headers["Authorization"] = f"Bearer {spec.api_key}"
    headers |= spec.headers
    # Told no window, Ollama takes a small one and cuts the prompt to fit.
    return {"base_url": spec.base_url, "num_ctx": spec.window, "client_kwargs": {"headers": headers}}
