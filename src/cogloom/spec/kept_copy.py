"""Loads a run's own copy of its graph with today's Python code, which may have been renamed or moved since."""

import json
import os
from pathlib import Path
from typing import Any

from cogloom.spec.bind_nodes import GRAPH_SUFFIXES
from cogloom.spec.loader import load_file
from cogloom.spec.program import Program
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError
from cogloom.util.files import read_text
from cogloom.util.origin import Origin, reading_from


def load_kept_copy(origin: Origin, today: Origin | None) -> Program:
    """Returns the graph that a run began with. Raises GraphError if it does not fit today's code.

    If the copy no longer loads as it is, it takes its tools and the names of its Python code from today's files.
    `today` is the origin of the graph as it now is, if the caller has that.
    """
    try:
        return load_file(Path(origin.file), origin.model_copy(deep=True))
    except GraphError:
        updated = _update_copy(origin, today)
        if updated == origin:
            raise
    return load_file(Path(updated.file), updated)


def tools_declared_in(origin: Origin) -> set[str]:
    """Returns the keys under `tools` in all of a copy's graph files."""
    return {key for data in _read_graph_files(origin).values() for key in _section(data, "tools")}


def _update_copy(origin: Origin, today: Origin | None) -> Origin:
    """Returns a copy that is where the project now is, and that names its code as today's files do."""
    if today and not Path(origin.file).exists():
        origin = _move_copy(origin, today)
    texts = dict(origin.texts)
    for name, kept in _read_graph_files(origin).items():
        try:
            current = read_source(Path(name), read_text).data
        except GraphError:  # That file is gone, or is broken.
            continue
        updated = _update_graph(kept, current)
        if updated != kept:
            texts[name] = json.dumps(updated, ensure_ascii=False, indent=1)
    return origin.model_copy(update={"texts": texts}, deep=True)


def _move_copy(origin: Origin, today: Origin) -> Origin:
    """Returns a copy whose files lie around today's graph file as they lay around its own."""
    old_folder = Path(origin.file).parent
    new_folder = Path(today.file).parent
    texts = {}
    for name, text in origin.texts.items():
        moved = os.path.normpath(new_folder / os.path.relpath(name, old_folder))
        texts[today.file if name == origin.file else moved] = text
    folder = origin.folder if Path(origin.folder).exists() else today.folder
    return origin.model_copy(update={"file": today.file, "folder": folder, "texts": texts})


def _read_graph_files(origin: Origin) -> dict[str, Any]:
    """Returns the data of a copy's YAML and JSON files, by path. It leaves out those that cannot be read."""
    found = {}
    with reading_from(origin):
        for name in origin.texts:
            if not name.lower().endswith(GRAPH_SUFFIXES):
                continue
            try:
                found[name] = read_source(Path(name)).data
            except GraphError:
                continue
    return found


def _update_graph(kept: Any, current: Any) -> Any:
    """Returns a kept graph with today's tools and references. Its nodes, edges, state and prompts stay."""
    updated = _update_references(kept, current)
    if not (_section(kept, "nodes") and _section(current, "nodes")):
        return updated
    _take_key(updated, current, "tools")
    for name, node in _section(updated, "nodes").items():
        current_node = _section(current["nodes"], name)
        if not current_node:
            continue
        _take_key(node, current_node, "tools")
        has_parameters_in_code = node.get("use") == "tool" or _is_python(node.get("use"))
        if has_parameters_in_code:
            _take_key(node, current_node, "use")
            _take_key(node, current_node, "with")
    return updated


def _update_references(kept: Any, current: Any) -> Any:
    """Returns a copy of `kept` in which each file.py:name is the one that `current` has in the same place."""
    if isinstance(kept, dict):
        others = current if isinstance(current, dict) else {}
        return {key: _update_references(value, others.get(key)) for key, value in kept.items()}
    if isinstance(kept, list) and isinstance(current, list) and len(kept) == len(current):
        return list(map(_update_references, kept, current))
    is_reference = all(isinstance(value, str) and ".py:" in value for value in (kept, current))
    return current if is_reference else kept


def _is_python(use: Any) -> bool:
    return isinstance(use, str) and ":" in use and not use.lower().endswith(GRAPH_SUFFIXES)


def _take_key(target: dict[str, Any], source: dict[str, Any], key: str) -> None:
    if key in source:
        target[key] = source[key]
    else:
        target.pop(key, None)


def _section(data: Any, key: str) -> dict[str, Any]:
    section = data.get(key) if isinstance(data, dict) else None
    return section if isinstance(section, dict) else {}
