"""The parts of a text that are filled in when it is used, and that a rewritten text must therefore keep."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import jinja2

_VARIABLE = re.compile(r"\$\{[^{}]+\}")
_JINJA = jinja2.Environment()  # It only reads templates.


class PlaceholderLost(Exception):
    """Raised for a rewritten text that lacks a placeholder. Its message is that placeholder."""


@dataclass(frozen=True)
class Placeholders:
    parts: Sequence[str]  # As the original text has them, with any repeats.
    escape: Callable[[str], str] = str  # Keeps other text from being read as a placeholder.

    def split(self, text: str) -> tuple[list[str], list[str]]:
        """Returns the text around the placeholders, and the placeholders between, spelt as the original spells them."""
        parts = sorted(set(self.parts), key=lambda part: (-len(part), part))  # A block may hold a shorter one.
        if not parts:
            return [text], []
        pattern = "|".join(f"({_match_with_any_spacing(part)})" for part in parts)
        around = []
        found = []
        end = 0
        for match in re.finditer(pattern, text):
            assert match.lastindex
            around.append(text[end : match.start()])
            found.append(parts[match.lastindex - 1])
            end = match.end()
        return [*around, text[end:]], found

    def restore(self, rewritten: str) -> str:
        """Returns a rewritten text in which only the original's placeholders are filled in.

        Raises PlaceholderLost unless it has each of them as often as the original does.
        """
        around, found = self.split(rewritten)
        lost = Counter(map(_without_spaces, self.parts)) - Counter(map(_without_spaces, found))
        for part in self.parts:
            if _without_spaces(part) in lost:
                raise PlaceholderLost(part)
        return "".join(self.escape(text) + part for text, part in zip(around, [*found, ""], strict=True))


def find_in_template(source: str) -> Placeholders:
    """Returns the expressions, whole blocks, comments and `${VARIABLES}` of one of a graph's templates."""
    return Placeholders(list(_walk_template(source)), _escape_jinja)


def _walk_template(source: str) -> Iterator[str]:
    markup = ""
    for _, kind, text in _JINJA.lex(source):
        if kind == "data" and not markup:
            yield from _VARIABLE.findall(text)
            continue
        markup += text
        if kind.endswith("_end") and _is_whole(markup):
            yield markup.strip()
            markup = ""


def _is_whole(markup: str) -> bool:
    try:
        _JINJA.parse(markup)
    except jinja2.TemplateSyntaxError:  # A block that is still open.
        return False
    return True


def _escape_jinja(text: str) -> str:
    return re.sub(r"\{(?=[{%#])", '{{ "{" }}', text)


def _match_with_any_spacing(part: str) -> str:
    return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", part)))


def _without_spaces(part: str) -> str:
    return "".join(part.split())
