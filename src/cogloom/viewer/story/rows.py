"""A visit as the page gets it: its row in the timeline, its heading, its cards and its state."""

from collections.abc import Sequence
from typing import Any, TypeVar

from cogloom.core import events as kinds
from cogloom.core.events import Event
from cogloom.core.messages import text_of
from cogloom.core.verdict import Verdict
from cogloom.util.frozen import as_list
from cogloom.viewer import wording
from cogloom.viewer.blocks import count, write_number
from cogloom.viewer.story.cards import describe_shrinking, show_parts
from cogloom.viewer.story.salvage import Salvaged
from cogloom.viewer.story.states import ShownState
from cogloom.viewer.story.transcript import Call
from cogloom.viewer.story.visits import Story, Visit
from cogloom.viewer.wording import dotted, summarise_value, without_blanks, without_flags

E = TypeVar("E", bound=Event)


def show_visit(visit: Visit, story: Story, run: Salvaged, state: ShownState, calls: Sequence[Call]) -> dict[str, Any]:
    """Returns all that the page shows of a visit. `calls` are those that it proposed, judged or made."""
    started = visit.started
    began = story.clocks[started.seq]
    ended = _find_last_clock(visit, story)
    seconds = wording.describe_seconds(max(ended - began, 0)) if visit.finished else None
    tokens = visit.tokens
    words = {
        "name": visit.name,
        "gist": summarise_value(_find_gist(visit, story, calls)),
        "error": without_flags(visit.error),
        "changed": visit.changed,
        "cost": dotted(f"{tokens:,} tok" if tokens else None, seconds),
        "notes": _write_notes(visit, seconds),
    }
    shown = run.texts.pack(without_blanks(words)) | {
        "scope": visit.scope,
        "place": visit.place,
        "node": visit.node,
        "pass": visit.pass_scope,
        "depth": visit.depth,
        "item": visit.item,
        "after": visit.after,
        "probe": started.probe,
        "foreign": started.foreign,
        "in_branch": started.in_branch,
        "has_visits": visit.has_visits,
        "is_active": visit.is_going or visit.is_waiting,
        "has_stopped_a_call": any(call.stopped_at is visit for call in calls),
        "began": began,
        "ended": ended,
        "parts": show_parts(visit, story, run.texts, state.items),
        "state_note": state.note,
        "merging": state.merging,
    }
    if visit.finished:
        finished = visit.finished
        shown |= {"pill": _name_outcome(visit, finished), "way": finished.way, "ways": finished.ways}
        shown["update"] = run.stored_updates[finished.seq]
    if visit.verdict:
        shown["judged"] = _word_verdict(visit.verdict)
    shown = without_blanks(shown)
    if state.difference is not None:
        shown["state"] = state.difference
    return shown


def _name_outcome(visit: Visit, finished: kinds.VisitFinished) -> str | None:
    """Returns a visit's route, or its verdict on a call. An escalated call takes `continue`, back to its executor."""
    if visit.verdict and visit.verdict.action:
        return visit.verdict.recommendation.lower()
    return finished.route


def _find_last_clock(visit: Visit, story: Story) -> float:
    if visit.finished:
        return story.clocks[visit.finished.seq]
    return story.clock if visit.is_going else story.clocks[visit.last_seq]


def _write_notes(visit: Visit, seconds: str | None) -> str:
    notes = [f"visit {visit.scope}", count(visit.tokens, "token") if visit.tokens else None, seconds]
    if len(visit.after) > 1:
        notes.append(f"joins visits {' and '.join(visit.after)}")
    if visit.finished:
        notes.append(f"then {' and '.join(as_list(visit.finished.next))}")
    return dotted(*notes)


def _word_verdict(verdict: Verdict) -> dict[str, Any]:
    """Returns the calls that a verdict is on or, if it claims any confidence, its figures."""
    if not verdict.is_rated:
        return {"calls": [wording.describe_call(call.tool, call.arguments) for call in verdict.action]}
    change = write_number(verdict.confidence_delta, "+.2f")
    if verdict.proposed_delta is not None and abs(verdict.proposed_delta - verdict.confidence_delta) > 1e-6:
        change += f" ({write_number(verdict.proposed_delta, '+.2f')} proposed)"
    before = write_number(verdict.confidence - verdict.confidence_delta)
    return {"before": before, "confidence": write_number(verdict.confidence), "change": change}


