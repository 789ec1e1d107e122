"""One model call: answered from the record if it can be, and else by the model or one of its fallbacks."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

from cogloom.core.budget import Quote
from cogloom.core.events import EDITION, ModelCalled
from cogloom.core.journal import Journal
from cogloom.core.messages import Message, Reply, ToolCall
from cogloom.models import json_tools
from cogloom.models.attempts import Attempts
from cogloom.models.base import Body, Model
from cogloom.models.cost import Pricing
from cogloom.models.parse import without_thinking
from cogloom.models.request import Request
from cogloom.models.streaming import TextStream
from cogloom.util.errors import LimitReached, ModelError, UnreadableReply
from cogloom.util.values import to_json

CANCELLED = "it was cancelled"


@dataclass(frozen=True)
class Answer:
    reply: Reply
    sent: Body
    model: Model


async def call_model(models: Sequence[Model], request: Request, journal: Journal) -> Answer:
    """Makes one model call, unless the record or one of the run's hooks already has its reply.

    The models after the first are its fallbacks. The messages identify the call, whichever model answers.
    """
    journal.count_call()
    call_id = journal.name_model_call(request.messages)
    answer = await _find_answer(call_id, models[0], request, journal)
    if answer is None:
        answer = await _ask_with_fallbacks(call_id, models, request, journal)
        await journal.saved()
    return Answer(_clean_reply(answer.reply, call_id, journal), answer.sent, answer.model)


async def _find_answer(call_id: str, model: Model, request: Request, journal: Journal) -> Answer | None:
    """Returns the answer that the record holds or that a hook gives. None means that a model has to be asked."""
    earlier = journal.earlier_reply(call_id)
    if earlier and earlier.reply:
        return Answer(earlier.reply, earlier.request, model)
    substitute = journal.substitute_reply(call_id, partial(describe_question, request, journal))
    if substitute:
        await record_substitute(substitute, journal)
        if substitute.reply is None or substitute.error:
            raise ModelError(substitute.error)
        return Answer(substitute.reply, substitute.request, model)
    return None


async def _ask_with_fallbacks(call_id: str, models: Sequence[Model], request: Request, journal: Journal) -> Answer:
    """Asks each model in turn until one answers. Only the last model's error is raised."""
    stream = TextStream(journal)
    for model, fallback in pairwise(models):
        try:
            return await _ask_model(call_id, Attempts(model, request, journal, stream), is_last=False)
        except ModelError as error:
            journal.note(f"{error} Falling back to {fallback.name}.")
    return await _ask_model(call_id, Attempts(models[-1], request, journal, stream), is_last=True)


async def _ask_model(call_id: str, attempts: Attempts, *, is_last: bool) -> Answer:
    """Asks one model, and records the call whether it succeeds, fails or is cancelled."""
    model = attempts.model
    journal = attempts.journal
    if not model.ready:
        with journal.budget.clock_stopped():
            await model.prepare()

    started = time.monotonic()
    failure: str | None = CANCELLED
    try:
        reply = await attempts.get_reply()
        failure = None
        return Answer(reply, attempts.body, model)
    except (ModelError, LimitReached) as error:
        failure = str(error)
        raise
    finally:
        if attempts.is_counted:
            event = _build_event(call_id, attempts, failure, started)
            journal.emit(event)
            if is_last or failure is None:
                journal.report_reply(partial(describe_question, attempts.request, journal), event)


def _build_event(call_id: str, attempts: Attempts, failure: str | None, started: float) -> ModelCalled:
    model = attempts.model
    reply = attempts.last_reply
    cost = None
    if reply and reply.tokens:
        cost = Pricing.of(model).cost_of(reply.tokens)
    return ModelCalled(
        call=call_id,
        model=model.name,
        provider=model.provider if model.name.startswith("langchain:") else None,
        profile=model.profile,
        edition=EDITION,
        request=attempts.body,
        withheld=attempts.delivery.withheld,
        reply=reply,
        error=failure,
        cost=cost,
        cost_estimated=cost is not None and model.price is None,
        seconds=round(time.monotonic() - started, 3),
    )


def describe_question(request: Request, journal: Journal) -> dict[str, Any]:
    """Returns what a request asks, in a form that does not depend on the server."""
    question: dict[str, Any] = {
        "messages": request.messages,
        "schema": request.schema.json if request.schema else None,
        "tools": [tool.declaration for tool in request.tools],
    }
    if request.meant_for:
        question["meant_for"] = request.meant_for
    return dict(journal.secrets.scrub(to_json(question)))


