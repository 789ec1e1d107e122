"""Opens the database that a process uses: SQLite in its data folder, or the shared one in Postgres."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cogloom.stores.database import CASES, FILE_NAME, Database
from cogloom.util.errors import InputError

_KEPT_OPEN = 8


def home() -> Path:
    return Path(os.environ.get("COGLOOM_HOME") or ".cogloom").expanduser().absolute()


def shared_address() -> str:
    return os.environ.get("COGLOOM_DATABASE", "").strip()


_open: dict[tuple[Path, str], tuple[tuple[int, int], Database]] = {}


_opening = threading.RLock()


def open_database(folder: Path | None = None) -> Database:
    """Opened again if its file was replaced or this process is a fork. Only the data folder's can be the shared one."""
    folder = folder or home()
    address = (
        shared_address() if home() in (folder, folder.parent.parent if folder.parent.name == CASES else None) else ""
    )

    def stamp() -> tuple[int, int]:
        path = folder / FILE_NAME
        return os.getpid(), path.stat().st_ino if not address and path.exists() else -1

    with _opening:
        if (found := _open.pop((folder, address), None)) is None or found[0] != stamp():
            database = _opened(folder, address)
            found = stamp(), database
        if len(_open) >= _KEPT_OPEN:
            del _open[next(iter(_open))]
        _open[folder, address] = found  # Last, as the one most lately used.
        return found[1]


def _opened(folder: Path, address: str) -> Database:
    if not address:
        from cogloom.stores.sqlite import Sqlite

        return Sqlite(folder)
    from cogloom.stores.postgres import Postgres

    return Postgres(address, folder, case=None if folder == home() else folder.name)


def close_database(folder: Path) -> None:
    """Before its folder is deleted, which Windows refuses while a file in it is open."""
    with _opening:
        for key in [key for key in _open if key[0] == folder]:
            _open.pop(key)[1].close()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A data folder that is thrown away."""
    with TemporaryDirectory() as name:
        try:
            yield Path(name)
        finally:
            close_database(Path(name))


def has_database() -> bool:
    return bool(shared_address()) or (home() / FILE_NAME).exists()


def existing_database(run: str) -> Database:
    """For looking a run up, which should not leave a new data folder behind."""
    if not has_database():
        raise InputError(f'There is no run "{run}": nothing is recorded in {home()}. COGLOOM_HOME names the folder.')
    return open_database()
