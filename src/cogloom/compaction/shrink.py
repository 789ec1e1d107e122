"""Makes one unit of a conversation smaller, and keeps its calls and results paired."""

import json
import math

from cogloom.compaction.exact import MINOR, choose_values, condense, listing, texts_of, values_in
from cogloom.compaction.sizes import size_of, tokens_in, total
from cogloom.compaction.transcripts import Unit
from cogloom.core.attachments import attachments_in, is_attachment, text_part, with_text
from cogloom.core.messages import Message, text_of

_BULKY_TOKENS = 100  # A smaller result is not masked.
_MASK_TOKENS = 400
_LEAST_CAP = 12
ATTACHMENT_LEFT_OUT = " [An attachment was left out.]"


def mask_results(unit: Unit) -> Unit:
    """Replaces each bulky result of the unit with a list of its exact values."""
    return [unit[0], *map(_mask_result, unit[1:])]


def _mask_result(result: Message) -> Message:
    important = [value for value in values_in(text_of(result.get("content"))) if value.rank < MINOR]
    values = choose_values(important, _MASK_TOKENS)
    mask = f"[Masked. It held: {listing(values)}]" if values else "[Masked.]"
    if attachments_in(result):
        mask += ATTACHMENT_LEFT_OUT
    masked = result | {"content": mask}
    size = size_of(result)
    if size > _BULKY_TOKENS and size_of(masked) < size:
        return masked
    return result


def cut(unit: Unit, tokens: int) -> Unit:
    """Returns the unit in `tokens`, or as near to that as its shape allows. Its longest texts give way first."""
    while total(unit) > tokens:
        lighter = [_drop_one_extra(message) for message in unit]
        if lighter == unit:
            break
        unit = lighter

    sizes = [tokens_in(text) for message in unit for text in texts_of(message)]
    cap = max(sizes, default=0)
    while True:
        smaller = [_cap_texts(message, cap) for message in unit]
        excess = total(smaller) - tokens
        if excess <= 0 or cap <= _LEAST_CAP:
            return smaller
        if tokens:
            texts_at_cap = sum(size >= cap for size in sizes)
            step = max(math.ceil(excess / texts_at_cap), cap // 20)
            cap = max(_LEAST_CAP, cap - step)
        else:
            cap = _LEAST_CAP


def _drop_one_extra(message: Message) -> Message:
    """Returns the message without its last picture or file, or else without a model's long reasoning."""
    parts = message.get("content")
    if isinstance(parts, list):
        attachments = [at for at, part in enumerate(parts) if is_attachment(part)]
        if attachments:
            parts = list(parts)
            parts[attachments[-1]] = text_part(ATTACHMENT_LEFT_OUT)
            return message | {"content": parts}
    return {key: value for key, value in message.items() if "reasoning" not in key or len(str(value)) < 2000}


def _cap_texts(message: Message, cap: int) -> Message:
    """Returns the message with its text, and each call's arguments, condensed to `cap` tokens."""
    capped = dict(message)
    text = text_of(message.get("content"))
    if tokens_in(text) > cap:
        capped = with_text(message, condense(text, cap) or "(cut)")
    if message.get("tool_calls"):
        capped["tool_calls"] = [_cap_arguments(call, cap) for call in message["tool_calls"]]
    return capped


def _cap_arguments(call: Message, cap: int) -> Message:
    arguments = call["function"]["arguments"]
    shorter = json.dumps({"shortened": condense(arguments, cap)}, ensure_ascii=False)
    if tokens_in(shorter) < tokens_in(arguments):
        arguments = shorter
    return call | {"function": call["function"] | {"arguments": arguments}}
