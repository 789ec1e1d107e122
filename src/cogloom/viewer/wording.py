"""Puts values, figures and decisions into words, with no JSON and none of the command's flags."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from cogloom.core.approvals import Decision, Pending
from cogloom.core.messages import ToolCall, text_of
from cogloom.core.run import Usage
from cogloom.util.values import as_text, shorten
from cogloom.viewer.blocks import count

LINE = 200  # Characters, which is more than a row has room for.
_DEEPEST = 40  # Brackets. What lies deeper is left out, so that no value is too deep to write.
KEY_NAMES = {"cogloom_reviews": "plans sent back", "cogloom_transcript": "transcript", "bench_task": "task"}
_DECISIONS = {"approve": "approved", "reject": "rejected", "answer": "answered", "give_up": "gave up"}
_FOR_THE_PAGE = {
    r", or resume with --limit \w+=N\.": ".",
    r"Raise --tries\.": "More tries may tell.",
    r"Raise --probe-max-tokens\.": "Allow the probe more tokens.",
    r"Record it again with --record\.": "Record it again.",
    r" with --record --replay tools, which runs no tool, or everything with --record\.": ", or else everything.",
    r" Give it with --set \w+=JSON, or in Python as a dict\.": "",
    r"with --model openai:NAME\.": "as the model.",
    r"give --expect TEXT, or a --suite whose evaluators it fails\.": "give text that a good answer has.",
    r"Name it with --app FILE\.py:NAME\.": "Use the command line, which can name that file.",
    r"ask again with( --live-tool \S+)+": "the command line can ask again.",
    r" Give it with --tool-context, or in the suite\.": "",
}


def describe_value(value: Any) -> str:
    """Returns a whole value as text, such as "order: A7, items: (lamp, bulb)"."""
    return "".join(_write_pieces(value))


def summarise_value(value: Any) -> str:
    """Returns the start of `describe_value` as one line, and reads no more of a large value than that needs."""
    text = ""
    for piece in _write_pieces(value):
        text += piece[: 2 * LINE]
        if len(text) > 2 * LINE:
            break
    return shorten(text, LINE)


def describe_in_lines(value: Any) -> str:
    """Returns a whole value with a line for each key of a mapping, and for each of a list's mappings or lists."""
    if value is None:
        return ""
    if isinstance(value, dict) and not _is_a_message(value):
        lines = []
        for key, item in value.items():
            is_a_conversation = isinstance(item, list) and item and all(map(_is_a_message, item))
            lines.append(describe_in_lines(item) if is_a_conversation else f"{key}: {describe_value(item)}")
        return "\n".join(lines)
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        return "\n".join(map(describe_value, value))
    return describe_value(value)


def _write_pieces(value: Any, depth: int = 0, *, is_inner: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif value is None or value == [] or value == {}:
        yield "none"
    elif not isinstance(value, dict | list):
        yield json.dumps(value)
    elif depth > _DEEPEST:
        yield "…"
    elif is_inner:
        yield "("
        yield from _write_pieces(value, depth)
        yield ")"
    elif isinstance(value, dict) and _is_a_message(value):
        yield f"{value['role']}: {text_of(value['content'])}"
    else:
        for at, item in enumerate(value):
            if at:
                yield ", "
            if isinstance(value, dict):
                yield f"{KEY_NAMES.get(item, item)}: "
                yield from _write_pieces(value[item], depth + 1, is_inner=True)
            else:
                yield from _write_pieces(item, depth + 1, is_inner=len(value) > 1)


def _is_a_message(value: Any) -> bool:
    if not isinstance(value, dict) or value.keys() != {"role", "content"}:
        return False
    content = value["content"]
    is_in_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
    return isinstance(content, str) or is_in_parts


def arguments_of(call: ToolCall) -> Any:
    """Returns the arguments that a model wrote, or its own text if that cannot be read."""
    try:
        return call.parsed()
    except ValueError:
        return call.arguments


def describe_call(tool: str, arguments: Any, write: Callable[[Any], str] = summarise_value) -> str:
    return f"{tool}({write(arguments) if arguments else ''})"


def describe_input(given: Mapping[str, Any]) -> str:
    """Returns what a run was given: its input, and then any other keys."""
    others = {key: value for key, value in given.items() if key not in ("input", "bench_task", "compacted")}
    question = given.get("input") or (given.get("bench_task") or {}).get("question")
    return "\n".join(describe_value(part) for part in (question, others) if part)


def describe_json(text: str) -> str:
    """Returns a mapping that was recorded as JSON text in words, and any other text as it is."""
    if text.startswith('{"'):
        with suppress(ValueError, RecursionError):
            return describe_value(json.loads(text))
    return text


def describe_question(pending: Pending) -> str:
    """Returns what a person was asked. The call or the value that the question quotes as JSON is put in words."""
    question = pending.question
    arguments = pending.arguments or {}
    if pending.tool:
        quoted = re.compile(rf"{re.escape(pending.tool)}\(\{{.*(\}}|\.\.\.)\)", re.DOTALL)
        return quoted.sub(lambda _: describe_call(str(pending.tool), arguments), question)
    for value in arguments.values():
        if isinstance(value, dict | list):
            question = question.replace(as_text(value), describe_value(value))
    return describe_json(question)


def describe_decision(decision: Decision) -> str:
    if decision.choice == "approve" and decision.arguments:
        return f"{decision.by} approved with an edit"
    return f"{decision.by} {_DECISIONS[decision.choice]}"


def describe_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min"


def describe_cost(cost: float | None, *, is_estimated: bool) -> str | None:
    """Words a cost as the terminal does. One from a model's own `price` may be in any currency."""
    if not cost:
        return None
    return f"about ${cost:.4f}" if is_estimated else f"cost {cost:.4f}"


def describe_usage(usage: Usage) -> str:
    tokens = count(usage.tokens, "token")
    if usage.estimated:
        tokens = f"about {tokens}"
    cost = describe_cost(usage.cost, is_estimated=usage.cost_estimated)
    return dotted(count(usage.model_calls, "model call"), tokens, cost)


def dotted(*notes: str | None) -> str:
    """Joins notes with dots, and leaves out any that are missing."""
    return " · ".join(filter(None, notes))


def without_flags(message: str | None) -> str:
    """Rewords the advice in one of our own messages that is meant for the command line."""
    if message is None or "--" not in message:
        return message or ""
    for advice, reworded in _FOR_THE_PAGE.items():
        message = re.sub(advice, reworded, message)
    return message


def without_blanks(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the fields that say nothing, which would be much of a long run's page."""
    return {name: value for name, value in fields.items() if value}
