"""One question to a model: answered from the record if it can be, and else by the model or one of its fallbacks."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.chat import Reply
from cogloom.core.errors import LimitReached, ModelError
from cogloom.core.events import ModelCalled
from cogloom.core.journal import Journal
from cogloom.core.values import to_json
from cogloom.models.base import Body, Model
from cogloom.models.dialect import Request
from cogloom.models.pricing import cost_of
from cogloom.models.reading import without_thinking
from cogloom.models.sending import Sending, Streamed


@dataclass(frozen=True)
class Answer:
    reply: Reply
    sent: Body
    model: Model


async def exchange(models: Sequence[Model], request: Request, journal: Journal) -> Answer:
    """The messages identify the call, however it is phrased and whichever model answers."""
    journal.count_call()
    call, model = journal.name_call(to_json(request.messages)), models[0]
    earlier = (journal.wording and journal.past.reworded(journal.scope)) or journal.past.replies.get(call)
    if earlier and earlier.reply:
        reply, body = earlier.reply, earlier.request
    elif journal.tape and "model" in journal.tape.replays:
        reply, body = await _replayed(call, request, journal)
    else:
        streamed = Streamed(journal)
        for model, spare in zip(models, [*models[1:], None], strict=True):
            try:
                reply, body = await _live(call, Sending(model, request, journal, streamed), is_last=spare is None)
                break
            except ModelError as error:
                if spare is None:
                    raise
                journal.note(f"{error} Falling back to {spare.name}.")
        await journal.saved()
    # As it is in the record, so that a visit which runs again sees just what it saw before.
    clean = Reply.model_validate(journal.secrets.scrub(reply.model_dump())) if journal.secrets else reply
    return Answer(clean.model_copy(update={"text": without_thinking(clean.text), "call": call}), body, model)


def _asked(request: Request, journal: Journal) -> Any:
    """A request as a recording knows it: by what it asks, and not by how one server wants that put."""
    schema, tools = request.schema and request.schema.json, [vars(tool) for tool in request.tools]
    return journal.secrets.scrub(to_json({"messages": request.messages, "schema": schema, "tools": tools}))


async def _replayed(call: str, request: Request, journal: Journal) -> tuple[Reply, Body]:
    assert journal.tape
    asked = _asked(request, journal)
    outcome = journal.tape.replay("model", asked, journal.node, journal.wording)
    body = {"messages": asked["messages"], **({"tools": asked["tools"]} if outcome.pop("had_tools") else {})}
    event = ModelCalled(call=call, request=body, seconds=0, **outcome)
    held = await journal.budget.reserve(0, 1, calls=1)
    tokens = event.reply and event.reply.tokens
    journal.budget.settle(held, tokens.input + tokens.output if tokens else 0)
    journal.emit(event)
    if event.reply is None or event.error:
        raise ModelError(event.error)
    return event.reply, body


async def _live(call: str, sending: Sending, *, is_last: bool) -> tuple[Reply, Body]:
    model, journal = sending.model, sending.journal
    if not model.ready:
        with journal.budget.clock_stopped():
            await model.prepare()
    started = time.monotonic()
    failure: str | None = "it was cancelled"
    try:
        reply = await sending.reply()
        failure = None
        return reply, sending.body
    except (ModelError, LimitReached) as error:
        failure = str(error)
        raise
    finally:
        if sending.is_counted:
            cost = cost_of(model, sending.paid.tokens) if sending.paid and sending.paid.tokens else None
            event = ModelCalled(
                call=call,
                model=model.name,
                profile=model.profile,
                request=sending.body,
                reply=sending.paid,
                error=failure,
                cost=cost,
                cost_estimated=cost is not None and model.price is None,
                seconds=round(time.monotonic() - started, 3),
            )
            journal.emit(event)
            if journal.tape and (is_last or failure is None):
                outcome = event.model_dump(include={"model", "profile", "reply", "error", "cost", "cost_estimated"})
                outcome = journal.secrets.scrub(outcome | {"had_tools": "tools" in sending.body})
                journal.tape.record("model", _asked(sending.request, journal), outcome, journal.node)
