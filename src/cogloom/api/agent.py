"""`Agent`: a character, a graph and its stores, with a life that outlasts one run."""

import asyncio
import json
import os
import secrets
import time
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar, Unpack

from cogloom.agents.character import Character
from cogloom.agents.runtime import Runtime
from cogloom.api.agent_definition import Definition
from cogloom.api.graph import Graph, Input, RunArguments
from cogloom.core.run import Run
from cogloom.hooks.agents import config_of
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.stores.agents import Status, find_agent
from cogloom.stores.connect import home, open_database
from cogloom.util.concurrency import is_on_shared_loop, run_blocking
from cogloom.util.errors import InputError, describe

_MOVES: dict[Status, tuple[Status, ...]] = {
    "inactive": ("starting",),
    "starting": ("active", "error"),
    "active": ("maintenance", "stopping"),
    "maintenance": ("active", "stopping"),
    "stopping": ("inactive", "error"),
    "error": ("starting", "stopping"),
}
_DRAIN_SECONDS = 30
T = TypeVar("T")


def _wait_for(work: Callable[[], Coroutine[Any, Any, T]], awaited_form: str) -> T:
    if is_on_shared_loop():  # What it started would die with the loop that was made for the wait.
        raise InputError(f"Inside an async handler, node or task, write `await agent.{awaited_form}(...)`.")
    return run_blocking(work())


