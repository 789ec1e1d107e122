"""Puts a group of failures into a suite, as `cogloom runs scenario` does, once the person has seen what is written."""

import difflib
import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cogloom.evals.regressions import Addition, draft_addition
from cogloom.evals.suites.scenarios import Row
from cogloom.stores.record import Record
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen
from cogloom.util.values import digest, shorten
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, count, styled
from cogloom.viewer.curation import list_suites
from cogloom.viewer.failure_groups import FailureGroups, FoundGroup
from cogloom.viewer.run_filters import Scope
from cogloom.viewer.wording import summarise_value, without_flags

_MOST_RUNS = 200  # As the command takes by default.
_LONGEST_LINE = 2000


class Previewing(Frozen):
    among: str = ""
    file: str | None = None  # By default, the first that is offered.


class Confirming(Frozen):
    among: str = ""
    file: str
    stamp: str  # The preview's.


class GroupSuites:
    def __init__(self, groups: FailureGroups, writing: threading.Lock) -> None:
        self._groups = groups
        self._writing = writing

    def preview(self, record: Record, like: str, asked: Previewing) -> dict[str, Any]:
        """Returns the files that a group can be added to, and what one of them would gain. Nothing is written."""
        group = self._groups.find(record.database, like, Scope.from_query(asked.among))
        files = _offer_files(record, group)
        file = _require_offered(asked.file or files[0], files)
        shown = {"files": files, "file": file}
        try:
            addition = _draft(record, group, file)
        except InputError as error:  # Another of the files may do.
            return shown | {"stamp": None, "report": styled("warning", without_flags(str(error)))}
        return shown | {
            "stamp": _stamp(addition),
            "report": _describe_addition(addition, group, file),
            "scenarios": _tabulate_scenarios(addition.new),
            "changes": [_describe_change(path, text) for path, text in addition.edits.texts.items()],
        }

    def add(self, record: Record, like: str, asked: Confirming) -> dict[str, Any]:
        """Writes what a preview showed. Raises InputError if the runs or the files have changed since."""
        group = self._groups.find(record.database, like, Scope.from_query(asked.among))
        file = _require_offered(asked.file, _offer_files(record, group))
        with self._writing:
            addition = _draft(record, group, file)
            if _stamp(addition) != asked.stamp:
                raise InputError("The runs or the file have changed since this preview, so nothing was written.")
            addition.edits.save()
        return {"report": f"Added {count(len(addition.new), 'scenario')} to {file}."}


def _offer_files(record: Record, group: FoundGroup) -> list[str]:
    """Lists the graph's suites, a suite of its regressions, and a file of scenarios. The page cannot name another."""
    *suites, scenarios = list_suites(record, _choose_runs(record, group)[-1])
    name = re.sub(r"[^\w-]+", "-", group.graph)[:60].strip("-") or "graph"
    return list(dict.fromkeys([*suites, f"{name}-regressions.yaml", scenarios]))


def _require_offered(file: str, files: list[str]) -> str:
    if file not in files:
        raise InputError(f"The page can add these runs only to {', '.join(files)}.")
    return file


def _choose_runs(record: Record, group: FoundGroup) -> list[str]:
    """Returns a group's newest runs that are still there and not going on, oldest first."""
    listed = filter(None, map(record.listing, group.run_ids[:_MOST_RUNS]))
    run_ids = [run.run_id for run in listed if run.status != "running"]
    if not run_ids:
        raise InputError("This group has no run left that has ended.")
    return run_ids[::-1]


def _draft(record: Record, group: FoundGroup, file: str) -> Addition:
    return draft_addition(record, _choose_runs(record, group), Path(file))


def _stamp(addition: Addition) -> str:
    return digest({str(path): text for path, text in addition.edits.texts.items()})


def _describe_addition(addition: Addition, group: FoundGroup, file: str) -> Block:
    scenarios = count(len(addition.new), "scenario")
    sentences = [f"This adds {scenarios} to {file}."]
    if addition.is_new_suite:
        sentences = [f"This writes {file}, a new suite of {scenarios}."]
    if len(addition.new) < len(addition.scenarios):
        sentences.append(f"It has {len(addition.scenarios) - len(addition.new):,} of the group already.")
    if len(group.run_ids) > _MOST_RUNS:
        sentences.append(f"Only the newest {_MOST_RUNS} of the group's {len(group.run_ids):,} runs are taken.")
    if addition.gated:
        sentences.append(f"Its gate will also have {', '.join(addition.gated)}.")
    cautions = [styled("notice", caution) for caution in addition.list_cautions()]
    return [styled("paragraph", " ".join(sentences)), *cautions]


def _tabulate_scenarios(scenarios: Sequence[Row]) -> Block:
    rows = [[summarise_value(each.get("input")), _describe_expectation(each)] for each in scenarios]
    return blocks.table(["Input", "Passes if"], rows)


def _describe_expectation(scenario: Row) -> str:
    expect = scenario.get("expect", {})
    sentences = []
    if "ground_truth" in scenario:
        sentences.append(f"Its answer has: {summarise_value(scenario['ground_truth'])}")
    if "completed" in expect:
        sentences.append("It completes.")
    if "complaint" in expect:
        comment = shorten(expect["complaint"]["comment"], 160) or "the answer was rated as bad"
        sentences.append(f"A judge finds this mended: {comment}")
    return " ".join(sentences) or "It passes the suite's evaluators."


def _describe_change(path: Path, text: str) -> dict[str, Any]:
    before = path.read_text("utf-8").splitlines() if path.exists() else []
    lines = list(difflib.unified_diff(before, text.splitlines(), lineterm="", n=1))[2:]  # Those two name the files.
    shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..." for line in lines]
    return {"title": f"The lines for {os.path.relpath(path)}", "lines": blocks.diff(shown)}
