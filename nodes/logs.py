"""A tool that tests a suspected cause against logs: does its message come before the failures?"""

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import snowballstemmer

_LINE = re.compile(r"\[?(\d{4}-\d\d-\d\d[T ][\d:.,]+(?:Z|[+-][\d:]+)?)\]?\s+\[?(\w+)\]?:?\s+(.*)")
_FAILURES = ("ERROR", "FATAL", "CRITICAL")
_VAGUE = {"the", "and", "are", "was", "for", "when", "does", "that", "with", "from", "cause", "fail", "error", "test"}
_SHARED_WORDS = 2  # One can be chance.


@dataclass(frozen=True)
class Entry:
    time: float
    level: str
    message: str
    source: str


def check_logs(cause: str, path: Path, window: float = 10) -> dict:
    """Finds the log message that best matches a suspected cause, and counts the failures that follow it."""
    entries = _read(path)
    failures = [entry for entry in entries if entry.level in _FAILURES]
    if not failures:
        raise ValueError(f"{path} has no line like '2026-03-09T10:05:12Z ERROR message'")
    kinds: dict[str, list[Entry]] = {}
    for entry in entries:
        if entry.level not in _FAILURES:
            kinds.setdefault(re.sub(r"\d+", "N", entry.message), []).append(entry)
    # The symptom's own words are in every hypothesis, so they tell none of them apart.
    wanted = _words(cause) - {word for failure in failures for word in _words(failure.message)}
    best = max(kinds, key=lambda kind: len(wanted & _words(kind)), default="")
    if len(wanted & _words(best)) < _SHARED_WORDS:
        return {"source": path.name, "text": "No log message mentions this cause."}
    seen = kinds[best]
    explained = _followers([entry.time for entry in failures], [entry.time for entry in seen], window)
    text = (
        f'"{seen[0].message}" came just before {explained} of {len(failures)} failures, and {len(seen)} times in all.'
    )
    return {"source": seen[0].source, "text": text, "explained": explained, "failures": len(failures)}


def _followers(failures: list[float], signs: list[float], window: float) -> int:
    nearest = (bisect_left(signs, time - window) for time in failures)
    return sum(index < len(signs) and signs[index] <= time for index, time in zip(nearest, failures, strict=True))


def _read(folder: Path) -> list[Entry]:
    entries = []
    for file in sorted(folder.rglob("*.log")):
        for number, line in enumerate(file.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
            if found := _LINE.match(line):
                time = datetime.fromisoformat(found[1])
                time = time if time.tzinfo else time.replace(tzinfo=UTC)
                source = f"{file.relative_to(folder).as_posix()}:{number}"
                entries.append(Entry(time.timestamp(), found[2].upper(), found[3], source))
    return sorted(entries, key=lambda entry: entry.time)


def _words(text: str) -> set[str]:
    stem = snowballstemmer.stemmer("english").stemWords
    return set(stem(re.findall(r"[a-z]{3,}", text.lower()))) - set(stem(_VAGUE))
