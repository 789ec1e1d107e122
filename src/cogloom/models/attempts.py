"""Sends a call to one model: reserved from the budget, fitted to the server, and sent again until it is taken."""

import math
from collections.abc import Iterator
from dataclasses import replace

from cogloom.core.budget import Quote
from cogloom.core.journal import Journal
from cogloom.core.messages import Reply, Tokens
from cogloom.models import context_window, json_tools, token_counts
from cogloom.models.attachments import Delivery
from cogloom.models.base import (
    ROOM_TO_ANSWER,
    ROOM_TO_REASON,
    Body,
    CapRefused,
    Model,
    Overflow,
    PaidFailure,
    Unsupported,
)
from cogloom.models.cost import Pricing
from cogloom.models.parse import without_thinking
from cogloom.models.request import Request, takes_tools
from cogloom.models.retry import with_retries
from cogloom.models.streaming import TextStream
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import LimitReached, ModelError, SetupError
from cogloom.util.values import to_json

_MAX_REPHRASINGS = 10
_MAX_OVERFLOWS = 8
_SHRINK = 0.6  # The share of a prompt that is kept each time that it is found too long.
_LEAST_ROOM = 1024  # Down to this, the room for the reply gives way before the prompt does.
_FEATURE_IN_WORDS = {
    "chat": "tools on Chat Completions",
    "responses": "the Responses API",
    "bounds": "bounds in a schema",
    "reasoning": "its reasoning back",
    "bare_calls": "tool calls without their reasoning",
    "these_tools": "these tools",
    "names": "names on messages",
    "cache": "cache marks",
}


