"""Items on their way in from callers and files, and everything on its way out."""

from collections.abc import Iterable, Mapping, Sequence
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


def parse_row(kind: type[M], value: Any, place: str) -> M:
    """Returns the value as a `kind`, or raises InputError that names its place. Plain text can be an Item."""
    if isinstance(value, Hit):
        value = value.model_dump(exclude={"score"})
    if isinstance(value, str) and kind is Item:
        value = {"text": value}
    if not isinstance(value, Mapping | kind):
        raise InputError(f'{place} is {type(value).__name__}. Give an object, such as {{"text": "Ana likes tea."}}.')
    if isinstance(value, Mapping):
        for key in value:
            if key not in kind.model_fields:
                raise InputError(f'{place} has the unknown key "{key}". {suggest(str(key), kind.model_fields)}')
        value = dict(value)
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{place} is wrong: {summarise(error)}.") from None


def group_by_scope(rows: Sequence[Owned], usual: Scope, insisted: Mapping[str, Any]) -> list[tuple[Scope, list[Owned]]]:
    """Groups neighbouring rows by whose they are.

    A row may say whose it is, but not against the caller: one user's words must not land with another.
    """

    def scope_of(row: Owned) -> Scope:
        keys = [key for key in ("user", "world", "agent") if getattr(row, key)]
        stated: dict[str, Any] = {key: checked_name(key, getattr(row, key)) for key in keys}
        for key, name in stated.items():
            if insisted.get(key) not in (None, name):
                raise InputError(
                    f'A row belongs to the {key} "{name}", not to "{insisted[key]}". '
                    f'Name no {key}, or remove "{key}" from the rows. Nothing was added.'
                )
        return replace(usual, **stated)

    return [(scope, list(group)) for scope, group in groupby(rows, scope_of)]


def export(database: Database, user: str | None) -> dict[str, Any]:
    def read_rows(table: Table, columns: Iterable[Any]) -> Sequence[Any]:
        is_wanted = table.c.shelf != Scope(user="").partition if user is None else table.c.owner == user
        query = select(*columns).where(is_wanted).order_by(table.c.shelf, *table.primary_key)
        return connection.execute(query).all()

    with database.reading() as connection:
        item_rows = read_rows(tables.memories, memories.WITHOUT_VECTOR)
        relationship_rows = read_rows(tables.relationships, tables.relationships.c)
        assessment_rows = read_rows(tables.assessments, tables.assessments.c)
    return {
        "version": VERSION,
        "items": _dump(map(memories.item_of, item_rows)),
        "relationships": _dump(map(relationships.relationship_of, relationship_rows)),
        "assessments": _dump(map(assessments.assessment_of, assessment_rows)),
    }


def _dump(rows: Iterable[BaseModel]) -> list[dict[str, Any]]:
    return [row.model_dump(mode="json", exclude_none=True) for row in rows]


def restore(store: Store, contents: Contents, usual: Scope, insisted: Mapping[str, Any]) -> list[str]:
    """Stores what a file held, and returns the ids of its items. Doing it twice changes nothing."""
    relationship_groups = group_by_scope(contents.relationships, usual, insisted)
    assessment_groups = group_by_scope(contents.assessments, usual, insisted)
    ids = []
    if contents.items:
        ids = store.add(group_by_scope(contents.items, usual, insisted))
    with store.database.writing() as connection:
        for scope, related in relationship_groups:
            for relationship in related:
                relationships.relate(connection, scope, relationship, is_restored=True)
        for scope, assessed in assessment_groups:
            for assessment in assessed:
                assessments.add(connection, scope, assessment)
    return ids
