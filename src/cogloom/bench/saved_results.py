"""Reads results back: a report that was saved as JSON, or drift logs."""

import os
from pathlib import Path

from cogloom.bench.benchmark import VERSION
from cogloom.bench.drift import logs, metrics
from cogloom.bench.report import Report
from cogloom.util.errors import InputError
from cogloom.util.tabular import read_saved


def read(file: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Report:
    """Reads one saved report, or any number of drift logs, whose figures are worked out again."""
    paths = [Path(name) for name in (file, *more)]
    reports = [path for path in paths if path.suffix.lower() == ".json"]
    if reports and more:
        raise InputError(f"{reports[0]} is a report, and only logs are put together. Set it beside with --compare.")
    if reports:
        return _read_report(reports[0])
    conversations = [lines for path in paths for lines in logs.read(path)]
    subjects = dict.fromkeys(str(lines[0].get("subject") or "an unnamed model") for lines in conversations)
    return Report(benchmark="drift", subject=", ".join(subjects), **metrics.figures_of(conversations))


def _read_report(path: Path) -> Report:
    data = read_saved(path, VERSION)
    try:
        report = Report(**data)
        str(report)  # Showing it reads every figure.
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(
            f"{path} is not a benchmark's report. Save one with `cogloom bench ... -o FILE.json`."
        ) from None
    return report
