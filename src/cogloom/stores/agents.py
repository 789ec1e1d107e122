"""What is stored about an agent: how it stands, and a log of its changes and failures."""

import json
import time
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import delete, insert, select, update

from cogloom.stores.database import Database, insert_or_keep
from cogloom.stores.leases import Lease
from cogloom.stores.tables import agent_log, agents
from cogloom.util.errors import InputError, suggest

Status = Literal["inactive", "starting", "active", "maintenance", "stopping", "error"]
_LOG_LENGTH = 1000
_JSON_COLUMNS = ("metadata", "definition")


@dataclass(frozen=True)
class Standing:
    name: str
    enabled: bool
    status: Status
    run_id: str | None
    created: float
    updated: float
    metadata: dict[str, Any]
    definition: dict[str, Any] | None


class StoredAgent:
    def __init__(self, database: Database, name: str) -> None:
        self._database = database
        self._name = name

    def lease(self) -> Lease:
        return self._database.lease(f"agent {self._name}")

    def read(self) -> Standing:
        """Returns how the agent stands. An agent is stored when it is first asked about."""
        with self._database.reading() as connection:
            row = connection.execute(select(agents).filter_by(name=self._name)).mappings().first()
        if row is None:
            self._create()
            return self.read()
        fields = dict(row)
        for key in _JSON_COLUMNS:
            fields[key] = json.loads(row[key] or "null")
        has_died = row["status"] not in ("inactive", "error") and not self.lease().is_held
        if has_died:
            fields["status"] = "error"
        return Standing(**fields)

    def _create(self) -> None:
        now = time.time()
        row = {"enabled": True, "status": "inactive", "metadata": "{}", "created": now}
        with self._database.writing() as connection:
            connection.execute(insert_or_keep(connection, agents).values(name=self._name, updated=now, **row))

    def change(self, **values: Any) -> None:
        values |= {key: json.dumps(values[key]) for key in _JSON_COLUMNS if key in values}
        with self._database.writing() as connection:
            connection.execute(update(agents).filter_by(name=self._name).values(updated=time.time(), **values))

    def set_enabled(self, is_enabled: bool) -> None:
        self.change(enabled=is_enabled)
        self.note("switch", "enabled" if is_enabled else "disabled")

    def note(self, source: str, text: str, *, owner: str = "", is_error: bool = False) -> None:
        row = {"owner": owner, "time": time.time(), "source": source, "text": text, "is_error": is_error}
        newest = select(agent_log.c.seq).filter_by(agent=self._name).order_by(agent_log.c.seq.desc())
        with self._database.writing() as connection:
            connection.execute(insert(agent_log).values(agent=self._name, **row))
            oldest = newest.offset(_LOG_LENGTH).limit(1).scalar_subquery()
            connection.execute(delete(agent_log).filter_by(agent=self._name).where(agent_log.c.seq <= oldest))

    def log(self) -> list[dict[str, Any]]:
        columns = [agent_log.c[name] for name in ("time", "source", "text", "is_error")]
        with self._database.reading() as connection:
            rows = connection.execute(select(*columns).filter_by(agent=self._name).order_by(agent_log.c.seq))
            return [dict(row) for row in rows.mappings()]


def agent_names(database: Database) -> list[str]:
    with database.reading() as connection:
        return list(connection.scalars(select(agents.c.name).order_by(agents.c.name)))


def find_agent(database: Database, name: str) -> StoredAgent:
    names = agent_names(database)
    if name not in names:
        raise InputError(f'There is no agent "{name}". {suggest(name, names, "See `cogloom agents list`.")}')
    return StoredAgent(database, name)
