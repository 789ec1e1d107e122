"""The keys of a suite."""

from typing import Annotated, Any

from pydantic import Field

from cogloom.core.limits import Positive, Seconds
from cogloom.evals.reports.gates import Gate
from cogloom.evals.scoring.evaluators import EvaluatorSpec
from cogloom.evals.suites.variants import VariantSpec
from cogloom.models.spec import RoleOrModel
from cogloom.util.frozen import Frozen, OneOrMore, Version


class SuiteSpec(Frozen):
    version: Version = 1
    name: str | None = None
    description: str | None = None
    graph: Any
    scenarios: Any = None
    evaluators: Annotated[list[EvaluatorSpec], OneOrMore] = []
    probes: Annotated[list[dict[str, Any]], OneOrMore] = []
    gate: dict[str, Gate] = {}
    judge: RoleOrModel | None = None
    user_model: RoleOrModel | None = None
    fixture: Any = None
    live_tools: Annotated[list[str], OneOrMore] = []
    read_only: Annotated[list[str], OneOrMore] = []
    variants: dict[str, VariantSpec | None] = {}
    repeats: Annotated[Positive, Field(le=1000)] = 1
    tool_context: dict[str, Any] | None = None
    timeout: Seconds = Field(900, description="For each case, and for each evaluator on it.")
    recording: Any = None
    variables: dict[str, str] = {}
