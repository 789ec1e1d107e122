"""The one message that stands for all that `checked` has evicted. It can be read back, and so compacted again."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from cogloom.compaction.exact import Value, listing, read_listing
from cogloom.core.messages import Message, text_of

# These words are read back out of stored threads, so they are part of the stored format.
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
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+|(?<=[。\uff01\uff1f])")
_CONSTRAINT = re.compile(
    r"(^|[:;,] |\b(please|and|but|you should) )(never|always|do not|don['\u2019]t|avoid|only|make sure|stick to|keep)\b"
    r"|^no \w+( \w+){1,3}\.?$|\byou (should not|shouldn.t|can.t|cannot|may not)\b"
    r"|^(constraints?|rules?|important|requirements?): *\w|\b(must|under no circumstances|from now on|at all times"
    r"|not allowed|forbidden|no more than|(do not|don['\u2019]t) want|not exceed)\b",
    re.I,
)
_RULES = re.compile(r"^\W*(?:constraints|rules|requirements)\W*\n((?:[ \t]*(?:[-*]|\d+[.)]) .*\n?)+)", re.I | re.M)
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
        """Returns the notes as one message, or as none if they are empty.

        It has the user's role: what a user or a tool said must not gain the authority of the system's.
        """
        listings = [f"{speaker}: {listing(values)}" for speaker, values in self.values if values]
        sections = vars(self) | {"values": listings}
        lines = []
        for name, heading in _HEADINGS.items():
            if sections[name]:
                lines.append(heading)
                lines += [f"- {_escape_headings(text)}" for text in sections[name]]
        if not lines:
            return []
        return [{"role": "user", "content": "\n".join([OPENING, *lines])}]

    @classmethod
    def read(cls, message: Message) -> Notes | None:
        """Parses the notes that a message holds. Returns None if it is an ordinary message."""
        text = text_of(message.get("content"))
        if message["role"] != "user" or not text.startswith(f"{OPENING}\n"):
            return None
        notes = cls()
        preamble, *parts = re.split(f"\n({'|'.join(_HEADINGS.values())})(?=\n- )", text.removeprefix(OPENING))
        if preamble.strip():  # As another strategy writes them.
            notes.summary.append(preamble.strip())
        names = {heading: name for name, heading in _HEADINGS.items()}
        for heading, body in zip(parts[::2], parts[1::2], strict=True):
            entries = [entry.replace("\n\u2060", "\n") for entry in body.split("\n- ")[1:]]
            if names[heading] == "values":
                for entry in entries:
                    speaker, _, listed = entry.partition(": ")
                    notes.values.append((speaker, read_listing(listed)))
            else:
                getattr(notes, names[heading]).extend(entries)
        return notes


def _escape_headings(text: str) -> str:
    """Marks each line that looks like a heading, so that it does not become one when the notes are read back."""
    return re.sub(f"\n(?={'|'.join(_HEADINGS.values())})", "\n\u2060", text)


def sentences_in(text: str) -> list[str]:
    return [sentence.strip() for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def constraints_in(text: str) -> list[str]:
    """Returns the sentences that tell the agent what it may not do, or always must, by their English wording."""
    listed_rules = "\n".join(_RULES.findall(text))

    def is_constraint(sentence: str) -> bool:
        if len(sentence) > 4 and sentence in listed_rules:
            return True
        return not sentence.endswith("?") and _CONSTRAINT.search(sentence.replace("*", "")) is not None

    sentences = [re.sub(r"^[-*•]\s+", "", sentence) for sentence in sentences_in(text) if len(sentence) < 400]
    return [sentence for sentence in sentences if is_constraint(sentence)]


def is_a_plan(text: str) -> bool:
    if len(text) >= 4000:
        return False
    return text.lower().startswith(("plan:", "my plan")) or _PLAN.search(text) is not None
