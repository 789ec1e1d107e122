"""The visit on whose behalf a user's code is running, for the tools and graphs that this code calls by itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from cogloom.engine.context import RunContext
from cogloom.engine.journal import VisitJournal
from cogloom.util.values import digest, to_json


@dataclass(frozen=True)
class Caller:
    ctx: RunContext
    journal: VisitJournal
    is_an_app: bool = False  # A LangGraph graph, whose state we keep, and which is given the fixture.
    inside: Any = None  # The tool whose call has passed the gate, and that LangChain is about to run.
    returned: Mapping[str, Any] = field(default_factory=dict)  # See `Checkpoints.returned`.
    entered: Counter[str] = field(default_factory=Counter)  # How often `within` was asked about each call.
    acted: list[str] = field(default_factory=list)  # The tools whose actions it made, or may have.

    def within(self, tool: Any, arguments: dict[str, Any]) -> Caller:
        """Returns the caller for the calls that a tool makes from inside its own call.

        They get a scope of their own. After a resume the record may answer the outer call, so that they are not made,
        and that must not change the ids of the calls that follow.
        """
        name = digest(tool.name, to_json(arguments, str))[:6]
        self.entered[name] += 1
        journal = VisitJournal(self.journal.visit.part(f"c{name}{self.entered[name]}"), self.journal.calls)
        return Caller(self.ctx, journal, inside=tool)


caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
