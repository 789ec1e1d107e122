"""Who talks to the graph in a case: a script of turns, or a model that plays a user with a goal."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise, takewhile
from operator import itemgetter
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from cogloom.core.approvals import Pending, ResumeInput, decisions_in
from cogloom.core.attachments import Part, label_parts, with_parts
from cogloom.core.events import Event, RunFinished, RunResumed
from cogloom.core.inner_context import InnerContext
from cogloom.core.run import Run
from cogloom.engine.one_node import OneNodeFailed, OneNodeGraph
from cogloom.engine.options import Options
from cogloom.evals.playing.conversation import conversation_of, is_a_question
from cogloom.evals.playing.search_budget import SearchBudget
from cogloom.evals.scoring.observations import usage_of
from cogloom.evals.suites.scenarios import Scenario, Simulation, Turn
from cogloom.hooks.recording import Recording
from cogloom.nodes.prompt_settings import data_file
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.templates import Template
from cogloom.util.values import as_text

T = TypeVar("T", bound=BaseModel)
AS_RECORDED = Turn(input="(As recorded.)")  # Stands for the words of a simulated user that a run already holds.
# The tag of the run that replies to a user's parting words. It is in the record, so a resume and a fork know it too.
PARTING = {"simulated_user": "left"}


def has_parted_in(runs: Sequence[Run]) -> bool:
    """Tells whether the latest run is the reply to words that a simulated user said as it left."""
    return bool(runs) and PARTING.items() <= runs[-1].tags.items()


class ScriptedUser:
    """A user who follows a script. Each of its turns is a message, or a decision on something that a run waits for.

    Where the script has no decision that fits, the user gives up on a question, and leaves an approval waiting.
    """

    def __init__(self, script: Sequence[Turn], *, decides_all: bool = False) -> None:
        """Takes the script. With `decides_all`, one decision is for all that waits, as a LangGraph app expects."""
        self._turns = list(script)
        self._decides_all = decides_all

    async def next_message(self, runs: Sequence[Run], *, is_recorded: bool = False) -> Turn | None:
        """Returns the user's next message, if there is one. With `is_recorded`, the record has its run already."""
        while self._turns:
            turn = self._turns.pop(0)
            if turn.input:
                return turn
            # This turn is a decision on something that the run never asked, so it is dropped.
        return None

    async def next_decision(self, runs: Sequence[Run]) -> ResumeInput | None:
        """Returns the user's decision on what the latest run waits for, or None to leave it waiting."""
        return self._take_scripted_decision(runs[-1].pending)

    def skip_decisions(self, events: Sequence[Event]) -> None:
        """Removes from the script the decisions that a recorded run has had, so that they are not given twice."""
        for pause, resumption in pairwise(events):
            if isinstance(pause, RunFinished) and isinstance(resumption, RunResumed) and resumption.decisions:
                self._take_scripted_decision(pause.pending)

    @property
    def is_leaving(self) -> bool:
        """Whether the message that the user has just given is its parting words."""
        return False

    @property
    def observed(self) -> dict[str, Any]:
        """The fields of a Case that say what the user did."""
        return {}

    def _take_scripted_decision(self, waiting: Sequence[Pending]) -> ResumeInput | None:
        """Removes from the script a decision that fits what the run waits for, and returns it.

        Only the decisions before the script's next message are for this run. One that is addressed to a call or a node
        may be used out of order. Of the others, only the first may be used.
        """
        turns_for_this_run = list(takewhile(lambda turn: not turn.input, self._turns))
        addressed = [turn for turn in turns_for_this_run if turn.is_addressed]
        unaddressed = [turn for turn in turns_for_this_run if not turn.is_addressed]
        for turn in addressed:
            decision = _decide_one(turn, waiting)
            if decision:
                self._turns.remove(turn)
                return decision
        if unaddressed:
            turn = unaddressed[0]
            decision = _decide_all(turn, waiting) if self._decides_all else _decide_one(turn, waiting)
            if decision:
                self._turns.remove(turn)
                return decision
        if any(pending.kind == "question" for pending in waiting):  # The run can go on without an answer.
            return ResumeInput(give_up=True)
        return None


