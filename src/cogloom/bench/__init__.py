"""Benchmarks: a model or a graph, wrapped in probes and run as an eval."""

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
