"""Turns a run's stream into AG-UI's events."""

import json
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from ag_ui import core as agui

from cogloom.core.approvals import Pending
from cogloom.server.agui.ids import make_id, name_in, run_named_by
from cogloom.server.agui.interrupts import is_on_a_call
from cogloom.server.agui.request import RunInput
from cogloom.server.following import Shown
from cogloom.server.schemas import RunView
from cogloom.util.values import as_text

EVENT_TYPES = ("text", "model_called", "tool_started", "tool_finished", "asked", "run_resumed", "plan")
Events = Iterator[agui.BaseEvent]
_TEXT = "text-"  # How the names of the messages begin that are taken back unless they are the reply.


def open_run(body: RunInput, metadata: dict[str, Any] | None = None) -> agui.RunStartedEvent:
    return agui.RunStartedEvent(
        thread_id=body.thread_id,
        run_id=body.run_id,
        parent_run_id=body.parent_run_id,
        protocol_version=agui.PROTOCOL_VERSION,
        metadata=metadata,
    )


class Translator:
    """Writes the events of one response. It keeps the messages that the client has, so that none is sent twice."""

    def __init__(self, body: RunInput, run_id: str) -> None:
        self._body = body
        self._run_id = run_id
        self._metadata = {"cogloom": {"run_id": run_id}}
        self._messages = {message.id: message for message in body.messages}
        self._streaming: agui.AssistantMessage | None = None
        self._questions: dict[str, str] = {}  # By the id of their Pending.
        self._unmade: set[str] = set()  # The calls that a person was asked about, and that have not begun.

    def begin(self) -> Events:
        yield open_run(self._body, self._metadata)
        if self._body.model_extra:  # A later version of the protocol may have them, so they are not refused.
            yield agui.CustomEvent(name="cogloom:ignored", value=list(self._body.model_extra))
        state = self._body.state or {}
        is_same_run = state.get("run_id") == self._run_id
        yield self._make_state(state.get("plan", []) if is_same_run else [])

    def translate(self, shown: Shown) -> Events:
        data = shown.data
        if shown.type == "text":
            yield from self._add_piece(data["text"], data["restart"])
            return
        yield from self._end_text()
        match shown.type:
            case "plan" if "/" not in data["scope"]:  # A subgraph's plan is not the run's.
                yield self._make_state(data["steps"])
            case "tool_started":
                self._unmade.discard(data["call"])
                yield from self._add_call(data["call"], data["tool"], data["arguments"])
            case "tool_finished":
                result = data.get("error") or data.get("result")
                yield from self._add_result(data["call"], "" if result is None else as_text(result))
            case "asked":
                self._unmade.add(data["call"])
                if "pending" in data:
                    yield from self._add_pending(Pending.model_validate(data["pending"]), data["call"])
            case "run_resumed":
                for decision in data.get("decisions", ()):
                    yield from self._add_answer(decision["id"], decision["text"])

    def interrupt(self, waiting: Sequence[Pending], interrupts: Sequence[agui.Interrupt]) -> Events:
        for pending, interrupt in zip(waiting, interrupts, strict=True):
            if interrupt.tool_call_id:
                self._unmade.discard(interrupt.tool_call_id)
                yield from self._add_pending(pending, interrupt.tool_call_id)  # The stream may have withheld it.
        yield from self._settle("")
        yield self._make_end(agui.RunFinishedInterruptOutcome(interrupts=list(interrupts)))

    def finish(self, view: RunView, reply: str) -> Events:
        yield from self._settle(reply)
        summary = view.model_dump(mode="json", include={"run_id", "status", "sources", "unresolved", "confidence"})
        yield self._make_end(agui.RunFinishedSuccessOutcome(), summary)

    def cancel(self) -> Events:
        yield from self._settle("")
        yield self._make_end(agui.RunFinishedCancelledOutcome())

    def fail(self, code: str, message: str) -> Events:
        yield from self._end_text()
        yield from self._take_back_texts("")
        yield agui.RunErrorEvent(code=code, message=message, metadata=self._metadata)

    def _make_end(self, outcome: agui.RunFinishedOutcome, result: Any = None) -> agui.RunFinishedEvent:
        body = self._body
        return agui.RunFinishedEvent(
            thread_id=body.thread_id, run_id=body.run_id, outcome=outcome, result=result, metadata=self._metadata
        )

    def _make_state(self, plan: Any) -> agui.StateSnapshotEvent:
        return agui.StateSnapshotEvent(snapshot=self._body.own_state | {"run_id": self._run_id, "plan": plan})

    def _settle(self, reply: str) -> Events:
        """Leaves the client with a result for each call that was turned down, and with no text but the reply."""
        yield from self._end_text()
        for call in sorted(self._unmade):
            if self._has_call(call):
                yield from self._add_result(call, "The call was not made.")
        yield from self._take_back_texts(reply)
        if reply.strip() and not self._list_texts():
            yield from self._add_piece(reply)
            yield from self._end_text()

    def _list_texts(self) -> list[agui.Message]:
        ours = (message for id, message in self._messages.items() if run_named_by(id) == self._run_id)
        return [message for message in ours if name_in(message.id).startswith(_TEXT)]

    def _take_back_texts(self, reply: str) -> Events:
        """Removes what was streamed and is not the reply: a broken attempt, or the words beside a call."""
        texts = self._list_texts()
        if texts and reply.strip() and str(texts[-1].content).strip() == reply.strip():
            texts.pop()
        for message in texts:
            del self._messages[message.id]
        if texts:
            yield agui.MessagesSnapshotEvent(messages=list(self._messages.values()))

    def _add_piece(self, text: str, restarts: bool = False) -> Events:
        if restarts:
            yield from self._end_text()
            yield from self._take_back_texts("")
        if self._streaming is None:
            id = make_id(self._run_id, _TEXT + secrets.token_hex(4))
            self._streaming = agui.AssistantMessage(id=id, content="", metadata=self._metadata)
            self._messages[id] = self._streaming
            yield agui.TextMessageStartEvent(message_id=id, role="assistant", metadata=self._metadata)
        self._streaming.content = f"{self._streaming.content}{text}"
        yield agui.TextMessageContentEvent(message_id=self._streaming.id, delta=text)

    def _end_text(self) -> Events:
        if self._streaming:
            yield agui.TextMessageEndEvent(message_id=self._streaming.id)
        self._streaming = None

    def _add_pending(self, pending: Pending, call: str) -> Events:
        if pending.kind == "question":
            self._questions[pending.id] = pending.question
        elif pending.tool and is_on_a_call(pending):
            yield from self._add_call(call, pending.tool, pending.arguments or {})

    def _add_answer(self, pending_id: str, answer: str | None) -> Events:
        """Adds a question and its answer to the messages, which are all that later turns know of them."""
        question = self._questions.get(pending_id)
        if not question or not answer:
            return
        asking = agui.AssistantMessage(id=make_id(self._run_id, f"question-{pending_id}"), content=question)
        answering = agui.UserMessage(id=make_id(self._run_id, f"answer-{pending_id}"), content=answer)
        for message in (asking, answering):
            had = self._messages.get(message.id)
            if had is None or not had.content:
                self._messages[message.id] = message
                yield agui.TextMessageStartEvent(message_id=message.id, role=message.role)
                yield agui.TextMessageContentEvent(message_id=message.id, delta=str(message.content))
                yield agui.TextMessageEndEvent(message_id=message.id)

    def _has_call(self, call: str) -> bool:
        """Tells whether the client has a call with its arguments, which a dropped connection may have cut off."""
        message = self._messages.get(make_id(self._run_id, f"call-{call}"))
        calls = message.tool_calls if isinstance(message, agui.AssistantMessage) else None
        return bool(calls and calls[0].function.arguments)

    def _add_call(self, call: str, tool: str, arguments: dict[str, Any]) -> Events:
        if self._has_call(call):
            return
        id = make_id(self._run_id, f"call-{call}")
        function = agui.FunctionCall(name=tool, arguments=json.dumps(arguments, ensure_ascii=False))
        self._messages[id] = agui.AssistantMessage(id=id, tool_calls=[agui.ToolCall(id=call, function=function)])
        yield agui.ToolCallStartEvent(tool_call_id=call, tool_call_name=tool, parent_message_id=id)
        yield agui.ToolCallArgsEvent(tool_call_id=call, delta=function.arguments)
        yield agui.ToolCallEndEvent(tool_call_id=call)

    def _add_result(self, call: str, content: str) -> Events:
        id = make_id(self._run_id, f"result-{call}")
        had = self._messages.get(id)
        if had is None or had.content != content:  # A call that is made again has a new result.
            self._messages[id] = agui.ToolMessage(id=id, tool_call_id=call, content=content)
            yield agui.ToolCallResultEvent(message_id=id, tool_call_id=call, content=content, role="tool")
