"""Writes changes into a graph's file. Only the nodes that change are written anew, so the diff is short."""

import io
import json
import textwrap
from collections import defaultdict
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import LiteralScalarString

from cogloom.tuning.candidates import Changes


def rewritten(text: str, changes: Changes, *, as_json: bool = False) -> str:
    """Returns the text of a graph's file with some changes, each of which is to a node's `with`."""
    by_node: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, value in changes.items():
        node, _, key = path.removeprefix("nodes.").rpartition(".with.")
        by_node[node][key] = value
    graph = _yaml().load(text)
    nodes = graph["nodes"]
    starts = {str(name): nodes.lc.key(name) for name in nodes}  # Each a line and a column.
    for name in nodes:
        if str(name) in by_node:
            _change_node(nodes, name, by_node[str(name)])
    if as_json:
        return json.dumps(graph, indent=2, ensure_ascii=False) + "\n"

    lines = text.splitlines(keepends=True)
    try:
        for name in sorted(by_node, key=starts.__getitem__, reverse=True):
            line, column = starts[name]
            _rewrite_node(lines, line, column, by_node[name])
        edited = "".join(lines)
        if _yaml().load(edited) == graph:
            return edited
    except (YAMLError, TypeError, ValueError):
        pass  # A node that uses an anchor, or shares its line, is not whole alone.
    return _dump(graph)


def write_yaml(data: Any) -> str:
    """Returns plain data as YAML, in which each text of several lines is a block."""
    yaml = _yaml()
    yaml.indent(mapping=2, sequence=2, offset=0)
    text = io.StringIO()
    yaml.dump(_readable(data), text)
    return text.getvalue()


def _rewrite_node(lines: list[str], start: int, indent: int, settings: dict[str, Any]) -> None:
    """Replaces the lines of the node that begins at `start`, and leaves the comments that follow it."""
    end = start + 1
    for at in range(start + 1, len(lines)):
        content = lines[at].lstrip()
        if not content:
            continue
        if len(lines[at]) - len(content) > indent:
            end = at + 1
        elif not content.startswith("#"):
            break
    node = _yaml().load("".join(line.removeprefix(" " * indent) for line in lines[start:end]))
    (name,) = node
    _change_node(node, name, settings)
    lines[start:end] = [textwrap.indent(_dump(node), " " * indent)]


def _change_node(nodes: Any, name: Any, settings: dict[str, Any]) -> None:
    node = nodes[name]
    is_shared = node.anchor.value or node.merge  # What is changed in place would then change in other nodes too.
    if is_shared:
        node = CommentedMap(node.items())
        nodes[name] = node
    block = node.get("with")
    is_changed_in_place = isinstance(block, CommentedMap) and not block.anchor.value and not is_shared
    if not is_changed_in_place:
        block = CommentedMap(block or {})
        node["with"] = block
    for key, value in settings.items():
        old = block.get(key)
        if is_changed_in_place and isinstance(old, CommentedSeq) and not old.anchor.value:
            # Examples are only added to, and the old ones keep their comments.
            old.extend(_readable(value[len(old) :]))
        else:
            block[key] = _readable(value)
    for mapping in (nodes, node, block):
        mapping.fa.set_block_style()


def _readable(value: Any) -> Any:
    """Returns a value in which each text of several lines is written as a block."""
    if isinstance(value, list):
        return list(map(_readable, value))
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items()}
    is_long = isinstance(value, str) and "\n" in value and value.replace("\n", "").isprintable()
    return LiteralScalarString(value) if is_long else value


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 10_000
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _dump(data: Any) -> str:
    text = io.StringIO()
    _yaml().dump(data, text)
    return text.getvalue()
