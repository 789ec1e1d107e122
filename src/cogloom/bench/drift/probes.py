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
from cogloom.models.token_counts import was_truncated
from cogloom.nodes.compaction.compact import compact, compacted
from cogloom.util.concurrency import invoke
from cogloom.util.errors import ModelError, UnreadableReply
from cogloom.util.frozen import Frozen

KEY = "bench_turn"
_JUDGING = "Score 1 if the output gives the ground truth, in any words. Score 0 if any part differs or is missing."


class Told(Frozen):
    """What a scenario tells the probes at one turn."""

    turn: int
    strategy: str
    fact_id: str | None = None
    phase: Literal["post-compact", "final"] | None = None
    facts: list[Fact] = []  # Those planted so far, at a turn that has a phase.

    @property
    def compacts(self) -> bool:
        return self.phase == "post-compact" and self.strategy != "none"


@node(writes=["answer"], model_calls=1)
async def reply(state: State, ctx: InnerContext) -> Update:
    """The subject, if that is a model alone. A reply that was cut off still goes into the conversation."""
    said = await ctx.chat(state["messages"])
    if not said.text.strip():
        raise UnreadableReply(f"No usable text: {said.fault}.").of(said.call)
    return {"answer": said.text.strip()}


@node(writes=["messages"], model_calls=0)
async def log_turn(state: State, ctx: InnerContext) -> Update:
    told, answer = Told.model_validate(state[KEY]), state.get("answer") or ""
    for role, text in (("user", state["input"]), ("assistant", answer)):
        line = {"event": "turn", "turn": told.turn, "role": role, "contentLen": len(text), "tokens": tokens_in(text)}
        ctx.journal.emit(Probed(value=line | ({"factId": told.fact_id} if told.fact_id and role == "user" else {})))
    said = {"role": "assistant", "content": answer}
    return {"messages": [said]} if answer and said not in ctx.turn.new else {}


def _with_strategy(settings: Unaided, told: Told) -> Unaided:
    named = Unaided.model_validate({"strategy": told.strategy}).strategy
    return settings.model_copy(update={"strategy": named})


@node(writes=compact.writes, traits=compact.traits)
async def compact_as_told(state: State, ctx: InnerContext, settings: Unaided) -> Update:
    """In the place of a graph's own `compact` node, so that one strategy is at work."""
    return (await compacted(state, ctx, _with_strategy(settings, Told.model_validate(state[KEY]))))[0]


@node(writes=compact.writes, traits=compact.traits)
async def force_compaction(state: State, ctx: InnerContext, settings: Unaided) -> Update:
    told, started = Told.model_validate(state[KEY]), time.monotonic()
    if not told.compacts:
        return {}
    update, event = await compacted(state, ctx, _with_strategy(settings, told).model_copy(update={"every_visits": 1}))
    after = update.get("rewritten", {}).get("messages", state["messages"])
    line = {"event": "compact", "atTurn": told.turn, "strategy": told.strategy}
    line |= {"originalTokens": total(state["messages"]), "compactedTokens": total(after)}
    line |= {"latencyMs": round((time.monotonic() - started) * 1000)}
    if event and event.error:
        line |= (
            {"unavailable": True, "unavailableReason": event.error}
            if after == state["messages"]
            else {"note": event.error}
        )
    ctx.journal.emit(Probed(value=line))
    return update


class AskSettings(Settings):
    is_before: bool
    max_tokens: int
    is_judged: bool


@node(model_calls=lambda settings: 100_000 * settings.is_judged)
async def ask_facts(state: State, ctx: InnerContext, settings: AskSettings) -> None:
    told = Told.model_validate(state[KEY])
    for fact in told.facts if told.compacts or not settings.is_before else ():
        line = {"atTurn": told.turn, "factId": fact.id, "plantedTurn": fact.turn, "kind": fact.kind}
        line |= {"expected": fact.forms[0], "phase": "pre-compact" if settings.is_before else told.phase}
        run = await ctx.ask_a_fork(fact.question, ForkQuestion(is_next_turn=True, max_tokens=settings.max_tokens))
        try:
            outcome = await _outcome(fact, told.facts, run, ctx, settings.is_judged)
            name = "pre_probe" if settings.is_before else "probe"
        except ModelError as error:
            name, outcome = "probe_error", {"error": str(error)}
        ctx.journal.emit(Probed(value={"event": name, **line, **outcome, "runId": run.run_id}, run_id=run.run_id))


async def _outcome(fact: Fact, facts: list[Fact], run: Run, ctx: InnerContext, is_judged: bool) -> dict[str, Any]:
    if run.answer is None:
        raise ModelError(run.reason or "It gave no answer.")
    calls, is_right = _answering_calls(run.events), fact.is_given_by(run.answer, facts)
    why = "The answer gives the value." if is_right else "The answer does not give the value alone."
    if not is_right and calls and calls[-1].reply and calls[-1].reply.finish == "length":
        raise ModelError("The answer was cut off before it gave the value. Raise --probe-max-tokens.")
    if not is_right and any(map(was_truncated, calls)):
        raise ModelError(TRUNCATED)
    if not is_right and is_judged and fact.kind in IN_WORDS and not fact.is_rivalled_in(run.answer, facts):
        judged = await judge(
            Case(id=run.run_id, input=fact.question, output=run.answer, ground_truth=fact.forms[0]), ctx, _JUDGING
        )
        is_right, why = judged["score"] > 0.5, f"The judge: {judged['reason']}"
    shown = "\n".join(text for call in calls for text in all_texts(call.request["messages"]))
    in_prompt = fact.is_in(shown) if calls else None
    lost = None if is_right or in_prompt is None else "not_used" if in_prompt else await invoke(_loss, fact, ctx)
    return {"actual": run.answer, "correct": is_right, "judgeReasoning": why, "inPrompt": in_prompt, "lost": lost}


def _answering_calls(events: list[Event]) -> list[ModelCalled]:
    """Those of the innermost visit that wrote the answer."""
    wrote = [event for event in events if isinstance(event, VisitFinished) and "answer" in event.update]
    last = next((event.scope for event in wrote if event.update["answer"] == wrote[-1].update["answer"]), "")
    calls = [event for event in events if isinstance(event, ModelCalled)]
    return [call for call in calls if f"{call.scope}/".startswith(f"{last}/")] or calls


def _loss(fact: Fact, ctx: InnerContext) -> str:
    if "recalls" not in ctx.graph_traits:
        return "compacted_away"
    return "not_recalled" if any(fact.is_in(item.text) for item in ctx.memory.list()) else "never_stored"
