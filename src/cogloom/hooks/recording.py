"""One eval case's recorded calls and clock, which stand in for the real ones when they are replayed."""

import difflib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import Any, Literal

from cogloom.core.calls import Substitute, ToolOutcome
from cogloom.core.events import EDITION, ModelCalled
from cogloom.core.journal import Question
from cogloom.core.messages import Profile
from cogloom.engine.frame import Visit
from cogloom.engine.hook import CallKind, Hook
from cogloom.models.call import CANCELLED
from cogloom.tools.base import ToolRequest, describe_call
from cogloom.util.errors import LimitReached, ModelError
from cogloom.util.values import as_text, shorten

_AGAIN = "Record it again with --record."
_UPGRADED = (
    "Cogloom has been upgraded since this was recorded, and its built-in prompts have changed. Record the models again "
    "with --record --replay tools, which runs no tool, or everything with --record."
)
_OF_A_REPLY = {"model", "profile", "reply", "error", "cost", "cost_estimated", "native"}


@dataclass(frozen=True)
class _Start:
    """Where and when a call began. This tells apart equal calls that run side by side, and may end in any order."""

    scope: str
    order: int


@dataclass(eq=False)
class Recording(Hook):
    replays: tuple[CallKind, ...] = ()  # Any other kind of call is made, and recorded.
    started: str = field(default_factory=lambda: datetime.now().astimezone().isoformat(timespec="seconds"))
    calls: list[dict[str, Any]] = field(default_factory=list)  # Each with its `kind`, `asked` and `outcome`.
    seconds: float | None = None  # What the case took when it was recorded.
    scores: dict[str, float] = field(default_factory=dict)  # Those of the user's own evaluators, by their stamps.
    has_older_prompts: bool = False  # The built-in ones were not today's.
    misses: list[str] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)  # Tools that a replay did not run.
    diverged: list[str] = field(default_factory=list)  # Tools that it ran on the fixture, with another result.
    _used: set[int] = field(default_factory=set)  # Indexes of `calls`.
    _starts: dict[str, _Start] = field(default_factory=dict)  # By call.
    _orders: Iterator[int] = field(default_factory=count)
    _expected: dict[str, ToolOutcome] = field(default_factory=dict)  # By call, for those that run on the fixture.
    _ticks: int = 0
    _file: Path | None = None

    sees_app_models = True

    def __post_init__(self) -> None:
        self.holds_actions = "tool" in self.replays

    def keep_in(self, file: Path) -> None:
        """Writes each call to a file from now on, so that a case which is cut short keeps its calls and clock."""
        self._file = file
        for line in file.read_bytes().splitlines() if file.exists() else ():
            with suppress(ValueError):
                self.started, call = json.loads(line)
                if call["outcome"].get("error") != CANCELLED:  # That one is made again.
                    self.calls.append(call)

    def now(self) -> datetime:
        """It moves only enough to keep things in order, so that a prompt that tells the time is the same each time."""
        self._ticks += 1
        return datetime.fromisoformat(self.started) + timedelta(microseconds=100 * self._ticks)

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        self._note_start(request.id, visit)
        if "tool" not in self.replays or request.tool.always_runs:  # The calls inside a graph are replayed one by one.
            return None
        recorded = self._take("tool", _question_of(request), visit)
        if recorded is None or not recorded.get("is_whole", True):
            call = describe_call(request.name, request.arguments, 200)
            lack = f"has no call {call}" if recorded is None else f"could not store what {call} returned"
            self.misses.append(f"The recording {lack}, so it was not run. {_AGAIN}")
            return Substitute(ToolOutcome(error=self.misses[-1]))
        outcome = ToolOutcome.model_validate(recorded)
        is_also_made = outcome.used_fixture and visit.frame.session.options.case.fixture is not None
        if is_also_made:
            self._expected[request.id] = outcome
        elif outcome.error is None:
            self.skipped.add(request.name)
        return Substitute(outcome.model_copy(update={"from_record": True}), is_also_made)

    def after_tool(self, request: ToolRequest, outcome: ToolOutcome) -> None:
        expected = self._expected.pop(request.id, None)
        if expected is None:
            self.add_tool_call(request, outcome)
        elif outcome.result != expected.result or bool(outcome.error) != bool(expected.error):
            self.diverged.append(request.name)

    def add_tool_call(self, request: ToolRequest, outcome: ToolOutcome) -> None:
        if not request.tool.always_runs:
            stored = outcome.model_dump(exclude_defaults=True, exclude={"from_record"})
            self._add("tool", _question_of(request), stored, **self._describe_start(request.id))

    def profile_for(self, visit: Visit, own: Profile) -> Profile:
        """A replay opens no model, and a profile may be the reason that a node makes no call."""
        of_node = [call["outcome"].get("profile") for call in self.calls if call.get("node") == visit.path]
        if "model" in self.replays:
            return next(iter(of_node), None) or "general"
        if own != "general" and not of_node:
            self._add("profile", None, {"profile": own}, node=visit.path)
        return own

    def before_model(self, visit: Visit, call: str, question: Question) -> ModelCalled | None:
        if "model" not in self.replays:
            self._note_start(call, visit)
            return None
        asked = question()
        meant_for = asked.pop("meant_for", None)
        outcome = self._take("model", asked, visit, meant_for)
        if outcome is None:
            self.misses.append(self._describe_miss(visit, asked))
            raise ModelError(self.misses[-1])
        body = {"messages": asked["messages"]}
        if outcome.pop("had_tools"):
            body["tools"] = asked["tools"]
        return ModelCalled(call=call, request=body, seconds=0, edition=EDITION, **outcome)

    def before_uninterceptable_model(self, visit: Visit, name: str) -> None:
        if "model" in self.replays:
            self.misses.append(
                f'"{visit.path}" calls {name} in a way that cannot be replayed, so the call was not made. Make it with '
                "`invoke` or `stream` of a LangChain chat model, or inside a tool."
            )
            raise LimitReached(self.misses[-1])

    def after_model(self, visit: Visit, question: Question, called: ModelCalled) -> None:
        outcome = called.model_dump(include=_OF_A_REPLY) | {"had_tools": "tools" in called.request}
        if called.withheld:
            outcome["withheld"] = [each.model_dump() for each in called.withheld]
        if called.native is None:
            del outcome["native"]
        outcome = visit.frame.session.secrets.scrub(outcome)
        asked = question()
        meant_for = asked.pop("meant_for", None)
        self._add("model", asked, outcome, node=visit.path, meant_for=meant_for, **self._describe_start(called.call))

    def _note_start(self, call: str, visit: Visit) -> None:
        self._starts[call] = _Start(visit.scope, next(self._orders))

    def _describe_start(self, call: str) -> dict[str, Any]:
        return asdict(self._starts[call]) if call in self._starts else {}

    def _add(self, kind: CallKind | Literal["profile"], asked: Any, outcome: dict[str, Any], **about: Any) -> None:
        call = {"kind": kind, "asked": asked, "outcome": outcome}
        call |= {key: value for key, value in about.items() if value is not None}
        self.calls.append(call)
        if self._file:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._file.open("a") as file:
                file.write(f"\n{json.dumps([self.started, call])}")

    def _take(self, kind: CallKind, asked: Any, visit: Visit, meant_for: str | None = None) -> dict[str, Any] | None:
        """Returns a call's recorded outcome. A call that is made more often than it was gets its last one again.

        Of several equal calls, it takes the first that the same visit made of the same model.
        """
        of_kind = {index: call for index, call in enumerate(self.calls) if call["kind"] == kind}
        same = [index for index, call in of_kind.items() if call["asked"] == asked]
        if not same and kind == "model":  # An app may make up ids for calls of its own, as a supervisor does.
            numbered = with_numbered_ids(asked)
            same = [index for index, call in of_kind.items() if _has_the_same_prompt(call["asked"], numbered)]
        if not same:
            return None

        def rank(index: int) -> tuple[bool, bool, int]:
            call = self.calls[index]
            return call.get("meant_for") != meant_for, call.get("scope") != visit.scope, call.get("order", 0)

        unused = [index for index in same if index not in self._used]
        chosen = min(unused, key=rank, default=same[-1])
        self._used.add(chosen)
        return dict(self.calls[chosen]["outcome"])

    def _describe_miss(self, visit: Visit, asked: dict[str, Any]) -> str:
        is_our_prompt = not visit.node.is_user_code and visit.node.spec.use != "prompt"
        advice = _UPGRADED if self.has_older_prompts and is_our_prompt else _AGAIN
        recorded = [_lines(call["asked"]) for call in self.calls if call["kind"] == "model"]
        if not recorded:
            return f'The recording has no model call for this case, and "{visit.path}" made one. {advice}'
        now = _lines(asked)
        nearest = max(recorded, key=lambda lines: len(set(lines) & set(now)) / len(set(lines) | set(now)))
        changed = [line for line in difflib.unified_diff(nearest, now, n=0) if line[:1] in "+-"][2:]
        shown = " ".join(f'{"Was" if line[0] == "-" else "Now"}: "{shorten(line[1:], 120)}".' for line in changed[:4])
        if advice == _UPGRADED:
            return f'The recording has no such prompt from "{visit.path}". {advice} {shown}'
        return f'The recording has no such prompt from "{visit.path}". {shown} {advice}'


def with_numbered_ids(asked: dict[str, Any]) -> dict[str, Any]:
    """Returns a model's question with each tool call's id replaced by its number in the conversation."""
    numbers: dict[str, int] = {}
    messages = []
    for message in asked["messages"]:
        message = dict(message)
        if message.get("tool_calls"):
            calls = message["tool_calls"]
            message["tool_calls"] = [call | {"id": numbers.setdefault(call["id"], len(numbers))} for call in calls]
        if "tool_call_id" in message:
            message["tool_call_id"] = numbers.get(message["tool_call_id"])
        messages.append(message)
    return asked | {"messages": messages}


def _has_the_same_prompt(recorded: dict[str, Any], numbered: dict[str, Any]) -> bool:
    return len(recorded["messages"]) == len(numbered["messages"]) and with_numbered_ids(recorded) == numbered


def _question_of(request: ToolRequest) -> dict[str, Any]:
    return {"tool": request.name, "arguments": request.arguments}


def _lines(asked: dict[str, Any]) -> list[str]:
    said = [line for message in asked["messages"] for line in as_text(message.get("content") or "").split("\n")]
    return [*said, *(f"{key}: {as_text(value)}" for key, value in asked.items() if key != "messages")]
