"""What a run waits for as AG-UI's interrupts, and a client's answers to them as decisions."""

from dataclasses import dataclass
from typing import Any, Literal

from ag_ui.core import Interrupt, ResumeEntry
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cogloom.core.approvals import Choice, Pending
from cogloom.server.agui.ids import make_id
from cogloom.server.auth import Caller
from cogloom.server.chats import words_for_operators
from cogloom.util.errors import InputError
from cogloom.util.values import as_text, shorten


class _Payload(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    approved: bool | None = None
    edited_args: dict[str, Any] | None = Field(None, alias="editedArgs")
    reason: str = ""
    answer: str | None = None


@dataclass(frozen=True)
class Answer:
    """What a client said to one interrupt. It may also `wait` for an operator, or `cancel` the whole run."""

    choice: Choice | Literal["wait", "cancel"]
    value: Any = None  # The answer's text, the reason for a rejection, or the arguments that an edit changes.


def may_decide(caller: Caller, pending: Pending) -> bool:
    return pending.by == "user" or not caller.user


def is_on_a_call(pending: Pending) -> bool:
    """Tells whether the call that waits is the one that will be made. A LangGraph app makes its own, with a new id."""
    return pending.tool is not None and pending.choices is None


def make_interrupt(run_id: str, pending: Pending, call: str, caller: Caller) -> Interrupt:
    """Returns the interrupt for something that a run waits for. `call` is the id of the call that asked."""
    about = {"run_id": run_id, "pending": pending.model_dump(mode="json")}
    interrupt = Interrupt(
        id=make_id(run_id, pending.id),
        reason="cogloom:operator",
        message=words_for_operators(pending),
        tool_call_id=call if is_on_a_call(pending) else None,
        metadata={"cogloom": about},
    )
    if may_decide(caller, pending):
        interrupt.reason = _reason_for(pending)
        interrupt.message = pending.question
        interrupt.response_schema = _schema_for(pending)
    return interrupt


def _reason_for(pending: Pending) -> str:
    if is_on_a_call(pending):
        return "tool_call"
    if "approve" in pending.allowed and not _has_own_schema(pending):
        return "confirmation"
    return "input_required"


def _has_own_schema(pending: Pending) -> bool:
    """Tells whether a LangGraph app has said what the reply to its interrupt must be."""
    return pending.kind == "review" and bool(pending.reply_schema)


def _schema_for(pending: Pending) -> dict[str, Any] | None:
    if _has_own_schema(pending):
        return pending.reply_schema
    if pending.kind == "question":
        return {"type": "string"}
    properties = {"approved": {"type": "boolean"}}
    if "reject" in pending.allowed:
        properties["reason"] = {"type": "string", "description": "Why it is not approved."}
    if "edit" in pending.allowed:
        properties["editedArgs"] = {"type": "object", "description": "Every argument, as it is to be."}
    if "answer" not in pending.allowed:
        return {"type": "object", "properties": properties, "required": ["approved"]}
    properties["answer"] = {"type": "string", "description": "A reply, in place of `approved`."}
    return {"type": "object", "properties": properties}


def read_answer(entry: ResumeEntry, pending: Pending, caller: Caller) -> Answer:
    """Returns what an entry of `resume` says. Raises InputError if it does not fit, or is not the caller's to say."""
    if entry.status == "cancelled":
        return _read_cancellation(pending, caller)
    if not may_decide(caller, pending):
        if entry.payload is None:
            return Answer("wait")
        fix = "Resolve it with no payload to see if they have decided, or cancel it."
        raise InputError(f"{entry.interrupt_id} needs an operator's decision. {fix}", "needs-operator")
    if _has_own_schema(pending):
        return Answer("edit", dict.fromkeys(pending.arguments or (), entry.payload))
    answer = _read_payload(entry.payload, pending)
    if answer is None or answer.choice not in pending.allowed:
        schema = as_text(_schema_for(pending))
        raise InputError(f"The payload for {entry.interrupt_id} must be one decision that fits {schema}.", "bad-resume")
    return answer


def _read_cancellation(pending: Pending, caller: Caller) -> Answer:
    choice: Choice = "give_up" if pending.kind == "question" else "reject"
    if may_decide(caller, pending) and choice in pending.allowed:
        return Answer(choice, "")
    return Answer("cancel")


def _read_payload(payload: Any, pending: Pending) -> Answer | None:
    """Returns the one decision in a payload, or None if it has none or several."""
    if isinstance(payload, bool):
        payload = {"approved": payload}
    elif isinstance(payload, str) and pending.expects_answer:  # A "yes" must never become a call's result.
        payload = {"answer": payload}
    try:
        said = _Payload.model_validate(payload)
    except ValidationError:
        return None
    match said:
        case _Payload(approved=None, edited_args=None, reason="", answer=str()):
            return Answer("answer", said.answer)
        case _Payload(approved=False, answer=None):
            return Answer("reject", said.reason)
        case _Payload(approved=True, edited_args=None, reason="", answer=None):
            return Answer("approve")
        case _Payload(approved=True, edited_args=dict() as edited, reason="", answer=None):
            return _read_edit(edited, pending)
    return None


def _read_edit(edited: dict[str, Any], pending: Pending) -> Answer:
    """Returns the changes in `editedArgs`, which AG-UI defines as all of the arguments."""
    shown = pending.arguments or {}
    has_other_keys = pending.kind == "review" and edited.keys() != shown.keys()
    if shown.keys() - edited.keys() or has_other_keys:
        names = shorten(", ".join(shown), 300)
        raise InputError(f"`editedArgs` replaces all of the arguments, so it must have these: {names}.", "bad-resume")
    changed = {name: value for name, value in edited.items() if name not in shown or shown[name] != value}
    return Answer("edit", changed) if changed else Answer("approve")
