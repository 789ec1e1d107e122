"""Embedded Chroma, made safe for several processes: one at a time, and opened again after another has written."""

import os
import secrets
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from cogloom.util.errors import StoreError
from cogloom.util.values import digest

_MOST_OPEN = 36
_failures: Counter[Path] = Counter()
_forked: list[bool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forked.append("chromadb_rust_bindings" in sys.modules))


class Chroma:
    def __init__(self, home: Path) -> None:
        self.folder = home / "chroma"
        self._stamp_file = home / "chroma.stamp"
        self._thread_lock = threading.RLock()
        self._file_lock = FileLock(home / "chroma.lock", thread_local=False)
        self._client: Any = None
        self._stamp = ""  # What the stamp file said when our client was last up to date.
        self._has_written = False
        self._used: set[str] = set()
        self.name = str(self.folder)

    @property
    def is_usable(self) -> bool:
        """False in a fork of a process that has used Chroma, which waits for ever on threads that were not copied."""
        return not any(_forked)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Holds Chroma against other threads and processes. Everything else here is called only inside this."""
        try:
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._thread_lock, self._file_lock.acquire(poll_interval=0.005):
                try:
                    yield
                finally:
                    if self._has_written:
                        self._restamp()
                        self._has_written = False
        except OSError as error:
            raise StoreError(f"{self.folder} cannot be used: {error}. Check the disk and its permissions.") from error

    def client(self) -> Any:
        stamp = self._stamp_file.read_text(errors="replace") if self._stamp_file.exists() else "none"
        if self._client is None or stamp != self._stamp or not self.folder.exists():
            self.close()
            # Chroma can crash the process on a damaged vector file, so one that we did not leave is never opened.
            if stamp.partition(" ")[2] != self._fingerprint():
                self.wipe()
            else:
                self._stamp = stamp
            self._client = _open(self.folder)
        return self._client

    def collection(self, name: str) -> Any:
        if name not in self._used and len(self._used) >= _MOST_OPEN:
            self.close()  # Nothing else makes Chroma let go of a collection's memory and files.
        client = self.client()
        self._used.add(name)
        return collection_in(client, name, self.will_write)

    def will_write(self) -> None:
        """Tells other processes of a write before it is made, in case this one is killed half way."""
        if not self._has_written:
            self._restamp()
            self._has_written = True

    def close(self) -> None:
        with self._thread_lock:
            client = self._client
            self._client = None
            self._used = set()
            if client is not None:
                with suppress(Exception):  # Its files may be gone.
                    client.close()

    def wipe(self) -> None:
        self.close()
        if self.folder.is_dir():
            shutil.rmtree(self.folder)
        self.folder.unlink(missing_ok=True)
        self._restamp()
        self._has_written = True

    def _restamp(self) -> None:
        self._stamp = f"{secrets.token_hex(8)} {self._fingerprint()}"
        self._stamp_file.write_text(self._stamp)

    def _fingerprint(self) -> str:
        files = []
        for path in self.folder.glob("*/*"):
            info = path.stat()
            files.append((path.parent.name, path.name, info.st_size, info.st_mtime_ns))
        return digest(sorted(files))


def collection_in(client: Any, name: str, before_writing: Callable[[], None]) -> Any:
    from chromadb.errors import NotFoundError

    try:
        return client.get_collection(name, embedding_function=None)
    except NotFoundError:
        before_writing()
        return client.get_or_create_collection(
            name, configuration={"hnsw": {"space": "cosine"}}, metadata={"revision": 0}, embedding_function=None
        )


def _open(folder: Path) -> Any:
    import chromadb
    from chromadb.config import Settings

    # Every setting that Chroma would otherwise take from the environment, and that could send data elsewhere.
    settings = Settings(
        anonymized_telemetry=False,
        chroma_api_impl="chromadb.api.rust.RustBindingsAPI",
        chroma_otel_collection_endpoint="",
        chroma_otel_granularity=None,
    )
    # Chroma keeps one system for each spelling of a path, even one that failed to start. So each try has its own.
    spelling = str(folder) + f"{os.sep}." * _failures[folder]
    try:
        return chromadb.PersistentClient(spelling, settings)
    except BaseException:
        _failures[folder] += 1
        raise


@cache
def _chroma_at(home: Path, process: int) -> Chroma:
    return Chroma(home)


_finding = threading.Lock()


def chroma_at(home: Path) -> Chroma:
    with _finding:
        return _chroma_at(home.resolve(), os.getpid())