def _find_gist(visit: Visit, story: Story, calls: Sequence[Call]) -> Any:
    """Returns what says best, in a few words, what a visit did."""
    if visit.error:
        return without_flags(visit.error)
    if visit.is_waiting:
        return "Waiting for a person"
    if visit.is_going:
        return "Running…"
    if not visit.finished:
        return "Stopped at an interrupt" if story.went_on_in_another_run else "Did not end"
    if items := _events_of(visit, kinds.ItemFinished):
        failed = sum(bool(item.error) for item in items)
        return count(items[-1].total, "item") + (f", of which {failed} failed" if failed else "")
    if stopped := [call.brief for call in calls if call.stopped_at is visit]:
        return f"Stopped {', '.join(stopped)}"
    if visit.verdict:
        return _gist_of_verdict(visit.verdict)
    gist = _gist_of_work(visit, calls) or _gist_of_events(visit) or _gist_of_messages(visit)
    return gist or visit.update or "Wrote nothing"


def _events_of(visit: Visit, kind: type[E]) -> list[E]:
    return [event for event in visit.events if isinstance(event, kind)]


def _gist_of_verdict(verdict: Verdict) -> str:
    if not verdict.rules or verdict.proposed == verdict.recommendation:
        return verdict.progress_assessment
    overriding = [rule for rule in verdict.rules if rule != "weak_evidence"]
    return f"{', '.join(overriding)} overrode {(verdict.proposed or 'the reply').lower()}"


def _gist_of_work(visit: Visit, calls: Sequence[Call]) -> Any:
    """Returns the gist of a visit to one of the loop's nodes, or to any node that answers."""
    update = visit.update
    if isinstance(update.get("plan"), list):
        return count(len(update["plan"]), "step")
    if update.get("findings") and isinstance(update["findings"], list):
        return "; ".join(finding.get("quality") or finding.get("text", "") for finding in update["findings"])
    if update.get("answer"):
        return update["answer"]
    entries = update.get("cogloom_transcript")
    if visit.started.foreign or not entries or not isinstance(entries, list):
        return None
    if proposed := [call.brief for call in calls if call.proposed_at is visit and call.is_held_for_verdict]:
        return f"Proposes {', '.join(proposed)}"
    return entries[-1].get("text") or "Made its calls"


def _gist_of_events(visit: Visit) -> Any:
    if recalled := _events_of(visit, kinds.Recalled):
        return f"Recalled {count(len(recalled[-1].lines), 'line')}"
    if compacted := _events_of(visit, kinds.Compacted):
        return describe_shrinking(compacted[-1])
    if assessed := _events_of(visit, kinds.Assessed):
        return f"Learned: {' '.join(item['text'] for event in assessed for item in event.learned) or 'nothing'}"
    if probed := _events_of(visit, kinds.Probed):
        return _gist_of_probe(probed[-1])
    return None


def _gist_of_probe(probed: kinds.Probed) -> str:
    if probed.error is not None:
        return probed.error
    if probed.arms:
        return f"Stands ready: {summarise_value(probed.arms)}"
    if probed.value is not None:
        return summarise_value(probed.value)
    return {True: "Passed", False: "Failed", None: ""}[probed.passed]


def _gist_of_messages(visit: Visit) -> str | None:
    """Returns the last message that a visit wrote, which is most of what the nodes of a LangGraph agent do."""
    messages = as_list(visit.update.get("messages") or [])
    if not messages or not isinstance(messages[-1], dict):
        return None
    replies = [call.reply for call in _events_of(visit, kinds.ModelCalled) if call.reply]
    if messages[-1].get("tool_calls") and replies and replies[-1].tool_calls:
        asked = [wording.describe_call(call.name, wording.arguments_of(call)) for call in replies[-1].tool_calls]
        return f"Calls {', '.join(asked)}"
    return text_of(messages[-1].get("content"))
