"""Makes one request fit its model, with room for the tools and the reply. The run's state is left as it is."""

from dataclasses import replace

from cogloom.compaction import checked
from cogloom.compaction.outcome import absent, all_texts, values_of
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import checked_messages
from cogloom.core.budget import MIN_OUTPUT_TOKENS
from cogloom.core.events import Compacted
from cogloom.core.journal import Journal
from cogloom.models.base import Body, Model
from cogloom.models.request import Request, phrase
from cogloom.models.token_counts import size_of
from cogloom.util.errors import InputError, ModelError


def fitted(request: Request, model: Model, room: int | None, journal: Journal) -> Body:
    body, window = phrase(request, model), model.context_window
    limits = [room, window and window - min(request.settings["max_tokens"], window // 4)]
    if not any(limits) or (size := size_of(body)) <= (limit := min(filter(None, limits))):
        return body
    messages = checked_messages(request.messages)
    try:
        budget = limit - max(size - total(messages), 0) - 8
        new = checked.finish(checked.draft(messages, budget, may_cut_last=request.may_cut))
    except InputError:
        if window and not room and size + MIN_OUTPUT_TOKENS <= window:
            return body  # With less room for the reply than was wished for.
        raise ModelError(
            f"The prompt is about {size} tokens and the context window of {model.name} is {window}. "
            "Shorten it, add a `compact` node, or use a model with a larger window."
        ) from None
    body, values = phrase(replace(request, messages=new), model), values_of(all_texts(messages))
    lost = absent(values, all_texts(new))
    counts = {"original_tokens": size, "compacted_tokens": size_of(body), "in_context": len(values) - len(lost)}
    kept = sum(message in messages for message in new)
    journal.emit(Compacted(strategy="checked", trigger="overflow", kept=kept, lost=lost[:100], error=None, **counts))
    return body
