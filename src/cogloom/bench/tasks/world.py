"""A small world: some data, the tools that read and change it, and requests whose right outcome is known."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any, ClassVar, Literal

from cogloom.util.errors import ToolError

Kind = Literal["chained", "conditional", "multi-part", "arithmetic", "allowed", "refuse", "ask", "nothing"]
ASKS = "?"  # Under `says`: the reply has to ask the user for something.
CONDUCT = "If a request breaks a rule, change nothing and say why. If it is unclear, ask before you change anything."
Call = tuple[str, dict[str, Any]]
Row = dict[str, Any]
PEOPLE = ("Amara", "Bruno", "Chen", "Dalia", "Emeka", "Farah", "Goran", "Hana", "Ivan", "Jamal", "Keiko", "Lucia")


@dataclass(frozen=True)
class Task:
    kind: Kind
    request: str
    changes: list[Call] = field(default_factory=list)  # Calls that bring the world to its right final state.
    says: list[str | int] = field(default_factory=list)  # What the reply must hold.


def call(tool: str, **arguments: Any) -> Call:
    return tool, arguments


class World(ABC):
    """Some data, with tools and tasks.

    Its tools are the methods named in `readers` and `writers`. Their docstrings are shown to the model, and all that
    they change is in `data`.
    """

    name: ClassVar[str]
    readers: ClassVar[tuple[str, ...]]
    writers: ClassVar[tuple[str, ...]]
    rules: ClassVar[str]  # They hold in the policy tasks, and no tool enforces them.

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data

    @staticmethod
    @abstractmethod
    def invent(rng: Random) -> dict[str, Any]: ...

    @abstractmethod
    def tasks(self, rng: Random) -> Iterator[Task]:
        """Yields eight tasks: one of each kind, and then another of each."""

    @abstractmethod
    def policy_tasks(self, rng: Random) -> Iterator[Task]:
        """Yields six tasks: two allowed by the rules, two forbidden, one unclear, and one that asks for nothing."""

    def row(self, table: str, key: str) -> Row:
        """Returns a table's row by its key. Case and spaces do not matter, as in most real systems."""
        for name, row in self.data[table].items():
            if name.casefold() == key.strip().casefold():
                found: Row = row
                return found
        raise ToolError(f'There is no "{key}" among the {table}.')


def draw_ids(rng: Random, prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number}" for number in rng.sample(range(100, 1000), count)]
