"""The file that a tuning writes, which never replaces one that the user wrote."""

import difflib
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.evals.suites.suite import Suite
from cogloom.spec.loader import load_program
from cogloom.spec.program import Program
from cogloom.stores.evals import StoredEval
from cogloom.tuning.candidates import Changes
from cogloom.tuning.graph_file import rewritten
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text, write_file
from cogloom.util.values import digest


class Output(ABC):
    """The file with a tuning's result."""

    def __init__(self, path: Path, stored: StoredEval) -> None:
        """Raises InputError if the result could not be written there, so that no search is wasted."""
        self.path = path
        self._earlier_marks: list[str] = (stored.summary() or {}).get("settings", {}).get("outputs", [])
        self._require_ours("Give -o a new name.")

    @abstractmethod
    def write(self, changes: Changes) -> str:
        """Writes the file, and returns the changes as a diff."""

    @abstractmethod
    def describe(self, changes: Changes) -> list[dict[str, Any]]:
        """Returns the changes as the report lists them."""

    def marks(self) -> list[str]:
        """Returns a digest of each file that tuning this suite has written, by which the next tuning knows them."""
        return sorted({*self._earlier_marks, self._mark()})

    def _write_text(self, text: str) -> None:
        advice = "The search is saved: give the same command with another -o."
        self._require_ours(advice)  # A search can take hours.
        write_file(self.path, text, advice)

    def _mark(self) -> str:
        return digest(str(self.path.resolve()), self.path.read_bytes().hex())

    def _require_ours(self, advice: str) -> None:
        if self.path.exists() and (not self.path.is_file() or self._mark() not in self._earlier_marks):
            raise InputError(f"{self.path} exists already, and is not as tuning this suite wrote it. {advice}")


class GraphOutput(Output):
    """The tuned graph's file."""

    def __init__(self, path: Path, suite: Suite, stored: StoredEval) -> None:
        """Raises InputError if the result could not be written there, or would not load."""
        super().__init__(path, stored)
        self.graph, self._original_file = _graph_to_tune(suite)
        self._require_usable(suite)
        self._original = read_text(self._original_file)

    def write(self, changes: Changes) -> str:
        text = rewritten(self._original, changes, as_json=self.path.suffix.lower() == ".json")
        self._write_text(text)
        return write_diff(self._original, text, str(self._original_file), str(self.path))

    def describe(self, changes: Changes) -> list[dict[str, Any]]:
        return [{"path": path, "value": value} for path, value in changes.items()]

    def _require_usable(self, suite: Suite) -> None:
        inputs = [suite.source.file, *(graph.source.file for graph in self.graph.walk())]
        if self.path.exists() and any(file and file.exists() and self.path.samefile(file) for file in inputs):
            raise InputError(f"{self.path} is a file that the suite uses. Give -o a new name.")
        try:
            load_program(replace(self.graph.source, file=self.path.absolute(), problems=[]))
        except GraphError:
            raise InputError(
                f"The graph's paths would lead astray from {self.path}. Write it beside {self._original_file}."
            ) from None


def write_diff(before: str, after: str, old_name: str, new_name: str) -> str:
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), old_name, new_name, lineterm=""))


def _graph_to_tune(suite: Suite) -> tuple[Program, Path]:
    """Returns a suite's graph and its file. Raises InputError unless the graph is just as a file has it."""
    graph = suite.bare
    if graph is None or graph.source.file is None:
        raise InputError("Only a graph's file or a LangGraph app can be tuned. Name one under the suite's `graph`.")
    first_variant = next(iter(suite.spec.variants.values()), None)
    if "nodes" not in graph.source.data or (first_variant and first_variant.changes):
        raise InputError(
            "The graph is not as its file has it. Tune a graph's own file, with no `set` in the first variant."
        )
    return graph, graph.source.file
