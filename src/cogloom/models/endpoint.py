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
import openai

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
        self._headers = spec.headers
        self._has_answered = False
        self._clients: dict[asyncio.AbstractEventLoop, openai.AsyncOpenAI] = {}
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

    def _client(self) -> openai.AsyncOpenAI:
        """A client is slow to build and belongs to one loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            self._clients = {other: client for other, client in self._clients.items() if not other.is_closed()}
            self._clients[loop] = openai.AsyncOpenAI(
                base_url=self.url,
                api_key=self.key or "none",
                default_headers=self._headers,
                max_retries=0,  # Retries happen in one place, where they are recorded.
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                http_client=openai.DefaultAsyncHttpxClient(trust_env=self.use_proxies, follow_redirects=False),
            )
        return self._clients[loop]

    async def send(self, body: Body, on_text: OnText) -> Reply:
        async with self._explained(body) as timer:
            return await self._post(body, on_text, timer)

    async def embed(self, texts: list[str]) -> list[Any]:
        """One attempt at a vector for each text, in order."""
        async with self._explained({"messages": [{"role": "user"}]}):
            body = {"model": self.name.partition(":")[2], "input": texts}
            reply: Any = await self._client().post("/embeddings", body=body, cast_to=object)
            rows = sorted(reply["data"], key=lambda row: row.get("index", 0))
            self._has_answered = True
            return [row["embedding"] for row in rows]

    @asynccontextmanager
    async def _explained(self, body: Body) -> AsyncIterator[asyncio.Timeout]:
        try:
            async with asyncio.timeout(self.timeout) as timer:
                yield timer
        except TimeoutError:
            raise Transient(f"{self._label} sent nothing for {self.timeout:g} s (its timeout).") from None
        except openai.APIStatusError as error:
            raise fault(self._label, error.status_code, error.body, body, error.response.headers) from error
        except (openai.APIConnectionError, httpx2.TransportError) as error:
            raise self._lost(error.__cause__ or error) from error
        except openai.APIError as error:
            raise fault_in_reply(self._label, error.body, body) from error
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise Transient(f"{self._label} sent a reply that cannot be read ({describe(error)}).") from error

    async def _post(self, body: Body, on_text: OnText, timer: asyncio.Timeout) -> Reply:
        # Raw JSON, because the SDK's own types lose what a careless server sends.
        stream: Any = await self._client().post(
            "/chat/completions",
            body={"model": self.name.partition(":")[2], **body},
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        completion = Completion()
        async with stream:
            if "event-stream" in stream.response.headers.get("content-type", ""):
                async for piece in stream:
                    timer.reschedule(asyncio.get_running_loop().time() + self.timeout)
                    on_text(completion.add(piece))
                if completion.reason is None and not completion.error:
                    raise Transient(f"{self._label} closed its stream before the reply ended.")
            else:
                completion.add(self._whole(await stream.response.aread(), body))
        if completion.error:
            raise fault_in_reply(self._label, completion.error, body)
        self._has_answered = True
        return completion.reply()

    def _whole(self, content: bytes, sent: Body) -> dict[str, Any]:
        try:
            data = json.loads(content)
        except ValueError:
            data = None
        if isinstance(data, dict) and data.get("error"):
            raise fault_in_reply(self._label, data["error"], sent)
        if isinstance(data, dict) and data.get("choices"):
            return data
        said = f"{self._label} sent no chat completion, but: {shorten(content.decode(errors='replace'), 80)}"
        if self._has_answered or data is not None or content.startswith(b"{") or not content:
            raise Transient(f"{said}.")
        raise SetupError(f"{said}. Check the base URL, which usually ends in /v1.")

    def _lost(self, error: BaseException) -> ModelError:
        if self._has_answered or not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Transient(f"The connection to {self._label} was lost ({describe(error)}).")
        return SetupError(
            f"{self._label} cannot be reached ({describe(error)}). "
            "Start the server, or correct OPENAI_BASE_URL or the model's base_url."
        )
