"""Resumes and forks runs for the page. They go on in the viewer's process."""

import asyncio
from collections import defaultdict
from typing import Any

from cogloom.core.approvals import ResumeInput
from cogloom.core.run import Run
from cogloom.engine.fork import fork
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.resume import resume
from cogloom.engine.run import run_until_stop
from cogloom.util.frozen import Frozen


class Resuming(Frozen):
    answer: dict[str, str] | None = None
    give_up: bool | list[str] = False
    approve: list[str] = []
    reject: dict[str, str] = {}
    edit: dict[str, Any] = {}


class Forking(Frozen):
    at: int | str
    route: str | None = None
    values: dict[str, Any] = {}


class Actor:
    def __init__(self) -> None:
        self._going: dict[str, asyncio.Task[Run]] = {}
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def resume(self, name: str, asked: Resuming) -> dict[str, str]:
        """Resumes a run with a person's decision. A run that is busy with an earlier one must first pause again."""
        async with self._turns[name]:
            if name in self._going:
                await asyncio.wait([self._going[name]])
            opened = await resume(name, None, ResumeInput(**dict(asked)), {}, Options())
            return self._carry_on(opened)

    async def fork(self, name: str, asked: Forking) -> dict[str, str]:
        opened = await fork(name, None, asked.at, asked.route, lambda _: asked.values, Options())
        return self._carry_on(opened)

    def _carry_on(self, opened: Frame | Run) -> dict[str, str]:
        if isinstance(opened, Run):
            return {"run_id": opened.run_id}
        run_id = opened.session.start.run_id
        task = asyncio.create_task(run_until_stop(opened))
        self._going[run_id] = task
        task.add_done_callback(lambda _: self._going.pop(run_id, None))
        return {"run_id": run_id}

    async def stop(self) -> None:
        """Stops the runs that are going. They end as interrupted, and can be resumed."""
        tasks = list(self._going.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
