"""The OpenAI-compatible routes, in which each graph is a model."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from sse_starlette import EventSourceResponse

from cogloom.core.items import checked_name
from cogloom.engine.run import new_run_id
from cogloom.server.auth import Caller
from cogloom.server.chats import ChatRequest, conversation_in, words_for_waiting
from cogloom.server.executor import Unstored
from cogloom.server.following import LiveEvents, RunStream, Shown
from cogloom.server.front_ends import do_chore, is_chore, user_named_in
from cogloom.server.routes.shared import Calling, Served, Service
from cogloom.server.schemas import Chat, Refusal, RunView
from cogloom.spec.program import Program
from cogloom.util.concurrency import on_shared_loop
from cogloom.util.errors import StoreError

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
    body: Chat,
    service: Served,
    caller: Calling,
    http: Request,
    idempotency_key: Annotated[str | None, Header()] = None,
) -> Response:
    """One run. The client keeps the conversation, and the server keeps the user's memory."""
    program = service.jobs.program(body.model)
    earlier, text = conversation_in(body.messages, caller)
    service.require_room(for_work=True)
    with_usage = bool((body.stream_options or {}).get("include_usage"))
    if is_chore(body, http.headers):
        return await _answer_chore(body, program, service, with_usage)

    user = caller.user or user_named_in(body, http.headers)  # Clients fill those in with names of their own.
    request = ChatRequest(
        graph=program.name,
        user=user and checked_name("user", user),
        earlier=earlier,
        text=text,
        speaker=body.messages[-1].speaker,
        chat_id=http.headers.get("x-openwebui-chat-id"),
        idempotency_key=idempotency_key,
        tags=body.tags,
        is_retry=http.headers.get("x-stainless-retry-count", "0") != "0",  # The SDKs of OpenAI and others send it.
    )
    accepted = await asyncio.to_thread(service.chats.accept, caller, request)
    live = None
    if accepted.job and body.stream and service.dispatcher.is_local:
        live = LiveEvents()
    if accepted.job:
        service.dispatch(accepted.job, Unstored(listener=live.add if live else None))
    run_id = accepted.run_id
    head = _head(run_id, body)
    if body.stream:
        pieces = RunStream(service.jobs, service.watcher, caller, program, run_id).follow(live, types=["text"])
        return EventSourceResponse(_stream_reply(service, caller, run_id, head, pieces, with_usage), sep="\n")
    await service.watcher.until(run_id)
    view, reply = await _read_reply(service, caller, run_id)
    return _completion(head, reply, _finish_reason(view), _usage(view), cogloom=_run_summary(view))


async def _answer_chore(body: Chat, program: Program, service: Service, with_usage: bool) -> Response:
    reply = await on_shared_loop(do_chore(body, program, service.options))
    head = _head(new_run_id(), body)
    usage = _counts(reply.tokens.input, reply.tokens.output) if reply.tokens else None
    if not body.stream:
        return _completion(head, reply.text, "stop", usage)
    chunks = [_chunk(head, {"role": "assistant", "content": reply.text}), _chunk(head, {}, "stop")]
    if with_usage:
        chunks.append(_chunk(head, None, usage=usage))
    return EventSourceResponse(iter([*chunks, "[DONE]"]), sep="\n")


def _head(name: str, body: Chat) -> dict[str, Any]:
    return {"id": f"chatcmpl-{name}", "created": int(time.time()), "model": body.model}


def _completion(head: dict[str, Any], text: str, finish: str, usage: dict[str, int] | None, **more: Any) -> Response:
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish}
    completion = head | {"object": "chat.completion", "choices": [choice], "usage": usage, **more}
    return Response(json.dumps(completion), media_type="application/json")


def _chunk(head: dict[str, Any], delta: dict[str, Any] | None, finish: str | None = None, **more: Any) -> str:
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
    return json.dumps(head | {"object": "chat.completion.chunk", "choices": choices, **more})


async def _read_reply(service: Service, caller: Caller, run_id: str) -> tuple[RunView, str]:
    """Returns a run that has stopped, and its reply. Raises Refusal if it has none."""
    try:
        view = await service.view(caller, run_id)
        if view.status == "waiting":
            return view, words_for_waiting(run_id, view.pending)
        return view, await asyncio.to_thread(service.chats.reply_of, view)
    except StoreError:
        raise Refusal(424, "unavailable", f"The run {run_id} cannot be read now. Ask for it by its id.") from None


def _finish_reason(view: RunView) -> str:
    return "length" if view.status == "limit" else "stop"


def _usage(view: RunView) -> dict[str, int] | None:
    return _counts(view.usage.input_tokens, view.usage.output_tokens) if view.usage else None


def _counts(read: int, written: int) -> dict[str, int]:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _run_summary(view: RunView) -> dict[str, Any]:
    return view.model_dump(mode="json", include={"run_id", "status", "sources", "unresolved", "confidence", "pending"})


async def _stream_reply(
    service: Service,
    caller: Caller,
    run_id: str,
    head: dict[str, Any],
    pieces: AsyncIterator[Shown | RunView],
    with_usage: bool,
) -> AsyncIterator[str]:
    chunk = partial(_chunk, head)
    sent = ""
    is_whole = True
    yield chunk({"role": "assistant", "content": ""})
    async for piece in pieces:
        if isinstance(piece, RunView):
            break
        if piece.data["restart"]:  # What was sent cannot be taken back.
            is_whole = False
        if is_whole:
            sent += piece.data["text"]
            yield chunk({"content": piece.data["text"]})
    try:
        view, reply = await _read_reply(service, caller, run_id)
    except Refusal as refusal:
        yield refusal.as_json()
        return
    if not sent.strip().endswith(reply.strip()):
        yield chunk({"content": _rest_of(reply, sent)})
    yield chunk({}, _finish_reason(view), cogloom=_run_summary(view))
    if with_usage:
        yield chunk(None, usage=_usage(view))
    yield "[DONE]"


def _rest_of(reply: str, sent: str) -> str:
    """Returns what is still to be sent of a reply. One that begins otherwise is sent whole, as a new paragraph."""
    beginning = sent.lstrip()
    if reply.startswith(beginning):
        return reply.removeprefix(beginning)
    return f"\n\n{reply}"
