"""Stores JSON so that each long string is kept once per owner, however often it is repeated."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from cogloom.core.values import map_strings, well_formed
from cogloom.stores.database import inserting
from cogloom.stores.tables import texts

_LONG = 200
_MARK = "\x01"  # A string that begins with it is always stored apart, so a reference is never ambiguous.
_REFERENCE = re.compile(r'"\\u0001([0-9a-f]{32})"')


def pack(connection: Connection, owner: str, data: Any) -> str:
    found: dict[str, str] = {}

    def refer(text: str) -> str:
        if len(text) < _LONG and not text.startswith(_MARK):
            return text
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
        found[digest] = text
        return _MARK + digest

    packed = _dumps(map_strings(data, refer))
    if found:
        rows = [{"owner": owner, "digest": digest, "text": _dumps(text)} for digest, text in sorted(found.items())]
        connection.execute(inserting(connection, texts), rows)
    return packed


def unpack(connection: Connection, owner: str, rows: Sequence[str]) -> list[Any]:
    known = {reference: json.loads(text) for reference, text in texts_in(connection, owner, rows).items()}
    return [map_strings(json.loads(row), lambda text: known[text] if text.startswith(_MARK) else text) for row in rows]


def texts_in(connection: Connection, owner: str, rows: Sequence[str]) -> dict[str, str]:
    """Each as JSON, by its reference."""
    wanted = sorted({digest for row in rows for digest in references(row)})
    known: dict[str, str] = {}
    for start in range(0, len(wanted), 500):
        query = select(texts.c.digest, texts.c.text).where(
            texts.c.owner == owner, texts.c.digest.in_(wanted[start : start + 500])
        )
        known |= {_MARK + digest: text for digest, text in connection.execute(query)}
    return known


def references(row: str) -> list[str]:
    return _REFERENCE.findall(row)


def _dumps(data: Any) -> str:
    return well_formed(json.dumps(data, ensure_ascii=False, separators=(",", ":")))
