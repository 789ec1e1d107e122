"""Items on their way in from callers and files, and everything on its way out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from sqlalchemy import Table, select

from cogloom.core.items import Assessment, Hit, Item, Relationship, Scope, checked_name
from cogloom.memory.store import Store
from cogloom.stores import assessments, memories, relationships, tables
from cogloom.stores.database import Database
from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import summarise

VERSION = 1
M = TypeVar("M", bound=BaseModel)
Owned = TypeVar("Owned", Item, Relationship, Assessment)


@dataclass
class Contents:
    items: list[Item] = field(default_factory=list)
    relationships: list[Relationship] = field(default_factory=list)
    assessments: list[Assessment] = field(default_factory=list)


def parsed(kind: type[M], value: Any, place: str) -> M:
    if isinstance(value, Hit):
        value = value.model_dump(exclude={"score"})
    if isinstance(value, str) and kind is Item:
        value = {"text": value}
    if not isinstance(value, Mapping | kind):
        raise InputError(f'{place} is {type(value).__name__}. Give an object, such as {{"text": "Ana likes tea."}}.')
    for key in value if isinstance(value, Mapping) else ():
        if key not in kind.model_fields:
            raise InputError(f'{place} has the unknown key "{key}". {suggest(str(key), kind.model_fields)}')
    try:
        return kind.model_validate(dict(value) if isinstance(value, Mapping) else value)
    except ValidationError as error:
        raise InputError(f"{place} is wrong: {summarise(error)}.") from None


def by_scope(rows: Sequence[Owned], usual: Scope, insisted: Mapping[str, Any]) -> list[tuple[Scope, list[Owned]]]:
    """A row may say whose it is, but not against the caller: one user's words must not land with another."""

    def scope_of(row: Owned) -> Scope:
        own = {key: checked_name(key, name) for key in ("user", "world", "agent") if (name := getattr(row, key))}
        for key, name in own.items():
            if insisted.get(key) not in (None, name):
                raise InputError(
                    f'A row belongs to the {key} "{name}", not to "{insisted[key]}". '
                    f'Name no {key}, or remove "{key}" from the rows. Nothing was added.'
                )
        return replace(usual, **own)

    return [(scope, list(group)) for scope, group in groupby(rows, scope_of)]


def export(database: Database, user: str | None) -> dict[str, Any]:
    def rows(table: Table, *columns: Any) -> Sequence[Any]:
        query = select(*(columns or table.c)).order_by(table.c.shelf, *table.primary_key)
        return connection.execute(
            query.where(table.c.shelf != Scope(user="").partition if user is None else table.c.owner == user)
        ).all()

    with database.reading() as connection:
        found: dict[str, Any] = {
            "items": map(memories.item_of, rows(tables.memories, *memories.WITHOUT_VECTOR)),
            "relationships": map(relationships.relationship_of, rows(tables.relationships)),
            "assessments": map(assessments.assessment_of, rows(tables.assessments)),
        }
    dumped = {name: [row.model_dump(mode="json", exclude_none=True) for row in each] for name, each in found.items()}
    return {"version": VERSION, **dumped}


def restore(store: Store, contents: Contents, usual: Scope, insisted: Mapping[str, Any]) -> list[str]:
    """Doing it twice changes nothing."""
    related, assessed = (
        by_scope(contents.relationships, usual, insisted),
        by_scope(contents.assessments, usual, insisted),
    )
    ids = store.add(by_scope(contents.items, usual, insisted)) if contents.items else []
    with store.database.writing() as connection:
        for scope, group in related:
            for seen in group:
                relationships.relate(connection, scope, seen, is_restored=True)
        for scope, results in assessed:
            for made in results:
                assessments.add(connection, scope, made)
    return ids
