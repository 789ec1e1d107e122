"""Blames real runs for the page, as `cogloom blame RUN` does. No tool is live, so no action is made."""

import asyncio
from typing import Any

from cogloom.blaming.api import run_blame
from cogloom.blaming.report import Blame
from cogloom.evals.reports.blame_wording import find_blamed_run
from cogloom.stores.connect import existing_database
from cogloom.stores.record import Record
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import CogloomError, describe
from cogloom.util.frozen import Frozen
from cogloom.viewer import blocks
from cogloom.viewer.blame_report import describe_rescue, link_to_cause, name_rescued_run
from cogloom.viewer.blocks import Block, count, styled
from cogloom.viewer.wording import without_flags


class Blaming(Frozen):
    expect: str = ""  # Text that the answer should have had. With none, the run is judged by its complaints.
    budget: int | None = None


class Blamer:
    def __init__(self) -> None:
        self._searches: dict[str, asyncio.Task[Blame]] = {}  # By run.

    async def start(self, run_id: str, asked: Blaming) -> dict[str, Any]:
        """Starts to blame a run, unless that is going on already."""
        search = self._searches.get(run_id)
        if search is None or search.done():
            expect = asked.expect.strip() or None
            self._searches[run_id] = asyncio.create_task(run_blame(run_id, expect=expect, budget=asked.budget))
        return await self.describe_all()

    async def cancel(self, run_id: str) -> dict[str, Any]:
        if run_id in self._searches:
            self._searches[run_id].cancel()
            await asyncio.wait([self._searches[run_id]])
        return await self.describe_all()

    async def describe_all(self) -> dict[str, Any]:
        """Returns how far each search is that this viewer has started, by run.

        A run that has been erased or pruned is left out, since its report may quote it.
        """
        searches = dict(self._searches)
        stored = await run_off_loop(_keep_stored, list(searches))
        return {"blames": {run_id: _describe_search(searches[run_id]) for run_id in stored}}

    async def stop(self) -> None:
        for search in self._searches.values():
            search.cancel()
        await asyncio.gather(*self._searches.values(), return_exceptions=True)


def _keep_stored(run_ids: list[str]) -> list[str]:
    return [run_id for run_id in run_ids if Record(existing_database(run_id)).has(run_id)]


def _describe_search(search: asyncio.Task[Blame]) -> dict[str, Any]:
    if not search.done():
        return {"is_going_on": True, "report": "Blame is trying the run again from its visits."}
    if search.cancelled():
        return {"is_going_on": False, "report": "Blame was stopped. Start it again to go on from its tries."}
    error = search.exception()
    if error:
        message = without_flags(str(error)) if isinstance(error, CogloomError) else describe(error)
        return {"is_going_on": False, "report": styled("problem", f"Blame could not be done. {message}")}
    return {"is_going_on": False, "report": _describe_result(search.result())}


def _describe_result(blame: Blame) -> Block:
    report: list[Block] = []
    for finding in blame.cases:
        cause = finding["cause"]
        if cause:
            rescued = blocks.compare_link(
                name_rescued_run(cause).capitalize(), find_blamed_run(finding), cause["run_id"]
            )
            report += ["It began at ", link_to_cause(finding), f". {describe_rescue(cause)}. ", rescued]
        else:
            report.append(f"Blame found no cause. {without_flags(finding['reason'])}")
    spent = f" After {count(blame.usage['model_calls'], 'model call')}, it is kept as the eval "
    warnings = [styled("aside", without_flags(warning)) for warning in blame.warnings]
    return [styled("paragraph", *report), styled("aside", spent, blocks.eval_link(blame.eval_id), "."), *warnings]
