"""Any two evals side by side: what each ran on, their scores, and each scenario's two outputs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.evals.reports import comparisons
from cogloom.evals.reports.comparisons import ChangedScenario, Directions
from cogloom.evals.reports.wording import Figures
from cogloom.evals.scoring.cases import Case
from cogloom.stores.database import Database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.util.errors import InputError
from cogloom.util.values import digest
from cogloom.viewer import blocks, eval_changes, eval_report
from cogloom.viewer.blocks import Block, count, styled
from cogloom.viewer.case_wording import word_case
from cogloom.viewer.eval_cases import order_of
from cogloom.viewer.eval_heading import make_heading, summary_in, word_scores
from cogloom.viewer.evals import read_cases
from cogloom.viewer.paging import SIZE, paged

_MOST_NAMED = 5
_KINDS = {
    "regressed": "regressed",
    "improved": "improved",
    "reworded": "with the same scores and another output",
    "same": "the same",
}


@dataclass(frozen=True)
class _Side:
    heading: dict[str, Any]
    summary: Figures  # Empty until the eval has ended.
    cases: list[Case]


def pair_for(database: Database, first: str, second: str, page: int = 1, size: int = SIZE) -> dict[str, Any]:
    """Returns the second eval against the first, with one page of their scenarios, those that got worse first."""
    before = _read_side(database, first)
    after = _read_side(database, second)
    old_cases = _match_scenarios(before.cases, after.cases)
    shared_ids = {case.id for case in old_cases}
    new_cases = [case for case in after.cases if case.id in shared_ids]
    directions = _find_shared_scores(before, after)

    changed = comparisons.find_changed(new_cases, old_cases, directions)
    scenarios = [*changed, *_list_unchanged(new_cases, old_cases, changed)]
    paging = paged(page, len(scenarios), size)
    figures: Block = ""
    if scenarios:
        scores = comparisons.score_changes(new_cases, old_cases, directions)
        costs = comparisons.cost_changes(new_cases, old_cases)
        table = eval_report.change_table(scores, costs, comparisons.describe_changes(changed))
        figures = blocks.section(f"The change, in the {count(len(scenarios), 'scenario')} that both have", table)
    return paging.as_json() | {
        "ids": [before.heading["eval_id"], after.heading["eval_id"]],
        "title": " and ".join(dict.fromkeys([before.heading["name"], after.heading["name"]])),
        "sides": _tabulate_sides(before, after),
        "figures": figures,
        "notices": [styled("notice", text) for text in _list_notices(before, after, shared_ids, directions)],
        "heading": _count_kinds(scenarios),
        "head": eval_changes.HEAD,
        "rows": [eval_changes.make_row(scenario) for scenario in paging.cut(scenarios)],
    }


def _read_side(database: Database, name: str) -> _Side:
    stored = StoredEval.find(database, name)
    if stored.eval_id.startswith(TUNING):
        raise InputError(f"{stored.eval_id} is a tuning. Run its suite on the tuned graph, and compare that eval.")
    row = stored.row()
    summary = summary_in(row)
    return _Side(make_heading(database, row, summary), summary or {}, read_cases(stored).group())


def _match_scenarios(before: Sequence[Case], after: Sequence[Case]) -> list[Case]:
    """Returns the earlier cases that were asked what a later one was, and expected the same, each with that one's id.

    A scenario that has no id of its own is numbered, so one that is put in above it gives it another id.
    """
    old_questions = {case.id: digest(case.digest, case.ground_truth) for case in before}
    new_questions = {case.id: digest(case.digest, case.ground_truth) for case in after}
    new_ids = {id: id for id, question in old_questions.items() if new_questions.get(id) == question}
    old_counts = Counter(old_questions.values())
    new_counts = Counter(new_questions.values())
    ids_by_question = {question: id for id, question in new_questions.items()}
    for id, question in old_questions.items():
        if old_counts[question] == new_counts[question] == 1:
            new_ids[id] = ids_by_question[question]
    return [case.model_copy(update={"id": new_ids[case.id]}) for case in before if case.id in new_ids]


def _find_shared_scores(before: _Side, after: _Side) -> Directions:
    """Returns the scores that both evals have. Which way is better is known once either has ended."""
    evaluators = {**before.summary.get("evaluators", {}), **after.summary.get("evaluators", {})}
    old_names = {result.name for case in before.cases for result in case.results}
    new_names = {result.name for case in after.cases for result in case.results}
    return {name: figures["higher_is_better"] for name, figures in evaluators.items() if name in old_names & new_names}


def _list_unchanged(
    now: Sequence[Case], before: Sequence[Case], changed: Sequence[ChangedScenario]
) -> list[ChangedScenario]:
    """Lists the scenarios whose scores stayed, by the first try of each. Those with another output come first."""
    changed_ids = {scenario.after.id for scenario in changed}
    old_cases = _first_tries(before)
    scenarios = []
    for id, case in _first_tries(now).items():
        if id not in changed_ids:
            old = old_cases[id]
            is_same = (word_case(old).output, old.error) == (word_case(case).output, case.error)
            scenarios.append(ChangedScenario("same" if is_same else "reworded", old, case))
    return sorted(scenarios, key=lambda scenario: (scenario.change == "same", order_of(scenario.after.id, 1)))


def _first_tries(cases: Sequence[Case]) -> dict[str, Case]:
    return {case.id: case for case in sorted(cases, key=lambda case: case.repeat, reverse=True)}


def _count_kinds(scenarios: Sequence[ChangedScenario]) -> str:
    counts = Counter(scenario.change for scenario in scenarios)
    return ", ".join(f"{counts[kind]:,} {words}" for kind, words in _KINDS.items() if counts[kind])


def _tabulate_sides(before: _Side, after: _Side) -> Block:
    sides = (before, after)
    rows: list[list[Block]] = [
        ["Eval", *(_name_eval(side.heading) for side in sides)],
        ["Started", *(blocks.instant(side.heading["started"]) for side in sides)],
    ]
    for name in before.heading["used"] | after.heading["used"]:
        old_text, new_text = (side.heading["used"].get(name, "\u2013") for side in sides)
        rows.append([name, old_text, new_text if new_text == old_text else styled("changed", new_text)])
    old_scores, new_scores = (word_scores(side.summary) if side.summary else {} for side in sides)
    for name in old_scores | new_scores:
        rows.append([name, old_scores.get(name, "\u2013"), new_scores.get(name, "\u2013")])
    return blocks.table(["", "Before", "After"], rows)


def _name_eval(heading: Figures) -> Block:
    return [f"{heading['name']} ", blocks.eval_link(heading["eval_id"]), " ", styled("pill", heading["status"])]


def _list_notices(before: _Side, after: _Side, shared_ids: set[str], directions: Directions) -> list[str]:
    if not shared_ids:
        return ["No case could be compared: the two have no scenario with the same input and ground truth."]
    notices = []
    if not directions:
        notices.append("No score can be compared, so only their outputs are.")
    if left_out := len({case.id for case in before.cases}) - len(shared_ids):
        notices.append(f"Not compared: {count(left_out, 'scenario')} that only the first has, or has in another form.")
    new_ids = sorted({case.id for case in after.cases} - shared_ids, key=lambda id: order_of(id, 1))
    if new_ids:
        names = ", ".join(new_ids[:_MOST_NAMED]) + (", …" if len(new_ids) > _MOST_NAMED else "")
        notices.append(f"Not compared: {count(len(new_ids), 'scenario')} new or changed in the second ({names}).")
    return notices
