"""What is proposed after a step, what is decided, and how an escalation is put into words."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from cogloom.core.transcript import ProposedCall
from cogloom.core.workspace import Progress
from cogloom.util.frozen import Frozen


def _upper(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


Recommendation = Annotated[Literal["CONTINUE", "REPLAN", "ESCALATE", "TERMINATE"], BeforeValidator(_upper)]
ROUTES = ("continue", "replan", "escalate", "terminate")
# The rules of verdicts that claim no confidence.
UNRATED = "unrated"
NOTHING_TO_JUDGE = "nothing_to_judge"
PLAN_REQUESTED = "plan_requested"
TURN_ENDED = "turn_ended"


def _ask_for_all(schema: dict[str, Any]) -> None:
    """Strict servers want every field required, and none with a default."""
    schema["required"] = list(schema["properties"])
    for each in schema["properties"].values():
        each.pop("default", None)


class EvaluationResult(Frozen):
    # Models often add a field of their own, which is no reason to ask again.
    model_config = ConfigDict(extra="ignore", coerce_numbers_to_str=True, json_schema_extra=_ask_for_all)

    progress_assessment: str
    consistency_check: bool
    confidence_delta: float = Field(ge=-0.3, le=0.3)
    contradictions: list[str] = Field(default_factory=list)
    unsupported: list[str] = Field(default_factory=list)  # The steps whose findings their evidence does not bear out.
    missing: list[str] = Field(default_factory=list)  # The parts of the task that are not done.
    wrong_actions: list[str] | None = None  # For the user, on each action that should not have been made.
    confidence: float | None = Field(None, ge=0, le=1)  # That the work is right. It takes the place of the delta.
    question: str | None = None  # For a person, on ESCALATE.
    recommendation: Recommendation


class Proposal(EvaluationResult):
    """What a `propose` function returns. Only code can mark its result as verified; a model cannot."""

    model_config = ConfigDict(extra="forbid", json_schema_extra=None)

    progress_assessment: str = ""
    consistency_check: bool = True
    confidence_delta: float = Field(0, ge=-0.3, le=0.3)
    wrong_actions: list[str] | None = []
    verified: bool = False
    feedback: str | None = None


class Verdict(Frozen):
    recommendation: Recommendation
    proposed: Recommendation | None  # None if no proposal could be read.
    proposed_delta: float | None = None
    rules: list[str]
    confidence: float
    confidence_delta: float  # As applied, which may be less than was proposed.
    progress_assessment: str
    consistency_check: bool | None
    contradictions: list[str]
    unsupported: list[str] = []
    missing: list[str] = []
    question: str | None = None
    verified: bool = False
    feedback: str | None = None
    action: list[ProposedCall] = []  # The calls that it is on, if it came before them.
    wrong_actions: list[str] = []

    @property
    def is_rated(self) -> bool:
        """Whether its confidence says anything about the work."""
        return not self.action and not {UNRATED, NOTHING_TO_JUDGE, PLAN_REQUESTED, TURN_ENDED} & set(self.rules)


def escalation_in(state: Mapping[str, Any]) -> str | None:
    """Why the answer is uncertain: the run gave up on a person, or its last verdict asked for one."""
    return state.get("escalation") or verdict_doubt(state)


def verdict_doubt(state: Mapping[str, Any]) -> str | None:
    verdict = Verdict.model_validate(state["verdict"]) if "verdict" in state else None
    progress = Progress.model_validate(state["progress"])
    if verdict is None or verdict.recommendation != "ESCALATE" or verdict.action or progress.is_answered:
        return None
    if "unreadable" in verdict.rules:
        return "The work could not be checked, because the model gave no readable verdict."
    if "dead_end" in verdict.rules:
        return "A step failed in the same way before and after a replan."
    if "replans_spent" not in verdict.rules:
        return f"The task needs a person. {verdict.progress_assessment}".strip()
    has_stalled = "no_progress" in verdict.rules or any(each.get("stalled") for each in state["findings"][-1:])
    opening = "The run has stalled: its calls brought nothing new" if has_stalled else "The task is not settled"
    if progress.barren:
        return f"{opening}, and the planner found no new step."
    return f"{opening}, and its replans ({progress.replans}) are spent."
