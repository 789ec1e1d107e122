"""Stores JSON so that each long string, and each stretch of a growing text, list or dict, is kept once per owner.

A long string becomes a reference to a row of `texts`. A long list or dict becomes a list that begins with the mark,
whose other items are its parts, or references to them. So one that gains an entry adds about one entry to the store.
That goes for the state, and for the messages of a model's request. A state key's long text is such a list too, of its
stretches, and so is a data URL, of its header and its data.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TypeGuard

from sqlalchemy import Connection, Executable, bindparam, select

from cogloom.stores.database import insert_or_keep
from cogloom.stores.tables import texts
from cogloom.util.values import map_strings, well_formed

_LONG = 200
_BLOCK = 8
_TEXT_BLOCK = 1024  # Characters.
_WRITTEN_ANEW = ("input", "answer", "result")  # These keys do not grow, and other events hold their texts whole.
_MARK = "\x01"  # A string that begins with it is always stored apart, so neither use of it is ever ambiguous.
_REFERENCE = re.compile(r'"\\u0001([0-9a-f]{32})"')
_DATA_URL = re.compile(r"data:[\w.+/-]{1,100};base64,(?!data:)")
_BASE64 = re.compile(r"(?=.{0,999}[A-Z])[A-Za-z0-9+/]{1000}")  # A file's data, which never grows.
_AMONG = (texts.c.owner == bindparam("of")) & texts.c.digest.in_(bindparam("digests", expanding=True))
_FIND_DIGESTS = select(texts.c.digest).where(_AMONG)
_FIND_TEXTS = select(texts.c.digest, texts.c.text).where(_AMONG)


def pack(connection: Connection, owner: str, data: Any, growing: Collection[str] | None = ()) -> str:
    """Returns the JSON to store for `data`, and adds the texts that it refers to.

    `growing` names the fields that are often stored again with little changed. None is for the whole value.
    """
    packer = Packer()
    row = packer.make_row(data, growing)
    packer.store_texts(connection, owner, [row])
    return row


class Packer:
    """Packs values, and remembers the stretches of their lists by the identity of the items.

    So a list that has grown costs only its new items. No item may change for as long as its packer is in use.
    """

    def __init__(self) -> None:
        self._found: dict[str, str] = {}  # As JSON, by digest.
        self._parts: set[str] = set()
        self._blocks: dict[tuple[int, ...], str] = {}  # By the ids of their items.
        self._kept_alive: list[Any] = []  # Those items, so that nothing else gets their ids.
        self._joined: dict[tuple[str, ...], str] = {}

    def make_row(self, data: Any, growing: Collection[str] | None) -> str:
        """Returns the JSON to store for `data`, as `pack` does. Give it to `store_texts` in the same transaction."""
        if growing is None:
            packed = self._pack_key(data)
        elif growing:
            if isinstance(data.get("output"), str) and data["output"] == data.get("answer"):
                growing = set(growing) - {"output"}
            packed = {field: self._pack_field(field, value, field in growing) for field, value in data.items()}
        else:
            packed = map_strings(data, self._refer_to_text)
        return _dumps(packed)

    def _pack_field(self, field: str, value: Any, is_growing: bool) -> Any:
        if not is_growing:
            return map_strings(value, self._refer_to_text)
        if field == "output" or not isinstance(value, dict):
            return self._pack_key(value)
        # It stays a dict, however many its keys.
        packed = {key: self._pack_key(item, key) for key, item in value.items()}
        if field == "request" and isinstance(packed.get("tools"), list):  # Each call of a loop offers the same ones.
            packed["tools"] = self._refer_to_part(packed["tools"])
        return packed

    def _pack_key(self, value: Any, key: str = "") -> Any:
        """Packs a state key's value. If that is a text, or a small dict of texts, they too may grow."""
        if key in _WRITTEN_ANEW:
            return self._in_parts(value)
        if isinstance(value, str):
            return self._text_in_parts(value)
        if isinstance(value, dict) and len(value) < 2 * _BLOCK:
            return {name: self._pack_key(item) for name, item in value.items()}
        return self._in_parts(value)

    def _text_in_parts(self, text: str) -> Any:
        if len(text) <= _TEXT_BLOCK or _DATA_URL.match(text) or _BASE64.match(text):
            return self._refer_to_text(text)
        *blocks, last = (text[at : at + _TEXT_BLOCK] for at in range(0, len(text), _TEXT_BLOCK))
        return [_MARK, self._join_blocks(tuple(map(self._refer_to_whole, blocks))), self._refer_to_text(last)]

    def store_texts(self, connection: Connection, owner: str, rows: Iterable[str]) -> None:
        """Adds the texts that some rows refer to, at any depth.

        A part that is stored has all of its own parts stored, so only what is new is looked into.
        """
        wanted = {digest for row in rows for digest in self._find_references(row)}
        new: dict[str, str] = {}
        while wanted:
            parts = wanted & self._parts
            wanted -= {digest for (digest,) in _rows(connection, owner, parts, _FIND_DIGESTS)}
            new |= {digest: self._found[digest] for digest in wanted}
            wanted = {inner for digest in wanted & parts for inner in self._find_references(new[digest])} - new.keys()
        if new:
            added = [{"owner": owner, "digest": digest, "text": text} for digest, text in sorted(new.items())]
            connection.execute(insert_or_keep(connection, texts), added)

    def _find_references(self, stored: str) -> set[str]:
        """Returns the digests in some JSON, without any key of a dict that only looks like a reference."""
        return {digest for digest in references(stored) if digest in self._found}

    def _refer_to_text(self, text: str) -> Any:
        if len(text) < _LONG and not text.startswith(_MARK):
            return text
        header = _DATA_URL.match(text)
        if header:  # In two parts, so that an image is kept once whether it comes with this header, another, or none.
            return [_MARK, header[0], self._refer_to_text(text[header.end() :])]
        return self._refer_to_whole(text)

    def _refer_to_whole(self, text: str) -> str:
        digest = _digest(text.encode(errors="surrogatepass"))
        self._found[digest] = _dumps(text)
        return _MARK + digest

    def _in_parts(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._refer_to_text(value)
        if not isinstance(value, dict | list):
            return value
        if _is_long_prompt(value):
            return {key: self._pack_key(item) for key, item in value.items()}
        if len(value) < 2 * _BLOCK:
            if isinstance(value, dict):
                return {key: self._in_parts(item) for key, item in value.items()}
            return list(map(self._in_parts, value))
        if isinstance(value, dict):
            *dicts, last_dict = map(dict, _split(list(value.items())))
            blocks = [self._refer_to_part(self._in_parts(block)) for block in dicts]
            return [_MARK, self._join_blocks(tuple(blocks)), self._in_parts(last_dict)]
        *lists, last_list = _split(value)
        return [_MARK, self._join_blocks(tuple(map(self._refer_to_block, lists))), self._in_parts(last_list)]

    def _refer_to_block(self, items: list[Any]) -> str:
        ids = tuple(map(id, items))
        if ids not in self._blocks:
            self._blocks[ids] = self._refer_to_part(self._in_parts(items))
            self._kept_alive.append(items)
        return self._blocks[ids]

    def _join_blocks(self, blocks: tuple[str, ...]) -> str:
        """Returns one reference to all of the blocks.

        They are split where a binary counter would, so that the first half was stored when the list was that long.
        """
        count = len(blocks)
        if count == 1:
            return blocks[0]
        if blocks not in self._joined:
            first = count & (count - 1) or count // 2
            halves = [self._join_blocks(blocks[:first]), self._join_blocks(blocks[first:])]
            self._joined[blocks] = self._refer_to_part([_MARK, *halves])
        return self._joined[blocks]

    def _refer_to_part(self, part: Any) -> str:
        text = _dumps(part)
        digest = _digest(b"\xff" + text.encode())  # No string's bytes begin so.
        self._found[digest] = text
        self._parts.add(digest)
        return _MARK + digest


def _is_long_prompt(value: Any) -> TypeGuard[dict[str, Any]]:
    """Tells whether a value is a user's message whose text may grow, as one that quotes a transcript or a key does."""
    if not isinstance(value, dict) or value.get("role") != "user":
        return False
    content = value.get("content")
    return isinstance(content, str) and len(content) > 4 * _TEXT_BLOCK


def _split(entries: list[Any]) -> list[list[Any]]:
    return [entries[at : at + _BLOCK] for at in range(0, len(entries), _BLOCK)]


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
        stored = _rows(connection, owner, wanted, _FIND_TEXTS)
        found = {_MARK + digest: text for digest, text in stored}
        known |= found
        rows = [text for text in found.values() if _is_part(text)]


def _is_part(stored: str) -> bool:
    return not stored.startswith('"')


def references(row: str) -> list[str]:
    return _REFERENCE.findall(row)


def _rows(connection: Connection, owner: str, digests: Collection[str], query: Executable) -> Iterator[Any]:
    wanted = sorted(digests)
    for start in range(0, len(wanted), 500):
        yield from connection.execute(query, {"of": owner, "digests": wanted[start : start + 500]}).all()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _dumps(data: Any) -> str:
    return well_formed(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
