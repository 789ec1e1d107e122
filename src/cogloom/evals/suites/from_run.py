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
from cogloom.core.run import given_to
from cogloom.engine.past_run import history_of
from cogloom.evals.suites.scenario_files import MAX_FILE_BYTES
from cogloom.evals.suites.scenarios import scenarios_in
from cogloom.spec.yaml_file import read_source
from cogloom.stores.record import Record
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text, replace_file
from cogloom.util.imports import locate


def scenario_of(record: Record, run_id: str) -> dict[str, Any]:
    """Returns a scenario with the run's user, decisions and tool results. It has no tool context,
    since that may lead to real systems.
    """
    run = record.run(run_id)
    start, past = run.events[0], ReplayIndex(run.events)
    assert isinstance(start, kinds.RunStarted)
    given = given_to(run.events)
    if earlier := [*history_of(record, start), *start.earlier, *given.get("messages", ())]:
        given["messages"] = earlier
    decided = [(past.asked[id], decision) for id, decision in past.decided.items()]
    starts = {event.call: event for event in run.events if isinstance(event, kinds.ToolStarted)}
    calls = [{"tool": start.tool, "arguments": start.arguments} for start in starts.values()]
    scenario = {
        "id": run.run_id,
        "user": None if run.user == DEFAULT_USER else run.user,
        "input": given["input"] if list(given) == ["input"] else given,
        "turns": [_turn_for(pending, decision) for pending, decision in decided if pending.kind != "unknown_outcome"],
        "ground_truth": run.answer if run.output is None else run.output,
        "expect": {"path": {"exact": run.path}, **({"tool_calls": {"includes": calls}} if calls else {})},
    }
    results = [_result_of(call) for call in calls_in(run.events) if call.outcome.is_whole]
    return {key: value for key, value in scenario.items() if value not in (None, [], {})} | {"tool_results": results}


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
    """To a .jsonl or .yaml file of scenarios, or to a suite that lists them or names such a file."""
    suffix, line = path.suffix.lower(), json.dumps(scenario, ensure_ascii=False)
    if suffix not in (".jsonl", ".yaml", ".yml"):
        raise InputError(f"A scenario can be added only to a .jsonl or .yaml file, and not to {path}.")
    scenarios_in([(f"The run {scenario['id']} makes no scenario", scenario)])
    text = read_text(path, MAX_FILE_BYTES) if path.exists() or suffix != ".jsonl" else ""
    if json.dumps(scenario["id"]) in text:
        raise InputError(f"{path} has the run {scenario['id']} already.")
    if suffix == ".jsonl":
        return replace_file(path, f"{text.rstrip()}\n{line}\n".lstrip())
    source = read_source(path, lambda _: text)
    at = ("scenarios",) * isinstance(source.data, dict)
    rows = source.data.get("scenarios") if at else source.data
    if isinstance(rows, str) and (named := locate(rows, path.parent)).resolve() != path.resolve():
        return add_scenario(scenario, named)
    if rows and isinstance(rows, list):
        longer = _with_item(text, source.lines[*at, len(rows) - 1], line)
        with suppress(GraphError):
            wanted = source.data | {"scenarios": [*rows, scenario]} if at else [*rows, scenario]
            if read_source(path, lambda _: longer).data == wanted:
                return replace_file(path, longer)
    raise InputError(f'{path} was left as it is. To be added to, it must list its scenarios, each after a "- ".')


def _with_item(text: str, last: int, item: str) -> str:
    """After the item of a YAML list that begins on the line `last`. All else stays as it was typed."""
    lines = text.removesuffix("\n").split("\n")
    dash = next((line for line in reversed(lines[:last]) if line.lstrip().startswith("-")), "")
    indent, end = len(dash) - len(dash.lstrip()), last
    for number, line in enumerate(lines[last:], last + 1):
        if line.strip() and line[: indent + 1].isspace():
            end = number
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return "\n".join([*lines[:end], f"{' ' * indent}- {item}", *lines[end:], ""])
