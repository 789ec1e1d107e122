"""The routes that start, follow, resume and cancel runs."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Request, Response
from pydantic_core import to_json
from sse_starlette import EventSourceResponse

from cogloom.server.executor import Unstored
from cogloom.server.following import RunStream
from cogloom.server.listing import list_page
from cogloom.server.routes.shared import SETTLING_SECONDS, Calling, Served
from cogloom.server.schemas import RUN_ID, Feedback, Resume, RunPage, RunQuery, RunView, Start
from cogloom.util.errors import InputError

router = APIRouter(prefix="/v1/runs", tags=["runs"])
RunId = Annotated[str, Path(pattern=RUN_ID)]
Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the run to stop, before answering.")]
Number = Annotated[int, Query(ge=0, lt=2**31)]


@router.post("", status_code=202, responses={200: {"model": RunView, "description": "The run id was there already."}})
async def start_run(body: Start, service: Served, caller: Calling, response: Response, wait: Wait = 0) -> RunView:
    accepted = await service.start(caller, body)
    response.status_code = 202 if accepted.job else 200
    response.headers["Location"] = f"/v1/runs/{accepted.run_id}"
    return await service.view(caller, accepted.run_id, wait)


@router.get("")
def list_runs(service: Served, caller: Calling, query: Annotated[RunQuery, Query()], http: Request) -> RunPage:
    """Those that have begun, newest first. An unknown filter is refused."""
    for name in http.query_params.keys() - {"graph", "tag"}:
        if len(http.query_params.getlist(name)) > 1:  # FastAPI would go by the last.
            raise InputError(f"`{name}` is given more than once. Keep one.")
    return list_page(service.jobs, caller, query)


@router.get("/{run_id}")
async def get_run(run_id: RunId, service: Served, caller: Calling, wait: Wait = 0) -> RunView:
    view = await service.view(caller, run_id)
    if view.status not in ("queued", "running") or not wait:
        return view
    service.require_room(for_work=False)
    return await service.view(caller, run_id, wait)


@router.post("/{run_id}/resume")
async def resume_run(run_id: RunId, body: Resume, service: Served, caller: Calling, wait: Wait = 0) -> RunView:
    """Giving the same decision again, by its id, is harmless."""
    await service.resume(caller, run_id, body, Unstored(body.tool_context))
    return await service.view(caller, run_id, wait)


@router.post("/{run_id}/cancel")
async def cancel_run(run_id: RunId, service: Served, caller: Calling) -> RunView:
    """It ends for good. A run that has completed stays as it is."""
    await asyncio.to_thread(service.jobs.cancel, caller, run_id)
    if await service.watcher.until(run_id, seconds=SETTLING_SECONDS):
        await asyncio.to_thread(service.jobs.cancel, caller, run_id)  # It may have paused before it was told.
    return await service.view(caller, run_id)


@router.post("/{run_id}/feedback")
async def give_feedback(run_id: RunId, body: Feedback, service: Served, caller: Calling) -> RunView:
    """It replaces the run's earlier feedback. A user's key can rate only their own runs."""
    await asyncio.to_thread(service.jobs.give_feedback, caller, run_id, body)
    return await service.view(caller, run_id)


@router.get(
    "/{run_id}/events", response_class=EventSourceResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def stream_events(
    run_id: RunId,
    service: Served,
    caller: Calling,
    after: Number = 0,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**31)] = None,
) -> EventSourceResponse:
    """The run's events, each with its number as its id. The last is `end`, with the run as it then stands."""
    view = await service.view(caller, run_id)
    service.require_room(for_work=False)
    if last_event_id is not None:
        after = last_event_id
    stream = RunStream(service.jobs, service.watcher, caller, service.jobs.program(view.graph), run_id)
    return EventSourceResponse(_as_server_events(stream, after))


async def _as_server_events(stream: RunStream, after: int) -> AsyncIterator[dict[str, str]]:
    async for item in stream.follow(after=after):
        if isinstance(item, RunView):
            yield {"event": "end", "data": item.model_dump_json()}
            continue
        fields = {"event": item.type, "data": to_json(item.data, inf_nan_mode="null").decode()}
        if item.type != "plan":  # It is not in the record, and so has no number of its own.
            fields["id"] = str(item.seq)
        yield fields
