"""A suite's recording: one JSON file, in which each long text stands once. A case's part of it is a tape."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cogloom.core.calls import ToolOutcome
from cogloom.core.recorded_calls import RecordedCall
from cogloom.engine.hook import CallKind
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.replay import Recording
from cogloom.nodes.prompt_settings import digest_of_prompts
from cogloom.util.errors import InputError
from cogloom.util.files import replace_file
from cogloom.util.tabular import read_saved
from cogloom.util.values import digest, map_strings

VERSION = 1
_LONG = 200  # Characters. A text of this length is stored once, and referred to.
_REFERENCE = "text:"


@dataclass(frozen=True)
class Tape:
    """One case's recorded calls."""

    started: str
    setting: str  # A digest of the user and the tool context that they were made with.
    calls: list[dict[str, Any]]
    seconds: float | None
    scores: dict[str, float]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Tape":
        return cls(data["started"], data["setting"], list(data["calls"]), data["seconds"], dict(data.get("scores", {})))

    def as_json(self) -> dict[str, Any]:
        data = {"started": self.started, "setting": self.setting, "calls": self.calls, "seconds": self.seconds}
        if self.scores:
            return data | {"scores": self.scores}
        return data


class RecordingFile:
    """A recording that was read in order to replay some kinds of call. Raises InputError if it cannot be read."""

    def __init__(self, path: Path, replays: tuple[CallKind, ...]) -> None:
        if not path.exists():
            raise InputError(f"There is no recording at {path}. Make one with --record.", "no-file")
        data = read_saved(path, VERSION)
        try:
            self._tapes = _tapes_in(data)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise InputError(f"{path} is not a recording, or is damaged. Record it again with --record.") from None
        self._replays = replays
        self.fingerprint = digest(replays, data)
        self._has_older_prompts = data.get("prompts") != digest_of_prompts()

    def recording_for(self, key: str, setting: str = "") -> Recording:
        """Returns the hook that replays a case. Calls that were made with another `setting` do not count."""
        tape = self._tapes.get(key)
        if tape is None or tape.setting != setting:
            return Recording(self._replays)
        scores = dict(tape.scores)
        if "model" not in self._replays:
            tool_calls = [call for call in tape.calls if call["kind"] == "tool"]
            return Recording(self._replays, tape.started, tool_calls, scores=scores)
        return Recording(self._replays, tape.started, list(tape.calls), tape.seconds, scores, self._has_older_prompts)

    def tool_calls_of(self, key: str, setting: str) -> list[RecordedCall]:
        return [
            RecordedCall(call["asked"]["tool"], call["asked"]["arguments"], ToolOutcome.model_validate(call["outcome"]))
            for call in self.recording_for(key, setting).calls
            if call["kind"] == "tool"
        ]


@dataclass
class Recorder:
    """Records and replays the cases of one eval. By default it does neither."""

    suite: Suite
    replayed: RecordingFile | None = None
    is_recording: bool = False
    _tapes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def recording_for(self, key: str, scenario: Scenario) -> Recording | None:
        """Returns the hook that records or replays a case, if the eval does either."""
        if self.replayed:
            return self.replayed.recording_for(key, self.suite.setting_of(scenario))
        if self.is_recording:
            return Recording()
        return None

    def add_tape(self, key: str, scenario: Scenario, recording: Recording, seconds: float | None) -> dict[str, Any]:
        """Keeps a case's calls for the file, and returns them as JSON."""
        tape = Tape(recording.started, self.suite.setting_of(scenario), recording.calls, seconds, recording.scores)
        self._tapes[key] = tape.as_json()
        return self._tapes[key]

    def write_file(self) -> None:
        _write_tapes(self.suite.recording, self._tapes)


def _tapes_in(data: dict[str, Any]) -> dict[str, Tape]:
    texts = data["texts"]
    cases = map_strings(data["cases"], lambda text: texts[text] if text.startswith(_REFERENCE) else text)
    return {key: Tape.from_json(tape) for key, tape in cases.items()}


def _write_tapes(path: Path, tapes: Mapping[str, dict[str, Any]]) -> None:
    texts: dict[str, str] = {}

    def refer_to(text: str) -> str:
        if len(text) < _LONG and not text.startswith(_REFERENCE):
            return text
        reference = _REFERENCE + digest(text)
        texts[reference] = text
        return reference

    cases = map_strings(dict(sorted(tapes.items())), refer_to)
    data = {"version": VERSION, "prompts": digest_of_prompts(), "cases": cases, "texts": texts}
    replace_file(path, json.dumps(data, indent=1) + "\n")
