"""The OpenAI-compatible routes, in which each graph is a model."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Header, Response
from sse_starlette import EventSourceResponse

from cogloom.core.attachments import attachments_in
from cogloom.core.events import Event, TextArrived
from cogloom.core.messages import text_of
from cogloom.server.auth import Caller
from cogloom.server.routes.shared import Calling, Served, Service
from cogloom.server.schemas import Chat, Refusal, RunView, Start
from cogloom.util.errors import InputError, StoreError
from cogloom.util.values import as_text, digest

router = APIRouter(prefix="/v1", tags=["chat"])
_STARTED = int(time.time())


def _model(name: str) -> dict[str, Any]:
    return {"id": name, "object": "model", "created": _STARTED, "owned_by": "cogloom"}


@router.get("/models")
async def list_models(service: Served, caller: Calling) -> dict[str, Any]:
    return {"object": "list", "data": [_model(name) for name in service.jobs.programs]}


@router.get("/models/{name:path}")
async def get_model(name: str, service: Served, caller: Calling) -> dict[str, Any]:
    return _model(service.jobs.program(name).name)


@router.post("/chat/completions", responses={200: {"content": {"text/event-stream": {}}}})
async def complete_chat(
    asked: Chat, service: Served, caller: Calling, idempotency_key: Annotated[str | None, Header()] = None
) -> Response:
    """One run. The client keeps the conversation, and the server keeps the user's memory."""
    *earlier, last = asked.messages
    if last.role != "user":
        raise InputError("The last message must be the user's.")
    roles = ("user", "assistant", *(() if caller.user else ("system", "developer")))
    history = [
        {"role": each.role, "content": each.content if attachments_in(dict(each)) else text_of(each.content)}
        for each in earlier
        if each.role in roles and each.content
    ]
    history += [{"role": "user", "content": parts}] if (parts := attachments_in(dict(last))) else []
    user = caller.user or asked.user  # Clients fill `user` in with names of their own.
    run_id = idempotency_key and digest(user, asked.model, idempotency_key)
    program = service.jobs.program(asked.model)
    start = Start(graph=program.name, input=text_of(last.content), user=user, run_id=run_id or None, unattended=True)
    loop, pieces = asyncio.get_running_loop(), asyncio.Queue[TextArrived | None]()

    def listener(event: Event) -> None:
        if isinstance(event, TextArrived) and not loop.is_closed():
            loop.call_soon_threadsafe(pieces.put_nowait, event)

    run_id, _ = await service.start(caller, start, history, listener if asked.stream else None)
    head = {"id": f"chatcmpl-{run_id}", "created": int(time.time()), "model": asked.model}
    if asked.stream:
        with_usage = bool((asked.stream_options or {}).get("include_usage"))
        return EventSourceResponse(_chunks(service, caller, run_id, head, pieces, with_usage), sep="\n")
    view = await _ended(service, caller, run_id)
    choice = {"index": 0, "message": {"role": "assistant", "content": _reply(view)}, "finish_reason": _finish(view)}
    body = head | {"object": "chat.completion", "choices": [choice], "usage": _usage(view), "cogloom": _about(view)}
    return Response(json.dumps(body), media_type="application/json")


async def _ended(service: Service, caller: Caller, run_id: str) -> RunView:
    try:
        return await service.view(caller, run_id, None)
    except StoreError:  # The run has been accepted, so this must not make the client ask again.
        raise Refusal(424, "unavailable", f"The run {run_id} cannot be read now. Ask for it by its id.") from None


def _reply(view: RunView) -> str:
    """Raises Refusal. It is no 5xx, since clients would then run the graph, and its tools, again."""
    if view.status == "waiting":
        asked = " ".join(each.question for each in view.pending)
        return f"This is not done yet. It waits for a decision, as the run {view.run_id}: {asked}"
    if view.status not in ("completed", "escalated") and not (view.status == "limit" and view.answer):
        raise Refusal(424, f"run-{view.status}", f"The run {view.run_id} gave no answer. {view.reason or ''}".strip())
    return view.answer or ("" if view.output is None else as_text(view.output))


def _finish(view: RunView) -> str:
    return "length" if view.status == "limit" else "stop"


def _usage(view: RunView) -> dict[str, int] | None:
    if usage := view.usage:
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.tokens,
        }
    return None


def _about(view: RunView) -> dict[str, Any]:
    return view.model_dump(mode="json", include={"run_id", "status", "sources", "unresolved", "confidence", "pending"})


async def _chunks(
    service: Service,
    caller: Caller,
    run_id: str,
    head: dict[str, Any],
    pieces: "asyncio.Queue[TextArrived | None]",
    with_usage: bool,
) -> AsyncIterator[str]:
    def chunk(delta: dict[str, Any] | None, finish: str | None = None, **more: Any) -> str:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return json.dumps(head | {"object": "chat.completion.chunk", "choices": choices, **more})

    ending, sent, is_whole = asyncio.ensure_future(_ended(service, caller, run_id)), "", True
    ending.add_done_callback(lambda _: pieces.put_nowait(None))
    try:
        yield chunk({"role": "assistant", "content": ""})
        while piece := await pieces.get():
            if is_whole := is_whole and not piece.restart:  # What was sent cannot be taken back.
                sent += piece.text
                yield chunk({"content": piece.text})
        reply = _reply(view := await ending)
    except Refusal as refusal:
        yield json.dumps({"error": {"code": refusal.code, "message": str(refusal)}})
        return
    finally:
        ending.cancel()
    if not sent.strip().endswith(reply.strip()):
        yield chunk(
            {"content": reply.removeprefix(sent.lstrip()) if reply.startswith(sent.lstrip()) else f"\n\n{reply}"}
        )
    yield chunk({}, _finish(view), cogloom=_about(view))
    if with_usage:
        yield chunk(None, usage=_usage(view))
    yield "[DONE]"
