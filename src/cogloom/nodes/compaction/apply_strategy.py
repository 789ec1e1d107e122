"""Applies a strategy, built in or a user's own, to a conversation."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, WithJsonSchema

from cogloom.compaction import checked
from cogloom.compaction.exact import ESSENTIAL, condensed, values_in
from cogloom.compaction.notes import OPENING
from cogloom.compaction.outcome import absent, all_texts
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import as_lines, checked_messages, flattened, is_system, start_of_last, units_of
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
_LINE, _READ, _WORTH_A_SUMMARY = 300, 3000, 100


@dataclass(frozen=True)
class Strategy:
    name: str
    function: Any = None

    @property
    def is_built_in(self) -> bool:
        return self.function is PLAIN.get(self.name)


def _strategy(use: Any, folder: Path) -> Strategy:
    if isinstance(use, str) and ":" not in use:
        if (name := use.strip().lower().replace("_", "-")) not in (CHECKED, *PLAIN):
            raise InputError(f'there is no strategy "{use}". {suggest(name, [CHECKED, *PLAIN])}', "unknown-use")
        return Strategy(name, PLAIN.get(name))
    if not callable(found := load_object(use, folder) if isinstance(use, str) else use):
        raise InputError(f"{use} is not a function. A strategy takes (messages, ctx, budget).", "unknown-use")
    return Strategy(getattr(found, "__name__", "custom"), found)


class StrategySettings(Settings):
    strategy: Annotated[Strategy, parsed_by(_strategy), WithJsonSchema({"type": "string"})] = Field(
        default_factory=lambda: Strategy(CHECKED)
    )
    budget: Positive = Field(4000, description="Tokens.")
    keep_last: Positive = Field(6, description="Messages that a plain strategy leaves alone.")
    pin: Annotated[list[str], OneOrMore] = Field([], description="Text that `checked` keeps word for word.")
    summary: bool = Field(True, description="Whether `checked` also asks the model for a summary.")

    @property
    def model_calls(self) -> int | None:
        return {CHECKED: int(self.summary), "none": 0, "prompt-stripping": 0}.get(self.strategy.name)


async def with_plain_strategy(
    messages: Sequence[Message], ctx: InnerContext, settings: StrategySettings, budget: int
) -> tuple[list[Message], str | None]:
    """The new messages, or else the same ones and what went wrong."""
    system, units = list(filter(is_system, messages)), units_of(m for m in messages if not is_system(m))
    at, function = start_of_last(units, settings.keep_last), settings.strategy.function
    old, recent = flattened(units[:at]), flattened(units[at:])
    if not old or settings.strategy.name == "none":
        return list(messages), None
    try:
        arguments = to_json(old), ctx, max(budget - total([*system, *recent]) - 20, 0)
        made = await invoke(function, *arguments[: len(inspect.signature(function).parameters)])
        if not (made.strip() if isinstance(made, str) else made or made == []):
            raise ModelError("It gave nothing.")
        new = [{"role": "user", "content": f"{OPENING}\n{made.strip()}"}] if isinstance(made, str) else to_json(made)
        return [*system, *flattened(units_of([*checked_messages(new, "Its result"), *recent]))], None
    except StoreError:
        raise
    except Exception as error:
        return list(messages), to_json(f"The strategy {settings.strategy.name} failed. {describe(error)}")


async def with_checked(
    messages: Sequence[Message], ctx: InnerContext | None, settings: StrategySettings, budget: int, **how: Any
) -> tuple[list[Message], str | None]:
    """With a context and a model that works, the notes also have a summary."""
    made = checked.draft(messages, budget, pinned=settings.pin, keep_last=settings.keep_last, **how)
    summary, trouble = "", None
    if ctx and settings.summary and made.evicted and made.room > _WORTH_A_SUMMARY:
        lines = [*made.earlier.summary, *(condensed(line, _LINE) for line in as_lines(flattened(made.evicted)))]
        try:
            summary = (await ask_once(ctx, "summary", [condensed("\n".join(lines), _READ)], made.room // 4)).strip()
        except ModelError as error:
            trouble = f"No summary was made. {error}"
        stated = [value.text for value in values_in(summary) if value.rank == ESSENTIAL and not value.text.isalpha()]
        if invented := absent(stated, all_texts(messages)):
            summary, trouble = "", f'The summary was dropped, because "{invented[0]}" is not in the conversation.'
    return checked.finish(made, summary), trouble
