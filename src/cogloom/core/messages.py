"""What passes to and from a model, in the OpenAI message format."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from cogloom.util.frozen import Frozen
from cogloom.util.values import as_text, to_json

Message = dict[str, Any]
REASONING = "reasoning_state"  # The key of a message under which its reply's `reasoning` travels.
Profile = Literal["general", "small"]  # Which prompts a model gets, and how much help.


@dataclass(frozen=True)
class ToolInfo:
    """A tool as a model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]  # A JSON Schema.
    idempotent: bool = False
    read_only: bool = False  # Whatever its arguments.

    @property
    def declaration(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    @property
    def signature(self) -> str:
        """Its parameters on one line, for a prompt."""
        described = []
        for name, schema in self.parameters.get("properties", {}).items():
            schema = schema if isinstance(schema, dict) else {}
            kind = " or ".join(map(json.dumps, schema["enum"])) if "enum" in schema else schema.get("type", "any")
            described.append(f"{name}: {kind}" + (f" ({schema['description']})" if "description" in schema else ""))
        return ", ".join(described)


class ToolCall(Frozen):
    id: str = ""
    name: str
    arguments: str = "{}"  # As the model wrote them, so they may not be JSON.

    def parsed(self) -> dict[str, Any]:
        """Raises ValueError if the arguments are not a JSON object."""
        try:
            arguments = json.loads(self.arguments)
        except RecursionError:
            raise ValueError("they are nested too deeply") from None
        if not isinstance(arguments, dict | None):
            raise ValueError("they are another kind of value")
        return dict(to_json(arguments or {}))

    def echoed(self) -> dict[str, Any]:
        """The call as later requests repeat it. Servers parse earlier arguments again, and reject broken ones."""
        try:
            arguments = as_text(self.parsed())
        except ValueError:
            arguments = "{}"
        return {"id": self.id, "type": "function", "function": {"name": self.name, "arguments": arguments}}


class Tokens(Frozen):
    input: int  # The whole prompt, with what was read from a cache or written to it.
    output: int
    cached: int | None = None
    cache_written: int | None = None
    cache_written_1h: int | None = None  # Of those written, the ones kept for an hour, which costs more.
    estimated: bool = False

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            input=self.input + other.input,
            output=self.output + other.output,
            cached=sum_known([self.cached, other.cached]),
            cache_written=sum_known([self.cache_written, other.cache_written]),
            cache_written_1h=sum_known([self.cache_written_1h, other.cache_written_1h]),
            estimated=self.estimated or other.estimated,
        )


def sum_known(counts: Iterable[int | None]) -> int | None:
    """Adds up the counts that a server gave. Returns None if it gave none."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


class Reply(Frozen):
    text: str = ""
    tool_calls: list[ToolCall] = []
    finish: Literal["stop", "length", "refusal"] = "stop"
    tokens: Tokens | None = None
    odds: dict[str, float] | None = None  # The probability of each likely first token, if that was asked for.
    reasoning: dict[str, Any] | None = None  # What the provider wants back with this reply, in its own form.
    call: str = Field("", exclude=True)

    @property
    def fault(self) -> str | None:
        """Why this is not a whole answer, if it is not."""
        if self.finish == "refusal":
            return f"the model refused: {self.text or 'it gave no reason'}"
        if self.finish == "length":
            return "the reply was cut off by the length limit (request.max_tokens)"
        if not self.text.strip() and not self.tool_calls:
            return "the reply was empty (no content)"
        return None

    def message(self) -> Message:
        message: Message = {"role": "assistant", "content": self.text}
        if self.tool_calls:
            message["tool_calls"] = [call.echoed() for call in self.tool_calls]
        if self.reasoning:
            message[REASONING] = self.reasoning
        return message


def text_of(content: Any) -> str:
    """A message's content, which may be null, text or a list of parts."""
    if isinstance(content, list):
        return "".join(part if isinstance(part, str) else str(part.get("text") or "") for part in content)
    return "" if content is None else str(content)
