"""Directed relationships between entities."""

import json

from sqlalchemy import Connection, insert, select, update

from cogloom.core.items import Relationship, Scope
from cogloom.stores.memories import StoredRow, in_reach, whose
from cogloom.stores.tables import relationships


def relate(connection: Connection, scope: Scope, seen: Relationship, *, is_restored: bool = False) -> None:
    """Stores a relationship.

    A repeat unites the tags and adds to the interactions, unless it is the same count coming back from a file.
    """
    key = {"shelf": scope.partition, "agent": scope.agent or "", "source": seen.source, "target": seen.target}
    old = connection.execute(select(relationships).filter_by(**key)).first()
    old_tags = json.loads(old.tags) if old else []
    tags = json.dumps(list(dict.fromkeys([*old_tags, *seen.tags])), ensure_ascii=False)
    if old is None:
        row = {"owner": scope.user, "tags": tags, "interactions": seen.interactions}
        connection.execute(insert(relationships).values(key | row))
    else:
        count = max(old.interactions, seen.interactions) if is_restored else old.interactions + seen.interactions
        connection.execute(update(relationships).filter_by(**key).values(tags=tags, interactions=count))


def listed(connection: Connection, scope: Scope) -> list[Relationship]:
    order = (relationships.c.interactions.desc(), relationships.c.source, relationships.c.target)
    query = select(relationships).where(in_reach(relationships, scope)).order_by(*order)
    return [relationship_of(row) for row in connection.execute(query)]


def relationship_of(row: StoredRow) -> Relationship:
    tags = json.loads(row.tags)
    return Relationship(source=row.source, target=row.target, tags=tags, interactions=row.interactions, **whose(row))
