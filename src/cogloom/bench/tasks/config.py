"""The task benchmark: does an agent get real work done with tools?"""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Annotated, Any, Literal

from pydantic import Field

from cogloom.bench.benchmark import Benchmark, EvalSetup, Figures, read_bench_file
from cogloom.bench.subjects import Subject
from cogloom.bench.tasks import metrics, score, tables, tools
from cogloom.bench.tasks.world import CONDUCT
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.core.limits import Positive
from cogloom.evals.scoring.cases import Case
from cogloom.spec.source import Source
from cogloom.spec.validation import copy_containers
from cogloom.util.frozen import OneOrMore

_POLICY = "bench_policy"
WorldName = Literal["shop", "bank", "office", "library"]


class TasksConfig(Benchmark):
    name = "tasks"

    tasks: Annotated[Positive, Field(le=20_000)] = 48
    worlds: Annotated[list[WorldName], OneOrMore, Field(min_length=1)] = ["shop", "bank", "office", "library"]
    faults: float = Field(0, ge=0, le=1, description="The share of calls that fail the first time.")
    policy: bool = Field(False, description="Tasks under rules, where it may be right to refuse, ask or do nothing.")

    def _scenarios(self) -> Iterator[dict[str, Any]]:
        worlds = list(dict.fromkeys(self.worlds))
        for at in range(self.tasks):
            number, world_index = divmod(at, len(worlds))
            yield self._make_scenario(worlds[world_index], number)

    def _make_scenario(self, world_name: str, number: int) -> dict[str, Any]:
        """Makes one task, which depends only on the seed, its world and its number there."""
        seed = f"{self.seed} {world_name} {number}"
        rng = Random(seed)
        world_type = WORLDS[world_name]
        world = world_type(world_type.invent(rng))
        tasks = list(world.policy_tasks(rng) if self.policy else world.tasks(rng))
        task = tasks[number % len(tasks)]
        after = score.state_after(world_name, world.data, task.changes)
        request: str | dict[str, str] = task.request
        if self.policy:
            request = {"input": task.request, _POLICY: f"{world.rules}\n{CONDUCT}"}
        return {
            "id": f"{world_name} {number + 1}",
            "input": request,
            "tool_context": {"world": world_name, "data": world.data, "seed": seed, "faults": self.faults, "tried": []},
            "ground_truth": {"before": world.data, "after": after, "says": task.says},
            "metadata": {"world": world_name, "kind": task.kind, "changes": task.changes},
        }

    def _trial(self, subject: Subject) -> EvalSetup:
        subject.require_a_graph_or_model(self.name)
        graph = (
            subject.copy_graph(None) if subject.program else Source(copy_containers(read_bench_file("tasks/loop.yaml")))
        )
        offered: dict[str, Any] = {}
        for world in self.worlds:
            offered |= tools.declared(WORLDS[world])
        graph.data |= {"name": f"bench {self.name}", "tools": offered}
        if self.policy:
            graph.data["state"] = {**(graph.data.get("state") or {}), _POLICY: {"type": "string", "default": ""}}
            graph.data["instructions"] = f"{{{{ {_POLICY} }}}}"
        for declared in graph.data["nodes"].values():  # What names the graph's own tools cannot stand.
            if declared.get("tools"):
                del declared["tools"]
            if declared.get("with"):
                declared["with"].pop("lookup", None)
        evaluators = [score.right_state, score.right_reply]
        return EvalSetup(graph, list(self._scenarios()), evaluators, subject.model, self.timeout)

    def _figures(self, cases: Sequence[Case], trial: EvalSetup) -> Figures:
        return metrics.figures_of(cases)

    _sections = staticmethod(tables.sections)
    _grids = staticmethod(tables.grids)
