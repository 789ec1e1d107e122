"""The viewer's server: the page, and the JSON that it reads."""

import json
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from cogloom.core.events import RunStarted
from cogloom.stores.connect import existing_database, has_database, open_database
from cogloom.stores.record import Record
from cogloom.util.concurrency import invoke
from cogloom.util.errors import CogloomError, InputError, StoreError
from cogloom.util.frozen import Frozen, summarise
from cogloom.util.sockets import listen, url_of
from cogloom.viewer import eval_list, eval_pair, evals, memories
from cogloom.viewer.actions import Actor, Forking
from cogloom.viewer.auth import Guard
from cogloom.viewer.blames import Blamer, Blaming
from cogloom.viewer.curation import Adding, Curator, Marking
from cogloom.viewer.decision_input import Deciding
from cogloom.viewer.failure_groups import FailureGroups
from cogloom.viewer.graph_file import WatchedFile
from cogloom.viewer.group_suites import Confirming, GroupSuites, Previewing
from cogloom.viewer.memories import open_memory
from cogloom.viewer.page import page
from cogloom.viewer.production import production_for
from cogloom.viewer.run_filters import Scope, list_choices
from cogloom.viewer.run_list import Search, runs_for
from cogloom.viewer.runs import run_for
from cogloom.viewer.threads import thread_for

MAX_BODY_BYTES = 2**20
_HOST = "127.0.0.1"
Handler = Callable[..., Any]  # It takes the name in the path, if there is one, and then what was asked.


class _Since(Frozen):
    """What the page has already."""

    after: int = Field(0, ge=0, lt=2**31)
    stamp: str = ""
    page: int = 0


class _Api:
    def __init__(self, files: Sequence[Path], labels: Path) -> None:
        self._files = {str(index): WatchedFile(path) for index, path in enumerate(files)}
        self._of_runs: dict[str, WatchedFile] = {}
        self.actor = Actor()
        self.blamer = Blamer()
        self._groups = FailureGroups()
        self._curator = Curator(labels)
        with suppress(StoreError):  # The page says what is wrong with the store.
            self._curator.store_labels_of_file()

    def runs(self, asked: Search) -> Any:
        if not has_database():
            return {"runs": [], "total": 0}
        return runs_for(Record(open_database()), asked, self._groups)

    def choices(self, _: _Since) -> Any:
        files = [file.path.name for file in self._files.values()]
        return list_choices(open_database() if has_database() else None) | {"files": files}

    def graph(self, name: str, _: _Since) -> Any:
        """Returns a graph file of the command line, or that of a recorded run. The page cannot name a path."""
        file = self._files.get(name) or self._file_of_run(name.removeprefix("of-"))
        return file.now()

    def _file_of_run(self, name: str) -> WatchedFile:
        if name not in self._of_runs:
            record = _record(name)
            start = record.events(record.find(name))[0]
            if not isinstance(start, RunStarted) or start.origin is None:
                raise InputError("This run's graph was built in Python, so it has no file.")
            self._of_runs[name] = WatchedFile(Path(start.origin.file))
        return self._of_runs[name]

    def routes(self) -> list[Route]:
        curator = self._curator
        suites = GroupSuites(self._groups, curator.writing)
        reading: dict[str, tuple[type[BaseModel], Handler]] = {
            "runs": (Search, self.runs),
            "run-choices": (_Since, self.choices),
            "production": (Scope, lambda scope: production_for(existing_database("last"), scope)),
            "failures": (Scope, lambda scope: self._groups.describe(existing_database("last"), scope)),
            "blames": (_Since, lambda _: self.blamer.describe_all()),
            "runs/{name}/group-preview": (Previewing, lambda name, asked: suites.preview(_record(name), name, asked)),
            "runs/{name}": (_Since, _read_run),
            "runs/{name}/decisions": (_Since, lambda name, has: self.actor.cards(_record(name), name, has.stamp)),
            "runs/{name}/scenario": (_Since, lambda name, _: curator.draft(_record(name), name)),
            "threads/{name}": (_Since, lambda name, has: thread_for(_record(name), name, has.page, has.stamp)),
            "graphs/{name}": (_Since, self.graph),
            "labels": (_Since, lambda _: curator.labels()),
            "evals": (eval_list.Search, eval_list.evals_for),
            "evals/{name}": (evals.Asked, lambda name, asked: evals.eval_for(existing_database(name), name, asked)),
            "evals/{name}/{other}": (_Since, _compare_evals),
            "memory": (_Since, _list_partitions),
            "memory/items": (memories.Search, lambda asked: memories.items_for(open_memory(), asked)),
            "memory/item": (memories.Search, lambda asked: memories.item_for(open_memory(), asked)),
            "memory/relationships": (memories.Search, lambda asked: memories.relationships_for(open_memory(), asked)),
        }
        acting: dict[str, tuple[type[BaseModel], Handler]] = {
            "decide": (Deciding, self.actor.decide),
            "fork": (Forking, self.actor.fork),
            "label": (Marking, lambda name, asked: curator.mark(_record(name), name, asked)),
            "scenario": (Adding, lambda name, asked: curator.add(_record(name), name, asked)),
            "group-suite": (Confirming, lambda name, asked: suites.add(_record(name), name, asked)),
            "blame": (Blaming, self.blamer.start),
            "stop-blame": (_Since, lambda name, _: self.blamer.cancel(name)),
        }
        routes = []
        for path, (shape, handler) in reading.items():
            routes.append(Route(f"/api/{path}", _json_endpoint(shape, handler)))
        for path, (shape, handler) in acting.items():
            endpoint = _json_endpoint(shape, partial(_act_on_run, handler))
            routes.append(Route(f"/api/runs/{{name}}/{path}", endpoint, methods=["POST"]))
        return routes


