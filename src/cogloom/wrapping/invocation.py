"""One invocation of a wrapped app, as a run: its start, its visits and its end."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand
from langgraph.types import Interrupt

from cogloom.core.events import (
    Checkpointed,
    Event,
    Noted,
    PassStart,
    Retried,
    RunFinished,
    RunStarted,
    Status,
    VisitFinished,
    VisitStarted,
)
from cogloom.engine.run import new_run_id
from cogloom.hooks.apps.plain import PlainValues
from cogloom.hooks.apps.storing import stand_ins_for, stored_form
from cogloom.hooks.apps.visits import VisitNumbers, read_writes
from cogloom.spec.app_graph import update_for
from cogloom.spec.foreign import output_of, state_of_function
from cogloom.spec.schema import END
from cogloom.stores.backlog import BackloggedRun, MakeEvent
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.util.errors import describe
from cogloom.util.secrets import Secrets, without_secrets
from cogloom.util.values import as_text, shorten, to_json
from cogloom.wrapping.app import App
from cogloom.wrapping.opening import Opening, list_secrets
from cogloom.wrapping.resuming import take_over_waiting_run

# `PlainValues` has masked these, and doing so again would cost as much as the whole conversation each time.
_MASKED_ALREADY = {"request", "update", "earlier"}


@dataclass(frozen=True)
class Place:
    """A visit, or the inside of a tool call in one."""

    invocation: Invocation
    node: str | None
    scope: str
    task: str = ""  # The namespace of the visit's task.
    has_tasks: bool = False  # It is an entrypoint or one of its tasks, so the tasks that it calls are visits.
    entered: Counter[str] = field(default_factory=Counter)  # The tool calls that were made here, by their digests.

    def emit(self, event: Event) -> None:
        self.emit_later(lambda: event)

    def emit_later(self, make_event: MakeEvent) -> None:
        """Records an event of this moment, which the writing thread makes, so that the app does not wait for that."""
        self.invocation.add_event(make_event, self.node, self.scope)


current_place: ContextVar[Place | None] = ContextVar("current_place", default=None)


class Invocation:
    """Surrounds an invocation. Its methods may be called from any thread."""

    def __init__(self, app: App, opening: Opening) -> None:
        self.app = app
        self.namespace = opening.namespace
        self.is_over = False
        self.secrets = Secrets()
        self.plain = PlainValues(self.secrets)
        self.stand_ins: dict[str, str] = {}
        self.outer = Place(self, app.node, "1")
        self.final: Any = None  # The app's last state, or what its function returned.
        self.interrupts: Sequence[Interrupt] | None = None  # Empty for a stop before or after a node.
        self.failed_calls: list[tuple[BaseException, str]] = []
        self._opening = opening
        self._run = BackloggedRun(new_run_id(), {})
        self._top = Place(self, None, "")
        self._began = time.monotonic()
        self._lock = threading.RLock()
        self._numbers = VisitNumbers()
        self._errors: dict[str, list[BaseException]] = {}  # By scope.

    def __enter__(self) -> Self:
        with self.shielding_the_app():
            self._record_start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._lock:
            with self.shielding_the_app():
                self._record_end(error)
            self.is_over = True

    @contextmanager
    def shielding_the_app(self) -> Iterator[None]:
        """Ends the recording at an error in it, and lets the app go on."""
        try:
            yield
        except Exception as error:
            self._run.give_up(self.secrets.scrub(describe(error)))

    def add_event(self, make_event: MakeEvent, node: str | None, scope: str) -> None:
        with self._lock:
            if not self.is_over:  # A thread that was given up on may outlive the invocation.
                self._run.add(partial(self._complete_event, make_event, node, scope, time.time()))

    def _complete_event(self, make_event: MakeEvent, node: str | None, scope: str, when: float) -> Event:
        event = make_event()
        changes: dict[str, Any] = {"node": node, "scope": scope, "time": when}
        if self.secrets:
            data = event.model_dump(exclude=_MASKED_ALREADY)
            clean = self.secrets.scrub(data)
            if clean != data:
                event = type(event).model_validate(dict(event) | clean)
        return event.model_copy(update=changes)

    def begin_visit(self, task: str, within: Place, name: str, *, has_tasks: bool) -> Place:
        """Records that a task begins, or that its retry policy runs it again, and returns its place."""
        with self._lock:
            after = self._numbers.visits_before(within.scope, name)
            is_new = task not in self._numbers.scopes
            if is_new:
                self._numbers.begin(task, name, self._numbers.next_scope(within.scope))
            place = Place(self, f"{within.node}/{name}", self._numbers.scopes[task], task, has_tasks)
            errors = self._errors.get(place.scope)
            if is_new:
                place.emit(VisitStarted(after=after, foreign=True))
            elif errors:
                failed = self._find_failed_calls(errors[-1])
                place.emit(Retried(attempt=len(errors), error=to_json(describe(errors[-1])), failed_calls=failed))
            return place

    def finish_visit(self, place: Place, writes: Sequence[tuple[str, Any]]) -> None:
        update, targets = read_writes(writes, self.plain.of)
        with self._lock:
            self._numbers.end(place.scope, targets)
            following = targets if len(targets) > 1 else targets[0]
            place.emit(VisitFinished(update=update, route=None, next=following, foreign=True))

    def note_failure(self, place: Place, error: BaseException) -> None:
        if isinstance(error, GraphInterrupt):  # The caller may close the stream as soon as it hears of this.
            self.interrupts = error.args[0]
        else:
            self._errors.setdefault(place.scope, []).append(error)

    def _find_failed_calls(self, error: BaseException | None) -> list[str]:
        return [call for raised, call in reversed(self.failed_calls) if raised is error]

    def _record_start(self) -> None:
        opening = self._opening
        tool_context = opening.gather_tool_context()
        self.secrets.add(list_secrets(tool_context))
        self.stand_ins = stand_ins_for(tool_context)
        self._run.tool_context = self.secrets.scrub(to_json(without_secrets(tool_context)))
        asked, earlier = opening.read_conversation(self.plain)
        start = RunStarted(
            run_id=self._run.run_id,
            graph=self.app.name,
            graph_version=self.app.version,
            tags=opening.choose_tags(self.app.tags),
            user=opening.user,
            thread=opening.thread,
            values={"input": asked},
            earlier=earlier,
            sketch=self.app.sketch,
            is_wrapped=True,
            app_file=self.app.find_file(),
        )
        self._top.emit_later(partial(self._complete_start, start, opening.run_id, opening.is_resume))
        self.outer.emit(VisitStarted(began_with=PassStart(nodes=[self.app.node], values={}, inherited=[], merges={})))
        self.outer.emit(Checkpointed(entry={"input": stored_form([opening.given], self.stand_ins)}))
        if opening.snapshot:
            self.outer.emit_later(lambda: Checkpointed(entry=opening.describe_state(self.stand_ins)))
        elif opening.state_error:
            self.outer.emit(Checkpointed(entry={"state": None}))
            self.outer.emit(Noted(text=to_json(f"The thread's state was not read: {describe(opening.state_error)}")))

    def _complete_start(self, start: RunStarted, wanted_id: str | None, is_resume: bool) -> RunStarted:
        """Gives a run the id that its caller chose, unless that is taken, and links it to any run that it resumes."""
        record = Record(open_database(self._run.folder))
        if wanted_id and not record.has(wanted_id):
            self._run.run_id = wanted_id
            start = start.model_copy(update={"run_id": wanted_id})
        return take_over_waiting_run(record, start) if is_resume else start

    def _record_end(self, error: BaseException | None) -> None:
        status, reason = self._classify_ending(error)
        output = None
        if status == "completed":
            output = self.secrets.scrub(self._read_output())
            self.outer.emit(VisitFinished(update=update_for(output), route=None, next=END))
        finished = RunFinished(
            status=status,
            reason=to_json(reason),
            failed_call=next(iter(self._find_failed_calls(error)), None),
            answer=output if isinstance(output, str) else None,
            output=output,
            sources=[],
            confidence=None,
            unresolved=[],
            seconds=time.monotonic() - self._began,
        )
        self._top.emit(finished)

    def _classify_ending(self, error: BaseException | None) -> tuple[Status, str | None]:
        if isinstance(error, ParentCommand):
            return "completed", "The app handed over to the graph around it."
        if isinstance(error, GraphInterrupt):  # A subgraph raises it, where a root returns.
            return "waiting", self._explain_wait(error.args[0])
        if isinstance(error, GraphDrained):
            return "interrupted", "The app was told to stop."
        if isinstance(error, Exception):
            return "failed", describe(error)
        if self.interrupts is not None and isinstance(error, GeneratorExit | None):
            return "waiting", self._explain_wait(self.interrupts)
        if error:
            return "interrupted", "Its caller stopped it, or stopped reading its stream."
        return "completed", None

    def _explain_wait(self, interrupts: Sequence[Interrupt]) -> str:
        asked = "; ".join(as_text(self.plain.of(interrupt.value)) for interrupt in interrupts)
        if not asked:
            return "The app waits at a breakpoint."
        return f"The app waits at an interrupt: {shorten(asked, 1000)}"

    def _read_output(self) -> Any:
        if self.final is None:
            return None
        if self.app.is_function:
            return output_of(state_of_function({}, self.final))
        return output_of(self.final if isinstance(self.final, Mapping) else {"output": self.final})


def inside_call(place: Place, call_digest: str) -> Place:
    """Returns the place of the tool calls that a tool makes, which is named as under an eval."""
    place.entered[call_digest] += 1
    scope = f"{place.scope}/c{call_digest}{place.entered[call_digest]}"
    return replace(place, scope=scope, has_tasks=False, entered=Counter())
