"""Who talks to the graph in a case: a script of turns, or a model that plays a user with a goal."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise, takewhile
from operator import itemgetter
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from cogloom.core.approvals import Pending, ResumeInput
from cogloom.core.events import Event, RunFinished, RunResumed
from cogloom.core.inner_context import InnerContext
from cogloom.core.run import Run
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.engine.options import Options
from cogloom.evals.playing.conversation import conversation_of, is_a_question
from cogloom.evals.scoring.observations import usage_of
from cogloom.evals.suites.scenarios import Simulation, Turn
from cogloom.nodes.prompt_settings import data_file
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.util.errors import CogloomError
from cogloom.util.templates import Template
from cogloom.util.values import as_text

T = TypeVar("T", bound=BaseModel)


class ScriptedUser:
    """With no answer in its script, it gives up on a question, and leaves an approval waiting."""

    def __init__(self, script: Sequence[Turn], *, decides_all: bool = False) -> None:
        """With `decides_all`, a turn is for all that waits, as a LangGraph app expects."""
        self._turns, self._decides_all = list(script), decides_all

    async def message(self, runs: Sequence[Run], *, was_said: bool = False) -> Turn | None:
        """With `was_said`, the record has its run already."""
        while self._turns:
            if (turn := self._turns.pop(0)).input:  # Else it decides what was never asked. The path shows that.
                return turn
        return None

    async def decision(self, runs: Sequence[Run]) -> ResumeInput | None:
        return self.scripted(runs[-1].pending)

    def scripted(self, waiting: Sequence[Pending]) -> ResumeInput | None:
        """A decision that names what it is for fits in any order. The others are taken as they come."""
        decisions = list(takewhile(lambda turn: not turn.input, self._turns))
        for turn in (turn for turn in decisions if turn.is_addressed):
            if said := _for_one(turn, waiting):
                self._turns.remove(turn)
                return said
        first = next((turn for turn in decisions if not turn.is_addressed), None)
        if first:
            said = _for_all(first, waiting) if self._decides_all else _for_one(first, waiting)
            if said:
                self._turns.remove(first)
                return said
        return ResumeInput(give_up=True) if any(each.kind == "question" for each in waiting) else None

    def skip_decisions(self, events: Sequence[Event]) -> None:
        """Takes from the script what a run has already been told."""
        for before, event in pairwise(events):
            if isinstance(before, RunFinished) and isinstance(event, RunResumed) and event.decisions:
                self.scripted(before.pending)

    @property
    def observed(self) -> dict[str, Any]:
        """Fields of the Case."""
        return {}


def _for_one(turn: Turn, waiting: Sequence[Pending]) -> ResumeInput | None:
    waiting = [each for each in waiting if turn.is_for(each)]
    questions = [each.id for each in waiting if each.kind == "question"]
    if turn.give_up and questions:
        return ResumeInput(give_up=questions[:1] if turn.is_addressed else True)
    held = [each for each in waiting if each.kind in ("approval", "review")]
    calls = [each.id for each in held if turn.approve in (True, False, each.tool or each.node)]
    asking = [each.id for kind in ("question", "review") for each in waiting if each.kind == kind]
    if turn.answer and asking:
        return ResumeInput(answer={asking[0]: turn.answer})
    if calls and turn.approve:
        return ResumeInput(approve=calls[:1])
    if calls and turn.reject:
        return ResumeInput(reject={calls[0]: turn.reject if isinstance(turn.reject, str) else ""})
    return ResumeInput(edit={calls[0]: turn.edit}) if calls and turn.edit else None


def _for_all(turn: Turn, waiting: Sequence[Pending]) -> ResumeInput | None:
    """No script decides whether to repeat a call that may have taken effect."""
    if any(each.kind == "unknown_outcome" for each in waiting):
        return None
    ids = [each.id for each in waiting]
    if turn.edit:
        return ResumeInput(edit=dict.fromkeys(ids, turn.edit))
    if turn.answer and all(each.kind == "review" for each in waiting):
        return ResumeInput(answer=dict.fromkeys(ids, turn.answer))
    approved = [each.id for each in waiting if turn.approve and (turn.approve in (True, each.tool) or not each.tool)]
    return ResumeInput(approve=approved, reject=[name for name in ids if name not in approved])


class UserTurn(BaseModel):
    done: bool = Field(description="Whether the conversation is over, so that there is nothing more to say.")
    message: str


class UserDecision(BaseModel):
    approve: bool
    reason: str = ""


@cache
def graph() -> OneNodeGraph:
    return OneNodeGraph("simulated user")


class SimulatedUser(ScriptedUser):
    """It says the script's messages first. The script's decisions are kept for when something waits."""

    def __init__(self, script: Sequence[Turn], simulation: Simulation, options: Options, name: str) -> None:
        super().__init__([turn for turn in script if not turn.input])
        self._opening = [turn for turn in script if turn.input]
        self._simulation, self._options, self._name = simulation, options, name
        self._is_done, self._turns_taken, self._own = False, 0, list[Run]()
        record = options.case.batch or Record(open_database())
        while record.has(self._next_id):  # From before the case was cut short.
            self._own.append(Run.of(record.events(self._next_id)))

    @property
    def _next_id(self) -> str:
        return f"{self._name}-user-{len(self._own) + 1}"

    async def message(self, runs: Sequence[Run], *, was_said: bool = False) -> Turn | None:
        if self._opening or was_said:
            self._turns_taken += 1
            return self._opening.pop(0) if self._opening else Turn(input="(As recorded.)")
        if self._is_done or (runs and runs[-1].status in ("waiting", "limit")):
            return None
        return Turn(input=text) if (text := await self._next(runs)) else None

    async def decision(self, runs: Sequence[Run]) -> ResumeInput | None:
        if said := self.scripted(waiting := runs[-1].pending):
            return said
        if pending := next(filter(is_a_question, waiting), None):
            text = await self._next(runs, pending.question)
            gives_up = ResumeInput(give_up=True) if pending.kind == "question" else None
            return ResumeInput(answer={pending.id: text}) if text else gives_up
        # The user is no operator.
        if (pending := next((each for each in waiting if each.by == "user"), None)) and self._has_a_turn():
            made = await self._asked(UserDecision, runs, f"{pending.question}\n({data_file('user')['decide']})")
            return ResumeInput(approve=[pending.id]) if made.approve else ResumeInput(reject={pending.id: made.reason})
        return None

    def scripted(self, waiting: Sequence[Pending]) -> ResumeInput | None:
        for at, turn in enumerate(self._turns):
            if said := _for_one(turn, [each for each in waiting if turn.answer or not is_a_question(each)]):
                del self._turns[at]
                return said
        return None

    @property
    def observed(self) -> dict[str, Any]:
        turns = min(self._turns_taken, self._simulation.max_turns)
        is_cut_off = not self._is_done and self._turns_taken > turns
        return {"simulation": {"turns": turns, "cut_off": is_cut_off, "usage": usage_of(self._own)}}

    def _has_a_turn(self) -> bool:
        self._turns_taken += 1
        return self._turns_taken <= self._simulation.max_turns

    async def _next(self, runs: Sequence[Run], question: str = "") -> str | None:
        made = await self._asked(UserTurn, runs, question)
        # It may well say that it is done as it answers a question, or as it states its goal.
        self._is_done = not made.message.strip() or (made.done and bool(runs) and not question)
        if self._is_done and not runs:
            raise CogloomError("The simulated user said nothing. Give it a goal that it has to ask for.")
        return made.message.strip() if not self._is_done and self._has_a_turn() else None

    async def _asked(self, schema: type[T], runs: Sequence[Run], question: str) -> T:
        """The roles are swapped, since a model that only reads a transcript drifts into playing the assistant."""
        words = data_file("user")
        said = [{"role": "assistant", "content": words["greeting"]}, *conversation_of(runs)]
        said += [{"role": "assistant", "content": question}] if question else []
        messages = []
        for role, group in groupby(
            (each for each in said if each["role"] in ("user", "assistant")), itemgetter("role")
        ):
            text = "\n".join(each["content"] for each in group)
            own = {"role": "assistant", "content": as_text({"done": False, "message": text})}
            messages.append(own if role == "user" else {"role": "user", "content": text})
        if messages[-1]["role"] == "assistant":
            messages.append({"role": "user", "content": "(No reply.)"})
        system = Template(words["system"]).render(dict(self._simulation))

        async def work(ctx: InnerContext) -> T:
            made: T = await ctx.model(messages, schema=schema, system=system)
            return made

        try:
            return await graph().run(
                self._simulation.goal, work, replace(self._options, run_id=self._next_id), self._own
            )
        except OneNodeFailed as error:
            raise CogloomError(f"The simulated user failed. {error}") from None
