"""A text as an app's author wrote it, and how to find it in a prompt once its placeholders have been filled in."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from cogloom.tuning.placeholders import Placeholders

# As `string.Template`, Mustache and Jinja, and `str.format` write them.
_FIELD = re.compile(r"\$\{\w+\}|\{\{\s*[\w.]+\s*\}\}|\{(?:[\w.\[\]]+(?:[!:][^{}]*)?)?\}")


@dataclass(frozen=True)
class Wording:
    text: str
    fields: Sequence[str] = ()  # Its placeholders, such as "{name}".

    @classmethod
    def parse(cls, text: str) -> "Wording":
        return cls(text.strip(), _FIELD.findall(text))

    @cached_property
    def placeholders(self) -> Placeholders:
        return Placeholders(self.fields, _double_braces if self._is_formatted else str)

    @cached_property
    def fixed_words(self) -> list[str]:
        """The words that are the same in every prompt."""
        around, _ = self.placeholders.split(self.text)
        return re.findall(r"\w+", " ".join(around))

    def find_in(self, prompt: str) -> re.Match[str] | None:
        """Returns the place of this text in a prompt. Its groups are the placeholders' values."""
        if not self.fixed_words or not all(word in prompt for word in self.fixed_words):
            return None
        return self._pattern.search(prompt)

    def replace_in(self, prompt: str, after: str) -> str:
        """Returns a prompt with another text in this one's place, filled in with the same values."""
        match = self.find_in(prompt)
        if match is None:
            return prompt
        values = defaultdict(list)
        for field, value in zip(self.placeholders.split(self.text)[1], match.groups(), strict=True):
            values[field].append(value)

        around, fields = self.placeholders.split(after)
        filled = self._unescape(around[0])
        for field, text in zip(fields, around[1:], strict=True):
            left = values[field]  # Each "{}" has a value of its own.
            filled += left.pop(0) if len(left) > 1 else left[0]
            filled += self._unescape(text)
        return prompt[: match.start()] + filled + prompt[match.end() :]

    @property
    def _is_formatted(self) -> bool:
        """Whether it is an f-string or is for `str.format`, in which a brace that is only text is written twice."""
        return any(not field.startswith(("$", "{{")) for field in self.fields)

    def _unescape(self, text: str) -> str:
        return re.sub(r"([{}])\1", r"\1", text) if self._is_formatted else text

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        around, fields = self.placeholders.split(self.text)
        pattern = _match_loosely(around[0]) or r"\A"
        for at, text in enumerate(around[1:], 1):
            ends_the_text = at == len(fields) and not text
            pattern += "(.*)" if ends_the_text else f"(.*?){_match_loosely(text)}"
        return re.compile(pattern, re.DOTALL)


def _match_loosely(text: str) -> str:
    """Returns a pattern for a text that may have been dedented, or had its doubled braces made single."""
    pattern = ""
    for piece in re.findall(r"\s+|\{+|\}+|[^\s{}]+", text):
        if piece.isspace():
            pattern += r"\s+"
        elif piece[0] in "{}":
            pattern += re.escape(piece[0]) + "+"
        else:
            pattern += re.escape(piece)
    return pattern


def _double_braces(text: str) -> str:
    """Doubles the braces of a text, unless its writer has done so."""
    is_doubled = not re.search(r"[{}]", text.replace("{{", "").replace("}}", ""))
    return text if is_doubled else text.replace("{", "{{").replace("}", "}}")
