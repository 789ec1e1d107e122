"""`Stretch`: an executor's work on one step, or on the conversation, across the stops that verdicts make."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from cogloom.core.context import Context
from cogloom.core.inner_context import InnerContext, journal_of
from cogloom.core.messages import Message, Reply, ToolCall
from cogloom.core.profiles import PROFILES
from cogloom.core.state import Update
from cogloom.core.tool_result import SHOWN, ToolResult
from cogloom.core.transcript import Called, Entry, Item, ProposedCall, Remark, Returned, Round, Transcript
from cogloom.core.workspace import Finding, Step
from cogloom.loop.evidence import finding_of
from cogloom.loop.repeats import pause_before
from cogloom.loop.view import View, messages_of, without_label
from cogloom.util.concurrency import in_parallel
from cogloom.util.errors import Waiting
from cogloom.util.values import digest

RunCall = Callable[[ToolCall, str | None], Awaitable[ToolResult]]  # It is given a call, and any doubt about it.
_PARALLEL_CALLS = 8
_CUT_OFF = "The work was cut off, and this call may or may not have taken effect."
_NOBODY = "The user cannot answer just now. Do what is safe without the answer, and then end with the question."


class Stretch:
    """An executor's work on one step or, without a step, on the conversation. It may take several visits.

    A visit ends when an action has to be judged, and the next one builds the stretch again from the transcript. Await
    `carry_on`, then `call` with each reply that asks for tools, and return `stop()` or `finish(text)` as the update.
    A round is the calls of one reply. `characters` is how much of each result a model sees.
    """

    def __init__(
        self,
        state: Mapping[str, Any],
        ctx: Context,
        step: Step | None = None,
        *,
        characters: int = SHOWN,
        view: View | None = None,
    ) -> None:
        self.ctx = ctx
        self.view = view or View(state, ctx)
        self.work = self.view.work
        self.step = step
        self.characters = characters
        self.polls = False  # Whether it pauses before it repeats a call that only reads.
        self.run_call: RunCall = self._run_call
        self._step_id = step.id if step else ""
        self._before, from_earlier_visits = _split_transcript(self.work.transcript.joined(), self._step_id)
        self._own = Transcript.continuing(from_earlier_visits)
        self._added: list[Entry] = []  # By this visit.
        self._rounds_begun = 0  # By this visit.
        cast(InnerContext, ctx).keep_if_it_fails(self._step_id, self._added)
        if step and not from_earlier_visits:
            self.say("step", step.goal, beside=[each.id for each in self.work.ready if each.id != step.id])

    @cached_property
    def earlier_messages(self) -> list[Message]:
        """The transcript as it was when this stretch began."""
        return self.view.for_executor(self._before)

    @property
    def own_messages(self) -> list[Message]:
        """This stretch's own part of the transcript, as messages. For a step, the first says what the step is."""
        messages = [message for item in self._own.items for message in messages_of(item)]
        return [without_label(message) for message in self.view.fitted(messages, PROFILES["general"].evidence_tokens)]

    @property
    def items(self) -> list[Item]:
        return [*self._before, *self._own.items]

    @property
    def messages(self) -> list[Message]:
        return [*self.earlier_messages, *self.own_messages]

    @property
    def rounds(self) -> list[Round]:
        return self._own.rounds

    @property
    def outcomes(self) -> list[ToolResult]:
        return self._own.results

    @property
    def ending(self) -> ToolResult | None:
        """The result of a tool that has ended the turn."""
        return next((result for result in self.outcomes if result.ends_turn), None)

    @property
    def turns(self) -> int:
        """How often the model has asked for tools or put a question in this stretch."""
        return len(self.rounds) + sum(remark.kind == "question" for remark in self._own.remarks)

    async def carry_on(self) -> bool:
        """Makes the calls that an earlier visit proposed and a verdict has cleared. Returns False if any still wait."""
        cleared = self._own.cleared
        proposed = self._own.proposed
        if cleared:
            assert cleared.ruling is not None
            doubt = cleared.ruling.reason if cleared.was_ruled("ESCALATE") else None
            await self._make_calls(cleared.called, doubt)
        elif proposed and not self.ctx.onward.judges_actions:  # No verdict will come, so a person has to decide.
            await self._make_calls(proposed.called, "It was to be judged, and nothing can judge it now.")
        return self._own.proposed is None

    async def call(self, reply: Reply) -> bool:
        """Makes the calls of a reply. If one is an action that has to be judged first, makes none and returns False."""
        calls = reply.tool_calls
        actions = await self._positions_of_actions(calls)
        if self.polls and not actions:
            await self._pause_if_repeated(calls)
        called = self._add_round(reply, actions)
        needs_a_verdict = bool(actions) and self.ctx.onward.judges_actions
        # A visit that runs again may have made these calls already, and must find them where it left them.
        if needs_a_verdict and not self._has_begun_any([calls[at] for at in actions]):
            return False
        await self._make_calls(called, None)
        return True

    async def _positions_of_actions(self, calls: Sequence[ToolCall]) -> list[int]:
        """Returns which of the calls count as actions.

        A call with wrong arguments counts if there is an action beside it, since that may make its arguments right.
        """
        answers = [await cast(InnerContext, self.ctx).is_action(call) for call in calls]  # None for wrong arguments.
        if not any(answers):
            return []
        return [at for at, is_action in enumerate(answers) if is_action is not False]

    async def _pause_if_repeated(self, calls: Sequence[ToolCall]) -> None:
        seconds = pause_before(calls, self.rounds)
        if seconds and not self._has_begun_any(calls):  # A call that the record will answer needs no wait.
            await cast(InnerContext, self.ctx).pause(seconds)

    def _has_begun_any(self, calls: Sequence[ToolCall]) -> bool:
        return any(map(cast(InnerContext, self.ctx).has_begun, calls))

    def answer(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        """Adds a reply's calls to the transcript with results that are known already, and makes none of them."""
        self._add_results(self._add_round(reply, []), list(results))

    def forget(self, forgotten: Round) -> None:
        """Takes a round of lookups that this visit made out of the transcript, so that no model sees it."""
        self._own.items.remove(forgotten)
        self._added[:] = [each for each in self._added if getattr(each, "round", None) != forgotten.called.round]

    async def ask(self, question: str) -> None:
        """Pauses the run until the user has answered."""
        self.say("question", question)
        answer = await self.ctx.ask(question)
        if answer is None:
            self.say("note", _NOBODY)
        else:
            self.say("answer", answer)

    def say(self, kind: Any, text: str, **fields: Any) -> None:
        """Adds a remark to the transcript, such as a "note" for the model. `Remark` lists the kinds and the fields."""
        self._add(Remark(kind=kind, text=text, step=self._step_id, findings=len(self.work.findings), **fields))

    def stop(self) -> Update:
        """Returns the update of a visit that leaves the stretch unfinished."""
        return {"cogloom_transcript": self._added}

    def finish(self, text: str, trouble: str | None = None, *, is_stalled: bool = False) -> Update:
        """Returns the update that ends the stretch, with `text` as the step's report or as the reply to the user.

        `trouble` says what went wrong. It marks the finding, and with no text the finding has failed.
        """
        finding = self._make_finding(text)
        ended_on_an_error = finding.failed and self.outcomes and self.outcomes[-1].error
        if trouble and not ended_on_an_error:  # A tool's own error says more than the trouble that followed from it.
            finding = finding.model_copy(update={"quality": trouble, "failed": finding.failed or not text})
        self.say("report" if self.step else "reply", text, finding=finding.step)
        return {"cogloom_transcript": self._added, "findings": [finding.model_copy(update={"stalled": is_stalled})]}

    def _make_finding(self, text: str) -> Finding:
        if self.step:
            needed = [self.work.done[need] for need in self.step.needs]
            return finding_of(self.step, text, self.outcomes, needed, self.characters)
        whole_task = Step(id=f"reply{len(self.work.findings) + 1}", goal=self.work.task)
        finding = finding_of(whole_task, text, self.outcomes, (), self.characters)
        return finding.model_copy(
            update={"quality": None, "failed": False}
        )  # A reply may rightly tell of a failed call.

    def _add_round(self, reply: Reply, actions: list[int]) -> Called:
        """Adds a reply's calls to the transcript as a new round, which has no results yet."""
        said = Reply(text=reply.text, tool_calls=reply.tool_calls, reasoning=reply.reasoning)
        self._rounds_begun += 1
        name = digest(journal_of(self.ctx).scope, self._rounds_begun)[:12]
        called = Called(round=name, step=self._step_id, findings=len(self.work.findings), reply=said, actions=actions)
        self._add(called)
        return called

    async def _make_calls(self, called: Called, doubt: str | None) -> None:
        """Makes the calls of a round: side by side if they only read, and otherwise in the model's order.

        A `doubt` is the evaluator's reason for having an operator approve each action first.
        """
        calls = called.reply.tool_calls
        # Each is replaced as its call ends.
        results = [ToolResult(call.name, ProposedCall.of(call).arguments, error=_CUT_OFF) for call in calls]
        is_waiting = False

        async def make_one(at: int) -> None:
            nonlocal is_waiting
            is_action = at in called.actions
            # After a pause the later actions are still tried, so that a person is asked about all of them at once.
            # A read is put off until the run goes on, since it has to see what the waiting action does.
            if is_waiting and called.actions and not is_action:
                return
            try:
                results[at] = await self.run_call(calls[at], doubt if is_action else None)
            except Waiting:
                is_waiting = True
                raise

        try:
            await in_parallel(make_one, range(len(calls)), 1 if called.actions else _PARALLEL_CALLS)
        finally:  # Even if the visit fails, so that no later one takes the calls to be cleared still.
            self._add_results(called, results)

    def _add_results(self, called: Called, results: list[ToolResult]) -> None:
        self._add(Returned(step=self._step_id, round=called.round, results=results, characters=self.characters))

    async def _run_call(self, call: ToolCall, doubt: str | None) -> ToolResult:
        return await self.ctx.run_tool(call.name, call.arguments, self.characters, doubt=doubt)

    def _add(self, entry: Entry) -> None:
        self._added.append(entry)
        self._own.add(entry)


def _split_transcript(items: list[Item], step_id: str) -> tuple[list[Item], list[Item]]:
    """Returns the items that come before a stretch, and those that it has itself added in earlier visits."""
    if not step_id:
        start = _start_of_conversation_stretch(items)
        return items[:start], items[start:]
    for at, item in reversed(list(enumerate(items))):
        if isinstance(item, Remark) and item.kind == "step" and item.step == step_id:
            before = [each for each in items[:at] if each.step not in item.beside]  # It does not see parallel steps.
            return before, [each for each in items[at:] if each.step == step_id]
    return items, []


def _start_of_conversation_stretch(items: list[Item]) -> int:
    """Returns the position after the last step, report or reply, unless calls from before that still wait."""
    start = 0
    for at, item in enumerate(items):
        ends_a_stretch = isinstance(item, Remark) and item.kind in ("report", "reply")
        if item.step or ends_a_stretch:
            start = at + 1
    waiting = [at for at, item in enumerate(items) if isinstance(item, Round) and item.is_waiting and not item.step]
    return min([start, *waiting])
