"""What a run is started with, besides its input."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cogloom.core.attachments import Attachment
from cogloom.core.events import ChatTurn, Event
from cogloom.core.items import checked_name
from cogloom.core.tags import check_tags
from cogloom.engine.hook import CallKind, Hook
from cogloom.engine.resources import RunResources
from cogloom.models.factory import override_name
from cogloom.models.spec import ModelSpec
from cogloom.spec.model_roles import Roles
from cogloom.util.errors import InputError
from cogloom.util.secrets import without_secrets
from cogloom.util.values import is_deeper_than

if TYPE_CHECKING:
    from cogloom.spec.program import Program
    from cogloom.stores.record import Record

_MAX_DEPTH = 100
H = TypeVar("H", bound=Hook)


@dataclass(frozen=True)
class Host:
    """What the process that holds a run lends to it."""

    listener: Callable[[Event], None] | None = None
    streams: bool = False
    callbacks: bool = False  # LangChain's are told of its calls.
    resources: RunResources | None = None  # Their owner keeps them open across a pause, and closes them.
    announce: Callable[[ModelSpec], None] | None = None  # Told of each model before it is loaded.
    folder: Path | None = None  # The data folder, if it is not the usual one.


@dataclass(frozen=True)
class EvalCase:
    """Where a run stands in an eval."""

    eval_id: str | None = None
    memory_folder: Path | None = None  # Each case has a memory of its own.
    batch: Record | None = None  # For its runs that have no thread.
    fixture: Any = None
    turn: int = 1
    read_only: Sequence[str] = ()  # The LangChain tools that its suite calls harmless.


@dataclass(frozen=True)
class Options:
    model: Any = None
    app_model: Any = None  # It answers the calls of a LangGraph app's own models, in their place.
    tool_context: Mapping[str, Any] | None = None
    user: str | None = None
    thread: str | None = None
    world: str | None = None
    run_id: str | None = None
    tags: Mapping[str, str] | None = None
    earlier: Sequence[Any] = ()  # Messages that come before the input.
    has_own_history: bool = False  # Then `earlier` is the whole conversation, even in a thread.
    attachments: Sequence[Attachment] = ()
    unattended: bool = False  # Nobody will answer a question, so the run does not wait for one.
    is_catching_up: bool = False
    has_own_memory: bool = False
    chat: ChatTurn | None = None
    live_tools: Sequence[str] = ()  # The actions that a fork may make for real.
    roles: Roles | None = None  # In place of the graph's own models.
    hooks: tuple[Hook, ...] = ()  # The policies that whoever starts the run brings to it.
    host: Host = Host()
    case: EvalCase = EvalCase()

    def replays(self, kind: CallKind) -> bool:
        """Tells whether a hook answers every call of this kind, so that none is really made."""
        return any(kind in hook.replays for hook in self.hooks)

    def hook(self, kind: type[H]) -> H | None:
        return next((hook for hook in self.hooks if isinstance(hook, kind)), None)

    def for_program(self, program: Program) -> Options:
        """Returns the options for a run of a graph. If that is only an app, `model` replaces the app's models."""
        if program.is_app and self.app_model is None:
            return replace(self, app_model=self.model)
        return self

    def name_model(self, program: Program) -> str | None:
        """Returns what a run records of `model`. COGLOOM_MODEL does not replace the models of an app."""
        if program.is_app and self.model is None:
            return None
        return override_name(self.model)

    def with_hooks(self, *hooks: Hook | None) -> Options:
        return replace(self, hooks=(*self.hooks, *filter(None, hooks)))

    def with_host(self, **changes: Any) -> Options:
        return replace(self, host=replace(self.host, **changes))

    def with_case(self, **changes: Any) -> Options:
        return replace(self, case=replace(self.case, **changes))


def check_options(options: Options) -> None:
    """Raises InputError for a run id, a name, a tag or a tool context that cannot be stored."""
    if options.run_id is not None and not re.fullmatch(r"\w[\w.:-]{0,127}", options.run_id):
        raise InputError(f'"{options.run_id}" cannot be a run id. Use up to 128 letters, digits and . : _ -')
    for label in ("user", "thread", "world"):
        name = getattr(options, label)
        if name is not None:
            checked_name(label, name)
    if options.tags is not None:
        check_tags(options.tags)
    if not isinstance(options.tool_context, Mapping | None):
        raise InputError('The tool context must be an object, such as {"tenant": "acme"}.')
    if is_deeper_than(options.tool_context, _MAX_DEPTH):
        raise InputError(f"The tool context is nested more than {_MAX_DEPTH} deep, or holds itself. Flatten it.")
    try:
        json.dumps(without_secrets(options.tool_context))
    except ValueError as error:
        raise InputError(f"The tool context cannot be stored: {str(error).partition(';')[0]}.") from None
