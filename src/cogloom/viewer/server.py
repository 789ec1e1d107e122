"""The viewer's server: the page, and the JSON that it reads."""

import json
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from cogloom.core.events import RunStarted
from cogloom.memory.memory import Memory
from cogloom.stores.connect import existing_database, has_database, open_database
from cogloom.stores.record import Record
from cogloom.util.concurrency import invoke
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.frozen import summarise
from cogloom.util.sockets import listen, url_of
from cogloom.viewer import memories
from cogloom.viewer.actions import Actor, Forking, Resuming
from cogloom.viewer.auth import Guard
from cogloom.viewer.evals import eval_for, evals_for
from cogloom.viewer.graph_file import WatchedFile
from cogloom.viewer.page import page
from cogloom.viewer.runs import run_for

MAX_BODY_BYTES, _LISTED = 2**20, 200
_HOST = "127.0.0.1"
M = TypeVar("M", bound=BaseModel)


class _Api:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files = {str(at): WatchedFile(path) for at, path in enumerate(files)}
        self._of_runs: dict[str, WatchedFile] = {}
        self.actor = Actor()

    def runs(self, request: Request) -> Any:
        runs = Record(open_database()).newest(_LISTED, of_evals=False) if has_database() else []
        return {"runs": [asdict(run) for run in runs], "files": [file.path.name for file in self._files.values()]}

    def run(self, request: Request) -> Any:
        name, after = request.path_params["name"], request.query_params.get("after", "0")
        return run_for(
            Record(existing_database(name)), name, int(after) if after.isdecimal() and len(after) < 12 else 0
        )

    def graph(self, request: Request) -> Any:
        """The page cannot name a path: only a file of the command line, or that of a recorded run."""
        return self._files.get(name := request.path_params["name"], None) or self._file_of(name)

    def _file_of(self, name: str) -> WatchedFile:
        if (name := name.removeprefix("of-")) not in self._of_runs:
            record = Record(existing_database(name))
            start = record.events(record.find(name))[0]
            if not isinstance(start, RunStarted) or start.origin is None:
                raise InputError("This run's graph was built in Python, so it has no file.")
            self._of_runs[name] = WatchedFile(Path(start.origin.file))
        return self._of_runs[name]

    async def resume(self, request: Request) -> Any:
        return await self.actor.resume(request.path_params["name"], await _body(request, Resuming))

    async def fork(self, request: Request) -> Any:
        return await self.actor.fork(request.path_params["name"], await _body(request, Forking))

    def routes(self) -> list[Route]:
        def partition(request: Request) -> tuple[Memory, str]:
            return Memory.open(), request.query_params.get("partition", "")

        reading: dict[str, Callable[[Request], Any]] = {
            "runs": self.runs,
            "runs/{name}": self.run,
            "graphs/{name}": lambda request: self.graph(request).now(),
            "evals": lambda _: {"evals": evals_for(open_database(), _LISTED) if has_database() else []},
            "evals/{name}": lambda r: eval_for(existing_database(r.path_params["name"]), r.path_params["name"]),
            "memory": lambda _: {"partitions": memories.partitions_for(open_database()) if has_database() else []},
            "memory/items": lambda r: memories.items_for(
                *partition(r), r.query_params.get("q", ""), r.query_params.get("kind") or None
            ),
            "memory/item": lambda r: memories.item_for(*partition(r), r.query_params.get("id", "")),
            "memory/relationships": lambda r: memories.relationships_for(*partition(r)),
        }
        return [
            *(Route(f"/api/{path}", _as_json(handler)) for path, handler in reading.items()),
            Route("/api/runs/{name}/resume", _as_json(self.resume), methods=["POST"]),
            Route("/api/runs/{name}/fork", _as_json(self.fork), methods=["POST"]),
        ]


async def _body(request: Request, shape: type[M]) -> M:
    body = b""
    async for piece in request.stream():
        if len(body := body + piece) > MAX_BODY_BYTES:
            raise InputError("The request is larger than 1 MB. Send less.", "too-large")
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        raise InputError(f"The request is wrong: {summarise(error)}.") from None


def _as_json(handler: Callable[[Request], Any]) -> Callable[[Request], Awaitable[Response]]:
    async def respond(request: Request) -> Response:
        try:
            data, status = await invoke(handler, request), 200
        except CogloomError as error:
            data, status = {"error": str(error)}, 400 if isinstance(error, InputError) else 503
        return Response(json.dumps(data, separators=(",", ":")), status, media_type="application/json")

    return respond


async def serve(home: str, files: Sequence[Path], port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is cancelled."""
    api, token = _Api(files), secrets.token_urlsafe(24)
    app = Starlette(routes=[Route("/", lambda _: HTMLResponse(page(home, None))), *api.routes()])
    server = uvicorn.Server(
        uvicorn.Config(Guard(app, token), log_level="error", lifespan="off", ws="none", proxy_headers=False)
    )
    with listen(_HOST, port) as listener:
        on_ready(f"{url_of(listener, _HOST)}/?token={token}")
        try:
            await server.serve([listener])
        finally:
            await api.actor.stop()
