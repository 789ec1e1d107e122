"""Reads from runs' events what went wrong in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.core.calls import PAUSED_THE_APP
from cogloom.monitoring.failures.messages import generalise_message
from cogloom.monitoring.results import FailureKind
from cogloom.stores.database import Database
from cogloom.stores.run_stats import RunRow, StoredEvent, read_events

STOPPED = ("failed", "limit", "interrupted", "cancelled")  # How such a run ended is its cause.
_NODE_FAILED = re.compile(r'The node "([^"]+)" failed[.:] ')
_TOOL_FAILED = re.compile(r'The tool "[^"]+" (?:failed: )?')
_LIMIT_REACHED = re.compile(r"The limit on (\w+) ")
_SENTENCE_END = re.compile(r"(?<=\.) ")
_TROUBLE_RULES = ("dead_end", "replans_spent", "no_progress", "unreadable", "repeated", "refused_thrice")
_TROUBLE_EVENTS = {
    "tool_finished": "",
    "visit_finished": '"verdict":',
    "asked": "",
    "run_resumed": "",
    "run_finished": '"status":"escalated"',
}


@dataclass(frozen=True)
class Cause:
    """Where and why a run failed. Runs with equal causes make a group."""

    kind: FailureKind
    where: str
    why: str
    detail: str = field(default="", compare=False)  # The run's own words for it.


def read_stops(database: Database, runs: Sequence[RunRow]) -> dict[str, Cause]:
    """Returns the cause of each run that an error, a limit or a person stopped."""
    endings = read_events(database, [run.run_id for run in runs], {"run_finished": ""})
    causes = {run.run_id: _explain_stop(run.status, endings[run.run_id]) for run in runs}
    # Only its events tell where a run was, if its reason does not.
    unplaced = [run_id for run_id, cause in causes.items() if not cause.where]
    for run_id, visits in read_events(database, unplaced, {"visit_started": '"probe":null'}).items():
        if visits:
            causes[run_id] = replace(causes[run_id], where=visits[-1].fields["node"])
    return causes


def read_troubles(database: Database, runs: Sequence[RunRow]) -> dict[str, list[Cause]]:
    """Returns what went wrong in each run that reached its end, with the likeliest cause first."""
    events = read_events(database, [run.run_id for run in runs], _TROUBLE_EVENTS)
    return {run_id: [*_find_failed_calls(found), *_find_bad_verdicts(found)] for run_id, found in events.items()}


def _explain_stop(status: str, endings: Sequence[StoredEvent]) -> Cause:
    if not endings or endings[-1].fields["status"] != status:
        why = "its process ended before it did" if status == "interrupted" else "its record cannot be read"
        return Cause("stopped", "", why)
    reason = endings[-1].fields["reason"] or status
    if status == "limit":
        limit = _LIMIT_REACHED.match(reason)
        return Cause("limit", "", limit[1] if limit else generalise_message(reason), reason)
    if status != "failed":
        return Cause("stopped", "", generalise_message(reason), reason)
    node = _NODE_FAILED.match(reason)
    if node is None:
        return Cause("error", "", generalise_message(reason), reason)
    message = reason[node.end() :]
    return Cause("error", node[1], generalise_message(message), message)


def _find_failed_calls(events: Sequence[StoredEvent]) -> list[Cause]:
    """Returns a cause for each tool whose last call failed or was refused. A later success makes up for either."""
    by_tool: dict[str, Cause] = {}
    asked_tools = {}
    for kind, fields in events:
        if kind == "tool_finished" and fields.get("error") in (None, PAUSED_THE_APP):
            by_tool.pop(fields["tool"], None)
        elif kind == "tool_finished":
            message = _TOOL_FAILED.sub("", fields["error"], count=1)
            by_tool[fields["tool"]] = Cause("tool", fields["tool"], generalise_message(message), message)
        elif kind == "asked":
            asked_tools[fields["pending"]["id"]] = fields["pending"].get("tool")
        elif kind == "run_resumed":
            for decision in fields["decisions"]:
                tool = asked_tools.get(decision["id"])
                if tool and decision["choice"] == "reject":
                    by_tool[tool] = Cause("refusal", tool, "by a person", decision.get("text") or "")
        elif kind == "visit_finished":
            verdict = _verdict_in(fields)
            if verdict.get("recommendation") in ("REPLAN", "TERMINATE"):
                for call in verdict.get("action", []):
                    reason = verdict["progress_assessment"]
                    by_tool[call["tool"]] = Cause("refusal", call["tool"], "by the evaluator", reason)
    return list(by_tool.values())


def _find_bad_verdicts(events: Sequence[StoredEvent]) -> list[Cause]:
    """Returns the cause that the last verdict's rules give, or else the reason why the run escalated."""
    visits = [fields for kind, fields in events if kind == "visit_finished" and _verdict_in(fields)]
    endings = [fields for kind, fields in events if kind == "run_finished"]
    escalations = [ending["reason"] or "" for ending in endings if ending["status"] == "escalated"]
    node = ""
    if visits:
        node = visits[-1]["node"]
        verdict = _verdict_in(visits[-1])
        rules = [rule for rule in _TROUBLE_RULES if rule in verdict.get("rules", [])]
        if rules:
            return [Cause("verdict", node, ", ".join(rules), verdict.get("progress_assessment", ""))]
    if not escalations:
        return []
    opening = _SENTENCE_END.split(escalations[-1])[0]  # What follows is a model's own words.
    return [Cause("verdict", node, generalise_message(opening), escalations[-1])]


def _verdict_in(visit: dict[str, Any]) -> dict[str, Any]:
    """Returns the verdict that a visit wrote, or an empty one. A LangGraph app may use that key for anything."""
    verdict = visit["update"].get("verdict")
    return verdict if isinstance(verdict, dict) and not visit.get("foreign") else {}
