"""Sends a call to one model: reserved from the budget, fitted to the server, and sent again until it is taken."""

from dataclasses import replace
from functools import partial

from cogloom.core.budget import Quote
from cogloom.core.events import TextArrived
from cogloom.core.journal import Journal
from cogloom.core.messages import Reply, Tokens
from cogloom.models import context_window, json_tools, token_counts
from cogloom.models.base import ROOM_TO_ANSWER, ROOM_TO_REASON, Body, CapRefused, Model, Overflow, Unsupported
from cogloom.models.cost import Pricing
from cogloom.models.parse import may_be_thinking, without_thinking
from cogloom.models.request import Request, takes_tools
from cogloom.models.retry import with_retries
from cogloom.util.errors import LimitReached, ModelError, SetupError
from cogloom.util.values import to_json

_MAX_REPHRASINGS, _MAX_OVERFLOWS, _SHRINK = 10, 8, 0.6
_LEAST_ROOM = 1024  # Down to this, the room for the reply gives way before the prompt does.
_IN_WORDS = {
    "chat": "tools on Chat Completions",
    "responses": "the Responses API",
    "bounds": "bounds in a schema",
    "reasoning": "its reasoning back",
    "bare_calls": "tool calls without their reasoning",
    "these_tools": "these tools",
    "names": "names on messages",
}


