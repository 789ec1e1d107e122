"""Runs a graph that is called as a tool: inside the calling run, with a conversation of its own."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cogloom.core.calls import Ask
from cogloom.core.events import Event, ItemFinished, ToolStarted, VisitFinished
from cogloom.core.replay import is_within, scope_of_graph_call
from cogloom.core.run import verdicts_in
from cogloom.core.state import Values
from cogloom.core.verdict import escalation_in
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.graph_calls import actions_in, unfinished_calls
from cogloom.engine.hook import StandingHook
from cogloom.engine.visit import is_own_limit, walk_subgraph
from cogloom.spec.graph_tool import GraphTool
from cogloom.spec.program import BoundNode
from cogloom.spec.schema import END, NodeSpec
from cogloom.tools.base import ToolRequest
from cogloom.util.errors import LimitReached, SetupError, StoreError, ToolError


async def run_sub_agent(caller: Visit, tool: GraphTool, call: str, given: Values) -> dict[str, Any]:
    """Returns the graph's report. Raises ToolError if it fails before any action.

    A failure after an action fails the calling node, since a second call would begin afresh and act again.
    """
    graph = tool.graph.latest
    node = BoundNode(NodeSpec(use=graph.name, next=END, on_limit="fail"), graph, {}, None, [], [], {}, None)
    scope = scope_of_graph_call(caller.scope, call)
    visit = replace(caller, scope=scope, inner=f"{caller.inner}/{tool.info.name}", stand_in=node, calls_a_graph=True)
    session = visit.frame.session
    child = Frame(session, graph, session.secrets.scrub(given), visit)
    timer = asyncio.timeout(tool.spec.timeout if "timeout" in tool.spec.model_fields_set else None)
    stopped = None
    try:
        async with timer:
            await walk_subgraph(child)
    except LimitReached as limit:
        if not is_own_limit(limit, child):
            raise
        stopped = f"It did not finish, because it reached its own limit on {limit.name}."
    except (StoreError, SetupError):
        raise
    except Exception as error:
        if timer.expired():
            stopped = f"It did not finish within {tool.spec.timeout:g} s."
        elif actions_in(_events_of(visit)):
            raise
        else:
            raise ToolError(str(error)) from None
    return _report_of(child, _events_of(visit), stopped)


def _events_of(visit: Visit) -> list[Event]:
    return [event for event in visit.frame.session.events if is_within(event.scope, visit.scope)]


def _report_of(child: Frame, events: Sequence[Event], stopped: str | None) -> dict[str, Any]:
    values = child.values
    doubts = [stopped, escalation_in(values), *values["unresolved"]]
    details = {
        "sources": values["sources"],
        "actions": actions_in(events),
        "wrong_actions": [text for verdict in verdicts_in(events) for text in verdict.wrong_actions],
        "unresolved": list(dict.fromkeys(filter(None, doubts))),
    }
    return {"answer": values.get(child.program.output)} | {key: value for key, value in details.items() if value}


class SubAgentHook(StandingHook):
    provides = {"sub_agent": lambda visit: partial(run_sub_agent, visit)}

    async def object_to(self, visit: Visit, request: ToolRequest) -> Ask | None:
        """Asks before a graph begins afresh, if its last call acted and was left behind by `on_error`."""
        if not request.tool.graph:
            return None
        events = self.session.events
        calls = [event for event in events if isinstance(event, ToolStarted) and event.tool == request.name]
        failures = [event for event in events if isinstance(event, VisitFinished | ItemFinished) and event.error]
        for earlier in unfinished_calls(events):
            is_left = any(is_within(earlier.start.scope, failure.scope) for failure in failures)
            if is_left and earlier.start in calls[-1:]:
                return Ask(
                    f"An earlier call of {request.name} failed. {earlier.account} Run {request}?", "unknown_outcome"
                )
        return None
