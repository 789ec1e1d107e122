"""`compact`: keeps the conversation and the findings within a budget, and moves the rest to memory."""

from typing import Any

from pydantic import Field

from cogloom.agents.persona import system_prompt
from cogloom.compaction.findings import fitted, size_of_findings
from cogloom.compaction.notes import OPENING
from cogloom.compaction.outcome import absent, all_texts, values_of
from cogloom.compaction.run_transcript import open_calls, shortened, size_of_transcript
from cogloom.compaction.sizes import clipped, tokens_in, total
from cogloom.compaction.transcripts import checked_messages, speakers_in, units_of
from cogloom.core.events import Compacted
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import Positive
from cogloom.core.messages import Message
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.workspace import Finding, Workspace
from cogloom.nodes.compaction.apply_strategy import CHECKED, StrategySettings, with_checked, with_plain_strategy
from cogloom.util.concurrency import invoke

_AROUND = 40  # Tokens for the plain system prompt and the words around what is recalled.
_FOR_RECALL = 800
_REST = 0.7  # The share of the budget to come down to, so that the next turns need no compaction.


class CompactSettings(StrategySettings):
    every_visits: Positive | None = Field(
        None, description="Also compact on every Nth visit in a thread, whatever the size."
    )

    async def made_to_fit(
        self, messages: list[Message], budget: int, target: int, trouble: str | None
    ) -> tuple[list[Message], str | None]:
        """For when a plain strategy has left too much."""
        new, _ = await with_checked(messages, None, self, budget, target=target)
        return new, f"{trouble or 'The result was over the budget.'} `checked` did the rest."


@node(
    writes=["compacted", "rewritten", "recalled", "unresolved"],
    model_calls=lambda settings: settings.model_calls,
    traits=["compacts"],
)
async def compact(state: State, ctx: InnerContext, settings: CompactSettings) -> Update:
    return (await compacted(state, ctx, settings))[0]


async def compacted(state: State, ctx: InnerContext, settings: CompactSettings) -> tuple[Update, Compacted | None]:
    event = None
    messages, work = checked_messages(state["messages"], "The thread"), Workspace.of(state)
    visits = state.get("compacted", {}).get("visits", 0) + 1
    is_forced = visits >= (settings.every_visits or visits + 1)
    whole = settings.budget - _AROUND - (tokens_in(system_prompt(ctx.character)) if ctx.character else 0)
    # What was recalled counts. If `recall` is yet to come, room is kept for it.
    recalled = (
        state["recalled"] if tokens_in(state["recalled"]) <= whole // 2 else _end_of(state["recalled"], whole // 2)
    )
    budget = whole - (tokens_in(recalled) or (min(_FOR_RECALL, whole // 3) if "recalls" in ctx.graph_traits else 0))
    entries = state["cogloom_transcript"]
    before = total(messages) + max(size_of_findings(work.findings), size_of_transcript(entries))
    new, findings, update = messages, work.findings, dict[str, Any]()
    if settings.strategy.name != "none" and (before > budget or is_forced):
        entries = shortened(entries, budget // 3)
        budget -= min(size_of_transcript(entries), budget // 3)
        for_talk = budget - min(size_of_findings(findings), budget - min(total(messages), budget // 2))
        trouble = None
        if total(messages) > for_talk or is_forced:
            new, trouble = await _conversation(messages, ctx, settings, for_talk, is_forced)
        findings = findings and fitted(work, state["input"], budget - total(new))
        update = {"messages": new} if new != messages else {}
        update |= {"findings": findings} if findings != work.findings else {}
        update |= {"cogloom_transcript": entries} if entries != state["cogloom_transcript"] else {}
        visits = 0
        old_pieces = _pieces([*messages, *open_calls(state["cogloom_transcript"])], work.findings)
        report = await invoke(_move, state, ctx, old_pieces, _pieces([*new, *open_calls(entries)], findings))
        sizes = {"original_tokens": before, "compacted_tokens": total(new) + size_of_findings(findings)}
        trigger = "tokens" if before > budget else "turns"
        ctx.journal.emit(
            event := Compacted(strategy=settings.strategy.name, trigger=trigger, error=trouble, **sizes, **report)
        )
    room = None if settings.strategy.name == "none" else whole - total(new) - size_of_findings(findings)
    changes: Update = {"rewritten": update} if update else {}
    changes |= {"recalled": recalled} if recalled != state["recalled"] and room is not None else {}
    was_cut = state["input"] in all_texts(messages) and state["input"] not in all_texts(new)
    if was_cut:
        changes["unresolved"] = [*state["unresolved"], "The input was too long for the budget, and was cut."]
    earlier = state.get("compacted", {})
    kept = {"visits": visits, "room": room, "run_id": ctx.run_id}
    if was_cut or (earlier.get("cut_input") and earlier["run_id"] == ctx.run_id):
        kept["cut_input"] = True
    return {"compacted": kept, **changes}, event


def _end_of(recalled: str, tokens: int) -> str:
    return clipped(recalled, tokens, from_end=True).partition("\n")[2]


async def _conversation(
    messages: list[Message], ctx: InnerContext, settings: CompactSettings, budget: int, is_forced: bool
) -> tuple[list[Message], str | None]:
    target = int(budget * _REST)
    if settings.strategy.name == CHECKED:
        return await with_checked(messages, ctx, settings, budget, target=target, is_forced=is_forced)
    new, trouble = await with_plain_strategy(messages, ctx, settings, target)
    return await settings.made_to_fit(new, budget, target, trouble) if total(new) > budget else (new, trouble)


Piece = tuple[str, str, str]  # A role, a speaker and a text.


def _pieces(messages: list[Message], findings: list[Finding]) -> list[Piece]:
    pieces = [
        (message["role"], who, text)
        for unit in units_of(messages)
        for who, message in zip(speakers_in(unit), unit, strict=True)
        for text in all_texts([message])
    ]
    pieces += [("assistant", "finding", f"{finding.goal} => {finding.text}") for finding in findings]
    return pieces + [("tool", passage.source, passage.text) for finding in findings for passage in finding.evidence]


def _move(state: State, ctx: InnerContext, before: list[Piece], after: list[Piece]) -> dict[str, Any]:
    """Stores what has left the context, and looks for each of its exact values where `recall` will."""
    staying = set(after)
    left = [piece for piece in before if piece not in staying]
    gone = [piece for piece in left if not piece[2].startswith(OPENING)]
    notes = [text for _, _, text in left if text.startswith(OPENING)]  # What they list was stored when it first left.
    ctx.turn.keep(state)
    stored = ctx.turn.archive(gone)
    values = values_of(text for _, _, text in left)
    missing = absent(values, (text for _, _, text in after))
    lost = absent(missing, [*stored, *notes]) if "recalls" in ctx.graph_traits else missing
    counts = {"in_context": len(values) - len(missing), "by_recall": len(missing) - len(lost), "lost": lost[:100]}
    return {"kept": sum(piece in staying for piece in before), "moved": len(gone) if stored else 0, **counts}
