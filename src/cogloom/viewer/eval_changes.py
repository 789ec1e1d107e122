"""The scenarios in which two groups of cases differ, as rows with both outputs and the words that changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.evals.reports import wording
from cogloom.evals.reports.comparisons import ChangedScenario, describe_side
from cogloom.evals.reports.wording import Figures
from cogloom.evals.scoring.cases import Case
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, count, styled, write_number
from cogloom.viewer.case_wording import word_case
from cogloom.viewer.eval_cases import last_run_of
from cogloom.viewer.word_diff import mark_differences
from cogloom.viewer.wording import without_flags

HEAD = ["", "Case", *wording.CHANGED_CASE_HEAD, ""]
_MOST_MARKED = 250  # Rows of one list in which words are compared, which takes about a millisecond for each.
_STYLES: Mapping[str, blocks.Style] = {"regressed": "worse", "improved": "better"}


def list_changes(changed: Sequence[ChangedScenario], stored: Figures, scores: Figures, most: int) -> dict[str, Any]:
    """Returns the first of the scenarios that changed, with their heading.

    `stored` has the ids of those that had changed when the eval ended, and `scores` the paired change in each score.
    """
    rows = [make_row(scenario, is_marked=at < _MOST_MARKED) for at, scenario in enumerate(changed[:most])]
    return {"heading": _word_heading(changed, stored, scores), "head": HEAD, "total": len(changed), "rows": rows}


def _word_heading(changed: Sequence[ChangedScenario], stored: Figures, scores: Figures) -> str:
    if changed:
        return wording.count_changes([{"change": scenario.change} for scenario in changed])
    if gone := len(stored.get("regressed", ())) + len(stored.get("improved", ())):
        return f"{count(gone, 'scenario')} changed, but their cases are no longer stored"
    if compared := max((pair["pairs"] for pair in scores.values()), default=0):
        return f"No score changed in the {count(compared, 'scenario')} compared"
    return "No case could be compared"


def make_row(scenario: ChangedScenario, *, is_marked: bool = True) -> dict[str, Any]:
    before = scenario.before
    after = scenario.after
    old_words = word_case(before)
    new_words = word_case(after)
    if is_marked and not before.error and not after.error:
        old_text, new_text = mark_differences(old_words.output, new_words.output)
    else:
        old_text = _word_outcome(before, old_words.output)
        new_text = _word_outcome(after, new_words.output)
    old_run = last_run_of(before)
    new_run = last_run_of(after)
    cells = [
        styled(_STYLES.get(scenario.change, "muted"), scenario.change),
        blocks.run_link(after.id, new_run or ""),
        blocks.text(new_words.input),
        [_tag_scores(before, after), old_text],
        [_tag_scores(after, before), new_text],
        blocks.compare_link("Compare", old_run or "", new_run or ""),
    ]
    return {"change": scenario.change, "cells": cells, "before_run": old_run, "after_run": new_run}


def _word_outcome(case: Case, output: str) -> Block:
    return styled("problem", blocks.text(without_flags(case.error))) if case.error else blocks.text(output)


def _tag_scores(case: Case, other: Case) -> list[Block]:
    if case.error:
        return []
    other_side = describe_side(other)
    shared = {name: score for name, score in describe_side(case)["scores"].items() if name in other_side["scores"]}
    differing = wording.list_differing_scores({"scores": shared}, other_side, write_number)
    return [styled("tag", score) for score in differing]
