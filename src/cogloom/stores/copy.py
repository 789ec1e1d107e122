"""Copies the embedded database into the shared one."""

from sqlalchemy import Connection, Table, func, insert, select, text

from cogloom.stores import tables
from cogloom.stores.database import Database
from cogloom.stores.postgres import SCHEMA
from cogloom.util.errors import InputError

_PAGE = 500


def copy(source: Database, target: Database) -> dict[str, int]:
    """Copies every row or none, and returns the number of rows in each table."""
    wanted = [table for table in tables.metadata.sorted_tables if table not in (tables.store_format, tables.leases)]
    with source.reading() as reading, target.writing(turn="alone") as writing:
        for run_id in reading.scalars(select(tables.runs.c.run_id).filter_by(status="running")):
            if source.lease(run_id).is_held:
                raise InputError(f'The run "{run_id}" is going on. Let it end, or stop it. Nothing was copied.')
        for table in wanted:
            if writing.execute(select(table).limit(1)).first():
                raise InputError(
                    f"{target.name} already has {table.name}. Copy into a new database. Nothing was copied."
                )
        return {table.name: _copy_table(table, reading, writing) for table in wanted}


def _copy_table(table: Table, reading: Connection, writing: Connection) -> int:
    count = 0
    for rows in reading.execute(select(table)).mappings().partitions(_PAGE):
        writing.execute(insert(table), [dict(row) for row in rows])
        count += len(rows)
    serial = table.autoincrement_column
    if count and serial is not None:
        # SQLite's own counter is past any rows that were deleted, and a run's `history` may name one of those.
        given = reading.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
        last = max(given or 0, reading.scalar(select(func.max(serial))) or 0)
        writing.execute(select(func.setval(func.pg_get_serial_sequence(f"{SCHEMA}.{table.name}", serial.name), last)))
    return count
