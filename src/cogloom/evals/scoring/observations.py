"""What a case did, read from the record of its runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.run import Run, probe_nodes
from cogloom.evals.playing.conversation import conversation_of
from cogloom.evals.scoring.cases import Case
from cogloom.models.token_counts import was_truncated
from cogloom.spec.foreign import START
from cogloom.spec.program import Program
from cogloom.util.values import as_text, shorten, to_json

TRUNCATED = "By its own count of tokens, the server truncated the prompt."
_MOST_EVIDENCE = 40  # Pieces.
_LONGEST_PIECE = 4000


def case_of(runs: Sequence[Run]) -> Case:
    """Returns the case that one or more runs make without a scenario. It has the last run's id and input."""
    last = runs[-1]
    start = last.events[0]
    assert isinstance(start, kinds.RunStarted)
    error = last.reason if last.status in ("failed", "interrupted", "cancelled") else None
    fields = {"input": start.values.get("input") or start.values, **observed(runs)}
    return Case(id=last.run_id, error=error, **to_json(fields, str))


def observed(runs: Sequence[Run]) -> dict[str, Any]:
    """Returns the fields of a Case that say what its runs did."""
    if not runs:
        return {}
    last = runs[-1]
    events = [event for run in runs for event in run.events]
    probes = probe_nodes(events)
    graph_events = [event for event in events if event.node not in probes]
    errors = {event.call: event.error for event in graph_events if isinstance(event, kinds.ToolFinished)}
    injectors = {getattr(event, "injected_by", None) for event in graph_events}
    conversation = conversation_of(runs)
    if len(conversation) <= 2:  # One message and its answer say no more than the input and the output.
        conversation = []
    return {
        "output": last.answer if last.output is None else last.output,
        "status": last.status,
        "path": [name for run in runs for name in run.path],
        "edges": list(_edges_taken(graph_events)),
        "tool_calls": [
            {"tool": event.tool, "arguments": event.arguments, "error": errors.get(event.call)}
            for event in graph_events
            if isinstance(event, kinds.ToolStarted)
        ],
        "verdicts": [verdict.recommendation for run in runs for verdict in run.verdicts],
        "sources": last.sources,
        "unresolved": last.unresolved,
        "evidence": _evidence([event for event in last.events if event.node not in probes]),
        "probes": [
            event.model_dump(include={"probe", "passed", "value", "error", "run_id", "arms"})
            for event in events
            if isinstance(event, kinds.Probed)
        ],
        "injected": sorted(name for name in injectors if name),
        "truncated": any(was_truncated(event) for event in graph_events if isinstance(event, kinds.ModelCalled)),
        "usage": usage_of(runs),
        "conversation": conversation,
        "run_ids": [run.run_id for run in runs],
    }


def usage_of(runs: Sequence[Run]) -> dict[str, Any]:
    """Returns the runs' usage, summed. An amount that is unknown for one run is unknown for all."""
    usages = [dict(run.usage) for run in runs]
    total: dict[str, Any] = {}
    for key in ("model_calls", "tool_calls", "tokens", "cost", "seconds"):
        amounts = [usage[key] for usage in usages]
        total[key] = None if None in amounts else sum(amounts)
    for key in ("estimated", "cost_estimated"):
        total[key] = any(usage[key] for usage in usages)
    return total


def _edges_taken(events: Sequence[kinds.Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        if isinstance(event, kinds.VisitFinished):
            yield from ((str(event.node), way) for way in event.ways)
        elif isinstance(event, kinds.VisitStarted) and event.foreign and not event.after:
            graph, _, name = str(event.node).rpartition("/")
            yield f"{graph}/{START}", name


def _evidence(events: Sequence[kinds.Event]) -> list[str]:
    """Returns the last of the texts that tools gave and that were recalled."""
    pieces: list[Any] = []
    for event in events:
        if isinstance(event, kinds.ToolFinished) and event.error is None:
            pieces += event.result if isinstance(event.result, list) else [event.result]
        elif isinstance(event, kinds.Recalled):
            pieces += event.lines
    texts = dict.fromkeys(shorten(_text_of_piece(piece), _LONGEST_PIECE) for piece in pieces)
    return list(texts)[-_MOST_EVIDENCE:]


def _text_of_piece(piece: Any) -> str:
    if isinstance(piece, dict) and "text" in piece:
        return as_text(piece["text"])
    return as_text(piece)


def edges_of(program: Program, prefix: str = "") -> list[tuple[str, str, str]]:
    """Returns the edges of a graph and its subgraphs. Each is a node, the way out, and where that leads."""
    edges = []
    for name, node in program.nodes.items():
        if node.spec.probe:
            continue
        spelling = {route.casefold(): route for route in node.routes}
        for keys, target in node.spec.edges:
            way = spelling.get(keys[-1].casefold(), keys[-1]) if keys[0] == "routes" else keys[0]
            edges.append((prefix + name, way, prefix + target))
        inside = f"{prefix}{name}/"
        if isinstance(node.body, Program):
            edges += edges_of(node.body, inside)
        if node.foreign:
            edges += [(inside + source, way, inside + target) for source, way, target in node.foreign.edges]
    return edges
