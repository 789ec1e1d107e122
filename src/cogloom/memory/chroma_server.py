"""A Chroma server as the index. Other stores and programs may use it too, so ours have a prefix."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit

from cogloom.memory.chroma import collection_in
from cogloom.util.concurrency import within_seconds
from cogloom.util.errors import InputError, describe
from cogloom.util.frozen import address_fault
from cogloom.util.values import shorten

_TIMEOUT_SECONDS = 10
_CONNECT_SECONDS = 3
_REST_SECONDS = 5


class _Timed:
    """Puts a time limit on each call to a client or a collection. Chroma's client has none of its own."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._inner, name)
        return partial(within_seconds, _TIMEOUT_SECONDS, found) if callable(found) else found


class ChromaServer:
    def __init__(self, address: str) -> None:
        if fault := address_fault(address, "http://localhost:8000"):
            raise InputError(f"COGLOOM_CHROMA is wrong: {fault}")
        self._address = urlsplit(address.rstrip("/"))
        self._failed_at = -float("inf")
        self._client: Any = None
        self._has_warned = False
        self.name = f"Chroma at {self._address.netloc.rpartition('@')[2]}{self._address.path}"

    @property
    def is_usable(self) -> bool:
        """False for a while after a failure, so that no search waits for the server twice."""
        return time.monotonic() > self._failed_at + _REST_SECONDS

    def note_failure(self, error: BaseException) -> None:
        self._client = None
        self._failed_at = time.monotonic()
        if not self._has_warned:
            self._has_warned = True
            logging.getLogger("cogloom").warning(
                "%s cannot be used (%s). Memory works without it, more slowly. Check COGLOOM_CHROMA.",
                self.name,
                shorten(describe(error), 200),
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Holds nothing. Feeding twice is harmless, and the server orders its own writes."""
        yield

    def will_write(self) -> None:
        """Does nothing, since no other process has a copy to tell."""

    def client(self) -> Any:
        if self._client is None:
            self._client = _Timed(self._connect())
            self._has_warned = False
        return self._client

    def collection(self, name: str) -> Any:
        return _Timed(collection_in(self.client(), name, self.will_write))

    def _connect(self) -> Any:
        import chromadb
        from chromadb.config import Settings

        is_secure = self._address.scheme == "https"
        token = os.environ.get("COGLOOM_CHROMA_TOKEN", "").strip()
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        settings = Settings(
            anonymized_telemetry=False, chroma_otel_collection_endpoint="", chroma_otel_granularity=None
        )
        # Given a whole address as the host, it keeps the path and passes over the port.
        connect = partial(chromadb.HttpClient, self._address.geturl(), 8000, is_secure, headers, settings)
        return within_seconds(_CONNECT_SECONDS, connect)


@cache
def _server(address: str, process: int) -> ChromaServer:
    return ChromaServer(address)


def chroma_server() -> ChromaServer | None:
    address = os.environ.get("COGLOOM_CHROMA", "").strip()
    return _server(address, os.getpid()) if address else None
