"""What a call cost: by the model's own `price`, or else as an estimate from the lists that genai-prices ships."""

from contextlib import suppress

from cogloom.core.messages import Tokens
from cogloom.models.base import Model

_unlisted: set[tuple[object, ...]] = set()  # Finding that out takes a search of every list.


def cost_of(model: Model, tokens: Tokens) -> float | None:
    cached = min(tokens.cached or 0, tokens.input)
    if price := model.price:
        cached_price = price.input if price.cached is None else price.cached
        return ((tokens.input - cached) * price.input + cached * cached_price + tokens.output * price.output) / 1e6
    if model.provider is None or (listing := (model.name, model.url, model.provider)) in _unlisted:
        return None
    from genai_prices import Usage, calc_price

    name = model.name.partition(":")[2]
    usage = Usage(input_tokens=tokens.input, cache_read_tokens=cached, output_tokens=tokens.output)
    if model.url:
        with suppress(LookupError):
            return float(calc_price(usage, name, provider_api_url=model.url).total_price)
    with suppress(LookupError):
        return float(calc_price(usage, name, provider_id=model.provider).total_price)
    _unlisted.add(listing)
    return None
