"""On whose behalf, and inside which tool call, the current code runs."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Action:
    name: str
    id: str
    run_id: str
    started: float  # Seconds since 1970.
    parent: str | None  # The id of the tool call inside which this run was started.


current_action: ContextVar[Action | None] = ContextVar("action", default=None)
# What a plugin caches, schedules or logs during a user's run is that user's, and is forgotten with them.
current_user: ContextVar[str] = ContextVar("user", default="")
