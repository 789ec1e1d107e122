"""A suite's recording: one JSON file, in which each long text stands once."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cogloom.core.calls import ToolOutcome
from cogloom.core.recorded_calls import RecordedCall
from cogloom.engine.hook import CallKind
from cogloom.hooks.replay import Recording
from cogloom.nodes.prompt_settings import digest_of_prompts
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
    data = {"version": VERSION, "prompts": digest_of_prompts(), "cases": cases, "texts": texts}
    replace_file(path, json.dumps(data, indent=1) + "\n")


class RecordingFile:
    def __init__(self, path: Path, replays: tuple[CallKind, ...]) -> None:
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
        self._has_older_prompts = data.get("prompts") != digest_of_prompts()

    def recording_for(self, key: str, setting: str = "") -> Recording:
        """Calls that were made for another user, or with another tool context, do not count."""
        if key not in self._cases or self._cases[key][0] != setting:
            return Recording(self._replays)
        _, started, calls, seconds, scores = self._cases[key]
        if "model" not in self._replays:
            tool_calls = [call for call in calls if call["kind"] == "tool"]
            return Recording(self._replays, started, tool_calls, scores=dict(scores))
        return Recording(self._replays, started, list(calls), seconds, dict(scores), self._has_older_prompts)

    def tool_calls_of(self, key: str, setting: str) -> list[RecordedCall]:
        return [
            RecordedCall(call["asked"]["tool"], call["asked"]["arguments"], ToolOutcome.model_validate(call["outcome"]))
            for call in self.recording_for(key, setting).calls
            if call["kind"] == "tool"
        ]
