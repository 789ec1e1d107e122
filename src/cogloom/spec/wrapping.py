"""What `cogloom.wrap` was told about an app. An eval or a node that is given the app goes by it too."""

from dataclasses import dataclass
from typing import Any

ATTRIBUTE = "_cogloom_wrapping"


@dataclass(frozen=True)
class Wrapping:
    name: str
    read_only: tuple[str, ...]
    version: str


def wrapping_of(app: Any) -> Wrapping | None:
    """Returns the name, the harmless tools and the version of a wrapped app, or None if it is not wrapped."""
    wrapping: Wrapping | None = getattr(type(app), ATTRIBUTE, None)
    return wrapping
