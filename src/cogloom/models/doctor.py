"""Finds out what a model supports by asking it, with a few small requests."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from cogloom.core.messages import ToolInfo
from cogloom.models.base import Model
from cogloom.models.call import chat
from cogloom.models.errors import DOCTOR
from cogloom.models.request import Request
from cogloom.models.typed import typed
from cogloom.models.unrecorded import Unrecorded
from cogloom.util.errors import ModelError
from cogloom.util.schemas import Schema
from cogloom.util.secrets import Secrets

_WEATHER = ToolInfo(
    "weather",
    "Gives the weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
# Nothing in the prompt names the field, so only a server that applies the schema gets it right at once.
_CAPITAL = {"title": "Capital", "type": "object", "properties": {"seat": {"type": "string"}}, "required": ["seat"]}


@dataclass(frozen=True)
class Ability:
    name: str
    supported: bool
    detail: str


async def probe(model: Model) -> list[Ability]:
    """Raises ModelError if the model does not answer at all."""
    journal, believed = Unrecorded(Secrets(model.secrets)), model.abilities

    def request(text: str) -> Request:
        return Request([{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}])

    async def typed_output() -> tuple[bool, str]:
        await typed([model], request("What is the capital of France?"), Schema(_CAPITAL), journal)
        if believed.typed == "json_schema" and believed.follows_schema:
            return True, "the server applies JSON Schemas"
        how = "ignores" if believed.typed == "json_schema" else "refuses"
        return (False, f"the server {how} JSON Schemas, so they go in the prompt and replies are validated here")

    async def tools() -> tuple[bool, str]:
        asked = replace(request("Use the tool to get the weather in Lyon."), tools=[_WEATHER], choice="expected")
        reply = await chat([model], asked, journal)
        if not reply.tool_calls:
            return False, "the model did not call the tool" + ("; try tool_calls: json" if believed.tools else "")
        return believed.tools, "native" if believed.tools else "not native; they work as constrained JSON"

    async def streaming() -> tuple[bool, str]:
        await chat([model], replace(request("Count from one to five."), stream=True), journal)
        return (journal.pieces > 1, "text arrives in pieces" if journal.pieces > 1 else "text arrives all at once")

    async def attempt(name: str, test: Callable[[], Awaitable[tuple[bool, str]]]) -> Ability:
        try:
            return Ability(name, *await test())
        except ModelError as error:
            return Ability(name, False, journal.secrets.scrub(str(error)))

    if not model.ready:
        await model.prepare()
    started = time.monotonic()
    try:
        reply = await chat([model], request("Say hello."), journal)
    except ModelError as error:
        said = str(error)
        if DOCTOR in said:
            names = await model.neighbours()
            said = said.replace(DOCTOR, f"The server offers: {', '.join(names)}." if names else "It lists no models.")
        error.args = (journal.secrets.scrub(said),)
        raise
    is_counted = bool(reply.tokens and not reply.tokens.estimated)
    return [
        Ability("chat", not reply.fault, reply.fault or f"answered in {time.monotonic() - started:.1f} s"),
        Ability("usage", is_counted, "the server counts tokens" if is_counted else "tokens will be estimated"),
        await attempt("typed_output", typed_output),
        await attempt("tool_calls", tools),
        await attempt("streaming", streaming),
    ]
