"""Who talks to the graph in a case: a script of turns, or a model that plays a user with a goal."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise, takewhile
from operator import itemgetter
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from cogloom.core.approvals import Pending, ResumeInput, decisions_in
from cogloom.core.events import Event, RunFinished, RunResumed
from cogloom.core.inner_context import InnerContext
from cogloom.core.run import Run
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.engine.options import Options
from cogloom.evals.playing.budget import CallBudget
from cogloom.evals.playing.conversation import conversation_of, is_a_question
from cogloom.evals.scoring.observations import usage_of
from cogloom.evals.suites.scenarios import Scenario, Simulation, Turn
from cogloom.hooks.replay import Recording
from cogloom.nodes.prompt_settings import data_file
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.templates import Template
from cogloom.util.values import as_text

T = TypeVar("T", bound=BaseModel)


class ScriptedUser:
    """Says the turns of a script. With no answer there, it gives up on a question, and leaves an approval waiting."""

    def __init__(self, script: Sequence[Turn], *, decides_all: bool = False) -> None:
        """With `decides_all`, a turn is for all that waits, as a LangGraph app expects."""
        self._turns = list(script)
        self._decides_all = decides_all

    async def next_message(self, runs: Sequence[Run], *, is_recorded: bool = False) -> Turn | None:
        """Returns the user's next message, if there is one. With `is_recorded`, the record has its run already."""
        while self._turns:
            turn = self._turns.pop(0)
            if turn.input:  # Else it decides what was never asked. The path shows that.
                return turn
        return None

    async def next_decision(self, runs: Sequence[Run]) -> ResumeInput | None:
        """Returns the user's decision on what the latest run waits for, or None to leave it waiting."""
        return self._take_scripted_decision(runs[-1].pending)

    def skip_decisions(self, events: Sequence[Event]) -> None:
        """Takes from the script what a run has already been told."""
        for before, event in pairwise(events):
            if isinstance(before, RunFinished) and isinstance(event, RunResumed) and event.decisions:
                self._take_scripted_decision(before.pending)

    @property
    def observed(self) -> dict[str, Any]:
        """The fields of a Case that say what the user did."""
        return {}

    def _take_scripted_decision(self, waiting: Sequence[Pending]) -> ResumeInput | None:
        """Takes from the script a decision that fits what waits.

        A decision that names what it is for fits in any order. The others are taken as they come.
        """
        turns = list(takewhile(lambda turn: not turn.input, self._turns))
        addressed = [turn for turn in turns if turn.is_addressed]
        unaddressed = [turn for turn in turns if not turn.is_addressed]
        for turn in addressed:
            if decision := _decide_one(turn, waiting):
                self._turns.remove(turn)
                return decision
        if unaddressed:
            decide = _decide_all if self._decides_all else _decide_one
            if decision := decide(unaddressed[0], waiting):
                self._turns.remove(unaddressed[0])
                return decision
        if any(pending.kind == "question" for pending in waiting):
            return ResumeInput(give_up=True)
        return None


def _decide_one(turn: Turn, waiting: Sequence[Pending]) -> ResumeInput | None:
    """Returns a turn's decision on the first of the waiting things that it fits."""
    waiting = [pending for pending in waiting if turn.is_for(pending)]
    questions = [pending.id for pending in waiting if pending.kind == "question"]
    if turn.give_up and questions:
        return ResumeInput(give_up=questions[:1] if turn.is_addressed else True)

    answerable = questions + [pending.id for pending in waiting if _takes_scripted_answer(pending)]
    if turn.answer and answerable:
        return ResumeInput(answer={answerable[0]: turn.answer})

    held = [pending for pending in waiting if pending.kind in ("approval", "review") and _allows(pending, turn)]
    calls = [pending.id for pending in held if turn.approve in (True, False, pending.tool or pending.node)]
    if not calls:
        return None
    if turn.approve:
        return ResumeInput(approve=calls[:1])
    if turn.reject:
        reason = turn.reject if isinstance(turn.reject, str) else ""
        return ResumeInput(reject={calls[0]: reason})
    if turn.edit:
        return ResumeInput(edit={calls[0]: turn.edit})
    return None


