"""Reads a file of proposed actions, each with the conversation before it and whether it is right."""

import json
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, ValidationError

from cogloom.compaction.transcripts import checked_messages, is_system
from cogloom.core.messages import Message, text_of
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.frozen import Frozen, as_list, summarise
from cogloom.util.tabular import json_values

_FORM = 'Each needs "messages", a "call" with its "name" and "arguments", and "right", which is true or false.'
_MOST_BYTES = 200 * 2**20


class _Call(Frozen):
    model_config = ConfigDict(extra="ignore")

    name: str
    arguments: Annotated[dict[str, Any], BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)]


class ProposedAction(Frozen):
    model_config = ConfigDict(extra="ignore")

    id: str
    task: str | None = None  # The proposals of one task do not count as independent.
    messages: list[Message]
    call: Annotated[_Call, BeforeValidator(lambda v: v.get("function", v) if isinstance(v, dict) else v)]
    right: bool

    @property
    def instructions(self) -> str:
        return "\n\n".join(text_of(each.get("content")) for each in self.messages if is_system(each))

    @property
    def scene(self) -> dict[str, Any]:
        """All that the evaluator is shown."""
        messages = [each for each in self.messages if not is_system(each)]
        return {"instructions": self.instructions, "messages": messages, "call": self.call.model_dump()}


def read_proposals(path: Path) -> list[ProposedAction]:
    """Takes JSON Lines, or one JSON list. Raises InputError, naming the line, for what does not fit."""
    proposals: dict[str, ProposedAction] = {}
    for place, value in json_values(read_text(path, _MOST_BYTES), path):
        for number, row in enumerate(as_list(value), 1):
            here = f"{place}, item {number}" if isinstance(value, list) else place
            proposal = _parse(row, here, str(len(proposals) + 1))
            if proposals.setdefault(proposal.id, proposal) is not proposal:
                raise InputError(f'{here}: the id "{proposal.id}" is used twice. Give each action its own.')
    if not proposals:
        raise InputError(f"{path} has no proposed action. {_FORM}")
    return list(proposals.values())


def _parse(row: Any, place: str, default_id: str) -> ProposedAction:
    if not isinstance(row, dict):
        raise InputError(f"{place}: this is not an object. {_FORM}")
    try:
        proposal = ProposedAction.model_validate({"id": default_id} | row)
    except ValidationError as error:
        raise InputError(f"{place}: {summarise(error).rstrip('.')}. {_FORM}") from None
    return proposal.model_copy(update={"messages": checked_messages(proposal.messages, place)})
