"""Adds scenarios to a file of them or to a suite, and leaves the rest of the file as it was typed."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from cogloom.evals.suites.scenario_files import MAX_FILE_BYTES
from cogloom.evals.suites.scenarios import Row, parse_scenarios
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import MAX_BYTES, read_text, replace_file
from cogloom.util.imports import locate

# Up to the first entry of a suite's gate, which is in braces or on a line below.
_GATE_OPENING = re.compile(r"^gate:(?: *\{|.*\n(?:\s*#.*\n)*\n*(?P<indent> +))", re.MULTILINE)


class Edits:
    """Files' new texts. They are read back as if they were written, and nothing is written until `save`."""

    def __init__(self) -> None:
        self.texts: dict[Path, str] = {}

    def read(self, path: Path, limit: int) -> str:
        return self.texts[path] if path in self.texts else read_text(path, limit)

    def save(self) -> None:
        for path, text in self.texts.items():
            replace_file(path, text)


def draft_scenarios(scenarios: Sequence[Row], path: Path, edits: Edits) -> Sequence[Row]:
    """Drafts scenarios in a .jsonl or .yaml file of them, or in a suite that lists them or names such a file.

    Returns those that are new. Raises InputError if none is, or if the file cannot be added to.
    """
    suffix = path.suffix.lower()
    if suffix not in (".jsonl", ".yaml", ".yml"):
        raise InputError(f"A scenario can be added only to a .jsonl or .yaml file, and not to {path}.")
    parse_scenarios((f"The run {scenario['id']} makes no scenario", scenario) for scenario in scenarios)
    text = edits.read(path, MAX_FILE_BYTES) if path.exists() or suffix != ".jsonl" else ""
    new = [scenario for scenario in scenarios if json.dumps(scenario["id"]) not in text]
    if not new:
        runs = f"the run {scenarios[0]['id']}" if len(scenarios) == 1 else "all of these runs"
        raise InputError(f"{path} has {runs} already.")
    if suffix == ".jsonl":
        edits.texts[path] = "\n".join([text.rstrip(), *map(as_line, new), ""]).lstrip()
        return new
    return _add_to_yaml(new, path, text, edits)


def draft_gates(gates: Mapping[str, Any], path: Path, edits: Edits) -> bool:
    """Adds entries to the `gate` that a suite has, if the file then reads as it did with those more. Tells whether."""
    text = edits.read(path, MAX_BYTES)
    suite = read_source(path, lambda _: text).data
    entries = [f"{as_line(name)}: {as_line(limits)}" for name, limits in gates.items()]
    opening = _GATE_OPENING.search(text)
    if opening is None:
        return False
    separator = f"\n{opening['indent']}" if opening["indent"] else ", "
    longer = text[: opening.end()] + separator.join([*entries, text[opening.end() :]])
    with suppress(GraphError):
        if read_source(path, lambda _: longer).data == suite | {"gate": {**gates, **suite["gate"]}}:
            edits.texts[path] = longer
            return True
    return False


def as_line(data: Any) -> str:
    """Returns data on one line, as JSON that YAML reads in the same way."""
    line = json.dumps(data, ensure_ascii=False)
    return line if line.isprintable() else json.dumps(data)


def as_item(scenario: Row, indent: int = 0) -> str:
    """Returns a scenario as an item of a YAML list, with a line for each key and for each tool result."""
    lines = []
    for key, value in scenario.items():
        if key == "tool_results" and value:
            lines += [f"{key}:", *(f"  - {as_line(result)}" for result in value)]
        else:
            lines.append(f"{key}: {as_line(value)}")
    margin = " " * indent
    return f"{margin}- " + f"\n{margin}  ".join(lines)


def _add_to_yaml(scenarios: Sequence[Row], path: Path, text: str, edits: Edits) -> Sequence[Row]:
    """Adds an item for each scenario, but only if the file then reads as it did, with those rows more."""
    source = read_source(path, lambda _: text)
    is_suite = isinstance(source.data, dict)
    rows = source.data.get("scenarios") if is_suite else source.data
    if isinstance(rows, str):
        scenario_file = locate(rows, path.parent)
        if scenario_file.resolve() != path.resolve():
            return draft_scenarios(scenarios, scenario_file, edits)
    if isinstance(rows, list) or rows is None:
        rows = rows or []
        wanted: Any = source.data | {"scenarios": [*rows, *scenarios]} if is_suite else [*rows, *scenarios]
        if rows:
            last_row = ("scenarios", len(rows) - 1) if is_suite else (len(rows) - 1,)
            longer = _insert_items(text, source.lines[last_row], scenarios)
        else:
            longer = _begin_list(text, scenarios, is_suite=is_suite)
        if len(longer.encode()) > MAX_BYTES:
            raise InputError(f"{path} would be too large for YAML. Keep its scenarios in a .jsonl file, and name that.")
        with suppress(GraphError):
            if read_source(path, lambda _: longer).data == wanted:
                edits.texts[path] = longer
                return scenarios
    raise InputError(f'{path} was left as it is. To be added to, it must list its scenarios, each after a "- ".')


def _begin_list(text: str, items: Sequence[Row], *, is_suite: bool) -> str:
    """Puts the first scenarios at the end of a file, in place of any empty list of them."""
    empty_list = r"^scenarios:[ \t]*(\[\s*\])?[ \t]*$\n?" if is_suite else r"^\[\s*\][ \t]*$\n?"
    lines = re.sub(empty_list, "", text, flags=re.M).splitlines()
    if is_suite:
        return "\n".join([*lines, "scenarios:", *(as_item(item, 2) for item in items), ""])
    return "\n".join([*lines, *map(as_item, items), ""])


def _insert_items(text: str, last: int, items: Sequence[Row]) -> str:
    """Puts items after the item of a YAML list that begins on the line `last`. All else stays as it was typed."""
    lines = text.removesuffix("\n").split("\n")
    dash_line = next((line for line in reversed(lines[:last]) if line.lstrip().startswith("-")), "")
    indent = len(dash_line) - len(dash_line.lstrip())
    end = last
    for number, line in enumerate(lines[last:], last + 1):
        if line.strip() and line[: indent + 1].isspace():
            end = number
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    return "\n".join([*lines[:end], *(as_item(item, indent) for item in items), *lines[end:], ""])
