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
    """Await `carry_on`, then `call` with each reply that asks for tools, and return `stop()` or `finish(text)`."""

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
        self._name = step.id if step else ""
        self._before, earlier = _divided(self.work.transcript.joined(), self._name)
        self._own = Transcript.continuing(earlier)
        self._added: list[Entry] = []
        self._count = 0  # Of the rounds that this visit has begun.
        cast(InnerContext, ctx).keep_if_it_fails(self._name, self._added)
        if step and not earlier:
            self.say("step", step.goal, beside=[each.id for each in self.work.ready if each.id != step.id])

    @cached_property
    def earlier_messages(self) -> list[Message]:
        """The transcript as it was when this stretch began."""
        return self.view.for_executor(self._before)

    @property
    def own_messages(self) -> list[Message]:
        """What it has added since. A step's first message says what the step is."""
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
        """How often its model has asked for tools or put a question."""
        return len(self.rounds) + sum(remark.kind == "question" for remark in self._own.remarks)

    async def carry_on(self) -> bool:
        """Makes the calls that a verdict has cleared. Returns False if calls still wait for theirs."""
        if cleared := self._own.cleared:
            assert cleared.ruling is not None
            await self._make(cleared.called, cleared.ruling.reason if cleared.was_ruled("ESCALATE") else None)
        elif (proposed := self._own.proposed) and not self.ctx.onward.judges_actions:
            await self._make(proposed.called, "It was to be judged, and nothing can judge it now.")
        return self._own.proposed is None

    async def call(self, reply: Reply) -> bool:
        """Makes the calls of a reply. Returns False if one is an action that has to be judged first."""
        inner = cast(InnerContext, self.ctx)
        calls = reply.tool_calls
        acts = [await inner.is_action(call) for call in calls]
        # Arguments that are wrong now may be right once an action beside them has been made.
        actions = [at for at, act in enumerate(acts) if act is not False] if any(acts) else []
        pause = pause_before(calls, self.rounds) if self.polls and not actions else 0
        if pause and not any(map(inner.has_begun, calls)):
            await inner.pause(pause)
        called = self._called(reply, actions)
        # A visit that runs again may have made these calls already, and must find them where it left them.
        if actions and self.ctx.onward.judges_actions and not any(inner.has_begun(calls[at]) for at in actions):
            return False
        await self._make(called, None)
        return True

    def answer(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        """Gives the calls of a reply results that are known already."""
        self._returned(self._called(reply, []), list(results))

    def forget(self, forgotten: Round) -> None:
        """Leaves out a round of lookups that this visit made."""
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
        self._add(Remark(kind=kind, text=text, step=self._name, findings=len(self.work.findings), **fields))

    def stop(self) -> Update:
        """Returns the update of a visit that leaves the stretch unfinished."""
        return {"cogloom_transcript": self._added}

    def finish(self, text: str, trouble: str | None = None, *, is_stalled: bool = False) -> Update:
        """Returns the update that ends it with a step's report, or with a reply to the user."""
        finding = self._finding(text)
        if trouble and not (finding.failed and self.outcomes and self.outcomes[-1].error):
            finding = finding.model_copy(update={"quality": trouble, "failed": finding.failed or not text})
        self.say("report" if self.step else "reply", text, finding=finding.step)
        return {"cogloom_transcript": self._added, "findings": [finding.model_copy(update={"stalled": is_stalled})]}

    def _finding(self, text: str) -> Finding:
        if self.step:
            needed = [self.work.done[need] for need in self.step.needs]
            return finding_of(self.step, text, self.outcomes, needed, self.characters)
        whole = Step(id=f"reply{len(self.work.findings) + 1}", goal=self.work.task)
        # A reply may rightly tell of a call that failed.
        return finding_of(whole, text, self.outcomes, (), self.characters).model_copy(
            update={"quality": None, "failed": False}
        )

    def _called(self, reply: Reply, actions: list[int]) -> Called:
        said = Reply(text=reply.text, tool_calls=reply.tool_calls, reasoning=reply.reasoning)
        self._count += 1
        name = digest(journal_of(self.ctx).scope, self._count)[:12]
        called = Called(round=name, step=self._name, findings=len(self.work.findings), reply=said, actions=actions)
        self._add(called)
        return called

    async def _make(self, called: Called, doubt: str | None) -> None:
        """Makes the calls of a round: side by side if they only read, and otherwise in the model's order."""
        calls = called.reply.tool_calls
        results = [ToolResult(call.name, ProposedCall.of(call).arguments, error=_CUT_OFF) for call in calls]
        is_waiting = False

        async def make_one(at: int) -> None:
            nonlocal is_waiting
            is_action = at in called.actions
            if is_waiting and called.actions and not is_action:
                return  # It has to read what the waiting action does, so it is made when the run goes on.
            try:
                results[at] = await self.run_call(calls[at], doubt if is_action else None)
            except Waiting:
                is_waiting = True
                raise

        try:
            await in_parallel(make_one, range(len(calls)), 1 if called.actions else _PARALLEL_CALLS)
        finally:  # Even if the visit fails, so that no later one takes the calls to be cleared still.
            self._returned(called, results)

    def _returned(self, called: Called, results: list[ToolResult]) -> None:
        self._add(Returned(step=self._name, round=called.round, results=results, characters=self.characters))

    async def _run_call(self, call: ToolCall, doubt: str | None) -> ToolResult:
        return await self.ctx.run_tool(call.name, call.arguments, self.characters, doubt=doubt)

    def _add(self, entry: Entry) -> None:
        self._added.append(entry)
        self._own.add(entry)


def _divided(items: list[Item], step: str) -> tuple[list[Item], list[Item]]:
    """Returns what a stretch continues from, and what it has done in earlier visits."""
    ends = [at for at, item in enumerate(items) if isinstance(item, Remark) and item.kind in ("report", "reply")]
    if not step:
        begun = max([*ends, *(at for at, item in enumerate(items) if item.step)], default=-1) + 1
        waiting = [at for at, item in enumerate(items) if isinstance(item, Round) and item.is_waiting and not item.step]
        begun = min([begun, *waiting])
        return items[:begun], items[begun:]
    for at, item in reversed(list(enumerate(items))):
        if isinstance(item, Remark) and item.kind == "step" and item.step == step:
            before = [each for each in items[:at] if each.step not in item.beside]
            return before, [each for each in items[at:] if each.step == step]
    return items, []