def _allows(pending: Pending, turn: Turn) -> bool:
    """Tells whether what waits takes a turn's kind of decision. A LangGraph app may allow only some."""
    return any(getattr(turn, choice) for choice in pending.allowed)


def _takes_scripted_answer(pending: Pending) -> bool:
    return pending.kind in ("approval", "review") and "answer" in pending.allowed


def _decide_all(turn: Turn, waiting: Sequence[Pending]) -> ResumeInput | None:
    """Returns a turn's decision on all that waits. No script decides to repeat a call that may have taken effect."""
    if any(pending.kind == "unknown_outcome" for pending in waiting):
        return None
    ids = [pending.id for pending in waiting]
    if any(pending.choices and not _allows(pending, turn) for pending in waiting):
        return None
    if turn.edit:
        return ResumeInput(edit=dict.fromkeys(ids, turn.edit))
    if turn.answer and all(map(_takes_scripted_answer, waiting)):
        return ResumeInput(answer=dict.fromkeys(ids, turn.answer))
    approved = []
    if turn.approve:
        approved = [pending.id for pending in waiting if turn.approve in (True, pending.tool) or not pending.tool]
    others = [pending for pending in waiting if pending.id not in approved]
    if any("reject" not in pending.allowed for pending in others):
        return None
    return ResumeInput(approve=approved, reject=[pending.id for pending in others])


class UserTurn(BaseModel):
    done: bool = Field(description="Whether the conversation is over, so that there is nothing more to say.")
    message: str


class UserDecision(BaseModel):
    approve: bool
    reason: str = ""


@cache
def simulation_graph() -> OneNodeGraph:
    """Returns the graph in whose runs a simulated user's model is called."""
    return OneNodeGraph("simulated user")


