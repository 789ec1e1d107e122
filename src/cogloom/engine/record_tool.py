"""Gives `read_record` the whole texts of the conversation that a visit is in."""

from collections.abc import Iterator, Sequence
from typing import Any

from cogloom.core.context import Context
from cogloom.core.events import Event, ToolFinished, ToolStarted
from cogloom.core.messages import Message, text_of
from cogloom.core.record_reading import READ_RECORD, KeptText, read_kept
from cogloom.core.replay import conversation_of
from cogloom.core.run import probe_nodes
from cogloom.core.tool_result import ToolResult
from cogloom.engine.frame import Visit
from cogloom.stores.threads import room_of
from cogloom.tools.base import Bound, Tool, describe_call
from cogloom.tools.spec import ToolSpec
from cogloom.util.concurrency import run_off_loop
from cogloom.util.schemas import Schema

_SCHEMA = Schema(READ_RECORD.parameters)


class RecordTool(Tool):
    """The tool `read_record`, with which a model reads in full a text that its prompt shows only in part.

    It reads only what a model of this conversation was shown, or would have been if there had been room.
    """

    info = READ_RECORD

    def __init__(self, visit: Visit, characters: int) -> None:
        super().__init__(ToolSpec(use=READ_RECORD.name, read_only=True))
        self._visit = visit
        self._characters = characters

    def bind(self, arguments: dict[str, Any]) -> Bound:
        given = _SCHEMA.parse({name: value for name, value in arguments.items() if value is not None})

        async def act(ctx: Context) -> str:
            events = list(self._visit.frame.session.events)
            return await run_off_loop(lambda: read_kept(list(self._readable_texts(events)), self._characters, **given))

        return Bound(given, act)

    def _readable_texts(self, events: Sequence[Event]) -> Iterator[KeptText]:
        conversation = conversation_of(self._visit.scope)
        if not conversation:  # This is the run's own conversation. A sub-agent's has no earlier turns.
            yield from self._of_earlier_turns()
        yield from _messages_in(self._visit.said)
        yield from _results_in(events, conversation)

    def _of_earlier_turns(self) -> Iterator[KeptText]:
        session = self._visit.frame.session
        start = session.start
        yield from _messages_in(start.earlier)
        for run_id, messages in session.record.original_messages(room_of(start), start.history).items():
            yield from _messages_in(messages)
            if not start.world:  # There, a result that was got for one user is not for the others.
                kinds = ["visit_started", "tool_started", "tool_finished"]
                yield from _results_in(session.record.events_of_types(run_id, kinds), "")


def _messages_in(messages: Sequence[Message]) -> Iterator[KeptText]:
    for message in messages:
        if text := text_of(message.get("content")):
            yield KeptText(message.get("name") or message["role"], text)


def _results_in(events: Sequence[Event], conversation: str) -> Iterator[KeptText]:
    """Yields the tool results that were shown to a model of one conversation, except those of `read_record` itself."""
    probes = probe_nodes(events)
    starts = {event.call: event for event in events if isinstance(event, ToolStarted)}
    for end in (event for event in events if isinstance(event, ToolFinished)):
        start = starts[end.call]
        is_own = conversation_of(start.scope) == conversation and start.node not in probes
        if is_own and start.shown and start.tool != READ_RECORD.name:
            result = ToolResult(start.tool, start.arguments, end.result, end.error)
            yield KeptText(describe_call(start.tool, start.arguments, 100), result.text)
