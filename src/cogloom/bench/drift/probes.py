"""The nodes of the drift benchmark. Each event that a probe emits is a line of the log."""

import time
from typing import Any, Literal

from cogloom.bench.drift.compaction import Unaided
from cogloom.bench.drift.facts import IN_WORDS, Fact
from cogloom.compaction.outcome import all_texts
from cogloom.compaction.sizes import tokens_in, total
from cogloom.core.events import Event, ModelCalled, Probed, VisitFinished
from cogloom.core.inner_context import ForkQuestion, InnerContext
from cogloom.core.node import Settings, node
from cogloom.core.run import Run
from cogloom.core.state import State, Update
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.judges import judge
from cogloom.evals.scoring.observations import TRUNCATED
from cogloom.evals.scoring.scales import SHARE
from cogloom.models.token_counts import was_truncated
from cogloom.nodes.compaction.compact import compact, compact_state
from cogloom.util.concurrency import invoke
from cogloom.util.errors import ModelError, UnreadableReply
from cogloom.util.frozen import Frozen

KEY = "bench_turn"
Phase = Literal["post-compact", "final"]
_JUDGING = "Score 1 if the output gives the ground truth, in any words. Score 0 if any part differs or is missing."


class TurnPlan(Frozen):
    """What a scenario tells the probes at one turn."""

    turn: int
    strategy: str
    fact_id: str | None = None
    phase: Phase | None = None
    facts: list[Fact] = []  # Those planted so far, at a turn that has a phase.

    @property
    def compacts(self) -> bool:
        return self.phase == "post-compact" and self.strategy != "none"


@node(writes=["answer"], model_calls=1)
async def reply(state: State, ctx: InnerContext) -> Update:
    """Answers as the subject, if that is a model alone. A reply that was cut off still goes into the conversation."""
    response = await ctx.chat(state["messages"])
    if not response.text.strip():
        raise UnreadableReply(f"No usable text: {response.fault}.").of(response.call)
    return {"answer": response.text.strip()}


@node(writes=["messages"], model_calls=0)
async def log_turn(state: State, ctx: InnerContext) -> Update:
    plan = TurnPlan.model_validate(state[KEY])
    answer = state.get("answer") or ""
    user_line = _turn_line(plan.turn, "user", state["input"])
    if plan.fact_id:
        user_line["factId"] = plan.fact_id
    ctx.journal.emit(Probed(value=user_line))
    ctx.journal.emit(Probed(value=_turn_line(plan.turn, "assistant", answer)))
    message = {"role": "assistant", "content": answer}
    if answer and message not in ctx.turn.new:
        return {"messages": [message]}
    return {}


def _turn_line(turn: int, role: str, text: str) -> dict[str, Any]:
    return {"event": "turn", "turn": turn, "role": role, "contentLen": len(text), "tokens": tokens_in(text)}


def _with_strategy(settings: Unaided, plan: TurnPlan) -> Unaided:
    strategy = Unaided.model_validate({"strategy": plan.strategy}).strategy
    return settings.model_copy(update={"strategy": strategy})


@node(writes=compact.writes, traits=compact.traits)
async def compact_as_told(state: State, ctx: InnerContext, settings: Unaided) -> Update:
    """Takes the place of a graph's own `compact` node, so that one strategy is at work."""
    plan = TurnPlan.model_validate(state[KEY])
    update, _ = await compact_state(state, ctx, _with_strategy(settings, plan))
    return update


@node(writes=compact.writes, traits=compact.traits)
async def force_compaction(state: State, ctx: InnerContext, settings: Unaided) -> Update:
    plan = TurnPlan.model_validate(state[KEY])
    if not plan.compacts:
        return {}
    started = time.monotonic()
    forced = _with_strategy(settings, plan).model_copy(update={"every_visits": 1})
    update, event = await compact_state(state, ctx, forced)
    after = update.get("rewritten", {}).get("messages", state["messages"])
    line = {
        "event": "compact",
        "atTurn": plan.turn,
        "strategy": plan.strategy,
        "originalTokens": total(state["messages"]),
        "compactedTokens": total(after),
        "latencyMs": round((time.monotonic() - started) * 1000),
    }
    if event and event.error:
        if after == state["messages"]:
            line["unavailable"] = True
            line["unavailableReason"] = event.error
        else:
            line["note"] = event.error
    ctx.journal.emit(Probed(value=line))
    return update


