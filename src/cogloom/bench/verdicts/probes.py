"""The nodes of the verdict benchmark: one sets the scene before the evaluator, and one reads its verdict."""

from __future__ import annotations

from cogloom.bench.verdicts.situations import Situation
from cogloom.core.events import Probed
from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.values import to_json
from cogloom.core.work import Finding, Progress
from cogloom.nodes.evidence import Outcome, finding_of

KEY = "bench_situation"


@node(writes=["plan", "findings", "progress", "confidence", "contradictions"], model_calls=0)
async def situation(state: State) -> Update:
    scene, findings = Situation.model_validate(state[KEY]), list[Finding]()
    for attempt in scene.attempts:
        outcome = Outcome("search", {"query": attempt.goal}, to_json(attempt.passages), attempt.error)
        findings.append(finding_of(attempt.step, attempt.goal, attempt.text, [outcome], [], 8000))
    progress = Progress(judged=len(findings) - 1, replans=scene.replans)
    known = {"plan": scene.plan, "confidence": scene.confidence, "contradictions": scene.contradictions}
    return {**known, "findings": findings, "progress": progress}


@node(model_calls=0)
async def read_verdict(state: State, ctx: InnerContext) -> None:
    ctx.emit(Probed(value={"confidence": state["confidence"], **state.get("verdict", {})}))
