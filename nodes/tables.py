"""SQL over the CSV files of one folder."""

import csv
import io
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from folder import SECONDS, inside, save

from cogloom import ToolError

_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


def sql(query: str, folder: Path, save_as: str = "") -> str:
    """Runs a SELECT in SQLite, and gives the rows as CSV. With save_as, it writes them to that file instead.

    It makes any folder that is missing. A CSV file is a table of text, named by its path in double quotes, as in
    SELECT * FROM "data/orders.csv".
    """
    output = io.StringIO()
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            for path in dict.fromkeys(re.findall(r'"([^"]+\.csv)"', query)):
                _load(database, path, inside(folder, path))
            deadline = time.monotonic() + SECONDS
            database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            database.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY)
            rows = database.execute(query)
            writer = csv.writer(output, lineterminator="\n")
            writer.writerow(column[0] for column in rows.description or ())
            writer.writerows(rows)
        except OSError as error:
            raise ToolError(f"{path} cannot be read: {error.strerror}.") from None
        except (sqlite3.Error, csv.Error, UnicodeError) as error:
            raise ToolError(str(error)) from None
    return save(folder, save_as, output.getvalue().encode()) if save_as else output.getvalue()


def saves_nothing(save_as: str = "") -> bool:
    return not save_as


def _load(database: sqlite3.Connection, name: str, file: Path) -> None:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = filter(None, csv.reader(lines))
        header = next(rows, [])
        columns = ", ".join('"{}"'.format(column.replace('"', '""')) for column in header)
        database.execute(f'CREATE TABLE "{name}" ({columns})')
        database.executemany(f'INSERT INTO "{name}" VALUES ({", ".join("?" * len(header))})', rows)
