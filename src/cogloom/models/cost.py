"""What a call costs: by the model's own `price`, or else as an estimate from the lists that genai-prices ships."""

from contextlib import suppress
from dataclasses import dataclass

from cogloom.core.budget import Quote
from cogloom.core.messages import Tokens
from cogloom.models.base import Model
from cogloom.models.spec import Price

_MILLION = 1_000_000
_unlisted: set["Pricing"] = set()  # Finding that out takes a search of every list.


@dataclass(frozen=True)
class Pricing:
    name: str  # As in openai:gpt-4o.
    price: Price | None
    provider: str | None  # Whose list to look it up in. Empty for the list that has a model of that name.
    url: str | None = None

    @classmethod
    def of(cls, model: Model) -> "Pricing":
        return cls(model.name, model.price, model.provider, model.url)

    @property
    def is_known(self) -> bool:
        return self.cost_of(Tokens(input=1, output=1)) is not None

    @property
    def complaint(self) -> str:
        return (
            f"limits.cost is set, and the model {self.name} has no known price. Under `models`, give it "
            "`price: {input: N, output: N}` for a million tokens, which is 0 for a model that is free."
        )

    def quote(self, prompt_tokens: int) -> Quote:
        """Returns the most that a prompt can cost, which is when it is written to a cache and none serves it."""
        plain = Tokens(input=prompt_tokens, output=0)
        written = Tokens(input=prompt_tokens, output=0, cache_written=prompt_tokens)
        plain_cost = self.cost_of(plain) or 0
        with_reply = self.cost_of(Tokens(input=prompt_tokens, output=_MILLION)) or 0
        prompt_cost = max(plain_cost, self.cost_of(written) or 0)
        return Quote(prompt_tokens, prompt_cost, (with_reply - plain_cost) / _MILLION)

    def cost_of(self, tokens: Tokens) -> float | None:
        """Returns what a call's tokens cost, or None if the model has no known price."""
        cached = min(tokens.cached or 0, tokens.input)
        written = min(tokens.cache_written or 0, tokens.input - cached)
        price = self.price
        if price is None:
            return self._listed_cost(tokens, cached, written)
        cached_price = price.input if price.cached is None else price.cached
        write_price = price.input if price.cache_write is None else price.cache_write
        input_cost = (tokens.input - cached - written) * price.input + cached * cached_price + written * write_price
        return (input_cost + tokens.output * price.output) / _MILLION

    def _listed_cost(self, tokens: Tokens, cached: int, written: int) -> float | None:
        if self.provider is None or self in _unlisted:
            return None
        from genai_prices import Usage, calc_price

        name = self.name.partition(":")[2]
        usage = Usage(
            input_tokens=tokens.input,
            cache_read_tokens=cached,
            cache_write_tokens=written,
            cache_write_1h_tokens=min(tokens.cache_written_1h or 0, written),
            output_tokens=tokens.output,
        )
        if self.url:
            with suppress(LookupError):
                return float(calc_price(usage, name, provider_api_url=self.url).total_price)
        with suppress(LookupError):
            return float(calc_price(usage, name, provider_id=self.provider or None).total_price)
        _unlisted.add(self)
        return None
