"""Benchmarks: a model or a graph, wrapped in probes and run as an eval."""

from cogloom.bench.context.config import ContextConfig
from cogloom.bench.report import Report
from cogloom.bench.running import arun, quick_test, run

__all__ = ["ContextConfig", "Report", "arun", "quick_test", "run"]
