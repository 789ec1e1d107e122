"""Finds out what a model supports by asking it, with a few small requests."""

import time
from dataclasses import dataclass, replace

from cogloom.core.messages import Reply, ToolInfo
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
    """Tries each of a model's abilities. Raises ModelError if the model does not answer at all."""
    journal = Unrecorded(Secrets(model.secrets))
    if not model.ready:
        await model.prepare()
    started = time.monotonic()
    reply = await _say_hello(model, journal)
    is_counted = bool(reply.tokens and not reply.tokens.estimated)
    abilities = [
        Ability("chat", not reply.fault, reply.fault or f"answered in {time.monotonic() - started:.1f} s"),
        Ability("usage", is_counted, "the server counts tokens" if is_counted else "tokens will be estimated"),
    ]
    for name, try_ability in _TRIALS.items():
        try:
            supported, detail = await try_ability(model, journal)
            abilities.append(Ability(name, supported, detail))
        except ModelError as error:
            abilities.append(Ability(name, False, journal.secrets.scrub(str(error))))
    return abilities


def _build_request(text: str) -> Request:
    return Request([{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}])


async def _say_hello(model: Model, journal: Unrecorded) -> Reply:
    """Makes the first call. An error that would send the user to `cogloom doctor` lists the server's models instead."""
    try:
        return await chat([model], _build_request("Say hello."), journal)
    except ModelError as error:
        message = str(error)
        if DOCTOR in message:
            names = await model.neighbours()
            offer = f"The server offers: {', '.join(names)}." if names else "It lists no models."
            message = message.replace(DOCTOR, offer)
        error.args = (journal.secrets.scrub(message),)
        raise


async def _try_typed_output(model: Model, journal: Unrecorded) -> tuple[bool, str]:
    await typed([model], _build_request("What is the capital of France?"), Schema(_CAPITAL), journal)
    takes_schemas = model.abilities.typed == "json_schema"
    if takes_schemas and model.abilities.follows_schema:
        return True, "the server applies JSON Schemas"
    verb = "ignores" if takes_schemas else "refuses"
    return False, f"the server {verb} JSON Schemas, so they go in the prompt and replies are validated here"


async def _try_tool_calls(model: Model, journal: Unrecorded) -> tuple[bool, str]:
    request = replace(_build_request("Use the tool to get the weather in Lyon."), tools=[_WEATHER], choice="expected")
    reply = await chat([model], request, journal)
    is_native = model.abilities.tools
    if not reply.tool_calls:
        advice = "; try tool_calls: json" if is_native else ""
        return False, f"the model did not call the tool{advice}"
    if is_native:
        return True, "native"
    return False, "not native; they work as constrained JSON"


async def _try_streaming(model: Model, journal: Unrecorded) -> tuple[bool, str]:
    await chat([model], replace(_build_request("Count from one to five."), stream=True), journal)
    if journal.pieces > 1:
        return True, "text arrives in pieces"
    return False, "text arrives all at once"


_TRIALS = {"typed_output": _try_typed_output, "tool_calls": _try_tool_calls, "streaming": _try_streaming}
