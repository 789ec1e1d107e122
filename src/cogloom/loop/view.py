"""The transcript as a model reads it: the thread, the input, and what the run has done since."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from cogloom.compaction.notes import OPENING
from cogloom.compaction.transcripts import as_lines, units_of
from cogloom.core.attachments import Part, attachments_in, label_parts, text_part, with_parts, with_text
from cogloom.core.context import Context
from cogloom.core.messages import Message, text_of
from cogloom.core.record_reading import READ_RECORD
from cogloom.core.tool_result import id_in
from cogloom.core.transcript import Item, Remark, Round
from cogloom.core.workspace import Finding, Workspace
from cogloom.loop.evidence import fair_length
from cogloom.loop.thread import (
    history,
    input_attachments,
    input_in_thread,
    messages_since_input,
    speaker_of_input,
    system_messages,
)
from cogloom.util.values import LEFT_OUT, cut_middle

_LABEL = "cogloom_label"  # The key of a message that neither the user nor the agent said. It is never sent.
_LEAD = "cogloom_lead"  # What an executor reads in the place of that label.
_LABELS = {"plan": "Plan", "note": "Review", "plan_request": "Request for a plan"}
_SHORTEST_RESULT = 128


class View:
    """Builds a model's messages from the state.

    It gives the same messages each time, with new ones only at the end, so that a provider can cache them.
    """

    def __init__(self, state: Mapping[str, Any], ctx: Context, count: int | None = None) -> None:
        """With `count`, the model sees only that many of the thread's last spoken messages."""
        self.work = Workspace.of(state)
        self._state = state
        self._ctx = ctx
        self._count = count
        self._noted: set[int] = set()  # The lengths that results were cut to, each of which is noted once.

    @cached_property
    def history(self) -> list[Message]:
        return history(self._state, self._ctx, self._count)

    @property
    def conversation(self) -> str:
        """The thread before the input, as text for a template."""
        return "\n".join(as_lines(self.history))

    @property
    def parts(self) -> list[Part]:
        """What was attached in the thread or to the input, and what the run's tools returned."""
        return [
            *(part for message in self.history for part in attachments_in(message)),
            *input_attachments(self._state),
            *label_parts(part for result in self.work.transcript.results for part in result.attachments),
        ]

    def leaves_out_some_of(self, messages: Sequence[Message]) -> bool:
        """Tells whether the record may hold more of the conversation than these messages do."""
        if "compacted" in self._state:
            return True
        for message in messages:
            content = message.get("content")
            text = content if isinstance(content, str) else text_of(content)
            if LEFT_OUT in text or text.startswith(OPENING):
                return True
        return False

    def for_executor(self, items: Sequence[Item]) -> list[Message]:
        """Returns the transcript with only those items of the run, and with calls in the form that tools have."""
        return _with_unique_ids([without_label(message) for message in self._messages(items)])

    def as_account(self) -> list[Message]:
        """Returns the whole transcript for a model that has no tools.

        Each line begins with who it is from, and further lines are indented, so no result can pass for the user.
        """
        messages = self._messages(self.work.transcript.joined())
        return [told for unit in units_of(messages) for told in _as_labelled_text(unit)]

    def _messages(self, items: Sequence[Item]) -> list[Message]:
        """Returns the system messages, the thread, what was recalled, the input, and then the run's `items`."""
        state = self._state
        messages = [*system_messages(state), *map(with_speaker, self.history)]
        if state["recalled"]:
            messages.append(_labelled_message("Memory", state["recalled"]))
        text = input_in_thread(state)
        attachments = input_attachments(state)
        if text or attachments:
            speaker = speaker_of_input(state, self._ctx)
            if speaker:
                text = f"{speaker}: {text}"
            messages.append(with_parts({"role": "user", "content": text}, attachments))
        messages += messages_since_input(state)
        of_work = list(self._messages_of_work(items))
        return messages + self.fitted(of_work, self._ctx.model_profile.evidence_tokens)

    def _messages_of_work(self, items: Sequence[Item]) -> Iterator[Message]:
        """Yields the items as messages, and among them any findings that the transcript does not tell of."""
        in_transcript = {remark.finding for remark in self.work.transcript.remarks if remark.finding}
        others = {at: finding for at, finding in enumerate(self.work.findings) if finding.step not in in_transcript}
        for item in items:
            made_before_item = [at for at in others if at < item.findings]  # An item knows how many there were by then.
            for at in made_before_item:
                yield _message_of_finding(at, others.pop(at))
            yield from messages_of(item)
        for at, finding in others.items():
            yield _message_of_finding(at, finding)

    def fitted(self, messages: list[Message], tokens: int) -> list[Message]:
        """Cuts the longest results and findings in a list of messages, so that together they fit in `tokens`."""
        positions = [at for at, each in enumerate(messages) if each["role"] == "tool" or each.get(_LABEL) == "Finding"]
        length = _length_to_cut_to([text_of(messages[at]["content"]) for at in positions], tokens)
        if length is None:
            return messages
        if length not in self._noted:
            self._noted.add(length)
            self._ctx.note(f"To fit the prompt, the longest results are cut to {length:,} characters.")
        pages = _pages_just_read(messages)
        for at in positions:
            message = messages[at]
            if message.get("tool_call_id") in pages:
                continue
            # A capable model is told the id by which `read_record` gives it the whole of a tool's result.
            can_be_read = message["role"] == "tool" and not self._ctx.model_profile.needs_help_with_tools
            text = text_of(message["content"])
            record_id = id_in(text) if can_be_read else ""
            messages[at] = with_text(message, cut_middle(text, length, record_id))
        return messages


