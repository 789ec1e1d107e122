"""Runs a graph that is called as a tool: inside the calling run, with a conversation of its own."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cogloom.core.events import Event, ToolFinished, ToolStarted
from cogloom.core.replay import is_within, place_of_graph_call
from cogloom.core.run import verdicts_in
from cogloom.core.state import Values
from cogloom.core.verdict import escalation_in
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.hook import StandingHook
from cogloom.engine.visit import is_own_limit, walk_subgraph
from cogloom.spec.graph_tool import GraphTool
from cogloom.spec.program import BoundNode
from cogloom.spec.schema import END, NodeSpec
from cogloom.tools.base import describe_call
from cogloom.util.errors import LimitReached, SetupError, StoreError, ToolError


async def run_sub_agent(caller: Visit, tool: GraphTool, call: str, given: Values) -> dict[str, Any]:
    """Returns the graph's report. Raises ToolError if it fails before any action.

    A failure after an action fails the calling node, since a second call would begin afresh and act again.
    """
    graph = tool.graph.latest
    node = BoundNode(NodeSpec(use=graph.name, next=END, on_limit="fail"), graph, {}, 0, [], [], {}, None)
    visit = caller.part(place_of_graph_call(call))
    visit = replace(visit, inner=f"{caller.inner}/{tool.info.name}", stand_in=node, calls_a_graph=True)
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
        elif _actions_in(_events_of(visit)):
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
        "actions": _actions_in(events),
        "wrong_actions": [text for verdict in verdicts_in(events) for text in verdict.wrong_actions],
        "unresolved": list(dict.fromkeys(filter(None, doubts))),
    }
    return {"answer": values.get(child.program.output)} | {key: value for key, value in details.items() if value}


def _actions_in(events: Sequence[Event]) -> list[str]:
    """Returns a line for each action that was made, or may have been."""
    ends = {event.call: event for event in events if isinstance(event, ToolFinished)}
    starts = {event.call: event for event in events if isinstance(event, ToolStarted) and not event.read_only}
    lines = []
    for call, start in starts.items():
        end = ends.get(call)
        if end is None or end.outcome_unknown:
            lines.append(f"{describe_call(start.tool, start.arguments, 200)} may or may not have taken effect")
        elif not end.error:
            lines.append(describe_call(start.tool, start.arguments, 200))
    return lines


class SubAgentHook(StandingHook):
    provides = {"sub_agent": lambda visit: partial(run_sub_agent, visit)}
