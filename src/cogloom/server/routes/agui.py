"""The AG-UI route, in which each graph is an agent."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Annotated, Any

from ag_ui.core import BaseEvent, ResumeEntry, RunErrorEvent
from fastapi import APIRouter, Body
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from sse_starlette import EventSourceResponse

from cogloom.server.agui.events import EVENT_TYPES, Translator, open_run
from cogloom.server.agui.request import RunInput, read_request
from cogloom.server.agui.threads import Resumption, Thread, ThreadWaits
from cogloom.server.executor import Unstored
from cogloom.server.following import LiveEvents, RunStream
from cogloom.server.routes.shared import Calling, Served, Service
from cogloom.server.schemas import Refusal, RunView
from cogloom.util.errors import InputError, StoreError

router = APIRouter(prefix="/v1/agui", tags=["agui"])


@router.post(
    "/{graph:path}", response_class=EventSourceResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def run_agent(
    graph: str,
    sent: Annotated[dict[str, Any], Body(description="AG-UI's `RunAgentInput`.")],
    service: Served,
    caller: Calling,
) -> EventSourceResponse:
    """Starts, picks up or resumes a run, and streams it as AG-UI's events. The client keeps the conversation."""
    program = service.jobs.program(graph)
    body = _parse_body(sent)
    thread = Thread(service.jobs, service.chats, read_request(body, caller, program))
    service.require_room(for_work=True)
    live = LiveEvents()
    after = 0
    if body.resume:
        try:
            resumption, has_job = await _resume(service, thread, body.resume, live)
        except InputError as error:
            return _refuse(body, error)
        run_id = resumption.run_id
        after = resumption.after
    else:
        try:
            accepted = await asyncio.to_thread(thread.accept, caller, body)
        except ThreadWaits as error:
            return _refuse(body, error, {"cogloom": {"interrupts": error.interrupts}})
        run_id = accepted.run_id
        has_job = accepted.job is not None
        if accepted.job:
            service.dispatch(accepted.job, Unstored(listener=live.add))
    stream = RunStream(service.jobs, service.watcher, thread.viewer, program, run_id)
    is_live = has_job and service.dispatcher.is_local
    events = _translate(service, thread, Translator(body, run_id), stream, live if is_live else None, after)
    return EventSourceResponse((_encode(event) async for event in events), sep="\n")


def _parse_body(sent: dict[str, Any]) -> RunInput:
    try:
        return RunInput.model_validate(sent)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _encode(event: BaseEvent) -> str:
    return event.model_dump_json(by_alias=True)


def _refuse(body: RunInput, error: InputError, metadata: dict[str, Any] | None = None) -> EventSourceResponse:
    """Returns the response to a request that breaks a rule of interrupts, for which AG-UI asks for a RUN_ERROR."""
    events = [open_run(body), RunErrorEvent(code=error.code, message=str(error), metadata=metadata)]
    return EventSourceResponse(map(_encode, events), sep="\n")


async def _resume(
    service: Service, thread: Thread, entries: list[ResumeEntry], live: LiveEvents
) -> tuple[Resumption, bool]:
    """Carries out a request's `resume`. Returns what it asked for, and whether that began a job."""
    run_id = await asyncio.to_thread(thread.find_interrupted_run, entries)
    try:
        return await _decide(service, thread, run_id, entries, live)
    except Refusal as refusal:
        if refusal.code != "bad-status":
            raise
    # Another request has just resumed the run. This one may be its retry, which the record will soon show.
    await service.wait_for_decisions(run_id)
    return await _decide(service, thread, run_id, entries, live)


async def _decide(
    service: Service, thread: Thread, run_id: str, entries: list[ResumeEntry], live: LiveEvents
) -> tuple[Resumption, bool]:
    resumption = await asyncio.to_thread(thread.read_resumption, run_id, entries)
    job = None
    if resumption.cancels:
        await asyncio.to_thread(service.jobs.cancel, thread.viewer, run_id)
    elif resumption.decisions:
        job = await service.resume(thread.viewer, run_id, resumption.decisions, Unstored(listener=live.add))
    return resumption, job is not None


async def _translate(
    service: Service, thread: Thread, translator: Translator, stream: RunStream, live: LiveEvents | None, after: int
) -> AsyncIterator[BaseEvent]:
    """Yields a response's events. The client has those of the run up to `after`, so they are only read."""
    for event in translator.begin():
        yield event
    ending: Iterable[BaseEvent] = translator.fail("draining", "The server is stopping. Send the request again.")
    async for item in stream.follow(live, types=EVENT_TYPES):
        if isinstance(item, RunView):
            ending = await _end(service, thread, translator, item)
            continue
        for event in translator.translate(item):
            if item.seq > after:
                yield event
    for event in ending:
        yield event


async def _end(service: Service, thread: Thread, translator: Translator, view: RunView) -> Iterable[BaseEvent]:
    try:
        if view.status == "waiting":
            return translator.interrupt(view.pending, await asyncio.to_thread(thread.list_interrupts, view))
        if view.status == "cancelled":
            return translator.cancel()
        return translator.finish(view, await asyncio.to_thread(service.chats.reply_of, view))
    except Refusal as refusal:
        return translator.fail(refusal.code, str(refusal))
    except StoreError:
        return translator.fail("unavailable", f"The run {view.run_id} cannot be read now. Send the request again.")
