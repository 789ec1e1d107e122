"""The door through which every source of context comes, built-in or not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Provider:
    """`get(state, ctx)` gives text, or a list of lines with the most important first. It may be async."""

    name: str
    get: Callable[..., Any]
    heading: str | None = None
