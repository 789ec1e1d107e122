"""Reads an AG-UI request as a chat request. What a graph cannot take is refused."""

from collections.abc import Sequence
from typing import Any

from ag_ui import core as agui
from pydantic import BaseModel, ConfigDict

from cogloom.core.items import checked_name
from cogloom.core.messages import Message
from cogloom.server.agui.ids import run_named_by
from cogloom.server.auth import Caller
from cogloom.server.chats import ChatRequest, conversation_in
from cogloom.server.schemas import ChatMessage, Name, Refusal
from cogloom.spec.program import Program
from cogloom.util.errors import InputError
from cogloom.util.values import shorten

_OUR_STATE = ("plan", "run_id")  # The client sends these back with its own keys.
_ROLES_WITH_TEXT = ("user", "assistant", "system", "developer")


class ForwardedProps(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    user: Name | None = None
    tags: dict[str, str] | None = None


class RunInput(agui.RunAgentInput):
    """The protocol's request, with the `state` and `forwardedProps` that we take."""

    thread_id: Name
    run_id: Name
    state: dict[str, Any] | None = None
    forwarded_props: ForwardedProps | None = None

    @property
    def own_state(self) -> dict[str, Any]:
        return {key: value for key, value in (self.state or {}).items() if key not in _OUR_STATE}

    @property
    def asked(self) -> list[agui.Message]:
        """The messages, less those at the end that a run of ours wrote."""
        messages = list(self.messages)
        while messages and run_named_by(messages[-1].id):
            messages.pop()
        return messages


def read_request(body: RunInput, caller: Caller, program: Program) -> ChatRequest:
    """Returns the chat request in an AG-UI request. Raises InputError or Refusal for a part that cannot be used."""
    _refuse_what_is_not_taken(body, caller, program)
    props = body.forwarded_props or ForwardedProps()
    user = caller.acting_for(props.user)
    messages = [_as_chat_message(message) for message in body.asked if message.role in _ROLES_WITH_TEXT]
    earlier: list[Message] = []
    text = ""
    speaker = None
    if body.resume:  # It needs no message, and its client may have added some of its own to the user's.
        while messages and messages[-1].role != "user":
            messages.pop()
    elif not body.asked or body.asked[-1].role != "user":
        raise InputError("The last message must be the user's, unless the request has `resume`.")
    if messages:
        earlier, text = conversation_in(messages, caller)
        speaker = messages[-1].speaker
    return ChatRequest(
        graph=program.name,
        user=user and checked_name("user", user),
        earlier=earlier,
        text=text,
        speaker=speaker,
        chat_id=body.thread_id,
        tags=props.tags,
        context=_as_messages(body.context or []),
        inputs=body.own_state,
        client_run_id=body.run_id,
    )


def _refuse_what_is_not_taken(body: RunInput, caller: Caller, program: Program) -> None:
    if body.tools:
        name = shorten(body.tools[0].name, 100)
        raise InputError(f'A graph calls only its own tools, and not a client\'s "{name}". Send no `tools`.')
    for key in body.own_state:
        if key not in program.spec.inputs:
            fix = "Leave it out, or list it under the graph's `inputs`."
            raise InputError(f'`state` has "{shorten(key, 100)}", which the graph does not take. {fix}')
    if caller.user and any(message.role in ("system", "developer") for message in body.messages):
        raise Refusal(403, "forbidden", "A user's key cannot send a system message. Send it as `context`.")


def _as_messages(context: Sequence[agui.Context]) -> list[Message]:
    """Returns the context as a user's message, since it comes from the user's own page."""
    if not context:
        return []
    lines = [f"{entry.description}: {entry.value}" for entry in context]
    return [{"role": "user", "content": "\n".join(["Context from the application that I am using:", *lines])}]


def _as_chat_message(message: Any) -> ChatMessage:
    content = message.content
    if isinstance(content, list):
        content = [_as_chat_part(part) for part in content]
    return ChatMessage(role=message.role, content=content, name=message.name)


def _as_chat_part(part: agui.ContentPart) -> dict[str, Any]:
    match part:
        case agui.TextPart():
            return {"type": "text", "text": part.text}
        case agui.ImagePart(source=agui.UrlSource() as source):
            return {"type": "image_url", "image_url": {"url": source.value}}
        case agui.ImagePart(source=agui.DataSource() as data):
            return {"type": "image_url", "image_url": {"url": _as_url(data)}}
        case agui.DocumentPart(source=agui.DataSource() as data):
            return {"type": "file", "file": {"filename": "document", "file_data": _as_url(data)}}
    raise InputError(
        f"A message has a part of type `{part.type}` from a `{part.source.type}` source, which is not taken. "
        "Send text, an image as `data` or a `url`, or a document as `data`."
    )


def _as_url(data: agui.DataSource) -> str:
    return f"data:{data.mime_type};base64,{data.value}"
