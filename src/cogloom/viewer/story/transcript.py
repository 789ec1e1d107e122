"""What was said and done in a run, in order, with each proposed action, its verdict and what came of it.

The loop's own transcript has the proposals and the verdicts. The events have what was really called, by any node or
LangGraph app, and what people decided.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cogloom.core import events as kinds
from cogloom.core.approvals import Decision, Pending
from cogloom.core.calls import PAUSED_THE_APP
from cogloom.core.tool_result import ToolResult
from cogloom.core.transcript import ENTRIES, Called, Entry, Remark, Round, Ruling, Transcript
from cogloom.core.verdict import NOTHING_TO_JUDGE, PLAN_REQUESTED, TURN_ENDED
from cogloom.evals.playing.conversation import conversation_of
from cogloom.viewer import wording
from cogloom.viewer.story.visits import Story, Visit
from cogloom.viewer.wording import describe_value, summarise_value, without_blanks, without_flags

_SPEAKERS = {  # By the kind of a remark, its role and its label.
    "reply": ("assistant", "assistant"),
    "question": ("assistant", "assistant asks"),
    "answer": ("user", "answer"),
    "step": ("note", "step"),
    "report": ("note", "report"),
    "plan": ("note", "plan"),
    "plan_request": ("note", "asks for a plan"),
    "note": ("note", "note"),
}
_WITHOUT_A_JUDGE = {NOTHING_TO_JUDGE, PLAN_REQUESTED, TURN_ENDED}


@dataclass(frozen=True)
class Said:
    role: str  # "user", "assistant" or "note".
    label: str
    text: str
    visit: Visit | None = None
    verdict: str | None = None

    def as_json(self) -> dict[str, Any]:
        fields = {"kind": "said", "role": self.role, "label": self.label, "text": self.text, "verdict": self.verdict}
        return without_blanks(fields | _place_of(self.visit))


@dataclass(eq=False)
class Call:
    tool: str
    arguments: Any
    proposed_at: Visit
    is_action: bool = False
    round: Round | None = None  # None if the loop's transcript does not have it.
    position: int = 0  # In its round.
    ruled_at: Visit | None = None
    made_at: Visit | None = None  # Where it came to the gate.
    pending: Pending | None = None
    decision: Decision | None = None
    started: kinds.ToolStarted | None = None
    finished: kinds.ToolFinished | None = None

    @property
    def brief(self) -> str:
        return wording.describe_call(self.tool, self.arguments)

    @property
    def final_arguments(self) -> Any:
        """The arguments as they are after any edit by a person."""
        if self.pending and self.decision:
            return (self.pending.arguments or {}) | (self.decision.arguments or {})
        return self.arguments

    @property
    def ruling(self) -> Ruling | None:
        return self.round.ruling if self.round and self.is_action else None

    @property
    def outcome(self) -> kinds.ToolFinished | ToolResult | None:
        if self.finished is None and self.round and self.position < len(self.round.results):
            return self.round.results[self.position]
        return self.finished

    @property
    def is_held_for_verdict(self) -> bool:
        return self.is_action and self.made_at is not self.proposed_at and bool(self.ruling or not self.outcome)

    @property
    def stop(self) -> "Stop | None":
        """Who kept the call from being made and why, or None if nobody did."""
        if self.started:
            return None
        ruling = self.ruling
        if self.decision and self._was_rejected and self.made_at:
            return Stop(f"rejected by the {self.decision.by}", self.decision.text or "", self.made_at)
        if ruling and self.ruled_at:
            if ruling.recommendation in ("REPLAN", "TERMINATE"):
                return Stop(f"stopped by {self.ruled_at.name}", ruling.reason, self.ruled_at)
            if ruling.recommendation == "ESCALATE" and not self.decision and not self.outcome:
                return Stop(f"held for an operator by {self.ruled_at.name}", ruling.reason, self.ruled_at)
        if isinstance(self.outcome, ToolResult) and self.outcome.was_refused:
            return Stop("refused", self.outcome.error or "", self.made_at or self.proposed_at)
        return None

    @property
    def stopped_at(self) -> Visit | None:
        stop = self.stop
        return stop.visit if stop else None

    @property
    def status(self) -> str:
        """What became of the call, in a few words."""
        stop = self.stop
        outcome = self.outcome
        if stop:
            return stop.how
        if self.pending and not self.decision:
            return f"waits for the {self.pending.by}" if self.made_at and self.made_at.is_waiting else "not decided"
        if outcome is None:
            return self._explain_no_outcome()
        if outcome.error == PAUSED_THE_APP:
            return "paused the app"
        if self.finished and self.finished.outcome_unknown:
            return "failed, and may have taken effect"
        if outcome.error:
            return "failed"
        if self.finished and (self.finished.from_record or self.finished.injected_by):
            return "answered from the record" if self.finished.from_record else "answered by a probe"
        if not self.started and self.decision:
            return "answered by a person"
        return "made" if self.is_action else ""

    def _explain_no_outcome(self) -> str:
        if self.started:
            return "running" if self.made_at and self.made_at.is_going else "no result was recorded"
        return "dropped when the work changed course" if self.round and self.round.why_dropped else "not made"

    def as_json(self) -> dict[str, Any]:
        fields = {"kind": "call", "tool": self.tool, "is_action": self.is_action, "status": self.status}
        fields |= {"summary": summarise_value(self.final_arguments or ""), "is_stopped": self.stop is not None}
        values = [["arguments", self.final_arguments]]
        if self.ruling and self.ruled_at:
            fields |= {"verdict": self.ruling.recommendation.lower(), "reason": self.ruling.reason}
            fields["ruled_at"] = self.ruled_at.scope
        if self.decision:
            fields["decision"] = wording.describe_decision(self.decision)
            fields["decision_text"] = self.decision.text
            if self.decision.arguments:
                fields["decision_text"] = f"changed from {self.brief}"
        outcome = self.outcome
        if outcome and not outcome.error:
            values.append(["result", outcome.result])
            fields["result"] = summarise_value(outcome.result)
        elif outcome and outcome.error != PAUSED_THE_APP and not self._was_rejected:
            fields["error"] = without_flags(outcome.error)
        fields |= {"values": values} | _place_of(self.proposed_at)
        inner_node = self.proposed_at.find_inner_node(self.started) if self.started else None
        if inner_node:
            fields |= {"node": inner_node, "depth": 1}
        return without_blanks(fields)

    @property
    def _was_rejected(self) -> bool:
        return self.decision is not None and self.decision.choice == "reject"


@dataclass(frozen=True)
class Stop:
    how: str
    reason: str
    visit: Visit


Line = Said | Call


def _place_of(visit: Visit | None) -> dict[str, Any]:
    if visit is None:
        return {}
    return {"scope": visit.scope, "node": visit.name, "depth": visit.scope.count("/@")}


def tell_transcript(story: Story, given: Mapping[str, Any]) -> list[Line]:
    """Returns a run's lines, from what it was `given` to its answer. A probe's calls are left out."""
    lines: list[Line] = list(_tell_input(given))
    passes: dict[str, _Pass] = defaultdict(lambda: _Pass(story))
    for visit in story.visits:
        if not visit.started.probe:
            lines += passes[visit.pass_scope].tell_visit(visit)
    end = story.end
    answer = None
    if end and not end.pending:
        answer = end.answer or end.output
    spoken = [line.text for line in lines if isinstance(line, Said) and line.role == "assistant"]
    if answer is not None and spoken[-1:] != [answer]:
        lines.append(Said("assistant", "assistant", describe_value(answer)))
    return lines


def _tell_input(given: Mapping[str, Any]) -> Iterator[Said]:
    for entry in conversation_of([], given.get("messages", ())):
        role = entry["role"] if entry["role"] in ("user", "assistant") else "note"
        yield Said(role, entry["role"], entry["content"])
    text = given.get("input") or wording.describe_input({key: given[key] for key in given if key != "messages"})
    if text:
        yield Said("user", "user", text)


@dataclass
class _Pass:
    """Tells the visits of one pass through a graph, which share a transcript."""

    story: Story
    transcript: Transcript = field(default_factory=Transcript)
    waiting: list[Call] = field(default_factory=list)  # Proposed, and neither made nor dropped before this visit.

    def tell_visit(self, visit: Visit) -> list[Line]:
        self.waiting = [call for call in self.waiting if call.round and call.round.is_waiting]
        entries = _entries_of(visit)
        lines: list[Line] = []
        verdict = visit.verdict
        if verdict and not verdict.action and not _WITHOUT_A_JUDGE.intersection(verdict.rules):
            lines.append(Said("note", "verdict", verdict.progress_assessment, visit, verdict.recommendation.lower()))
            entries = [entry for entry in entries if getattr(entry, "text", None) != verdict.progress_assessment]
        for entry in entries:
            lines += self._tell_entry(entry, visit)
        has_told_questions = any(entry.kind == "question" for entry in entries)
        return [*lines, *self._tell_events(visit, has_told_questions=has_told_questions)]

    def _tell_entry(self, entry: Entry, visit: Visit) -> Iterator[Line]:
        self.transcript.add(entry)
        if isinstance(entry, Remark) and entry.text:
            role, label = _SPEAKERS[entry.kind]
            if entry.kind in ("step", "report"):
                label = f"{label} {entry.step}"
            yield Said(role, label, entry.text, visit)
        elif isinstance(entry, Called):
            if entry.reply.text.strip():
                yield Said("note", "with its call", entry.reply.text, visit)
            added = self.transcript.items[-1]
            assert isinstance(added, Round)
            for at, asked in enumerate(entry.reply.tool_calls):
                call = Call(asked.name, wording.arguments_of(asked), visit, at in entry.actions, added, at)
                self.waiting.append(call)
                yield call
        elif isinstance(entry, Ruling):
            for call in self.waiting:
                if call.round and call.round.ruling is entry:
                    call.ruled_at = visit

    def _tell_events(self, visit: Visit, *, has_told_questions: bool) -> Iterator[Line]:
        """Adds a visit's events to the calls that were proposed, and yields what the loop's transcript lacks."""
        by_id: dict[str, Call] = {}
        for event in visit.events:
            if isinstance(event, kinds.Asked) and not event.pending.tool:
                if not has_told_questions:
                    yield from self._tell_question(event.pending, visit)
            elif isinstance(event, kinds.Asked | kinds.ToolStarted):
                if event.call not in by_id:
                    by_id[event.call] = self._find_call(event, visit)
                    if by_id[event.call].round is None:
                        yield by_id[event.call]
                self._add_to_call(by_id[event.call], event)
            elif isinstance(event, kinds.ToolFinished) and event.call in by_id:
                by_id[event.call].finished = event

    def _find_call(self, event: kinds.Asked | kinds.ToolStarted, visit: Visit) -> Call:
        """Returns the proposed call that has come to the gate, or a new one if the transcript has no such call."""
        if isinstance(event, kinds.Asked):
            call = Call(str(event.pending.tool), event.pending.arguments, visit, is_action=True)
        else:
            call = Call(event.tool, event.arguments, visit, is_action=event.read_only is False)
        same_tool = [each for each in self.waiting if each.tool == call.tool and each.made_at is None]
        same_call = [each for each in same_tool if each.arguments == call.arguments]
        if same_tool:
            call = (same_call or same_tool)[0]
        call.made_at = visit
        return call

    def _add_to_call(self, call: Call, event: kinds.Asked | kinds.ToolStarted) -> None:
        if isinstance(event, kinds.Asked):
            call.pending = event.pending
            call.decision = self.story.decisions.get(event.pending.id)
        else:
            call.started = event
            call.finished = None  # That of an earlier try.

    def _tell_question(self, pending: Pending, visit: Visit) -> Iterator[Said]:
        yield Said("assistant", f"asks the {pending.by}", wording.describe_question(pending), visit)
        decision = self.story.decisions.get(pending.id)
        if decision:
            words = decision.text or describe_value(decision.arguments or "")
            yield Said("user", wording.describe_decision(decision), words, visit)


def _entries_of(visit: Visit) -> list[Entry]:
    if visit.started.foreign or "cogloom_transcript" not in visit.update:
        return []
    try:
        return list(ENTRIES.parse(visit.update["cogloom_transcript"]))
    except ValueError:  # Some of it is lost.
        return []
