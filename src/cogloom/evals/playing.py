"""Plays a scenario's turns to a Cogloom graph, and reads what happened from the record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.chat import text_of
from cogloom.core.decisions import Pending, Said
from cogloom.core.errors import CogloomError, InputError
from cogloom.core.run import Run, probe_nodes
from cogloom.core.values import as_text, shorten
from cogloom.evals.scenarios import Turn
from cogloom.graphs.frame import Frame
from cogloom.graphs.program import Program
from cogloom.graphs.resuming import resume
from cogloom.graphs.running import begin, carry_on, catch_up
from cogloom.graphs.session import Options
from cogloom.models.counting import likely_prompt

TRUNCATED = "By its own count of tokens, the server truncated the prompt."
_EVIDENCE, _PIECE, _FEW = 40, 4000, 256


def as_state(given: Any, program: Program) -> Any:
    """A list is a conversation, and an object that has none of the graph's keys is JSON for it to read."""
    if isinstance(given, list) and given and all(isinstance(each, dict) and "role" in each for each in given):
        is_asked = given[-1]["role"] == "user"
        return {"messages": given[:-1], "input": text_of(given[-1].get("content"))} if is_asked else {"messages": given}
    return given if isinstance(given, dict) and given.keys() & program.keys else as_text(given)


async def play(program: Program, script: Sequence[Turn], options: Options, runs: list[Run]) -> None:
    """Adds each run to `runs`. With no answer scripted, a question is given up on and an approval stays waiting."""
    turns = list(script)
    while turns:
        if not (turn := turns.pop(0)).input:
            continue  # A decision that the run never asked for. The path shows that.
        if turn.new_thread and runs:
            await catch_up(program, options)
            options = replace(options, thread=f"{options.thread}+")
        options = replace(options, turn=len(runs) + 1)
        await _carry_on(await begin(program, as_state(turn.input, program), options), runs)
        while runs[-1].status == "waiting" and (said := _decision(turns, runs[-1].pending)):
            opened = await resume(runs[-1].run_id, program, said, {}, replace(options, user=None))
            assert isinstance(opened, Frame)
            runs.pop()
            await _carry_on(opened, runs)
        if runs[-1].status == "failed":
            raise (InputError if getattr(runs[-1].events[-1], "bad_input", False) else CogloomError)(
                str(runs[-1].reason)
            )


async def _carry_on(frame: Frame, runs: list[Run]) -> None:
    try:
        await carry_on(frame)
    finally:  # A run that is cut off still shows where it got to, and what it spent.
        runs.append(Run.of(frame.session.events))


def _decision(turns: list[Turn], waiting: list[Pending]) -> Said | None:
    questions = [each.id for each in waiting if each.kind == "question"]
    turn = turns[0] if turns else Turn(give_up=True)
    calls = [each.id for each in waiting if each.kind != "question" and turn.approve in (True, False, each.tool)]
    if questions and turn.answer:
        said = Said(answer={questions[0]: turn.answer})
    elif calls and turn.approve:
        said = Said(approve=calls[:1])
    elif calls and turn.reject:
        said = Said(reject={calls[0]: turn.reject if isinstance(turn.reject, str) else ""})
    elif calls and turn.edit:
        said = Said(edit={calls[0]: turn.edit})
    else:
        del turns[: bool(questions and turn.give_up)]
        return Said(give_up=True) if questions else None
    del turns[0]
    return said


def observed(runs: Sequence[Run]) -> dict[str, Any]:
    """The fields of a Case."""
    if not runs:
        return {}
    events, last = [event for run in runs for event in run.events], runs[-1]
    probes = probe_nodes(events)
    own = [event for event in events if event.node not in probes]
    errors = {event.call: event.error for event in own if isinstance(event, kinds.ToolFinished)}
    usages = [run.usage.model_dump() for run in runs]
    return {
        "output": last.answer if last.output is None else last.output,
        "status": last.status,
        "path": [name for run in runs for name in run.path],
        "edges": [
            (str(event.node), event.route or ("on_error" if event.error else "next"))
            for event in own
            if isinstance(event, kinds.VisitFinished)
        ],
        "tool_calls": [
            {"tool": event.tool, "arguments": event.arguments, "error": errors.get(event.call)}
            for event in own
            if isinstance(event, kinds.ToolStarted)
        ],
        "verdicts": [verdict.recommendation for run in runs for verdict in run.verdicts],
        "sources": last.sources,
        "evidence": _evidence([event for event in last.events if event.node not in probes]),
        "probes": [
            event.model_dump(include={"probe", "passed", "value", "error", "run_id", "arms"})
            for event in events
            if isinstance(event, kinds.Probed)
        ],
        "injected": sorted({name for event in own if (name := getattr(event, "injected_by", None))}),
        "truncated": any(was_truncated(event) for event in own if isinstance(event, kinds.ModelCalled)),
        "usage": {
            key: None if any(usage[key] is None for usage in usages) else sum(usage[key] for usage in usages)
            for key in ("model_calls", "tool_calls", "tokens", "cost", "seconds")
        },
        "run_ids": [run.run_id for run in runs],
    }


def was_truncated(call: kinds.ModelCalled) -> bool:
    """Some servers cut a long prompt and say nothing. Their count of its tokens gives them away."""
    counted = call.reply and call.reply.tokens
    return bool(counted and not counted.estimated and _FEW <= counted.input < likely_prompt(call.request) / 2)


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
    return found
