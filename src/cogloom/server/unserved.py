"""Tells a client that asks for a path which is not served what to call in its place."""

from fastapi import FastAPI
from starlette.routing import Match
from starlette.types import Scope

from cogloom.server.schemas import Refusal
from cogloom.util.values import shorten

_USE_CHAT = (
    "Call POST /v1/chat/completions: `client.chat.completions.create` in OpenAI's SDKs, `openai.chat(NAME)` in the "
    "Vercel AI SDK, `use_responses_api=False` in LangChain, or `OpenAIChatCompletionsModel` in the Agents SDK."
)
_ONLY_CHAT = (
    "Of OpenAI's API, only POST /v1/chat/completions and GET /v1/models are served, so a client's base URL ends in "
    "/v1. /openapi.json lists the routes."
)


def require_route(app: FastAPI, scope: Scope) -> None:
    """Raises Refusal if no route has a request's path."""
    if any(route.matches(scope)[0] != Match.NONE for route in app.routes):
        return
    path = scope["path"]
    is_for_text = path.startswith(("/v1/responses", "/v1/completions", "/v1/conversations"))
    fix = _USE_CHAT if is_for_text else _ONLY_CHAT
    raise Refusal(404, "no-route", f"{shorten(path, 200)} is not served here. {fix}")
