"""Resumes and forks runs for the page. They go on in the viewer's process."""

from __future__ import annotations

import asyncio
from typing import Any

from cogloom.core.decisions import Said
from cogloom.core.frozen import Frozen
from cogloom.core.run import Run
from cogloom.graphs.forking import fork
from cogloom.graphs.frame import Frame
from cogloom.graphs.resuming import resume
from cogloom.graphs.running import carry_on
from cogloom.graphs.session import Options


class Resuming(Frozen):
    answer: dict[str, str] | None = None
    give_up: bool = False
    approve: list[str] = []
    reject: dict[str, str] = {}
    edit: dict[str, Any] = {}


class Forking(Frozen):
    at: int
    route: str | None = None
    values: dict[str, Any] = {}


class Actor:
    def __init__(self) -> None:
        self._going: set[asyncio.Task[Run]] = set()

    async def resume(self, name: str, asked: Resuming) -> dict[str, str]:
        return self._carry(await resume(name, None, Said(**dict(asked)), {}, Options()))

    async def fork(self, name: str, asked: Forking) -> dict[str, str]:
        return self._carry(await fork(name, None, asked.at, asked.route, lambda _: asked.values, Options()))

    def _carry(self, opened: Frame | Run) -> dict[str, str]:
        if isinstance(opened, Run):
            return {"run_id": opened.run_id}
        self._going.add(task := asyncio.create_task(carry_on(opened)))
        task.add_done_callback(self._going.discard)
        return {"run_id": opened.session.start.run_id}

    async def stop(self) -> None:
        """The runs end as interrupted, and can be resumed."""
        for task in self._going:
            task.cancel()
        await asyncio.gather(*self._going, return_exceptions=True)
