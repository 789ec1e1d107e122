"""The embedded model: llama.cpp inside this process, spoken to over its own loopback port."""

import atexit
import os
import re
import secrets
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cogloom.core.messages import Reply
from cogloom.models.base import Body, OnText
from cogloom.models.openai import Endpoint
from cogloom.models.retry import Pace
from cogloom.models.spec import ModelSpec, Price
from cogloom.util.concurrency import invoke
from cogloom.util.errors import SetupError, describe
from cogloom.util.values import map_strings

_CONTROL_TOKEN = re.compile(
    r"<(?=(\|[\w-]+\||(fim|gh|issue|jupyter|commit)_\w+|filename|repo_?name|file_sep|empty_output)>)"
)


@dataclass(frozen=True)
class _Server:
    llama: Any
    key: str


_servers: dict[tuple[Path, int], _Server] = {}
_starting = threading.Lock()
atexit.register(_servers.clear)


class LocalModel(Endpoint):
    use_proxies = False

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        # Parallel steps queue for the one slot, and a CPU reads a long prompt slowly.
        self.timeout = spec.timeout or 3600
        self.profile = "small"
        self.price = Price(input=0, output=0)
        self.request = {"max_tokens": 512, "temperature": 0}
        self.abilities.tools = False
        self.abilities.images = False
        self.abilities.files = False
        self.abilities.any_root = True
        # Endpoint has set these for OPENAI_BASE_URL, which is not this model's address.
        self.abilities.length_field = "max_tokens"
        self._api = "chat"
        self._query = {}
        self._is_openai = False
        self.pace = Pace()

    async def prepare(self) -> None:
        server = await invoke(_serve, self.name.partition(":")[2], self.context_window)
        self.url = f"{server.llama.listening_address}/v1"
        self.key = server.key
        await super().prepare()

    @property
    def _label(self) -> str:
        return self.name

    async def send(self, body: Body, on_text: OnText) -> Reply:
        # llama.cpp would read "<|im_end|>" in a document as the end of the turn. A joiner keeps it text.
        messages = map_strings(body["messages"], lambda text: _CONTROL_TOKEN.sub("<\u2060", text))
        defaults: Body = {"chat_template_kwargs": {"enable_thinking": False}}  # On a CPU, thinking would take minutes.
        if "response_format" in body:  # The grammar of a typed reply would still leave room for thinking.
            defaults["reasoning_format"] = "none"
        return await super().send({**defaults, **body, "messages": messages}, on_text)


def _serve(name: str, window: int) -> _Server:
    """Returns the server for a model and a window, which is started the first time."""
    try:
        import xllamacpp

        from cogloom.models.local.weights import fetch
    except ImportError as error:
        raise SetupError(
            f"Running a model locally needs Cogloom's `local` extra ({error.name} is missing). Install it, "
            'as in pip install ".[local]" in the clone, or name an endpoint with --model openai:NAME.'
        ) from error
    path = fetch(name)
    with _starting:
        if (path, window) not in _servers:
            _servers[path, window] = _start_server(xllamacpp, path, window)
        return _servers[path, window]


def _start_server(xllamacpp: Any, path: Path, window: int) -> _Server:
    key = secrets.token_hex(24)  # Any page in a browser can reach the port.
    settings = xllamacpp.CommonParams()
    settings.model.path = str(path)
    settings.n_ctx = window
    settings.api_keys = [key]
    settings.hostnames = ["127.0.0.1"]
    settings.cache_ram_mib = 1536  # Keeps each node's stable prefix while the others run.
    # Replies copy much from the prompt. Such runs of tokens are guessed, and checked in one pass.
    settings.speculative.types = [xllamacpp.common_speculative_type.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
    settings.speculative.ngram_simple.size_n = 3
    settings.speculative.ngram_simple.size_m = 4
    settings.ui = False
    settings.warmup = False
    settings.verbosity = 0
    threads = _count_threads()
    settings.cpuparams.n_threads = threads
    settings.cpuparams_batch.n_threads = threads
    try:
        return _Server(xllamacpp.Server(settings), key)
    except RuntimeError as error:
        raise SetupError(
            f"llama.cpp cannot load {path} ({describe(error)}). If the file is damaged, delete it; "
            "if memory is short, lower the model's context_window."
        ) from error


def _count_threads() -> int:
    """Returns all of a few cores, or half of many, since those are usually hyperthreads, which do not help."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores <= 4:
        return cores
    return min(max(cores // 2, 4), 16)
