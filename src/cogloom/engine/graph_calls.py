"""What the record says of the calls of graphs as tools."""

from collections.abc import Sequence
from dataclasses import dataclass

from cogloom.core.events import Event, ToolFinished, ToolStarted
from cogloom.core.replay import conversation_of, is_within, scope_of_graph_call
from cogloom.tools.base import describe_call


@dataclass(frozen=True)
class UnfinishedCall:
    """A call of a sub-agent that has no result, with a line for each action that the sub-agent made."""

    start: ToolStarted
    actions: list[str]

    @property
    def account(self) -> str:
        return f"It did not finish, but has made these calls: {'; '.join(self.actions)}."


def actions_in(events: Sequence[Event]) -> list[str]:
    """Returns a line for each action that was made, or may have been."""
    ends = {event.call: event for event in events if isinstance(event, ToolFinished)}
    starts = {event.call: event for event in events if isinstance(event, ToolStarted) and not event.read_only}
    lines = []
    for call, start in starts.items():
        end = ends.get(call)
        if end is None or end.outcome_unknown:
            lines.append(f"{describe_call(start.tool, start.arguments, 200)}, which may or may not have taken effect")
        elif not end.error:
            lines.append(describe_call(start.tool, start.arguments, 200))
    return lines


def unfinished_calls(events: Sequence[Event]) -> list[UnfinishedCall]:
    """Returns the calls of graphs that have made an action, and have no result."""
    tool_events = [event for event in events if isinstance(event, ToolStarted | ToolFinished)]
    of_sub_agents = [event for event in tool_events if conversation_of(event.scope)]
    if not of_sub_agents:
        return []
    ended = {event.call for event in tool_events if isinstance(event, ToolFinished)}
    unended = [event for event in tool_events if isinstance(event, ToolStarted) and event.call not in ended]
    found = []
    for start in unended:
        scope = scope_of_graph_call(start.scope, start.call)
        actions = actions_in([event for event in of_sub_agents if is_within(event.scope, scope)])
        if actions:
            found.append(UnfinishedCall(start, actions))
    return found
