"""A Chroma server as the index. Other stores and programs may use it too, so ours have a prefix."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from cogloom.core.errors import InputError
from cogloom.core.frozen import address_fault

_TIMEOUT_SECONDS, _REST_SECONDS = 10, 5


class ChromaServer:
    def __init__(self, address: str) -> None:
        if fault := address_fault(address, "http://localhost:8000"):
            raise InputError(f"COGLOOM_CHROMA is wrong: {fault}")
        self._address, self._client, self._failed = urlsplit(address), None, -float("inf")
        self.name = f"Chroma at {self._address.hostname}:{self._address.port or ''}".rstrip(":")

    @property
    def is_usable(self) -> bool:
        """After a failure it is left alone for a while, so that no search waits for it twice."""
        return time.monotonic() > self._failed + _REST_SECONDS

    def has_failed(self) -> None:
        self._client, self._failed = None, time.monotonic()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Feeding twice is harmless, and the server orders its own writes."""
        yield

    def will_write(self) -> None:
        """No other process has a copy to tell."""

    def client(self) -> Any:
        if self._client is None:
            self._client = self._connect()
        return self._client

    def _connect(self) -> Any:
        import chromadb
        import httpx2
        from chromadb.config import Settings

        is_secure, token = self._address.scheme == "https", os.environ.get("COGLOOM_CHROMA_TOKEN", "").strip()
        host, port = str(self._address.hostname), self._address.port or (443 if is_secure else 80)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        # Its client has no timeout, and makes requests as it is built.
        httpx2.get(
            f"{self._address.scheme}://{self._address.netloc}/api/v2/heartbeat", headers=headers, timeout=2
        ).raise_for_status()
        settings = Settings(
            anonymized_telemetry=False, chroma_otel_collection_endpoint="", chroma_otel_granularity=None
        )
        client: Any = chromadb.HttpClient(host, port, is_secure, headers, settings)
        client._server._session.timeout = _TIMEOUT_SECONDS
        return client


@cache
def _server(address: str, process: int) -> ChromaServer:
    return ChromaServer(address)


def chroma_server() -> ChromaServer | None:
    address = os.environ.get("COGLOOM_CHROMA", "").strip()
    return _server(address, os.getpid()) if address else None
