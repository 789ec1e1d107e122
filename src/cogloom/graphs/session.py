"""What all the parts of one run share: its record, its models and its secrets."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cogloom.core.errors import Problem, SetupError
from cogloom.core.events import Event, RunFinished, RunStarted, TextArrived
from cogloom.core.secrets import Secrets, secrets_in
from cogloom.core.state import Update
from cogloom.graphs.program import Program
from cogloom.models.base import Model
from cogloom.models.opening import open_model
from cogloom.models.spec import ModelSpec
from cogloom.stores.record import Record

Listener = Callable[[Event], None]
_PROVIDER_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_KEY")


class Session:
    def __init__(
        self,
        program: Program,
        record: Record,
        start: RunStarted,
        tool_context: Mapping[str, Any],
        listener: Listener | None,
        streams: bool,
    ) -> None:
        self.program, self.start, self.tool_context = program, start, tool_context
        self.streams = streams
        self.events: list[Event] = []
        self.error: BaseException | None = None  # What stopped the run, for those who want its traceback.
        self.secrets = Secrets(
            [*_declared_secrets(program), *secrets_in(tool_context), os.environ.get("OPENAI_API_KEY", "")]
        )
        self._record, self._listener = record, listener

    @property
    def is_over(self) -> bool:
        return bool(self.events) and isinstance(self.events[-1], RunFinished)

    def emit(self, event: Event, node: str | None = None, scope: str = "", for_thread: Update | None = None) -> None:
        if self.is_over:
            return  # From a thread that was given up on.
        event = event.model_copy(
            update={"node": node, "scope": scope, "time": time.time(), "seq": len(self.events) + 1}
        )
        if self.secrets:
            data = event.model_dump()
            if (clean := self.secrets.scrub(data)) != data:
                event = type(event).model_validate(clean)
        if not isinstance(event, TextArrived):
            self._record.append(self.start, event, self.secrets.scrub(for_thread))
            self.events.append(event)
        if self._listener:
            self._listener(event)

    def model(self, spec: ModelSpec | Problem) -> Model:
        """Models outlive the run, so that what was learned about a server is learned once."""
        if isinstance(spec, Problem):
            raise SetupError(str(spec))
        key = (spec.model_dump_json(exclude={"use"}), id(spec.use), *map(os.environ.get, _PROVIDER_VARIABLES))
        if key not in self.program.cache:
            self.program.cache[key] = open_model(spec), spec  # The spec is kept so that its id stays its own.
        model: Model = self.program.cache[key][0]
        self.secrets.add(model.secrets)
        return model


def _declared_secrets(program: Program) -> Iterator[str]:
    yield from program.secrets
    for child in program.subgraphs:
        yield from _declared_secrets(child)
