"""What a case did, read from the record of its runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.inline_files import separate_attachments
from cogloom.core.run import Run, probe_nodes
from cogloom.evals.playing.conversation import Entry, conversation_of
from cogloom.evals.scoring.cases import Case
from cogloom.models.token_counts import was_truncated
from cogloom.spec.foreign import START
from cogloom.spec.program import Program
from cogloom.util.values import as_text, shorten, to_json

TRUNCATED = "By its own count of tokens, the server truncated the prompt."
_MOST_EVIDENCE = 40  # Texts.
_LONGEST_EVIDENCE = 4000  # Characters in one text.


def case_of(runs: Sequence[Run], history: Sequence[Any] = ()) -> Case:
    """Returns an unscored case whose turns are the given runs. It has the last run's id and input.

    `history` has the messages of their thread from before the first run.
    """
    last = runs[-1]
    error = None
    if last.status in ("failed", "interrupted", "cancelled"):
        error = last.reason
    elif last.status == "running":
        error = "The run is still going on."
    earlier_messages = [*history, *start_of(runs[0]).earlier]
    fields = {"input": input_of(last), **observe_runs(runs, earlier_messages)}
    return Case(id=last.run_id, error=error, **to_json(fields, str))


def start_of(run: Run) -> kinds.RunStarted:
    """Returns a run's first event."""
    start = run.events[0]
    assert isinstance(start, kinds.RunStarted)
    return start


def input_of(run: Run) -> Any:
    """Returns what a run was asked: its `input`, or else all the values that it was started with."""
    values = start_of(run).values
    asked = values.get("input") or values or "(no input)"
    return asked if isinstance(asked, dict | list) else str(asked)


def observe_runs(runs: Sequence[Run], earlier_messages: Sequence[Any] = ()) -> dict[str, Any]:
    """Returns the fields of a Case that say what its runs did. There is one run for each of the user's messages.

    The output and what supports it are the last run's. The other fields cover all the runs. What a probe's own node did
    is left out of the edges, calls and evidence, since a probe is no part of the graph that is being scored.
    """
    if not runs:
        return {}
    last = runs[-1]
    events = [event for run in runs for event in run.events]
    probes = probe_nodes(events)
    graph_events = [event for event in events if event.node not in probes]
    last_graph_events = [event for event in last.events if event.node not in probes]
    model_calls = [event for event in graph_events if isinstance(event, kinds.ModelCalled)]
    return {
        "output": last.answer if last.output is None else last.output,
        "status": last.status,
        "path": [name for run in runs for name in run.path],
        "edges": list(_edges_taken(graph_events)),
        "tool_calls": _list_tool_calls(graph_events),
        "verdicts": [verdict.recommendation for run in runs for verdict in run.verdicts],
        "sources": last.sources,
        "unresolved": last.unresolved,
        "evidence": _list_evidence(last_graph_events),
        "probes": _list_probe_firings(events),
        "injected": _list_injecting_probes(graph_events),
        "truncated": any(map(was_truncated, model_calls)),
        "usage": usage_of(runs),
        "conversation": _conversation_worth_keeping(runs, earlier_messages),
        "run_ids": [run.run_id for run in runs],
        "models": sorted({call.model for call in model_calls}),
        "graph_version": last.graph_version,
    }


def _list_tool_calls(events: Sequence[kinds.Event]) -> list[dict[str, Any]]:
    """Returns each tool call that was started, with its error if it ended in one."""
    errors_by_call = {event.call: event.error for event in events if isinstance(event, kinds.ToolFinished)}
    starts = [event for event in events if isinstance(event, kinds.ToolStarted)]
    return [
        {"tool": start.tool, "arguments": start.arguments, "error": errors_by_call.get(start.call)} for start in starts
    ]


def _list_probe_firings(events: Sequence[kinds.Event]) -> list[dict[str, Any]]:
    """Returns what a probe saw and decided, for each time that one fired."""
    firings = [event for event in events if isinstance(event, kinds.Probed)]
    return [firing.model_dump(include={"probe", "passed", "value", "error", "run_id", "arms"}) for firing in firings]


def _list_injecting_probes(events: Sequence[kinds.Event]) -> list[str]:
    """Returns the names of the probes that stood in for a tool or chose a route."""
    names = {getattr(event, "injected_by", None) for event in events}
    return sorted(name for name in names if name)