async def record_substitute(substitute: ModelCalled, journal: Journal) -> None:
    """Records a reply that no model was asked for, and holds it to the limits as if one had been."""
    reservation = await journal.budget.reserve(Quote(), 1, calls=1)
    tokens = substitute.tokens
    used = tokens.input + tokens.output if tokens else 0
    journal.budget.settle(reservation, used, substitute.cost)
    journal.emit(substitute)


def _clean_reply(reply: Reply, call_id: str, journal: Journal) -> Reply:
    """Returns a reply without its thinking or any secret, and marked with its call.

    Secrets are masked as they are in the record, so that a visit which runs again sees just what it saw before.
    """
    if journal.secrets:
        reply = Reply.model_validate(journal.secrets.scrub(reply.model_dump()))
    return reply.model_copy(update={"text": without_thinking(reply.text), "call": call_id})


async def text(models: Sequence[Model], request: Request, journal: Journal) -> str:
    """Asks a model for text. Raises UnreadableReply if the reply is empty, cut off or a refusal."""
    answer = await call_model(models, request, journal)
    reply = answer.reply
    if reply.fault:
        raise UnreadableReply(f"No usable text: {reply.fault}.").of(reply.call)
    return reply.text


async def chat(models: Sequence[Model], request: Request, journal: Journal) -> Reply:
    """Asks a model for a reply that may call tools. The calls come in one form, however the model wrote them."""
    answer = await call_model(models, request, journal)
    return _read_tool_calls(answer.reply, answer.sent, answer.model.name, request, journal)


async def chat_anew(call_id: str, models: Sequence[Model], request: Request, journal: Journal) -> Reply:
    """Does what `chat` does, for a call that neither the record nor a hook has answered."""
    journal.count_call()
    answer = await _ask_with_fallbacks(call_id, models, request, journal)
    await journal.saved()
    reply = _clean_reply(answer.reply, call_id, journal)
    return _read_tool_calls(reply, answer.sent, answer.model.name, request, journal)


def read_as_chat(called: ModelCalled, request: Request, journal: Journal) -> Reply:
    """Returns what `chat` makes of a recorded call that got a reply."""
    assert called.reply
    reply = _clean_reply(called.reply, called.call, journal)
    return _read_tool_calls(reply, called.request, called.model, request, journal)


def _read_tool_calls(reply: Reply, sent: Body, model_name: str, request: Request, journal: Journal) -> Reply:
    if request.tools and request.choice != "none":
        if "tools" not in sent:  # They were described in the prompt.
            reply = json_tools.interpret(reply)
        elif calls := json_tools.find_calls_in_text(reply, request.tools):
            journal.note(f"The server of {model_name} gave a tool call as text. Check its chat template.")
            reply = reply.model_copy(update={"text": "", "tool_calls": calls})
    return reply.model_copy(update={"tool_calls": _give_unique_ids(reply.tool_calls, request.messages)})


def _give_unique_ids(calls: list[ToolCall], earlier: list[Message]) -> list[ToolCall]:
    """Returns the tool calls, each with an id that no other call in the conversation has.

    Servers omit ids and reuse them, and results could not then be paired with their calls.
    """
    if not calls:
        return []
    taken = {call["id"] for message in earlier for call in message.get("tool_calls") or ()}
    unique: list[ToolCall] = []
    for index, call in enumerate(calls):
        if call.id and call in calls[:index]:
            continue  # The same id and the same content: one call, delivered twice.
        call_id = call.id
        number = len(taken)
        while not call_id or call_id in taken:
            call_id = f"call{number:05}"  # Nine letters and digits, as Mistral demands.
            number += 1
        taken.add(call_id)
        unique.append(call.model_copy(update={"id": call_id}))
    return unique


async def chance(models: Sequence[Model], request: Request, journal: Journal) -> float | None:
    """Returns the probability that a model answers yes.

    Without token probabilities it is 0 or 1. It is None if the answer is neither yes nor no.
    """
    settings = {**request.settings, "max_tokens": 1, "logprobs": True, "top_logprobs": 10}
    answer = await call_model(models, replace(request, settings=settings), journal)
    odds = answer.reply.odds or {answer.reply.text: 1}
    yes = _sum_odds("yes", odds)
    no = _sum_odds("no", odds)
    if yes + no == 0:
        return None
    return yes / (yes + no)


def _sum_odds(word: str, odds: dict[str, float]) -> float:
    """Adds up the probabilities of the tokens that spell a word, such as "Yes" and " yes."."""
    return sum(probability for token, probability in odds.items() if token.strip(" \n.*").lower() == word)
