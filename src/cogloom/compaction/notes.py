"""The one message that stands for all that `checked` has evicted. It can be read back, and so compacted again."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cogloom.compaction.exact import ESSENTIAL, Value, listing, values_in
from cogloom.core.chat import Message, text_of

OPENING = "[Notes on the earlier conversation]"
_HEADINGS = {
    "pinned": "Pinned:",
    "goal": "It began with:",
    "constraints": "Standing instructions from the user:",
    "plan": "The plan:",
    "summary": "Summary:",
    "remarks": "Said earlier:",
    "values": "Exact values:",
}
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_CONSTRAINT = re.compile(
    r"(^|[:;,] |\b(please|and|but|you should) )(never|always|do not|don['\u2019]t|avoid|only|make sure|stick to|keep)\b"
    r"|^(constraints?|rules?|important|requirements?)\b|\b(must|under no circumstances|from now on|at all times"
    r"|not allowed|forbidden|no more than|(do not|don['\u2019]t) want|not exceed)\b",
    re.I,
)
_PLAN = re.compile(r"\bplan\b.{0,200}?(?:^|\s)(?:1[.)]|-) .+?\s(?:2[.)]|-) ", re.I | re.S)


@dataclass
class Notes:
    pinned: list[str] = field(default_factory=list)
    goal: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    plan: list[str] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    values: list[tuple[str, list[Value]]] = field(default_factory=list)  # By who gave them.

    def messages(self) -> list[Message]:
        """In the user's role: what a user or a tool said must not gain the authority of the system's."""
        parts = vars(self) | {"values": [f"{who}: {listing(values)}" for who, values in self.values if values]}
        lines = [
            line
            for name, heading in _HEADINGS.items()
            if parts[name]
            for line in (heading, *(f"- {_inert(text)}" for text in parts[name]))
        ]
        return [{"role": "user", "content": "\n".join([OPENING, *lines])}] if lines else []

    @classmethod
    def read(cls, message: Message) -> Notes | None:
        text = text_of(message.get("content"))
        if message["role"] != "user" or not text.startswith(f"{OPENING}\n"):
            return None
        notes, by_heading = cls(), {heading: name for name, heading in _HEADINGS.items()}
        parts = re.split(f"\n({'|'.join(_HEADINGS.values())})(?=\n- )", text.removeprefix(OPENING))
        notes.summary = [parts[0].strip()] if parts[0].strip() else []  # As another strategy writes them.
        for heading, body in zip(parts[1::2], parts[2::2], strict=True):
            entries = [entry.replace("\n\u2060", "\n") for entry in body.split("\n- ")[1:]]
            if by_heading[heading] == "values":
                notes.values += [(who, _listed(rest)) for who, _, rest in (each.partition(": ") for each in entries)]
            else:
                getattr(notes, by_heading[heading]).extend(entries)
        return notes


def _inert(text: str) -> str:
    """A line that looks like a heading must not become one when the notes are read back."""
    return re.sub(f"\n(?={'|'.join(_HEADINGS.values())})", "\n\u2060", text)


def _listed(text: str) -> list[Value]:
    values = []
    for group in text.split("; "):
        found = values_in(group.rpartition(" ")[2] if not values_in(group) else group)
        first = found[0].text if found else group
        if "_" in first and group.startswith(f"{first} ") and found[0].rank > ESSENTIAL:  # That is the label.
            found = found[1:]
        label = group[: group.rfind(found[0].text, 0, len(group.partition(", ")[0]) + 12)].strip() if found else ""
        values += [Value(value.text, label[:40], value.rank) for value in found]
    return values


def sentences_in(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def constraints_in(text: str) -> list[str]:
    """Sentences that tell the agent what it may not do, or always must, by their English wording."""
    return [
        each for each in sentences_in(text) if len(each) < 400 and not each.endswith("?") and _CONSTRAINT.search(each)
    ]


def is_a_plan(text: str) -> bool:
    return len(text) < 4000 and (text.lower().startswith(("plan:", "my plan")) or _PLAN.search(text) is not None)
