"""What a run can wait for, and what a person can say to it."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import Frozen, as_list
from cogloom.util.schemas import Schema
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text, to_json

Who = Literal["operator", "user"]
Choice = Literal["answer", "give_up", "approve", "edit", "reject"]

_USUAL_CHOICES: dict[str, list[Choice]] = {
    "question": ["answer", "give_up"],
    "approval": ["approve", "reject", "edit"],
    "review": ["approve", "reject", "edit", "answer"],
    "unknown_outcome": ["approve", "reject", "edit", "answer"],
}


class Pending(Frozen):
    id: str
    kind: Literal["question", "approval", "unknown_outcome", "review"]
    question: str
    by: Who = "operator"
    node: str = ""
    tool: str | None = None
    arguments: dict[str, Any] | None = None  # For a review, the key and its value.
    choices: list[Choice] | None = None  # What a LangGraph app allows. None means all that the kind takes.
    reply_schema: dict[str, Any] | None = None  # For an app: what a review's reply, or an edited call, has to fit.

    @property
    def allowed(self) -> list[Choice]:
        return _USUAL_CHOICES[self.kind] if self.choices is None else self.choices

    @property
    def full_question(self) -> str:
        """The question, and the schema that a reply to it has to fit."""
        if self.kind == "review" and self.reply_schema:
            return f"{self.question}\nThe reply has to fit this JSON Schema: {as_text(self.reply_schema)}"
        return self.question

    @property
    def expects_answer(self) -> bool:
        """Whether an answer that names no id can be meant for it. A "yes" must never become a call's result."""
        if self.kind == "approval":
            return "answer" in self.allowed and "approve" not in self.allowed
        return self.kind in ("question", "review")


class Decision(Frozen):
    id: str
    choice: Literal["answer", "give_up", "approve", "reject"]
    text: str | None = None  # The answer, or the reason for a rejection.
    arguments: dict[str, Any] | None = None  # Those that the person changed.
    by: Who = "operator"


@dataclass(frozen=True)
class Review:
    route: Literal["approved", "revise", "rejected"]
    value: Any  # As it was shown, or as the person edited it.
    text: str  # What to change, or why they rejected it.


@dataclass(frozen=True)
class ResumeInput:
    """A person's words to a run, before they are matched to what it is waiting for."""

    answer: str | Mapping[str, str] | None = None
    give_up: bool | Sequence[str] = False  # On every question, or on those with these ids.
    approve: Sequence[str] = ()
    reject: Sequence[str] | Mapping[str, str] = ()
    edit: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.answer, str | Mapping | None) or not isinstance(self.edit, Mapping):
            raise InputError("`answer` takes text or a dict by pending id, and `edit` takes a dict by pending id.")
        if not isinstance(self.give_up, bool | Iterable | None):
            raise InputError("`give_up` takes True, or a list of pending ids.")
        for key in ("approve", "reject"):
            ids = getattr(self, key)
            if not isinstance(ids, Iterable) or not all(isinstance(name, str) for name in ids):
                raise InputError(f"`{key}` takes a list of pending ids.")


def as_resume_input(decisions: Sequence[Decision]) -> ResumeInput:
    """Returns the words that give these decisions. Each names its id, so none can reach a later question."""
    approvals = [decision for decision in decisions if decision.choice == "approve"]
    return ResumeInput(
        answer={decision.id: decision.text or "" for decision in decisions if decision.choice == "answer"},
        give_up=[decision.id for decision in decisions if decision.choice == "give_up"],
        approve=[decision.id for decision in approvals if decision.arguments is None],
        reject={decision.id: decision.text or "" for decision in decisions if decision.choice == "reject"},
        edit={decision.id: decision.arguments for decision in approvals if decision.arguments is not None},
    )


def require_no_conflict(decisions: Iterable[Decision], earlier: Mapping[str, Decision]) -> None:
    """Raises InputError if a decision differs from an earlier one on the same thing.

    Saying the same again is harmless, so a command that was cut short can simply be repeated.
    """
    for decision in decisions:
        if earlier.get(decision.id, decision) != decision:
            raise InputError(describe_conflict(earlier[decision.id]))


def describe_conflict(earlier: Decision) -> str:
    """Says that a decision was not taken, because another came first."""
    choice = "approve, with an edit" if earlier.arguments else earlier.choice
    return f"{earlier.id} was already decided ({choice}), and that cannot be changed. Your decision was not taken."


def is_recorded_as(decision: Decision, recorded: Decision | None) -> bool:
    """Tells whether the record's decision is this one. The record has a mask in place of any secret."""
    if recorded is None:
        return False
    pieces = recorded.model_dump_json().split(MASK)
    return re.fullmatch(".+".join(map(re.escape, pieces)), decision.model_dump_json()) is not None