def _decide_one(turn: Turn, waiting: Sequence[Pending]) -> ResumeInput | None:
    """Applies a script's decision to the first waiting question, review or approval that it fits.

    Returns None if it fits none of them.
    """
    candidates = [pending for pending in waiting if turn.is_for(pending)]
    question_ids = [pending.id for pending in candidates if pending.kind == "question"]

    if turn.give_up and question_ids:
        if turn.is_addressed:
            return ResumeInput(give_up=[question_ids[0]])
        return ResumeInput(give_up=True)  # On every question that waits.

    answerable_ids = question_ids + [pending.id for pending in candidates if _takes_scripted_answer(pending)]
    if turn.answer and answerable_ids:
        return ResumeInput(answer={answerable_ids[0]: turn.answer})

    approvals_and_reviews = [pending for pending in candidates if pending.kind in ("approval", "review")]
    approvable = [pending for pending in approvals_and_reviews if _allows(pending, turn)]
    if isinstance(turn.approve, str):  # It names the only tool or node that it approves.
        approvable = [pending for pending in approvable if turn.approve == (pending.tool or pending.node)]
    if not approvable:
        return None
    first_id = approvable[0].id
    if turn.approve:
        return ResumeInput(approve=[first_id])
    if turn.reject:
        reason = turn.reject if isinstance(turn.reject, str) else ""
        return ResumeInput(reject={first_id: reason})
    if turn.edit:
        return ResumeInput(edit={first_id: turn.edit})
    return None


def _allows(pending: Pending, turn: Turn) -> bool:
    """Tells whether what waits takes a turn's kind of decision. A LangGraph app may allow only some."""
    return any(getattr(turn, choice) for choice in pending.allowed)


def _takes_scripted_answer(pending: Pending) -> bool:
    """Tells whether an approval or a review may be answered with words."""
    return pending.kind in ("approval", "review") and "answer" in pending.allowed


def _decide_all(turn: Turn, waiting: Sequence[Pending]) -> ResumeInput | None:
    """Applies a script's decision to all that waits. What it does not edit, answer or approve is rejected.

    Returns None if a call waits that may have taken effect already, since only a real person may have it repeated.
    It also does so if something that waits does not allow the decision that it would get.
    """
    if any(pending.kind == "unknown_outcome" for pending in waiting):
        return None
    ids = [pending.id for pending in waiting]
    if any(pending.choices and not _allows(pending, turn) for pending in waiting):
        return None
    if turn.edit:
        return ResumeInput(edit=dict.fromkeys(ids, turn.edit))
    if turn.answer and all(map(_takes_scripted_answer, waiting)):
        return ResumeInput(answer=dict.fromkeys(ids, turn.answer))
    approved_ids = [pending.id for pending in waiting if _approves(turn, pending)]
    to_reject = [pending for pending in waiting if pending.id not in approved_ids]
    if any("reject" not in pending.allowed for pending in to_reject):
        return None
    return ResumeInput(approve=approved_ids, reject=[pending.id for pending in to_reject])


def _approves(turn: Turn, pending: Pending) -> bool:
    """Tells whether a turn approves something. One that names a tool approves no other tool's call."""
    if isinstance(turn.approve, str) and pending.tool:
        return turn.approve == pending.tool
    return bool(turn.approve)


