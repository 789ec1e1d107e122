"""Plays a scenario to a compiled LangGraph graph that Cogloom did not build, as the one node of a graph of ours."""

import re
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.run import Run
from cogloom.core.state import State, Update
from cogloom.engine.options import Options
from cogloom.engine.run import begin
from cogloom.evals.playing.runs import carry, require_no_doubt, take_up
from cogloom.evals.playing.users import ScriptedUser
from cogloom.evals.scoring.observations import observed
from cogloom.spec.foreign import Foreign, output_of
from cogloom.spec.loader import load_program, variant_of
from cogloom.spec.source import Source
from cogloom.util.concurrency import setting
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.values import as_text, to_json

# The graph has limits of its own, and the suite has a timeout.
_UNLIMITED = {"model_calls": 10**9, "tokens": 10**15, "seconds": 10**9}


@dataclass
class _Case:
    """What the graph keeps from turn to turn."""

    store: Any
    given: Any = None
    checkpoints: Any = None
    state: dict[str, Any] = field(default_factory=dict)


_case: ContextVar[_Case] = ContextVar("case")


@node(writes=["answer", "result"])
async def _turn(state: State, ctx: InnerContext) -> Update:
    case = _case.get()
    case.state = await ctx.provided("langgraph")(case.given, checkpoints=case.checkpoints, store=case.store)
    output = output_of(case.state)
    return {"result": output, **({"answer": output} if isinstance(output, str) else {})}


def as_state(foreign: Foreign, given: Any, earlier: Sequence[Any] = ()) -> Any:
    keys = foreign.inputs
    if isinstance(given, dict) and given.keys() & set(keys):
        return given
    if "messages" in keys:
        said = given if isinstance(given, list) else [{"role": "user", "content": as_text(given)}]
        return {"messages": [*earlier, *said]}
    usual = [key for key in ("input", "question", "query", "prompt") if key in keys]
    if not usual and len(keys) != 1:
        raise InputError(f"The graph takes {', '.join(keys)}. Give each scenario's input as an object of those.")
    return {(usual or keys)[0]: given}


class LangGraphSubject:
    def __init__(self, graph: Any, text: str | None, suite: Source, probes: Sequence[Any], without: str = "") -> None:
        """`text` is that of the file that makes the graph, if it is known."""
        self._made_from, self.is_opaque = (graph, text, suite, probes), text is None
        self._name = name = re.sub(r"\W+", " ", graph.name).strip(" _").removesuffix("end") or "graph"
        nodes = {name: {"use": Foreign(graph, _turn), "next": "end"}}
        bare = load_program(
            Source({"name": name, "start": name, "nodes": nodes, "output": "result", "limits": _UNLIMITED})
        )
        inside = [
            probe | {key: f"{name}/{probe[key]}" for key in ("before", "after") if probe.get(key)} for probe in probes
        ]
        self.program = variant_of(bare, suite, inside, without and f"{name}/{without}")
        self.foreign: Foreign = self.program.nodes[name].foreign  # type: ignore[assignment]
        self.sketch, self.edges, self.code = self.foreign.sketch, self.foreign.edges, [self.foreign.code, text]

    def without(self, what: str) -> "LangGraphSubject":
        return LangGraphSubject(*self._made_from, what)

    async def play(self, user: ScriptedUser, options: Options, runs: list[Run]) -> None:
        from langgraph.store.memory import InMemoryStore

        from cogloom.hooks.apps.checkpoints import Checkpoints

        graph = self.foreign.graph
        with setting(_case, case := _Case(None if graph.store is None else InMemoryStore())):
            while turn := await user.message(runs):
                earlier = () if graph.checkpointer else case.state.get("messages", ())
                case.given = as_state(self.foreign, turn.input, earlier)
                case.checkpoints = (graph.checkpointer and case.checkpoints) or Checkpoints()
                await carry(await begin(self.program, as_text(to_json(turn.input, str)), options), runs)
                while runs[-1].status == "waiting" and (said := await user.decision(runs)):
                    await take_up(self.program, said, options, runs)
                if runs[-1].status == "failed":
                    raise CogloomError(str(runs[-1].reason).removeprefix(f'The node "{self._name}" failed: '))
                require_no_doubt(runs[-1])

    def observed(self, runs: Sequence[Run]) -> dict[str, Any]:
        """With the graph's own names for its nodes."""
        if not (seen := observed(runs)):
            return seen
        prefix = f"{self._name}/"
        visits = (event for run in runs for event in run.events if event.type == "visit_started" and not event.probe)
        return seen | {
            "path": [str(visit.node).removeprefix(prefix) for visit in visits if visit.scope.count("/") == 1],
            "edges": [(node.removeprefix(prefix), way) for node, way in seen["edges"] if node.startswith(prefix)],
        }
