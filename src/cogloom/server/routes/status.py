"""The routes for health, and for a user's memory."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query

from cogloom.core.items import Kind
from cogloom.hooks.memory import remembers
from cogloom.memory.memory import Memory
from cogloom.server.routes.shared import Calling, Served
from cogloom.server.schemas import Name, Refusal
from cogloom.spec.model_roles import Roles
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
    parts, is_enabled = await service.dispatcher.health_of(program.name), standing.enabled if standing else True
    is_well = is_enabled and parts["workers"] != 0 and all(each["healthy"] for each in parts["services"])
    known = {"name": program.name, "description": program.spec.description, "enabled": is_enabled, "healthy": is_well}
    return known if caller.user else known | parts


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
    program = next((each for each in service.jobs.programs.values() if remembers(each)), None)
    memory, whose = Memory.open(embedder=program and Roles(None).within(program).embedder), caller.acting_for(user)
    found = memory.search(query, k=limit, user=whose, kind=kind) if query else memory.list(user=whose, kind=kind)[::-1]
    return {"items": [item.model_dump(mode="json") for item in found[:limit]]}
