"""What a tool call gave, and how that is put to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.util.frozen import Frozen
from cogloom.util.values import as_text, both_ends, digest

SHOWN = 8000  # How many characters of a result a model sees, unless it is told otherwise.
NOTHING = "Nothing was found."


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
            found.append(Passage(source=str(item["source"]), text=item["text"]))
        return found

    @property
    def is_empty(self) -> bool:
        return self.error is None and self.result in ([], "", {})

    def line(self, characters: int = SHOWN) -> str:
        """The call and its result. Passages are only named."""
        call = f"{self.tool}({both_ends(as_text(self.arguments), characters)})"
        if self.error:
            return f"{call} failed: {both_ends(self.error, characters)}"
        if passages := self.passages:
            return f"{call} gave passages from {', '.join(dict.fromkeys(each.source for each in passages))}"
        return f"{call} gave {'nothing' if self.is_empty else both_ends(as_text(self.result), characters)}"

    def as_evidence(self, characters: int) -> list[Passage]:
        if self.error or self.is_empty:
            return []
        if passages := self.passages:
            return [Passage(source=each.source, text=both_ends(each.text, characters)) for each in passages]
        return [Passage(source=self.tool, text=self.line(characters))]

    def shown(self, characters: int = SHOWN) -> str:
        """What the model is told."""
        left_out = ""
        if self.error:
            text = f"Error: {self.error}"
        elif self.is_empty:
            text = NOTHING
        elif isinstance(self.result, list) and (passages := self.passages) and all(len(p) == 2 for p in self.result):
            while len(passages) > 1 and len(quoted(passages)) > characters:
                passages.pop()
                left_out = f"[{len(self.result) - len(passages)} weaker passages are left out]\n"
            text = quoted(passages)
        else:
            text = as_text(self.result)
        if self.was_edited:
            text = f"A person changed the arguments to {as_text(self.arguments)}. The result: {text}"
        return left_out + both_ends(text, characters)

    @property
    def fingerprint(self) -> str:
        return digest(self.tool, self.arguments, self.result, self.error)


def quoted(passages: Sequence[Passage]) -> str:
    """Passages come best first and are shown best last, since a model heeds what is nearest."""
    return "\n".join(f"[{passage.source}] {passage.text}" for passage in reversed(passages))
