"""One tool call: validated, approved, recorded, and never repeated without a person knowing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from cogloom.core.context import Context
from cogloom.core.decisions import Decision, Pending
from cogloom.core.errors import ToolError, describe
from cogloom.core.events import ToolFinished, ToolStarted
from cogloom.core.journal import ToolJournal
from cogloom.core.values import as_text, digest, shorten, to_json
from cogloom.tools.approval import needs_approval
from cogloom.tools.base import Bound, Tool


@dataclass
class ToolCall:
    tool: Tool
    arguments: dict[str, Any]  # A person may change them on the way.
    journal: ToolJournal
    context_for: Callable[[str], Context]
    was_edited: bool = False

    async def make(self) -> Any:
        past, name = self.journal.past, self.tool.info.name
        bound = self._bound()
        call, has_drifted = self._identify()
        attempt = past.attempts[call]
        for earlier in range(attempt):
            self._follow(past.decided.get(_pending_id(call, earlier)), has_drifted)
        if finished := past.results.get(call):
            if finished.error:
                raise ToolError(finished.error)
            return finished.result
        if attempt == 0:
            self.journal.refuse_if_pending(name, self._written)
        if kind := await self._what_to_ask(call, attempt, has_drifted, bound):
            decision = self.journal.decision(self._pending(_pending_id(call, attempt), kind, has_drifted), call)
            if decision.choice == "answer":
                return decision.text
            if decision.choice != "approve":
                how = "rejected it, so it was not run" if kind == "approval" else "chose not to run it again"
                raise ToolError(f'The tool "{name}" was held, and a person {how}. {decision.text or ""}'.strip())
            self._follow(decision, has_drifted)
        return await self._run(call, self._bound() if self.was_edited or has_drifted else bound)

    @property
    def _written(self) -> dict[str, Any]:
        return dict(to_json(self.arguments, fallback=str))

    def _bound(self) -> Bound:
        try:
            return self.tool.bind(self.arguments)
        except ValueError as error:
            name = self.tool.info.name
            raise ToolError(f'The tool "{name}" was not run, because its arguments are wrong: {error}') from None

    def _identify(self) -> tuple[str, bool]:
        """The call's id, and whether it stands where the node, before a pause, made a different one."""
        journal, name = self.journal, self.tool.info.name
        call = journal.name_call(name, self._written)
        is_harmless = self.tool.is_idempotent and not self.tool.spec.approval
        if journal.past.claim(journal.scope, name, call) or is_harmless or not journal.past.claim(journal.scope, name):
            return call, False
        # Its arguments hold the time, say, and will differ again. So it is known by its position.
        call = journal.name_call(name)
        journal.past.claim(journal.scope, name, call)
        return call, True

    def _follow(self, decision: Decision | None, has_drifted: bool) -> None:
        """What runs is what the person saw, or wrote."""
        if decision and decision.arguments is not None:
            self.arguments, self.was_edited = decision.arguments, True
        elif decision and has_drifted:
            self.arguments = self.journal.past.asked[decision.id].arguments or {}

    async def _what_to_ask(
        self, call: str, attempt: int, has_drifted: bool, bound: Bound
    ) -> Literal["approval", "unknown_outcome"] | None:
        if asked := self.journal.past.asked.get(_pending_id(call, attempt)):
            return "approval" if asked.kind == "approval" else "unknown_outcome"
        if attempt:
            return None if self.tool.is_idempotent else "unknown_outcome"
        if await needs_approval(self.tool, bound.arguments, self.context_for(call)):
            return "approval"
        return "unknown_outcome" if has_drifted else None

    def _pending(self, name: str, kind: Literal["approval", "unknown_outcome"], has_drifted: bool) -> Pending:
        tool, approval = self.tool.info.name, self.tool.spec.approval
        shown = f"{tool}({shorten(as_text(self._written), 2000)})"
        if has_drifted:
            question = f"Before it stopped, this node called {tool} with other arguments. Run {shown} too?"
        elif kind == "approval":
            question = f"Run {shown}?"
        else:
            question = f"The run stopped during {shown}, which may or may not have taken effect. Run it again?"
        by = approval.by if approval and kind == "approval" else "operator"
        return Pending(id=name, kind=kind, question=question, by=by, tool=tool, arguments=self._written)

    async def _run(self, call: str, bound: Bound) -> Any:
        journal, tool, name = self.journal, self.tool, self.tool.info.name
        journal.emit(ToolStarted(call=call, tool=name, arguments=self._written, idempotent=tool.is_idempotent))
        started = time.monotonic()

        def finish(**outcome: Any) -> None:
            journal.emit(ToolFinished(call=call, tool=name, seconds=round(time.monotonic() - started, 3), **outcome))

        timer = asyncio.timeout(tool.spec.timeout)
        try:
            async with timer:
                result = journal.secrets.scrub(to_json(await bound.act(self.context_for(call)), fallback=str))
        except Exception as error:
            reason = f"failed: {describe(error)}"
            if timer.expired():
                reason = f"timed out after {tool.spec.timeout:g} s"
                reason += "." if tool.is_idempotent else ", and may still have taken effect."
            message = journal.secrets.scrub(to_json(f'The tool "{name}" {reason}'))
            finish(error=message)
            raise ToolError(message) from error
        finish(result=result)
        return result


def _pending_id(call: str, attempt: int) -> str:
    return digest(call, attempt)[:8]
