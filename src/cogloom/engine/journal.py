"""What the calls of one visit write to the run's record, and what they find there when it runs again."""

from collections import Counter
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from cogloom.core.approvals import Decision, Pending, Review, Who
from cogloom.core.budget import Budget
from cogloom.core.calls import Ask, Refuse, Substitute, ToolOutcome
from cogloom.core.events import Asked, Event, ModelCalled, Noted
from cogloom.core.journal import Question
from cogloom.core.limits import Limits
from cogloom.core.messages import Message, Reply
from cogloom.core.state import Update
from cogloom.engine.calls import Calls
from cogloom.engine.frame import Visit
from cogloom.engine.outer_run import outer_journal
from cogloom.tools.base import Tool, ToolRequest
from cogloom.util.concurrency import running_loop, set_during
from cogloom.util.errors import Waiting
from cogloom.util.values import canonical_json, digest, digest_of_json, well_formed

_RECENT_CALLS = 24


class VisitJournal:
    """A visit's link to the record and the hooks. `Journal` and the gate's `ToolJournal` say what each method does."""

    def __init__(self, visit: Visit, calls: Calls) -> None:
        session = visit.frame.session
        self._session = session
        self.visit = visit
        self.calls = calls
        self.node = visit.path
        self.scope = visit.scope
        self.secrets = session.secrets
        self.memo = session.memo
        self.past = visit.past
        self.unsettled = session.unsettled
        self.budget = visit.frame.budget if visit.node.is_metered else Budget(Limits())  # A probe has its own.
        self.used_fixture = session.used_fixture
        self._times_named: Counter[str] = Counter()

    def at_inner_node(self, inner: str) -> "VisitJournal":
        """Returns this same journal, but with events that name another node inside the visit's LangGraph app."""
        journal = copy(self)
        journal.visit = replace(self.visit, inner=inner)
        journal.node = journal.visit.path
        return journal

    def emit(self, event: Event, for_thread: Update | None = None) -> None:
        """Records an event, from any thread. It is dropped if the run's loop has closed."""
        if running_loop() is self.calls.loop:
            self.visit.emit(event, for_thread)
        elif not self.calls.loop.is_closed():
            self.calls.loop.call_soon_threadsafe(self.emit, event, for_thread)

    async def saved(self) -> None:
        await self._session.writer.saved()

    def note(self, text: str) -> None:
        self.emit(Noted(text=well_formed(str(text))))

    def count_call(self) -> None:
        self.calls.count_model_call()

    def recent_calls(self) -> list[ModelCalled]:
        calls = (event for event in reversed(self._session.events) if isinstance(event, ModelCalled))
        return list(islice(calls, _RECENT_CALLS))

    def earlier_reply(self, call: str) -> ModelCalled | None:
        # A built-in node's prompts may have changed since the run stopped, and its calls' ids with them.
        if not self.visit.node.is_user_code:
            reply = self.past.next_reply_to_older_prompts(self.scope)
            if reply:
                return reply
        return self.past.replies.get(call)

    def substitute_reply(self, call: str, question: Question) -> ModelCalled | None:
        replies = (hook.before_model(self.visit, call, question) for hook in self._session.hooks)
        return next(filter(None, replies), None)

    async def sent(
        self, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        for hook in self._session.hooks:
            hook.before_sending()
            send = partial(hook.around_model, self.visit, model, body, is_answer, send)
        return await send()

    def report_reply(self, question: Question, called: ModelCalled) -> None:
        for hook in self._session.hooks:
            hook.after_model(self.visit, question, called)

    async def objections_to(self, request: ToolRequest) -> list[Ask | Refuse]:
        objections = [await hook.object_to(self.visit, request) for hook in self._session.hooks]
        return [objection for objection in objections if objection]

    def substitute_outcome(self, request: ToolRequest) -> Substitute | None:
        substitutes = (hook.before_tool(self.visit, request) for hook in self._session.hooks)
        return next(filter(None, substitutes), None)

    async def act_through_hooks(self, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]) -> Any:
        for hook in self._session.hooks:
            act = partial(hook.around_tool, self.visit, tool, arguments, act)
        with set_during(outer_journal, self):
            return await act()

    def report_outcome(self, request: ToolRequest, outcome: ToolOutcome) -> None:
        for hook in self._session.hooks:
            hook.after_tool(request, outcome)

    def name_call(self, *content: Any) -> str:
        """Returns the id for a call that is made now, and counts it, so that the same call again gets another."""
        return self._take_name(digest(self.scope, content))

    def name_model_call(self, messages: list[Message]) -> str:
        listed = ", ".join(self.memo.map(canonical_json, messages))
        return self._take_name(digest_of_json(f"[{canonical_json(self.scope)}, [[{listed}]]]"))

    def _take_name(self, place_and_content: str) -> str:
        name = self._find_name(place_and_content)
        self._times_named[place_and_content] += 1
        return name

    def next_name(self, *content: Any) -> str:
        """Returns the id that a call would get if it were made now.

        An id is a digest of the run, the visit's scope, the call's content and how often that content has come before.
        """
        return self._find_name(digest(self.scope, content))

    def _find_name(self, place_and_content: str) -> str:
        occurrence = self._times_named[place_and_content] + 1
        start = self._session.start
        for run_id in start.ancestors:  # A call that a fork inherited keeps the id that it had in the earlier run.
            inherited = digest(run_id, place_and_content, occurrence)
            if inherited in self.past.replies or self.past.knows(inherited):
                return inherited
        return digest(start.run_id, place_and_content, occurrence)

    def decision(self, pending: Pending, call: str, repeats: str | None = None) -> Decision:
        """Returns what a person decided about `pending`. If nobody has, records the question and raises Waiting.

        `call` is the id of the call that asks. `repeats` is the idempotency key of a call that it would repeat.
        """
        if decision := self.past.decided.get(pending.id):
            return decision
        # What is shown stays what was first shown, since that is what a decision will be about.
        pending = self.past.asked.get(pending.id, pending.model_copy(update={"node": self.node}))
        self.emit(Asked(pending=pending, call=call, repeats=repeats))
        self._session.pending[pending.id] = pending
        raise Waiting

    async def answer(self, question: str, is_only: bool) -> str | None:
        """Returns the user's answer to a question, or None in an unattended run. Raises Waiting until there is one.

        If it `is_only`, the visit asks nothing else, so an answer stands even if the wording has changed since.
        """
        call = self.past.questions.get(self.scope) if is_only else None
        if not call:
            call = self.name_call(question)
        pending = Pending(id=call[:8], kind="question", question=question, by="user")
        if self.past.unattended and pending.id not in self.past.decided:
            return None
        return self.decision(pending, call).text

    async def review(self, key: str, value: Any, question: str, by: Who) -> Review:
        """Returns a person's review of a state key's value, with any edit. Raises Waiting until there is one."""
        call = self.name_call("review", key, value)
        pending = Pending(id=call[:8], kind="review", question=question, by=by, arguments={key: value})
        decision = self.decision(pending, call)
        route: Any = {"approve": "approved", "answer": "revise"}.get(decision.choice, "rejected")
        edits = decision.arguments or {}
        return Review(route, edits.get(key, value), decision.text or "")
