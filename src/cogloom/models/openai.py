"""Any OpenAI-compatible endpoint, over HTTP.

Servers differ, so replies and errors are read here. That leaves the openai SDK nothing to do but post, for which it
takes most of a second to import and as much CPU as the rest of a call.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2

from cogloom.core.messages import Reply
from cogloom.models import openai_chat, openai_responses
from cogloom.models.base import ROOM_TO_REASON, Body, Model, OnText, PaidFailure, Unsupported
from cogloom.models.caching import choose_openai_mark, mark_prefixes
from cogloom.models.errors import classify_error, classify_error_in_reply
from cogloom.models.retry import Transient, pace_of
from cogloom.models.spec import OPENAI_URL, ModelSpec, usual_url
from cogloom.util.errors import ModelError, SetupError, describe
from cogloom.util.frozen import address_fault
from cogloom.util.secrets import secrets_in
from cogloom.util.values import shorten

_CONNECT_SECONDS = 10
_CONNECTIONS = httpx2.Limits(max_connections=1000, max_keepalive_connections=100)
_CLOSING_SECONDS = 0.1  # How long a stream has to end after its last event.
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_NO_MESSAGES = {"messages": [{"role": "user"}]}  # Stands for an embedding request, when its error is classified.
_Reader = openai_chat.Reader | openai_responses.Reader


class Endpoint(Model):
    use_proxies = True
    url: str

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(str(spec.model))
        address = urlsplit((spec.base_url or usual_url()).strip())
        path = address.path.rstrip("/")
        self._api = spec.api  # None leaves the choice to each request.
        if self._api is None and path.endswith("/responses"):
            self._api = "responses"
        base_path = path.removesuffix("/chat/completions").removesuffix("/responses")
        self.url = address._replace(path=base_path, query="").geturl()
        self._query = dict(parse_qsl(address.query))

        if spec.borrows_key:
            self.key = os.environ.get("OPENAI_API_KEY", "").strip()
        else:
            self.key = (spec.api_key or "").strip()
        self._headers = spec.headers
        self._has_key_header = spec.has_key_header
        self.secrets = list(secrets_in({"api_key": self.key, "url": self.url, **self._query, **spec.headers}))
        self.warning = spec.key_warning

        self.timeout = spec.timeout or 180
        self.provider = "openai"
        self.abilities.cache_mark = choose_openai_mark(self.name.partition(":")[2])
        self.pace = pace_of(self.url)
        self.ready = False
        self._working_paths: set[str] = set()  # Those at which the server has answered.
        self._clients: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}
        self._addresses: dict[str, httpx2.URL] = {}  # By path. One is slow to parse.

        self._is_openai = address.hostname == urlsplit(OPENAI_URL).hostname
        if self._is_openai:
            self.abilities.length_field = "max_completion_tokens"
        if self._is_openai or self._api == "responses":
            self.room = ROOM_TO_REASON

    async def prepare(self) -> None:
        if problem := address_fault(self.url):
            raise SetupError(f"OPENAI_BASE_URL is wrong: {problem}")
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

    def _client(self) -> httpx2.AsyncClient:
        """Returns the running loop's client. A client is slow to build, and belongs to one loop."""
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            self._clients = {other: client for other, client in self._clients.items() if not other.is_closed()}
            self._clients[loop] = httpx2.AsyncClient(
                headers=self._make_headers(),
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                limits=_CONNECTIONS,
                trust_env=self.use_proxies,
            )
        return self._clients[loop]

    def _make_headers(self) -> httpx2.Headers:
        """Returns the headers of every request. Only OpenAI itself is told the OpenAI account."""
        headers = httpx2.Headers({"Accept": "application/json", "User-Agent": "cogloom"})
        if self.key or not self._has_key_header:
            headers["Authorization"] = f"Bearer {self.key or 'none'}"
        for header, variable in _ACCOUNT_HEADERS.items():
            if self._is_openai and os.environ.get(variable):
                headers[header] = os.environ[variable]
        headers.update(self._headers)
        return headers

    def _address_of(self, path: str) -> httpx2.URL:
        if path not in self._addresses:
            self._addresses[path] = httpx2.URL(f"{self.url}/{path}", params=self._query or None)
        return self._addresses[path]

    async def send(self, body: Body, on_text: OnText) -> Reply:
        body = body | {"messages": mark_prefixes(body, self.abilities.cache_mark)}
        if self._should_use_responses(body):
            return await self._send_to_responses(body, on_text)
        return await self._send_to_chat(body, on_text)

    def _should_use_responses(self, body: Body) -> bool:
        """Tells whether a request goes to the Responses API, and not to Chat Completions."""
        if self._api is not None:
            return self._api == "responses"
        if not self.abilities.responses:
            return False
        if not self.abilities.chat:
            return True
        return self._is_openai and openai_responses.can_carry(body)

    async def _send_to_chat(self, body: Body, on_text: OnText) -> Reply:
        asked = body
        if self._api is None and self.abilities.responses:
            asked = body | {"chat": True}  # So Chat Completions is itself a feature that an error may have us drop.
        payload = openai_chat.request_of(body)
        return await self._fetch_reply(openai_chat.PATH, payload, asked, openai_chat.Reader(), on_text)

    async def _send_to_responses(self, body: Body, on_text: OnText) -> Reply:
        if "include" not in self.abilities.unsent:
            body = {"include": ["reasoning.encrypted_content"], **body}
        payload = openai_responses.request_of(body)
        try:
            return await self._fetch_reply(openai_responses.PATH, payload, body, openai_responses.Reader(), on_text)
        except (SetupError, Transient) as error:
            is_offered = self._api or self._is_openai or openai_responses.PATH in self._working_paths
            is_throttled = isinstance(error, Transient) and error.is_throttled
            if is_offered or is_throttled:
                raise
            raise Unsupported(str(error), "responses") from error  # A gateway passed on advice that it cannot follow.

    async def _fetch_reply(self, path: str, payload: Body, asked: Body, reader: _Reader, on_text: OnText) -> Reply:
        """Posts a payload and reads the reply. `asked` is the same request in our terms, for classifying errors."""
        async with self._post(path, payload) as (response, timer):
            if not response.is_success:
                detail = _json_or_text(await response.aread())
                if rejected := openai_chat.rejected_call(detail):
                    return rejected
                raise classify_error(self._label, response.status_code, detail, asked, response.headers)

            if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
                await self._read_stream(response, timer, reader, on_text)
            else:
                await self._read_whole(response, reader)
            if reader.error:
                raise classify_error_in_reply(self._label, reader.error, asked)
            self._working_paths.add(path)
            reply = reader.reply()
            if isinstance(reader, openai_chat.Reader) and reader.ending == "malformed":
                raise PaidFailure.of_malformed_reply(self._label, reply.tokens)
            return reply

    async def _read_stream(
        self, response: httpx2.Response, timer: asyncio.Timeout, reader: _Reader, on_text: OnText
    ) -> None:
        """Gives the reader each event of a stream. The timeout begins again at each one."""
        events = aiter(httpx2.EventSource(response, max_event_size=None))
        async for event in events:
            if event.data.startswith("[DONE]"):
                await _read_to_the_end(events)
                break
            timer.reschedule(asyncio.get_running_loop().time() + self.timeout)
            new_text = reader.add(json.loads(event.data or "{}"))
            on_text(new_text)
            if reader.error:
                break
        if not reader.has_ended and not reader.error:
            raise Transient(f"{self._label} closed its stream before the reply ended.")

    async def _read_whole(self, response: httpx2.Response, reader: _Reader) -> None:
        data = _json_or_text(await response.aread())
        is_readable = isinstance(data, dict) and (data.get("error") or reader.is_reply(data))
        if not is_readable:
            raise self._explain_missing_reply(response)
        reader.add(data)

    async def embed(self, texts: list[str]) -> list[Any]:
        """Returns a vector for each text, in order. It makes one attempt."""
        async with self._post("embeddings", {"input": texts}) as (response, _):
            data = _json_or_text(await response.aread())
            if not response.is_success:
                raise classify_error(self._label, response.status_code, data, _NO_MESSAGES, response.headers)
            self._working_paths.add("embeddings")
            return [row["embedding"] for row in sorted(data["data"], key=lambda row: row.get("index", 0))]

    async def neighbours(self) -> list[str]:
        with suppress(httpx2.HTTPError, ValueError, TypeError, LookupError):
            response = await self._client().get(self._address_of("models"), timeout=_CONNECT_SECONDS)
            return sorted(str(row["id"]) for row in response.json()["data"])
        return []

    @asynccontextmanager
    async def _post(self, path: str, body: Body) -> AsyncIterator[tuple[httpx2.Response, asyncio.Timeout]]:
        """Posts a body, and yields the response, of any status, with its timeout.

        Whatever else goes wrong, here or in the `with` block, becomes a ModelError.
        """
        body = {"model": self.name.partition(":")[2], **body}
        try:
            async with (
                asyncio.timeout(self.timeout) as timer,
                self._client().stream("POST", self._address_of(path), json=body) as response,
            ):
                yield response, timer
        except TimeoutError:
            raise Transient(f"{self._label} sent nothing for {self.timeout:g} s (its timeout).") from None
        except (httpx2.TransportError, OSError) as error:
            raise self._explain_lost_connection(error) from error
        except (httpx2.HTTPError, ValueError, TypeError, AttributeError, LookupError) as error:
            raise Transient(f"{self._label} sent a reply that cannot be read ({describe(error)}).") from error

    def _explain_missing_reply(self, response: httpx2.Response) -> ModelError:
        message = f"{self._label} sent no chat completion, but: {shorten(response.text, 80)}"
        is_page = response.text.strip()[:1] not in ("", "{") and isinstance(_json_or_text(response.content), str)
        if is_page and not self._working_paths:
            return SetupError(f"{message}. Check the base URL, which usually ends in /v1.")
        return Transient(f"{message}.")

    def _explain_lost_connection(self, error: BaseException) -> ModelError:
        if self._working_paths or not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Transient(f"The connection to {self._label} was lost ({describe(error)}).")
        return SetupError(
            f"{self._label} cannot be reached ({describe(error)}). "
            "Start the server, or correct OPENAI_BASE_URL or the model's base_url."
        )


async def _read_to_the_end(events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
    """Reads what is left of a stream whose reply is whole. Its connection can only be used again after that."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            async for _ in events:
                pass


def _json_or_text(content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError:
        return content.decode(errors="replace").strip()
