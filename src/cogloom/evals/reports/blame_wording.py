"""The figures and words of what `blame` found, which the terminal and the viewer's page share."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from cogloom.evals.reports.tables import Notation, number

Finding = Mapping[str, Any]  # What `blame` found about one case.
REGRET_TITLE = "Regret: how often another route would have scored better"
REGRET_HEAD = ["Node", "Took", "Times", "Regret"]


@dataclass(frozen=True)
class Regret:
    """How the other routes did, over all the times that a node took one route."""

    node: str
    route: str
    times: int
    mean: float
    best_other_route: str | None  # None if no other ever scored better.

    def cells(self, write: Notation = number) -> list[str]:
        """Returns its row, under `REGRET_HEAD`."""
        return [self.node, self.route, str(self.times), write(self.mean, ".2f")]


def sum_regrets(findings: Sequence[Finding]) -> list[Regret]:
    choices_by_route = defaultdict(list)
    for finding in findings:
        for choice in finding["regrets"]:
            choices_by_route[choice["node"], choice["route"]].append(choice)
    regrets = []
    for (node, route), choices in choices_by_route.items():
        mean = fmean(choice["regret"] for choice in choices)
        regrets.append(Regret(node, route, len(choices), mean, _find_best_other_route(choices)))
    return regrets


def _find_best_other_route(choices: Sequence[Mapping[str, Any]]) -> str | None:
    shares_better = defaultdict[str, float](float)
    for choice in choices:
        for route, counts in choice["others"].items():
            shares_better[route] += counts["better"] / counts["tries"]
    if not any(shares_better.values()):
        return None
    return max(shares_better, key=lambda route: shares_better[route])


def count_causes(findings: Sequence[Finding]) -> dict[str, int]:
    """Counts the failures that began in each node, the most first."""
    nodes = Counter(finding["cause"]["node"] for finding in findings if finding["cause"])
    return dict(nodes.most_common())


def find_blamed_run(finding: Finding) -> str:
    """Returns the id of the run in which a case's failure began. The case must have a cause."""
    return str(finding["run_ids"][finding["cause"]["turn"] - 1])


def name_blamed_visit(finding: Finding) -> str:
    """Returns the visit or an app's call at which a case's failure began, with its turn if the case had several."""
    cause = finding["cause"]
    place = f"call {cause['call']}" if "call" in cause else f"visit {cause['visit']}"
    if "tool" in cause:
        place = f"{place} ({cause['tool']})"
    if len(finding["run_ids"]) > 1:
        return f"{place} of turn {cause['turn']}"
    return place


def count_rescues(cause: Mapping[str, Any]) -> str:
    return f"{round(cause['effect'] * cause['tries'])} of {cause['tries']}"
