"""`assess`: runs assessors whose gates are open, and stores what they conclude."""

import math
import time
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema, model_validator

from cogloom.core.assessor import Assessor, Learned
from cogloom.core.events import Assessed
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Assessment, Item
from cogloom.core.limits import Positive, Seconds
from cogloom.core.node import Settings, node
from cogloom.core.state import State, Update
from cogloom.core.user_functions import call_with_state
from cogloom.nodes.memory.assessors.briefing import briefing
from cogloom.nodes.memory.assessors.corrections import MOST_CHECKS
from cogloom.nodes.memory.registry import assessor_named, usual_assessors
from cogloom.util.concurrency import in_parallel, invoke, time_limit
from cogloom.util.errors import CogloomError, StoreError, describe
from cogloom.util.frozen import Frozen, OneOrMore, parsed_by
from cogloom.util.templates import Text, is_true
from cogloom.util.values import to_json


class Gates(Frozen):
    """All that are given must be open."""

    every_messages: Positive | None = Field(None, description="New messages since its last success in the thread.")
    every_seconds: Annotated[float, Field(ge=0)] | None = Field(None, description="Time since that success.")
    always_run: bool | None = Field(None, description="Even if the agent has not replied.")
    when: Text | None = Field(None, description="A template over the state, such as {{ confidence < 0.5 }}.")


class Entry(Gates):
    use: Annotated[Assessor, parsed_by(assessor_named), WithJsonSchema({"type": "string"})]

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Entry) else {"use": value}


class Pace(Settings):
    checks = MOST_CHECKS

    conversation_length: Positive = Field(32, description="The most messages that an assessor reads at once.")
    timeout: Seconds = Field(600, description="For each assessor.")


class AssessSettings(Pace):
    assessors: Annotated[list[Entry], OneOrMore] = Field(
        default_factory=lambda: [Entry(use=assessor) for assessor in usual_assessors()]
    )


def most_calls(settings: AssessSettings) -> int | None:
    counts = [entry.use.model_calls for entry in settings.assessors]
    return None if None in counts else sum(count or 0 for count in counts)


@node(writes=["assessments"], model_calls=most_calls, traits=["assesses"])
async def assess(state: State, ctx: InnerContext, settings: AssessSettings) -> Update:
    if ctx.turn.is_hypothetical:
        ctx.note("A fork is not assessed, and adds nothing to memory.")
        return {}
    results = dict(state["assessments"])
    extra = {"assessments": results, "response_seconds": round(ctx.journal.budget.seconds, 3)}
    await invoke(ctx.turn.keep, state)
    attempts = [
        _Attempt(entry, settings, state, ctx.branch(f"a{number}"), extra)
        for number, entry in enumerate(settings.assessors, 1)
    ]
    are_due = await in_parallel(lambda attempt: attempt.run_guarded(attempt.is_due), attempts, len(attempts))
    for attempt, is_due in zip(attempts, are_due, strict=True):
        if not is_due:
            continue
        learned = await attempt.run_guarded(attempt.handle)
        if learned:
            results[attempt.entry.use.name] = learned.result
    return {"assessments": results}


@dataclass
class _Attempt:
    """One assessor's part in one visit."""

    entry: Entry
    settings: Pace
    state: State
    ctx: InnerContext
    extra: dict[str, Any]  # What the assessor sees beside the state.
    # These are set by `is_due`, for `handle`.
    last: Assessment | None = None  # Its last success in the thread.
    read: tuple[Item, ...] = ()
    is_behind: bool = False

    async def run_guarded(self, step: Callable[[], Any]) -> Any:
        """Returns the step's result, or None if it fails. A failure is recorded, and never fails the turn."""
        try:
            async with time_limit(self.settings.timeout):
                return await step()
        except Exception as error:
            reason = self.ctx.journal.secrets.scrub(to_json(describe(error)))
            self.ctx.journal.emit(Assessed(assessor=self.entry.use.name, error=reason))
            with suppress(StoreError):
                await invoke(self.ctx.turn.store_failure, self.entry.use.name, reason)
            return None

    async def is_due(self) -> bool:
        """Says whether every gate is open, and chooses the messages that the assessor is to read."""
        entry = self.entry
        assessor = entry.use
        turn = self.ctx.turn
        is_catching_up = turn.is_last and assessor.catches_up
        always_runs = assessor.always_run if entry.always_run is None else entry.always_run
        has_cause = always_runs or self.state.get("answer")
        if not (has_cause or assessor.catches_up):
            return False
        if self.ctx.is_catching_up and not assessor.catches_up:
            return False

        length = self.settings.conversation_length
        awaited = self._messages_to_wait_for()
        self.last, unread = await invoke(turn.unread, assessor.name, max(awaited, length + 1), assessor.catches_up)
        replies = [message.text for message in unread if message.role == "assistant"]
        if not (has_cause or is_catching_up or replies):  # What reads a backlog counts the replies in it.
            return False
        is_early = len(unread) < awaited or self._has_succeeded_lately()
        if is_early and not is_catching_up:
            return False
        if self.last and self.last.run_id == self.ctx.run_id and not unread:
            return False

        self.read = tuple(unread[:length] if assessor.catches_up else unread[-length:])
        self.is_behind = assessor.catches_up and len(unread) > length
        if entry.when:
            last_reply = replies[-1] if replies else ""
            if not is_true(entry.when.value({"answer": last_reply, **self.state})):
                return False
        return assessor.validate is None or bool(await self._call(assessor.validate))

    def _messages_to_wait_for(self) -> int:
        count = self.entry.every_messages or self.entry.use.every_messages
        if count:
            return count
        if self.entry.use.name == "reflection":
            return math.ceil(self.settings.conversation_length / 4) + 1
        return 0

    def _has_succeeded_lately(self) -> bool:
        if self.last is None:
            return False
        wait = self.entry.use.every_seconds if self.entry.every_seconds is None else self.entry.every_seconds
        return time.time() - self.last.time.timestamp() < (wait or 0)

    async def handle(self) -> Learned | None:
        """Runs the handler, and stores what it learned. Returns None if another run has read the messages first."""
        name = self.entry.use.name
        turn = self.ctx.turn
        returned = await self._call(self.entry.use.handler)
        if not isinstance(returned, Learned):
            returned = Learned(returned)
        result = self.ctx.journal.secrets.scrub(to_json(returned.result))
        learned = Learned(result, returned.items, returned.relationships)
        is_stored = await invoke(turn.store_success, name, self.last, list(self.read), learned)
        if not is_stored:
            return None
        items = [
            item.model_dump(mode="json", include={"id", "kind", "text"}) | {"supersedes": item.supersedes}
            for item in learned.items
        ]
        self.ctx.journal.emit(Assessed(assessor=name, result=result, learned=items, is_behind=self.is_behind))
        if learned.items:
            try:
                await invoke(turn.store.publish, turn.scope.partition)
            except CogloomError as error:
                self.ctx.note(f"What was learned is stored, and the next search will index it. {error}")
        return learned

    async def _call(self, function: Callable[..., Any]) -> Any:
        lines = [_as_line(message) for message in self.read]
        extra = self.extra | {"new_messages": lines, "briefing": briefing(self.entry.use, lines)}
        state = State(ChainMap(extra, self.state))  # type: ignore[arg-type]
        return await call_with_state(function, state, self.ctx)


def _as_line(message: Item) -> dict[str, Any]:
    fields = message.model_dump(mode="json", include={"id", "role", "text", "time", "user"})
    return {"name": message.speaker or message.role, **fields}
