"""Turns what a LangChain tool returned or raised into an outcome for the record, and an outcome back into that."""

import sys
from collections.abc import Mapping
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
    said = returned
    if isinstance(said, Command) and isinstance(said.update, dict) and said.update.get("messages"):
        said = said.update["messages"][-1]
    content = said.content if isinstance(said, BaseMessage) else said
    if getattr(said, "status", None) == "error" and isinstance(said, ToolMessage):
        outcome = ToolOutcome(error=to_json(str(content)) or "It failed.")
    else:
        outcome = ToolOutcome(result=as_data(content, lambda _: None))

    is_bare_message = isinstance(returned, ToolMessage) and returned.artifact is None and returned.status != "error"
    is_bare_text = type(content) is str and (is_bare_message if was_for_a_model else content is returned)
    if is_bare_text and outcome.result == content and not any(secret in content for secret in stand_ins):
        return outcome
    stored = stored_form([returned], stand_ins)
    if stored is None or stored_form(restored(stored, stand_ins), stand_ins) != stored:
        return outcome.model_copy(update={"is_whole": False})
    return outcome.model_copy(update={"native": {"returned": stored}})


def with_exception(outcome: ToolOutcome, error: Exception, message: str) -> ToolOutcome:
    kind = type(error)
    native = {"raised": [kind.__module__, kind.__qualname__, message], "had_attributes": bool(vars(error))}
    return outcome.model_copy(update={"native": native})


def has_lost_attributes(outcome: ToolOutcome) -> bool:
    """Tells whether the tool raised an exception that held more than its message, such as an HTTP response."""
    return bool(outcome.native and outcome.native.get("had_attributes"))


def exception_in(outcome: ToolOutcome) -> Exception:
    """Returns an exception of the kind that the tool raised, so that its caller catches it as it did before."""
    if outcome.native and "raised" in outcome.native:
        module, name, message = outcome.native["raised"]
        kind = getattr(sys.modules.get(module), name, None)
        if isinstance(kind, type) and issubclass(kind, Exception):
            try:
                error = kind.__new__(kind)  # Its constructor may take anything.
                error.args = (message,)
                str(error)
                return error
            except Exception:
                return ToolException(outcome.error)
    return ToolException(outcome.error)


def has_returned(outcome: ToolOutcome) -> bool:
    return outcome.error is None or bool(outcome.native and "returned" in outcome.native)


def value_in(outcome: ToolOutcome, stand_ins: Mapping[str, str], tool: str, call_id: str | None) -> Any:
    """Returns what the tool returned, as an answer to the model's call with that id if there is one."""
    if not outcome.native:
        return (
            outcome.result if call_id is None else ToolMessage(as_text(outcome.result), tool_call_id=call_id, name=tool)
        )
    (value,) = restored(outcome.native["returned"], stand_ins)
    return value if call_id is None else _answering(value, call_id)


def _answering(value: Any, call_id: str) -> Any:
    """A model gives a call another id each time that it makes it."""
    if isinstance(value, ToolMessage):
        return value.model_copy(update={"tool_call_id": call_id})
    if isinstance(value, list):
        return [_answering(each, call_id) for each in value]
    if isinstance(value, Command) and isinstance(value.update, dict) and value.update.get("messages"):
        *earlier, last = value.update["messages"]
        return replace(value, update=value.update | {"messages": [*earlier, _answering(last, call_id)]})
    return value
