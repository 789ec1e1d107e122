"""Reads and writes a suite's recording, which is a JSON file of the calls that each case made.

One case's part of the file is a tape. While a case runs, a `Recording` hook fills its tape or answers from it. Prompts
repeat a lot, so the file has each long text once, under `texts`, and the tapes refer to it.
"""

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
from cogloom.hooks.recording import Recording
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

    started: str  # When the case began. A replay's clock starts there, so that prompts which tell the time match.
    setting: str  # A digest of the user and the tool context that they were made with.
    calls: list[dict[str, Any]]
    seconds: float | None  # How long the case took.
    scores: dict[str, float]  # What the user's own evaluators gave, for a replay to check its scores against.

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

    def empty_recording(self) -> Recording:
        """Returns a hook that replays the same kinds of call but has no answers, so that each such call is a miss."""
        return Recording(self._replays)

    def recording_for(self, key: str, setting: str) -> Recording:
        """Returns the hook that replays the case with this key.

        `setting` is a digest of the case's user and tool context. A tape that was made with others is not used.
        """
        tape = self._tapes.get(key)
        if tape is None or tape.setting != setting:
            return self.empty_recording()
        scores = dict(tape.scores)
        if (
            "model" not in self._replays
        ):  # The models are called anew, so their old calls and the old time do not apply.
            tool_calls = [call for call in tape.calls if call["kind"] == "tool"]
            return Recording(self._replays, tape.started, tool_calls, scores=scores)
        return Recording(self._replays, tape.started, list(tape.calls), tape.seconds, scores, self._has_older_prompts)

    def tool_calls_of(self, key: str, setting: str) -> list[RecordedCall]:
        """Returns the tool calls on a case's tape, with their outcomes."""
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
        """Replaces the suite's recording with the tapes that were added."""
        _write_tapes(self.suite.recording, self._tapes)


def _tapes_in(data: dict[str, Any]) -> dict[str, Tape]:
    """Returns a recording's tapes by case, with each reference replaced by its text."""
    texts = data["texts"]

    def resolve(text: str) -> str:
        return texts[text] if text.startswith(_REFERENCE) else text

    cases = map_strings(data["cases"], resolve)
    return {key: Tape.from_json(tape) for key, tape in cases.items()}


def _write_tapes(path: Path, tapes: Mapping[str, dict[str, Any]]) -> None:
    """Writes a recording's file, with each long text stored once and replaced in the tapes by a reference."""
    texts: dict[str, str] = {}

    def refer_to(text: str) -> str:
        looks_like_a_reference = text.startswith(_REFERENCE)  # Left in place, it would be read back as one.
        if len(text) < _LONG and not looks_like_a_reference:
            return text
        reference = _REFERENCE + digest(text)
        texts[reference] = text
        return reference

    cases = map_strings(dict(sorted(tapes.items())), refer_to)
    data = {"version": VERSION, "prompts": digest_of_prompts(), "cases": cases, "texts": texts}
    replace_file(path, json.dumps(data, indent=1) + "\n")
