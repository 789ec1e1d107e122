"""The routes for health, and for a user's memory."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query

from cogloom.core.items import Item, Kind
from cogloom.hooks.memory import remembers
from cogloom.memory.memory import Memory
from cogloom.server.routes.shared import Calling, Served
from cogloom.server.schemas import Name, Refusal
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.stores import jobs

router = APIRouter(tags=["status"])


@router.get("/health")
def health(service: Served) -> dict[str, Any]:
    """For a load balancer. It needs no key."""
    if service.dispatcher.is_draining:
        raise Refusal(503, "draining", "The server is stopping.")
    with service.jobs.jobs.database.reading() as connection:
        return {
            "healthy": True,
            "runs": jobs.count_open(connection, service.jobs.programs),
            "max_runs": service.jobs.most_runs,
        }


@router.get("/v1/agents")
async def list_agents(service: Served, caller: Calling) -> dict[str, Any]:
    return {"agents": [await agent_health(name, service, caller) for name in service.jobs.programs]}


@router.get("/v1/agents/{name:path}")
async def agent_health(name: str, service: Served, caller: Calling) -> dict[str, Any]:
    """A served graph: whether it takes work, and the health of its services or the number of its workers."""
    program = service.jobs.program(name)
    standing = await asyncio.to_thread(service.jobs.standing_of, program)
    parts = await service.dispatcher.health_of(program.name)
    is_enabled = standing is None or standing.enabled
    is_well = is_enabled and parts.workers != 0 and all(part["healthy"] for part in parts.services)
    summary = {"name": program.name, "description": program.spec.description, "enabled": is_enabled, "healthy": is_well}
    if caller.user:
        return summary
    return {**summary, "services": parts.services, "workers": parts.workers}


@router.get("/v1/memory", tags=["memory"])
def read_memory(
    service: Served,
    caller: Calling,
    query: Annotated[str, Query(max_length=10_000)] = "",
    user: Name | None = None,
    kind: Kind | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 20,
) -> dict[str, Any]:
    """A user's newest items or, with a query, those that match best."""
    memory = _open_memory(service.jobs.programs.values())
    items = _find_items(memory, query, caller.acting_for(user), kind, limit)
    return {"items": [item.model_dump(mode="json") for item in items[:limit]]}


def _find_items(memory: Memory, query: str, user: str | None, kind: Kind | None, limit: int) -> Sequence[Item]:
    if query:
        return memory.search(query, k=limit, user=user, kind=kind)
    return memory.list(user=user, kind=kind)[::-1]


def _open_memory(programs: Iterable[Program]) -> Memory:
    """Opens memory with the embedder of the first graph that remembers."""
    for program in programs:
        if remembers(program):
            return Memory.open(embedder=Roles(None).within(program).embedder)
    return Memory.open(embedder=None)
