"""Other providers by name, through LangChain's `init_chat_model`."""

from typing import Any

from cogloom.models.spec import ModelSpec
from cogloom.util.errors import SetupError, describe
from cogloom.util.values import shorten


def chat_model(spec: ModelSpec) -> Any:
    provider, _, name = str(spec.model).partition(":")
    try:
        from langchain.chat_models import init_chat_model
    except ImportError as error:
        raise SetupError(
            f"{spec.model} needs the langchain package, and the provider's own. Begin with: pip install langchain"
        ) from error
    try:
        return init_chat_model(name, model_provider=provider, **_arguments(provider, spec))
    except ImportError as error:
        raise SetupError(f"{spec.model} cannot be used. {error}") from error
    except Exception as error:
        raise SetupError(f"{spec.model} cannot be set up: {shorten(describe(error), 400)}") from None


def _arguments(provider: str, spec: ModelSpec) -> dict[str, Any]:
    # Retries are ours. Google counts attempts, and reads 0 as its default.
    given: dict[str, Any] = {"max_retries": int(provider.startswith("google_"))}
    given |= {"base_url": spec.base_url, "api_key": spec.api_key}
    given["additional_headers" if provider == "google_genai" else "default_headers"] = spec.headers or None
    if provider == "azure_openai":
        given["azure_endpoint"] = given.pop("base_url")
    if provider == "ollama":  # Told no window, it takes a small one and cuts the prompt to fit.
        key = {"Authorization": f"Bearer {spec.api_key}"} if spec.api_key else {}
        given = {"base_url": spec.base_url, "num_ctx": spec.window, "client_kwargs": {"headers": key | spec.headers}}
    return {key: value for key, value in given.items() if value is not None}
