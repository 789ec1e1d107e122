"""Planner-executor agents declared as graphs."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cogloom.agents.agent import Agent
    from cogloom.core.assessor import Assessor
    from cogloom.core.context import Context
    from cogloom.core.errors import CogloomError, GraphError, InputError, ModelError, StoreError, ToolError
    from cogloom.core.node import node
    from cogloom.core.plugin import Plugin
    from cogloom.core.provider import Provider
    from cogloom.core.run import Run
    from cogloom.core.state import State, Update
    from cogloom.core.verdict import EvaluationResult, Proposal
    from cogloom.evals.evaluating import aevaluate, evaluate
    from cogloom.graphs.compacting import compact
    from cogloom.graphs.examples import run_examples
    from cogloom.graphs.graph import Graph, load, load_run
    from cogloom.memory.memory import Memory
    from cogloom.models.scripted import ScriptedModel
    from cogloom.viewer.drawing import draw

__all__ = [
    "Agent",
    "Assessor",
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
    "aevaluate",
    "compact",
    "draw",
    "evaluate",
    "load",
    "load_run",
    "node",
    "run_examples",
]

# Names are imported when they are first used, so that importing the package does nothing.
_HOMES = {
    "agents.agent": ["Agent"],
    "core.assessor": ["Assessor"],
    "core.context": ["Context"],
    "core.errors": ["CogloomError", "GraphError", "InputError", "ModelError", "StoreError", "ToolError"],
    "core.node": ["node"],
    "core.plugin": ["Plugin"],
    "core.provider": ["Provider"],
    "core.run": ["Run"],
    "core.state": ["State", "Update"],
    "core.verdict": ["EvaluationResult", "Proposal"],
    "graphs.graph": ["Graph", "load", "load_run"],
    "evals.evaluating": ["aevaluate", "evaluate"],
    "graphs.examples": ["run_examples"],
    "graphs.compacting": ["compact"],
    "memory.memory": ["Memory"],
    "models.scripted": ["ScriptedModel"],
    "viewer.drawing": ["draw"],
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
