"""Hands jobs to workers through Temporal. Its history gets only their ids: all else is in the shared database."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import TYPE_CHECKING

from cogloom.stores.connect import shared_address
from cogloom.stores.timed_leases import lease_seconds
from cogloom.util.errors import InputError, Unavailable
from cogloom.util.values import shorten

if TYPE_CHECKING:
    from temporalio.client import Client

WORKFLOW = "cogloom job"
_CALL_SECONDS = 5


def temporal_address() -> str:
    return os.environ.get("COGLOOM_TEMPORAL", "").strip()


class Temporal:
    def __init__(self) -> None:
        if not temporal_address() or not shared_address():
            raise InputError("Workers need both COGLOOM_TEMPORAL and COGLOOM_DATABASE. `cogloom stack` starts the two.")
        try:
            import temporalio  # noqa: F401
        except ImportError:
            raise InputError(
                'COGLOOM_TEMPORAL needs the `temporal` extra: pip install ".[temporal]" in the clone.'
            ) from None
        self._target, _, self._namespace = temporal_address().rpartition("://")[2].partition("/")
        self._client: Client | None = None
        self._connecting = asyncio.Lock()

    async def client(self) -> Client:
        from temporalio.client import Client

        key = os.environ.get("COGLOOM_TEMPORAL_KEY", "").strip() or None
        async with self._connecting:
            try:
                if self._client is None:
                    connecting = Client.connect(self._target, namespace=self._namespace or "default", api_key=key)
                    self._client = await asyncio.wait_for(connecting, _CALL_SECONDS)
            except (RuntimeError, ValueError, TimeoutError) as error:
                raise self._away(error) from error
        return self._client

    def _away(self, error: Exception) -> Unavailable:
        cause = shorten(str(error), 200) or "it did not answer"
        return Unavailable(f"Temporal at {self._target} cannot be used ({cause}). Check it, and COGLOOM_TEMPORAL.")

    async def send(self, queue: str, id: str, ticket: str) -> None:
        """Hands a job to the workers on a queue. Sending it twice is harmless."""
        from temporalio.exceptions import WorkflowAlreadyStartedError
        from temporalio.service import RPCError

        client = await self.client()
        arguments = [id, ticket, lease_seconds()]
        try:
            with suppress(WorkflowAlreadyStartedError):
                starting = client.start_workflow(WORKFLOW, args=arguments, id=f"cogloom {ticket}", task_queue=queue)
                await asyncio.wait_for(starting, _CALL_SECONDS)
        except (RPCError, TimeoutError) as error:
            raise self._away(error) from error

    async def workers_on(self, queue: str) -> int:
        """Counts the workers that have asked a queue for work in the last few minutes."""
        from temporalio.api.taskqueue.v1 import TaskQueue
        from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
        from temporalio.service import RPCError

        client = await self.client()
        request = DescribeTaskQueueRequest(namespace=client.namespace, task_queue=TaskQueue(name=queue))
        try:
            describing = client.workflow_service.describe_task_queue(request)
            description = await asyncio.wait_for(describing, _CALL_SECONDS)
            return len(description.pollers)
        except (RPCError, TimeoutError) as error:
            raise self._away(error) from error


def queue_of(store: str, graph: str) -> str:
    """Returns the name of a graph's queue. Each graph has its own, so that a worker is given only what it has."""
    return f"cogloom {store} {graph}"
