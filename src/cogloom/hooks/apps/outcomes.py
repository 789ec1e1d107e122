"""Turns what a LangChain tool returned or raised into an outcome for the record, and an outcome back into that."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import ToolException
from langgraph.types import Command

from cogloom.core.calls import ToolOutcome
from cogloom.hooks.apps.storing import restored, stored_form
from cogloom.tools.results import as_data
from cogloom.util.values import as_text, to_json


def outcome_of(returned: Any, stand_ins: Mapping[str, str], *, was_for_a_model: bool) -> ToolOutcome:
    """Returns the outcome of a tool that returned. The value itself is kept too, unless its text says everything."""
    reply = returned
    if _carries_messages(returned):
        reply = returned.update["messages"][-1]
    content = reply.content if isinstance(reply, BaseMessage) else reply
    if isinstance(reply, ToolMessage) and reply.status == "error":
        outcome = ToolOutcome(error=to_json(str(content)) or "It failed.")
    else:
        outcome = ToolOutcome(result=as_data(content, lambda _: None))

    if was_for_a_model:
        is_bare = isinstance(returned, ToolMessage) and returned.artifact is None and returned.status != "error"
    else:
        is_bare = content is returned
    is_bare_text = is_bare and type(content) is str
    if is_bare_text and outcome.result == content and not any(secret in content for secret in stand_ins):
        return outcome

    stored = stored_form([returned], stand_ins)
    if stored is None or stored_form(restored(stored, stand_ins), stand_ins) != stored:
        return outcome.model_copy(update={"is_whole": False})
    return outcome.model_copy(update={"native": {"returned": stored}})


def _carries_messages(value: Any) -> bool:
    return isinstance(value, Command) and isinstance(value.update, dict) and bool(value.update.get("messages"))


def with_exception(outcome: ToolOutcome, error: Exception, message: str) -> ToolOutcome:
    kind = type(error)
    native = {"raised": [kind.__module__, kind.__qualname__, message], "had_attributes": bool(vars(error))}
    return outcome.model_copy(update={"native": native})


def has_lost_attributes(outcome: ToolOutcome) -> bool:
    """Tells whether the tool raised an exception that held more than its message, such as an HTTP response."""
    return bool(outcome.native and outcome.native.get("had_attributes"))


def exception_in(outcome: ToolOutcome) -> Exception:
    """Returns an exception of the kind that the tool raised, so that its caller catches it as it did before."""
    error = None
    if outcome.native and "raised" in outcome.native:
        error = rebuild_exception(outcome.native["raised"], {})
    return error or ToolException(outcome.error)


def rebuild_exception(raised: Sequence[str], attributes: Mapping[str, Any]) -> Exception | None:
    """Returns the exception whose module, class and message are `raised`, or None if it cannot be made again."""
    module, name, message = raised
    kind = getattr(sys.modules.get(module), name, None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        with suppress(Exception):
            error = kind.__new__(kind)  # Its constructor may take anything.
            error.args = (message,)
            vars(error).update(attributes)
            str(error)  # This fails if it needs what the constructor would have set.
            return error
    return None


def has_returned(outcome: ToolOutcome) -> bool:
    return outcome.error is None or bool(outcome.native and "returned" in outcome.native)


def value_in(outcome: ToolOutcome, stand_ins: Mapping[str, str], tool: str, call_id: str | None) -> Any:
    """Returns what the tool returned, as an answer to the model's call with that id if there is one."""
    if not outcome.native:
        if call_id is None:
            return outcome.result
        return ToolMessage(as_text(outcome.result), tool_call_id=call_id, name=tool)
    (value,) = restored(outcome.native["returned"], stand_ins)
    return value if call_id is None else _readdress(value, call_id)


def _readdress(value: Any, call_id: str) -> Any:
    """Returns a tool's value as the answer to another id, since a model gives a call a new id each time."""
    if isinstance(value, ToolMessage):
        return value.model_copy(update={"tool_call_id": call_id})
    if isinstance(value, list):
        return [_readdress(item, call_id) for item in value]
    if _carries_messages(value):
        *earlier, last = value.update["messages"]
        return replace(value, update=value.update | {"messages": [*earlier, _readdress(last, call_id)]})
    return value