class SimulatedUser(ScriptedUser):
    """A model that plays a user with a goal.

    It says the script's messages first. The script's decisions are kept for when something waits.
    """

    def __init__(self, script: Sequence[Turn], simulation: Simulation, options: Options, name: str) -> None:
        """`name` is the case's, and the user's own runs are named after it."""
        super().__init__([turn for turn in script if not turn.input])
        self._opening = [turn for turn in script if turn.input]
        self._simulation = simulation
        self._options = options
        self._name = name
        self._is_done = False
        self._turns_taken = 0
        self._user_runs: list[Run] = []
        record = options.case.batch or Record(open_database())
        while record.has(self._next_run_id):  # From before the case was cut short.
            self._user_runs.append(Run.of(record.events(self._next_run_id)))

    @property
    def _next_run_id(self) -> str:
        return f"{self._name}-user-{len(self._user_runs) + 1}"

    async def next_message(self, runs: Sequence[Run], *, is_recorded: bool = False) -> Turn | None:
        if self._opening:
            self._turns_taken += 1
            return self._opening.pop(0)
        if is_recorded:
            self._turns_taken += 1
            return Turn(input="(As recorded.)")
        if self._is_done or (runs and runs[-1].status in ("waiting", "limit")):
            return None
        text = await self._write_message(runs)
        return Turn(input=text) if text else None

    async def next_decision(self, runs: Sequence[Run]) -> ResumeInput | None:
        waiting = runs[-1].pending
        if decision := self._take_scripted_decision(waiting):
            return decision
        questions = [pending for pending in waiting if is_a_question(pending)]
        if questions:
            return await self._answer_question(runs, questions[0])
        approvals = [pending for pending in waiting if pending.by == "user"]  # The user is no operator.
        if approvals and self._take_a_turn():
            return await self._decide_approval(runs, approvals[0])
        return None

    @property
    def observed(self) -> dict[str, Any]:
        turns = min(self._turns_taken, self._simulation.max_turns)
        is_cut_off = not self._is_done and self._turns_taken > turns
        return {"simulation": {"turns": turns, "cut_off": is_cut_off, "usage": usage_of(self._user_runs)}}

    def _take_scripted_decision(self, waiting: Sequence[Pending]) -> ResumeInput | None:
        for at, turn in enumerate(self._turns):
            decidable = [pending for pending in waiting if turn.answer or not is_a_question(pending)]
            if decision := _decide_one(turn, decidable):
                del self._turns[at]
                return decision
        return None

    def _take_a_turn(self) -> bool:
        """Counts a turn, and tells whether it is within the limit."""
        self._turns_taken += 1
        return self._turns_taken <= self._simulation.max_turns

    async def _answer_question(self, runs: Sequence[Run], pending: Pending) -> ResumeInput | None:
        question = pending.full_question
        while text := await self._write_message(runs, question):
            answer = ResumeInput(answer={pending.id: text})
            try:
                decisions_in(answer, [pending], {}, {pending.id: pending}, "operator")
            except InputError as error:  # It is told, as a person would be, and uses up a turn to correct it.
                question = f"{pending.full_question}\n{error}"
            else:
                return answer
        if pending.kind == "question":
            return ResumeInput(give_up=True)
        return None

    async def _decide_approval(self, runs: Sequence[Run], pending: Pending) -> ResumeInput:
        reply = await self._ask_model(UserDecision, runs, f"{pending.question}\n({data_file('user')['decide']})")
        if reply.approve:
            return ResumeInput(approve=[pending.id])
        return ResumeInput(reject={pending.id: reply.reason})

    async def _write_message(self, runs: Sequence[Run], question: str = "") -> str | None:
        """Returns what the user says next, or None if it is done or has no turn left."""
        reply = await self._ask_model(UserTurn, runs, question)
        text = reply.message.strip()
        # It may well say that it is done as it answers a question, or as it states its goal.
        self._is_done = not text or (reply.done and bool(runs) and not question)
        if self._is_done and not runs:
            raise CogloomError("The simulated user said nothing. Give it a goal that it has to ask for.")
        if self._is_done or not self._take_a_turn():
            return None
        return text

    async def _ask_model(self, schema: type[T], runs: Sequence[Run], question: str) -> T:
        messages = _messages_for_user(runs, question)
        system = Template(data_file("user")["system"]).render(dict(self._simulation))

        async def ask(ctx: InnerContext) -> T:
            reply: T = await ctx.model(messages, schema=schema, system=system)
            return reply

        options = replace(self._options, run_id=self._next_run_id)
        try:
            return await simulation_graph().run(self._simulation.goal, ask, options, self._user_runs)
        except OneNodeFailed as error:
            raise CogloomError(f"The simulated user failed. {error}") from None


def _messages_for_user(runs: Sequence[Run], question: str) -> list[dict[str, Any]]:
    """Returns the conversation as the simulated user's model sees it.

    The roles are swapped, since a model that only reads a transcript drifts into playing the assistant.
    """
    entries = [{"role": "assistant", "content": data_file("user")["greeting"]}, *conversation_of(runs)]
    if question:
        entries.append({"role": "assistant", "content": question})
    spoken = [entry for entry in entries if entry["role"] in ("user", "assistant")]
    messages = []
    for role, group in groupby(spoken, itemgetter("role")):
        text = "\n".join(entry["content"] for entry in group)
        if role == "user":
            messages.append({"role": "assistant", "content": as_text({"done": False, "message": text})})
        else:
            messages.append({"role": "user", "content": text})
    if messages[-1]["role"] == "assistant":
        messages.append({"role": "user", "content": "(No reply.)"})
    return messages


def user_for(scenario: Scenario, options: Options, model: Any, name: str, *, decides_all: bool) -> ScriptedUser:
    """Returns the user of the case `name`. A simulated one shares the case's recording and budget, and no tool."""
    if not scenario.simulate:
        return ScriptedUser(scenario.script, decides_all=decides_all)
    hooks = tuple(hook for hook in options.hooks if isinstance(hook, Recording | CallBudget))
    user_options = replace(options, model=model, tool_context=None, hooks=hooks)
    user_options = user_options.with_host(listener=None).with_case(fixture=None)
    return SimulatedUser(scenario.script, scenario.simulate, user_options, name)
