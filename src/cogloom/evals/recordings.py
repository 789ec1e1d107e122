"""A suite's recording: one JSON file, in which each long text stands once."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cogloom.core.recording import Kind, Recording
from cogloom.util.errors import InputError
from cogloom.util.files import replace_file
from cogloom.util.tabular import read_saved
from cogloom.util.values import digest, map_strings

VERSION = 1
_LONG, _MARK = 200, "text:"


def write_recording(path: Path, recordings: Mapping[str, dict[str, Any]]) -> None:
    texts: dict[str, str] = {}

    def refer(text: str) -> str:
        if len(text) < _LONG and not text.startswith(_MARK):
            return text
        texts[name := _MARK + digest(text)] = text
        return name

    cases = map_strings(dict(sorted(recordings.items())), refer)
    replace_file(path, json.dumps({"version": VERSION, "cases": cases, "texts": texts}, indent=1) + "\n")


class RecordingFile:
    def __init__(self, path: Path, replays: tuple[Kind, ...]) -> None:
        if not path.exists():
            raise InputError(f"There is no recording at {path}. Make one with --record.", "no-file")
        data = read_saved(path, VERSION)
        try:
            texts = data["texts"]
            cases = map_strings(data["cases"], lambda text: texts[text] if text.startswith(_MARK) else text)
            self._cases = {
                key: (c["setting"], c["started"], list(c["calls"]), c["seconds"], dict(c.get("scores", {})))
                for key, c in cases.items()
            }
        except (LookupError, TypeError, ValueError, AttributeError):
            raise InputError(f"{path} is not a recording, or is damaged. Record it again with --record.") from None
        self._replays, self.fingerprint = replays, digest(replays, data)

    def recording_for(self, key: str, setting: str = "") -> Recording:
        """Calls that were made for another user, or with another tool context, do not count."""
        if key not in self._cases or self._cases[key][0] != setting:
            return Recording(self._replays)
        _, started, calls, seconds, scores = self._cases[key]
        return Recording(
            self._replays, started, list(calls), seconds if "model" in self._replays else None, scores=dict(scores)
        )
