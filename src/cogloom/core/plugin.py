"""What a plugin gives an agent, and its providers of context."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from typing import Any

from cogloom.core.assessor import Assessor
from cogloom.core.items import checked_name
from cogloom.util.concurrency import set_during
from cogloom.util.errors import InputError

_BY_NAME = ("tools", "services", "workers", "events")


@dataclass(frozen=True, eq=False)
class Plugin:
    name: str
    description: str = ""
    tools: Mapping[str, Any] = field(default_factory=dict)  # As in a graph's `tools`.
    providers: Sequence[Any] = ()
    assessors: Sequence[Assessor] = ()
    services: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    events: Mapping[str, Any] = field(default_factory=dict)  # A handler or a list of them, by event.
    workers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    tasks: Sequence[Mapping[str, Any]] = ()

    def __post_init__(self) -> None:
        checked_name("name of a plugin", self.name)
        for part in (each.name for each in fields(self)[2:]):
            if not isinstance(getattr(self, part), Mapping if part in _BY_NAME else list | tuple):
                wanted = "a dict, by name" if part in _BY_NAME else "a list"
                raise InputError(f'The {part} of the plugin "{self.name}" must be {wanted}.')
        if not all(map(callable, [*self.services.values(), *self.workers.values()])):
            raise InputError(f'Each service of the plugin "{self.name}" must be a class, and each worker a function.')
        ids = [task.get("id", task.get("worker")) if isinstance(task, Mapping) else None for task in self.tasks]
        if None in ids or len(set(ids)) < len(ids):
            raise InputError(f'Each task of the plugin "{self.name}" needs a "worker", and an "id" if two share one.')
        if not all(isinstance(assessor, Assessor) for assessor in self.assessors):
            raise InputError(f'Each assessor of the plugin "{self.name}" must be a cogloom.Assessor.')
        object.__setattr__(self, "providers", [Provider.of(provider) for provider in self.providers])


# A node's settings name providers and assessors deep inside validation, where no argument reaches.
_loaded: ContextVar[Sequence[Plugin]] = ContextVar("plugins", default=())


def offer_plugins(plugins: Sequence[Plugin]) -> AbstractContextManager[None]:
    return set_during(_loaded, plugins)


def on_offer() -> Sequence[Plugin]:
    """The plugins of the graph that is being read."""
    return _loaded.get()


@dataclass(frozen=True)
class Provider:
    """`get(state, ctx)` gives text, or a list of lines with the most important first. It may be async."""

    name: str
    get: Callable[..., Any]
    heading: str | None = None

    @classmethod
    def of(cls, given: Any) -> Provider:
        """A plain function is a provider of its own name."""
        if not isinstance(given, Provider) and not callable(given):
            raise InputError(f"{given} is not a provider. Give a function that takes (state, ctx).", "unknown-use")
        return given if isinstance(given, Provider) else cls(getattr(given, "__name__", "provider"), given)
