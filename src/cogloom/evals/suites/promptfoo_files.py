"""Gathers the tests of a promptfoo file, with its `defaultTest` and all that `file://` and `$ref` point to."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cogloom.evals.suites.promptfoo_tables import gather_cells
from cogloom.evals.suites.scenarios import Row, has_an_input
from cogloom.spec.source import Source
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text
from cogloom.util.imports import locate
from cogloom.util.tabular import Placed, json_values

_PREFIX = "file://"
_DOCUMENTS = (".yaml", ".yml", ".json")
_MAX_BYTES = 256 * 2**20
_MAX_DEPTH = 20  # Of references that lead to references.
_NAMES_TESTS = re.compile(r"\w+://.*|\S+\.(?:ya?ml|jsonl?|csv|xlsx?|py|[cm]?[jt]s)(?:[:#]\w+)?")


@dataclass(frozen=True)
class References:
    """Where a test's references lead."""

    folder: Path  # That of the file which the suite names. A `file://` starts from it.
    document: Any = None  # A `$ref` points into it.
    depth: int = 0

    def fill_test(self, test: Row, place: str) -> Row:
        """Returns a test in which each reference among its variables and assertions is replaced."""
        variables = test.get("vars") or {}
        if isinstance(variables, str | list):  # One or more files of variables.
            names = [variables] if isinstance(variables, str) else variables
            variables = {}
            for name in names:
                variables |= _require_mapping(self.read(str(name), place), f"{place}: {name}")
        variables = _require_mapping(self.follow(variables, place), f"{place}: `vars`")
        return test | {"vars": variables, "assert": self._fill_assertions(test.get("assert") or [], place)}

    def follow(self, value: Any, place: str) -> Any:
        """Returns what a `file://` or a `$ref` points to. Any other value is returned as it is."""
        if isinstance(value, str) and value.startswith(_PREFIX):
            return self.read(value, place)
        if not isinstance(value, dict) or "$ref" not in value:
            return value
        target = self.deepen(place).follow(self._look_up(str(value["$ref"]), place), place)
        beside = {key: item for key, item in value.items() if key != "$ref"}
        return target | beside if isinstance(target, dict) else target

    def read(self, reference: str, place: str) -> Any:
        """Returns the data of a YAML or JSON file, or the text of a .txt file."""
        path = locate(reference.removeprefix(_PREFIX), self.folder)
        if path.suffix.lower() not in (*_DOCUMENTS, ".txt"):
            raise InputError(
                f"{place}: {reference} cannot be read. Only .yaml, .json and .txt can, and no code is run."
            )
        if not path.is_file():
            raise InputError(f"{place}: there is no file {path}. Correct {reference}.")
        if path.suffix.lower() == ".txt":
            return read_text(path).strip()
        return _read_document(path).data

    def _fill_assertions(self, declared: Any, place: str) -> list[Row]:
        declared = self.follow(declared, place)
        if not isinstance(declared, list):
            raise InputError(f"{place}: `assert` is a list, as in [{{type: contains, value: Lima}}].")
        assertions = []
        for item in declared:
            assertion = self.follow(item, place)
            if isinstance(assertion, list):  # A file of several.
                assertions += self.deepen(place)._fill_assertions(assertion, place)
            else:
                assertions.append(self._fill_assertion(_require_mapping(assertion, f"{place}: an assertion"), place))
        return assertions

    def _fill_assertion(self, assertion: Row, place: str) -> Row:
        if "assert" in assertion:
            return assertion | {"assert": self.deepen(place)._fill_assertions(assertion["assert"], place)}
        value = assertion.get("value")
        if isinstance(value, list):
            return assertion | {"value": [self.follow(item, place) for item in value]}
        is_a_schema = isinstance(value, dict) and value.keys() != {"$ref"}  # Its own `$ref` stays.
        return assertion if is_a_schema else assertion | {"value": self.follow(value, place)}

    def _look_up(self, pointer: str, place: str) -> Any:
        file, _, steps = pointer.partition("#")
        target = self.read(file, place) if file else self.document
        for step in steps.split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            if not isinstance(target, dict) or step not in target:
                raise InputError(f'{place}: $ref "{pointer}" leads nowhere. Correct it, or write the value in place.')
            target = target[step]
        return target

    def deepen(self, place: str) -> "References":
        if self.depth >= _MAX_DEPTH:
            raise InputError(f"{place}: a `file://` or a `$ref` leads back to itself. Remove it.")
        return replace(self, depth=self.depth + 1)


