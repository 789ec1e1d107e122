"""What a dry run has in the place of a model."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from cogloom.bench.drift.facts import Fact
from cogloom.core.chat import Reply, text_of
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
        if asked := next((fact for fact in self._facts if texts[-1].endswith(fact.question)), None):
            return Reply(text=asked.forms[0] if asked.is_in("\n".join(texts)) else "I do not know.")
        *lines, instructions = texts[-1].splitlines() or [""]
        limit = re.search(r"at most (\d+) words", instructions)
        if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
            told = [line.removeprefix("user: ") for line in lines if line and not line.startswith("assistant: ")]
            lists = [name for name, part in schema.get("properties", {}).items() if part.get("type") == "array"]
            facts = _first(told, int(limit[1]) // (1 + ("ledger" in lists))) if limit else []
            made: dict[str, list[str]] = {name: [] for name in lists} | (
                {"facts": facts, "ledger": told[-10:]} if limit else {}
            )
            return Reply(text=json.dumps(made))
        return Reply(text=" ".join(_first(lines, int(limit[1]))) or "Nothing." if limit else _REPLY)


def _first(lines: list[str], words: int) -> list[str]:
    kept = []
    for line in lines:
        if words > 0:
            kept.append(" ".join(line.split()[:words]))
        words -= len(line.split())
    return kept
