"""Plays a case on a LangGraph app, or on a function that was made into one, as the one node of a graph of ours."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.run import Run
from cogloom.core.state import State, Update
from cogloom.engine.models import prepare_models
from cogloom.engine.options import Options
from cogloom.engine.run import start_run
from cogloom.evals.playing.subject import CaseRuns, Subject
from cogloom.evals.scoring.observations import observe_runs, start_of
from cogloom.evals.suites.scenarios import Scenario, Turn
from cogloom.evals.wrapped_runs import read_invocations
from cogloom.spec.app_graph import as_state, declare_graph_around, name_wrapping_node, update_for
from cogloom.spec.foreign import Foreign, output_of
from cogloom.spec.functional import function_of
from cogloom.spec.loader import load_program, variant_of
from cogloom.spec.source import Source
from cogloom.util.concurrency import set_during
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.files import read_text
from cogloom.util.values import as_text, to_json

# The graph has limits of its own, and the suite has a timeout.
_UNLIMITED = {"model_calls": 10**9, "tokens": 10**15, "seconds": 10**9}


@dataclass
class _AppState:
    """What the graph keeps from turn to turn of one case."""

    store: Any  # The case's own LangGraph store, if the graph uses one.
    input: Any = None  # What the present turn gives to the graph.
    checkpoints: Any = None
    values: dict[str, Any] = field(default_factory=dict)  # The graph's state after the latest turn.


_app_state: ContextVar[_AppState] = ContextVar("app_state")


@node(writes=["answer", "result"])
async def _turn(state: State, ctx: InnerContext) -> Update:
    """Runs the LangGraph graph for one turn. This is the only node of the graph that wraps it.

    The input comes from `_app_state` and not from `state`, since it may hold objects that the record cannot store.
    """
    app = _app_state.get()
    app.values = await ctx.provided("langgraph")(app.input, checkpoints=app.checkpoints, store=app.store)
    return update_for(output_of(app.values))


class LangGraphSubject(Subject):
    """A user's own LangGraph graph. A case that was cut short begins again."""

    can_fork = False
    takes_decisions_together = True

    def __init__(
        self,
        graph: Any,
        file: Path | None,
        suite: Source,
        probes: Sequence[Any],
        without: str = "",
        *,
        variable: str | None = None,
    ) -> None:
        """Wraps `graph` as the only node of a Cogloom graph, so that its runs are recorded and can be probed.

        `file` is the one that makes the graph, if that is known. `without` names a node to leave out.
        `variable` is the graph's name in that file.
        """
        name = name_wrapping_node(graph)
        self._name = name
        self._made_from = (graph, file, suite, probes)
        self._variable = variable

        wrapper = load_program(declare_graph_around(Foreign(graph, _turn, file=file), variable, limits=_UNLIMITED))
        # The suite names the graph's nodes by themselves, and the wrapper knows each as "name/node".
        inner_probes = [_prefix_place(probe, name) for probe in probes]
        left_out = f"{name}/{without}" if without else ""
        self.program = variant_of(wrapper, suite, inner_probes, left_out)

        self.foreign: Foreign = self.program.nodes[name].foreign  # type: ignore[assignment]
        self.sketch = self.foreign.sketch
        self.edges = self.foreign.edges
        text = read_text(file, 2**24) if file else None
        self.code = [self.foreign.code, text]  # What its fingerprint is made from.
        has_its_own_file = self.foreign.is_function and inspect.isfunction(function_of(graph))
        self.is_opaque = text is None and not has_its_own_file  # Then its fingerprint may miss a change.

    def without(self, what: str) -> "LangGraphSubject":
        """Returns the same graph with one node left out."""
        return LangGraphSubject(*self._made_from, what, variable=self._variable)

    async def prepare(self, options: Options) -> None:
        """Loads the model that replaces the graph's own, if there is one."""
        await prepare_models(self.program, replace(options, app_model=options.model))

    @contextmanager
    def playing(self, case: CaseRuns, scenario: Scenario) -> Iterator[None]:
        """Gives the case its own thread, and an empty store if the graph uses one, so that cases share no data."""
        from langgraph.store.memory import InMemoryStore

        case.options = replace(case.options, thread=f"eval-{case.name}", app_model=case.options.model)
        store = None if self.foreign.graph.store is None else InMemoryStore()
        with set_during(_app_state, _AppState(store)):
            yield

    def has_recorded_next_run(self, case: CaseRuns) -> bool:
        """Returns False, since what the graph keeps between turns is only in memory, and is lost with the process."""
        return False

    async def start(self, case: CaseRuns, turn: Turn, *, is_recorded: bool) -> None:
        """Runs the graph on the user's message, with what it has kept of the case's earlier turns."""
        from cogloom.hooks.apps.checkpoints import Checkpoints

        app = _app_state.get()
        if self.foreign.graph.checkpointer:  # The graph remembers earlier turns, in checkpoints that the case keeps.
            app.input = as_state(self.foreign, turn.input)
            app.checkpoints = app.checkpoints or Checkpoints()
        else:  # The graph remembers nothing, so it is given the conversation again.
            app.input = as_state(self.foreign, turn.input, app.values.get("messages", ()))
            app.checkpoints = Checkpoints()
        await self._run_turn(case, turn)

    async def start_again(self, case: CaseRuns, turn: Turn, earlier: Run) -> None:
        """Starts a run as an earlier one began. For a wrapped app's, that is with its exact input, state and store."""
        if not start_of(earlier).is_wrapped:
            await self.start(case, turn, is_recorded=False)
            return
        from cogloom.hooks.apps.checkpoints import Checkpoints
        from cogloom.hooks.apps.scratch_store import ScratchStore
        from cogloom.hooks.apps.storing import stand_ins_for

        first, *_ = read_invocations(earlier, stand_ins_for(case.options.tool_context or {}))
        if not first.is_whole:
            raise InputError(f"The input or the state that the run {earlier.run_id} began with could not be stored.")
        app = _app_state.get()
        app.input = first.given
        app.checkpoints = Checkpoints()
        if first.state:
            app.checkpoints.begin_with(first.state, str(case.options.thread))
        if self.foreign.graph.store is not None:
            app.store = ScratchStore(self.foreign.graph.store)
        await self._run_turn(case, turn)

    async def _run_turn(self, case: CaseRuns, turn: Turn) -> None:
        input_for_the_record = as_text(to_json(turn.input, str))
        frame = await start_run(self.program, input_for_the_record, case.options)
        await case.run_to_its_end(frame)

    def error_of(self, run: Run) -> CogloomError:
        """Returns a failed run's error, without the name of the wrapping node, which the user has never seen."""
        return CogloomError(str(run.reason).removeprefix(f'The node "{self._name}" failed: '))

    def observe(self, runs: Sequence[Run]) -> dict[str, Any]:
        """Returns the fields of a Case that say what the runs did, with the graph's own names for its nodes."""
        if not runs:
            return {}
        fields = observe_runs(runs)
        prefix = f"{self._name}/"
        path = []
        for run in runs:
            for event in run.events:
                if event.type != "visit_started" or event.probe:
                    continue
                is_directly_inside_the_wrapper = event.scope.count("/") == 1  # And so not in one of its subgraphs.
                if is_directly_inside_the_wrapper:
                    path.append(str(event.node).removeprefix(prefix))
                elif self.foreign.is_function and event.foreign:  # One of its tasks.
                    path.append(str(event.node).rpartition("/")[2])
        if self.foreign.is_function:
            return fields | {"path": path, "edges": []}
        edges = [(source.removeprefix(prefix), way) for source, way in fields["edges"] if source.startswith(prefix)]
        return fields | {"path": path, "edges": edges}


def _prefix_place(probe: dict[str, Any], outer: str) -> dict[str, Any]:
    """Returns a probe whose `before` or `after` names its node as "outer/node"."""
    return probe | {side: f"{outer}/{probe[side]}" for side in ("before", "after") if probe.get(side)}
