"""`recall`: asks providers for context, side by side, and keeps what fits a budget."""

from collections import ChainMap
from itertools import zip_longest
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from cogloom.compaction.sizes import tokens_in
from cogloom.core.events import Recalled
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import Positive, Seconds
from cogloom.core.node import Settings, node
from cogloom.core.plugin import Provider
from cogloom.core.state import State, Update, recent_messages
from cogloom.core.user_functions import call_with_state
from cogloom.nodes.memory import memory_providers
from cogloom.nodes.memory.registry import provider_named, usual_providers
from cogloom.util.concurrency import in_parallel, time_limit
from cogloom.util.errors import Unavailable, describe
from cogloom.util.frozen import OneOrMore, parsed_by
from cogloom.util.values import as_text, to_json

Line = dict[str, Any]


class RecallSettings(Settings):
    providers: Annotated[
        list[Annotated[Provider, parsed_by(provider_named), WithJsonSchema({"type": "string"})]],
        OneOrMore,
    ] = Field(default_factory=usual_providers)
    budget: Positive = Field(800, description="Tokens, for all providers together.")
    threshold: float = Field(0.2, ge=0, le=1, description="The least score of what is recalled from memory.")
    timeout: Seconds = Field(120, description="For each provider.")


@node(writes=["recalled", "lessons"], model_calls=0, traits=["recalls"])
async def recall(state: State, ctx: InnerContext, settings: RecallSettings) -> Update:
    providers = settings.providers
    errors: dict[str, str] = {}

    async def ask(provider: Provider) -> list[Line]:
        given = {"threshold": settings.threshold, "messages": recent_messages(state)}
        provider_state = State(ChainMap(given, state))  # type: ignore[arg-type]
        provider_ctx = ctx.branch(f"p{providers.index(provider) + 1}")
        try:
            async with time_limit(settings.timeout):
                given = await call_with_state(provider.get, provider_state, provider_ctx)
                return _as_lines(to_json(given, str))
        except Exception as error:
            if getattr(error, "code", None) == "embedder-changed" or isinstance(error, Unavailable):
                raise
            errors[provider.name] = to_json(describe(error))
            return []

    offered = await in_parallel(ask, providers, len(providers))
    kept = _choose_lines(providers, offered, _budget_of(state, ctx, settings))
    sections = [
        (provider, _write_section(provider, lines)) for provider, lines in zip(providers, kept, strict=True) if lines
    ]
    ctx.journal.emit(
        Recalled(
            lines=[
                {"provider": provider.name, "id": line.get("id"), "text": line["text"]}
                for provider, lines in zip(providers, kept, strict=True)
                for line in lines
            ],
            left_out=sum(map(len, offered)) - sum(map(len, kept)),
            tokens=tokens_in("\n\n".join(text for _, text in sections)),
            errors=errors,
        )
    )
    return {
        "recalled": "\n\n".join(text for provider, text in sections if provider is not memory_providers.lessons),
        "lessons": "\n\n".join(text for provider, text in sections if provider is memory_providers.lessons),
    }


def _budget_of(state: State, ctx: InnerContext, settings: RecallSettings) -> int:
    """Returns the node's budget, or the room that a `compact` node has left in this run if that is less."""
    compacted = state.get("compacted", {})
    if compacted.get("run_id") != ctx.run_id or compacted["room"] is None:
        return settings.budget
    room: int = compacted["room"]
    return min(settings.budget, room)


def _as_lines(given: Any) -> list[Line]:
    entries = given if isinstance(given, list) else [given]
    lines = []
    for entry in entries:
        is_a_line = isinstance(entry, dict) and "text" in entry
        line = entry if is_a_line else {"text": entry}
        if line["text"] not in (None, ""):
            lines.append(line | {"text": as_text(line["text"]).strip()})
    return lines


def _choose_lines(providers: list[Provider], offered: list[list[Line]], budget: int) -> list[list[Line]]:
    """Returns the lines of each provider that fit the budget.

    It takes each provider's best line, then each one's second best, and so on, so that none crowds out the others.
    """
    kept: list[list[Line]] = [[] for _ in providers]
    for lines_of_one_rank in zip_longest(*offered):
        for provider, lines, line in reversed(list(zip(providers, kept, lines_of_one_rank, strict=True))):
            if line is None:
                continue
            added = f"- {line['text']}\n" if lines else f"{_write_section(provider, [line])}\n\n"
            cost = tokens_in(added)
            if cost <= budget:
                lines.append(line)
                budget -= cost
    return kept


def _write_section(provider: Provider, lines: list[Line]) -> str:
    heading = provider.heading or provider.name.replace("_", " ").capitalize()
    if all("order" in line for line in lines):
        lines = sorted(lines, key=lambda line: line["order"])
    return "\n".join([f"{heading}:", *(f"- {line['text']}" for line in lines)])
