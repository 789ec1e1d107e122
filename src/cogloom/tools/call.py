"""One tool call: validated, approved, recorded, and never repeated without a person knowing."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from cogloom.core.action import Action, current_action
from cogloom.core.approvals import Decision, Pending
from cogloom.core.context import Context
from cogloom.core.events import ToolFinished, ToolStarted
from cogloom.core.journal import ToolJournal
from cogloom.core.unknown_outcomes import UnsettledCall
from cogloom.tools.approval import needs_approval
from cogloom.tools.base import Bound, Tool
from cogloom.tools.results import as_data
from cogloom.util.concurrency import setting, unblocked
from cogloom.util.errors import OutcomeUnknown, ToolError, describe
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text, digest, shorten, to_json


@dataclass
class Invocation:
    tool: Tool
    arguments: dict[str, Any]  # A person may change them on the way.
    journal: ToolJournal
    context_for: Callable[[str], Context]
    shown: int | None = None
    was_edited: bool = False

    async def make(self) -> Any:
        journal, past, name = self.journal, self.journal.past, self.tool.info.name
        call = journal.name_call(name, self._written)
        past.claim(journal.scope, name, call)
        attempt = past.attempts[call]
        for earlier in range(attempt):
            self._follow(past.decided.get(_pending_id(call, earlier)))
        # Before any validation, since a call may have made its own arguments wrong, as by deleting a file.
        if finished := past.results.get(call):
            if finished.error:
                raise ToolError(finished.error).of(call)
            return finished.result
        if pending := past.asked.get(_pending_id(call, attempt)) or await self._what_to_ask(call, attempt):
            decision = journal.decision(pending, call)
            if decision.choice == "answer":
                return decision.text
            if decision.choice != "approve":
                how = "rejected it, so it was not run" if pending.kind == "approval" else "chose not to run it again"
                raise ToolError(f'The tool "{name}" was held, and a person {how}. {decision.text or ""}'.strip())
            self._follow(decision)
        return await self._run(call, self._bound())

    @property
    def _written(self) -> dict[str, Any]:
        return dict(to_json(self.arguments, fallback=str))

    def _bound(self) -> Bound:
        try:
            if self.was_edited and MASK in as_text(self._written):
                raise ValueError("a secret in the edit was not stored")
            return self.tool.bind(self.arguments)
        except ValueError as error:
            name = self.tool.info.name
            raise ToolError(f'The tool "{name}" was not run, because its arguments are wrong: {error}') from None

    def _follow(self, decision: Decision | None) -> None:
        if decision and decision.arguments is not None:
            self.arguments, self.was_edited = self.arguments | decision.arguments, True

    async def _what_to_ask(self, call: str, attempt: int) -> Pending | None:
        journal, tool, name = self.journal, self.tool, self.tool.info.name
        shown = f"{name}({shorten(as_text(journal.secrets.scrub(self._written)), 2000)})"

        def pending(kind: Literal["approval", "unknown_outcome"], question: str) -> Pending:
            by = tool.spec.approval.by if tool.spec.approval and kind == "approval" else "operator"
            identity = _pending_id(call, attempt)
            return Pending(id=identity, kind=kind, question=question, by=by, tool=name, arguments=self._written)

        if attempt:
            question = f"The run stopped during {shown}, which may or may not have taken effect. Run it again?"
            return None if tool.is_idempotent else pending("unknown_outcome", question)
        arguments = self._bound().arguments
        journal.refuse_if_pending(name, self._written)
        # The node has not come back to a call that it made before it stopped, so this may be that one in disguise.
        has_drifted = journal.past.claim(journal.scope, name)
        if twin := self._unsettled_twin(arguments):
            question = f"An earlier call of {shown} may or may not have taken effect. Run it again?"
            return pending("unknown_outcome", question).model_copy(update={"arguments": twin.arguments})
        question = f"Run {shown}?"
        if has_drifted:
            question = (
                f"Before it stopped, this node called {name} with other arguments. If they change every time, "
                f"work them out in an earlier node.\n{question}"
            )
        if await needs_approval(tool, arguments, self.context_for(call)):
            return pending("approval", question)
        return pending("unknown_outcome", question) if has_drifted and not tool.is_idempotent else None

    def _unsettled_twin(self, arguments: dict[str, Any]) -> UnsettledCall | None:
        """An earlier call that is the same once defaults are filled in, and that may have taken effect."""
        written = self.journal.secrets.scrub(self._written)
        for earlier in self.journal.unsettled.of(self.tool.info.name):
            with suppress(ValueError):
                if earlier.arguments == written or self.tool.bind(earlier.arguments).arguments == arguments:
                    return earlier
        return None

    async def _run(self, call: str, bound: Bound) -> Any:
        journal, tool, name = self.journal, self.tool, self.tool.info.name
        keys = journal.unsettled.keys
        key = keys.get(call) or keys.get(_pending_id(call, 0)) or call
        known = {"arguments": self._written, "idempotent": tool.is_idempotent, "shown": self.shown}
        journal.emit(ToolStarted(call=call, tool=name, repeats=None if key == call else key, **known))
        asked = journal.secrets.scrub({"tool": name, "arguments": self._written})
        seconds, failure = 0.0, None
        if not (outcome := journal.stand_in(name, asked["arguments"], tool.is_idempotent)):
            try:
                await journal.saved()
                started = time.monotonic()
                outcome, failure = await self._outcome(call, key, bound)
            finally:
                journal.unsettled.running.discard(call)  # If it was cancelled, it has no other end.
            seconds = round(time.monotonic() - started, 3)
            outcome |= {"used_fixture": True} if call in journal.used_fixture else {}
            if journal.recording:
                journal.recording.record("tool", asked, outcome)
        elif (recording := journal.recording) and "injected_by" not in outcome:
            # The model gets the recorded result in any case. The call is made for the sake of the final state.
            if outcome.get("used_fixture") and recording.has_fixture:
                again, _ = await self._outcome(call, key, bound)
                recording.diverged += [name] * (again | {"used_fixture": True} != outcome)
            elif "error" not in outcome:
                recording.skipped.add(name)
        journal.emit(ToolFinished(call=call, tool=name, seconds=seconds, **outcome))
        await journal.saved()
        if outcome.get("error"):
            raise ToolError(outcome["error"]).of(call) from failure
        return outcome.get("result")

    async def _outcome(self, call: str, key: str, bound: Bound) -> tuple[dict[str, Any], Exception | None]:
        journal, tool, name = self.journal, self.tool, self.tool.info.name
        timer, ctx, outer = asyncio.timeout(tool.spec.timeout), self.context_for(key), current_action.get()
        ctx.action = Action(name, call, ctx.run_id, time.time(), outer.id if outer else None)
        try:
            async with timer:
                with setting(current_action, ctx.action):
                    result = await journal.acted(tool, journal.secrets.scrub(self._written), partial(bound.act, ctx))
        except Exception as error:
            reason = f"timed out after {tool.spec.timeout:g} s." if timer.expired() else f"failed: {describe(error)}"
            is_unknown = (timer.expired() or isinstance(error, OutcomeUnknown)) and not tool.is_idempotent
            reason = f"{reason.rstrip('.')}, and may still have taken effect." if is_unknown else reason
            message = journal.secrets.scrub(to_json(f'The tool "{name}" {reason}'))
            return {"error": message, **({"outcome_unknown": True} if is_unknown else {})}, error

        def data() -> Any:
            return journal.secrets.scrub(as_data(result, lambda text: ctx.note(f'The tool "{name}" has run. {text}')))

        return {"result": await unblocked(data)}, None


def _pending_id(call: str, attempt: int) -> str:
    return digest(call, attempt)[:8]
