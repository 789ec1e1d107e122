"""The keys that a run's state may hold, and the only way that it changes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from cogloom.core.messages import Message
from cogloom.core.stored_thread import RecentMessages, whole
from cogloom.core.transcript import ENTRIES, Transcript, TranscriptReader
from cogloom.core.verdict import Verdict
from cogloom.core.workspace import Finding, Progress, SentBack, Step
from cogloom.util.frozen import Frozen, as_list
from cogloom.util.schemas import Schema
from cogloom.util.values import map_strings, to_json

Update = dict[str, Any]
Values = dict[str, Any]
UNSET: Any = object()
Merge = Literal["append", "update", "sum"]
EMPTY: dict[Merge, Any] = {"append": [], "update": {}, "sum": 0}


@dataclass(frozen=True)
class Key:
    schema: Schema
    default: Any = UNSET
    scope: Literal["run", "thread"] = "run"
    merge: Merge | None = None  # With it, a write is only what is added.
    lapses: bool = False  # The thread's value is not given to a graph in which no node writes it.
    is_internal: bool = False  # Only its node may set it, since the value is trusted when it is read.

    def accept(self, value: Any) -> Any:
        """The value as it will be stored. Raises ValueError if it does not fit."""
        data = to_json(value)
        if self.merge == "append" and not isinstance(data, list):
            data = [data]
        if data is None and self.default is None:
            return None
        parsed = self.schema.parse(data)
        return data if parsed is data else to_json(parsed)

    def merged(self, old: Any, new: Any) -> Any:
        if self.merge is None:
            return new
        old = EMPTY[self.merge] if old is None else old
        return old | new if self.merge == "update" else old + new

    def accept_addition(self, old: Any, value: Any) -> Any:
        """It is what the key will then hold that has to fit. Raises ValueError if it does not."""
        data = to_json(value)
        if self.merge == "append":
            return self.accept(self.merged(old, as_list(data)))[len(old or ()) :]
        if isinstance(data, bool) or not isinstance(data, dict if self.merge == "update" else int | float):
            raise ValueError(f"`merge: {self.merge}` takes {'an object' if self.merge == 'update' else 'a number'}")
        total = self.accept(self.merged(old, data))
        return {name: total[name] for name in data if name in total} if isinstance(data, dict) else data


class _Message(Frozen):
    model_config = ConfigDict(extra="allow")

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None


class _Failure(Frozen):
    node: str
    message: str


BUILT_IN_KEYS = {
    "input": Key(Schema(str), ""),
    "messages": Key(Schema(list[_Message]), [], "thread", "append"),
    "answer": Key(Schema(str)),
    "result": Key(Schema({})),
    "sources": Key(Schema(list[str]), []),
    "unresolved": Key(Schema(list[str]), []),
    "confidence": Key(Schema(Annotated[float, Field(ge=0, le=1)]), 0.5),
    "plan": Key(Schema(list[Step])),
    "findings": Key(Schema(list[Finding]), [], merge="append"),
    "cogloom_transcript": Key(ENTRIES, [], merge="append"),
    "contradictions": Key(Schema(list[str]), []),
    "verdict": Key(Schema(Verdict)),
    "progress": Key(Schema(Progress), {}),
    "escalation": Key(Schema(str)),
    "recalled": Key(Schema(str), ""),
    "lessons": Key(Schema(str), ""),
    "assessments": Key(Schema(dict[str, Any]), {}),
    "compacted": Key(Schema(dict[str, Any]), scope="thread", lapses=True),
    "rewritten": Key(Schema(dict[Literal["messages", "findings", "cogloom_transcript"], list[dict[str, Any]]])),
    "error": Key(Schema(_Failure)),
    "cogloom_reviews": Key(Schema(list[SentBack]), [], merge="append"),
}
# What becomes of built-in keys that several branches write.
UNITED = frozenset({"sources", "unresolved", "contradictions"})
LAST_WINS = frozenset({"error", "escalation", "confidence"})

PASSED_TO_SUBGRAPHS = {"input", "messages", "compacted"}
PASSED_WITHIN_AN_AGENT = {"recalled", "lessons"}  # Another agent has a memory of its own.


def for_thread(update: Update, keys: Mapping[str, Key]) -> Update:
    """The part of an update that outlasts the run."""
    kept = {name: value for name, value in update.items() if keys[name].scope == "thread"}
    rewritten = update.get("rewritten", {}).get("messages")
    if rewritten:
        kept["rewritten"] = rewritten
    return kept


def defaults(keys: Mapping[str, Key]) -> Values:
    return {name: key.default for name, key in keys.items() if key.default is not UNSET}


def changes(values: Mapping[str, Any], update: Update, keys: Mapping[str, Key]) -> Values:
    """The new value of each key that `update` writes. The lists that grow are replaced only through `rewritten`."""
    return dict(update.get("rewritten", ())) | {
        name: keys[name].merged(values.get(name), value) if name in keys else value for name, value in update.items()
    }


class State(Mapping[str, Any]):
    """What a node reads. Values are its own copies, so only the update that it returns changes the run."""

    def __init__(self, values: Mapping[str, Any], reader: TranscriptReader | None = None) -> None:
        self._values = values
        self._reader = reader
        self._copies: Values = {}
        self._recent: dict[int | None, RecentMessages] = {}  # Copies too, by their budget.

    def __getitem__(self, name: str) -> Any:
        if name not in self._copies:
            self._copies[name] = map_strings(whole(self._values[name]), str)
        return self._copies[name]

    def _recent_messages(self, budget: int | None) -> list[Message]:
        messages = self._values["messages"]
        if not isinstance(messages, RecentMessages):
            return list(self["messages"])
        if budget is not None:
            messages = messages.for_budget(budget)
        key = messages.stored.notes.budget if messages.stored.notes else None
        if key not in self._recent:
            self._recent[key] = messages.replace(map_strings(messages, str))
        return self._recent[key]

    def _transcript(self) -> Transcript:
        if self._reader is None:
            return Transcript.of(self["cogloom_transcript"])
        return self._reader.read(self._values["cogloom_transcript"])

    def _read(self) -> Values:
        return {name: self._values[name] for name in self._copies}

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"State({dict(self._values)!r})"


def recent_messages(state: Mapping[str, Any], budget: int | None = None) -> list[Message]:
    """Returns the state's messages without those that the thread's notes stand for, and so without reading those.

    The notes are the latest, or else those that were made for `budget`. System messages are all there.
    """
    return state._recent_messages(budget) if isinstance(state, State) else list(state["messages"])


def last_messages(state: Mapping[str, Any], count: int) -> list[Message]:
    """Returns the state's last `count` messages, and reads the whole thread only if they reach into its notes."""
    recent = recent_messages(state)
    notes = recent.stored.notes if isinstance(recent, RecentMessages) else None
    if notes and len(recent) - len(notes.system) < count:
        recent = state["messages"]
    return recent[-count:]
