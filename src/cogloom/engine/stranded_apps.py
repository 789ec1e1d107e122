"""Compares what a LangGraph app had in hand when its run stopped with the app as it is today.

LangGraph drops a task whose node is gone, and a value whose key is gone, without a word. The run would then complete
with its work left undone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from cogloom.core.approvals import Pending
from cogloom.spec.foreign import Foreign, is_langgraph
from cogloom.spec.program import Program

_KEEP = "until the run has ended."


def find_app_misfits(
    program: Program,
    path: str,
    entries: Sequence[dict[str, Any]],
    open_paths: Sequence[str],
    approved: Sequence[Pending],
) -> Iterator[str]:
    """Yields why the app at the node `path` cannot go on from its checkpoints, which `entries` has.

    `open_paths` names the app's nodes that were at work, and `approved` has the calls that are to be made.
    """
    foreign = program.node_at(path).foreign
    if foreign is None:
        return
    open_nodes = [inner.removeprefix(f"{path}/") for inner in open_paths]
    for namespace, channels in _find_filled_channels(entries).items():
        within = "/".join(part.partition(":")[0] for part in namespace.split("|"))
        graph = _graph_at(foreign, within)
        if graph is not None and (not within or within in open_nodes):
            yield from _find_lost_channels(graph, f"{within}/".lstrip("/"), channels)
    for node in open_nodes:
        graph = _graph_at(foreign, node.rpartition("/")[0])
        if graph is not None and node not in foreign.owners:
            yield f'It is at the app\'s node "{node}", which is gone. Keep that name {_KEEP}'

    known_at_pause = {name for entry in entries for name in entry.get("tools", ())}
    for pending in approved:
        if pending.tool in known_at_pause and pending.tool not in foreign.tools:
            yield f'It waits to call the tool "{pending.tool}", which is gone. Keep that name, or reject the call.'


def _graph_at(foreign: Foreign, path: str) -> Any:
    """Returns the app, or its subgraph at a path. None for a function, whose inner graphs and tasks are not known."""
    if foreign.is_function:
        return None
    if not path:
        return foreign.graph
    if path in foreign.owners and is_langgraph(foreign.runnable_at(path)):
        return foreign.runnable_at(path)
    return None


def _find_filled_channels(entries: Sequence[dict[str, Any]]) -> dict[str, set[str]]:
    """Returns, for each graph's namespace, the channels that hold a value after its last checkpoint and writes."""
    filled: dict[str, set[str]] = defaultdict(set)
    written: dict[str, set[str]] = defaultdict(set)  # Since the last checkpoint.
    for entry in entries:
        match entry:
            case {"method": "put", "arguments": [{"channel_values": dict(values)}, _, dict(changed)]}:
                written.pop(entry["place"]["checkpoint_ns"], None)
                channels = filled[entry["place"]["checkpoint_ns"]]
                channels.difference_update(changed)
                channels.update(name for name, value in values.items() if not _is_empty_join(name, value))
            case {"method": "put_writes", "arguments": [list(writes), *_]}:
                written[entry["place"]["checkpoint_ns"]].update(channel for channel, _ in writes)
    return {namespace: channels | written[namespace] for namespace, channels in filled.items()}


def _is_empty_join(channel: str, stored: Any) -> bool:
    """Tells whether a channel is a join that no branch has reached. It is stored as a set of the nodes that have."""
    match stored:
        case {"value": [_, "set", []]}:
            return channel.startswith("join:")
    return False


def _find_lost_channels(graph: Any, prefix: str, channels: set[str]) -> Iterator[str]:
    for channel in sorted(channels - graph.channels.keys()):
        node = prefix + channel.rpartition(":")[2]
        if channel.startswith("branch:to:"):
            yield f'It is at the app\'s node "{node}", which is gone. Keep that name {_KEEP}'
        elif channel.startswith("join:"):
            yield f'Its branches join at the app\'s node "{node}", by an edge that is gone. Keep that edge {_KEEP}'
        elif not channel.startswith("__"):
            yield f'It holds a value in the app\'s state key "{prefix}{channel}", which is gone. Keep that key {_KEEP}'
