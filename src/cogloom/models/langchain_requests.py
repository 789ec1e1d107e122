"""Puts a request's settings, tools and schema on a LangChain chat model, in the way that its integration takes them."""

from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from cogloom.models.base import Body, Unsupported
from cogloom.models.spec import RequestSettings
from cogloom.models.strict_schema import has_open_parts
from cogloom.util.errors import describe

CAPS = ("max_tokens", "max_output_tokens", "num_predict")  # What the integrations call the cap on a reply.
_OURS = ("messages", "tools", "tool_choice", "response_format", "stream", "stream_options", "max_tokens")
_STANDARD = (*RequestSettings.model_fields, "logprobs", "top_logprobs")
_TOOL_CHOICE_NONE = {"anthropic": {"type": "none"}, "openai": "none", "google_genai": "none"}


def list_chat_models(chat: Any) -> list[Any]:
    """Returns the chat models inside any bindings and fallbacks, the main one first."""
    if isinstance(chat, RunnableWithFallbacks):
        return [inner for runnable in chat.runnables for inner in list_chat_models(runnable)]
    if isinstance(chat, RunnableBindingBase):
        return list_chat_models(chat.bound)
    return [chat]


def name_integration(chat: Any) -> str:
    """Returns the package that speaks to a model's provider, such as "openai" for ChatOpenAI and its subclasses."""
    packages = [kind.__module__.partition(".")[0] for kind in type(chat).__mro__]
    integrations = [name for name in packages if name.startswith("langchain_") and name != "langchain_core"]
    return integrations[-1].removeprefix("langchain_") if integrations else packages[0]


def takes_choice_none(chat: Any) -> bool:
    """Tells whether a model can be shown tools and kept from calling them. Bedrock's and Ollama's cannot."""
    return name_integration(chat) in _TOOL_CHOICE_NONE


def prepare_chat(chat: Any, body: Body) -> Any:
    """Returns a copy of a model that makes one request. Its `with_retry`, `with_fallbacks` and `bind` are kept."""
    if isinstance(chat, RunnableWithFallbacks):
        fallbacks = [prepare_chat(fallback, _lower_cap(body, fallback)) for fallback in chat.fallbacks]
        return chat.model_copy(update={"runnable": prepare_chat(chat.runnable, body), "fallbacks": fallbacks})
    if not isinstance(chat, RunnableBindingBase):
        body = _add_provider_tools(body, getattr(chat, "model_kwargs", None) or {})
        return _bind_request(_forbid_storing(_apply_settings(chat, body), body), body)

    body = _add_provider_tools(body, dict(chat.kwargs))
    bound = {key: value for key, value in chat.kwargs.items() if key not in body and key not in CAPS}
    if "tools" in body:
        bound.pop("toolConfig", None)  # Bedrock's would take the place of all the request's tools.
    field_names = _field_names(list_chat_models(chat)[0])
    fields = {key: bound.pop(key) for key in list(bound) if key in field_names}
    inner = prepare_chat(set_fields(chat.bound, fields), body)
    return chat.model_copy(update={"bound": inner, "kwargs": bound})


def set_fields(chat: Any, values: Body) -> Any:
    """Returns a copy of a model in which each chat model has those of these fields that it knows."""
    if not values:
        return chat
    if isinstance(chat, RunnableWithFallbacks):
        first, *fallbacks = (set_fields(runnable, values) for runnable in chat.runnables)
        return chat.model_copy(update={"runnable": first, "fallbacks": fallbacks})
    if isinstance(chat, RunnableBindingBase):
        return chat.model_copy(update={"bound": set_fields(chat.bound, values)})
    fields = _field_names(chat)
    known = {fields[key]: value for key, value in values.items() if key in fields}
    return chat.model_copy(update=known) if known else chat


def _lower_cap(body: Body, fallback: Any) -> Body:
    """Returns a body whose cap a fallback takes. LangChain hides a fallback's refusal behind the first's error."""
    profile = getattr(list_chat_models(fallback)[0], "profile", None) or {}
    return body | {"max_tokens": min(body["max_tokens"], profile.get("max_output_tokens") or body["max_tokens"])}


def _add_provider_tools(body: Body, bound: Body) -> Body:
    """Returns a body whose tools are joined by the provider's own that a model is bound to, such as a web search."""
    own = [tool for tool in bound.get("tools") or () if not _is_function(tool)]
    own += [tool["systemTool"]["name"] for tool in bound.get("toolConfig", {}).get("tools", ()) if "systemTool" in tool]
    if not own or "tools" not in body:
        return body
    return body | {"tools": [*body["tools"], *own]}


def _is_function(tool: Any) -> bool:
    """Tells whether a tool is one that the caller runs. The graph can run only its own."""
    if not isinstance(tool, dict):
        return True
    # A tool of Gemini's has every key, and None in those that it does not use.
    return tool.get("type") == "function" or any(map(tool.get, ("input_schema", "toolSpec", "function_declarations")))


