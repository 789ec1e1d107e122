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
from cogloom.nodes.memory.assessors.briefing import briefing
from cogloom.nodes.memory.assessors.corrections import MOST_CHECKS
from cogloom.nodes.memory.registry import assessor_named, usual_assessors
from cogloom.util.concurrency import in_parallel, invoke, time_limit
from cogloom.util.errors import CogloomError, StoreError, describe
from cogloom.util.frozen import Frozen, OneOrMore, parsed_by
from cogloom.util.signatures import leading_arguments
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
    results, seconds = dict(state["assessments"]), round(ctx.journal.budget.seconds, 3)
    await invoke(ctx.turn.keep, state)
    attempts = [
        _Attempt(
            entry, settings, state, ctx.branch(f"a{number}"), {"assessments": results, "response_seconds": seconds}
        )
        for number, entry in enumerate(settings.assessors, 1)
    ]
    are_due = await in_parallel(lambda attempt: attempt.guarded(attempt.is_due), attempts, len(attempts))
    for attempt, is_due in zip(attempts, are_due, strict=True):
        if is_due and (learned := await attempt.guarded(attempt.handle)):
            results[attempt.entry.use.name] = learned.result
    return {"assessments": results}


@dataclass
class _Attempt:
    entry: Entry
    settings: Pace
    state: State
    ctx: InnerContext
    extra: dict[str, Any]
    last: Assessment | None = None
    read: tuple[Item, ...] = ()
    is_behind: bool = False

    async def guarded(self, step: Callable[[], Any]) -> Any:
        """An assessor that fails is recorded, and never fails the turn."""
        try:
            async with time_limit(self.settings.timeout):
                return await step()
        except Exception as error:
            reason = self.ctx.journal.secrets.scrub(to_json(describe(error)))
            self.ctx.journal.emit(Assessed(assessor=self.entry.use.name, error=reason))
            with suppress(StoreError):
                await invoke(self.ctx.turn.fail, self.entry.use.name, reason)
            return None

    async def is_due(self) -> bool:
        entry, assessor, turn = self.entry, self.entry.use, self.ctx.turn
        is_catching_up = turn.is_last and assessor.catches_up
        has_cause = (assessor.always_run if entry.always_run is None else entry.always_run) or self.state.get("answer")
        if not (has_cause or assessor.catches_up):
            return False
        if self.ctx.is_catching_up and not assessor.catches_up:
            return False
        length = self.settings.conversation_length
        count = entry.every_messages or assessor.every_messages or 0
        count = count or (math.ceil(length / 4) + 1 if assessor.name == "reflection" else 0)
        self.last, unread = await invoke(turn.unread, assessor.name, max(count, length + 1), assessor.catches_up)
        replies = [said.text for said in unread if said.role == "assistant"]
        if not (has_cause or is_catching_up or replies):  # What reads a backlog counts the replies in it.
            return False
        wait = assessor.every_seconds if entry.every_seconds is None else entry.every_seconds
        is_early = len(unread) < count or (self.last and time.time() - self.last.time.timestamp() < (wait or 0))
        if (is_early and not is_catching_up) or (self.last and self.last.run_id == self.ctx.run_id and not unread):
            return False
        self.read = tuple(unread[:length] if assessor.catches_up else unread[-length:])
        self.is_behind = assessor.catches_up and len(unread) > length
        state = {"answer": "".join(replies[-1:]), **self.state} if entry.when else {}
        if entry.when and not is_true(entry.when.value(state)):
            return False
        return assessor.validate is None or bool(await self._call(assessor.validate))

    async def handle(self) -> Learned | None:
        name, turn = self.entry.use.name, self.ctx.turn
        made = await self._call(self.entry.use.handler)
        made = made if isinstance(made, Learned) else Learned(made)
        learned = Learned(self.ctx.journal.secrets.scrub(to_json(made.result)), made.items, made.relationships)
        if not await invoke(turn.conclude, name, self.last, list(self.read), learned):
            return None
        kept = [item.model_dump(mode="json", include={"id", "kind", "text"}) for item in learned.items]
        told = [each | {"supersedes": item.supersedes} for each, item in zip(kept, learned.items, strict=True)]
        self.ctx.journal.emit(Assessed(assessor=name, result=learned.result, learned=told, is_behind=self.is_behind))
        if learned.items:
            try:
                await invoke(turn.store.publish, turn.scope.partition)
            except CogloomError as error:
                self.ctx.note(f"What was learned is stored, and the next search will index it. {error}")
        return learned

    async def _call(self, function: Callable[..., Any]) -> Any:
        lines = [
            {
                "name": said.speaker or said.role,
                **said.model_dump(mode="json", include={"id", "role", "text", "time", "user"}),
            }
            for said in self.read
        ]
        extra = self.extra | {"new_messages": lines, "briefing": briefing(self.entry.use, lines)}
        seen = State(ChainMap(extra, self.state))  # type: ignore[arg-type]
        return await invoke(function, *(seen, self.ctx)[: leading_arguments(function)])
