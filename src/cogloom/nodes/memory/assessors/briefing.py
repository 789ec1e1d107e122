"""Puts an assessor's description and examples before the messages that it is to judge."""

from collections.abc import Iterable
from typing import Any

from cogloom.core.assessor import Assessor
from cogloom.core.messages import Message
from cogloom.nodes.prompt_settings import data_file
from cogloom.util.values import as_text, shorten

_MESSAGE_CHARACTERS = {"assistant": 400, "user": 4000}


def read_description(name: str) -> dict[str, Any]:
    """Returns the keys of a built-in assessor that are data."""
    return {"name": name, **data_file(f"assessors/{name}")}


def transcript(lines: Iterable[Any]) -> str:
    """Writes each message on one line, so that no text can pass for another speaker's."""
    return "\n".join(
        f"{line['name']}: {shorten(line['text'], _MESSAGE_CHARACTERS[line.get('role', 'user')])}" for line in lines
    )


def write_case(setting: str, lines: Iterable[Any]) -> str:
    parts = [setting.strip(), "Messages:", transcript(lines)]
    return "\n".join(part for part in parts if part)


def briefing(assessor: Assessor, lines: Iterable[Any]) -> list[Message]:
    messages: list[Message] = [{"role": "system", "content": assessor.description}]
    for example in assessor.examples:
        messages.append({"role": "user", "content": write_case(example.prompt, map(dict, example.messages))})
        messages.append({"role": "assistant", "content": as_text(example.outcome)})
    return [*messages, {"role": "user", "content": write_case("", lines)}]


def with_setting(briefed: list[Message], setting: str) -> list[Message]:
    return [*briefed[:-1], {"role": "user", "content": f"{setting.strip()}\n{briefed[-1]['content']}"}]
