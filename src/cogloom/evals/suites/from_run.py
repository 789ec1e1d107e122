"""Turns a past run into a scenario. That expects the same again, or if the run failed, that it does so no more."""

from collections.abc import Collection, Sequence
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.items import DEFAULT_USER
from cogloom.core.recorded_calls import RecordedCall, calls_in, steering_tools_in
from cogloom.core.replay import ReplayIndex
from cogloom.core.run import Run, starting_values
from cogloom.core.scores import Score
from cogloom.engine.past_run import history_of
from cogloom.evals.scoring.observations import start_of
from cogloom.evals.scoring.text_evaluators import text_of
from cogloom.evals.wrapped_runs import join_parts, read_all_parts, read_invocations
from cogloom.spec.app_file import KEPT_KEY_PREFIX
from cogloom.stores.record import Record
from cogloom.stores.scores import Scores


def scenario_of(record: Record, run_id: str, evaluators: Collection[str] = ()) -> dict[str, Any]:
    """Returns a scenario with the run's user, decisions and tool results.

    It has no tool context, since that may lead to real systems. `evaluators` names those of the suite that it is for.
    """
    parts = read_all_parts(record, run_id)
    run = join_parts(parts)
    scores = Scores(record.database).of_runs([part.run_id for part in parts])
    failed_scores = [score for of_part in scores.values() for score in of_part.values() if score.passed is False]
    fields = {
        "id": run.run_id,
        "user": None if run.user == DEFAULT_USER else run.user,
        "input": _input_of(run, record),
        "turns": _list_replies(run) if start_of(run).is_wrapped else _list_decisions(run),
    }
    if failed_scores or run.status not in ("completed", "waiting"):
        fields["expect"] = _expect_better(run, failed_scores, evaluators)
    else:
        fields["ground_truth"] = run.answer if run.output is None else run.output
        fields["expect"] = _expect_the_same(run)
    scenario = {key: value for key, value in fields.items() if value not in (None, [], {})}
    steering = steering_tools_in(run.events)
    calls = [call for call in calls_in(run.events) if call.outcome.is_whole and call.tool not in steering]
    scenario["tool_results"] = list(map(_result_of, calls))
    return scenario


def _input_of(run: Run, record: Record) -> Any:
    """Returns what a run was given, after the conversation that came before it."""
    start = start_of(run)
    given = starting_values(run.events)
    earlier = [*history_of(record, start), *start.earlier, *given.get("messages", ())]
    if start.is_wrapped:
        return _input_of_wrapped_app(run, given["input"], earlier)
    if start.app_input_key is not None:
        return _input_of_served_app(start.app_input_key, given, earlier)
    if earlier:
        given["messages"] = earlier
    return given["input"] if list(given) == ["input"] else given


def _input_of_served_app(input_key: str, given: dict[str, Any], earlier: list[Any]) -> Any:
    """Returns the input of an app that `run` or `serve` ran, as an app under `eval` takes it."""
    text = given.get("input")
    own = {key: value for key, value in given.items() if key not in ("input", "messages")}
    own = {key: value for key, value in own.items() if not key.startswith(KEPT_KEY_PREFIX)}
    if input_key == "messages" and (earlier or own):
        asked = [{"role": "user", "content": text}] if text else []
        return own | {"messages": [*earlier, *asked]}
    if own and text and input_key:
        return {input_key: text} | own
    return own or text


def _input_of_wrapped_app(run: Run, text: str, earlier: list[Any]) -> Any:
    """Returns a wrapped app's input as an app under `eval` takes it. Of its thread's state, it has the messages."""
    from cogloom.hooks.apps.visits import as_plain

    given = as_plain(read_invocations(run, {})[0].given)
    if not isinstance(given, dict) or "messages" not in given:
        return given
    messages = [*earlier, {"role": "user", "content": text}]
    return text if not earlier and len(given) == 1 else given | {"messages": messages}


def _expect_better(run: Run, failed_scores: Sequence[Score], evaluators: Collection[str]) -> dict[str, Any]:
    """Returns what judges a failing run's scenario. The run's own answer is no ground truth, but what to avoid.

    An evaluator that the run failed judges it by itself if the suite has it, and else its reason is a complaint.
    """
    expect: dict[str, Any] = {}
    if run.status not in ("completed", "waiting"):
        expect["completed"] = {}
    complaints = [score for score in failed_scores if score.source != "evaluator" or score.name not in evaluators]
    answer = text_of(run.answer if run.output is None else run.output)
    if complaints and (answer or not expect):
        comment = "\n".join(filter(None, map(_word_complaint, complaints)))
        expect["complaint"] = {"comment": comment, "about": answer}
    return expect


def _word_complaint(score: Score) -> str:
    if score.source == "evaluator":
        return f'It failed the check "{score.name}". {score.reason}'.strip()
    return score.reason


def _list_replies(run: Run) -> list[dict[str, Any]]:
    """Returns a turn for each reply that a wrapped app's interrupts were given."""
    from cogloom.hooks.apps.visits import as_plain

    commands = [invocation.given for invocation in read_invocations(run, {})[1:]]
    return [_turn_for_reply(as_plain(getattr(command, "resume", None))) for command in commands]


def _turn_for_reply(reply: Any) -> dict[str, Any]:
    match reply:
        case None | True | {"decisions": [{"type": "approve"}, *_]}:
            return {"approve": True}
        case False | {"decisions": [{"type": "reject"}, *_]}:
            return {"reject": True}
        case {"decisions": [{"type": "edit", "edited_action": {"args": arguments}}, *_]}:
            return {"edit": arguments}
        case str(text) | {"decisions": [{"type": "respond", "message": text}, *_]}:
            return {"answer": text}
    return {"edit": {"reply": reply}}


def _expect_the_same(run: Run) -> dict[str, Any]:
    expect: dict[str, Any] = {}
    start = start_of(run)
    if not start.is_wrapped and start.app_input_key is None:  # An app's path is only the node that stands for it.
        expect["path"] = {"exact": run.path}
    starts = {event.call: event for event in run.events if isinstance(event, kinds.ToolStarted)}
    calls = list(map(_expect_call, starts.values()))
    if calls:
        expect["tool_calls"] = {"includes": calls}
    return expect


def _expect_call(call: kinds.ToolStarted) -> dict[str, Any]:
    if call.only_steers:  # Its arguments are a model's own words, such as a sub-agent's brief, and differ each time.
        return {"tool": call.tool}
    return {"tool": call.tool, "arguments": call.arguments}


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
