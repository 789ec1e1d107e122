"""Memory as the page reads it, a partition at a time."""

from contextlib import suppress
from typing import Any

from sqlalchemy import func, select

from cogloom.core.items import Relationship
from cogloom.memory.memory import Memory, Whose
from cogloom.stores.database import Database
from cogloom.stores.tables import memories, relationships
from cogloom.util.errors import InputError
from cogloom.viewer.diagram import Arrow, Box, Diagram
from cogloom.viewer.page import picture_for

_MOST, _MOST_DRAWN = 200, 60


def partitions_for(database: Database) -> list[dict[str, Any]]:
    with database.reading() as connection:
        counts = dict.fromkeys(connection.scalars(select(relationships.c.shelf).distinct()), 0)
        for name, count in connection.execute(
            select(memories.c.shelf, func.count()).filter_by(superseded_by=None).group_by(memories.c.shelf)
        ):
            counts[name] = count
    return [{"name": name, "items": count} for name, count in sorted(counts.items()) if ":" in name]


def _whose(partition: str) -> Whose:
    kind, _, name = partition.partition(":")
    return {"world": name} if kind == "world" else {"user": name}


def items_for(memory: Memory, partition: str, query: str, kind: str | None) -> dict[str, Any]:
    whose = _whose(partition)
    found = memory.search(query, k=50, kind=kind, **whose) if query.strip() else memory.list(kind=kind, **whose)[::-1]
    return {"total": len(found), "items": [item.model_dump(mode="json") for item in found[:_MOST]]}


def item_for(memory: Memory, partition: str, id: str) -> dict[str, Any]:
    """Each version, oldest first, with the message that it came from."""
    versions = []
    for version in memory.history(id, **_whose(partition)):
        said = None
        with suppress(InputError):  # A source may also be a file's name.
            said = (
                memory.history(version.source, **_whose(partition))[-1].model_dump(mode="json")
                if version.source
                else None
            )
        versions.append(version.model_dump(mode="json") | {"said": said})
    return {"versions": versions}


def relationships_for(memory: Memory, partition: str) -> dict[str, Any]:
    names = memory.entities(**_whose(partition))
    found = [
        each.model_copy(update={end: names.get(getattr(each, end), getattr(each, end)) for end in ("source", "target")})
        for each in memory.relationships(**_whose(partition))[:_MOST]
    ]
    picture = picture_for(_diagram(found[:_MOST_DRAWN])) if found else None
    return {"relationships": [each.model_dump(mode="json") for each in found], "picture": picture}


def _diagram(found: list[Relationship]) -> Diagram:
    ids = {
        name: f"n{at}" for at, name in enumerate(dict.fromkeys(n for each in found for n in (each.source, each.target)))
    }
    arrows = [
        Arrow(f"e{at}", ids[each.source], ids[each.target], f" {', '.join(each.tags[:3])} ")
        for at, each in enumerate(found)
    ]
    return Diagram("Relationships", [Box(id, name) for name, id in ids.items()], arrows)
