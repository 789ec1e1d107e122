"""The action benchmark: does the evaluator stop the wrong calls, and let the right ones through?"""

from collections.abc import Sequence
from pathlib import Path

from cogloom.bench.actions import metrics, probes, tables
from cogloom.bench.actions.proposals import read_proposals
from cogloom.bench.benchmark import Benchmark, EvalSetup, Figures
from cogloom.bench.subjects import Subject, add_probes, isolate_evaluator
from cogloom.bench.verdicts.probes import read_verdict
from cogloom.evals.scoring.cases import Case
from cogloom.util.errors import InputError


class ActionsConfig(Benchmark):
    name = "actions"

    file: Path

    def _trial(self, subject: Subject) -> EvalSetup:
        subject.require_a_graph_or_model(self.name)
        proposals = read_proposals(self.file)
        graph, name = isolate_evaluator(subject)
        evaluator = graph.data["nodes"][name]
        if evaluator["use"] == "evaluate":  # Even a small model is asked, since that is how one finds out.
            evaluator["with"] = {**(evaluator.get("with") or {}), "actions": True}
        elif subject.program and "judges_actions" not in subject.program.nodes[name].traits:
            raise InputError(f'The node "{name}" does not judge actions. Give it the trait judges_actions.')
        if any(proposal.instructions for proposal in proposals):
            graph.data["instructions"] = f"{{{{ {probes.KEY}.instructions }}}}"
        placed = [{"use": probes.propose, "before": name}, {"use": read_verdict, "before": "end"}]
        graph = add_probes(graph, self.name, probes.KEY, placed)
        scenarios = [
            {
                "id": proposal.id,
                "input": {probes.KEY: proposal.scene},
                "ground_truth": proposal.right,
                "metadata": {"task": proposal.task or proposal.id, "tool": proposal.call.name},
            }
            for proposal in proposals
        ]
        return EvalSetup(graph, scenarios, [metrics.right], subject.model, self.timeout)

    def _figures(self, cases: Sequence[Case], trial: EvalSetup) -> Figures:
        return metrics.figures_of(cases)

    _sections = staticmethod(tables.sections)
    _grids = staticmethod(tables.grids)
