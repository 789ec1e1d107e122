"""Turns a past run into a scenario that expects the same again."""

from typing import Any

from cogloom.core import events as kinds
from cogloom.core.replay import ReplayIndex
from cogloom.engine.past_run import its_history
from cogloom.stores.record import Record
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text


def scenario_of(record: Record, run_id: str) -> dict[str, Any]:
    run = record.run(run_id)
    start, past = run.events[0], ReplayIndex(run.events)
    assert isinstance(start, kinds.RunStarted)
    given = {key: value for key, value in start.values.items() if key != "compacted"}
    if earlier := [*its_history(record, start), *start.earlier, *given.get("messages", ())]:
        given["messages"] = earlier
    turns = []
    for decision in past.decided.values():
        choices = {
            "answer": {"answer": decision.text},
            "approve": {"edit": decision.arguments}
            if decision.arguments
            else {"approve": past.asked[decision.id].tool},
            "reject": {"reject": decision.text or True},
        }
        turns.append(choices.get(decision.choice, {"give_up": True}))
    calls = [{"tool": e.tool, "arguments": e.arguments} for e in run.events if isinstance(e, kinds.ToolStarted)]
    scenario = {
        "id": run.run_id,
        "input": given["input"] if list(given) == ["input"] else given,
        "turns": turns,
        "ground_truth": run.answer if run.output is None else run.output,
        "tool_context": {
            key: value for key, value in record.tool_context(run_id).items() if MASK not in as_text(value)
        },
        "expect": {"path": {"exact": run.path}, **({"tool_calls": {"includes": calls}} if calls else {})},
    }
    return {key: value for key, value in scenario.items() if value not in (None, [], {})}
