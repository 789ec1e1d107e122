"""What becomes of an executor's work, as the nodes after it decide."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Onward:
    judges_actions: bool = False  # An evaluator rules on each action, and its `continue` leads back here.
    plans: bool = False  # A request for a plan reaches a planner.
    keeps_replies: bool = False  # A reply that follows no action becomes the answer as it is.
