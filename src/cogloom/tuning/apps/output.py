"""The file that lists an app's changed texts, for its author to put in place."""

import json
from pathlib import Path
from typing import Any

from cogloom.stores.evals import StoredEval
from cogloom.tuning.apps.finding import AppText
from cogloom.tuning.candidates import Changes
from cogloom.tuning.graph_file import write_yaml
from cogloom.tuning.output import Output, write_diff


class AppOutput(Output):
    def __init__(self, path: Path, stored: StoredEval) -> None:
        super().__init__(path, stored)
        self.texts: dict[str, AppText] = {}  # By `where`, those that the search has found.

    def write(self, changes: Changes) -> str:
        entries = self.describe(changes)
        if self.path.suffix.lower() == ".json":
            self._write_text(json.dumps(entries, indent=2, ensure_ascii=False) + "\n")
        else:
            self._write_text(write_yaml(entries))
        diffs = [write_diff(entry["before"], entry["after"], entry["where"], str(self.path)) for entry in entries]
        return "\n".join(diffs)

    def describe(self, changes: Changes) -> list[dict[str, Any]]:
        return [
            {"where": where, "before": self.texts[where].wording.text, "after": after}
            for where, after in changes.items()
        ]
