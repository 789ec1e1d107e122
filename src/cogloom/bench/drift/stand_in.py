"""What a dry run has in the place of a model."""

import json
import re
from collections.abc import Sequence
from typing import Any

from cogloom.bench.drift.facts import Fact
from cogloom.core.messages import Reply, text_of
from cogloom.models.base import Body, Model, OnText

NAME = "a dry run, with no model"
_REPLY = "Thank you for telling me. I have made a note of that, and will gladly help with it whenever you like."


class StandIn(Model):
    """A model that answers rightly just when the fact is in its prompt, and shortens a text by dropping its end."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        super().__init__(NAME)
        self._facts = facts

    async def send(self, body: Body, on_text: OnText) -> Reply:
        texts = [text_of(message.get("content")) for message in body["messages"]]
        *lines, instructions = texts[-1].splitlines() or [""]
        limit = re.search(r"at most (\d+) words", instructions)
        most_words = int(limit[1]) if limit else 0
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        if schema:
            value = _fill_schema(schema, schema, instructions)
            if most_words:
                value |= _summarise(lines, most_words, has_ledger="ledger" in value)
            return Reply(text=json.dumps(value))
        for fact in self._facts:
            if fact.question in instructions:
                return Reply(text=fact.forms[0] if fact.is_in("\n".join(texts)) else "I do not know.")
        return Reply(text=" ".join(_keep_first_words(lines, most_words)) or _REPLY)


def _summarise(lines: list[str], most_words: int, *, has_ledger: bool) -> dict[str, list[str]]:
    """Returns a structured summary of what the user said: its start as the facts, and its end as the ledger."""
    user_lines = [line.removeprefix("user: ") for line in lines if line and not line.startswith("assistant: ")]
    if has_ledger:
        most_words //= 2
    return {"facts": _keep_first_words(user_lines, most_words), "ledger": user_lines[-10:]}


def _fill_schema(schema: dict[str, Any], root: dict[str, Any], text: str) -> Any:
    """Returns the least value that fits a schema, so that a user's graph can be walked."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _fill_schema(root["$defs"][name], root, text)
    choices = schema.get("enum") or schema.get("anyOf")
    if choices:
        return choices[0] if "enum" in schema else _fill_schema(choices[0], root, text)
    kind = schema.get("type")
    if kind == "object":
        return {name: _fill_schema(part, root, text) for name, part in schema.get("properties", {}).items()}
    if kind == "array":
        if "steps" in root.get("properties", ()) and "$ref" in schema["items"]:  # A plan needs a step.
            return [_fill_schema(schema["items"], root, text)]
        return []
    if kind == "boolean":
        return True
    if kind == "string":
        return text or "none"
    return schema.get("maximum", 0)


def _keep_first_words(lines: list[str], words: int) -> list[str]:
    kept = []
    for line in lines:
        if words > 0:
            kept.append(" ".join(line.split()[:words]))
        words -= len(line.split())
    return kept