class Agent(Runtime):
    """A character that answers messages through a graph, with services, handlers and tasks that outlast its runs.

    `character` is a file or a dict. `graph` is a file or a Graph, and `model` replaces all of its models.
    """

    def __init__(
        self,
        character: str | os.PathLike[str] | Mapping[str, Any],
        graph: str | os.PathLike[str] | Graph | None = None,
        *,
        model: Any = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self._definition = character if isinstance(character, Definition) else Definition.of(character, graph, model)
        self._program = self._build_program(self._definition)
        super().__init__(config_of(self._program, Roles(None).within(self._program), home()))
        self._state.status = "inactive"
        self._lease = self._state.stored.lease()
        self._changing = asyncio.Lock()
        self._state.stored.change(metadata=self._merge_metadata(metadata))
        if not self._lease.is_held:  # Or else the stored one is that of an agent which is running.
            self._store_definition()

    @classmethod
    def load(cls, name: str, graph: str | os.PathLike[str] | Graph | None = None, *, model: Any = None) -> Self:
        """Returns a stored agent, with the updates that were made to it."""
        stored = find_agent(open_database(), name).read().definition
        return cls(Definition.from_stored(name, stored, graph, model))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<Agent {self.name}: {self._state.status}>"

    @property
    def character(self) -> Character:
        return self._definition.reading.character

    @property
    def graph(self) -> Graph:
        """The agent's graph, for streaming, resuming and catching up. Its runs are this agent's."""
        return Graph._of(self._program)

    @property
    def status(self) -> Status:
        return self._state.status

    @property
    def enabled(self) -> bool:
        return self._state.stored.read().enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._state.stored.set_enabled(bool(value))

    def start(self) -> Self:
        """Starts the agent's services and tasks, or ends its maintenance."""
        return _wait_for(self.astart, "astart")

    async def astart(self) -> Self:
        async with self._changing:
            if self._state.status != "maintenance":
                await self._start_up()
            self._move("active")
        await self._lifecycle.events.wait_for_handlers()
        return self

    async def _start_up(self) -> None:
        self._require_move("starting")
        if not self.enabled:
            self._state.admit()
        if not self._lease.try_to_take(0.2):
            raise InputError(f'The agent "{self.name}" is already running elsewhere. Stop it there.', "busy")
        self._state.stored.change(run_id=secrets.token_hex(6))
        self._store_definition()
        self._move("starting")
        try:
            await self._lifecycle.configure(self._state.config)
        except BaseException as error:
            self._state.record_failure("start", describe(error))
            await self._lifecycle.close()
            self._move("error")
            self._lease.release()
            raise

    def stop(self) -> None:
        """Refuses new work at once, and gives what is under way 30 seconds."""
        _wait_for(self.astop, "astop")

    async def astop(self) -> None:
        async with self._changing:
            if self._state.status == "inactive":
                return
            self._move("stopping")
            try:
                deadline = time.monotonic() + _DRAIN_SECONDS
                while self._lifecycle.runs and time.monotonic() < deadline:
                    await asyncio.sleep(0.02)
                await self._lifecycle.close()
                self._move("inactive")
            except BaseException:
                self._move("error")
                raise
            finally:
                self._lease.release()
        await self._lifecycle.events.wait_for_handlers()

    def maintain(self) -> None:
        """Refuses messages and holds tasks back, while services stay up."""
        run_blocking(self.amaintain())

    async def amaintain(self) -> None:
        async with self._changing:
            self._move("maintenance")
        await self._lifecycle.events.wait_for_handlers()

    def update(self, *, metadata: Mapping[str, Any] | None = None, **fields: Any) -> None:
        """Replaces fields of the character, `plugins` among them. If any is wrong, nothing changes."""
        _wait_for(lambda: self.aupdate(metadata=metadata, **fields), "aupdate")

    async def aupdate(self, *, metadata: Mapping[str, Any] | None = None, **fields: Any) -> None:
        async with self._changing:
            definition = self._definition.with_fields(fields)
            program = self._build_program(definition)
            config = config_of(program, Roles(None).within(program), self._state.config.store.folder)
            self._state.secrets.add(config.masked)
            merged_metadata = self._merge_metadata(metadata)
            if self._state.status in ("active", "maintenance"):
                await self._lifecycle.configure(config)
            self._definition = definition
            self._program = program
            self._state.config = config
            self._state.stored.change(metadata=merged_metadata)
            self._store_definition()
            changed = list(fields)
            if metadata:
                changed.append("metadata")
            self._state.stored.note("update", ", ".join(changed))
        await self.aemit("agent:updated", fields=changed)

    def health(self) -> dict[str, Any]:
        return run_blocking(self.ahealth())

    async def ahealth(self) -> dict[str, Any]:
        standing = self._state.stored.read()
        services = await self._lifecycle.services.health()
        is_up = standing.enabled and self._state.status == "active"
        return {
            "name": self.name,
            "healthy": is_up and all(service["healthy"] for service in services),
            "enabled": standing.enabled,
            "status": self._state.status,
            "run_id": standing.run_id,
            "created": standing.created,
            "updated": standing.updated,
            "metadata": standing.metadata,
            "checked": time.time(),
            "capabilities": list(self._program.spec.tools),
            "plugins": [plugin.name for plugin in self._state.plugins],
            "services": services,
            "errors": [entry for entry in self.log() if entry["is_error"]][-10:],
        }

    def handle(self, message: Input, **arguments: Unpack[RunArguments]) -> Run:
        """Runs the graph on a message, in the thread "default" unless another is named."""
        return run_blocking(self.ahandle(message, **arguments))

    async def ahandle(self, message: Input, **arguments: Unpack[RunArguments]) -> Run:
        arguments.setdefault("thread", "default")
        return await self.graph.arun(message, **arguments)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return await self.astart()

    async def __aexit__(self, *_: object) -> None:
        await self.astop()

    def _merge_metadata(self, new: Mapping[str, Any] | None) -> dict[str, Any]:
        stored = self._state.stored.read().metadata
        added: dict[str, Any] = json.loads(self._state.storable(dict(new or {}), "The metadata"))
        return stored | added

    def _store_definition(self) -> None:
        self._state.stored.change(definition=self._state.secrets.scrub(self._definition.to_stored()))

    def _build_program(self, definition: Definition) -> Program:
        return replace(definition.build_program(), runtime=self)

    def _require_move(self, status: Status) -> None:
        legal = _MOVES[self._state.status]
        if status not in legal:
            message = f'The agent "{self.name}" is {self._state.status}, and can only become {" or ".join(legal)}.'
            raise InputError(message, "bad-status")

    def _move(self, status: Status) -> None:
        self._require_move(status)
        before = self._state.status
        self._state.status = status
        self._state.stored.change(status=status)
        self._state.stored.note("status", status)
        self._lifecycle.events.tell("agent:status_changed", before=before, status=status)
