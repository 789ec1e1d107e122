"""What a run can wait for, and what a person can say to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import Frozen, as_list
from cogloom.util.values import to_json

Who = Literal["operator", "user"]


class Pending(Frozen):
    id: str
    kind: Literal["question", "approval", "unknown_outcome", "review"]
    question: str
    by: Who = "operator"
    node: str = ""
    tool: str | None = None
    arguments: dict[str, Any] | None = None  # For a review, the key and its value.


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


_FITS = {
    "question": (("answer", "give_up"), "Use --answer or --give-up."),
    "approval": (("approve", "reject"), "Use --approve, --reject or --edit."),
    "review": (("approve", "reject", "answer"), "Use --approve, --reject, --edit, or --answer to send it back."),
    "unknown_outcome": (("approve", "reject", "answer"), ""),
}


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
        # Saying the same again is harmless, so a command that was cut short can simply be repeated.
        if decided.get(name, decision) != decision:
            raise InputError(f"{name} was already decided ({decided[name].choice}), and that cannot be changed.")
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
        asking = [pending.id for pending in waiting if pending.kind in ("question", "review")]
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
    choices, fix = _FITS[pending.kind]
    is_review = pending.kind == "review"
    if fields["choice"] not in choices:
        raise InputError(f"{pending.id} is a pending {pending.kind}. {fix}")
    if pending.by == "operator" and by != "operator":
        raise InputError(f"{pending.id} needs an operator's decision, not the user's.", "needs-operator")
    if fields["choice"] == "answer" and not str(fields["text"]).strip():
        raise InputError(f"The answer is empty. Give one, or use --{'approve' if is_review else 'give-up'}.")
    if is_review and "arguments" in fields:  # The new value, bare or under its key.
        (key,) = pending.arguments or {}
        edit = fields["arguments"]
        fields = fields | {"arguments": edit if isinstance(edit, Mapping) and list(edit) == [key] else {key: edit}}
    if not isinstance(fields.get("arguments", {}), Mapping):
        raise InputError(f'An edit is an object of the arguments to change, such as {pending.id}={{"name": 1}}.')
    return Decision(id=pending.id, by=by, **to_json(fields, fallback=str))
