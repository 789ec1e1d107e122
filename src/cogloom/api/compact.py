"""Tries a compaction strategy on a transcript, outside any graph."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import ValidationError

from cogloom.compaction.outcome import Compaction, Fitted
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import check_messages, flatten_units, units_of
from cogloom.core.messages import Message
from cogloom.models.factory import override
from cogloom.nodes.compaction.apply_strategy import CHECKED, StrategySettings, apply_checked, apply_plain_strategy
from cogloom.util.concurrency import run_blocking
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
    """Compacts OpenAI-format messages with a strategy, and returns the result with its sizes and its missing values.

    `checked` uses a model only if one is named. Nothing is stored. Raises InputError if the messages or the settings
    are wrong, or if `checked` cannot fit what has to stay.
    """
    return compact_announcing(messages, None, model, strategy=strategy, budget=budget, keep_last=keep_last, pin=pin)


def compact_announcing(
    messages: Sequence[Message], announce: Callable[[Any], None] | None, model: Any, **keys: Any
) -> Compaction:
    """Does what `compact` does, and tells `announce` of a model before it is loaded."""
    given = check_messages(messages)
    try:
        settings = StrategySettings.model_validate(keys | {"summary": override(model) is not None})
    except ValidationError as error:
        raise InputError(f"The compaction's {summarise(error)}") from None

    async def apply_strategy(ctx: Any) -> Fitted:
        if settings.strategy.name != CHECKED:
            return await apply_plain_strategy(given, ctx, settings, settings.budget)
        paired = flatten_units(units_of(given))
        if total(paired) <= settings.budget:
            return Fitted(paired, originals=given)
        return await apply_checked(given, ctx, settings, settings.budget)

    if settings.model_calls == 0:
        fitted = run_blocking(apply_strategy(None))
    else:
        fitted = run_blocking(_run_in_scratch_folder(apply_strategy, settings, model, announce))
    return Compaction(
        messages=fitted.messages,
        original_tokens=total(given),
        compacted_tokens=total(fitted.messages),
        missing=fitted.count_losses().lost,
        error=fitted.error,
    )


async def _run_in_scratch_folder(
    work: Callable[[Any], Awaitable[Fitted]],
    settings: StrategySettings,
    model: Any,
    announce: Callable[[Any], None] | None,
) -> Fitted:
    """Gives the work a context, in a run whose folder is thrown away."""
    from cogloom.engine.one_node import OneNodeGraph
    from cogloom.engine.options import Options
    from cogloom.stores.connect import scratch_folder

    graph = OneNodeGraph("compact", needs_model=settings.strategy.is_built_in)
    with scratch_folder() as folder:
        return await graph.run("", work, Options(model=model).with_host(announce=announce, folder=folder))
