"""What chat front ends send besides a person's messages: who that person is, and requests that nobody typed.

Open WebUI 0.12 removes the `metadata` that marks its own requests before it sends them, so they are known by their
default prompts, or by a header that its connection can be given.
"""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress

from cogloom.core.budget import Budget
from cogloom.core.messages import Reply, text_of
from cogloom.engine.models import model_for
from cogloom.engine.options import Options
from cogloom.models.call import chat
from cogloom.models.factory import override
from cogloom.models.request import Request
from cogloom.models.unrecorded import Unrecorded
from cogloom.server.schemas import Chat, Refusal
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.util.errors import InputError, LimitReached, ModelError
from cogloom.util.secrets import Secrets

_MOST_TOKENS = 1024
# Each pair is how one kind of prompt begins, and a mark further on.
_PROMPTS = (
    ("### Task:", "<chat_history>"),  # Titles, tags, follow-ups, search queries, image prompts and completions.
    ("### Task:", "### Messages Being Compacted:"),
    ("Your task is to reflect the speaker's likely facial expression", "Message:"),
    ("You have been provided with a set of responses from various models", "Responses from models:"),
)
_SYSTEM_PROMPTS = (("Available Tools:", '"tool_calls"'), ("You are Open WebUI's private memory reviewer", ""))
_WITH_SOURCES = "### Task:\nRespond to the user query"  # It wraps a person's own message.


def user_named_in(body: Chat, headers: Mapping[str, str]) -> str | None:
    return body.user or body.safety_identifier or headers.get("x-openwebui-user-id") or _subject_of(headers)


def _subject_of(headers: Mapping[str, str]) -> str | None:
    """Returns the user that Open WebUI's token names.

    The token's signature is not checked, since whoever may send it may as well fill in `user`.
    """
    with suppress(LookupError, ValueError, TypeError):
        claims = headers["x-openwebui-user-jwt"].split(".")[1]
        return str(json.loads(base64.urlsafe_b64decode(f"{claims}=="))["sub"])
    return None


def is_chore(body: Chat, headers: Mapping[str, str]) -> bool:
    """Tells whether a front end made the request up, as it does for a chat's title."""
    if headers.get("x-openwebui-task"):
        return True
    systems = [text_of(message.content) for message in body.messages if message.role == "system"]
    others = [text_of(message.content).lstrip() for message in body.messages if message.role != "system"]
    if len(others) != 1 or others[0].startswith(_WITH_SOURCES):
        return False
    if any(opening in text and mark in text for text in systems for opening, mark in _SYSTEM_PROMPTS):
        return True
    prompt = others[0]
    is_reworded = "<chat_history>" in prompt and prompt.rstrip().endswith("</chat_history>")
    return is_reworded or any(prompt.startswith(opening) and mark in prompt for opening, mark in _PROMPTS)


async def do_chore(body: Chat, program: Program, options: Options) -> Reply:
    """Has the graph's first model answer, with no run, no tool and no memory. A graph with no model answers nothing."""
    specs = Roles(override(options.model)).within(program).in_use(program)
    if not specs:
        return Reply()
    messages = [{"role": message.role, "content": text_of(message.content)} for message in body.messages]
    try:
        model = model_for(specs[0], program, options)
        journal = Unrecorded(Secrets([*model.secrets, *program.secrets]), Budget(program.spec.limits))
        return await chat([model], Request(messages, {"max_tokens": _MOST_TOKENS}), journal)
    except (ModelError, InputError, LimitReached):
        raise Refusal(424, "model-failed", "The graph's model gave no answer to the front end's own request.") from None
