"""What a tool call gave, and how that is put to a model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.attachments import Part, with_parts
from cogloom.core.inline_files import separate_attachments
from cogloom.core.messages import Message
from cogloom.util.frozen import Frozen
from cogloom.util.values import LEFT_OUT, as_text, cut_middle, digest, shorten

SHOWN = 8000  # How many characters of a result a model sees, unless it is told otherwise.
NOTHING = "Nothing was found."
NO_OUTPUT = "It gave no output."  # As a command does that has worked.


class Passage(Frozen):
    source: str
    text: str


@dataclass(frozen=True)
class ToolResult:
    """One tool call and what came of it."""

    tool: str
    arguments: Any
    result: Any = None
    error: str | None = None
    was_edited: bool = False
    was_refused: bool = False  # By a person or a policy, so it did not run.
    ends_turn: bool = False
    is_report: bool = False  # The tool is a graph, and the result has its `answer`, `sources`, `unresolved` and so on.

    def reported(self, key: str) -> list[str]:
        """Returns one of the lists in a graph's report."""
        return list(self.result.get(key, ())) if self.is_report and isinstance(self.result, dict) else []

    @property
    def passages(self) -> list[Passage] | None:
        """The result as passages, if it is one or a list of {source, text}, or LangChain documents."""
        found = []
        for item in self.result if isinstance(self.result, list) else [self.result]:
            if not isinstance(item, dict):
                return None
            if "page_content" in item:
                item = {"text": item["page_content"], "source": (item.get("metadata") or {}).get("source", self.tool)}
            if not (isinstance(item.get("text"), str) and "source" in item):
                return None
            found.append(Passage(source=str(item["source"]), text=separate_attachments(item["text"]).value))
        return found

    @property
    def attachments(self) -> list[Part]:
        """The images and files in the result, which its text only mentions."""
        return separate_attachments(self.result).attachments

    @property
    def words(self) -> str:
        """The result, or a graph's answer, if that is text."""
        said = self.result.get("answer") if self.is_report and isinstance(self.result, dict) else self.result
        return said.strip() if isinstance(said, str) else ""

    @property
    def is_empty(self) -> bool:
        return self.error is None and self.result in ([], "", {})

    def line(self, characters: int = SHOWN) -> str:
        """The call and its result. Passages are only named."""
        call = f"{self.tool}({cut_middle(as_text(self.arguments), characters)})"
        if self.error:
            return f"{call} failed: {cut_middle(self.error, characters)}"
        if passages := self.passages:
            return f"{call} gave passages from {', '.join(dict.fromkeys(each.source for each in passages))}"
        return f"{call} gave {'nothing' if self.is_empty else cut_middle(result_as_text(self.result), characters)}"

    def as_evidence(self, characters: int) -> list[Passage]:
        if self.error or self.is_empty:
            return []
        if passages := self.passages:
            return [Passage(source=each.source, text=cut_middle(each.text, characters)) for each in passages]
        return [Passage(source=self.tool, text=self.line(characters))]

    @property
    def text(self) -> str:
        """What a model would be told if there were room for all of it."""
        if self.error:
            return f"Error: {self.error}"
        if self.is_empty:
            return NO_OUTPUT if self.result == "" else NOTHING
        return quote_passages(self._ranked_passages) or result_as_text(self.result)

    @property
    def _ranked_passages(self) -> list[Passage]:
        passages = self.passages if isinstance(self.result, list) else None
        return passages if passages and all(len(each) == 2 for each in self.result) else []

    def shown(self, characters: int = SHOWN) -> str:
        """What the model is told."""
        text = self.text
        if len(text) > characters:
            text = self._cut(text, characters)
        if self.was_edited:
            return (
                f"A person changed the arguments to {shorten(as_text(self.arguments), characters)}. The result: {text}"
            )
        return text

    def as_message(self, call_id: str, characters: int) -> Message:
        """Returns what the model is told, with the result's images and files."""
        message = {"role": "tool", "tool_call_id": call_id, "content": self.shown(characters)}
        return with_parts(message, self.attachments)

    def _cut(self, text: str, characters: int) -> str:
        passages = self._ranked_passages
        if len(passages) < 2:
            return cut_middle(text, characters, id_of(text))
        while len(passages) > 1 and len(quote_passages(passages)) > characters:
            passages.pop()
        left_out = len(self.result) - len(passages)
        return f"[{left_out} weaker passages are left out]\n{cut_middle(quote_passages(passages), characters)}"

    @property
    def fingerprint(self) -> str:
        return digest(self.tool, self.arguments, self.result, self.error)


def result_as_text(result: Any) -> str:
    """Returns a tool's result as text, with a mention in the place of each image and file."""
    value, attachments = separate_attachments(result)
    if attachments and isinstance(value, list):  # The blocks of one message.
        return "\n".join(map(_block_as_text, value))
    return as_text(value)


def _block_as_text(block: Any) -> str:
    is_text = isinstance(block, dict) and block.get("type") == "text" and "text" in block
    return as_text(block["text"] if is_text else block)


def id_of(text: str) -> str:
    """Returns the name by which `read_record` finds a text."""
    return digest(text)[:6]


def id_in(shown: str) -> str:
    """Returns the id of the result that a model is shown, whole or cut."""
    mark = re.search(rf"{LEFT_OUT}\] \(id (\w+),", shown)
    return mark[1] if mark else id_of(shown)


def quote_passages(passages: Sequence[Passage]) -> str:
    """Passages come best first and are shown best last, since a model heeds what is nearest."""
    return "\n".join(f"[{passage.source}] {passage.text}" for passage in reversed(passages))
