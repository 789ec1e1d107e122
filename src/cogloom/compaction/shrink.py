"""Makes one unit of a conversation smaller, and keeps its calls and results paired."""

import json
import math

from cogloom.compaction import exact
from cogloom.compaction.exact import MINOR, condensed, texts_of, values_in
from cogloom.compaction.sizes import size_of, tokens_in, total
from cogloom.compaction.transcripts import Unit
from cogloom.core.attachments import is_attachment
from cogloom.core.messages import Message, text_of

_BULKY, _MASK, _LEAST = 100, 400, 12


def mask_results(unit: Unit) -> Unit:
    def mask(result: Message) -> Message:
        text = text_of(result.get("content"))
        values = exact.chosen([value for value in values_in(text) if value.rank < MINOR], _MASK)
        short = result | {"content": f"[Masked. It held: {exact.listing(values)}]" if values else "[Masked.]"}
        return short if size_of(short) < size_of(result) > _BULKY else result

    return [unit[0], *map(mask, unit[1:])]


def cut(unit: Unit, tokens: int) -> Unit:
    """The unit in `tokens`, or as near to that as its shape allows. Its longest texts give way first."""
    while total(unit) > tokens and (lighter := [_lighter(message) for message in unit]) != unit:
        unit = lighter
    sizes = sorted(tokens_in(text) for message in unit for text in texts_of(message))
    cap = max(sizes, default=0)
    while True:
        smaller = [_capped(message, cap) for message in unit]
        if (excess := total(smaller) - tokens) <= 0 or cap <= _LEAST:
            return smaller
        cap = (
            max(_LEAST, cap - max(math.ceil(excess / sum(size >= cap for size in sizes)), cap // 20))
            if tokens
            else _LEAST
        )


def _lighter(message: Message) -> Message:
    """Without its last picture or file, or else without a model's long reasoning."""
    parts = message["content"] if isinstance(message.get("content"), list) else []
    if at := [at for at, part in enumerate(parts) if is_attachment(part)][-1:]:
        gap = {"type": "text", "text": " [An attachment was left out.]"}
        return message | {"content": [*parts[: at[0]], gap, *parts[at[0] + 1 :]]}
    return {key: value for key, value in message.items() if "reasoning" not in key or len(str(value)) < 2000}


def _capped(message: Message, cap: int) -> Message:
    def arguments(text: str) -> str:
        shorter = json.dumps({"shortened": condensed(text, cap)}, ensure_ascii=False)
        return shorter if tokens_in(shorter) < tokens_in(text) else text

    content, calls = message.get("content"), message.get("tool_calls")
    changes: Message = (
        {"content": condensed(text_of(content), cap) or "(cut)"} if tokens_in(text_of(content)) > cap else {}
    )
    if calls:
        functions = [call["function"] | {"arguments": arguments(call["function"]["arguments"])} for call in calls]
        changes["tool_calls"] = [call | {"function": each} for call, each in zip(calls, functions, strict=True)]
    return message | changes
