"""Puts an assessor's description and examples before the messages that it is to judge."""

from collections.abc import Iterable
from typing import Any

from cogloom.core.assessor import Assessor
from cogloom.core.messages import Message
from cogloom.nodes.prompt_settings import data_file
from cogloom.util.values import as_text, shorten

_MESSAGE_CHARACTERS = {"assistant": 400, "user": 4000}


def described(name: str) -> dict[str, Any]:
    """The keys of a built-in assessor that are data."""
    return {"name": name, **data_file(f"assessors/{name}")}


def transcript(lines: Iterable[Any]) -> str:
    """One line a message, so that no text can pass for another speaker's."""
    return "\n".join(
        f"{line['name']}: {shorten(line['text'], _MESSAGE_CHARACTERS[line.get('role', 'user')])}" for line in lines
    )


def case(setting: str, lines: Iterable[Any]) -> str:
    return "\n".join(filter(None, [setting.strip(), "Messages:", transcript(lines)]))


def briefing(assessor: Assessor, lines: Iterable[Any]) -> list[Message]:
    messages: list[Message] = [{"role": "system", "content": assessor.description}]
    for example in assessor.examples:
        messages.append({"role": "user", "content": case(example.prompt, map(dict, example.messages))})
        messages.append({"role": "assistant", "content": as_text(example.outcome)})
    return [*messages, {"role": "user", "content": case("", lines)}]


def with_setting(briefed: list[Message], setting: str) -> list[Message]:
    return [*briefed[:-1], {"role": "user", "content": f"{setting.strip()}\n{briefed[-1]['content']}"}]
