"""An agent's stored values, which may expire."""

import json
import time
from typing import Any

from sqlalchemy import delete, insert, select

from cogloom.agents.state import AgentState
from cogloom.core.action import current_user
from cogloom.core.items import checked_name
from cogloom.stores.tables import cache
from cogloom.util.errors import InputError


class Cache:
    def __init__(self, state: AgentState) -> None:
        self._state = state

    def get(self, key: str, default: Any = None) -> Any:
        with self._state.database.reading() as connection:
            row = connection.execute(select(cache).filter_by(**self._place(key))).first()
        if row is None or (row.expires and row.expires <= time.time()):
            return default
        return json.loads(row.value)

    def set(self, key: str, value: Any, seconds: float | None = None) -> None:
        """Stores a value, which is JSON data. With `seconds`, it is gone after that long."""
        if seconds is not None and not (isinstance(seconds, int | float) and seconds >= 0):
            raise InputError(f"A cached value lasts for 0 seconds or more, not {seconds!r}.")
        place = self._place(key)
        stored = self._state.storable(value, f'The value for "{key}"')
        now = time.time()
        with self._state.database.writing() as connection:
            connection.execute(delete(cache).where(cache.c.expires <= now))
            connection.execute(delete(cache).filter_by(**place))
            expires = None if seconds is None else now + seconds
            connection.execute(insert(cache).values(**place, owner=current_user.get(), value=stored, expires=expires))

    def delete(self, key: str) -> None:
        with self._state.database.writing() as connection:
            connection.execute(delete(cache).filter_by(**self._place(key)))

    def _place(self, key: str) -> dict[str, str]:
        return {"agent": self._state.name, "key": self._state.secrets.scrub(checked_name("key", key))}
