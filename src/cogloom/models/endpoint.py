"""Any OpenAI-compatible endpoint, for chat completions and for embeddings."""

from __future__ import annotations

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2

from cogloom.core.chat import Reply
from cogloom.core.errors import ModelError, SetupError, describe
from cogloom.core.frozen import address_fault
from cogloom.core.secrets import secrets_in
from cogloom.core.values import shorten
from cogloom.models.base import Body, Model, OnText, Transient
from cogloom.models.faults import fault, fault_in_reply
from cogloom.models.spec import ModelSpec
from cogloom.models.wire import Completion

OPENAI_URL = "https://api.openai.com/v1"
_CONNECT_SECONDS = 10
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


class Endpoint(Model):
    use_proxies = True

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(str(spec.model))
        url = spec.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL
        self.url = url.strip().rstrip("/").removesuffix("/chat/completions")
        self.key = (os.environ.get("OPENAI_API_KEY", "") if spec.api_key is None else spec.api_key).strip()
        self.timeout = spec.timeout or 180
        self.secrets = list(secrets_in({"api_key": self.key, "url": self.url, **spec.headers}))
        self.ready = False
        account = {header: os.environ[name] for header, name in _ACCOUNT.items() if os.environ.get(name)}
        self._headers = (account if self.url == OPENAI_URL else {}) | spec.headers
        self._has_answered = False
        self._clients: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}
        if self.url == OPENAI_URL:
            self.abilities.length_field = "max_completion_tokens"

    async def prepare(self) -> None:
        if wrong := address_fault(self.url):
            raise SetupError(f"OPENAI_BASE_URL is wrong: {wrong}")
        if self.url == OPENAI_URL and not self.key:
            raise SetupError(f"{self.name} needs a key. Set OPENAI_API_KEY, or OPENAI_BASE_URL for another server.")
        if not all(text.isascii() and text.isprintable() for text in (self.key, *self._headers.values())):
            raise SetupError(f"The key or a header of {self.name} has a character that HTTP cannot carry. Retype it.")
        self._client()
        self.ready = True

    @property
    def _label(self) -> str:
        parts = urlsplit(self.url)
        return f"{self.name} at {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def _client(self) -> httpx2.AsyncClient:
        """A client is slow to build and belongs to one loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            self._clients = {other: client for other, client in self._clients.items() if not other.is_closed()}
            self._clients[loop] = httpx2.AsyncClient(
                headers=self._headers,
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                limits=httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
                trust_env=self.use_proxies,
            )
            self._clients[loop].headers.setdefault("Authorization", f"Bearer {self.key or 'none'}")
        return self._clients[loop]

    async def send(self, body: Body, on_text: OnText) -> Reply:
        completion = Completion()
        async with self._posted("chat/completions", body, body) as (response, timer):
            if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                async for event in httpx2.EventSource(response, max_event_size=None):
                    if event.data.startswith("[DONE]"):
                        break
                    timer.reschedule(asyncio.get_running_loop().time() + self.timeout)
                    on_text(completion.add(json.loads(event.data or "{}")))
                    if completion.error:
                        break
                if completion.reason is None and not completion.error:
                    raise Transient(f"{self._label} closed its stream before the reply ended.")
            else:
                completion.add(self._whole(await response.aread(), body))
        if completion.error:
            raise fault_in_reply(self._label, completion.error, body)
        self._has_answered = True
        return completion.reply()

    async def embed(self, texts: list[str]) -> list[Any]:
        """One attempt at a vector for each text, in order."""
        async with self._posted("embeddings", {"input": texts}, {"messages": [{"role": "user"}]}) as (response, _):
            rows = sorted(json.loads(await response.aread())["data"], key=lambda row: row.get("index", 0))
            self._has_answered = True
            return [row["embedding"] for row in rows]

    @asynccontextmanager
    async def _posted(
        self, path: str, body: Body, asked: Body
    ) -> AsyncIterator[tuple[httpx2.Response, asyncio.Timeout]]:
        """A response that has begun well. Whatever goes wrong inside becomes a fault, explained by what was `asked`."""
        address = urlsplit(self.url)
        url = address._replace(path=f"{address.path}/{path}").geturl()
        request = self._client().stream("POST", url, json={"model": self.name.partition(":")[2], **body})
        try:
            async with asyncio.timeout(self.timeout) as timer, request as response:
                if not response.is_success:
                    raise fault(
                        self._label, response.status_code, _data(await response.aread()), asked, response.headers
                    )
                yield response, timer
        except TimeoutError:
            raise Transient(f"{self._label} sent nothing for {self.timeout:g} s (its timeout).") from None
        except (httpx2.TransportError, OSError) as error:
            raise self._lost(error) from error
        except (httpx2.HTTPError, ValueError, TypeError, AttributeError, LookupError) as error:
            raise Transient(f"{self._label} sent a reply that cannot be read ({describe(error)}).") from error

    def _whole(self, content: bytes, sent: Body) -> dict[str, Any]:
        if isinstance(data := _data(content), dict) and data.get("error"):
            raise fault_in_reply(self._label, data["error"], sent)
        if isinstance(data, dict) and data.get("choices"):
            return data
        said = f"{self._label} sent no chat completion, but: {shorten(content.decode(errors='replace'), 80)}"
        if self._has_answered or not isinstance(data, str) or content.startswith(b"{") or not content:
            raise Transient(f"{said}.")
        raise SetupError(f"{said}. Check the base URL, which usually ends in /v1.")

    def _lost(self, error: BaseException) -> ModelError:
        if self._has_answered or not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Transient(f"The connection to {self._label} was lost ({describe(error)}).")
        return SetupError(
            f"{self._label} cannot be reached ({describe(error)}). "
            "Start the server, or correct OPENAI_BASE_URL or the model's base_url."
        )


def _data(content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        return content.decode(errors="replace").strip()
