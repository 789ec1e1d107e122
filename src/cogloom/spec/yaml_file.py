"""Reads YAML 1.2 (and so JSON) into a Source. Keys are always text, and so are dates, `yes` and `no`."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from cogloom.spec.source import At, Source
from cogloom.util.errors import GraphError, InputError, Problem
from cogloom.util.origin import kept_text
from cogloom.util.values import well_formed

MAX_DEPTH = 50
MAX_VALUES = 100_000
MAX_CHARACTERS = 20_000_000
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_TOO_MANY = f"made of more than {MAX_VALUES:,} values"
_TAG = "tag:yaml.org,2002:"
_PASTED_SPACES = re.compile(r"^[ \u00a0]*\u00a0[ \u00a0]*|(?<=\w:)\u00a0", re.M)
_FENCED = re.compile(r"\A(\s*)```\w*(\n.*\n)```\s*\Z", re.S)


def read_source(path: Path, read: Callable[[Path], str] = kept_text) -> Source:
    """Reads a YAML or JSON file, with the line of each key. Raises GraphError if nothing can be made of it."""
    try:
        text = read(path)
    except InputError as error:
        raise GraphError([Problem(error.code, str(error), str(path))]) from None
    # Web pages use no-break spaces, which look the same and mean the same to whoever pasted them.
    text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    text = _FENCED.sub(r"\1\2", text)  # As copied from a chat.
    if text.lstrip().startswith("{") and _is_json(text):
        text = text.replace("\t", " ")  # In JSON a real tab can only be spacing.
    source = Source(None, path)
    try:
        _require_few(text, path)
        _require_shallow(text, path)
        with warnings.catch_warnings(action="ignore"):
            roots = [root for root in _yaml().compose_all(text) if root.tag != _TAG + "null"]
    except YAMLError as error:
        raise GraphError([_explain_syntax_error(error, text, path)]) from None
    if len(roots) > 1:
        message = "a second document starts here. Keep one graph in a file."
        raise GraphError([Problem("syntax", message, str(path), roots[1].start_mark.line + 1)])
    if roots:
        source.data = _Builder(source).build(roots[0], ())
    return source


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _require_few(text: str, path: Path) -> None:
    """Raises GraphError if a file has too many values.

    They are counted by a parser in C, since ours would take seconds to get as far as the limit.
    """
    if sum(map(text.count, ",\n")) < MAX_VALUES:
        return
    import yaml

    count = 0
    levels: list[Iterator[int]] = []  # For each open collection, how much each of its next nodes counts.
    with suppress(yaml.YAMLError):  # That is for our own parser to explain.
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.NodeEvent):
                count += next(levels[-1]) if levels else 1
            if isinstance(event, yaml.MappingStartEvent):
                levels.append(cycle([0, 1]))  # Every other one is a key.
            elif isinstance(event, yaml.SequenceStartEvent):
                levels.append(cycle([1]))
            elif isinstance(event, yaml.CollectionEndEvent):
                levels.pop()
            if count > MAX_VALUES:
                raise _too_large(path, event, _TOO_MANY)


def _require_shallow(text: str, path: Path) -> None:
    if text.count("[") + text.count("{") + text.count("- ") < MAX_DEPTH * 4 and " " * MAX_DEPTH * 2 not in text:
        return  # Too little nesting to overflow the composer's stack, so the builder's count is enough.
    depth = 0
    for event in _yaml().parse(text):
        if isinstance(event, CollectionStartEvent):
            depth += 1
        elif isinstance(event, CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH:
            raise _too_large(path, event, _TOO_DEEP)


def _too_large(path: Path | None, where: Any, excess: str) -> GraphError:
    message = f"the file is {excess}, aliases included. Flatten it, or move parts into subgraphs."
    return GraphError([Problem("too-large", message, str(path), where.start_mark.line + 1)])


def _explain_syntax_error(error: Any, text: str, path: Path) -> Problem:
    line_index = _find_faulty_line(error, text)
    reason = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
    if "alias" in reason:  # Its name is not quoted, since it may be a password.
        reason = "an alias that is not defined"
        fix = "Put quotes around text that begins with *."
    else:
        lines = [*text.split("\n"), ""]
        fix = _suggest_syntax_fix(lines[line_index], text)
    return Problem("syntax", f"this is not valid YAML ({reason}). {fix}", str(path), line_index + 1)


def _find_faulty_line(error: Any, text: str) -> int:
    """Returns the line that a syntax error is on, counted from 0."""
    opening = getattr(error, "context_mark", None)
    if opening and "block" not in (error.context or "") and "token" not in (error.context or ""):
        return int(opening.line)  # An unclosed quote or bracket is noticed far from where it is.
    mark = getattr(error, "problem_mark", None)
    if mark:
        return int(mark.line)
    return text.count("\n", 0, getattr(error, "position", 0))


def _suggest_syntax_fix(line: str, text: str) -> str:
    if re.search(r"^\s*//", text, re.M):
        return "A comment begins with #, not //."
    if "\t" in line:
        return "Use spaces, not tabs."
    if re.search(r"[\u201c\u201d\u2018\u2019]", line):
        return "Use straight quotes, not curly ones."
    if re.search(r"\$\{|\{\{|\{%", line):
        return "Put quotes around text that holds ${...} or {{ ... }}."
    if re.search(r'"[^"]*\\', line):
        return "Inside double quotes a backslash is an escape. Use / in paths, or single quotes."
    return 'Check its indentation, quotes and brackets, and quote text that holds ": ".'


def _is_a_ground_truth(at: At) -> bool:
    """Tells whether a place holds a right answer of a scenario, in a suite or in a file of them."""
    match at:
        case (int(), str(key), *inside) | ("scenarios" | "cases" | "tests", int(), str(key), *inside):
            is_the_answer = all(isinstance(step, int) for step in inside)  # And not a field of it.
            names = ("ground_truth", "expected", "ideal", "target", "reference", "answer")
            return is_the_answer and key.startswith(names)
    return False


def _is_a_name(at: At) -> bool:
    """Tells whether the text at a place is taken as it is. A node may be called `true`, and an answer be `1.10`."""
    match at:
        case ("start" | "name",) | ("nodes", _, "next" | "on_error") | ("nodes", _, "routes", _):
            return True
        case ("scenarios" | "cases", int(), "ground_truth" | "expected" | "expected_output" | "ideal" | "id" | "input"):
            return True
    return False


class _Builder:
    """Turns YAML's nodes into plain data, and notes the line of each key in the source."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._constructor = _yaml().constructor
        self._count = 0
        self._characters = 0

    def build(self, node: Any, at: At, depth: int = 0) -> Any:
        self._count_node(node, depth)
        if isinstance(node, MappingNode):
            return self._build_mapping(node, at, depth)
        if isinstance(node, SequenceNode):
            self._source.lines |= {(*at, index): item.start_mark.line + 1 for index, item in enumerate(node.value)}
            return [self.build(item, (*at, index), depth + 1) for index, item in enumerate(node.value)]
        return self._build_scalar(node, at)

    def _count_node(self, node: Any, depth: int) -> None:
        """Raises GraphError once the data is too large. An alias counts each time that it is used."""
        self._count += 1
        if depth > MAX_DEPTH:
            raise _too_large(self._source.file, node, _TOO_DEEP)
        if self._count > MAX_VALUES:
            raise _too_large(self._source.file, node, _TOO_MANY)
        if isinstance(node, ScalarNode):
            self._characters += len(node.value)
        if self._characters > MAX_CHARACTERS:
            raise _too_large(self._source.file, node, f"longer than {MAX_CHARACTERS:,} characters")

    def _build_scalar(self, node: Any, at: At) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if _is_a_name(at) and kind in ("bool", "int", "float"):
            return node.value
        if _is_a_ground_truth(at) and re.fullmatch(r"\d+\.\d+0", node.value):  # As a number, 3.10 would be 3.1.
            return node.value
        if kind in ("null", "bool", "int", "float") and not re.fullmatch(r"0\d+", node.value):
            try:
                return self._constructor.construct_object(node)
            except (ValueError, KeyError, IndexError):
                pass
        elif kind not in ("str", "int", "timestamp", "value", "merge"):
            self._source.report(at, "syntax", "YAML reads text that begins with ! as a tag. Put quotes around it.")
        return well_formed(node.value)

    def _build_mapping(self, node: Any, at: At, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        entries: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                message = 'this reads as a mapping used as a key. Put quotes around a template: "{{ ... }}".'
                raise GraphError([Problem("syntax", message, str(self._source.file), line)])
            name = well_formed(key.value)
            if key.tag == _TAG + "merge":
                inherited = self._build_bases(value, at, depth) | inherited
            elif name in entries:
                message = f'"{name}" is already set on line {lines[name]}. Remove or rename one of them.'
                self._source.problems.append(Problem("duplicate-key", message, str(self._source.file), line))
            else:
                lines[name] = line
                self._source.lines[*at, name] = line
                entries[name] = self.build(value, (*at, name), depth + 1)
        return inherited | entries

    def _build_bases(self, node: Any, at: At, depth: int) -> dict[str, Any]:
        """Returns the entries that a `<<` key merges in. Of several mappings, the earlier ones win."""
        bases = node.value if isinstance(node, SequenceNode) else [node]
        merged: dict[str, Any] = {}
        for base in bases:
            entries = self.build(base, at, depth + 1)
            if isinstance(entries, dict):
                merged = entries | merged
            else:
                self._source.report(at, "syntax", "<< merges mappings only. Point it at one.")
        return merged
