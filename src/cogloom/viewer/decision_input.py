"""Turns what a person typed and pressed in a card into a decision. Nothing that they typed is dropped in silence."""

from typing import Any, Literal

from cogloom.core.approvals import Decision, Pending, ResumeInput, decisions_in, find_misfit
from cogloom.core.workspace import Step
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen
from cogloom.util.values import digest
from cogloom.viewer.form_values import read_named_values, read_value, resolve_schema, show_value

Button = Literal["approve", "answer", "reject", "give_up"]


class Deciding(Frozen):
    id: str
    button: Button
    words: str = ""
    fields: dict[str, str] = {}  # The text of each field that was changed.
    more: str = ""  # Arguments to add to a call.
    plan: list[Step] | None = None


def has_reply_schema(pending: Pending) -> bool:
    """Tells whether a LangGraph app has said what the reply to its interrupt must be."""
    return pending.kind == "review" and bool(pending.reply_schema)


def list_reply_fields(pending: Pending) -> dict[str, dict[str, Any]]:
    """Returns the schema of each field of the reply that an app asks for. A reply that is one value has none."""
    if not has_reply_schema(pending):
        return {}
    whole = pending.reply_schema or {}
    properties = resolve_schema(whole, whole).get("properties", {})
    return {name: resolve_schema(part, whole) for name, part in properties.items()}


def read_decision(pending: Pending, asked: Deciding) -> Decision:
    """Returns the decision that a card's contents give. Raises InputError if its button would leave some unused."""
    match asked.button:
        case "approve":
            said = _read_approval(pending, asked)
        case "answer":
            said = _read_answer(pending, asked)
        case "reject":
            said = ResumeInput(reject={pending.id: asked.words.strip()})
        case "give_up":
            if asked.words.strip():
                raise InputError("Giving up would drop your answer. Send it with Answer, or clear it first.")
            said = ResumeInput(give_up=[pending.id])
    (decision,) = decisions_in(said, [pending], {}, {pending.id: pending}, "operator")
    return decision


def _read_approval(pending: Pending, asked: Deciding) -> ResumeInput:
    if asked.words.strip():
        raise InputError(f"Nothing was approved, since an approval would drop your words. {_explain_words(pending)}")
    changes = _read_changes(pending, asked)
    if changes:
        return ResumeInput(edit={pending.id: changes})
    if "approve" not in pending.allowed:
        raise InputError("The app does not take this call as it is. Change an argument first.")
    return ResumeInput(approve=[pending.id])


def _explain_words(pending: Pending) -> str:
    if has_reply_schema(pending):
        return "Send them with Reply, or clear them."
    if pending.kind == "review":
        return "Send them with Send back, or make the change yourself and clear them."
    return "Clear them, and make any change in the call itself."


def _read_answer(pending: Pending, asked: Deciding) -> ResumeInput:
    if list_reply_fields(pending):
        return ResumeInput(edit={pending.id: dict.fromkeys(pending.arguments or (), _read_reply(pending, asked))})
    words = asked.words.strip()
    changes = _read_changes(pending, asked)
    if changes and pending.kind != "review":
        raise InputError("That would not make the call, so your changes to it would be dropped. Undo them first.")
    for value in changes.values():
        version = "\n".join(map(show_step, asked.plan)) if asked.plan else show_value(value)
        words = f"{words}\n\nMy own version:\n{version}".strip()
    if not words and pending.kind == "unknown_outcome":
        words = "done"
    if not words:
        raise InputError("The answer is empty. Type something first.")
    return ResumeInput(answer={pending.id: words})


def show_step(step: Step) -> str:
    line = f"{step.id}. {step.goal}"
    return f"{line} (after {', '.join(step.needs)})" if step.needs else line


def _read_changes(pending: Pending, asked: Deciding) -> dict[str, Any]:
    """Returns the arguments, or the value under review, that a person has changed."""
    shown = pending.arguments or {}
    typed = {name: read_value(name, text, shown.get(name)) for name, text in asked.fields.items()}
    if asked.plan is not None:
        typed["plan"] = [step.model_dump() for step in asked.plan]
    added = read_named_values("More arguments", asked.more)
    repeated = [name for name in added if name in shown]
    if repeated:
        raise InputError(f'The call has "{repeated[0]}" already. Change it in its own field.')
    # By their digests, since to Python 1 is True.
    return added | {name: value for name, value in typed.items() if digest(value) != digest(shown.get(name))}


def _read_reply(pending: Pending, asked: Deciding) -> dict[str, Any]:
    """Returns an app's reply from its fields. Each is text if its schema takes that, and a blank one is left out."""
    definitions = {"$defs": (pending.reply_schema or {}).get("$defs", {})}
    reply = {}
    for name, schema in list_reply_fields(pending).items():
        text = asked.fields.get(name, "")
        if not text.strip():
            continue
        is_text = find_misfit(text, definitions | schema) is None
        reply[name] = text if is_text else read_value(name, text, None)
    return reply
