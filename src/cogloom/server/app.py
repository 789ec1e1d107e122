"""The HTTP server, from its socket to its last drained run."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cogloom.engine.options import Options
from cogloom.server.auth import Gate, is_loopback, key_in_environment, response_for, store_is_away
from cogloom.server.origins import allow_origins
from cogloom.server.process import allow_many_files, stop_signal
from cogloom.server.routes import agui, chat, runs, status
from cogloom.server.routes.shared import Service
from cogloom.server.schemas import Error, Refusal
from cogloom.spec.program import Program
from cogloom.stores import keys
from cogloom.stores.connect import open_database
from cogloom.stores.database import Database
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.sockets import listen, url_of
from cogloom.util.values import shorten

SHORTEST_KEY = 16
_STATUSES = {"busy": 409, "agent-unavailable": 409, "needs-operator": 403}


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(_STATUSES.get(error.code, 422), error.code, str(error))
    if isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5]]
        return Refusal(422, "bad-request", f"The request is wrong: {shorten('; '.join(faults), 1000)}.")
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, "bad-request", f"{error.detail}. /openapi.json lists the routes.")
    logging.getLogger("cogloom").warning("%s", error)
    return store_is_away()


async def _respond_to_error(request: Request, error: Exception) -> Response:
    response = response_for(_refusal_for(error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _app(service: Service) -> FastAPI:
    errors: dict[int | str, Any] = {"4XX": {"model": Error}, 422: {"model": Error}, 503: {"model": Error}}
    # FastAPI's own pages of documentation would fetch scripts from other sites.
    app = FastAPI(
        title="Cogloom",
        version=version("cogloom"),
        docs_url=None,
        redoc_url=None,
        responses=errors,
        redirect_slashes=False,
    )
    app.state.service = service
    for routes in (runs, chat, agui, status):
        app.include_router(routes.router)
    for kind in (Refusal, CogloomError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _respond_to_error)
    return app


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals alone, so that the server goes on answering while runs are drained."""
        yield


def _check_keys(database: Database, host: str) -> None:
    if 0 < len(key_in_environment()) < SHORTEST_KEY:
        raise InputError(f"COGLOOM_API_KEY is shorter than {SHORTEST_KEY} characters. Choose a longer one.")
    if not (is_loopback(host) or key_in_environment() or keys.any_exist(database)):
        raise InputError(
            "Any address but loopback needs a key. Make one with `cogloom keys add`, or set COGLOOM_API_KEY."
        )


async def serve(
    programs: Mapping[str, Program],
    options: Options,
    host: str,
    port: int,
    origins: Collection[str],
    most_runs: int,
    drain: float,
    on_ready: Callable[[str], None],
) -> None:
    """Answers requests until the process is told to stop, and then gives its runs `drain` seconds to end."""
    database = open_database()
    _check_keys(database, host)
    allow_many_files()
    service = Service(database, programs, options, most_runs)
    settings: dict[str, Any] = {"log_level": "warning", "lifespan": "off", "ws": "none", "timeout_graceful_shutdown": 2}
    app = allow_origins(Gate(_app(service), database, origins), origins)
    server = _Server(uvicorn.Config(app, **settings))
    with listen(host, port) as listener:
        await service.dispatcher.open()
        stopping = asyncio.create_task(stop_signal().wait())
        serving = asyncio.create_task(server.serve([listener]))
        on_ready(url_of(listener, host))
        await asyncio.wait([stopping, serving], return_when=asyncio.FIRST_COMPLETED)
        await service.dispatcher.close(drain)
        await asyncio.sleep(0.1)  # For those whose runs have just ended to be told.
        service.watcher.let_go()
        server.should_exit = True
        await serving
