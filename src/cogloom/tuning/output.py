"""The file that a tuning writes, which never replaces one that the user wrote."""

import difflib
from dataclasses import replace
from pathlib import Path

from cogloom.evals.suites.suite import Suite
from cogloom.spec.loader import load_program
from cogloom.spec.program import Program
from cogloom.stores.evals import StoredEval
from cogloom.tuning.candidates import Changes
from cogloom.tuning.graph_file import rewritten
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text, write_file
from cogloom.util.values import digest


class Output:
    """The tuned graph's file."""

    def __init__(self, path: Path, suite: Suite, stored: StoredEval) -> None:
        """Raises InputError if the result could not be written there, or would not load, so no search is wasted."""
        self.path = path
        self._earlier_marks: list[str] = (stored.summary() or {}).get("settings", {}).get("outputs", [])
        self._require_ours("Give -o a new name.")
        self.graph, self._original_file = _graph_to_tune(suite)
        self._require_usable(suite)
        self._original = read_text(self._original_file)

    def write(self, changes: Changes) -> str:
        """Writes the changed graph, and returns its diff from the original."""
        text = rewritten(self._original, changes, as_json=self.path.suffix.lower() == ".json")
        advice = "The search is saved: give the same command with another -o."
        self._require_ours(advice)  # A search can take hours.
        write_file(self.path, text, advice)
        diff = difflib.unified_diff(
            self._original.splitlines(), text.splitlines(), str(self._original_file), str(self.path), lineterm=""
        )
        return "\n".join(diff)

    def marks(self) -> list[str]:
        """Returns a digest of each file that tuning this suite has written, by which the next tuning knows them."""
        return sorted({*self._earlier_marks, self._mark()})

    def _mark(self) -> str:
        return digest(str(self.path.resolve()), self.path.read_bytes().hex())

    def _require_ours(self, advice: str) -> None:
        if self.path.exists() and (not self.path.is_file() or self._mark() not in self._earlier_marks):
            raise InputError(f"{self.path} exists already, and is not as tuning this suite wrote it. {advice}")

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


def _graph_to_tune(suite: Suite) -> tuple[Program, Path]:
    """Returns a suite's graph and its file. Raises InputError unless the graph is just as a file has it."""
    graph = suite.bare
    if graph is None or graph.source.file is None:
        raise InputError(
            "Only a graph's file can be tuned, since the result is one. Name it under the suite's `graph`."
        )
    first_variant = next(iter(suite.spec.variants.values()), None)
    if "nodes" not in graph.source.data or (first_variant and first_variant.changes):
        raise InputError(
            "The graph is not as its file has it. Tune a graph's own file, with no `set` in the first variant."
        )
    return graph, graph.source.file
