"""A model that says what a test tells it to."""

from typing import Any

from cogloom.core.messages import Reply, ToolCall
from cogloom.models.base import Body, Model, OnText
from cogloom.util.errors import SetupError
from cogloom.util.values import as_text, to_json


class ScriptedModel(Model):
    """For tests. Each keyword names a schema, or is `text` for untyped calls, and gives the replies.

    A list is used up in order; anything else is the reply every time. A reply is text, data to send as
    JSON, `ScriptedModel.call(...)`, an exception to raise, or a function of the request that gives one.
    """

    def __init__(self, **replies: Any) -> None:
        super().__init__("scripted")
        self.requests: list[Body] = []
        self._replies = {kind: list(script) if isinstance(script, list) else script for kind, script in replies.items()}

    @staticmethod
    def call(tool: str, /, **arguments: Any) -> Reply:
        """A reply that calls a tool."""
        return Reply(tool_calls=[ToolCall(name=tool, arguments=as_text(to_json(arguments)))])

    async def send(self, body: Body, on_text: OnText) -> Reply:
        self.requests.append(body)
        kind = body.get("response_format", {}).get("json_schema", {}).get("name", "text")
        reply = self._replies.get(kind, [])
        if isinstance(reply, list):
            if not reply:
                raise SetupError(f"The scripted model has no {kind} reply left. Add one: ScriptedModel({kind}=[...]).")
            reply = reply.pop(0)
        if callable(reply):
            reply = reply(body)
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Reply):
            return reply
        return Reply(text=as_text(to_json(reply)))
