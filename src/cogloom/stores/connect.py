"""Opens the database that a process uses: SQLite in its data folder, or the shared one in Postgres."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from cogloom.stores.database import CASES, FILE_NAME, Database
from cogloom.util.errors import InputError

_KEPT_OPEN = 8
_USUAL_NAME = ".cogloom"


def home() -> Path:
    return Path(os.environ.get("COGLOOM_HOME") or _USUAL_NAME).expanduser().absolute()


def shared_address() -> str:
    return os.environ.get("COGLOOM_DATABASE", "").strip()


@dataclass(frozen=True)
class _OpenDatabase:
    database: Database
    stamp: tuple[int, int]


_open: dict[tuple[Path, str], _OpenDatabase] = {}  # By folder and address.
_opening = threading.RLock()
before_opening: list[Callable[[], None]] = []  # Each waits for what this process has yet to write.


def _catch_up() -> None:
    for wait in before_opening:
        wait()


def open_database(folder: Path | None = None) -> Database:
    """Returns the database of a folder, by default the data folder.

    It is opened again if its file was replaced or this process is a fork.
    """
    _catch_up()
    folder = folder or home()
    address = shared_address() if _may_be_shared(folder) else ""
    with _opening:
        entry = _open.pop((folder, address), None)
        if entry is None or entry.stamp != _stamp(folder, address):
            database = _connect(folder, address)
            entry = _OpenDatabase(database, _stamp(folder, address))
        if len(_open) >= _KEPT_OPEN:
            del _open[next(iter(_open))]
        _open[folder, address] = entry  # Last, as the one most lately used.
        return entry.database


def _may_be_shared(folder: Path) -> bool:
    """Tells whether a folder is the data folder or one of its cases', since only those use the shared database."""
    data_folder = home()
    return folder == data_folder or (folder.parent.name == CASES and folder.parent.parent == data_folder)


def _stamp(folder: Path, address: str) -> tuple[int, int]:
    """Returns the process's id and the file's inode, which change with a fork and with a replaced file."""
    path = folder / FILE_NAME
    if address or not path.exists():
        return os.getpid(), -1
    return os.getpid(), path.stat().st_ino


def _hide_from_git(folder: Path) -> None:
    """Keeps people's prompts out of a commit."""
    with suppress(OSError), (folder / ".gitignore").open("x") as file:
        file.write("*\n")


def _connect(folder: Path, address: str) -> Database:
    if not address:
        from cogloom.stores.sqlite import Sqlite

        is_ours = folder == home() and (folder.name == _USUAL_NAME or not folder.exists())
        database = Sqlite(folder)
        if is_ours:
            _hide_from_git(folder)
        return database
    from cogloom.stores.postgres import Postgres

    return Postgres(address, folder, case=None if folder == home() else folder.name)


def close_database(folder: Path) -> None:
    """Closes a folder's database, so that the folder can be deleted. Windows refuses while a file in it is open."""
    with _opening:
        for key in [key for key in _open if key[0] == folder]:
            _open.pop(key).database.close()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A data folder that is thrown away."""
    with TemporaryDirectory() as name:
        try:
            yield Path(name)
        finally:
            close_database(Path(name))


def has_database() -> bool:
    _catch_up()
    return bool(shared_address()) or (home() / FILE_NAME).exists()


def existing_database(run: str) -> Database:
    """Opens the database to look a run up in. Raises InputError if there is none, and leaves no new folder behind."""
    if not has_database():
        raise InputError(f'There is no run "{run}": nothing is recorded in {home()}. COGLOOM_HOME names the folder.')
    return open_database()
