"""The nodes of the verdict benchmark: one sets the scene before the evaluator, and one reads its verdict."""

from cogloom.bench.verdicts.situations import Situation
from cogloom.core.events import Probed
from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.tool_result import ToolResult
from cogloom.core.workspace import Finding, Progress, Step
from cogloom.loop.evidence import finding_of
from cogloom.util.values import to_json

KEY = "bench_situation"


@node(writes=["plan", "findings", "progress", "confidence", "contradictions"], model_calls=0)
async def situation(state: State) -> Update:
    scene = Situation.model_validate(state[KEY])
    findings: list[Finding] = []
    for attempt in scene.attempts:
        outcome = ToolResult("search", {"query": attempt.goal}, to_json(attempt.passages), attempt.error)
        findings.append(finding_of(Step(id=attempt.step, goal=attempt.goal), attempt.text, [outcome]))
    return {
        "plan": scene.plan,
        "confidence": scene.confidence,
        "contradictions": scene.contradictions,
        "findings": findings,
        "progress": Progress(judged=len(findings) - 1, replans=scene.replans),
    }


@node(model_calls=0)
async def read_verdict(state: State, ctx: InnerContext) -> None:
    ctx.journal.emit(Probed(value={"confidence": state["confidence"], **state.get("verdict", {})}))
