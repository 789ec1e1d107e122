"""Turns a past run into a scenario that expects the same again, and adds that to a suite."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.items import DEFAULT_USER
from cogloom.core.recorded_calls import RecordedCall, calls_in
from cogloom.core.replay import ReplayIndex
from cogloom.core.run import Run, starting_values
from cogloom.engine.past_run import history_of
from cogloom.evals.scoring.observations import start_of
from cogloom.evals.suites.scenario_files import MAX_FILE_BYTES
from cogloom.evals.suites.scenarios import parse_scenarios
from cogloom.spec.yaml_file import read_source
from cogloom.stores.record import Record
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text, replace_file
from cogloom.util.imports import locate


def scenario_of(record: Record, run_id: str) -> dict[str, Any]:
    """Returns a scenario with the run's user, decisions and tool results.

    It has no tool context, since that may lead to real systems.
    """
    run = record.run(run_id)
    start = run.events[0]
    assert isinstance(start, kinds.RunStarted)
    given = starting_values(run.events)
    earlier = [*history_of(record, start), *start.earlier, *given.get("messages", ())]
    if earlier:
        given["messages"] = earlier
    if earlier and start.is_wrapped:  # An app takes the question as its last message.
        given = {"messages": [*earlier, {"role": "user", "content": given["input"]}]}
    fields = {
        "id": run.run_id,
        "user": None if run.user == DEFAULT_USER else run.user,
        "input": given["input"] if list(given) == ["input"] else given,
        "turns": _list_decisions(run),
        "ground_truth": run.answer if run.output is None else run.output,
        "expect": _expect_the_same(run),
    }
    scenario = {key: value for key, value in fields.items() if value not in (None, [], {})}
    scenario["tool_results"] = [_result_of(call) for call in calls_in(run.events) if call.outcome.is_whole]
    return scenario


def _expect_the_same(run: Run) -> dict[str, Any]:
    expect: dict[str, Any] = {}
    if not start_of(run).is_wrapped:  # The path of such a run is only the node that stands for its app.
        expect["path"] = {"exact": run.path}
    starts = {event.call: event for event in run.events if isinstance(event, kinds.ToolStarted)}
    calls = [{"tool": start.tool, "arguments": start.arguments} for start in starts.values()]
    if calls:
        expect["tool_calls"] = {"includes": calls}
    return expect


def _list_decisions(run: Run) -> list[dict[str, Any]]:
    past = ReplayIndex(run.events)
    turns = []
    for id, decision in past.decided.items():
        pending = past.asked[id]
        if pending.kind != "unknown_outcome":
            turns.append(_turn_for(pending, decision))
    return turns


def _turn_for(pending: Pending, decision: Decision) -> dict[str, Any]:
    address: dict[str, Any] = {"node": pending.node}
    if pending.tool:
        address = {"call": {"tool": pending.tool, "arguments": pending.arguments}}
    match decision.choice:
        case "answer":
            return {"answer": decision.text, **address}
        case "approve" if decision.arguments:
            return {"edit": decision.arguments, **address}
        case "approve":
            return {"approve": pending.tool or True, **address}
        case "reject":
            return {"reject": decision.text or True, **address}
    return {"give_up": True, **address}


def _result_of(call: RecordedCall) -> dict[str, Any]:
    outcome = call.outcome.model_dump(include={"result", "error", "native"}, exclude_none=True)
    return {"tool": call.tool, "arguments": call.arguments, **outcome}


def add_scenario(scenario: dict[str, Any], path: Path) -> None:
    """Adds a scenario to a .jsonl or .yaml file of them, or to a suite that lists them or names such a file."""
    suffix = path.suffix.lower()
    line = json.dumps(scenario, ensure_ascii=False)
    if suffix not in (".jsonl", ".yaml", ".yml"):
        raise InputError(f"A scenario can be added only to a .jsonl or .yaml file, and not to {path}.")
    parse_scenarios([(f"The run {scenario['id']} makes no scenario", scenario)])
    text = read_text(path, MAX_FILE_BYTES) if path.exists() or suffix != ".jsonl" else ""
    if json.dumps(scenario["id"]) in text:
        raise InputError(f"{path} has the run {scenario['id']} already.")
    if suffix == ".jsonl":
        replace_file(path, f"{text.rstrip()}\n{line}\n".lstrip())
    else:
        _add_to_yaml(scenario, line, path, text)


def _add_to_yaml(scenario: dict[str, Any], line: str, path: Path, text: str) -> None:
    """Adds a scenario's line to a YAML file, but only if the file then reads as it did, with that one row more."""
    source = read_source(path, lambda _: text)
    is_suite = isinstance(source.data, dict)
    rows = source.data.get("scenarios") if is_suite else source.data
    if isinstance(rows, str):
        scenario_file = locate(rows, path.parent)
        if scenario_file.resolve() != path.resolve():
            add_scenario(scenario, scenario_file)
            return
    if rows and isinstance(rows, list):
        if is_suite:
            last_row_line = source.lines["scenarios", len(rows) - 1]
            wanted = source.data | {"scenarios": [*rows, scenario]}
        else:
            last_row_line = source.lines[(len(rows) - 1,)]
            wanted = [*rows, scenario]
        longer = _insert_item(text, last_row_line, line)
        with suppress(GraphError):
            if read_source(path, lambda _: longer).data == wanted:
                replace_file(path, longer)
                return
    raise InputError(f'{path} was left as it is. To be added to, it must list its scenarios, each after a "- ".')


def _insert_item(text: str, last: int, item: str) -> str:
    """Puts an item after the item of a YAML list that begins on the line `last`. All else stays as it was typed."""
    lines = text.removesuffix("\n").split("\n")
    dash_line = next((line for line in reversed(lines[:last]) if line.lstrip().startswith("-")), "")
    indent = len(dash_line) - len(dash_line.lstrip())
    end = last
    for number, line in enumerate(lines[last:], last + 1):
        if line.strip() and line[: indent + 1].isspace():
            end = number
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return "\n".join([*lines[:end], f"{' ' * indent}- {item}", *lines[end:], ""])
