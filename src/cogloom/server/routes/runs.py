"""The routes that start, follow, resume and cancel runs."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Request, Response
from sse_starlette import EventSourceResponse

from cogloom.core.events import Event
from cogloom.core.plan_list import PlanList
from cogloom.server.auth import Caller
from cogloom.server.executor import Unstored
from cogloom.server.listing import list_page
from cogloom.server.redaction import DRAFTS, Withholder
from cogloom.server.routes.shared import Calling, Served, Service
from cogloom.server.schemas import RUN_ID, Feedback, Resume, RunPage, RunQuery, RunView, Start
from cogloom.util.errors import InputError, StoreError

router = APIRouter(prefix="/v1/runs", tags=["runs"])
RunId = Annotated[str, Path(pattern=RUN_ID)]
Wait = Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for the run to stop, before answering.")]
Number = Annotated[int, Query(ge=0, lt=2**31)]
_SETTLING_SECONDS = 10
_NOT_FOR_USERS = {"origin", "sketch", "request", "error", "errors", "reason", "text", "native"}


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
    service.require_room(for_work=True)
    job = await asyncio.to_thread(service.jobs.resume, caller, run_id, body)
    if job:
        service.dispatch(job, Unstored(body.tool_context))
        await service.watcher.until(run_id, past=job.request["after"], seconds=_SETTLING_SECONDS)
        # Only whoever has the tools can tell whether an edit fits.
        stored = await asyncio.to_thread(service.jobs.jobs.get, run_id)
        if stored and stored.ticket == job.ticket and stored.outcome:
            await asyncio.to_thread(service.jobs.jobs.remove, job)
            raise InputError(stored.outcome["refusal"], stored.outcome["code"])
    return await service.view(caller, run_id, wait)


@router.post("/{run_id}/cancel")
async def cancel_run(run_id: RunId, service: Served, caller: Calling) -> RunView:
    """It ends for good. A run that has completed stays as it is."""
    await asyncio.to_thread(service.jobs.cancel, caller, run_id)
    if await service.watcher.until(run_id, seconds=_SETTLING_SECONDS):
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
    withheld = _NOT_FOR_USERS
    if service.jobs.program(view.graph).reviews_its_answer:
        withheld = withheld | DRAFTS
    if last_event_id is not None:
        after = last_event_id
    return EventSourceResponse(_follow_run(service, caller, run_id, after, withheld))


async def _follow_run(
    service: Service, caller: Caller, run_id: str, after: int, withheld: set[str]
) -> AsyncIterator[dict[str, str]]:
    missed: list[Event] = []
    if after:
        missed = await asyncio.to_thread(service.jobs.record.events, run_id, 1)
    withholder = Withholder(missed)
    plans = PlanList(event for event in missed if event.seq <= after)
    while True:
        progress = await service.watcher.until(run_id, past=after)
        if progress is None:
            return  # The server is stopping, and the client can pick up at another.
        with suppress(StoreError):  # The stream waits for it, as the run does.
            view = None
            if not progress.is_open:
                view = await service.view(caller, run_id)
            new_events: list[Event] = []
            if progress.events:
                new_events = await asyncio.to_thread(service.jobs.record.events, run_id, after)
            for event in new_events:
                after = event.seq
                yield {
                    "id": str(event.seq),
                    "event": event.type,
                    "data": _json_for(event, caller, withholder, withheld),
                }
                plan = plans.follow(event)
                if plan:
                    yield {"event": plan.type, "data": _json_for(plan, caller, withholder, withheld)}
            if view and view.status not in ("queued", "running"):
                yield {"event": "end", "data": view.model_dump_json()}
                return
            if progress.is_open:
                continue
        await asyncio.sleep(0.2)


def _json_for(event: Event, caller: Caller, withholder: Withholder, withheld: set[str]) -> str:
    """Returns an event's JSON as the caller may see it.

    A graph's files are nobody's to read here. Its prompts, and the texts of errors, are not a user's.
    """
    if not caller.user:
        return event.model_dump_json(exclude={"origin", "sketch"})
    withholder.learn(event)
    return json.dumps(withholder.applied_to(event.model_dump(mode="json", exclude=withheld)))
