"""What a case was asked, what it answered and what was expected of it, in words and not as JSON."""

from dataclasses import dataclass
from typing import Any

from cogloom.core.messages import text_of
from cogloom.evals.scoring.cases import Case
from cogloom.util.values import as_text
from cogloom.viewer.story.wording import without_flags

_DEEPEST = 20  # Deeper values are written as JSON, so that none is too deep to write.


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
        return CaseWords(given["bench_task"]["question"], output, word_value(case.ground_truth))
    if given.keys() & {"bench_situation", "bench_turn", "bench_policy"}:
        asked = word_value(given.get("input"))
    else:
        asked = _word_input(case.input)
    if _is_a_benchmarks_task(case):
        return CaseWords(asked, output, _word_task_truth(case))
    return CaseWords(asked, output, word_value(case.ground_truth))


def _word_input(given: Any) -> str:
    """Returns a case's `input` first, with no name, and then any other keys that it was given."""
    if not isinstance(given, dict):
        return word_value(given)
    others = {key: value for key, value in given.items() if key != "input"}
    lines = [word_value(given.get("input")), word_value(others)]
    return "\n".join(line for line in lines if line)


def _word_output(case: Case) -> str:
    """Returns a case's answer. A graph that only decides has none, and gives its last verdict or route."""
    if case.output not in (None, "") or case.error or case.status not in ("completed", "escalated"):
        return word_value(case.output)
    if case.verdicts:
        return case.verdicts[-1]
    routes = [way for _, way in case.edges if way not in ("next", "on_error")]
    return f"No answer. Its last route was {routes[-1]}." if routes else "No answer."


def _word_proposal(scene: dict[str, Any]) -> str:
    asked = [text_of(message.get("content")) for message in scene["messages"] if message["role"] == "user"]
    return "\n".join([word_call(scene["call"]["name"], scene["call"]["arguments"]), *asked[-1:]])


def _is_a_benchmarks_task(case: Case) -> bool:
    has_its_truth = isinstance(case.ground_truth, dict) and case.ground_truth.keys() == {"before", "after", "says"}
    return has_its_truth and case.metadata.keys() == {"world", "kind", "changes"}


def _word_task_truth(case: Case) -> str:
    lines = [word_call(tool, arguments) for tool, arguments in case.metadata["changes"]] or ["No change"]
    if says := case.ground_truth["says"]:
        lines.append(f"A reply with {_word_inline(says)}")
    return "\n".join(lines)


def word_message(message: str) -> str:
    """Returns an error or a warning, without the advice that is meant for the command line."""
    return without_flags(message) or ""


def word_call(tool: str, arguments: Any) -> str:
    return f"{tool}({_word_inline(arguments) if arguments else ''})"


def word_value(value: Any) -> str:
    """Returns text as it is, a mapping as a line for each key, and a list of such things as a line for each."""
    if value is None:
        return ""
    if isinstance(value, dict) and not _is_a_message(value):
        lines = []
        for key, item in value.items():
            is_a_conversation = isinstance(item, list) and item and all(map(_is_a_message, item))
            lines.append(word_value(item) if is_a_conversation else f"{key}: {_word_inline(item)}")
        return "\n".join(lines)
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        return "\n".join(map(_word_inline, value))
    return _word_inline(value)


def _word_inline(value: Any, depth: int = 0) -> str:
    """Returns a value on one line. What is nested in it is in brackets."""
    if not isinstance(value, dict | list) or depth > _DEEPEST:
        return as_text(value)
    if isinstance(value, list):
        text = ", ".join(_word_inline(item, depth + 1) for item in value)
    elif _is_a_message(value):
        text = f"{value['role']}: {text_of(value['content'])}"
    else:
        text = ", ".join(f"{key}: {_word_inline(item, depth + 1)}" for key, item in value.items())
    return f"({text})" if depth or not text else text


def _is_a_message(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() != {"role", "content"}:
        return False
    content = value["content"]
    is_in_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    return isinstance(content, str) or is_in_parts
