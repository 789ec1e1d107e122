"""The parts that a planner, an executor or an evaluator is built from. The built-in ones are in `nodes/standard`.

Begin with `stretch.py`, which stops before an action, and with `action_rules.py` and `rules.py`, which decide verdicts.
"""

from cogloom.core.workspace import Finding, Step, Workspace
from cogloom.loop.evidence import finding_of
from cogloom.loop.steps import run_steps
from cogloom.loop.stretch import Stretch
from cogloom.loop.thread import history
from cogloom.loop.verdicts import judge
from cogloom.loop.view import transcript

__all__ = ["Finding", "Step", "Stretch", "Workspace", "finding_of", "history", "judge", "run_steps", "transcript"]
