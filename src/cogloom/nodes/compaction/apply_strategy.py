"""Applies a strategy, built in or a user's own, to a conversation."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from cogloom.compaction.checked import make_draft
from cogloom.compaction.draft import Draft
from cogloom.compaction.exact import ESSENTIAL, condense, values_in
from cogloom.compaction.fill_notes import finish_draft
from cogloom.compaction.notes import OPENING
from cogloom.compaction.outcome import Fitted, all_texts, find_absent
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import as_lines, check_messages, flatten_units, is_system, start_of_last, units_of
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import Positive
from cogloom.core.messages import Message
from cogloom.core.node import Settings
from cogloom.nodes.compaction.strategies import PLAIN, ask_once
from cogloom.util.concurrency import invoke
from cogloom.util.errors import InputError, ModelError, StoreError, describe, suggest
from cogloom.util.frozen import OneOrMore, parsed_by
from cogloom.util.imports import load_object
from cogloom.util.values import to_json

CHECKED = "checked"
_LINE_TOKENS = 300  # The most that the model reads of one message, for a summary,
_READ_TOKENS = 3000  # and of all of them.
_WORTH_A_SUMMARY = 100  # Tokens of room.


@dataclass(frozen=True)
class Strategy:
    name: str
    function: Any = None

    @property
    def is_built_in(self) -> bool:
        return self.function is PLAIN.get(self.name)


def _parse_strategy(use: Any, folder: Path) -> Strategy:
    if isinstance(use, str) and ":" not in use:
        name = use.strip().lower().replace("_", "-")
        if name not in (CHECKED, *PLAIN):
            raise InputError(f'there is no strategy "{use}". {suggest(name, [CHECKED, *PLAIN])}', "unknown-use")
        return Strategy(name, PLAIN.get(name))
    function = load_object(use, folder) if isinstance(use, str) else use
    if not callable(function):
        raise InputError(f"{use} is not a function. A strategy takes (messages, ctx, budget).", "unknown-use")
    return Strategy(getattr(function, "__name__", "custom"), function)


class StrategySettings(Settings):
    strategy: Annotated[Strategy, parsed_by(_parse_strategy), WithJsonSchema({"type": "string"})] = Field(
        default_factory=lambda: Strategy(CHECKED)
    )
    budget: Positive = Field(4000, description="Tokens.")
    keep_last: Positive = Field(6, description="Messages that a plain strategy leaves alone.")
    pin: Annotated[list[str], OneOrMore] = Field([], description="Text that `checked` keeps word for word.")
    summary: bool = Field(True, description="Whether `checked` also asks the model for a summary.")

    @property
    def model_calls(self) -> int | None:
        return {CHECKED: int(self.summary), "none": 0, "prompt-stripping": 0}.get(self.strategy.name)


async def apply_plain_strategy(
    messages: Sequence[Message], ctx: InnerContext, settings: StrategySettings, budget: int
) -> Fitted:
    """Replaces all but the last messages with what the strategy makes of them. The result may exceed the budget.

    If the strategy fails, the messages stay as they were, and the outcome's error says why.
    """
    strategy = settings.strategy
    system = [message for message in messages if is_system(message)]
    units = units_of(message for message in messages if not is_system(message))
    first_recent = start_of_last(units, settings.keep_last)
    old = flatten_units(units[:first_recent])
    recent = flatten_units(units[first_recent:])
    if not old or strategy.name == "none":
        return Fitted(list(messages), originals=messages)
    try:
        room = max(budget - total([*system, *recent]) - 20, 0)
        replacement = await _call_strategy(strategy, old, ctx, room)
        paired = flatten_units(units_of([*replacement, *recent]))
    except StoreError:
        raise
    except Exception as error:
        reason = to_json(f"The strategy {strategy.name} failed. {describe(error)}")
        return Fitted(list(messages), originals=messages, error=reason)
    return Fitted([*system, *paired], originals=messages)


async def _call_strategy(strategy: Strategy, old: list[Message], ctx: InnerContext, room: int) -> list[Message]:
    """Returns the messages that replace the old ones. A strategy may give text, or a list, which may be empty."""
    arguments = (to_json(old), ctx, room)
    count = len(inspect.signature(strategy.function).parameters)
    result = await invoke(strategy.function, *arguments[:count])
    if isinstance(result, str):
        if result.strip():
            return [{"role": "user", "content": f"{OPENING}\n{result.strip()}"}]
    elif result or result == []:
        return check_messages(to_json(result), "Its result")
    raise ModelError("It gave nothing.")


async def apply_checked(
    messages: Sequence[Message],
    ctx: InnerContext | None,
    settings: StrategySettings,
    budget: int,
    *,
    target: int | None = None,
    is_forced: bool = False,
) -> Fitted:
    """Fits the messages as `fit` does, and has the model write a summary for the notes before they are finished.

    Without a context, or a model that works, the notes have no new summary.
    """
    draft = make_draft(
        messages, budget, target=target, pinned=settings.pin, keep_last=settings.keep_last, is_forced=is_forced
    )
    summary = ""
    trouble = None
    if ctx and settings.summary and draft.evicted and draft.room > _WORTH_A_SUMMARY:
        try:
            summary = await _summarise_evicted(draft, ctx)
        except ModelError as error:
            trouble = f"No summary was made. {error}"
        invented = _find_invented_values(summary, messages)
        if invented:
            summary = ""
            trouble = f'The summary was dropped, because "{invented[0]}" is not in the conversation.'
    return Fitted(finish_draft(draft, summary), originals=messages, error=trouble)


async def _summarise_evicted(draft: Draft, ctx: InnerContext) -> str:
    lines = [condense(line, _LINE_TOKENS) for line in as_lines(flatten_units(draft.evicted))]
    text = condense("\n".join([*draft.earlier.summary, *lines]), _READ_TOKENS)
    summary: str = await ask_once(ctx, "summary", [text], draft.room // 4)
    return summary.strip()


def _find_invented_values(summary: str, messages: Sequence[Message]) -> list[str]:
    stated = [value.text for value in values_in(summary) if value.rank == ESSENTIAL and not value.text.isalpha()]
    return find_absent(stated, all_texts(messages))
