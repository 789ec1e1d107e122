"""Keeps memory's copy of a character's knowledge the same as the character's."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from cogloom.agents.character import Character, Knowledge
from cogloom.core.items import Filter, Item, Scope
from cogloom.memory.store import Store
from cogloom.stores import erasure, memories
from cogloom.tools.documents import documents_in, read_chunks
from cogloom.util.errors import InputError
from cogloom.util.passages import split
from cogloom.util.secrets import Secrets
from cogloom.util.values import digest, well_formed


def passages_of(piece: Knowledge) -> Iterator[tuple[str | None, str]]:
    """Yields the source and the text of each passage. Raises InputError for a file that cannot be read."""
    if piece.path is None:
        yield from ((piece.source, text) for text in split(piece.text or ""))
        return
    paths = list(documents_in(piece.path))
    if not paths:
        raise InputError(f"{piece.path} holds no documents. Add text, Markdown or PDF files.")
    for path in paths:
        yield from _passages_in(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=1024)
def _passages_in(path: Path, stamp: int) -> list[tuple[str, str]]:
    return [(chunk.source, chunk.text) for chunk in read_chunks(path, well_formed(path.name))]


def load_knowledge(store: Store, character: Character, secrets: Secrets) -> None:
    """Stores the character's passages that are new, and erases those that it no longer has.

    An item's `thread` names the character that brought it.
    """
    wanted: dict[str, Item] = {}
    shared_ids = set()
    for piece in character.knowledge:
        for source, text in passages_of(piece):
            id = digest(character.name, piece.shared, text)[:12]
            wanted[id] = Item(id=id, text=secrets.scrub(text), source=source and source[-256:], thread=character.name)
            if piece.shared:
                shared_ids.add(id)
    everything = Scope(user="")
    stored = {item.id: item for item in store.listed(everything, Filter(thread=character.name))}
    stale = [item for id, item in stored.items() if id not in wanted]
    if stale:
        erasure.forget_items(store.database, everything, stale)
    missing = [id for id in wanted if id not in stored]
    if missing:
        shared = [wanted[id] for id in missing if id in shared_ids]
        private = [wanted[id] for id in missing if id not in shared_ids]
        with store.database.writing() as connection:
            memories.add(connection, Scope(user="", agent=""), shared)
            memories.add(connection, Scope(user="", agent=character.name), private)
        store.publish(everything.partition)