def _require_run(run_id: str) -> None:
    """Raises InputError unless a run has this whole id. Once "order-1" is erased, its name would mean "order-12"."""
    if not _record(run_id).has(run_id):
        raise InputError(f'There is no run "{run_id}". It may have been erased or pruned.')


def _read_run(name: str, has: _Since) -> Any:
    if has.stamp:  # The page shows the run already.
        _require_run(name)
    return run_for(_record(name), name, has.after, has.stamp)


async def _act_on_run(handler: Handler, run_id: str, asked: BaseModel) -> Any:
    await invoke(_require_run, run_id)
    return await invoke(handler, run_id, asked)


def _compare_evals(name: str, other: str, has: _Since) -> Any:
    return eval_pair.pair_for(existing_database(name), name, other, has.page)


def _list_partitions(_: _Since) -> Any:
    if not has_database():
        return {"partitions": []}
    return {"partitions": memories.partitions_for(open_database())}


def _record(name: str) -> Record:
    return Record(existing_database(name))


async def _parse_request(request: Request, shape: type[BaseModel]) -> BaseModel:
    body = b""
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise InputError("The request is larger than 1 MB. Send less.", "too-large")
    try:
        if request.method == "POST":
            return shape.model_validate_json(body)
        return shape.model_validate(dict(request.query_params), extra="ignore")
    except ValidationError as error:
        raise InputError(f"The request is wrong: {summarise(error)}.") from None


def _json_endpoint(shape: type[BaseModel], handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def respond(request: Request) -> Response:
        try:
            asked = await _parse_request(request, shape)
            data = await invoke(handler, *request.path_params.values(), asked)
            status = 200
        except CogloomError as error:
            data = {"error": str(error)}
            status = 400 if isinstance(error, InputError) else 503
        return Response(json.dumps(data, separators=(",", ":")), status, media_type="application/json")

    return respond


async def serve(home: str, files: Sequence[Path], labels: Path, port: int, on_ready: Callable[[str], None]) -> None:
    """Serves the viewer until it is cancelled. `on_ready` is given the address, which has the token in it."""
    api = _Api(files, labels)
    token = secrets.token_urlsafe(24)
    app = Starlette(routes=[Route("/", lambda _: HTMLResponse(page(home, None))), *api.routes()])
    config = uvicorn.Config(Guard(app, token), log_level="error", lifespan="off", ws="none", proxy_headers=False)
    server = uvicorn.Server(config)
    with listen(_HOST, port) as listener:
        on_ready(f"{url_of(listener, _HOST)}/?token={token}")
        try:
            await server.serve([listener])
        finally:
            await api.actor.stop()
            await api.blamer.stop()
