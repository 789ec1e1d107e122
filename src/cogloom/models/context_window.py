"""Makes one request fit its model, with room for the tools and the reply. The run's state is left as it is."""

from dataclasses import replace

from cogloom.compaction.fit import fit
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import check_messages
from cogloom.core.budget import MIN_OUTPUT_TOKENS
from cogloom.core.events import Compacted
from cogloom.core.journal import Journal
from cogloom.models.base import Body, Model
from cogloom.models.request import Request, phrase
from cogloom.models.token_counts import size_of
from cogloom.util.errors import InputError, ModelError


def fitted(request: Request, model: Model, room: int | None, journal: Journal) -> Body:
    """Returns the request's body, compacted if it exceeds `room` tokens or the model's window.

    A compaction is recorded in the journal. Raises ModelError if what has to stay does not fit.
    """
    body = phrase(request, model)
    limit = _limit_on_prompt(request, model, room)
    if limit is None:
        return body
    size = size_of(body, journal.memo)
    if size <= limit:
        return body

    messages = check_messages(request.messages)
    beside_messages = max(size - total(messages), 0)
    try:
        outcome = fit(messages, limit - beside_messages - 8, may_cut_last=request.may_cut)
    except InputError:
        window = model.context_window
        if window and not room and size + MIN_OUTPUT_TOKENS <= window:
            return body  # With less room for the reply than was wished for.
        raise ModelError(
            f"The prompt is about {size} tokens and the context window of {model.name} is {window}. "
            "Shorten it, add a `compact` node, or use a model with a larger window."
        ) from None

    body = phrase(replace(request, messages=outcome.messages), model)
    losses = outcome.count_losses()
    journal.emit(
        Compacted(
            strategy="checked",
            trigger="overflow",
            original_tokens=size,
            compacted_tokens=size_of(body),
            kept=sum(message in messages for message in outcome.messages),
            in_context=losses.in_context,
            lost=losses.lost_for_event,
        )
    )
    return body


def _limit_on_prompt(request: Request, model: Model, room: int | None) -> int | None:
    """Returns the lesser of `room` and what the window leaves beside the reply, or None if neither is known."""
    limits = [room]
    window = model.context_window
    if window:
        limits.append(window - min(request.settings["max_tokens"], window // 4))
    return min((limit for limit in limits if limit), default=None)
