"""A graph's nodes and edges alone. Each run keeps its graph's, so that it can be drawn whatever becomes of that."""

from __future__ import annotations

from typing import Literal

from cogloom.core.frozen import Frozen


class Way(Frozen):
    name: str  # A route, or else "next" or "on_error".
    label: str = ""
    to: str | None  # None is the exit.


class Part(Frozen):
    name: str
    label: str
    caption: str = ""
    kind: Literal["step", "choice", "subgraph", "probe"] = "step"
    ways: list[Way] = []
    inner: Sketch | None = None  # A subgraph's, unless it is too large to show in place.


class Sketch(Frozen):
    name: str
    starts: list[Way]
    parts: list[Part]

    @property
    def size(self) -> int:
        return sum(1 + (part.inner.size if part.inner else 0) for part in self.parts)
