"""Each kind of model, through its real client against the scripted endpoint."""

import asyncio
from functools import cache, partial

from support import dialects
from support.dialects import Said
from support.endpoint import Raw

KEY = "made-up-key-0123456789"
CLAUDE_ON_BEDROCK = "us.anthropic.claude-sonnet-4-6"


def langchain(url, **keys):
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model="m", base_url=url, api_key=KEY, max_retries=0, stream_usage=True, **keys)


def by_name(name, key=KEY):
    return lambda url: {"model": name, "base_url": url.removesuffix("/v1"), "api_key": key}


KINDS = {
    "chat": (dialects.chat, lambda url: {"model": "openai:m"}),
    "responses": (dialects.responses, lambda url: {"model": "openai:m", "api": "responses"}),
    "langchain chat": (dialects.chat, lambda url: {"use": langchain(url).with_retry(stop_after_attempt=1)}),
    "langchain responses": (dialects.responses, lambda url: {"use": langchain(url, use_responses_api=True)}),
    "anthropic": (dialects.anthropic, by_name("anthropic:m")),
    "bedrock": (dialects.bedrock, by_name(f"bedrock_converse:{CLAUDE_ON_BEDROCK}", key=None)),
    "gemini": (dialects.gemini, by_name("google_genai:m")),
    "ollama": (dialects.ollama, by_name("ollama:m")),
}
_PATHS = {
    *("/v1/responses", "/v1/messages", "/api/chat"),
    *(f"/model/{CLAUDE_ON_BEDROCK}/{method}" for method in ("converse", "converse-stream")),
    *(f"/v1beta/models/m:{method}" for method in ("generateContent", "streamGenerateContent")),
}
_AWS_ERRORS = {400: "Validation", 401: "AccessDenied", 429: "Throttling", 503: "ServiceUnavailable"}


@cache
def share_botos_files():
    """Keeps each boto3 client from reading the same large files again."""
    from botocore.loaders import JSONFileLoader

    JSONFileLoader.load_file = staticmethod(cache(JSONFileLoader().load_file))


class Provider:
    def __init__(self, kind, endpoint, monkeypatch):
        self.kind = kind
        self.endpoint = endpoint
        self.monkeypatch = monkeypatch
        endpoint.served |= _PATHS
        if kind == "bedrock":
            share_botos_files()
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", KEY)

    def says(self, *replies):
        self.endpoint.script(any=[self._in_its_words(reply) for reply in replies])

    def model(self, **keys):
        return KINDS[self.kind][1](self.endpoint.url) | keys

    @property
    def requests(self):
        return self.endpoint.requests

    @property
    def settings(self):
        """The settings of each request, wherever its API keeps them."""
        groups = ("inferenceConfig", "generationConfig", "options")
        return [next((sent[group] for group in groups if group in sent), sent) for sent in self.requests]

    @property
    def caps(self):
        names = ("max", "num_predict")
        return [next(value for key, value in sent.items() if key.startswith(names)) for sent in self.settings]

    def _in_its_words(self, reply):
        if isinstance(reply, Said):
            return partial(KINDS[self.kind][0], reply)
        is_error = isinstance(reply, Raw) and isinstance(reply.body, dict) and "error" in reply.body
        if not is_error:
            return reply
        message = reply.body["error"]["message"]
        if self.kind == "bedrock":
            kind = {"x-amzn-ErrorType": f"{_AWS_ERRORS[reply.status]}Exception"}
            return Raw({"message": message}, reply.status, reply.headers | kind)
        if self.kind == "gemini":
            return Raw({"error": {"code": reply.status, "message": message}}, reply.status, reply.headers)
        if self.kind == "ollama":
            return Raw({"error": message}, reply.status, reply.headers)
        return reply


def streamed(graph, model):
    async def gather():
        return [event async for event in graph.astream("Hi", model=model)]

    return asyncio.run(gather())
