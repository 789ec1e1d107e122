"""What a case did, read from the record of its runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.run import Run, probe_nodes
from cogloom.evals.playing.conversation import conversation_of
from cogloom.models.token_counts import was_truncated
from cogloom.spec.foreign import START
from cogloom.spec.program import Program
from cogloom.util.values import as_text, shorten

TRUNCATED = "By its own count of tokens, the server truncated the prompt."
_EVIDENCE, _PIECE = 40, 4000


def observed(runs: Sequence[Run]) -> dict[str, Any]:
    """The fields of a Case."""
    if not runs:
        return {}
    events, last = [event for run in runs for event in run.events], runs[-1]
    probes = probe_nodes(events)
    own = [event for event in events if event.node not in probes]
    errors = {event.call: event.error for event in own if isinstance(event, kinds.ToolFinished)}
    return {
        "output": last.answer if last.output is None else last.output,
        "status": last.status,
        "path": [name for run in runs for name in run.path],
        "edges": list(_edges_taken(own)),
        "tool_calls": [
            {"tool": event.tool, "arguments": event.arguments, "error": errors.get(event.call)}
            for event in own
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
        "injected": sorted({name for event in own if (name := getattr(event, "injected_by", None))}),
        "truncated": any(was_truncated(event) for event in own if isinstance(event, kinds.ModelCalled)),
        "usage": usage_of(runs),
        "conversation": said if len(said := conversation_of(runs)) > 2 else [],
        "run_ids": [run.run_id for run in runs],
    }


def usage_of(runs: Sequence[Run]) -> dict[str, Any]:
    usages = [dict(run.usage) for run in runs]
    return {
        key: None if any(usage[key] is None for usage in usages) else sum(usage[key] for usage in usages)
        for key in ("model_calls", "tool_calls", "tokens", "cost", "seconds")
    } | {key: any(usage[key] for usage in usages) for key in ("estimated", "cost_estimated")}


def _edges_taken(events: Sequence[kinds.Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        if isinstance(event, kinds.VisitFinished):
            yield from ((str(event.node), way) for way in event.ways)
        elif isinstance(event, kinds.VisitStarted) and event.foreign and not event.after:
            graph, _, name = str(event.node).rpartition("/")
            yield f"{graph}/{START}", name


def _evidence(events: Sequence[kinds.Event]) -> list[str]:
    """What tools gave and what was recalled."""
    found: list[Any] = []
    for event in events:
        if isinstance(event, kinds.ToolFinished) and event.error is None:
            found += event.result if isinstance(event.result, list) else [event.result]
        elif isinstance(event, kinds.Recalled):
            found += event.lines
    texts = (as_text(each["text"] if isinstance(each, dict) and "text" in each else each) for each in found)
    return list(dict.fromkeys(shorten(text, _PIECE) for text in texts))[-_EVIDENCE:]


def edges_of(program: Program, prefix: str = "") -> list[tuple[str, str, str]]:
    """Each a node, the way out, and where it leads."""
    found = []
    for name, node in ((name, node) for name, node in program.nodes.items() if not node.spec.probe):
        spelling = {route.casefold(): route for route in node.routes}
        for keys, target in node.spec.edges:
            way = spelling.get(keys[-1].casefold(), keys[-1]) if keys[0] == "routes" else keys[0]
            found.append((prefix + name, way, prefix + target))
        found += edges_of(node.body, f"{prefix}{name}/") if isinstance(node.body, Program) else []
        inside = f"{prefix}{name}/"
        found += [(inside + at, way, inside + to) for at, way, to in node.foreign.edges] if node.foreign else []
    return found
