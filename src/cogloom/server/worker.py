"""A worker. One activity carries a job until its run ends or waits, so a waiting run holds no worker."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from cogloom.engine.options import Options
from cogloom.server.executor import JobExecutor
from cogloom.server.process import allow_many_files, stop_signal
from cogloom.spec.program import Program
from cogloom.stores.connect import open_database
from cogloom.stores.temporal import WORKFLOW, Temporal, queue_of
from cogloom.stores.timed_leases import lease_seconds
from cogloom.util.concurrency import on_shared_loop
from cogloom.util.errors import StoreError

_ACTIVITY = "carry out"
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=5))


@workflow.defn(name=WORKFLOW)
class _JobWorkflow:
    @workflow.run
    async def run(self, id: str, ticket: str, silence: float) -> None:
        # A run has limits of its own. Here only a worker's silence counts.
        limits = {"start_to_close_timeout": timedelta(days=365), "heartbeat_timeout": timedelta(seconds=silence)}
        await workflow.execute_activity(_ACTIVITY, args=[id, ticket], retry_policy=_RETRIES, **limits)  # type: ignore[call-overload]


async def work(
    programs: Mapping[str, Program], options: Options, slots: int, drain: float, on_ready: Callable[[], None]
) -> None:
    """Takes jobs from Temporal until the process is told to stop.

    Heartbeats come from this loop, which no run can hold up.
    """
    allow_many_files()
    client = await Temporal().client()
    database = open_database()
    executor = JobExecutor(database, programs, options)
    await on_shared_loop(executor.open())

    @activity.defn(name=_ACTIVITY)
    async def carry_out(id: str, ticket: str) -> None:
        # It goes on if this activity is cancelled, as when Temporal is away. The lease decides whose the job is.
        working = asyncio.ensure_future(on_shared_loop(executor.carry_out(id, ticket)))
        try:
            while True:
                done, _ = await asyncio.wait([working], timeout=lease_seconds() / 4)
                if done:
                    break
                activity.heartbeat()
            trouble = None if working.result() else "Another process has it."
        except StoreError as error:
            trouble = str(error)
        if trouble:
            raise ApplicationError(trouble, category=ApplicationErrorCategory.BENIGN)

    workers = [
        Worker(
            client,
            task_queue=queue_of(database.identity, name),
            workflows=[_JobWorkflow],
            activities=[carry_out],
            workflow_runner=UnsandboxedWorkflowRunner(),
            max_cached_workflows=0,  # Or else a dead worker's workflows would wait for it in vain.
            max_concurrent_activities=slots,
            graceful_shutdown_timeout=timedelta(seconds=drain),
        )
        for name in programs
    ]
    stopping = asyncio.create_task(stop_signal().wait())
    running = [asyncio.create_task(worker.run()) for worker in workers]
    on_ready()
    try:
        await asyncio.wait([stopping, *running], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*(worker.shutdown() for worker in workers), *running)
    finally:
        await executor.closed(1)