class AskSettings(Settings):
    is_before: bool
    max_tokens: int
    is_judged: bool


@node(model_calls=lambda settings: 100_000 if settings.is_judged else 0)
async def ask_facts(state: State, ctx: InnerContext, settings: AskSettings) -> None:
    plan = TurnPlan.model_validate(state[KEY])
    if settings.is_before and not plan.compacts:
        return
    for fact in plan.facts:
        question = {
            "atTurn": plan.turn,
            "factId": fact.id,
            "plantedTurn": fact.turn,
            "kind": fact.kind,
            "expected": fact.forms[0],
            "phase": "pre-compact" if settings.is_before else plan.phase,
        }
        run = await ctx.ask_a_fork(fact.question, ForkQuestion(is_next_turn=True, max_tokens=settings.max_tokens))
        try:
            score = await _score_answer(fact, plan.facts, run, ctx, settings.is_judged)
            event = "pre_probe" if settings.is_before else "probe"
        except ModelError as error:
            score = {"error": str(error)}
            event = "probe_error"
        ctx.journal.emit(Probed(value={"event": event, **question, **score, "runId": run.run_id}, run_id=run.run_id))


async def _score_answer(fact: Fact, facts: list[Fact], run: Run, ctx: InnerContext, is_judged: bool) -> dict[str, Any]:
    """Returns the fields of a probe's line that say how a run answered. Raises ModelError if it cannot be scored."""
    if run.answer is None:
        raise ModelError(run.reason or "It gave no answer.")
    calls = _answering_calls(run.events)
    is_right = fact.is_given_by(run.answer, facts)
    if is_right:
        reason = "The answer gives the value."
    else:
        _require_uncut(calls)
        reason = "The answer does not give the value alone."
        if is_judged and fact.kind in IN_WORDS and not fact.is_rivalled_in(run.answer, facts):
            case = Case(id=run.run_id, input=fact.question, output=run.answer, ground_truth=fact.forms[0])
            judgement = await judge(case, ctx, _JUDGING, SHARE)
            is_right = judgement["score"] > 0.5
            reason = f"The judge: {judgement['reason']}"
    in_prompt = None
    lost = None
    if calls:
        prompt = "\n".join(text for call in calls for text in all_texts(call.request["messages"]))
        in_prompt = fact.is_in(prompt)
        if not is_right:
            lost = "not_used" if in_prompt else await invoke(_locate_loss, fact, ctx)
    return {"actual": run.answer, "correct": is_right, "judgeReasoning": reason, "inPrompt": in_prompt, "lost": lost}


def _require_uncut(calls: list[ModelCalled]) -> None:
    """Raises ModelError if the answer or a prompt was cut short, since a wrong answer then says nothing."""
    if calls and calls[-1].reply and calls[-1].reply.finish == "length":
        raise ModelError("The answer was cut off before it gave the value. Raise --probe-max-tokens.")
    if any(map(was_truncated, calls)):
        raise ModelError(TRUNCATED)


def _answering_calls(events: list[Event]) -> list[ModelCalled]:
    """Returns the model calls of the innermost visit that wrote the answer, or all if that visit made none."""
    writers = [event for event in events if isinstance(event, VisitFinished) and "answer" in event.update]
    scope = ""
    if writers:
        answer = writers[-1].update["answer"]
        scope = next(visit.scope for visit in writers if visit.update["answer"] == answer)
    calls = [event for event in events if isinstance(event, ModelCalled)]
    return [call for call in calls if f"{call.scope}/".startswith(f"{scope}/")] or calls


def _locate_loss(fact: Fact, ctx: InnerContext) -> str:
    """Returns where a fact was lost that did not reach the prompt."""
    if "recalls" not in ctx.graph_traits:
        return "compacted_away"
    if any(fact.is_in(item.text) for item in ctx.memory.list()):
        return "not_recalled"
    return "never_stored"
