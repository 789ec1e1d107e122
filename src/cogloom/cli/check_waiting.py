"""The `--waiting` part of `cogloom check`. It imports the stores only when it is asked for."""

from __future__ import annotations

import sys
from collections import defaultdict
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from cogloom.cli.output import say
from cogloom.spec.program import Program
from cogloom.util.values import counted

if TYPE_CHECKING:
    from cogloom.engine.unended_runs import UnendedRuns

_MOST_NAMED = 5  # Runs, for each reason.


def check_waiting(program: Program) -> UnendedRuns:
    """Tests a graph's unended runs against today's code, and warns where that test says little."""
    from cogloom.engine.unended_runs import UnendedRuns, check_unended_runs
    from cogloom.stores.connect import has_database, home, open_database
    from cogloom.stores.record import Record

    if not has_database():
        say(f"warning: nothing is recorded in {home()}. COGLOOM_HOME or COGLOOM_DATABASE names the store.", err=True)
        return UnendedRuns()
    with redirect_stdout(sys.stderr):  # An older graph's files may print as they are imported.
        unended = check_unended_runs(program, Record(open_database()))
    for folder in sorted(unended.other_folders):
        say(f"warning: some runs began in {folder}, and were checked against the code there.", err=True)
    return unended


def describe_unended(unended: UnendedRuns) -> str:
    """Says how many runs are stranded, and then each reason with some of its runs, the most common first."""
    total = counted(unended.checked, "unended run")
    if not unended.stranded:
        return f"{total}, and none is stranded."
    by_reason = defaultdict(list)
    for run in unended.stranded:
        by_reason[run.reason].append(f"{run.run_id} ({run.status})")
    lines = [f"{total}, and this code strands {len(unended.stranded):,}."]
    for reason, names in sorted(by_reason.items(), key=lambda pair: -len(pair[1])):
        shown = ", ".join(names[:_MOST_NAMED])
        if len(names) > _MOST_NAMED:
            shown += f" and {len(names) - _MOST_NAMED:,} more"
        lines += ["", shown, f"  {reason}"]
    return "\n".join(lines)
