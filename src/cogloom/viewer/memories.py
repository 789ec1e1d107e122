"""Memory as the page reads it, a partition at a time."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import func, literal, select

from cogloom.core.items import Item, Relationship, Scope
from cogloom.memory.memory import Memory, Whose
from cogloom.memory.store import Store
from cogloom.models.factory import embedder_spec
from cogloom.stores.connect import home
from cogloom.stores.database import Database
from cogloom.stores.tables import memories, relationships
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen
from cogloom.viewer.diagram import Arrow, Box, Diagram
from cogloom.viewer.page import picture_for
from cogloom.viewer.paging import paged

_BEST_MATCHES = 50
_MOST_RELATIONSHIPS = 200
_MOST_DRAWN = 60


class Search(Frozen):
    partition: str
    agent: str | None = None
    q: str = ""
    kind: str | None = None
    page: int = 1
    id: str = ""

    @property
    def whose(self) -> Whose:
        kind, _, name = self.partition.partition(":")
        if kind == "world":
            return {"world": name, "agent": self.agent}
        return {"user": name, "agent": self.agent}


def open_memory() -> Memory:
    """Opens memory as an operator sees it, which is all that `partitions_for` counts."""
    return Memory(Store(home(), embedder_spec(None)), Scope(sees_every_user=True))


def partitions_for(database: Database) -> list[dict[str, Any]]:
    counts = Counter[str]()
    agents = defaultdict[str, set[str]](set)
    current = (memories.c.superseded_by.is_(None), memories.c.kind != "entity")
    items = select(memories.c.shelf, memories.c.agent, func.count()).where(*current)
    related = select(relationships.c.shelf, relationships.c.agent, literal(0)).distinct()
    with database.reading() as connection:
        for query in (items.group_by(memories.c.shelf, memories.c.agent), related):
            for name, agent, count in connection.execute(query):
                counts[name] += count
                agents[name].add(agent)
    return [
        {"name": name, "items": count, "agents": sorted(agents[name] - {""})}
        for name, count in sorted(counts.items())
        if ":" in name
    ]


def items_for(memory: Memory, asked: Search) -> dict[str, Any]:
    """Returns one page of the best matches for a search or, with no words, of the items, newest first."""
    items: Sequence[Item]
    if asked.q.strip():
        items = memory.search(asked.q, k=_BEST_MATCHES, kind=asked.kind, **asked.whose)
    else:
        items = memory.list(kind=asked.kind, **asked.whose)[::-1]
    paging = paged(asked.page, len(items))
    return paging.as_json() | {"items": [item.model_dump(mode="json") for item in paging.cut(items)]}


def item_for(memory: Memory, asked: Search) -> dict[str, Any]:
    """Returns each version of an item, oldest first, with the message that it came from.

    Of a message, it also returns what was learned from it.
    """
    history = memory.history(asked.id, **asked.whose)
    versions = [item.model_dump(mode="json") | {"said": _find_source(memory, item, asked.whose)} for item in history]
    learned = []
    if history[-1].kind == "message":
        for item in memory.list(superseded=True, **asked.whose):
            if item.source == asked.id and item.kind != "message":
                learned.append(item.model_dump(mode="json"))
    return {"title": _title_history(history), "versions": versions, "learned": learned}


def _title_history(history: Sequence[Item]) -> str:
    if len(history) > 1:
        return f"History: {len(history)} versions, newest first"
    if history[0].superseded_by:
        return "This item was corrected, by one that is no longer here"
    if history[0].kind == "message":  # Whether it still holds is a matter for what was learned from it.
        return "What was said"
    return "This item has never been corrected"


def _find_source(memory: Memory, item: Item, whose: Whose) -> dict[str, Any] | None:
    if item.source:
        with suppress(InputError):  # A source may also be a file's name.
            return memory.history(item.source, **whose)[-1].model_dump(mode="json")
    return None


def relationships_for(memory: Memory, asked: Search) -> dict[str, Any]:
    """Returns the relationships with the most dealings, and a picture of the first of them."""
    names = memory.entities(**asked.whose)
    everything = memory.relationships(**asked.whose)
    busiest = sorted(everything, key=lambda relationship: -relationship.interactions)[:_MOST_RELATIONSHIPS]
    listed = [_with_names(relationship, names) for relationship in busiest]
    drawn = listed[:_MOST_DRAWN]
    return {
        "relationships": [relationship.model_dump(mode="json") for relationship in listed],
        "total": len(everything),
        "drawn": len(drawn),
        "picture": picture_for(_draw_relationships(drawn)) if drawn else None,
    }


def _with_names(relationship: Relationship, names: Mapping[str, str]) -> Relationship:
    source = names.get(relationship.source, relationship.source)
    target = names.get(relationship.target, relationship.target)
    return relationship.model_copy(update={"source": source, "target": target})


def _draw_relationships(drawn: list[Relationship]) -> Diagram:
    ids: dict[str, str] = {}
    arrows: list[Arrow] = []
    for relationship in drawn:
        source = ids.setdefault(relationship.source, f"n{len(ids)}")
        target = ids.setdefault(relationship.target, f"n{len(ids)}")
        arrows.append(Arrow(f"e{len(arrows)}", source, target, f" {', '.join(relationship.tags[:3])} "))
    return Diagram("Relationships", [Box(id, name) for name, id in ids.items()], arrows)
