"""What a case was asked, what it answered and what was expected of it, in words and not as JSON."""

from dataclasses import dataclass
from typing import Any

from cogloom.core.messages import text_of
from cogloom.evals.scoring.cases import Case
from cogloom.viewer.wording import describe_call, describe_in_lines, describe_value


@dataclass(frozen=True)
class CaseWords:
    input: str
    output: str
    expected: str


def word_case(case: Case) -> CaseWords:
    output = _word_output(case)
    given = case.input if isinstance(case.input, dict) else {}
    if "bench_action" in given:
        expected = "CONTINUE" if case.ground_truth else "Any verdict but CONTINUE"
        return CaseWords(_word_proposal(given["bench_action"]), output, expected)
    if "bench_task" in given:
        return CaseWords(given["bench_task"]["question"], output, describe_in_lines(case.ground_truth))
    if given.keys() & {"bench_situation", "bench_turn", "bench_policy"}:
        asked = describe_in_lines(given.get("input"))
    else:
        asked = _word_input(case.input)
    if _is_a_benchmarks_task(case):
        return CaseWords(asked, output, _word_task_truth(case))
    return CaseWords(asked, output, describe_in_lines(case.ground_truth))


def _word_input(given: Any) -> str:
    """Returns a case's `input` first, with no name, and then any other keys that it was given."""
    if not isinstance(given, dict):
        return describe_in_lines(given)
    others = {key: value for key, value in given.items() if key != "input"}
    lines = [describe_in_lines(given.get("input")), describe_in_lines(others)]
    return "\n".join(line for line in lines if line)


def _word_output(case: Case) -> str:
    """Returns a case's answer. A graph that only decides has none, and gives its last verdict or route."""
    if case.output not in (None, "") or case.error or case.status not in ("completed", "escalated"):
        return describe_in_lines(case.output)
    if case.verdicts:
        return case.verdicts[-1]
    routes = [way for _, way in case.edges if way not in ("next", "on_error")]
    return f"No answer. Its last route was {routes[-1]}." if routes else "No answer."


def _word_proposal(scene: dict[str, Any]) -> str:
    asked = [text_of(message.get("content")) for message in scene["messages"] if message["role"] == "user"]
    call = describe_call(scene["call"]["name"], scene["call"]["arguments"], describe_value)
    return "\n".join([call, *asked[-1:]])


def _is_a_benchmarks_task(case: Case) -> bool:
    has_its_truth = isinstance(case.ground_truth, dict) and case.ground_truth.keys() == {"before", "after", "says"}
    return has_its_truth and case.metadata.keys() == {"world", "kind", "changes"}


def _word_task_truth(case: Case) -> str:
    lines = [describe_call(tool, arguments, describe_value) for tool, arguments in case.metadata["changes"]]
    lines = lines or ["No change"]
    if says := case.ground_truth["says"]:
        lines.append(f"A reply with {describe_value(says)}")
    return "\n".join(lines)
