"""Keeps keys and passwords out of prompts, events and messages."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import orjson

MASK = "[secret]"
# Masking a shorter value would mangle ordinary text.
MIN_LENGTH = 8
_FEW = 100  # Up to so many secrets, it is quicker to search a text for each than to look up each place in it.
# A bare "key", as in project_key, is usually no secret. In a variable's name, as in STRIPE_KEY, it usually is.
_SECRET_NAME = re.compile(
    r"(?i:((api|access|private|auth|license|signing|encryption|subscription)[_-]?key|token|passw(or)?d|credentials?"
    r"|(^|[_-])(pass|pwd|pat|auth|authorization|dsn))$|secret|webhook)|(^|_)KEY$"
)
_PLACEHOLDER = re.compile(r"[A-Za-z]{,15}")  # Such as "anything", for a server that wants no key.
_PROVIDERS_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY", "AZURE_OPENAI_API_KEY")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@")


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """The values under names such as `api_key` or `DB_PASSWORD`, and the passwords inside addresses."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(item, name if is_secret_name(name) else str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, name)
    elif isinstance(value, str):
        yield from _URL_PASSWORD.findall(value)
        if is_secret_name(name) and not _is_placeholder_key(name, value):
            yield value.strip().removeprefix("Bearer ")


def providers_keys() -> list[str]:
    """Returns the keys of the main model providers that are in the environment."""
    return list(secrets_in({name: os.environ.get(name, "") for name in _PROVIDERS_KEYS}))


def _is_placeholder_key(name: str, value: str) -> bool:
    return name.lower().endswith("key") and _PLACEHOLDER.fullmatch(value) is not None


def without_secrets(value: Any, name: str = "") -> Any:
    """A copy that is safe to store: what has a secret's name, or is not plain JSON, is masked."""
    if is_secret_name(name):
        return MASK
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: without_secrets(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    return value if isinstance(value, str | int | float | None) else MASK


def is_masked_form(masked: str, text: str) -> bool:
    return re.fullmatch(".+".join(map(re.escape, masked.split(MASK))), text) is not None


class Secrets:
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values: list[str] = []  # The longest first.
        self._known: set[str] = set()
        self._lengths: dict[str, set[int]] = {}  # Of the secrets that begin with the same `MIN_LENGTH` characters.
        self.add(values)

    def add(self, values: Iterable[str]) -> None:
        new = {value.strip() for value in values if len(value.strip()) >= MIN_LENGTH} - self._known
        if not new:
            return
        self._known |= new
        for value in new:
            opening = value[:MIN_LENGTH]
            self._lengths[opening] = {*self._lengths.get(opening, ()), len(value)}  # Another thread may be masking.
        self._values = sorted(self._known, key=len, reverse=True)

    def __len__(self) -> int:
        return len(self._values)

    def scrub(self, data: Any) -> Any:
        """Returns JSON data with every secret masked. If it has none, that may be the very same object."""
        return self._mask_within(data) if self._may_be_in(data) else data

    def _mask_within(self, data: Any) -> Any:
        if isinstance(data, str):
            return self._mask(data)
        if isinstance(data, list):
            return list(map(self._mask_within, data))
        if not isinstance(data, dict):
            return data
        masked: dict[Any, Any] = {}
        for key, item in data.items():
            name = self._mask_key(key)
            if name in masked:  # Another secret has the same mask.
                name = f"{name} {len(masked) + 1}"
            masked[name] = self._mask_within(item)
        return masked

    def _mask_key(self, key: Any) -> Any:
        """Masks a dict's key, unless it is only words. A field must keep its name even if a password is "password"."""
        if not isinstance(key, str) or key.replace("_", "").isalpha():
            return key
        return self._mask(key)

    def _may_be_in(self, data: Any) -> bool:
        """Tells whether data has to be masked string by string. Searching all of its JSON at once is far quicker."""
        if not self._values:
            return False
        if len(self._values) > _FEW:
            return True
        try:
            text = orjson.dumps(data)
            return any(orjson.dumps(value)[1:-1] in text for value in self._values)
        except orjson.JSONEncodeError:
            return True

    def safe_length(self, text: str) -> int:
        """Returns how much of a text that is still growing can be masked now, whatever follows it."""
        length = len(text)
        for value in self._values:
            start = text.find(value[0], max(len(text) - len(value) + 1, 0))
            while start != -1 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            if start != -1:
                length = min(length, start)
        while (earlier := self._find_secret_across(text, length)) is not None:
            length = earlier
        return length

    def _find_secret_across(self, text: str, cut: int) -> int | None:
        """Returns the start of a secret that a cut at this index would divide."""
        for value in self._values:
            start = text.find(value, max(cut - len(value) + 1, 0), cut + len(value) - 1)
            if start != -1:
                return start
        return None

    def _mask(self, text: str) -> str:
        if len(self._values) > _FEW:
            return self._mask_in_one_pass(text)
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def _mask_in_one_pass(self, text: str) -> str:
        """Masks a text in a time that does not depend on the number of secrets. Those that overlap share a mask."""
        pieces = []
        done = 0
        for start in range(len(text) - MIN_LENGTH + 1):
            for length in self._lengths.get(text[start : start + MIN_LENGTH], ()):
                found = text[start : start + length]
                if found in self._known:
                    if start >= done:
                        pieces += [text[done:start], MASK]
                    done = max(done, start + len(found))
        return "".join([*pieces, text[done:]])