def _length_to_cut_to(texts: list[str], tokens: int) -> int | None:
    """Returns how many characters each text may have if all are to fit in `tokens`, or None if they fit whole.

    The length is a power of two. So it seldom changes as results are added, and most requests begin as the last did.
    """
    if sum(map(len, texts)) <= tokens:  # They fit even at one token for each character.
        return None
    fair = fair_length(texts, tokens)
    if fair >= max(map(len, texts), default=0):
        return None
    power_of_two: int = 2 ** max(fair.bit_length() - 1, 0)
    return max(power_of_two, _SHORTEST_RESULT)


def _pages_just_read(messages: list[Message]) -> set[str]:
    """Returns the ids of the last round's calls of `read_record`, whose results would be no use if they were cut."""
    calls: list[Message] = next(
        (message["tool_calls"] for message in reversed(messages) if message.get("tool_calls")), []
    )
    return {call["id"] for call in calls if call["function"]["name"] == READ_RECORD.name}


def transcript(state: Mapping[str, Any], ctx: Context) -> list[Message]:
    """Returns all that was said, called and decided, as messages for a planner or an evaluator."""
    return View(state, ctx).as_account()


def messages_of(item: Item) -> list[Message]:
    """Returns one item of the transcript as messages. What neither the user nor the agent said has a label."""
    if isinstance(item, Round):
        return item.messages()
    if not item.text:
        return []
    if item.kind == "step":
        return [{"role": "user", "content": item.text, _LABEL: f"Step {item.step}", _LEAD: "Your step:"}]
    if item.kind == "report" and item.step:
        return [{"role": "assistant", "content": item.text, _LABEL: f"Report of step {item.step}"}]
    if item.kind in _LABELS:
        return [_labelled_message(_LABELS[item.kind], item.text)]
    return [{"role": "user" if item.kind == "answer" else "assistant", "content": item.text}]


def without_label(message: Message) -> Message:
    """Returns a message as an executor is sent it. A label leads the text, or is dropped from the agent's own words."""
    if _LABEL not in message:
        return message
    if message["role"] == "assistant":
        return {"role": "assistant", "content": message["content"]}
    lead = message.get(_LEAD) or f"[{message[_LABEL]}]"
    return {"role": "user", "content": f"{lead} {message['content']}"}


def _labelled_message(label: str, text: str) -> Message:
    return {"role": "user", "content": text, _LABEL: label}


def _message_of_finding(at: int, finding: Finding) -> Message:
    passages = [f"[{each.source}] {each.text}" for each in finding.evidence if each.text not in finding.log]
    lines = [f"#{finding.step or at + 1} {finding.goal}".strip(), *finding.log, *passages, f"=> {finding.text}"]
    return _labelled_message("Finding", "\n".join(lines))


def with_speaker(message: Message) -> Message:
    """Returns a user's message with its speaker's name in the text, since few servers show a model the `name` field."""
    if message["role"] != "user" or not message.get("name"):
        return message
    said = {"role": "user", "content": f"{message['name']}: {text_of(message['content'])}"}
    return with_parts(said, attachments_in(message))


def _as_labelled_text(unit: list[Message]) -> list[Message]:
    """Returns a message, with any tool results that follow it, as plain text whose lines say whom they are from."""
    first, *results = unit
    text = text_of(first.get("content"))
    calls = first.get("tool_calls")
    if calls:
        lines = [_line("Agent", text)] if text else []
        by_id = {result["tool_call_id"]: text_of(result.get("content")) for result in results}
        for call in calls:
            lines.append(_line("Call", f"{call['function']['name']}({call['function']['arguments']})"))
            lines.append(_line("Result", by_id.get(call.get("id"), "")))
        attachments = label_parts(part for result in results for part in attachments_in(result))
        if attachments:
            return [{"role": "user", "content": [text_part("\n".join(lines)), *attachments]}]
        return [{"role": "user", "content": "\n".join(lines)}]
    if _LABEL in first:
        return [{"role": "user", "content": _line(first[_LABEL], text)}]
    if first["role"] == "user":
        speaker = "Notes" if text.startswith(OPENING) else "User"
        return [with_parts({"role": "user", "content": _line(speaker, text)}, attachments_in(first))]
    return [{"role": first["role"], "content": text}] if text else []


def _line(label: str, text: str) -> str:
    return f"{label}: " + "\n  ".join(text.splitlines())


def _with_unique_ids(messages: list[Message]) -> list[Message]:
    """Returns the messages with a new id for each tool call whose id an earlier one has, and for its result.

    Steps that ran side by side may have given their calls the same ids, which some providers refuse.
    """
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    unique = []
    for message in messages:
        calls = message.get("tool_calls")
        if calls:
            renamed = {call["id"]: f"same{len(taken) + at:05}" for at, call in enumerate(calls) if call["id"] in taken}
            calls = [call | {"id": renamed.get(call["id"], call["id"])} for call in calls]
            taken.update(call["id"] for call in calls)
            message = message | {"tool_calls": calls}
        elif message.get("tool_call_id") in renamed:
            message = message | {"tool_call_id": renamed[message["tool_call_id"]]}
        unique.append(message)
    return unique


def remark_on(work: Workspace, kind: Any, text: str, **fields: Any) -> Remark:
    """Returns a remark for the transcript, placed after the findings that the work has so far."""
    return Remark(kind=kind, text=text, findings=len(work.findings), **fields)