# The replies of a simulated user's model. A docstring would become part of the schema that the model is sent.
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
        """Takes the scenario's script and goal. Each call to the user's model is a run, which is named after `name`."""
        super().__init__([turn for turn in script if not turn.input])
        self._opening = [turn for turn in script if turn.input]
        self._simulation = simulation
        self._options = options
        self._name = name
        self._is_done = False  # Whether its model has said that the conversation is over.
        self._turns_taken = 0
        self._user_runs: list[Run] = []
        record = options.case.batch or Record(open_database())
        while record.has(self._next_run_id):  # Runs from before the case was cut short still count in its usage.
            self._user_runs.append(Run.of(record.events(self._next_run_id)))

    @property
    def _next_run_id(self) -> str:
        return f"{self._name}-user-{len(self._user_runs) + 1}"

    async def next_message(self, runs: Sequence[Run], *, is_recorded: bool = False) -> Turn | None:
        """Returns the script's next message, or after those one that the model writes. None ends the conversation."""
        if self._opening:
            self._turns_taken += 1
            return self._opening.pop(0)
        if is_recorded:  # The record has this turn's run, so the words are not used, and the model is not asked.
            self._turns_taken += 1
            return AS_RECORDED
        is_graph_stuck = bool(runs) and runs[-1].status in ("waiting", "limit")
        has_left = has_parted_in(runs)  # Though it may have answered a question since.
        if self._is_done or has_left or is_graph_stuck:
            return None
        text = await self._write_message(runs)
        return Turn(input=text) if text else None

    async def next_decision(self, runs: Sequence[Run]) -> ResumeInput | None:
        """Returns a scripted decision if one fits, and else has the model answer a question or decide an approval.

        Returns None, which leaves the run waiting, if only an operator may decide or the user has no turn left.
        """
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
    def is_leaving(self) -> bool:
        return self._is_done

    @property
    def observed(self) -> dict[str, Any]:
        """The `simulation` field of a Case: the user's turns and usage, and whether `max_turns` cut the user off."""
        max_turns = self._simulation.max_turns
        wanted_more_turns = self._turns_taken > max_turns  # The count includes a turn that was refused.
        simulation = {
            "turns": min(self._turns_taken, max_turns),
            "cut_off": wanted_more_turns and not self._is_done,
            "usage": usage_of(self._user_runs),
        }
        unseen = [warning for run in self._user_runs for warning in run.unresolved]
        if unseen:  # Its model was not shown some image or file.
            simulation["unresolved"] = list(dict.fromkeys(unseen))
        return {"simulation": simulation}

    def _take_scripted_decision(self, waiting: Sequence[Pending]) -> ResumeInput | None:
        """Removes from the script the first decision that fits what the run waits for, and returns it.

        Any decision may be used, since nobody knows beforehand where a simulated conversation will go.
        """
        not_questions = [pending for pending in waiting if not is_a_question(pending)]
        for position, turn in enumerate(self._turns):
            decidable = waiting if turn.answer else not_questions  # Without a scripted answer, the model gives one.
            decision = _decide_one(turn, decidable)
            if decision:
                del self._turns[position]
                return decision
        return None

    def _take_a_turn(self) -> bool:
        """Counts a turn, and tells whether it is within the limit."""
        self._turns_taken += 1
        return self._turns_taken <= self._simulation.max_turns

    async def _answer_question(self, runs: Sequence[Run], pending: Pending) -> ResumeInput | None:
        """Has the model answer a question, and asks again while the answer is one that the run would refuse.

        With no answer, the user gives up on the question. A LangGraph app's interrupt cannot be given up on, so that is
        left waiting.
        """
        question = pending.full_question
        while True:
            text = await self._write_message(runs, question)
            if not text:
                break
            answer = ResumeInput(answer={pending.id: text})
            try:
                decisions_in(answer, [pending], {}, {pending.id: pending}, "operator")  # Called only for its check.
            except InputError as error:  # The user is told, as a person would be, and uses up a turn to correct it.
                question = f"{pending.full_question}\n{error}"
            else:
                return answer
        if pending.kind == "question":
            return ResumeInput(give_up=True)
        return None

    async def _decide_approval(self, runs: Sequence[Run], pending: Pending) -> ResumeInput:
        """Has the model approve or reject a call that needs the user's consent."""
        reply = await self._ask_model(UserDecision, runs, f"{pending.question}\n({data_file('user')['decide']})")
        if reply.approve:
            return ResumeInput(approve=[pending.id])
        return ResumeInput(reject={pending.id: reply.reason})

    async def _write_message(self, runs: Sequence[Run], question: str = "") -> str | None:
        """Has the model write the user's next message, or its answer to `question`.

        Returns None if the user is done or has no turn left. Raises CogloomError if it does not even open the case.
        """
        reply = await self._ask_model(UserTurn, runs, question)
        text = reply.message.strip()
        is_opening = not runs
        # Models often say "done" while they state their goal or answer a question, so it is not believed then.
        may_end_here = not is_opening and not question
        self._is_done = not text or (reply.done and may_end_here)
        if self._is_done and is_opening:
            raise CogloomError("The simulated user said nothing. Give it a goal that it has to ask for.")
        if self._is_done and not text:
            return None
        if not self._take_a_turn():
            self._is_done = False  # It was cut off with something left to say.
            return None
        return text

    async def _ask_model(self, schema: type[T], runs: Sequence[Run], question: str) -> T:
        """Shows the user's model the conversation and any `question`, and returns its reply as a `schema`.

        The call is made in a run of its own, so that it is retried, recorded and replayed as any other.
        """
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
    unshown: list[Part] = []
    for role, group in groupby(spoken, itemgetter("role")):
        said = list(group)
        text = "\n".join(entry["content"] for entry in said)
        attachments = label_parts(part for entry in said for part in entry.get("attachments", ()))
        if role == "user":  # The model's own earlier words, in the JSON form that it must reply in.
            message = {"role": "assistant", "content": as_text({"done": False, "message": text})}
            unshown = attachments  # A model's own message can hold no image, so they come with the next.
        else:
            message = with_parts({"role": "user", "content": text}, [*unshown, *attachments])
        messages.append(message)
    if messages[-1]["role"] == "assistant":  # The graph did not reply, and a model needs a message to answer.
        messages.append(with_parts({"role": "user", "content": "(No reply.)"}, unshown))
    return messages


def user_for(scenario: Scenario, options: Options, model: Any, name: str, *, decides_all: bool) -> ScriptedUser:
    """Returns the scripted or simulated user of the case `name`.

    A simulated user's runs share the case's recording and budget. They do not get its other hooks, its tool context,
    its listener or its fixture.
    """
    if not scenario.simulate:
        return ScriptedUser(scenario.script, decides_all=decides_all)
    hooks = tuple(hook for hook in options.hooks if isinstance(hook, Recording | SearchBudget))
    user_options = replace(options, model=model, app_model=None, tool_context=None, hooks=hooks)
    user_options = user_options.with_host(listener=None).with_case(fixture=None)
    return SimulatedUser(scenario.script, scenario.simulate, user_options, name)
