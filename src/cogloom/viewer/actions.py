"""Resumes and forks runs for the page. They go on in the viewer's process."""

import asyncio
from typing import Any

from cogloom.core.approvals import Said
from cogloom.core.run import Run
from cogloom.engine.fork import fork
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.resume import resume
from cogloom.engine.run import carry_on
from cogloom.util.frozen import Frozen


class Resuming(Frozen):
    answer: dict[str, str] | None = None
    give_up: bool = False
    approve: list[str] = []
    reject: dict[str, str] = {}
    edit: dict[str, Any] = {}


class Forking(Frozen):
    at: int | str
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
