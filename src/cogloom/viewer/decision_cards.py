"""Words a card for each thing that a run has asked. Once it is decided, a card shows the values that were decided."""

import json
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from cogloom.core.approvals import Decision, Pending
from cogloom.core.workspace import Step
from cogloom.stores.jobs import Jobs
from cogloom.stores.record import Record
from cogloom.tools.base import describe_call
from cogloom.util.values import as_text, digest
from cogloom.viewer.decision_input import Button, has_reply_schema, list_reply_fields, show_step
from cogloom.viewer.form_values import describe_schema, describe_unseen, show_value
from cogloom.viewer.questions import Question, Queue, read_questions

_DEEDS = {"approve": "approved", "reject": "rejected", "answer": "answered", "give_up": "gave up"}


def cards_for(record: Record, run_id: str, queue: Queue | None = None, stamp: str = "") -> dict[str, Any]:
    """Returns a run's cards with their stamp, or only the stamp if it is the one that the page has."""
    queue = queue or Queue()
    accepted = Jobs(record.database).accepted_decisions(run_id)
    latest = digest(record.lengths([run_id]), list(accepted), list(queue.decisions), dict(queue.refusals))
    if latest == stamp:
        return {"stamp": latest}
    try:
        questions = read_questions(record, run_id, queue)
    except (ValueError, TypeError, KeyError):  # The record is damaged, as its page says, so nothing can be decided.
        questions = {}
    return {"stamp": latest, "cards": [_make_card(question) for question in questions.values()]}


def _make_card(question: Question) -> dict[str, Any]:
    pending = question.pending
    decision = question.decision
    values = (pending.arguments or {}) | ((decision and decision.arguments) or {})
    plan = _read_plan(pending, values)
    card: dict[str, Any] = {
        "id": pending.id,
        "state": question.state,
        "title": _make_title(pending),
        "question": _word_question(question),
        "escalation": None,
        "fields": [] if plan is not None else _list_fields(pending, values, decision),
        "plan": None,
        "takes_more": bool(pending.tool) and "edit" in pending.allowed,
        "words": _describe_words(pending),
        "buttons": [{"button": button, "label": label} for button, label in _label_buttons(pending).items()],
        "outcome": _describe_outcome(pending, decision),
        "said": decision and decision.text,
        "refusal": question.refusal,
    }
    if plan is not None:
        card["plan"] = [step.model_dump() | {"line": show_step(step)} for step in plan]
    if question.escalation:
        card["escalation"] = question.escalation.progress_assessment or "It gave no reason."
    return card


def _make_title(pending: Pending) -> str:
    if pending.kind == "question":
        return "The run has a question"
    if pending.kind == "approval":
        return f"Approve {pending.tool or 'the next step'}?"
    if pending.kind == "unknown_outcome":
        return f"Did {pending.tool} run?"
    if has_reply_schema(pending):
        return "The run asks for a reply"
    return f"Review the {', '.join(pending.arguments or ())}"


def _word_question(question: Question) -> str:
    """Returns what was asked, less all that the card shows in its other parts."""
    pending = question.pending
    text = pending.question
    if question.escalation:
        text = text.replace(question.escalation.progress_assessment, "", 1)
    if pending.tool:
        call = describe_call(pending.tool, pending.arguments)
        return text.removesuffix(f"Run {call}?").replace(call, pending.tool).strip()
    if pending.kind == "review":
        return _word_review(pending)
    return text


def _word_review(pending: Pending) -> str:
    text = pending.question
    for key, value in (pending.arguments or {}).items():
        plan = _read_plan(pending, {key: value})
        opening = f"{plan[0].id}. {plan[0].goal}" if plan else as_text(value)
        if text.startswith(opening) and text.endswith(f"\nGo on with this {key}?"):
            return ""
    *before, last_line = text.split("\n")
    with suppress(ValueError, RecursionError):  # A LangGraph app's interrupt may be any value.
        if last_line.startswith(("{", "[")):
            return "\n".join([*before, show_value(json.loads(last_line))])
    return text


def _read_plan(pending: Pending, values: dict[str, Any]) -> list[Step] | None:
    if pending.kind == "review" and isinstance(values.get("plan"), list):
        with suppress(ValidationError):
            return [Step.model_validate(step) for step in values["plan"]]
    return None


def _list_fields(pending: Pending, values: dict[str, Any], decision: Decision | None) -> list[dict[str, Any]]:
    if has_reply_schema(pending) and not (decision and decision.arguments):
        return _list_reply_fields(pending)
    proposed = pending.arguments or {}
    is_fixed = "edit" not in pending.allowed
    fields = []
    for name, value in values.items():
        note = describe_unseen(value)
        if proposed.get(name) is not None and proposed[name] != value:
            note = f"Changed from {show_value(proposed[name])}"
        fields.append({"name": name, "text": show_value(value), "note": note, "is_fixed": is_fixed})
    return fields


def _list_reply_fields(pending: Pending) -> list[dict[str, Any]]:
    whole = pending.reply_schema or {}
    fields = []
    for name, schema in list_reply_fields(pending).items():
        takes = f"Takes {describe_schema(schema, whole)}."
        note = f"{schema.get('description', '')} {takes}".strip()
        fields.append({"name": name, "text": "", "note": note, "is_fixed": False})
    return fields


def _describe_words(pending: Pending) -> dict[str, str] | None:
    """Returns the label and the hint of the field for a person's own words, if the card has one."""
    if list_reply_fields(pending):
        return None
    if has_reply_schema(pending):
        schema = pending.reply_schema or {}
        return {"label": "Your reply", "hint": f"Your reply: {describe_schema(schema, schema)}"}
    if pending.kind == "question":
        return {"label": "Your answer", "hint": "Your answer"}
    hint = "Why, if you reject it"
    if pending.kind == "review":
        hint = "What should change if you send it back, or why you reject it"
    elif pending.kind == "unknown_outcome":
        hint = "What came of it, or why it should not run again"
    elif "answer" in pending.allowed:
        hint = "Why you reject it, or your answer in the tool's place"
    return {"label": "Reason", "hint": hint}


def _label_buttons(pending: Pending) -> dict[Button, str]:
    labels: dict[Button, str] = {"approve": "Approve", "answer": "Answer", "reject": "Reject", "give_up": "Give up"}
    allowed = set(pending.allowed)
    if has_reply_schema(pending):
        labels = {"answer": "Reply", "approve": "Approve", "reject": "Reject"}
    elif pending.kind == "review":
        labels["answer"] = "Send back"
    elif pending.kind == "unknown_outcome":
        labels |= {"approve": "Run it again", "answer": "It is done"}
    elif "edit" in allowed:
        allowed.add("approve")
    return {button: label for button, label in labels.items() if button in allowed}


def _describe_outcome(pending: Pending, decision: Decision | None) -> str:
    if decision is None:
        return "it no longer waits"
    deed = _DEEDS[decision.choice]
    if decision.arguments:
        deed = "answered" if has_reply_schema(pending) else "approved with an edit"
    elif decision.choice == "answer" and pending.kind == "review" and not has_reply_schema(pending):
        deed = "sent it back"
    return f"{decision.by} {deed}"
