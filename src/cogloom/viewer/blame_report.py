"""What `blame` found, as the page shows it, with the figures of `evals/reports`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.evals.reports import blame_wording
from cogloom.evals.reports.blame_wording import Finding
from cogloom.evals.reports.tables import span
from cogloom.evals.reports.wording import name_case
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, count, styled, write_number
from cogloom.viewer.wording import without_flags

_INTERVENTIONS = {"resample": "Sampling it again", "retry": "Making the failed call again", "model": "A stronger model"}


def blame_report(findings: Sequence[Finding]) -> dict[str, Any] | None:
    """Returns the page's section on blame. Each row has its cause's node, by which the page filters them."""
    if not findings:
        return None
    explained = [finding for finding in findings if finding["cause"]]
    unexplained = [finding for finding in findings if not finding["cause"]]
    causes = blame_wording.count_causes(findings)
    sums = [f"{failures} in {node}" for node, failures in causes.items()]
    if unexplained:
        sums.append(f"{len(unexplained)} with no known cause")
    return {
        "title": f"Blame, for {count(len(findings), 'failure')}: {', '.join(sums)}",
        "head": ["Case", "Began at", "Intervention", "95% interval", ""],
        "rows": [*map(_explained_row, explained), *map(_unexplained_row, unexplained)],
        "regrets": _regret_table(findings),
        "causes": Counter(map(_find_visited_node, explained)),
    }


def _find_visited_node(finding: Finding) -> str:
    return str(finding.get("visited") or finding["cause"]["node"])


def link_to_cause(finding: Finding) -> Block:
    """Links to where a failure began. An app's call may be in an earlier invocation, so its run's page finds that."""
    cause = finding["cause"]
    place = [blame_wording.find_blamed_run(finding)]
    if "call" not in cause:
        place.append(str(cause["visit"]))
    return blocks.run_link(name_place(finding), *place)


def name_place(finding: Finding) -> str:
    return f"{finding['cause']['node']}, {blame_wording.name_blamed_visit(finding)}"


def name_rescued_run(cause: Mapping[str, Any]) -> str:
    """An app is not forked, but run again."""
    return "rescued run" if "call" in cause else "rescued fork"


def _explained_row(finding: Finding) -> dict[str, Any]:
    cause = finding["cause"]
    run_id = blame_wording.find_blamed_run(finding)
    cells = [
        name_case(finding["id"], finding["repeat"]),
        link_to_cause(finding),
        describe_rescue(cause),
        styled("range", span(cause["interval"], ".2f", write_number)),
        blocks.compare_link(name_rescued_run(cause).capitalize(), run_id, cause["run_id"]),
    ]
    return {"node": _find_visited_node(finding), "cells": cells, "run_ids": [run_id, cause["run_id"]]}


def _unexplained_row(finding: Finding) -> dict[str, Any]:
    case = blocks.run_link(name_case(finding["id"], finding["repeat"]), *finding["run_ids"][-1:])
    cells = [case, styled("muted", "no known cause"), without_flags(finding["reason"]), "", ""]
    return {"node": None, "cells": cells, "run_ids": []}


def describe_rescue(cause: Mapping[str, Any]) -> str:
    intervention = _INTERVENTIONS.get(cause["intervention"]) or f"The route {cause['route']}"
    noun = "try" if cause["tries"] == 1 else "tries"
    return f"{intervention} rescued {blame_wording.count_rescues(cause)} {noun}"


def _regret_table(findings: Sequence[Finding]) -> Block:
    rows = [regret.cells(write_number) for regret in blame_wording.sum_regrets(findings)]
    if not rows:
        return ""
    return [styled("heading", blame_wording.REGRET_TITLE), blocks.table(blame_wording.REGRET_HEAD, rows)]
