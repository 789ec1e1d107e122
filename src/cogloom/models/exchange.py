"""One model call: reserved from the budget, retried, fitted to the server and recorded."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Callable
from typing import Any

from cogloom.core.chat import Message, Reply
from cogloom.core.errors import LimitReached, ModelError
from cogloom.core.events import ModelCalled, TextArrived
from cogloom.core.journal import Journal
from cogloom.core.values import to_json
from cogloom.models import counting, fitting
from cogloom.models.base import Body, Model, Overflow, Transient, Unsupported
from cogloom.models.dialect import Request
from cogloom.models.reading import may_be_thinking, without_thinking

MAX_WAIT = 120
_MAX_FALLBACKS, _MAX_OVERFLOWS, _SHRINK = 8, 6, 0.6

Phrasing = Callable[[], Request]  # Asked again after a refusal, since the model's abilities have changed.


class _Streamed:
    """Passes on the pieces of one attempt's answer, but not the thinking before it."""

    def __init__(self, journal: Journal, restart: bool) -> None:
        self._journal, self._restart = journal, restart
        self._text = ""
        self.shown = 0

    def __call__(self, piece: str) -> None:
        self._text += piece
        visible = "" if may_be_thinking(self._text) else without_thinking(self._text)
        if len(visible) > self.shown:
            self._journal.emit(TextArrived(text=visible[self.shown :], restart=self._restart and not self.shown))
            self.shown = len(visible)


async def exchange(model: Model, messages: list[Message], phrasing: Phrasing, journal: Journal) -> tuple[Reply, Body]:
    """The reply, and the request as it was sent. `messages` identify the call, however it is phrased."""
    journal.count_call()
    call = journal.name_call(to_json(messages))
    earlier = (journal.wording and journal.past.reworded(journal.scope)) or journal.past.replies.get(call)
    if earlier and earlier.reply:
        reply, body = earlier.reply, earlier.request
    elif journal.tape and "model" in journal.tape.replays:
        reply, body = await _replayed(call, phrasing(), messages, journal)
    else:
        if not model.ready:
            with journal.budget.clock_stopped():
                await model.prepare()
        live = _Call(model, phrasing, journal, messages)
        reply, body = await live.make(call), live.body
    # As it is in the record, so that a visit which runs again sees just what it saw before.
    clean = Reply.model_validate(journal.secrets.scrub(reply.model_dump())) if journal.secrets else reply
    return clean.model_copy(update={"text": without_thinking(clean.text), "call": call}), body


def _asked(request: Request, messages: list[Message], journal: Journal) -> Any:
    """A request as a recording knows it: by what it asks, and not by how one server wants that put."""
    tools = [vars(tool) for tool in request.offered or request.tools]
    schema = request.schema.json if request.schema and not tools else None
    return journal.secrets.scrub(to_json({"messages": messages, "schema": schema, "tools": tools}))


async def _replayed(call: str, request: Request, messages: list[Message], journal: Journal) -> tuple[Reply, Body]:
    assert journal.tape
    asked = _asked(request, messages, journal)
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


class _Call:
    def __init__(self, model: Model, phrasing: Phrasing, journal: Journal, messages: list[Message]) -> None:
        self.messages = messages
        self.model, self.phrasing, self.journal = model, phrasing, journal
        self.body: Body = {}
        self.streamed = _Streamed(journal, restart=False)
        self.is_counted = False
        self.is_short_of_budget = False
        self.overflow: Overflow | None = None
        self.room: int | None = None  # For the prompt, once a server has found it too long.

    async def make(self, call: str) -> Reply:
        started = time.monotonic()
        reply: Reply | None = None
        failure: str | None = "it was cancelled"
        try:
            reply = await self._with_retries()
            if reply.finish == "length" and self.is_short_of_budget:
                raise self.journal.budget.out_of_tokens()
            failure = None
            return reply
        except (ModelError, LimitReached) as error:
            failure = str(error)
            raise
        finally:
            if self.is_counted:
                event = ModelCalled(
                    call=call,
                    model=self.model.name,
                    profile=self.model.profile,
                    request=self.body,
                    reply=reply,
                    error=failure,
                    cost=self.model.cost(reply.tokens) if reply and reply.tokens else None,
                    seconds=round(time.monotonic() - started, 3),
                )
                self.journal.emit(event)
                if self.journal.tape:
                    outcome = event.model_dump(include={"model", "profile", "reply", "error", "cost"}) | {
                        "had_tools": "tools" in self.body
                    }
                    asked = _asked(self.phrasing(), self.messages, self.journal)
                    self.journal.tape.record("model", asked, self.journal.secrets.scrub(outcome), self.journal.node)

    async def _with_retries(self) -> Reply:
        retries = fallbacks = overflows = 0
        while True:
            try:
                return await self._attempt()
            except Unsupported as refusal:
                if (fallbacks := fallbacks + 1) > _MAX_FALLBACKS:
                    raise
                self.model.abilities.drop(refusal.feature, self.body)
                self.journal.note(f"{self.model.name} does not take this {refusal.feature}; asking another way.")
            except Overflow as overflow:
                if (overflows := overflows + 1) > _MAX_OVERFLOWS:
                    raise
                # The first time that a server names its window, that is enough to go by.
                if overflow.window and overflow.window < (self.model.context_window or overflow.window + 1):
                    self.model.context_window = overflow.window
                else:
                    self.room = int(fitting.size_of(self.body) * _SHRINK)
                self.overflow = overflow
            except Transient as fault:
                if retries >= self.model.retries:
                    raise ModelError(f"{fault} Gave up after {retries + 1} attempt{'s' * bool(retries)}.") from fault
                wait = 0.5 * 2**retries * random.uniform(0.75, 1) if fault.wait is None else fault.wait
                if fault.wait is not None and wait > MAX_WAIT:
                    raise ModelError(f"{fault} It asks for a wait of {wait:.0f} s. Try again then.") from fault
                retries += 1
                self.journal.note(f"{fault} Trying again in {min(wait, MAX_WAIT):.1f} s.")
                await asyncio.sleep(min(wait, MAX_WAIT))

    async def _attempt(self) -> Reply:
        model, budget, request = self.model, self.journal.budget, self.phrasing()
        try:
            body = self.journal.secrets.scrub(to_json(fitting.fitted(request, model, self.room, self.journal)))
        except ModelError as error:
            raise self.overflow or error from None
        most_input, wanted = counting.largest_prompt(body), request.settings["max_tokens"]
        if window := model.context_window:
            most_input, wanted = min(most_input, window), min(wanted, window - fitting.size_of(body))
        most_output = await budget.reserve(most_input, wanted, calls=0 if self.is_counted else 1)
        self.is_counted, self.is_short_of_budget = True, most_output < wanted
        self.body = {**body, model.abilities.length_field: most_output}
        self.streamed = _Streamed(self.journal, restart=bool(self.streamed.shown))
        used = 0
        try:
            reply = await model.send(self.body, self.streamed)
            tokens = reply.tokens or counting.estimated_usage(body, reply, most_input, most_output)
            used = tokens.input + tokens.output
        finally:
            budget.settle(most_input + most_output, used)
        if request.stream and not self.streamed.shown:
            _Streamed(self.journal, restart=False)(reply.text)
        return reply.model_copy(update={"tokens": tokens})
