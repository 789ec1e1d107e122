"""Plays a case on a compiled LangGraph graph that Cogloom did not build, as the one node of a graph of ours."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.run import Run
from cogloom.core.state import State, Update
from cogloom.engine.options import Options
from cogloom.engine.run import start_run
from cogloom.evals.playing.subject import CaseRuns, Fork, Subject
from cogloom.evals.scoring.observations import observed
from cogloom.evals.suites.scenarios import Scenario, Turn
from cogloom.spec.foreign import Foreign, output_of
from cogloom.spec.loader import load_program, variant_of
from cogloom.spec.source import Source
from cogloom.util.concurrency import set_during
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.values import as_text, to_json

CANNOT_FORK = "A LangGraph graph cannot be forked. Make it a node of a Cogloom graph, and evaluate that."
# The graph has limits of its own, and the suite has a timeout.
_UNLIMITED = {"model_calls": 10**9, "tokens": 10**15, "seconds": 10**9}


@dataclass
class _AppState:
    """What the graph keeps from turn to turn of one case."""

    store: Any
    input: Any = None
    checkpoints: Any = None
    values: dict[str, Any] = field(default_factory=dict)


_app_state: ContextVar[_AppState] = ContextVar("app_state")


@node(writes=["answer", "result"])
async def _turn(state: State, ctx: InnerContext) -> Update:
    app = _app_state.get()
    app.values = await ctx.provided("langgraph")(app.input, checkpoints=app.checkpoints, store=app.store)
    output = output_of(app.values)
    if isinstance(output, str):
        return {"result": output, "answer": output}
    return {"result": output}


def as_state(foreign: Foreign, given: Any, earlier: Sequence[Any] = ()) -> Any:
    """Returns a turn's input as the graph takes it. Raises InputError if it is not clear which key it goes in."""
    keys = foreign.inputs
    if isinstance(given, dict) and given.keys() & set(keys):
        return given
    if "messages" in keys:
        messages = given if isinstance(given, list) else [{"role": "user", "content": as_text(given)}]
        return {"messages": [*earlier, *messages]}
    for key in ("input", "question", "query", "prompt"):
        if key in keys:
            return {key: given}
    if len(keys) != 1:
        raise InputError(f"The graph takes {', '.join(keys)}. Give each scenario's input as an object of those.")
    return {keys[0]: given}


class LangGraphSubject(Subject):
    """Another's LangGraph graph. A case that was cut short begins again, and no run can be forked."""

    takes_decisions_together = True

    def __init__(self, graph: Any, text: str | None, suite: Source, probes: Sequence[Any], without: str = "") -> None:
        """`text` is that of the file that makes the graph, if it is known. `without` names a node to leave out."""
        name = re.sub(r"\W+", " ", graph.name).strip(" _").removesuffix("end") or "graph"
        self._name = name
        self._made_from = (graph, text, suite, probes)
        self.is_opaque = text is None

        nodes = {name: {"use": Foreign(graph, _turn), "next": "end"}}
        declaration = {"name": name, "start": name, "nodes": nodes, "output": "result", "limits": _UNLIMITED}
        bare = load_program(Source(declaration))
        inner_probes = [_moved_inside(name, probe) for probe in probes]
        left_out = f"{name}/{without}" if without else ""
        self.program = variant_of(bare, suite, inner_probes, left_out)

        self.foreign: Foreign = self.program.nodes[name].foreign  # type: ignore[assignment]
        self.sketch = self.foreign.sketch
        self.edges = self.foreign.edges
        self.code = [self.foreign.code, text]

    def without(self, what: str) -> "LangGraphSubject":
        return LangGraphSubject(*self._made_from, what)

    async def prepare(self, options: Options) -> None:
        """Does nothing, since the graph has made its own models."""

    @contextmanager
    def playing(self, case: CaseRuns, scenario: Scenario) -> Iterator[None]:
        from langgraph.store.memory import InMemoryStore

        case.options = replace(case.options, thread=f"eval-{case.name}")
        store = None if self.foreign.graph.store is None else InMemoryStore()
        with set_during(_app_state, _AppState(store)):
            yield

    def has_recorded_next_run(self, case: CaseRuns) -> bool:
        return False

    async def start(self, case: CaseRuns, turn: Turn, *, is_recorded: bool) -> None:
        from cogloom.hooks.apps.checkpoints import Checkpoints

        app = _app_state.get()
        if self.foreign.graph.checkpointer:
            app.input = as_state(self.foreign, turn.input)
            app.checkpoints = app.checkpoints or Checkpoints()
        else:  # The graph remembers nothing, so it is given the conversation again.
            app.input = as_state(self.foreign, turn.input, app.values.get("messages", ()))
            app.checkpoints = Checkpoints()
        frame = await start_run(self.program, as_text(to_json(turn.input, str)), case.options)
        await case.run_to_its_end(frame)

    async def fork(self, case: CaseRuns, fork: Fork) -> None:
        raise InputError(CANNOT_FORK)

    def error_of(self, run: Run) -> CogloomError:
        return CogloomError(str(run.reason).removeprefix(f'The node "{self._name}" failed: '))

    def observe(self, runs: Sequence[Run]) -> dict[str, Any]:
        """Returns the fields of a Case that say what the runs did, with the graph's own names for its nodes."""
        fields = observed(runs)
        if not fields:
            return fields
        prefix = f"{self._name}/"
        visits = (event for run in runs for event in run.events if event.type == "visit_started" and not event.probe)
        return fields | {
            "path": [str(visit.node).removeprefix(prefix) for visit in visits if visit.scope.count("/") == 1],
            "edges": [(node.removeprefix(prefix), way) for node, way in fields["edges"] if node.startswith(prefix)],
        }


def _moved_inside(outer: str, probe: dict[str, Any]) -> dict[str, Any]:
    """Returns a probe whose place is named from outside the node `outer`."""
    return probe | {side: f"{outer}/{probe[side]}" for side in ("before", "after") if probe.get(side)}