def read_config(path: Path, read_rows: Callable[[Path], Iterable[Placed]]) -> list[Placed] | None:
    """Returns the tests of a promptfoo configuration, or None if the file is not one.

    `read_rows` reads a table or JSON Lines. Raises InputError for whatever would change the tests and cannot be read.
    """
    source = _find_config(path)
    if source is None:
        return None
    config = source.data
    for key in ("scenarios", "extensions"):
        if config.get(key):
            raise InputError(f"{path}: promptfoo's `{key}` is not read. Remove it, and write each test under `tests`.")
    references = References(path.parent, config)
    place = f"{path}: `defaultTest`"
    defaults = _require_mapping(references.follow(config.get("defaultTest") or {}, place), place)
    defaults = references.fill_test(defaults, place)
    tests = _list_tests(source, ("tests",), references, read_rows)
    return [(place, _with_defaults(test, defaults, place)) for place, test in tests]


def _find_config(path: Path) -> Source | None:
    if path.suffix.lower() not in _DOCUMENTS:
        return None
    if not re.search(r"\b(?:tests|defaultTest)[\"']?\s*:", read_text(path, _MAX_BYTES)):
        return None
    source = _read_document(path)
    if not isinstance(source.data, dict) or has_an_input(source.data) or "cases" in source.data:
        return None
    return source if source.data.keys() & {"tests", "defaultTest", "providers"} else None


def _read_document(path: Path) -> Source:
    if path.suffix.lower() == ".json":
        values = [value for _, value in json_values(read_text(path, _MAX_BYTES), path)]
        return Source(values[0] if len(values) == 1 else values, path)
    source = read_source(path, read_text)
    if source.problems:
        raise GraphError(source.problems)
    return source


def _list_tests(
    source: Source, at: tuple[str, ...], references: References, read_rows: Callable[[Path], Iterable[Placed]]
) -> Iterator[Placed]:
    """Yields the tests at a place in a document. Each entry there is a test, or names files of tests."""
    entries = source.data.get(at[0]) if at else source.data
    if not isinstance(entries, list):
        entries = [entries] if entries else []
    for index, listed in enumerate(entries):
        line = source.lines.get((*at, index))
        place = f"{source.file}:{line}" if line else f"{source.file}: scenario {index + 1}"
        entry = references.follow(listed, place) if isinstance(listed, dict) else listed
        if isinstance(entry, dict) and "path" in entry and not has_an_input(entry):
            entry = _PREFIX + str(entry["path"]).removeprefix(_PREFIX)
        if isinstance(entry, str) and _NAMES_TESTS.fullmatch(entry):
            for path in _find_test_files(entry, references.folder, place):
                yield from _read_tests(path, references.deepen(place), read_rows)
        elif isinstance(entry, dict) and entry.keys() & {"vars", "assert"} and not has_an_input(entry):
            yield place, references.fill_test(_locate_variables(entry, source), place)
        else:
            yield place, entry


def _locate_variables(test: Row, source: Source) -> Row:
    """Makes a plain path under `vars` start from the file that has the test."""
    name = test.get("vars")
    if isinstance(name, str) and not name.startswith(_PREFIX):
        return test | {"vars": str(locate(name, source.folder).absolute())}
    return test


def _find_test_files(reference: str, folder: Path, place: str) -> list[Path]:
    pattern = reference.removeprefix(_PREFIX)
    if "://" in pattern or not pattern.lower().endswith((*_DOCUMENTS, ".jsonl", ".csv", ".xlsx", "*")):
        raise InputError(f"{place}: tests are not read from {reference}. Save them as .yaml, .json or .csv.")
    names = sorted(glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    if not names:
        raise InputError(f"{place}: no file is at {reference}. Give a path from {folder.absolute()}.")
    return [folder / name for name in names]


def _read_tests(path: Path, references: References, read_rows: Callable[[Path], Iterable[Placed]]) -> Iterator[Placed]:
    if path.suffix.lower() in _DOCUMENTS:
        source = _read_document(path)
        yield from _list_tests(source, (), replace(references, document=source.data), read_rows)
        return
    for place, row in read_rows(path):
        test = _require_mapping(row, f"{place}: a test")
        if path.suffix.lower() != ".jsonl":
            test = gather_cells(test, place)
        yield place, references.fill_test(test, place)


def _with_defaults(test: Any, defaults: Row, place: str) -> Any:
    """Returns a test with what `defaultTest` gives it. Assertions are added up, and otherwise the test's own win."""
    if not any(value not in (None, [], {}) for value in defaults.values()):
        return test
    if not isinstance(test, dict) or has_an_input(test):
        raise InputError(f"{place}: `defaultTest` applies only to promptfoo's tests. Put the input under `vars`.")
    merged = defaults | test
    for key in ("vars", "options", "metadata"):
        usual = _require_mapping(defaults.get(key) or {}, f"{place}: `{key}` of `defaultTest`")
        merged[key] = usual | _require_mapping(test.get(key) or {}, f"{place}: `{key}`")
    merged["assert"] = test.get("assert", [])
    if not merged["options"].get("disableDefaultAsserts"):
        merged["assert"] = defaults["assert"] + merged["assert"]
    return merged


def _require_mapping(value: Any, what: str) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{what} should hold keys and values.")
    return value
