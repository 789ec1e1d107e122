"""The task benchmark: does an agent get real work done with tools?"""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Annotated, Any, Literal

from pydantic import Field

from cogloom.bench.benchmark import Benchmark, Figures, Trial, material
from cogloom.bench.subjects import Subject
from cogloom.bench.tasks import metrics, score, tools
from cogloom.bench.tasks.world import CONDUCT
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.core.limits import Positive
from cogloom.evals.scoring.cases import Case
from cogloom.spec.source import Source
from cogloom.spec.validation import copied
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
        """A task depends only on the seed, its world and its number there."""
        worlds = list(dict.fromkeys(self.worlds))
        for at in range(self.tasks):
            number, name = at // len(worlds), worlds[at % len(worlds)]
            rng = Random(seed := f"{self.seed} {name} {number}")
            world = WORLDS[name](WORLDS[name].invent(rng))
            forms = list(world.policy_tasks(rng) if self.policy else world.tasks(rng))
            task = forms[number % len(forms)]
            after = score.state_after(name, world.data, task.changes)
            yield {
                "id": f"{name} {number + 1}",
                "input": {"input": task.request, _POLICY: f"{world.rules}\n{CONDUCT}"} if self.policy else task.request,
                "tool_context": {"world": name, "data": world.data, "seed": seed, "faults": self.faults, "tried": []},
                "ground_truth": {"before": world.data, "after": after, "says": task.says},
                "metadata": {"world": name, "kind": task.kind, "changes": task.changes},
            }

    def _trial(self, subject: Subject) -> Trial:
        subject.require_a_graph_or_model(self.name)
        graph = subject.source(None) if subject.program else Source(copied(material("tasks/loop.yaml")))
        offered = {name: tool for world in self.worlds for name, tool in tools.declared(WORLDS[world]).items()}
        graph.data |= {"name": f"bench {self.name}", "tools": offered}
        if self.policy:
            graph.data["state"] = {**(graph.data.get("state") or {}), _POLICY: {"type": "string", "default": ""}}
            graph.data["instructions"] = f"{{{{ {_POLICY} }}}}"
        for declared in graph.data["nodes"].values():  # What names the graph's own tools cannot stand.
            if declared.get("tools"):
                del declared["tools"]
            (declared.get("with") or {}).pop("lookup", None)
        evaluators = [score.right_state, score.right_reply]
        return Trial(graph, list(self._scenarios()), evaluators, subject.model, self.timeout)

    def _figures(self, cases: Sequence[Case], trial: Trial) -> Figures:
        return metrics.figures_of(cases)

    _sections = staticmethod(metrics.sections)
    _grids = staticmethod(metrics.grids)
