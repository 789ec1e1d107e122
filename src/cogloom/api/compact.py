"""Tries a compaction strategy on a transcript, outside any graph."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import ValidationError

from cogloom.compaction.outcome import Compaction, absent, all_texts, values_of
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import checked_messages, flattened, units_of
from cogloom.core.messages import Message
from cogloom.models.factory import override
from cogloom.nodes.compaction.apply_strategy import CHECKED, StrategySettings, with_checked, with_plain_strategy
from cogloom.util.concurrency import blocking
from cogloom.util.errors import InputError
from cogloom.util.frozen import summarise


def compact(
    messages: Sequence[Message],
    *,
    strategy: Any = CHECKED,
    budget: int = 4000,
    keep_last: int = 6,
    pin: str | Sequence[str] = (),
    model: Any = None,
) -> Compaction:
    """`checked` uses a model only if one is named. Nothing is stored."""
    return compact_announcing(messages, None, model, strategy=strategy, budget=budget, keep_last=keep_last, pin=pin)


def compact_announcing(
    messages: Sequence[Message], announce: Callable[[Any], None] | None, model: Any, **keys: Any
) -> Compaction:
    """`announce` is told of a model before it is loaded."""
    given = checked_messages(messages)
    try:
        settings = StrategySettings.model_validate(keys | {"summary": override(model) is not None})
    except ValidationError as error:
        raise InputError(f"The compaction's {summarise(error)}") from None
    budget = settings.budget

    async def work(ctx: Any) -> tuple[list[Message], str | None]:
        if settings.strategy.name != CHECKED:
            return await with_plain_strategy(given, ctx, settings, budget)
        if total(paired := flattened(units_of(given))) <= budget:
            return paired, None
        return await with_checked(given, ctx, settings, budget)

    new, trouble = blocking(work(None) if settings.model_calls == 0 else _in_a_run(work, settings, model, announce))
    missing = absent(values_of(all_texts(given)), all_texts(new))
    sizes = {"original_tokens": total(given), "compacted_tokens": total(new)}
    return Compaction(messages=new, missing=missing, error=trouble, **sizes)


async def _in_a_run(work: Any, settings: StrategySettings, model: Any, announce: Callable[[Any], None] | None) -> Any:
    """In a folder that is thrown away."""
    from cogloom.engine.one_node import OneNodeGraph
    from cogloom.engine.options import Options
    from cogloom.stores.connect import scratch_folder

    graph = OneNodeGraph("compact", needs_model=settings.strategy.is_built_in)
    with scratch_folder() as folder:
        return await graph.run("", work, Options(model=model).with_host(announce=announce, folder=folder))
