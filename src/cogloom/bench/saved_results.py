"""Reads results back: a report that was saved as JSON, or drift logs."""

import os
from pathlib import Path

from cogloom.bench.benchmark import VERSION
from cogloom.bench.drift import logs, metrics
from cogloom.bench.report import Report
from cogloom.util.errors import InputError
from cogloom.util.tabular import read_saved


def read(file: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Report:
    """One saved report, or any number of drift logs, whose figures are worked out again."""
    paths = [Path(each) for each in (file, *more)]
    if saved := [path for path in paths if path.suffix.lower() == ".json"]:
        if more:
            raise InputError(f"{saved[0]} is a report, and only logs are put together. Set it beside with --compare.")
        return _saved(saved[0])
    found = [lines for path in paths for lines in logs.read(path)]
    subjects = dict.fromkeys(str(lines[0].get("subject") or "an unnamed model") for lines in found)
    return Report(benchmark="drift", subject=", ".join(subjects), **metrics.figures_of(found))


def _saved(path: Path) -> Report:
    data = read_saved(path, VERSION)
    try:
        str(report := Report(**data))  # Showing it reads every figure.
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{path} is not a benchmark's report. Save one with `cogloom bench ... -o FILE.json`."
        ) from None
    return report