class Streamed:
    """Passes on the pieces of an answer, but not the thinking before it, and no part of a secret."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._restart = journal, False
        self._text, self.shown = "", 0

    def begin(self) -> None:
        """For each attempt. Listeners are told to drop what an earlier one gave them."""
        self._restart, self._text, self.shown = self._restart or bool(self.shown), "", 0

    def __call__(self, piece: str) -> None:
        self._text += piece
        visible = self._visible()
        self._show(visible[: self._journal.secrets.safe_length(visible)])

    def end(self) -> None:
        """Shows what was held back because it might have become a secret."""
        self._show(self._visible())

    def _visible(self) -> str:
        return "" if may_be_thinking(self._text) else without_thinking(self._text)

    def _show(self, text: str) -> None:
        if len(text) > self.shown:
            piece = self._journal.secrets.scrub(text[self.shown :])
            self._journal.emit(TextArrived(text=piece, restart=self._restart))
            self.shown = len(text)
            self._restart = False


class Attempts:
    def __init__(self, model: Model, request: Request, journal: Journal, streamed: Streamed) -> None:
        self.model, self.request, self.journal, self._streamed = model, request, journal, streamed
        self.body: Body = {}
        self.paid: Reply | None = None  # The last reply, with the tokens of all.
        self.is_counted = False
        self._settings = model.request | request.settings
        self._allowed = 0
        self._cut_by: LimitReached | None = None
        self._overflow: Overflow | None = None
        # Once a server has found the request too long:
        self._room_for_prompt: int | None = None
        self._room_for_reply: int | None = None

    async def reply(self) -> Reply:
        model = self.model
        if model.warning:
            self.journal.note(model.warning)
            model.warning = None
        reply = await self._taken()
        if self._is_starved(reply):
            model.room = max(ROOM_TO_REASON, min(2 * self._allowed, 2 * ROOM_TO_REASON))
            if self._room_after(self.body) > self._allowed:
                self.journal.note(f"{model.name} spent its {self._allowed:,} tokens on reasoning; giving it more room.")
                reply = await self._taken()
        if reply.finish == "length" and self._cut_by:
            raise self._cut_by
        return reply

    def _is_starved(self, reply: Reply) -> bool:
        """Whether reasoning took most of a cap that nobody chose."""
        if reply.finish != "length" or "max_tokens" in self._settings or self._cut_by:
            return False
        seen = token_counts.written(reply.model_copy(update={"text": without_thinking(reply.text)}))
        return not seen or bool(reply.tokens and reply.tokens.output > max(2 * seen, self._allowed // 2))

    async def _taken(self) -> Reply:
        model, rephrasings, overflows = self.model, 0, 0
        while True:
            try:
                return await with_retries(self._attempt, model.retries, model.pace, self.journal.note)
            except (Unsupported, CapRefused) as refusal:
                if (rephrasings := rephrasings + 1) > _MAX_REPHRASINGS:
                    raise
                if isinstance(refusal, CapRefused):
                    model.abilities.most_output, what = refusal.most, f"a max_tokens above {refusal.most:,}"
                else:
                    model.abilities.drop(refusal.feature, self.body)
                    what = _IN_WORDS.get(refusal.feature, f"this {refusal.feature}")
                self.journal.note(f"{model.name} does not take {what}; asking another way.")
            except Overflow as overflow:
                if (overflows := overflows + 1) > _MAX_OVERFLOWS:
                    raise
                self._overflow, size = overflow, token_counts.size_of(self.body)
                # The first time that a server names its window, that is enough to go by.
                if overflow.window and overflow.window < (model.context_window or overflow.window + 1):
                    model.context_window = overflow.window
                elif self._allowed > max(_LEAST_ROOM, size):
                    self._room_for_reply = max(_LEAST_ROOM, min(self._allowed // 2, ROOM_TO_ANSWER))
                else:
                    self._room_for_prompt = int(size * _SHRINK)

    @property
    def _wanted(self) -> int:
        room = max(self.model.room, ROOM_TO_REASON * (self._settings.get("reasoning_effort", "none") != "none"))
        caps = [self._settings.get("max_tokens") or room, self.model.abilities.most_output, self._room_for_reply]
        return int(min(filter(None, caps)))

    def _room_after(self, body: Body) -> int:
        if not (window := self.model.context_window):
            return self._wanted
        left = window - (size := token_counts.size_of(body))
        spare = 64 + size // 8  # The estimate may be a little low.
        return min(self._wanted, max(left - spare, min(left, window // 4)))

    def _quote_for(self, body: Body, wanted: int) -> Quote:
        """Near a limit, it takes the trouble to find a closer bound on the prompt."""
        most = token_counts.largest_prompt(body)
        quote = self._priced(min(most, self.model.context_window or most))
        if self.journal.budget.has_room_for(quote, wanted):
            return quote
        earlier = [call for call in self.journal.recent_calls() if call.model == self.model.name]
        if window := self.model.context_window:  # A server may have cut a prompt that filled its window.
            earlier = [call for call in earlier if not token_counts.may_have_filled(window, call)]
        return self._priced(min([quote.prompt_tokens, *token_counts.bounds_from(earlier, body)]))

    def _priced(self, prompt_tokens: int) -> Quote:
        if not self.journal.budget.limits_cost:
            return Quote(prompt_tokens)
        pricing = Pricing.of(self.model)
        if not pricing.is_known:
            raise SetupError(pricing.complaint)
        return pricing.quote(prompt_tokens)

    async def _attempt(self) -> Reply:
        model, journal = self.model, self.journal
        kept_free = self._wanted if "max_tokens" in self._settings else min(self._wanted, ROOM_TO_ANSWER)
        request = replace(self.request, settings=self._settings | {"max_tokens": kept_free})
        if request.schema is None and not takes_tools(request, model.abilities):
            request = json_tools.emulated(request)
        try:
            body = journal.secrets.scrub(to_json(context_window.fitted(request, model, self._room_for_prompt, journal)))
        except ModelError as error:
            raise self._overflow or error from None
        wanted = self._room_after(body)
        quote = self._quote_for(body, wanted)
        reservation = await journal.budget.reserve(quote, wanted, calls=0 if self.is_counted else 1)
        self.is_counted = True
        self._allowed = reservation.output
        self._cut_by = reservation.cut_by
        self.body = {**body, model.abilities.length_field: self._allowed}
        self._streamed.begin()
        tokens = Tokens(input=0, output=0)
        try:
            send = partial(model.send, self.body, self._streamed)
            reply = await journal.sent(model.name, self.body, request.stream, send)
            tokens = reply.tokens or token_counts.estimated_usage(body, reply, quote.prompt_tokens, self._allowed)
        finally:
            cost = Pricing.of(model).cost_of(tokens) if journal.budget.limits_cost else None
            journal.budget.settle(reservation, tokens.input + tokens.output, cost)
        if request.stream and not self._streamed.shown:
            self._streamed.begin()
            self._streamed(reply.text)
        self._streamed.end()
        reasoning = reply.reasoning and {**reply.reasoning, "model": model.name}
        self.paid = reply.model_copy(update={"tokens": _added(tokens, self.paid), "reasoning": reasoning})
        return self.paid


def _added(tokens: Tokens, earlier: Reply | None) -> Tokens:
    if not (before := earlier and earlier.tokens):
        return tokens
    return Tokens(
        input=tokens.input + before.input,
        output=tokens.output + before.output,
        cached=tokens.cached and tokens.cached + (before.cached or 0),
        estimated=tokens.estimated or before.estimated,
    )
