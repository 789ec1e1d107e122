"""A run's outcome, worked out from its events alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field, PlainSerializer

from cogloom.core.approvals import Pending
from cogloom.core.events import (
    Event,
    ForkOf,
    InnerCall,
    ModelCalled,
    RunFinished,
    RunResumed,
    RunStarted,
    Status,
    StepFinished,
    ToolStarted,
    VisitFinished,
    VisitStarted,
)
from cogloom.core.messages import sum_known
from cogloom.core.replay import ReplayIndex
from cogloom.core.scores import Score
from cogloom.core.verdict import Verdict
from cogloom.core.workspace import Finding
from cogloom.util.frozen import Frozen


def starting_values(events: Sequence[Event]) -> dict[str, Any]:
    """Returns the values that a run began with. Those of a fork are as it changed them."""
    start = events[0]
    assert isinstance(start, RunStarted)
    given = dict(start.values)
    for event in events:
        if start.fork_of and isinstance(event, RunResumed) and not event.scope:
            given |= {key: value for key, value in event.update.items() if key == "input" or key in given}
    given.pop("compacted", None)
    return given


class Usage(Frozen):
    model_calls: int
    tool_calls: int
    tokens: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int | None  # None if no server said.
    cache_written_tokens: int | None = None
    estimated: bool  # Some server gave no counts.
    cost: float | None  # None if some model has no price.
    cost_estimated: bool = False  # Some price is from a published list.
    seconds: float


class Run(Frozen):
    run_id: str
    graph: str
    graph_version: str | None = None
    tags: dict[str, str] = {}
    user: str
    thread: str | None
    status: Status = "running"
    answer: str | None = None
    sources: list[str] = []
    output: Any = None
    confidence: float | None = None
    unresolved: list[str] = []
    reason: str | None = None
    path: list[str]
    verdicts: list[Verdict]
    findings: list[Finding]
    pending: list[Pending] = []
    fork_of: ForkOf | None = None
    usage: Usage
    scores: dict[str, Annotated[Score, PlainSerializer(Score.as_json)]] = {}  # As of when it was read from the store.
    events: list[Event] = Field(exclude=True, repr=False)

    @classmethod
    def of(cls, events: Sequence[Event]) -> Run:
        start = events[0]
        last = events[-1]
        assert isinstance(start, RunStarted)
        ending: dict[str, Any] = {}
        if isinstance(last, RunFinished):
            ending = {name: value for name, value in last if name in cls.model_fields}
            seconds = last.seconds
        else:
            seconds = ReplayIndex(events).seconds
        visits = [e for e in events if isinstance(e, VisitStarted) and "/" not in e.scope and not e.probe]
        return cls.model_construct(
            run_id=start.run_id,
            graph=start.graph,
            graph_version=start.graph_version,
            tags=start.tags,
            user=start.user,
            thread=start.thread,
            fork_of=start.fork_of,
            path=[str(visit.node) for visit in sorted(visits, key=lambda visit: int(visit.scope))],
            verdicts=verdicts_in(events),
            findings=findings_in(events),
            usage=usage_of(events, seconds),
            events=list(events),
            **ending,
        )


def verdicts_in(events: Sequence[Event]) -> list[Verdict]:
    updates = (event.update for event in events if isinstance(event, VisitFinished))
    return [Verdict.model_validate(update["verdict"]) for update in updates if "verdict" in update]


def findings_in(events: Sequence[Event]) -> list[Finding]:
    """Returns all findings so far, with those of steps that ended in a visit that did not."""
    found: list[tuple[str, Finding]] = []  # Each with the scope of the graph that found it.
    unfinished: dict[str, list[Finding]] = {}  # By visit.
    for event in events:
        outer = event.scope.rpartition("/")[0]
        if isinstance(event, StepFinished):
            unfinished.setdefault(outer, []).append(event.finding)
        if not isinstance(event, VisitFinished):
            continue
        if "findings" in event.update:
            unfinished.pop(event.scope, None)
            found += [(outer, Finding.model_validate(finding)) for finding in event.update["findings"]]
        unsupported = event.update.get("verdict", {}).get("unsupported")
        if unsupported:
            for at, (graph, finding) in enumerate(found):
                if graph == outer and finding.step in unsupported:
                    found[at] = graph, finding.as_unsupported()
    return [finding for _, finding in found] + [finding for group in unfinished.values() for finding in group]


def probe_nodes(events: Sequence[Event]) -> set[str | None]:
    return {event.node for event in events if isinstance(event, VisitStarted) and event.probe}


def usage_of(events: Sequence[Event], seconds: float) -> Usage:
    probes = probe_nodes(events)
    events = [event for event in events if event.node not in probes]
    calls = [event for event in events if isinstance(event, ModelCalled | InnerCall)]
    counts = [call.tokens for call in calls if call.tokens]
    costs = [call.cost for call in calls if call.tokens]
    read = sum(count.input for count in counts)
    written = sum(count.output for count in counts)
    return Usage(
        model_calls=len(calls),
        tool_calls=sum(isinstance(event, ToolStarted) for event in events),
        tokens=read + written,
        input_tokens=read,
        output_tokens=written,
        cached_tokens=sum_known(count.cached for count in counts),
        cache_written_tokens=sum_known(count.cache_written for count in counts),
        estimated=any(count.estimated for count in counts),
        cost=None if None in costs else round(sum(cost or 0 for cost in costs), 9),
        cost_estimated=None not in costs and any(call.cost_estimated for call in calls),
        seconds=round(seconds, 3),
    )
