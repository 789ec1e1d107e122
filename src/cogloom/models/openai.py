"""Any OpenAI-compatible endpoint, through the openai SDK. Its replies are read here, since servers differ."""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai

from cogloom.core.messages import Reply
from cogloom.models import openai_chat, openai_responses
from cogloom.models.base import ROOM_TO_REASON, Body, Model, OnText, Unsupported
from cogloom.models.errors import fault, fault_in_reply
from cogloom.models.retry import Transient, pace_of
from cogloom.models.spec import OPENAI_URL, ModelSpec, usual_url
from cogloom.util.errors import ModelError, SetupError, describe
from cogloom.util.frozen import address_fault
from cogloom.util.secrets import secrets_in
from cogloom.util.values import shorten

_CONNECT_SECONDS = 10
_NO_MESSAGES = {"messages": [{"role": "user"}]}


class Endpoint(Model):
    use_proxies = True
    url: str

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(str(spec.model))
        address = urlsplit((spec.base_url or usual_url()).strip())
        path = address.path.rstrip("/")
        self._api = spec.api or ("responses" if path.endswith("/responses") else None)
        path = path.removesuffix("/chat/completions").removesuffix("/responses")
        self.url, self._query = address._replace(path=path, query="").geturl(), dict(parse_qsl(address.query))
        self.key = (os.environ.get("OPENAI_API_KEY", "") if spec.borrows_key else spec.api_key or "").strip()
        self.timeout = spec.timeout or 180
        self.secrets = list(secrets_in({"api_key": self.key, "url": self.url, **self._query, **spec.headers}))
        self.provider, self.pace, self.warning, self.ready = "openai", pace_of(self.url), spec.key_warning, False
        self._headers, self._has_key_header = spec.headers, spec.has_key_header
        self._is_openai = address.hostname == urlsplit(OPENAI_URL).hostname
        self._answered: set[str] = set()  # Paths.
        self._clients: dict[asyncio.AbstractEventLoop, openai.AsyncOpenAI] = {}
        if self._is_openai:
            self.abilities.length_field = "max_completion_tokens"
        if self._is_openai or self._api == "responses":
            self.room = ROOM_TO_REASON

    async def prepare(self) -> None:
        if wrong := address_fault(self.url):
            raise SetupError(f"OPENAI_BASE_URL is wrong: {wrong}")
        if self._is_openai and not self.key and not self._has_key_header:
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
                default_query=self._query,
                max_retries=0,
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                http_client=httpx2.AsyncClient(limits=openai.DEFAULT_CONNECTION_LIMITS, trust_env=self.use_proxies),
            )
        return self._clients[loop]

    def _options(self) -> openai.RequestOptions:
        """The SDK would describe this machine to any server, and tell it the OpenAI account."""
        unsent = [*self._client().platform_headers()]
        unsent += [] if self._is_openai else ["OpenAI-Organization", "OpenAI-Project"]
        unsent += ["Authorization"] if self._has_key_header and not self.key else []
        return {"headers": {**dict.fromkeys(unsent, openai.omit), **self._headers}}

    async def send(self, body: Body, on_text: OnText) -> Reply:
        is_due = not self.abilities.chat or (self._is_openai and openai_responses.can_carry(body))
        if self._api == "chat" or not (self._api or (is_due and self.abilities.responses)):
            asked = body | ({"chat": True} if self._api is None and self.abilities.responses else {})
            return await self._ask(openai_chat.PATH, openai_chat.request_of(body), asked, openai_chat.Reader(), on_text)
        body = body if "include" in self.abilities.unsent else {"include": ["reasoning.encrypted_content"], **body}
        try:
            return await self._ask(
                openai_responses.PATH, openai_responses.request_of(body), body, openai_responses.Reader(), on_text
            )
        except (SetupError, Transient) as error:
            if (
                self._api
                or self._is_openai
                or openai_responses.PATH in self._answered
                or getattr(error, "is_throttled", False)
            ):
                raise
            raise Unsupported(str(error), "responses") from error  # A gateway passed on advice that it cannot follow.

    async def _ask(
        self, path: str, sent: Body, asked: Body, reader: openai_chat.Reader | openai_responses.Reader, on_text: OnText
    ) -> Reply:
        async with self._posted(path, sent) as (response, timer):
            if not response.is_success:
                detail = _data(response.content)
                if rejected := openai_chat.rejected_call(detail):
                    return rejected
                raise fault(self._label, response.status_code, detail, asked, response.headers)
            if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                async for event in httpx2.EventSource(response, max_event_size=None):
                    if event.data.startswith("[DONE]"):
                        break
                    timer.reschedule(asyncio.get_running_loop().time() + self.timeout)
                    on_text(reader.add(json.loads(event.data or "{}")))
                    if reader.error:
                        break
                if not reader.has_ended and not reader.error:
                    raise Transient(f"{self._label} closed its stream before the reply ended.")
            elif isinstance(data := _data(await response.aread()), dict) and (
                data.get("error") or reader.is_reply(data)
            ):
                reader.add(data)
            else:
                raise self._no_reply(response)
            if reader.error:
                raise fault_in_reply(self._label, reader.error, asked)
            self._answered.add(path)
            return reader.reply()

    async def embed(self, texts: list[str]) -> list[Any]:
        """One attempt at a vector for each text, in order."""
        async with self._posted("embeddings", {"input": texts}) as (response, _):
            data = _data(await response.aread())
            if not response.is_success:
                raise fault(self._label, response.status_code, data, _NO_MESSAGES, response.headers)
            self._answered.add("embeddings")
            return [row["embedding"] for row in sorted(data["data"], key=lambda row: row.get("index", 0))]

    async def neighbours(self) -> list[str]:
        with suppress(openai.APIError, ValueError, TypeError, LookupError):
            options: openai.RequestOptions = {**self._options(), "timeout": _CONNECT_SECONDS}
            response = await self._client().get("models", cast_to=httpx2.Response, options=options)
            return sorted(str(row["id"]) for row in response.json()["data"])
        return []

    @asynccontextmanager
    async def _posted(self, path: str, body: Body) -> AsyncIterator[tuple[httpx2.Response, asyncio.Timeout]]:
        """A response, of any status. Whatever else goes wrong, here or inside, becomes a fault."""
        body = {"model": self.name.partition(":")[2], **body}
        try:
            async with asyncio.timeout(self.timeout) as timer:
                try:
                    response = await self._client().post(
                        path, body=body, cast_to=httpx2.Response, options=self._options(), stream=True
                    )
                except openai.APIStatusError as error:
                    response = error.response
                try:
                    yield response, timer
                finally:
                    await response.aclose()
        except TimeoutError:
            raise Transient(f"{self._label} sent nothing for {self.timeout:g} s (its timeout).") from None
        except openai.APIConnectionError as error:
            raise self._lost(error.__cause__ or error) from error
        except (httpx2.TransportError, OSError) as error:
            raise self._lost(error) from error
        except (httpx2.HTTPError, ValueError, TypeError, AttributeError, LookupError) as error:
            raise Transient(f"{self._label} sent a reply that cannot be read ({describe(error)}).") from error

    def _no_reply(self, response: httpx2.Response) -> ModelError:
        said = f"{self._label} sent no chat completion, but: {shorten(response.text, 80)}"
        is_page = response.text.strip()[:1] not in ("", "{") and isinstance(_data(response.content), str)
        if is_page and not self._answered:
            return SetupError(f"{said}. Check the base URL, which usually ends in /v1.")
        return Transient(f"{said}.")

    def _lost(self, error: BaseException) -> ModelError:
        if self._answered or not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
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
