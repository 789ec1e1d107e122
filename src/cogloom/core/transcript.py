"""A run's part of the transcript: what was called, ruled on, asked and reported since its input.

Entries are only ever added. Whether a proposed action waits, is cleared or was dropped follows from them.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field

from cogloom.core.messages import Message, Reply, ToolCall
from cogloom.core.tool_result import SHOWN, ToolResult
from cogloom.util.frozen import Frozen
from cogloom.util.schemas import Schema
from cogloom.util.values import as_text, digest, map_strings, shorten

_CHANGED_COURSE = "the work changed course first."


class _Entry(Frozen):
    step: str = ""  # Empty outside the steps of a plan.
    findings: int = 0  # How many the run had at the time.


class Remark(_Entry):
    kind: Literal["step", "report", "reply", "question", "answer", "plan_request", "plan", "note"]
    text: str
    finding: str = ""  # The id of the finding that it tells of.
    beside: list[str] = []  # The steps that began with this one.


class Called(_Entry):
    """A model asked for tools."""

    kind: Literal["called"] = "called"
    round: str = ""  # Its id, by which its ruling and its results name it.
    reply: Reply
    actions: list[int] = []  # The positions of the calls that are actions.


class Ruling(_Entry):
    """The verdict on calls that wait."""

    kind: Literal["ruling"] = "ruling"
    round: str
    recommendation: Literal["CONTINUE", "REPLAN", "ESCALATE", "TERMINATE"]
    reason: str


class Returned(_Entry):
    kind: Literal["returned"] = "returned"
    round: str
    results: list[ToolResult]
    characters: int = SHOWN  # How much of each a model sees.


Entry = Remark | Called | Ruling | Returned
ENTRIES = Schema(list[Annotated[Entry, Field(discriminator="kind")]])


class ProposedCall(Frozen):
    tool: str
    arguments: dict[str, Any]

    @classmethod
    def of(cls, call: ToolCall) -> ProposedCall:
        arguments = {}
        with suppress(ValueError):
            arguments = call.parsed()
        return cls(tool=call.name, arguments=arguments)

    def __str__(self) -> str:
        return f"{self.tool}({as_text(self.arguments)})"

    @property
    def brief(self) -> str:
        return f"{self.tool}({shorten(as_text(self.arguments), 300)})"


def digests_of(calls: Iterable[ToolCall]) -> frozenset[str]:
    return frozenset(digest(call.name, ProposedCall.of(call).arguments) for call in calls)


@dataclass(eq=False)
class Round:
    """The calls of one reply, and what became of them."""

    called: Called
    ruling: Ruling | None = None
    returned: Returned | None = None
    why_dropped: str | None = None
    settled_at: int = -1  # The position of the entry that gave it its results, or dropped it.

    @property
    def step(self) -> str:
        return self.called.step

    @property
    def findings(self) -> int:
        return self.called.findings

    @property
    def actions(self) -> list[ProposedCall]:
        return [ProposedCall.of(self.called.reply.tool_calls[at]) for at in self.called.actions]

    @property
    def results(self) -> list[ToolResult]:
        return self.returned.results if self.returned else []

    @property
    def action_results(self) -> list[ToolResult]:
        return [result for at, result in enumerate(self.results) if at in self.called.actions]

    @property
    def is_waiting(self) -> bool:
        return self.returned is None and self.why_dropped is None

    def was_ruled(self, recommendation: str) -> bool:
        return self.ruling is not None and self.ruling.recommendation == recommendation

    def messages(self) -> list[Message]:
        """Returns the calls with what their model is told of each. Calls that still wait give nothing."""
        return [] if self.is_waiting else list(map(dict, self._settled_messages))

    @cached_property
    def call_digests(self) -> frozenset[str]:
        return digests_of(self.called.reply.tool_calls)

    @property
    def fingerprints(self) -> frozenset[str]:
        """Those of its results."""
        return self._settled_fingerprints if self.returned else frozenset()

    # A round is put into each later request, and no longer changes once it is settled.

    @cached_property
    def _settled_fingerprints(self) -> frozenset[str]:
        return frozenset(result.fingerprint for result in self.results)

    @cached_property
    def _settled_messages(self) -> list[Message]:
        calls = self.called.reply.tool_calls
        if self.returned:
            pairs = zip(calls, self.results, strict=True)
            answers = [result.as_message(call.id, self.returned.characters) for call, result in pairs]
        else:
            told = f"This call was not made: {self.why_dropped}"
            answers = [{"role": "tool", "tool_call_id": call.id, "content": told} for call in calls]
        return [self.called.reply.message(), *answers]


Item = Remark | Round


@dataclass
class Transcript:
    items: list[Item] = field(default_factory=list)  # In the order that they were written.
    _waiting: list[Round] = field(default_factory=list)
    _length: int = 0

    @classmethod
    def of(cls, stored: Iterable[Any]) -> Transcript:
        transcript = cls()
        for entry in ENTRIES.parse(list(stored)):
            transcript.add(entry)
        return transcript

    @classmethod
    def continuing(cls, items: Iterable[Item]) -> Transcript:
        """Returns a copy of some of another's items, to which more can be added."""
        copies = [replace(item) if isinstance(item, Round) and item.is_waiting else item for item in items]
        return cls(copies, [item for item in copies if isinstance(item, Round) and item.is_waiting])

    def copy(self) -> Transcript:
        return replace(self.continuing(self.items), _length=self._length)

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Remark):
            self.items.append(entry)
            if entry.kind == "plan":
                self._drop_waiting()
        elif isinstance(entry, Called):
            self._waiting.append(Round(entry))
            self.items.append(self._waiting[-1])
        elif held := next((each for each in self._waiting if each.called.round == entry.round), None):
            self._settle(held, entry)
        self._length += 1

    def _settle(self, held: Round, entry: Ruling | Returned) -> None:
        if isinstance(entry, Returned):
            held.returned = entry
            held.settled_at = self._length
            self._waiting.remove(held)
            return
        held.ruling = entry
        if entry.recommendation in ("REPLAN", "TERMINATE"):
            self._drop_waiting()
            held.why_dropped = f"a reviewer stopped it. {entry.reason}".strip()

    def _drop_waiting(self) -> None:
        for held in self._waiting:
            held.why_dropped = _CHANGED_COURSE
            held.settled_at = self._length
        self._waiting = []

    @property
    def rounds(self) -> list[Round]:
        return [item for item in self.items if isinstance(item, Round)]

    @property
    def results(self) -> list[ToolResult]:
        return [result for each in self.rounds for result in each.results]

    @property
    def remarks(self) -> list[Remark]:
        return [item for item in self.items if isinstance(item, Remark)]

    @property
    def proposed(self) -> Round | None:
        """The first round that waits for a verdict."""
        return next((each for each in self._waiting if each.ruling is None), None)

    @property
    def cleared(self) -> Round | None:
        """The round whose verdict lets it go on, to its tools or to an operator."""
        return next((each for each in self._waiting if each.ruling), None)

    @property
    def made_actions(self) -> list[ToolResult]:
        return [result for each in self.rounds for result in each.action_results if not result.error]

    def last_remark(self, kind: str) -> Remark | None:
        """Returns the last item, if it is a remark of that kind."""
        last = self.items[-1] if self.items else None
        return last if isinstance(last, Remark) and last.kind == kind else None

    def joined(self) -> list[Item]:
        """Returns the items with each step's together, where it began. Steps begin in the order of their plan."""
        groups: list[list[Item]] = []
        of_step: dict[str, list[Item]] = {}
        for item in self.items:
            if isinstance(item, Remark) and item.kind == "step":
                of_step[item.step] = []
                groups.append(of_step[item.step])
            if item.step in of_step:
                of_step[item.step].append(item)
            else:
                groups.append([item])
        return [item for group in groups for item in group]


class TranscriptReader:
    """Reads a transcript at one visit after another, and parses only the entries that it has gained."""

    def __init__(self) -> None:
        self._last: tuple[list[Any], Transcript] = ([], Transcript())

    def read(self, stored: list[Any]) -> Transcript:
        known, transcript = self._last
        if stored[: len(known)] != known:  # It is another branch's, or compaction has rewritten it.
            known = []
            transcript = Transcript()
        if len(stored) > len(known):
            transcript = transcript.copy()
            for entry in ENTRIES.parse(map_strings(stored[len(known) :], str)):
                transcript.add(entry)
        self._last = (stored, transcript)
        return transcript.copy()
