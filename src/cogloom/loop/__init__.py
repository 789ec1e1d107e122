"""What a planner, an executor and an evaluator are made of. The built-in ones in `nodes/loop` are built from it too.

Begin with `rules.py`, which decides every verdict, and `steps.py`, which carries out a plan's steps.
"""

from cogloom.core.workspace import Finding, Step, Workspace
from cogloom.loop.evidence import finding_of
from cogloom.loop.steps import run_steps
from cogloom.loop.thread import history
from cogloom.loop.verdicts import judge

__all__ = ["Finding", "Step", "Workspace", "finding_of", "history", "judge", "run_steps"]
