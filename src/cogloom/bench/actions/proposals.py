"""Reads a file of proposed actions, each with the conversation before it and whether it is right."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, ValidationError

from cogloom.compaction.transcripts import check_messages, is_system
from cogloom.core.messages import Message, text_of
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.frozen import Frozen, as_list, summarise
from cogloom.util.tabular import json_values

_FORM = 'Each needs "messages", a "call" with its "name" and "arguments", and "right", which is true or false.'
_MOST_BYTES = 200 * 2**20


def _decode_arguments(arguments: Any) -> Any:
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def _unwrap_function(call: Any) -> Any:
    """Returns the name and arguments of a call, which OpenAI's format puts under "function"."""
    return call.get("function", call) if isinstance(call, dict) else call


class _Call(Frozen):
    model_config = ConfigDict(extra="ignore")

    name: str
    arguments: Annotated[dict[str, Any], BeforeValidator(_decode_arguments)]


class ProposedAction(Frozen):
    model_config = ConfigDict(extra="ignore")

    id: str
    task: str | None = None  # The proposals of one task do not count as independent.
    messages: list[Message]
    call: Annotated[_Call, BeforeValidator(_unwrap_function)]
    right: bool

    @property
    def instructions(self) -> str:
        return "\n\n".join(text_of(message.get("content")) for message in self.messages if is_system(message))

    @property
    def scene(self) -> dict[str, Any]:
        """All that the evaluator is shown."""
        messages = [message for message in self.messages if not is_system(message)]
        return {"instructions": self.instructions, "messages": messages, "call": self.call.model_dump()}


def read_proposals(path: Path) -> list[ProposedAction]:
    """Reads proposals from JSON Lines, or from one JSON list. Raises InputError, naming the line, if one is wrong."""
    proposals: dict[str, ProposedAction] = {}
    for place, value in json_values(read_text(path, _MOST_BYTES), path):
        for number, row in enumerate(as_list(value), 1):
            here = f"{place}, item {number}" if isinstance(value, list) else place
            proposal = _parse_proposal(row, here, str(len(proposals) + 1))
            if proposal.id in proposals:
                raise InputError(f'{here}: the id "{proposal.id}" is used twice. Give each action its own.')
            proposals[proposal.id] = proposal
    if not proposals:
        raise InputError(f"{path} has no proposed action. {_FORM}")
    return list(proposals.values())


def _parse_proposal(row: Any, place: str, default_id: str) -> ProposedAction:
    if not isinstance(row, dict):
        raise InputError(f"{place}: this is not an object. {_FORM}")
    try:
        proposal = ProposedAction.model_validate({"id": default_id} | row)
    except ValidationError as error:
        raise InputError(f"{place}: {summarise(error).rstrip('.')}. {_FORM}") from None
    return proposal.model_copy(update={"messages": check_messages(proposal.messages, place)})