def _field_names(chat: Any) -> dict[str, str]:
    """Returns the name of each of a chat model's fields, by that name and by its alias."""
    declared = type(chat).model_fields if isinstance(chat, BaseChatModel) else {}
    return {key: name for name, field in declared.items() for key in (name, field.alias) if key}


def _apply_settings(chat: Any, body: Body) -> Any:
    """Returns a copy of a chat model with a request's settings.

    A setting that the model has no place for raises Unsupported, so that the run says so.
    """
    fields = _field_names(chat)
    settings = {key: value for key, value in body.items() if key not in _OURS}
    if isinstance(settings.get("stop"), str):
        settings["stop"] = [settings["stop"]]
    if settings.get("reasoning_effort") and hasattr(chat, "_reasoning_effort_fields"):
        settings["additional_model_request_fields"] = _translate_effort(chat, settings)
    catch_all = next((key for key in ("extra_body", "model_kwargs") if key in fields), None)
    extra = {key: value for key, value in settings.items() if key not in fields}
    for key in extra:
        if not catch_all or key in _STANDARD:
            raise Unsupported(f"It has no setting {key}.", key)
    if extra and catch_all:
        settings[catch_all] = (getattr(chat, catch_all) or {}) | extra
    return set_fields(chat, settings | dict.fromkeys(CAPS, body["max_tokens"]))


def _translate_effort(chat: Any, settings: Body) -> Body:
    """Returns Bedrock's fields for a `reasoning_effort`. Its integration reads that setting only as a model is made."""
    effort = settings["reasoning_effort"]
    if effort not in (chat.profile or {}).get("reasoning_effort_levels", ()):
        raise Unsupported(f"It has no reasoning effort {effort}.", "reasoning_effort")
    own = settings.get("additional_model_request_fields") or chat.additional_model_request_fields or {}
    return {**own, **chat._reasoning_effort_fields(effort)}


def _forbid_storing(chat: Any, body: Body) -> Any:
    """Keeps OpenAI's Responses API from storing the response, as it does by default, unless the model asks for that.

    A model's reasoning then has to come back encrypted, to be sent again.
    """
    if name_integration(chat) != "openai" or chat.store is not None or chat.use_previous_response_id:
        return chat
    if not chat._use_responses_api(chat.model_kwargs | body):
        return chat
    include = chat.include
    if (chat.profile or {}).get("reasoning_output") or chat.reasoning or chat.reasoning_effort:
        include = list(dict.fromkeys([*(include or ()), "reasoning.encrypted_content"]))
    return chat.model_copy(update={"store": False, "include": include})


def _bind_request(chat: Any, body: Body) -> Any:
    feature = next((key for key in ("response_format", "tool_choice", "tools") if key in body), None)
    try:
        if feature == "response_format":
            return _bind_schema(chat, body)
        if feature == "tool_choice":
            return chat.bind_tools(body["tools"], tool_choice=_translate_choice(chat, body["tool_choice"]))
        if feature == "tools":
            return chat.bind_tools(body["tools"])
        return chat
    except (NotImplementedError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise Unsupported(describe(error), str(feature)) from error


def _translate_choice(chat: Any, choice: Any) -> Any:
    if choice == "none":
        return _TOOL_CHOICE_NONE[name_integration(chat)]
    return "any" if choice == "required" else choice


def _bind_schema(chat: Any, body: Body) -> Any:
    """Returns a runnable whose reply fits the request's schema. It gives a message, or a dict with one under "raw"."""
    described = body["response_format"]["json_schema"]
    if not _needs_native_schema(chat):
        schema = {"description": f"The {described['name']} to reply with.", **described["schema"]}
        return chat.with_structured_output(schema | {"title": described["name"]}, include_raw=True)

    if has_open_parts(described["schema"]):  # The integration would close them, and leave the model no field to fill.
        raise Unsupported("It enforces only schemas whose fields are all named and typed.", "schema")
    if "tools" in body:
        chat = chat.bind_tools(body["tools"])
    return chat.bind(response_format=body["response_format"])


def _needs_native_schema(chat: Any) -> bool:
    """Tells whether to ask for the provider's own structured output, in place of its integration's default.

    For Anthropic and Bedrock that default is a forced tool call, which their current models do not take.
    """
    integration = name_integration(chat)
    is_listed = (getattr(chat, "profile", None) or {}).get("structured_output")
    if integration == "anthropic":
        return is_listed is not False or bool(chat.thinking)
    if integration == "aws" and hasattr(chat, "supports_tool_choice_values"):
        if is_listed is None:
            return "any" not in (chat.supports_tool_choice_values or ())
        return bool(is_listed)
    return False
