"""Benchmarks: a model or a graph, wrapped in probes and run as an eval.

Begin with `benchmark.py`, which says what a benchmark is, and `runner.py`, which runs one. Each benchmark has a
folder, in which `config.py` makes its scenarios, `metrics.py` works out its figures and `tables.py` shows them.
"""

from cogloom.bench.actions.config import ActionsConfig
from cogloom.bench.context.config import ContextConfig
from cogloom.bench.drift.config import DriftConfig
from cogloom.bench.report import Report
from cogloom.bench.runner import arun, quick_test, run
from cogloom.bench.saved_results import read
from cogloom.bench.tasks.config import TasksConfig
from cogloom.bench.verdicts.config import VerdictsConfig

__all__ = [
    "ActionsConfig",
    "ContextConfig",
    "DriftConfig",
    "Report",
    "TasksConfig",
    "VerdictsConfig",
    "arun",
    "quick_test",
    "read",
    "run",
]
