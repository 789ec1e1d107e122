"""One model call: answered from the record if it can be, and else by the model or one of its fallbacks."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cogloom.core.budget import Quote
from cogloom.core.events import EDITION, ModelCalled
from cogloom.core.journal import Journal
from cogloom.core.messages import Message, Reply, ToolCall
from cogloom.models import json_tools
from cogloom.models.attempts import Attempts, Streamed
from cogloom.models.base import Body, Model
from cogloom.models.cost import Pricing
from cogloom.models.parse import without_thinking
from cogloom.models.request import Request
from cogloom.util.errors import LimitReached, ModelError, UnreadableReply
from cogloom.util.values import to_json

CANCELLED = "it was cancelled"


@dataclass(frozen=True)
class Answer:
    reply: Reply
    sent: Body
    model: Model


async def exchange(models: Sequence[Model], request: Request, journal: Journal) -> Answer:
    """The models after the first are its fallbacks. The messages identify the call, whichever of them answers."""
    journal.count_call()
    call = journal.name_call(to_json(request.messages))
    model = models[0]
    earlier = journal.earlier_reply(call)
    if earlier and earlier.reply:
        reply, body = earlier.reply, earlier.request
    elif substitute := journal.substitute_reply(call, partial(_question_in, request, journal)):
        reply, body = await _counted(substitute, journal), substitute.request
    else:
        streamed = Streamed(journal)
        for model, spare in zip(models, [*models[1:], None], strict=True):
            try:
                reply, body = await _live(call, Attempts(model, request, journal, streamed), is_last=spare is None)
                break
            except ModelError as error:
                if spare is None:
                    raise
                journal.note(f"{error} Falling back to {spare.name}.")
        await journal.saved()
    # As it is in the record, so that a visit which runs again sees just what it saw before.
    clean = Reply.model_validate(journal.secrets.scrub(reply.model_dump())) if journal.secrets else reply
    return Answer(clean.model_copy(update={"text": without_thinking(clean.text), "call": call}), body, model)


def _question_in(request: Request, journal: Journal) -> dict[str, Any]:
    schema = request.schema and request.schema.json
    tools = [tool.declaration for tool in request.tools]
    return dict(journal.secrets.scrub(to_json({"messages": request.messages, "schema": schema, "tools": tools})))


async def _counted(substitute: ModelCalled, journal: Journal) -> Reply:
    """Records a reply that no model was asked for, and holds it to the limits as if one had been."""
    held = await journal.budget.reserve(Quote(), 1, calls=1)
    tokens = substitute.reply and substitute.reply.tokens
    journal.budget.settle(held, tokens.input + tokens.output if tokens else 0, substitute.cost)
    journal.emit(substitute)
    if substitute.reply is None or substitute.error:
        raise ModelError(substitute.error)
    return substitute.reply


async def _live(call: str, attempts: Attempts, *, is_last: bool) -> tuple[Reply, Body]:
    model, journal = attempts.model, attempts.journal
    if not model.ready:
        with journal.budget.clock_stopped():
            await model.prepare()
    started = time.monotonic()
    failure: str | None = CANCELLED
    try:
        reply = await attempts.reply()
        failure = None
        return reply, attempts.body
    except (ModelError, LimitReached) as error:
        failure = str(error)
        raise
    finally:
        if attempts.is_counted:
            cost = Pricing.of(model).cost_of(attempts.paid.tokens) if attempts.paid and attempts.paid.tokens else None
            event = ModelCalled(
                call=call,
                model=model.name,
                profile=model.profile,
                edition=EDITION,
                request=attempts.body,
                reply=attempts.paid,
                error=failure,
                cost=cost,
                cost_estimated=cost is not None and model.price is None,
                seconds=round(time.monotonic() - started, 3),
            )
            journal.emit(event)
            if is_last or failure is None:
                journal.report_reply(partial(_question_in, attempts.request, journal), event)


async def text(models: Sequence[Model], request: Request, journal: Journal) -> str:
    reply = (await exchange(models, request, journal)).reply
    if reply.fault:
        raise UnreadableReply(f"No usable text: {reply.fault}.").of(reply.call)
    return reply.text


async def chat(models: Sequence[Model], request: Request, journal: Journal) -> Reply:
    answer = await exchange(models, request, journal)
    reply = answer.reply
    if request.tools and "tools" not in answer.sent and request.choice != "none":
        reply = json_tools.interpret(reply)
    elif request.choice != "none" and (written := json_tools.calls_left_in(reply, request.tools)):
        journal.note(f"The server of {answer.model.name} gave a tool call as text. Check its chat template.")
        reply = reply.model_copy(update={"text": "", "tool_calls": written})
    return reply.model_copy(update={"tool_calls": _with_own_ids(reply.tool_calls, request.messages)})


def _with_own_ids(calls: list[ToolCall], earlier: list[Message]) -> list[ToolCall]:
    """Servers omit ids and reuse them. Each call needs its own, or results could not be paired."""
    taken = {call["id"] for message in earlier for call in message.get("tool_calls") or ()}
    named: list[ToolCall] = []
    for index, call in enumerate(calls):
        if call.id and call in calls[:index]:
            continue  # The same id and the same content: one call, delivered twice.
        name, number = call.id, len(taken)
        while not name or name in taken:
            name, number = f"call{number:05}", number + 1  # Nine letters and digits, as Mistral demands.
        taken.add(name)
        named.append(call.model_copy(update={"id": name}))
    return named


async def chance(models: Sequence[Model], request: Request, journal: Journal) -> float | None:
    """The probability that the answer is yes. Without token probabilities it is 0 or 1, and None if it is neither."""
    asked = replace(request, settings={**request.settings, "max_tokens": 1, "logprobs": True, "top_logprobs": 10})
    reply = (await exchange(models, asked, journal)).reply
    odds = (reply.odds or {reply.text: 1}).items()
    yes, no = (sum(p for token, p in odds if token.strip(" \n.*").lower() == word) for word in ("yes", "no"))
    return yes / (yes + no) if yes + no else None
