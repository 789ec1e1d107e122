"""Judges and ranks suspected causes by the logs. The model suggests them, and words the next steps."""

from pydantic import BaseModel

from cogloom import Context, Proposal, State, Update, node
from cogloom.loop import Workspace

ENOUGH = 0.5  # The share of failures that a cause must come before, to count as found.


class Cause(BaseModel):
    hypothesis: str
    share_of_failures: float | None  # None if the logs say nothing about it.
    evidence: str
    next_step: str | None
    sources: list[str]


class Diagnosis(BaseModel):
    causes: list[Cause]


async def judge(state: State, ctx: Context) -> Proposal:
    """Every cause gets its test. If none of them fits, the planner is asked once for others."""
    work = Workspace.of(state)
    shares = [_share(await ctx.call("logs", cause=finding.goal)) or 0 for finding in work.findings]
    latest = shares[-1] if work.new else 0
    recommendation = "CONTINUE" if work.untried else "TERMINATE"
    if not work.untried and max(shares, default=0) < ENOUGH and not work.replans:
        recommendation = "REPLAN"
    return Proposal(
        progress_assessment=f"It comes before {latest:.0%} of the failures; the best, {max(shares, default=0):.0%}.",
        confidence_delta=round(0.3 * latest, 2),
        recommendation=recommendation,
        verified=recommendation == "TERMINATE",
    )


def _share(logged: dict) -> float | None:
    return logged["explained"] / logged["failures"] if "explained" in logged else None


@node(reads=["findings"], writes=["diagnosis", "answer", "sources", "unresolved"])
async def rank(state: State, ctx: Context) -> Update:
    hypotheses = dict.fromkeys(finding["goal"] for finding in state["findings"] if not finding["failed"])
    tested = [await _weigh(hypothesis, ctx) for hypothesis in hypotheses]
    causes = sorted(tested, key=lambda cause: (cause.share_of_failures is None, -(cause.share_of_failures or 0)))
    unresolved = [
        f"The logs say nothing about: {cause.hypothesis}" for cause in causes if cause.share_of_failures is None
    ]
    if not causes or (causes[0].share_of_failures or 0) < ENOUGH:
        unresolved.append("No tested cause comes before even half of the failures.")
    return {
        "diagnosis": Diagnosis(causes=causes),
        "answer": "\n".join(_described(place, cause) for place, cause in enumerate(causes, 1))
        or "No cause was tested.",
        "sources": list(dict.fromkeys(source for cause in causes for source in cause.sources)),
        "unresolved": unresolved,
    }


async def _weigh(hypothesis: str, ctx: Context) -> Cause:
    logged = await ctx.call("logs", cause=hypothesis)
    share = _share(logged)
    runbooks = (await ctx.call("runbooks", query=hypothesis))[:1] if share != 0 else []
    next_step = None
    if runbooks:
        next_step = await ctx.model(
            f"Runbook:\n{runbooks[0]['text']}\n\nWhat is the next step? Reply with one sentence from the runbook."
        )
    return Cause(
        hypothesis=hypothesis,
        share_of_failures=share,
        evidence=logged["text"],
        next_step=next_step and next_step.strip(),
        sources=[passage["source"] for passage in (logged, *runbooks)],
    )


def _described(place: int, cause: Cause) -> str:
    return f"{place}. {cause.hypothesis}: {cause.evidence}" + (f" Next: {cause.next_step}" if cause.next_step else "")