def _conversation_worth_keeping(runs: Sequence[Run], earlier_messages: Sequence[Any]) -> list[Entry]:
    """Returns the conversation, unless it is only one message and its answer. A case has those as input and output."""
    conversation = conversation_of(runs, earlier_messages)
    return conversation if len(conversation) > 2 else []


def usage_of(runs: Sequence[Run]) -> dict[str, Any]:
    """Returns the runs' usage, summed. An amount that is unknown for one run is unknown for all."""
    usages = [dict(run.usage) for run in runs]
    total: dict[str, Any] = {}
    for key in ("model_calls", "tool_calls", "tokens", "cost", "seconds"):
        amounts = [usage[key] for usage in usages]
        total[key] = None if None in amounts else sum(amounts)
    for key in ("estimated", "cost_estimated"):  # A sum is an estimate if any of its parts is.
        total[key] = any(usage[key] for usage in usages)
    return total


def _edges_taken(events: Sequence[kinds.Event]) -> Iterator[tuple[str, str]]:
    """Yields each edge that was followed, as a node and the way by which the run left it."""
    for event in events:
        if isinstance(event, kinds.VisitFinished):
            for way in event.ways:
                yield str(event.node), way
        elif isinstance(event, kinds.VisitStarted) and event.foreign and not event.after:
            # The first node of a LangGraph app follows no visit. It was reached by an edge from the app's START.
            app, _, first_node = str(event.node).rpartition("/")
            yield f"{app}/{START}", first_node


def _list_evidence(events: Sequence[kinds.Event]) -> list[str]:
    """Returns the texts that tools returned or memory recalled, each once. They are cut to fit a judge's prompt."""
    pieces: list[Any] = []
    for event in events:
        if isinstance(event, kinds.ToolFinished) and event.error is None:
            if isinstance(event.result, list):  # Such as a search's passages, each of which is a piece.
                pieces += event.result
            else:
                pieces.append(event.result)
        elif isinstance(event, kinds.Recalled):
            pieces += event.lines
    texts = [shorten(_text_of_piece(separate_attachments(piece).value), _LONGEST_EVIDENCE) for piece in pieces]
    distinct_texts = list(dict.fromkeys(texts))
    return distinct_texts[-_MOST_EVIDENCE:]


def _text_of_piece(piece: Any) -> str:
    """Returns a piece of evidence as text. Of a passage that a search found, that is its `text` alone."""
    if isinstance(piece, dict) and "text" in piece:
        return as_text(piece["text"])
    return as_text(piece)


def edges_of(program: Program, prefix: str = "") -> list[tuple[str, str, str]]:
    """Returns the edges of a graph and its subgraphs, against which an eval measures its coverage.

    Each is a node, a way out of it, and the node that this leads to. `prefix` is the path to a subgraph, as "outer/".
    """
    edges = []
    for name, node in program.nodes.items():
        if node.spec.probe:
            continue
        for keys, target in node.spec.edges:
            edges.append((prefix + name, _name_way_out(keys, node.routes), prefix + target))
        inside = f"{prefix}{name}/"
        if isinstance(node.body, Program):  # A subgraph.
            edges += edges_of(node.body, inside)
        if node.foreign:  # A LangGraph app.
            edges += [(inside + source, way, inside + target) for source, way, target in node.foreign.edges]
    return edges


def app_nodes_of(program: Program, prefix: str = "") -> list[str]:
    """Returns the paths of the nodes of each LangGraph app in a graph and its subgraphs."""
    paths = []
    for name, node in program.nodes.items():
        inside = f"{prefix}{name}/"
        if isinstance(node.body, Program):
            paths += app_nodes_of(node.body, inside)
        if node.foreign:
            paths += [inside + path for path in node.foreign.owners]
    return paths


def _name_way_out(keys: Sequence[str], routes: Iterable[str]) -> str:
    """Returns an edge's name as the record has it, given the edge's keys in the graph file.

    ("next",) is named "next". ("routes", "Yes") is named by its route, capitalised as in the node's `routes`.
    """
    if keys[0] != "routes":
        return keys[0]
    written = keys[-1]
    spellings = {route.casefold(): route for route in routes}
    return spellings.get(written.casefold(), written)
