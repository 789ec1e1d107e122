"""Gives each failing run one cause, and sums up the runs that share each."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cogloom.monitoring.failures.causes import STOPPED, Cause, read_stops, read_troubles
from cogloom.monitoring.failures.complaints import choose_complaint, group_complaints
from cogloom.monitoring.failures.messages import merge_variants
from cogloom.monitoring.figures import ScoresByName, select_scores, summarise_group
from cogloom.monitoring.results import Example, Failure, Group
from cogloom.stores.database import Database
from cogloom.stores.record import RunFilter
from cogloom.stores.run_stats import ChosenRuns, FailedScore, RunRow
from cogloom.util.values import shorten

_EXAMPLES = 3
_EXAMPLE_LENGTH = 300
_CONTROLS = 200  # How many runs that did not fail are read, to learn which troubles are usual.
_KEYS = {
    "error": "error in {where}: {why}",
    "limit": "limit on {why}, in {where}",
    "stopped": "stopped in {where}: {why}",
    "tool": "tool {where} failed: {why}",
    "refusal": "action {where} refused {why}",
    "verdict": "verdict of {where}: {why}",
    "complaint": "{where}: {why}",
    "score": "{where}: {why}",
}


def summarise_failures(database: Database, wanted: RunFilter, warnings: list[str]) -> list[Group]:
    """Returns the groups of the wanted runs that are failing. Each graph has its own, which come largest first."""
    chosen = ChosenRuns(database, replace(wanted, is_failing=True))
    by_graph = defaultdict(list)
    for run in chosen.read_runs():
        by_graph[run.graph].append(run)
    scores = chosen.read_scores()
    failed_scores = chosen.read_failed_scores()
    groups = []
    for graph, runs in sorted(by_graph.items()):
        causes = _find_causes(database, replace(wanted, graphs=[graph]), runs, failed_scores, warnings)
        groups += _summarise_causes(runs, causes, scores)
    return groups


def _find_causes(
    database: Database,
    wanted: RunFilter,
    runs: Sequence[RunRow],
    failed_scores: Mapping[str, list[FailedScore]],
    warnings: list[str],
) -> dict[str, Cause]:
    """Returns the cause of each of one graph's failing runs. What the record shows comes before what anyone said."""
    causes = read_stops(database, [run for run in runs if run.status in STOPPED])
    others = [run for run in runs if run.status not in STOPPED]
    troubles = read_troubles(database, others)
    usual = _find_usual_troubles(database, wanted, troubles)
    complaints = []
    for run in others:
        failed = failed_scores.get(run.run_id, [])
        unusual = [cause for cause in troubles[run.run_id] if cause not in usual]
        complaint = choose_complaint(failed)
        if unusual:
            causes[run.run_id] = unusual[0]
        elif complaint:
            complaints.append(complaint)
        elif failed:
            causes[run.run_id] = Cause(
                "score", ", ".join(sorted(score.name for score in failed)), "no reason was given"
            )
        else:
            causes[run.run_id] = Cause("verdict", "", run.status)
    return _merge_causes(causes) | group_complaints(database, complaints, warnings)


def _find_usual_troubles(database: Database, wanted: RunFilter, troubles: Mapping[str, list[Cause]]) -> set[Cause]:
    """Returns the troubles that explain nothing, since good runs have them at least half as often as failing ones."""
    in_failing = Counter(cause for causes in troubles.values() for cause in causes)
    if not in_failing:
        return set()
    completed = ChosenRuns(database, replace(wanted, status="completed", is_failing=False, run_ids=None))
    controls = [run for run in completed.read_runs(limit=_CONTROLS) if run.run_id not in troubles]
    in_good = Counter(cause for causes in read_troubles(database, controls).values() for cause in causes)
    usual = set()
    for cause, count in in_good.items():
        if count >= 5 and 2 * count / len(controls) >= in_failing[cause] / len(troubles):
            usual.add(cause)
    return usual


def _merge_causes(causes: Mapping[str, Cause]) -> dict[str, Cause]:
    """Makes equal the errors that differ in one word, and the limits that differ only in the node that met them."""
    messages = defaultdict(set)
    nodes: dict[str, Counter[str]] = defaultdict(Counter)
    for cause in causes.values():
        if cause.kind in ("error", "tool"):
            messages[cause.kind, cause.where].add(cause.why)
        elif cause.kind == "limit":
            nodes[cause.why][cause.where] += 1
    forms = {place: merge_variants(found) for place, found in messages.items()}
    places = {limit: " or ".join(node for node, _ in counts.most_common()) for limit, counts in nodes.items()}
    merged = dict(causes)
    for run_id, cause in causes.items():
        if cause.kind in ("error", "tool"):
            merged[run_id] = Cause(cause.kind, cause.where, forms[cause.kind, cause.where][cause.why], cause.detail)
        elif cause.kind == "limit":
            merged[run_id] = Cause(cause.kind, places[cause.why], cause.why, cause.detail)
    return merged


def _summarise_causes(runs: Sequence[RunRow], causes: Mapping[str, Cause], scores: ScoresByName) -> list[Group]:
    by_cause = defaultdict(list)
    for run in runs:
        by_cause[causes[run.run_id]].append(run)
    scores = select_scores(runs, scores)
    groups = []
    for cause, members in sorted(by_cause.items(), key=lambda item: -len(item[1])):
        key = _KEYS[cause.kind].format(where=cause.where or "the graph", why=cause.why)
        run_ids = [run.run_id for run in members]
        failure = Failure(kind=cause.kind, where=cause.where, why=cause.why, examples=_pick_examples(run_ids, causes))
        groups.append(summarise_group(key, members, scores).model_copy(update={"run_ids": run_ids, "failure": failure}))
    return groups


def _pick_examples(run_ids: Sequence[str], causes: Mapping[str, Cause]) -> list[Example]:
    """Returns the newest few runs whose own words differ."""
    by_text: dict[str, str] = {}
    for run_id in run_ids:
        by_text.setdefault(causes[run_id].detail, run_id)
        if len(by_text) == _EXAMPLES:
            break
    return [Example(run_id=run_id, text=shorten(text, _EXAMPLE_LENGTH)) for text, run_id in by_text.items()]
