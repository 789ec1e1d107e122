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
MAX_VALUES, MAX_CHARACTERS = 100_000, 20_000_000
_TOO_MANY = f"made of more than {MAX_VALUES:,} values"
_TAG = "tag:yaml.org,2002:"
_PASTED_SPACES = re.compile(r"^[ \u00a0]*\u00a0[ \u00a0]*|(?<=\w:)\u00a0", re.M)
_FENCED = re.compile(r"\A(\s*)```\w*(\n.*\n)```\s*\Z", re.S)


def read_source(path: Path, read: Callable[[Path], str] = kept_text) -> Source:
    """Raises GraphError if nothing can be made of the file."""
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
        raise GraphError([_syntax_problem(error, text, path)]) from None
    if len(roots) > 1:
        message = "a second document starts here. Keep one graph in a file."
        raise GraphError([Problem("syntax", message, str(path), roots[1].start_mark.line + 1)])
    source.data = _Builder(source).value(roots[0], ()) if roots else None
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
    """Counted by a parser in C, since ours would take seconds to get as far as the limit."""
    if sum(map(text.count, ",\n")) < MAX_VALUES:
        return
    import yaml

    count, levels = 0, list[Iterator[int]]()
    with suppress(yaml.YAMLError):  # That is for our own parser to explain.
        for event in yaml.parse(text, yaml.CSafeLoader):
            if isinstance(event, yaml.NodeEvent):
                count += next(levels[-1]) if levels else 1
            if isinstance(event, yaml.CollectionStartEvent):  # In a mapping, every other one is a key.
                levels.append(cycle([0, 1] if isinstance(event, yaml.MappingStartEvent) else [1]))
            elif isinstance(event, yaml.CollectionEndEvent):
                levels.pop()
            if count > MAX_VALUES:
                raise _too_large(path, event, _TOO_MANY)


def _require_shallow(text: str, path: Path) -> None:
    if text.count("[") + text.count("{") + text.count("- ") < MAX_DEPTH * 4 and " " * MAX_DEPTH * 2 not in text:
        return  # Too little nesting to overflow the composer's stack, so the builder's count is enough.
    depth = 0
    for event in _yaml().parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _too_large(path, event, f"nested more than {MAX_DEPTH} deep")


def _too_large(path: Path | None, where: Any, how: str) -> GraphError:
    message = f"the file is {how}, aliases included. Flatten it, or move parts into subgraphs."
    return GraphError([Problem("too-large", message, str(path), where.start_mark.line + 1)])


def _syntax_problem(error: Any, text: str, path: Path) -> Problem:
    mark = getattr(error, "problem_mark", None)
    number = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    opened = getattr(error, "context_mark", None)
    if opened and "block" not in (error.context or "") and "token" not in (error.context or ""):
        number = opened.line  # An unclosed quote or bracket is noticed far from where it is.
    line = [*text.split("\n"), ""][number]
    if re.search(r"^\s*//", text, re.M):
        fix = "A comment begins with #, not //."
    elif "\t" in line:
        fix = "Use spaces, not tabs."
    elif re.search(r"[\u201c\u201d\u2018\u2019]", line):
        fix = "Use straight quotes, not curly ones."
    elif re.search(r"\$\{|\{\{|\{%", line):
        fix = "Put quotes around text that holds ${...} or {{ ... }}."
    elif re.search(r'"[^"]*\\', line):
        fix = "Inside double quotes a backslash is an escape. Use / in paths, or single quotes."
    else:
        fix = 'Check its indentation, quotes and brackets, and quote text that holds ": ".'
    what = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be read")
    if "alias" in what:  # Its name is not quoted, since it may be a password.
        what, fix = "an alias that is not defined", "Put quotes around text that begins with *."
    return Problem("syntax", f"this is not valid YAML ({what}). {fix}", str(path), number + 1)


def _is_a_name(at: At) -> bool:
    """A node may be called `true`, and a right answer be `1.10`, so there the text is taken as it is."""
    match at:
        case ("start" | "name",) | ("nodes", _, "next" | "on_error") | ("nodes", _, "routes", _):
            return True
        case ("scenarios" | "cases", int(), "ground_truth" | "expected" | "expected_output" | "ideal" | "id" | "input"):
            return True
    return False


class _Builder:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._constructor = _yaml().constructor
        self._count = self._characters = 0

    def value(self, node: Any, at: At, depth: int = 0) -> Any:
        self._count += 1
        if depth > MAX_DEPTH:
            raise _too_large(self._source.file, node, f"nested more than {MAX_DEPTH} deep")
        if self._count > MAX_VALUES:
            raise _too_large(self._source.file, node, _TOO_MANY)
        self._characters += len(node.value) if isinstance(node, ScalarNode) else 0
        if self._characters > MAX_CHARACTERS:
            raise _too_large(self._source.file, node, f"longer than {MAX_CHARACTERS:,} characters")
        if isinstance(node, MappingNode):
            return self._mapping(node, at, depth)
        if isinstance(node, SequenceNode):
            self._source.lines |= {(*at, i): item.start_mark.line + 1 for i, item in enumerate(node.value)}
            return [self.value(item, (*at, index), depth + 1) for index, item in enumerate(node.value)]
        kind = str(node.tag).removeprefix(_TAG)
        if _is_a_name(at) and kind in ("bool", "int", "float"):
            return node.value
        if kind in ("null", "bool", "int", "float") and not re.fullmatch(r"0\d+", node.value):
            try:
                return self._constructor.construct_object(node)
            except (ValueError, KeyError, IndexError):
                pass
        elif kind not in ("str", "int", "timestamp", "value", "merge"):
            self._source.report(at, "syntax", "YAML reads text that begins with ! as a tag. Put quotes around it.")
        return well_formed(node.value)

    def _mapping(self, node: Any, at: At, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, ScalarNode):
                message = 'this reads as a mapping used as a key. Put quotes around a template: "{{ ... }}".'
                raise GraphError([Problem("syntax", message, str(self._source.file), line)])
            name = well_formed(key.value)
            if key.tag == _TAG + "merge":
                for base in value.value if isinstance(value, SequenceNode) else [value]:
                    if isinstance(merged := self.value(base, at, depth + 1), dict):
                        inherited = merged | inherited
                    else:
                        self._source.report(at, "syntax", "<< merges mappings only. Point it at one.")
            elif name in own:
                message = f'"{name}" is already set on line {lines[name]}. Remove or rename one of them.'
                self._source.problems.append(Problem("duplicate-key", message, str(self._source.file), line))
            else:
                self._source.lines[*at, name] = lines[name] = line
                own[name] = self.value(value, (*at, name), depth + 1)
        return inherited | own