def decisions_in(
    said: ResumeInput,
    waiting: Sequence[Pending],
    decided: Mapping[str, Decision],
    asked: Mapping[str, Pending],
    by: Who,
) -> list[Decision]:
    """Returns the new decisions in what a person said.

    Raises InputError unless every word reaches one thing that waits for it. Nothing is implied.
    """
    still_open = {pending.id: pending for pending in waiting}
    found: dict[str, Decision] = {}
    for name, fields in _addressed(said, waiting):
        if name not in still_open and name not in decided:
            fix = suggest(name, still_open) if still_open else "It is not waiting for anything."
            raise InputError(f'The run has nothing pending with the id "{name}". {fix}')
        decision = _decision(asked[name], fields, by)
        if found.setdefault(name, decision) != decision:
            raise InputError(f"{name} is decided twice, in different ways. Give one decision for it.")
    require_no_conflict(found.values(), decided)
    return [decision for name, decision in found.items() if name not in decided]


def _addressed(said: ResumeInput, waiting: Sequence[Pending]) -> list[tuple[str, dict[str, Any]]]:
    questions = [pending.id for pending in waiting if pending.kind == "question"]
    answers = said.answer or {}
    given_up: list[str] = []
    if said.give_up is True:
        given_up = questions
    elif said.give_up:
        given_up = as_list(said.give_up)
    if isinstance(said.answer, str):
        asking = [pending.id for pending in waiting if pending.expects_answer]
        if len(asking) > 1:
            raise InputError(f"Several questions wait for an answer: {', '.join(asking)}. Write --answer ID=TEXT.")
        answers = dict.fromkeys(asking, said.answer)
    if (said.give_up and not given_up) or (isinstance(said.answer, str) and not answers):
        fix = " An answer approves nothing: use --approve, --reject or --edit." if waiting else ""
        raise InputError(f"The run is not waiting for an answer.{fix}")
    assert not isinstance(answers, str)
    reasons = said.reject if isinstance(said.reject, Mapping) else dict.fromkeys(as_list(said.reject), "")
    return [
        *((name, {"choice": "answer", "text": text}) for name, text in answers.items()),
        *((name, {"choice": "give_up"}) for name in given_up),
        *((name, {"choice": "approve"}) for name in as_list(said.approve) if name not in said.edit),
        *((name, {"choice": "approve", "arguments": changed}) for name, changed in said.edit.items()),
        *((name, {"choice": "reject", "text": reason or None}) for name, reason in reasons.items()),
    ]


def _decision(pending: Pending, fields: dict[str, Any], by: Who) -> Decision:
    is_review = pending.kind == "review"
    is_edit = "arguments" in fields and (is_review or fields["arguments"] != {})
    if ("edit" if is_edit else fields["choice"]) not in pending.allowed:
        raise InputError(f"{pending.id} is a pending {pending.kind}. Use {_list_flags(pending.allowed)}.")
    if pending.by == "operator" and by != "operator":
        raise InputError(f"{pending.id} needs an operator's decision, not the user's.", "needs-operator")
    if fields["choice"] == "answer" and not str(fields["text"]).strip():
        others = [choice for choice in pending.allowed if choice != "answer"]
        fix = f"Give one, or use {_list_flags(others)}." if others else "Give one."
        raise InputError(f"The answer is empty. {fix}")
    if is_review and "arguments" in fields:  # The new value, bare or under its key.
        (key,) = pending.arguments or {}
        edit = fields["arguments"]
        fields = fields | {"arguments": edit if isinstance(edit, Mapping) and list(edit) == [key] else {key: edit}}
    if not isinstance(fields.get("arguments", {}), Mapping):
        raise InputError(f'An edit is an object of the arguments to change, such as {pending.id}={{"name": 1}}.')
    decision = Decision(id=pending.id, by=by, **to_json(fields, fallback=str))
    _check_against_schema(pending, decision)
    return decision


def _list_flags(choices: Sequence[Choice]) -> str:
    *others, last = [f"--{choice.replace('_', '-')}" for choice in choices]
    return f"{', '.join(others)} or {last}" if others else last


def _check_against_schema(pending: Pending, decision: Decision) -> None:
    """Raises InputError if a decision would give a LangGraph app what its schema refuses."""
    schema = pending.reply_schema
    if pending.kind == "review":
        misfit = find_misfit(reply_of(decision, schema), schema)
        if misfit:
            raise InputError(f"The reply to {pending.id} does not fit its schema: {misfit}. The review still waits.")
    elif decision.arguments:
        misfit = find_misfit((pending.arguments or {}) | decision.arguments, schema)
        if misfit:
            raise InputError(f"The edit of {pending.id} does not fit the tool: {misfit}. The call still waits.")


def reply_of(decision: Decision, schema: Mapping[str, Any] | None) -> Any:
    """Returns the value that a decision on a review gives: the edit, the answer, or else whether it approves.

    An answer is read as JSON if the schema does not take it as text.
    """
    if decision.arguments is not None:
        (value,) = decision.arguments.values()
        return value
    if decision.choice != "answer":
        return decision.choice == "approve"
    if find_misfit(decision.text, schema):
        with suppress(ValueError, RecursionError):
            return json.loads(decision.text or "")
    return decision.text


def find_misfit(value: Any, schema: Mapping[str, Any] | None) -> str | None:
    """Returns why a value does not fit a LangGraph app's JSON Schema, or None if it fits."""
    try:
        Schema(schema or {}).parse(value)
    except ValueError as error:
        return str(error)
    except Exception:  # The schema cannot be read here, as with a pattern for another engine. The app still checks.
        return None
    return None
