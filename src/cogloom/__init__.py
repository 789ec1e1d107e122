"""Planner-executor agents declared as graphs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cogloom.api.agent import Agent
    from cogloom.api.compact import compact
    from cogloom.api.examples import run_examples
    from cogloom.api.graph import Graph, load, load_run
    from cogloom.blaming.api import ablame, blame
    from cogloom.core.assessor import Assessor
    from cogloom.core.context import BlockingContext, Context
    from cogloom.core.node import node
    from cogloom.core.plugin import Plugin, Provider
    from cogloom.core.run import Run
    from cogloom.core.state import State, Update
    from cogloom.core.verdict import EvaluationResult, Proposal
    from cogloom.evals.api import aevaluate, evaluate
    from cogloom.memory.memory import Memory
    from cogloom.models.scripted import ScriptedModel
    from cogloom.tuning.api import atune, tune
    from cogloom.util.errors import CogloomError, GraphError, InputError, ModelError, StoreError, ToolError
    from cogloom.viewer.draw import draw

__all__ = [
    "Agent",
    "Assessor",
    "BlockingContext",
    "CogloomError",
    "Context",
    "EvaluationResult",
    "Graph",
    "GraphError",
    "InputError",
    "Memory",
    "ModelError",
    "Plugin",
    "Proposal",
    "Provider",
    "Run",
    "ScriptedModel",
    "State",
    "StoreError",
    "ToolError",
    "Update",
    "ablame",
    "aevaluate",
    "atune",
    "blame",
    "compact",
    "draw",
    "evaluate",
    "load",
    "load_run",
    "node",
    "run_examples",
    "tune",
]

# Names are imported when they are first used, so that importing the package does nothing.
_HOMES = {
    "api.agent": ["Agent"],
    "api.compact": ["compact"],
    "api.examples": ["run_examples"],
    "api.graph": ["Graph", "load", "load_run"],
    "blaming.api": ["ablame", "blame"],
    "core.assessor": ["Assessor"],
    "core.context": ["BlockingContext", "Context"],
    "core.node": ["node"],
    "core.plugin": ["Plugin", "Provider"],
    "core.run": ["Run"],
    "core.state": ["State", "Update"],
    "core.verdict": ["EvaluationResult", "Proposal"],
    "evals.api": ["aevaluate", "evaluate"],
    "memory.memory": ["Memory"],
    "models.scripted": ["ScriptedModel"],
    "tuning.api": ["atune", "tune"],
    "util.errors": ["CogloomError", "GraphError", "InputError", "ModelError", "StoreError", "ToolError"],
    "viewer.draw": ["draw"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
