"""Starts the agent of a graph that has a character or plugins, and tells its handlers what happens in its runs."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cogloom.core.action import current_user
from cogloom.core.events import Assessed, Event, ModelCalled, Recalled, ToolFinished, ToolStarted
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.hook import StandingHook
from cogloom.engine.resources import RunResources
from cogloom.hooks.memory import folder_of, store_for
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.util.concurrency import set_during
from cogloom.util.errors import InputError
from cogloom.util.secrets import secrets_in

if TYPE_CHECKING:
    from cogloom.agents.lifecycle import Lifecycle
    from cogloom.agents.state import AgentConfig


def config_of(program: Program, roles: Roles, folder: Path) -> AgentConfig:
    from cogloom.agents.state import AgentConfig

    name = program.character.name if program.character else program.name
    masked = [*program.secrets, *secrets_in(os.environ.get("OPENAI_API_KEY", ""), "api_key")]
    secrets = program.reading.secrets if program.reading else {}
    return AgentConfig(name, program.character, program.plugins, store_for(roles, folder), secrets, masked)


def running(resources: RunResources, program: Program) -> Lifecycle | None:
    """Returns the program's agent, or None if it has not been started.

    That is a server's, that of the Agent which the graph belongs to, or one that lasts as long as the resources.
    """
    if resources.parent:
        of_server = running(resources.parent, program)
        if of_server:
            return of_server
    if program.runtime:
        return program.runtime._lifecycle
    return resources.opened_by_hooks.get(program.whole or program)


async def _ensure_started(resources: RunResources, program: Program, roles: Roles, folder: Path) -> Lifecycle:
    from cogloom.agents.runtime import Runtime

    lifecycle = running(resources, program)
    if lifecycle:
        return lifecycle
    program = program.whole or program
    config = config_of(program, roles, folder)
    lifecycle = Runtime(config)._lifecycle
    lifecycle.state.admit()
    resources.opened_by_hooks[program] = lifecycle
    try:
        await lifecycle.configure(config)
    except BaseException:
        await resources.opened_by_hooks.pop(program).close()
        raise
    return lifecycle


async def start_agents(resources: RunResources, program: Program, roles: Roles, folder: Path) -> None:
    """Starts the agents of a graph and of its subgraphs.

    Their tasks run even if no message is routed to them. One that cannot start says so when one is.
    """
    for graph, graph_roles in roles.walk(program):
        with suppress(InputError):
            if graph.is_agent:
                await _ensure_started(resources, graph, graph_roles, folder)


def _agent_of(frame: Frame) -> Lifecycle | None:
    """Returns the agent that a graph belongs to. A subgraph with no character or plugins is part of its parent's."""
    agent = running(frame.session.resources, frame.program)
    if agent is None and frame.parent:
        return _agent_of(frame.parent)
    return agent


def _provide_agent(visit: Visit) -> Any:
    lifecycle = _agent_of(visit.frame)
    return lifecycle.state.agent if lifecycle else None


class AgentHook(StandingHook):
    provides = {"agent": _provide_agent}

    def applies(self) -> bool:
        return any(graph.is_agent for graph in self.session.program.walk())

    @asynccontextmanager
    async def around_graph(self, program: Program, roles: Roles) -> AsyncIterator[None]:
        """Counts the run as work of the graph's agent. Raises InputError if that agent takes no work now."""
        session = self.session
        if not program.is_agent:
            yield
            return
        # The agent may have been updated, and have new secrets.
        session.secrets.add([secret for graph in program.walk() for secret in graph.secrets])
        agent = await _ensure_started(session.resources, program, roles, folder_of(session))
        async with agent.working():
            yield

    @property
    def _is_a_rehearsal(self) -> bool:
        """True for a run that only tries something out. Handlers may act, so they are not told of it."""
        return self.session.start.fork_of is not None or self.session.start.holds_actions

    async def before_run(self) -> None:
        await start_agents(self.session.resources, self.session.program, self.session.roles, folder_of(self.session))

    def on_event(self, visit: Visit, event: Event) -> Event:
        agent = _agent_of(visit.frame)
        if agent is None or self._is_a_rehearsal:
            return event
        run = self.session.start.model_dump(include={"run_id", "user", "thread"})
        match event:
            case ModelCalled():
                agent.events.tell(
                    "ai:model_response", **run, model=event.model, seconds=event.seconds, error=event.error
                )
            case ToolFinished():
                outcome = {"success": event.error is None, "seconds": event.seconds}
                agent.events.tell("agent:action_completed", **run, action=event.tool, action_id=event.call, **outcome)
            case Assessed():
                agent.events.tell(
                    "agent:assessed", **run, assessor=event.assessor, result=event.result, error=event.error
                )
            case Recalled():
                for provider, error in event.errors.items():
                    agent.state.record_failure(f"provider {provider}", self.session.secrets.scrub(error))
        return event

    async def after_graph(self, frame: Frame, status: str) -> None:
        agent = _agent_of(frame)
        if agent is None or not frame.program.is_agent or self.session.options.is_catching_up or self._is_a_rehearsal:
            return
        start = self.session.start
        events = [event for event in self.session.events if event.scope.startswith(frame.scope)]
        began = events[0].time if events else start.time
        with set_during(current_user, start.user):
            agent.events.tell(
                "message_processed",
                **start.model_dump(include={"run_id", "user", "thread"}),
                status=status,
                input=frame.values["input"],
                answer=frame.values.get("answer"),
                action_count=sum(isinstance(event, ToolStarted) for event in events),
                seconds=round(time.time() - began, 3),
            )
        await agent.events.wait_for_handlers(start.run_id)
