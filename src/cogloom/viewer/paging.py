"""A long list is sent a page at a time."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

SIZE = 50
T = TypeVar("T")


@dataclass(frozen=True)
class Paging:
    page: int
    size: int
    total: int
    skip: int  # The items on earlier pages.

    def cut(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.skip : self.skip + self.size]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def paged(page: int, total: int, size: int = SIZE) -> Paging:
    """Places a page in a list of `total` items. Pages count from 1, and one past the end is the last."""
    last_page = max(math.ceil(total / size), 1)
    page = min(max(page, 1), last_page)
    return Paging(page, size, total, (page - 1) * size)
