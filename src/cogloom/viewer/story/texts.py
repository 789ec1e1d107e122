"""The long values of a run, each of which the page is sent once. `web/texts.js` puts them back in their places."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from cogloom.stores.blobs import references
from cogloom.util.values import digest, map_strings

_MARK = "\x01"  # As in `stores/blobs.py`, whose form this is.
_LONG = 200
_MISSING = "[This text is missing from the record.]"


class Texts:
    def __init__(self, stored: Mapping[str, str]) -> None:
        """`stored` has each text as JSON, by its reference."""
        self._packed: dict[str, Any] = {}
        for reference, text in stored.items():
            with suppress(ValueError):
                self._packed[reference] = json.loads(text)
        self._references: dict[str, Any] = {text: ref for ref, text in self._packed.items() if isinstance(text, str)}
        self.has_lost_parts = False  # Of a list or a dict that has been expanded.
        self._expanded: dict[str, Any] = {}
        self._shared: dict[int, tuple[Any, str]] = {}  # By the id of a value, that value and its reference.

    @staticmethod
    def are_referred_to_in(row: str) -> bool:
        return "\\u0001" in row

    def expand(self, value: Any) -> Any:
        """Returns a stored value with what its references stand for. One that is lost, even in part, says so."""
        if isinstance(value, dict):
            return {key: self.expand(item) for key, item in value.items()}
        if isinstance(value, list):
            if value[:1] != [_MARK]:
                return list(map(self.expand, value))
            return self._join_parts(value)
        if isinstance(value, str) and value.startswith(_MARK):
            if value not in self._expanded:
                found = self._packed.get(value, _MISSING)
                self._expanded[value] = found if isinstance(found, str) else self.expand(found)
            return self._expanded[value]
        return value

    def pack(self, value: Any) -> Any:
        """Returns a value with a reference in the place of each long string."""
        return map_strings(value, self._refer_to_text)

    def share(self, value: Any) -> Any:
        """Packs a value that may come up again, as what each item of a list inherits does."""
        if not value or not isinstance(value, dict | list):
            return self.pack(value)
        if id(value) not in self._shared:
            self._shared[id(value)] = value, self._add(self.pack(value))
        return self._shared[id(value)][1]

    def needed_by(self, shown: Any) -> dict[str, Any]:
        """Returns the texts that some data refer to, at any depth. So the graph's files and sketch are never sent."""
        needed: dict[str, Any] = {}
        while shown:
            wanted = {_MARK + name for name in references(json.dumps(shown))} - needed.keys()
            found = {reference: self._packed[reference] for reference in wanted if reference in self._packed}
            needed |= found
            shown = [part for part in found.values() if not isinstance(part, str)]
        return needed

    def _join_parts(self, stored: list[Any]) -> Any:
        first, second = map(self.expand, stored[1:])
        if type(first) is not type(second):
            self.has_lost_parts = True
            return _MISSING
        if isinstance(first, dict):
            return first | second
        joined = first + second
        if isinstance(joined, str):  # So that a text which grows is sent in the same parts.
            self._references[joined] = stored
        return joined

    def _refer_to_text(self, text: str) -> Any:
        if len(text) < _LONG and not text.startswith(_MARK):
            return text
        if text not in self._references:
            self._references[text] = self._add(text)
        return self._references[text]

    def _add(self, packed: Any) -> str:
        reference = _MARK + digest(json.dumps(packed)).ljust(32, "0")
        self._packed[reference] = packed
        return reference
