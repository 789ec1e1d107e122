"""The door through which every source of context comes, built-in or not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cogloom.core.errors import InputError


@dataclass(frozen=True)
class Provider:
    """`get(state, ctx)` gives text, or a list of lines with the most important first. It may be async."""

    name: str
    get: Callable[..., Any]
    heading: str | None = None

    @classmethod
    def of(cls, given: Any) -> Provider:
        """A plain function is a provider of its own name."""
        if not isinstance(given, Provider) and not callable(given):
            raise InputError(f"{given} is not a provider. Give a function that takes (state, ctx).", "unknown-use")
        return given if isinstance(given, Provider) else cls(getattr(given, "__name__", "provider"), given)