class Attempts:
    """All the requests that one call sends to one model. Begin with `get_reply`."""

    def __init__(self, model: Model, request: Request, journal: Journal, stream: TextStream) -> None:
        self.model = model
        self.request = request
        self.journal = journal
        self.body: Body = {}  # As it was last sent.
        self.last_reply: Reply | None = None  # Its tokens are those of all the replies so far.
        self.is_counted = False  # Whether the budget has counted the call.
        self.delivery = Delivery(request.messages, request.read_file, self._list_refused_files(), journal.memo)
        self._stream = stream
        self._settings = model.request | request.settings
        self._allowed_output = 0  # The cap on the reply that was last sent.
        self._cut_by: LimitReached | None = None  # The run's limit, if one lowered that cap.
        # Once a server has found the request too long:
        self._overflow: Overflow | None = None
        self._room_for_prompt: int | None = None
        self._room_for_reply: int | None = None

    async def get_reply(self) -> Reply:
        """Returns the model's reply. Raises LimitReached if one of the run's limits cut it off."""
        model = self.model
        if model.warning:
            self.journal.note(model.warning)
            model.warning = None

        reply = await self._send_until_accepted()
        if reply.tool_calls and self.body.get("tool_choice") == "none":
            model.abilities.choice_none = False
            self.journal.note(f"{model.name} called a tool when it was told to answer; asking again with no tools.")
            reply = await self._send_until_accepted()

        if self._was_starved_by_reasoning(reply):
            spent = self._allowed_output
            model.room = max(ROOM_TO_REASON, min(2 * spent, 2 * ROOM_TO_REASON))
            if self._output_that_fits(self.body) > spent:
                self.journal.note(f"{model.name} spent its {spent:,} tokens on reasoning; giving it more room.")
                reply = await self._send_until_accepted()

        if reply.finish == "length" and self._cut_by:
            raise self._cut_by
        return reply

    async def _send_until_accepted(self) -> Reply:
        """Sends the request, and rephrases or shortens it each time that the server refuses it."""
        rephrasings = 0
        overflows = 0
        while True:
            try:
                return await with_retries(self._send_once, self.model.retries, self.model.pace, self.journal.note)
            except (Unsupported, CapRefused) as refusal:
                if isinstance(refusal, Unsupported) and refusal.feature in ("images", "files"):
                    self._withhold_attachments(refusal)
                    continue
                rephrasings += 1
                if rephrasings > _MAX_REPHRASINGS:
                    raise
                self._lower_abilities(refusal)
            except Overflow as overflow:
                overflows += 1
                if overflows > _MAX_OVERFLOWS:
                    raise
                self._shrink_request(overflow)

    async def _send_once(self) -> Reply:
        """Reserves tokens from the budget, sends one request, and settles what it used."""
        model = self.model
        budget = self.journal.budget
        request = await self._build_request()
        body = self._fit_to_window(request)
        wanted_output = self._output_that_fits(body)
        quote = self._quote_request(body, wanted_output)
        new_calls = 0 if self.is_counted else 1
        reservation = await budget.reserve(quote, wanted_output, calls=new_calls)
        self.is_counted = True
        self._allowed_output = reservation.output
        self._cut_by = reservation.cut_by
        self.body = {**body, model.abilities.length_field: reservation.output}

        self._stream.begin()
        tokens = Tokens(input=0, output=0)
        try:
            reply = await self.journal.sent(model.name, self.body, request.stream, self._ask_model)
            tokens = reply.tokens or self._estimate_usage(reply, quote)
        except PaidFailure as failure:
            partial_reply = Reply(text=self._stream.text)
            tokens = failure.tokens or self._estimate_usage(partial_reply, quote)
            self._keep_reply(partial_reply, tokens)
            raise failure.error from failure.__cause__
        finally:
            cost = Pricing.of(model).cost_of(tokens) if budget.limits_cost else None
            budget.settle(reservation, tokens.input + tokens.output, cost)

        self._end_stream(request, reply)
        return self._keep_reply(reply, tokens)

    async def _ask_model(self) -> Reply:
        """Sends the body. A stream that breaks off after some text has been paid for, so that is a PaidFailure."""
        try:
            return await self.model.send(self.body, self._stream.add)
        except PaidFailure:
            raise
        except ModelError as error:
            if self._stream.text:
                raise PaidFailure(error, tokens=None) from error.__cause__
            raise

    async def _build_request(self) -> Request:
        """Returns the request with the model's settings, and with its tools in the prompt if they must go there."""
        kept_free = self._wanted_output()
        if "max_tokens" not in self._settings:
            kept_free = min(kept_free, ROOM_TO_ANSWER)
        messages = self.delivery.messages
        if self.delivery.parts:
            messages = await run_off_loop(lambda: self.delivery.prepare_messages(self.model.abilities))
        request = replace(self.request, messages=messages, settings=self._settings | {"max_tokens": kept_free})
        if request.schema is None and not takes_tools(request, self.model.abilities):
            return json_tools.emulated(request)
        return request

    def _fit_to_window(self, request: Request) -> Body:
        """Returns a request's body, shortened to fit the model and with no secret in it."""
        try:
            body = context_window.fitted(request, self.model, self._room_for_prompt, self.journal)
        except ModelError as error:
            raise self._overflow or error from None
        secrets = self.journal.secrets
        rest: Body = secrets.scrub(to_json(body | {"messages": []}))
        return rest | {"messages": self.journal.memo.mask(body["messages"], secrets)}

    def _estimate_usage(self, reply: Reply, quote: Quote) -> Tokens:
        memo = self.journal.memo
        return token_counts.estimated_usage(self.body, reply, quote.prompt_tokens, self._allowed_output, memo)

    def _end_stream(self, request: Request, reply: Reply) -> None:
        if request.stream and not self._stream.shown:  # No pieces came, so listeners get the text as one.
            self._stream.begin()
            self._stream.add(reply.text)
        self._stream.end()

    def _keep_reply(self, reply: Reply, tokens: Tokens) -> Reply:
        """Sets and returns `last_reply`. Its reasoning is marked with the model, which alone may be sent it again."""
        if self.last_reply and self.last_reply.tokens:
            tokens += self.last_reply.tokens
        reasoning = reply.reasoning
        if reasoning:
            reasoning = {**reasoning, "model": self.model.name}
        self.last_reply = reply.model_copy(update={"tokens": tokens, "reasoning": reasoning})
        return self.last_reply

    # What is learned from a refusal.

    def _list_refused_files(self) -> Iterator[str]:
        """Yields the ids of the images and files that this model has had to do without in the run's last calls."""
        for call in self.journal.recent_calls():
            if call.model == self.model.name and not call.error:
                yield from (each.id for each in call.withheld)

    def _withhold_attachments(self, refusal: Unsupported) -> None:
        if not self.delivery.withhold_suspects(refusal):
            raise refusal
        self.journal.note(f"{str(refusal).rstrip('.')}. Asking again without what it may have refused.")

    def _lower_abilities(self, refusal: Unsupported | CapRefused) -> None:
        abilities = self.model.abilities
        if isinstance(refusal, CapRefused):
            abilities.most_output = refusal.most
            refused = f"a max_tokens above {refusal.most:,}"
        else:
            abilities.drop(refusal.feature, self.body)
            refused = _FEATURE_IN_WORDS.get(refusal.feature, f"this {refusal.feature}")
        self.journal.note(f"{self.model.name} does not take {refused}; asking another way.")

    def _shrink_request(self, overflow: Overflow) -> None:
        """Makes the next request smaller, by the window that the server named, or else in its reply or its prompt."""
        self._overflow = overflow
        prompt_tokens = token_counts.size_of(self.body)
        known_window = self.model.context_window or math.inf
        # The first time that a server names its window, that is enough to go by.
        if overflow.window and overflow.window < known_window:
            self.model.context_window = overflow.window
        elif self._allowed_output > max(_LEAST_ROOM, prompt_tokens):
            self._room_for_reply = max(_LEAST_ROOM, min(self._allowed_output // 2, ROOM_TO_ANSWER))
        else:
            self._room_for_prompt = int(prompt_tokens * _SHRINK)

    # How long the reply may be.

    def _wanted_output(self) -> int:
        """Returns the cap that the reply would have if the context window and the budget had room."""
        usual_room = self.model.room
        if self._settings.get("reasoning_effort", "none") != "none":
            usual_room = max(usual_room, ROOM_TO_REASON)
        caps = [self._settings.get("max_tokens") or usual_room, self.model.abilities.most_output, self._room_for_reply]
        return int(min(cap for cap in caps if cap))

    def _output_that_fits(self, body: Body) -> int:
        """Returns the wanted cap on the reply, lowered to what the prompt leaves of the context window."""
        window = self.model.context_window
        if not window:
            return self._wanted_output()
        prompt_tokens = token_counts.size_of(body, self.journal.memo)
        left = window - prompt_tokens
        margin = 64 + prompt_tokens // 8  # The estimate may be a little low.
        at_least = min(left, window // 4)
        return min(self._wanted_output(), max(left - margin, at_least))

    def _was_starved_by_reasoning(self, reply: Reply) -> bool:
        """Tells whether reasoning took most of a cap that nobody chose."""
        if reply.finish != "length" or "max_tokens" in self._settings or self._cut_by:
            return False
        visible_tokens = token_counts.count_visible(reply.model_copy(update={"text": without_thinking(reply.text)}))
        if not visible_tokens:
            return True
        return reply.tokens is not None and reply.tokens.output > max(2 * visible_tokens, self._allowed_output // 2)

    # What the request may cost.

    def _quote_request(self, body: Body, wanted_output: int) -> Quote:
        """Returns the most that a request can cost. Near a limit, it takes the trouble to find a closer bound."""
        window = self.model.context_window
        most_tokens = token_counts.largest_prompt(body, self.journal.memo)
        if window:
            most_tokens = min(most_tokens, window)
        quote = self._quote_prompt(most_tokens)
        if self.journal.budget.has_room_for(quote, wanted_output):
            return quote

        earlier = [call for call in self.journal.recent_calls() if call.model == self.model.name]
        if window:  # A server may have cut a prompt that filled its window.
            earlier = [call for call in earlier if not token_counts.may_have_filled(window, call)]
        bounds = [quote.prompt_tokens, *token_counts.bounds_from(earlier, body)]
        return self._quote_prompt(min(bounds))

    def _quote_prompt(self, prompt_tokens: int) -> Quote:
        """Prices a prompt if the run limits its cost. Raises SetupError if the model then has no known price."""
        if not self.journal.budget.limits_cost:
            return Quote(prompt_tokens)
        pricing = Pricing.of(self.model)
        if not pricing.is_known:
            raise SetupError(pricing.complaint)
        return pricing.quote(prompt_tokens)
