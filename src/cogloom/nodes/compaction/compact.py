"""`compact`: keeps the conversation and the findings within a budget, and moves the rest to memory."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from cogloom.agents.persona import system_prompt
from cogloom.compaction.findings import fit_findings, size_of_findings
from cogloom.compaction.fit import fit
from cogloom.compaction.outcome import Fitted, all_texts
from cogloom.compaction.run_transcript import Stored, open_calls, shorten_transcript, size_of_transcript
from cogloom.compaction.sizes import clip_to_tokens, tokens_in, total
from cogloom.compaction.transcripts import check_messages
from cogloom.core.events import Compacted
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import Positive
from cogloom.core.messages import Message
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.workspace import Finding, Workspace
from cogloom.nodes.compaction.apply_strategy import CHECKED, StrategySettings, apply_checked, apply_plain_strategy
from cogloom.nodes.compaction.archive import Piece, archive_evicted, pieces_of
from cogloom.util.concurrency import invoke

_AROUND = 40  # Tokens for the plain system prompt and the words around what is recalled.
_FOR_RECALL = 800
_REST = 0.7  # The share of the budget to come down to, so that the next turns need no compaction.


class CompactSettings(StrategySettings):
    every_visits: Positive | None = Field(
        None, description="Also compact on every Nth visit in a thread, whatever the size."
    )

    async def fit_leftover(
        self, messages: list[Message], budget: int, target: int, trouble: str | None
    ) -> tuple[list[Message], str | None]:
        """Fits what a plain strategy has left over the budget, and returns it with the error to record."""
        fitted = fit(messages, budget, target=target, pinned=self.pin)
        return fitted.messages, f"{trouble or 'The result was over the budget.'} `checked` did the rest."


@dataclass(frozen=True)
class _Contents:
    """The parts of the state that compaction shortens."""

    messages: list[Message]
    findings: list[Finding]
    transcript: Stored

    def pieces(self) -> list[Piece]:
        return pieces_of([*self.messages, *open_calls(self.transcript)], self.findings)

    def changes_from(self, old: "_Contents") -> Update:
        changes: Update = {}
        if self.messages != old.messages:
            changes["messages"] = self.messages
        if self.findings != old.findings:
            changes["findings"] = self.findings
        if self.transcript != old.transcript:
            changes["cogloom_transcript"] = self.transcript
        return changes


@node(
    writes=["compacted", "rewritten", "recalled", "unresolved"],
    model_calls=lambda settings: settings.model_calls,
    traits=["compacts"],
)
async def compact(state: State, ctx: InnerContext, settings: CompactSettings) -> Update:
    update, _ = await compact_state(state, ctx, settings)
    return update


async def compact_state(state: State, ctx: InnerContext, settings: CompactSettings) -> tuple[Update, Compacted | None]:
    """Does the node's work, and returns its update with the event that it emitted, if it compacted anything."""
    messages = check_messages(state["messages"], "The thread")
    work = Workspace.of(state)
    old = _Contents(messages, work.findings, state["cogloom_transcript"])
    earlier = state.get("compacted", {})
    visits = earlier.get("visits", 0) + 1
    is_forced = settings.every_visits is not None and visits >= settings.every_visits
    is_enabled = settings.strategy.name != "none"

    available = settings.budget - _AROUND
    if ctx.character:
        available -= tokens_in(system_prompt(ctx.character))
    recalled = _last_lines(state["recalled"], available // 2)
    budget = available - _tokens_for_recall(recalled, available, ctx)
    size = total(old.messages) + max(size_of_findings(old.findings), size_of_transcript(old.transcript))

    new = old
    event = None
    is_too_large = size > budget
    if is_enabled and (is_too_large or is_forced):
        transcript = shorten_transcript(old.transcript, budget // 3)
        budget -= min(size_of_transcript(transcript), budget // 3)
        fitted = await _fit_conversation(old, ctx, settings, budget, is_forced)
        findings = old.findings
        if findings:
            findings = fit_findings(work, state["input"], budget - total(fitted.messages))
        new = _Contents(fitted.messages, findings, transcript)
        archived = await invoke(archive_evicted, state, ctx, old.pieces(), new.pieces())
        event = Compacted(
            strategy=settings.strategy.name,
            trigger="tokens" if is_too_large else "turns",
            original_tokens=size,
            compacted_tokens=total(new.messages) + size_of_findings(new.findings),
            kept=archived.kept,
            moved=archived.moved,
            in_context=archived.losses.in_context,
            by_recall=archived.losses.by_recall,
            lost=archived.losses.lost_for_event,
            error=fitted.error,
        )
        ctx.journal.emit(event)
        visits = 0

    status: dict[str, Any] = {"visits": visits, "room": None, "run_id": ctx.run_id}
    update: Update = {"compacted": status}
    rewritten = new.changes_from(old)
    if rewritten:
        update["rewritten"] = rewritten
    if is_enabled:
        status["room"] = available - total(new.messages) - size_of_findings(new.findings)
        if recalled != state["recalled"]:
            update["recalled"] = recalled
    if state["input"] in all_texts(old.messages) and state["input"] not in all_texts(new.messages):
        update["unresolved"] = [*state["unresolved"], "The input was too long for the budget, and was cut."]
        status["cut_input"] = True
    elif earlier.get("cut_input") and earlier["run_id"] == ctx.run_id:
        status["cut_input"] = True
    return update, event


def _last_lines(text: str, tokens: int) -> str:
    """Returns the text if it fits in `tokens`, or else the whole lines at its end that do."""
    if tokens_in(text) <= tokens:
        return text
    return clip_to_tokens(text, tokens, from_end=True).partition("\n")[2]


def _tokens_for_recall(recalled: str, available: int, ctx: InnerContext) -> int:
    """Returns the size of what was recalled or, if `recall` is yet to come, the room to keep for it."""
    tokens = tokens_in(recalled)
    if not tokens and "recalls" in ctx.graph_traits:
        return min(_FOR_RECALL, available // 3)
    return tokens


async def _fit_conversation(
    contents: _Contents, ctx: InnerContext, settings: CompactSettings, shared_budget: int, is_forced: bool
) -> Fitted:
    """Fits the messages to their part of a budget that they share with the findings. They may always have half."""
    messages = contents.messages
    size = total(messages)
    for_findings = min(size_of_findings(contents.findings), shared_budget - min(size, shared_budget // 2))
    budget = shared_budget - for_findings
    if size <= budget and not is_forced:
        return Fitted(messages, originals=messages)

    target = int(budget * _REST)
    if settings.strategy.name == CHECKED:
        return await apply_checked(messages, ctx, settings, budget, target=target, is_forced=is_forced)
    fitted = await apply_plain_strategy(messages, ctx, settings, target)
    if total(fitted.messages) <= budget:
        return fitted
    smaller, trouble = await settings.fit_leftover(fitted.messages, budget, target, fitted.error)
    return Fitted(smaller, originals=messages, error=trouble)
