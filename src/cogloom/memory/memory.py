"""`Memory`: adds, searches and forgets what agents remember."""

import builtins
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from cogloom.core.items import Assessment, Filter, Hit, Item, Relationship, Scope, checked_name
from cogloom.memory import import_export
from cogloom.memory.import_export import parse_row
from cogloom.memory.store import Store
from cogloom.models.factory import embedder_spec
from cogloom.stores import assessments, erasure, relationships
from cogloom.stores.connect import home
from cogloom.util.errors import InputError
from cogloom.util.signatures import require_known

MAX_HITS = 1000


class Whose(TypedDict, total=False):
    user: str | None
    world: str | None
    agent: str | None


class Wanted(Whose, total=False):
    kind: str | Iterable[str] | None
    type: str | None
    thread: str | None
    speaker: str | None
    since: str | datetime | None
    until: str | datetime | None


class Memory:
    """What the agents of one data folder remember.

    It is made by `open`, and is safe to share among threads and processes. A node's `ctx.memory` has the run's user,
    world and agent.
    """

    def __init__(
        self, store: Store, scope: Scope, *, is_hypothetical: bool = False, now: Callable[[], datetime] | None = None
    ) -> None:
        self._store = store
        self._scope = scope
        self._is_hypothetical = is_hypothetical
        self._now = now

    @classmethod
    def open(cls, folder: str | os.PathLike[str] | None = None, *, embedder: Any = None) -> Self:
        """Opens the memory in a data folder, by default COGLOOM_HOME. `embedder` is named as a model is."""
        path = home() if folder is None else Path(folder).expanduser().absolute()
        store = Store(path, embedder_spec(embedder))
        assert store.database  # A folder that cannot be used is an error now.
        return cls(store, Scope())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def add(self, items: Iterable[str | Mapping[str, Any] | Item], **whose: Unpack[Whose]) -> builtins.list[str]:
        """Stores all of the items or none, and returns their ids. A repeat has the id of what it repeats.

        Facts that differ only in case, spacing or closing punctuation are repeats. A `time` keeps its offset from UTC,
        so that it gives the speaker's day wherever it is read.
        """
        given = [items] if isinstance(items, str | Mapping | Item) else builtins.list(items)
        checked = [parse_row(Item, item, f"Item {number}") for number, item in enumerate(given, 1)]
        if self._now:  # A run's clock, which a replay sets back.
            checked = [item if item.time else item.model_copy(update={"time": self._now()}) for item in checked]
        batches = import_export.group_by_scope(checked, self._scope_for(whose), whose)
        if not batches or self._is_hypothetical:
            return []
        return self._store.add(batches)

    def search(self, query: str, *, k: int = 10, threshold: float = 0, **wanted: Unpack[Wanted]) -> builtins.list[Hit]:
        """Returns the current items that match best in meaning and in words, each with a score from 0 to 1."""
        if not isinstance(query, str):
            raise InputError(f"The query is {type(query).__name__}. Give text.")
        if not (isinstance(k, int) and 1 <= k <= MAX_HITS and isinstance(threshold, int | float)):
            raise InputError(f"k must be from 1 to {MAX_HITS}, and the threshold a number from 0 to 1.")
        if not 0 <= threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, not {threshold}.")
        scope, only = self._parse_wanted(wanted)
        return [hit for hit in self._store.search(scope, query[:10_000], only, k) if hit.score >= threshold]

    def list(self, *, superseded: bool = False, **wanted: Unpack[Wanted]) -> builtins.list[Item]:
        """Returns items in the order that they were stored."""
        scope, only = self._parse_wanted(wanted)
        return self._store.listed(scope, only.model_copy(update={"superseded": superseded}))

    def history(self, id: str | None = None, **whose: Unpack[Whose]) -> builtins.list[Item]:
        """Returns every version of one item, oldest first. With no id, of each item that was ever corrected."""
        items = self._store.versions(self._scope_for(whose), id)
        if id is not None and not items:
            raise InputError(f'There is no item "{id}" for this user. `cogloom memory list` shows ids.')
        return items

    def entities(self, **whose: Unpack[Whose]) -> dict[str, str]:
        """Returns names by id: the items of kind entity, and everyone who has spoken."""
        scope = self._scope_for(whose)
        with self._store.partition(scope.partition) as partition:
            speakers = partition.speakers_in(partition.allowed(scope, Filter(kind=["message"])))
        return {name: name for name in speakers} | {item.id: item.text for item in self.list(kind="entity", **whose)}

    def relate(self, source: str, target: str, tags: Iterable[str] = (), **whose: Unpack[Whose]) -> None:
        """Records that `source` dealt with `target`. A repeat unites the tags and adds one interaction."""
        relationship = parse_row(Relationship, {"source": source, "target": target, "tags": tags}, "The relationship")
        if self._is_hypothetical:
            return
        with self._store.database.writing() as connection:
            relationships.relate(connection, self._scope_for(whose), relationship)

    def relationships(self, **whose: Unpack[Whose]) -> builtins.list[Relationship]:
        with self._store.database.reading() as connection:
            return relationships.listed(connection, self._scope_for(whose))

    def assessments(
        self, name: str | None = None, *, thread: str | None = None, **whose: Unpack[Whose]
    ) -> builtins.list[Assessment]:
        """Returns what assessors concluded, and where they failed, oldest first."""
        with self._store.database.reading() as connection:
            return assessments.listed(connection, self._scope_for(whose), name, thread)

    def delete(self, id: str, **whose: Unpack[Whose]) -> int:
        """Erases one item with its versions and their source messages, and counts them."""
        items = self.history(checked_name("id", id), **whose)
        if self._is_hypothetical:
            return 0
        count = erasure.forget_items(self._store.database, self._scope_for(whose), items)
        self._store.erase_traces()
        return count

    def forget(self, user: str) -> dict[str, int]:
        """Erases a user from the data folder, run records included, and counts what went."""
        if self._is_hypothetical:
            return dict.fromkeys(("items", "relationships", "assessments", "runs"), 0)
        counts = erasure.forget_user(self._store.database, checked_name("user", user))
        self._store.erase_traces()
        return {"items": counts["memories"], **{key: counts[key] for key in ("relationships", "assessments", "runs")}}

    def export(self, user: str | None = None) -> dict[str, Any]:
        """Returns all that one user owns, or everybody, as JSON data that `cogloom memory import` reads."""
        database = self._store.database
        if user is not None:
            checked_name("user", user)
        return import_export.export(database, user)

    def reindex(self) -> int:
        """Embeds every item again with this memory's embedder, builds Chroma anew, and counts the items."""
        return self._store.reindex()

    def _search_all_versions(self, query: str, count: int, threshold: float) -> builtins.list[Hit]:
        """Searches the facts, superseded ones included."""
        hits = self._store.search(self._scope, query[:10_000], Filter(kind=["fact"], superseded=True), count)
        return [hit for hit in hits if hit.score >= threshold]

    def _restore(self, contents: import_export.Contents, whose: Mapping[str, Any]) -> builtins.list[str]:
        return import_export.restore(self._store, contents, self._scope_for(whose), whose)

    def _scope_for(self, whose: Mapping[str, Any]) -> Scope:
        """Returns this memory's scope, with the user, world or agent that the caller named."""
        require_known(whose, Whose)
        names: dict[str, Any] = {key: checked_name(key, name) for key, name in whose.items() if name is not None}
        return replace(self._scope, **names)

    def _parse_wanted(self, wanted: Mapping[str, Any]) -> tuple[Scope, Filter]:
        whose = {key: value for key, value in wanted.items() if key in Whose.__optional_keys__}
        conditions = {key: value for key, value in wanted.items() if key not in whose}
        return self._scope_for(whose), parse_row(Filter, conditions, "The filter")
