"""Stores JSON so that each long string, and each stretch of a long list or dict in the state, is kept once per owner.

A long string becomes a reference to a row of `texts`. A long list or dict becomes a list that begins with the mark,
whose other items are its parts, or references to them. So one that gains an entry adds about one entry to the store.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from cogloom.stores.database import insert_or_keep
from cogloom.stores.tables import texts
from cogloom.util.values import map_strings, well_formed

_LONG = 200
_BLOCK = 8
_MARK = "\x01"  # A string that begins with it is always stored apart, so neither use of it is ever ambiguous.
_REFERENCE = re.compile(r'"\\u0001([0-9a-f]{32})"')


def pack(connection: Connection, owner: str, data: Any, growing: Collection[str] | None = ()) -> str:
    """Returns the JSON to store for `data`, and adds the texts that it refers to.

    `growing` names the fields that hold state, which is often stored again with little changed. None is for all.
    """
    packer = _Packer()
    packed = map_strings(data, packer.refer)
    if growing is None:
        packed = packer.in_parts(packed)
    else:
        for field in growing:
            inner = packed[field]
            if isinstance(inner, dict) and field != "output":  # An update stays a dict of its keys, however many.
                packed[field] = {key: packer.in_parts(value) for key, value in inner.items()}
            else:
                packed[field] = packer.in_parts(inner)
    row = _dumps(packed)
    if packer.found:
        _store_texts(connection, owner, row, packer)
    return row


def _store_texts(connection: Connection, owner: str, row: str, packer: "_Packer") -> None:
    """Adds the texts that a row refers to, at any depth.

    A part that is stored has all of its own parts stored, so only what is new is looked into.
    """
    wanted = set(references(row))
    new: dict[str, str] = {}
    while wanted:
        parts = wanted & packer.parts
        wanted -= {digest for (digest,) in _rows(connection, owner, parts, texts.c.digest)}
        new |= {digest: packer.found[digest] for digest in wanted}
        wanted = {inner for digest in wanted & parts for inner in references(new[digest])} - new.keys()
    if new:
        rows = [{"owner": owner, "digest": digest, "text": text} for digest, text in sorted(new.items())]
        connection.execute(insert_or_keep(connection, texts), rows)


class _Packer:
    def __init__(self) -> None:
        self.found: dict[str, str] = {}  # As JSON, by digest.
        self.parts: set[str] = set()

    def refer(self, text: str) -> str:
        if len(text) < _LONG and not text.startswith(_MARK):
            return text
        digest = _digest(text.encode(errors="surrogatepass"))
        self.found[digest] = _dumps(text)
        return _MARK + digest

    def in_parts(self, value: Any) -> Any:
        if not isinstance(value, dict | list):
            return value
        if len(value) < 2 * _BLOCK:
            if isinstance(value, dict):
                return {key: self.in_parts(item) for key, item in value.items()}
            return list(map(self.in_parts, value))
        kind = type(value)
        entries = list(value.items()) if isinstance(value, dict) else value
        *blocks, rest = (self.in_parts(kind(entries[at : at + _BLOCK])) for at in range(0, len(entries), _BLOCK))
        return [_MARK, self._join_blocks([self._refer_to_part(block) for block in blocks]), rest]

    def _join_blocks(self, blocks: list[str]) -> str:
        """Returns one reference to all of the blocks.

        They are split where a binary counter would, so that the first half was stored when the list was that long.
        """
        count = len(blocks)
        if count == 1:
            return blocks[0]
        first = count & (count - 1) or count // 2
        return self._refer_to_part([_MARK, self._join_blocks(blocks[:first]), self._join_blocks(blocks[first:])])

    def _refer_to_part(self, part: Any) -> str:
        text = _dumps(part)
        digest = _digest(b"\xff" + text.encode())  # No string's bytes begin so.
        self.found[digest] = text
        self.parts.add(digest)
        return _MARK + digest


def unpack(connection: Connection, owner: str, rows: Sequence[str]) -> list[Any]:
    """Returns the value of each row that `pack` made. Values share what they have in common, so do not change them."""
    stored = texts_in(connection, owner, rows)
    known: dict[str, Any] = {}

    def expand(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expand(item) for key, item in value.items()}
        if isinstance(value, list):
            if not value or value[0] != _MARK:
                return list(map(expand, value))
            first, second = map(expand, value[1:])
            return first | second if isinstance(first, dict) else first + second
        if isinstance(value, str) and value.startswith(_MARK):
            if value not in known:
                found = json.loads(stored[value])
                known[value] = found if isinstance(found, str) else expand(found)
            return known[value]
        return value

    return [expand(json.loads(row)) for row in rows]


def texts_in(connection: Connection, owner: str, rows: Iterable[str]) -> dict[str, str]:
    """Returns all that the rows refer to, at any depth: each text as JSON, by its reference."""
    known: dict[str, str] = {}
    while True:
        wanted = {digest for row in rows for digest in references(row) if _MARK + digest not in known}
        if not wanted:
            return known
        stored = _rows(connection, owner, wanted, texts.c.digest, texts.c.text)
        found = {_MARK + digest: text for digest, text in stored}
        known |= found
        rows = [text for text in found.values() if _is_part(text)]


def _is_part(stored: str) -> bool:
    return not stored.startswith('"')


def references(row: str) -> list[str]:
    return _REFERENCE.findall(row)


def _rows(connection: Connection, owner: str, digests: Collection[str], *columns: Any) -> Iterator[Any]:
    wanted = sorted(digests)
    for start in range(0, len(wanted), 500):
        among = texts.c.digest.in_(wanted[start : start + 500])
        yield from connection.execute(select(*columns).where(texts.c.owner == owner, among)).all()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _dumps(data: Any) -> str:
    return well_formed(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
