"""Resumes and forks runs for the page. They go on in the viewer's process."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from typing import Any

from cogloom.core.approvals import Decision, as_resume_input, require_no_conflict
from cogloom.engine.fork import fork
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.resume import resume
from cogloom.engine.run import run_until_stop
from cogloom.stores.connect import existing_database
from cogloom.stores.record import Record
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.frozen import Frozen
from cogloom.viewer.decision_cards import cards_for
from cogloom.viewer.decision_input import Deciding, read_decision
from cogloom.viewer.form_values import read_named_values
from cogloom.viewer.questions import Queue, read_questions


class Forking(Frozen):
    at: int | str
    route: str | None = None
    values: str = ""  # As they were typed.


class Actor:
    def __init__(self) -> None:
        self._going: dict[str, asyncio.Task[None]] = {}
        self._queues = defaultdict[str, Queue](Queue)
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    def cards(self, record: Record, name: str, stamp: str) -> dict[str, Any]:
        """Returns a card for all that a run has asked, with the decisions that are queued here."""
        run_id = record.find(name)
        return cards_for(record, run_id, self._queues.get(run_id), stamp)

    async def decide(self, name: str, asked: Deciding) -> dict[str, str]:
        """Resumes a run with a person's decision, or queues that if the run is busy with an earlier one.

        Raises InputError if another decision on the same thing came first, whether it is recorded or only queued.
        """
        record = Record(await run_off_loop(existing_database, name))
        run_id = await run_off_loop(record.find, name)
        async with self._turns[run_id]:
            queue = self._queues[run_id]
            questions = await run_off_loop(read_questions, record, run_id, queue)
            question = questions.get(asked.id)
            if question is None:
                raise InputError("The run has not asked that. Load the page again.")
            decision = read_decision(question.pending, asked)
            if question.decision:
                require_no_conflict([decision], {asked.id: question.decision})
                return {"run_id": run_id}
            if question.state == "settled":
                raise InputError("The run no longer waits for this. Your decision was not taken.")
            queue.refusals.pop(asked.id, None)
            if run_id in self._going:
                queue.decisions[asked.id] = decision
            else:
                self._carry_on(await _resume_with(run_id, decision))
        return {"run_id": run_id}

    async def fork(self, name: str, asked: Forking) -> dict[str, str]:
        values = read_named_values("State to change", asked.values)
        frame = await fork(name, None, asked.at, asked.route, lambda _: values, Options())
        self._carry_on(frame)
        return {"run_id": frame.session.start.run_id}

    def _carry_on(self, frame: Frame | None) -> None:
        if frame is None:
            return
        run_id = frame.session.start.run_id
        self._going[run_id] = asyncio.create_task(self._run_until_nothing_is_queued(run_id, frame))

    async def _run_until_nothing_is_queued(self, run_id: str, frame: Frame | None) -> None:
        try:
            while frame:
                with suppress(CogloomError):  # The run's page shows how it ended.
                    await run_until_stop(frame)
                async with self._turns[run_id]:
                    frame = await self._resume_from_queue(run_id)
        finally:
            del self._going[run_id]
            self._queues[run_id].decisions.clear()

    async def _resume_from_queue(self, run_id: str) -> Frame | None:
        """Resumes a run with the first queued decision that it takes, and notes why it refused any before that."""
        queue = self._queues[run_id]
        for id, decision in list(queue.decisions.items()):
            try:
                frame = await _resume_with(run_id, decision)
                if frame:
                    return frame
            except CogloomError as error:
                queue.refusals[id] = str(error)
            finally:
                del queue.decisions[id]
        return None

    async def stop(self) -> None:
        """Stops the runs that are going. They end as interrupted, and can be resumed."""
        tasks = list(self._going.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _resume_with(run_id: str, decision: Decision) -> Frame | None:
    """Records a decision, and returns the run's frame. Returns None if someone has just given the same one."""
    opened = await resume(run_id, None, as_resume_input([decision]), {}, Options())
    return opened if isinstance(opened, Frame) else None
