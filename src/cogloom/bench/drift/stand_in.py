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
    """It answers rightly just when the fact is in its prompt, and shortens a text by dropping its end."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        super().__init__(NAME)
        self._facts = facts

    async def send(self, body: Body, on_text: OnText) -> Reply:
        texts = [text_of(message.get("content")) for message in body["messages"]]
        *lines, instructions = texts[-1].splitlines() or [""]
        limit = int(found[1]) if (found := re.search(r"at most (\d+) words", instructions)) else 0
        if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
            made = _least(schema, schema, instructions)
            if limit:
                told = [line.removeprefix("user: ") for line in lines if line and not line.startswith("assistant: ")]
                made |= {"facts": _first(told, limit // (1 + ("ledger" in made))), "ledger": told[-10:]}
            return Reply(text=json.dumps(made))
        if asked := next((fact for fact in self._facts if fact.question in instructions), None):
            return Reply(text=asked.forms[0] if asked.is_in("\n".join(texts)) else "I do not know.")
        return Reply(text=" ".join(_first(lines, limit)) or _REPLY)


def _least(schema: dict[str, Any], root: dict[str, Any], text: str) -> Any:
    """Something that fits, so that a user's graph can be walked."""
    if "$ref" in schema:
        return _least(root["$defs"][schema["$ref"].rpartition("/")[2]], root, text)
    if choices := schema.get("enum") or schema.get("anyOf"):
        return choices[0] if "enum" in schema else _least(choices[0], root, text)
    if schema.get("type") == "object":
        return {name: _least(part, root, text) for name, part in schema.get("properties", {}).items()}
    if schema.get("type") == "array":
        return (
            [_least(schema["items"], root, text)]
            if "steps" in root.get("properties", ()) and "$ref" in schema["items"]
            else []
        )
    return {"boolean": True, "string": text or "none"}.get(str(schema.get("type")), schema.get("maximum", 0))


def _first(lines: list[str], words: int) -> list[str]:
    kept = []
    for line in lines:
        if words > 0:
            kept.append(" ".join(line.split()[:words]))
        words -= len(line.split())
    return kept
