"""Tells a run as it happens, or afterwards, from its events."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.text import Text

from cogloom.cli.output import plain, say, stop_on_signals
from cogloom.core import events
from cogloom.core.plan_list import PlanList
from cogloom.core.verdict import Verdict
from cogloom.spec.model_roles import embedded
from cogloom.util.frozen import as_list
from cogloom.util.values import as_text, shorten

if TYPE_CHECKING:
    from rich.status import Status

_COLOURS = {"CONTINUE": "blue", "REPLAN": "yellow", "ESCALATE": "red", "TERMINATE": "green"}
_MARKS = {"pending": (" ", "dim"), "running": (">", "blue"), "done": ("x", "green"), "failed": ("!", "red")}
_WIDTH = 160
_STEP_WIDTH = 90


def announce_embedded(model: object) -> None:
    if model is embedded():
        _say_once(
            f"No model is named, so the small embedded one runs: {embedded().model}.\n"
            "For a stronger one, set COGLOOM_MODEL=openai:NAME, and OPENAI_API_KEY or OPENAI_BASE_URL."
        )


@cache
def _say_once(text: str) -> None:
    say(text, err=True)


class Narrator:
    def __init__(
        self,
        *,
        err: bool,
        is_live: bool,
        is_brief: bool = False,
        has_whole_reasons: bool = False,
        shows_results: bool = False,
    ) -> None:
        self._shows_results = shows_results
        self._tell = _news if is_brief else partial(_lines, has_whole_reasons=has_whole_reasons)
        self._branches = set[str]()
        self._current = ""
        self._plans = PlanList()
        self._checklists: dict[str, list[Line]] = {}  # By the scope of a pass through a graph.
        self._is_brief = is_brief
        self._console = Console(stderr=err, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._spinner: Status | None = self._console.status("") if is_live and self._console.is_terminal else None

    def __call__(self, event: events.Event, *, has_more: bool = False) -> None:
        """With `has_more`, the caller goes on to print something of that event."""
        if isinstance(event, events.TextArrived | events.RunFinished):
            self.stop()
        indent = "  " * str(event.node).count("/")
        lines = [*self._tell(event), *self._ticked_off(event)]
        if (
            self._shows_results
            and isinstance(event, events.ToolFinished)
            and not event.error
            and "/i" not in event.scope
        ):
            lines.append([(f"       {event.tool} gave: {shorten(as_text(event.result), _WIDTH)}", "dim")])
        if (lines or has_more) and self._is_out_of_turn(event):
            lines.insert(0, [(f"{self._current:>2} {event.node}", "dim")])
        for parts in lines:
            self._console.print(_as_text([(indent, ""), *parts]))
        if isinstance(event, events.VisitStarted | events.StepStarted | events.StepFinished) and self._spinner:
            checklist = next(iter(self._checklists.values()), [])
            self._spinner.update(Text("\n").join([Text(plain(str(event.node)), "dim"), *map(_as_text, checklist)]))
            self._spinner.start()

    def _ticked_off(self, event: events.Event) -> list[Line]:
        """Follows the plan, and returns it as a list at the end of each visit that has finished a step."""
        plan = self._plans.follow(event)
        if plan and len(plan.steps) > 1:
            self._checklists[plan.scope.rpartition("/")[0]] = list(map(_line_of_step, plan.steps))
        has_finished_a_step = isinstance(event, events.VisitFinished) and event.update.get("findings")
        if self._is_brief or not has_finished_a_step or "/i" in event.scope:
            return []
        return self._checklists.get(event.scope.rpartition("/")[0], [])

    def _is_out_of_turn(self, event: events.Event) -> bool:
        """Whether the last lines were of another branch, so that its visit has to be named again."""
        if isinstance(event, events.VisitStarted) and (event.in_branch or self._owner(event.scope)):
            self._branches.add(event.scope)
        before = self._current
        self._current = self._owner(event.scope)
        return self._current not in (before, "") and not isinstance(event, events.VisitStarted)

    def _owner(self, scope: str) -> str:
        while scope and scope not in self._branches:
            scope = scope.rpartition("/")[0]
        return scope

    def stop(self) -> None:
        if self._spinner:
            self._spinner.stop()


Line = list[tuple[str, str]]  # Pieces of text, each with its style.


def _as_text(line: Line) -> Text:
    return Text.assemble(*((plain(text), style) for text, style in line))


def _line_of_step(step: dict[str, Any]) -> Line:
    mark, style = _MARKS[step["state"]]
    return [(f"     [{mark}] ", style), (f"{step['id']}. {shorten(step['goal'], _STEP_WIDTH)}", "")]


def _lines(event: events.Event, has_whole_reasons: bool) -> Iterator[Line]:
    match event:
        case events.VisitStarted() if "/i" not in event.scope:
            yield [(f"{event.scope:>2} ", "dim"), (str(event.node), "bold")]
        case events.StepStarted():
            yield [(f"     step {event.step}: ", "dim"), (shorten(event.goal, _WIDTH), "")]
        case events.ToolStarted() if "/i" not in event.scope:
            yield [(f"       {_word_call(event.tool, event.arguments)}", "dim")]
        case events.ToolFinished(error=str(error)):
            yield [(f"       {shorten(error, _WIDTH)}", "red")]
        case events.StepFinished(finding=found):
            sources = f"  [{', '.join(found.sources)}]" if found.sources else ""
            problem = f"  ({found.problem})" if found.problem else ""
            yield [
                (f"     found {found.step}: ", "dim"),
                (shorten(found.text, _WIDTH), "cyan"),
                (sources, "dim"),
                (problem, "yellow"),
            ]
        case events.Retried():
            yield [(f"     try {event.attempt} failed: {shorten(event.error, _WIDTH)}", "yellow")]
        case events.ItemFinished():
            yield [
                (f"     item {event.index + 1} of {event.total}: ", "dim"),
                (shorten(event.error or as_text(event.result), _WIDTH), "red" if event.error else ""),
            ]
        case events.RunStarted():
            fork = f", forked from {event.fork_of.run_id} at visit {event.fork_of.scope}" if event.fork_of else ""
            yield [(f"Run {event.run_id}{fork}", "dim")]
        case events.Asked():
            yield [
                (f"     waits ({event.pending.id}): ", "dim"),
                (shorten(event.pending.question.strip().rpartition("\n")[2], _WIDTH), "yellow"),
            ]
        case events.RunResumed():
            for decision in event.decisions:
                detail = decision.text or (as_text(decision.arguments) if decision.arguments else "")
                yield [
                    (f"     {decision.by} ({decision.id}): ", "dim"),
                    (f"{decision.choice} {shorten(detail, _WIDTH)}", "green"),
                ]
        case events.Probed() if event.error or event.passed is not None or event.value is not None:
            outcome = event.error or {True: "passed", False: "failed", None: ""}[event.passed]
            yield [
                (f"     {outcome} ", "magenta"),
                ("" if event.value is None else shorten(as_text(event.value), _WIDTH), ""),
            ]
        case events.Recalled():
            for line in event.lines:
                yield [(f"     {line['provider']}: ", "dim"), (shorten(line["text"], _WIDTH), "")]
        case events.Assessed(error=None):
            told = event.result.get("thought", event.result) if isinstance(event.result, dict) else event.result
            yield [(f"     {event.assessor}: ", "dim"), (shorten(as_text(told), _WIDTH), "")]
        case events.VisitFinished() if "/i" not in event.scope:
            yield from _outcome(event, has_whole_reasons)
    yield from _news(event)


def _news(event: events.Event) -> Iterator[Line]:
    """What even a chat shows."""
    match event:
        case events.Noted():
            yield [(f"     {event.text}", "yellow")]
        case events.Recalled():
            for provider, error in event.errors.items():
                yield [(f"     {provider} gave nothing: {error}", "yellow")]
        case events.Compacted():
            lost = f", {len(event.lost)} exact values are out of reach" if event.lost else ""
            sizes = f"{event.original_tokens:,} tokens to {event.compacted_tokens:,}"
            yield [(f"     compacted {sizes}{lost}. ", "dim"), (event.error or "", "yellow")]
        case events.Assessed(error=str(error)):
            yield [(f"     {event.assessor} failed: {shorten(error, 2 * _WIDTH)}", "yellow")]
        case events.Assessed():
            for item in (item for item in event.learned if item["kind"] != "lesson"):
                verb = "corrected" if item["supersedes"] else "remembered"
                yield [(f"     {verb}: {shorten(item['text'], _WIDTH)}", "dim")]


def _outcome(event: events.VisitFinished, has_whole_reasons: bool) -> Iterator[Line]:
    update: dict[str, Any] = event.update
    targets = ", ".join(as_list(event.next))
    for step in update.get("plan", ()):
        needs = f"  (after {', '.join(step['needs'])})" if step["needs"] else ""
        yield [(f"     {step['id']}. {shorten(step['goal'], _WIDTH)}", ""), (needs, "dim")]
    if "verdict" in update:
        verdict = Verdict.model_validate(update["verdict"])
        line = [
            (f"     {verdict.recommendation}", f"bold {_COLOURS[verdict.recommendation]}"),
            (f"  {_subject_of(verdict)}", ""),
        ]
        if verdict.rules:
            proposed = (
                f"proposed {verdict.proposed}; " if verdict.proposed not in (None, verdict.recommendation) else ""
            )
            line.append((f"  ({proposed}rules: {', '.join(verdict.rules)})", "yellow"))
        reason = verdict.progress_assessment
        is_a_stop = verdict.action and verdict.recommendation != "CONTINUE"
        if is_a_stop or (has_whole_reasons and len(reason) > _WIDTH):  # The reason gets room of its own.
            yield line
            if not has_whole_reasons:
                reason = shorten(reason, 3 * _WIDTH)
            for text in textwrap.wrap(reason, _WIDTH):
                yield [(f"       {text}", "")]
        else:
            yield [*line, (f"  {shorten(reason, _WIDTH)}", "dim")]
    elif event.error:
        yield [(f"     {event.error}", "red"), (f" -> {targets}", "dim")]
    elif event.route:
        yield [(f"     {event.route} -> {targets}", "dim")]


def _word_call(tool: str, arguments: dict[str, Any]) -> str:
    listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return f"{tool}({shorten(listed, _WIDTH)})"


def _subject_of(verdict: Verdict) -> str:
    if verdict.action:
        calls = ", ".join(_word_call(call.tool, call.arguments) for call in verdict.action)
        return f"stopped {calls}" if verdict.recommendation in ("REPLAN", "TERMINATE") else calls
    return f"confidence {verdict.confidence:.2f}" if verdict.is_rated else "no confidence claimed"


@contextmanager
def _counting_cases() -> Iterator[Any]:
    """A bar at a terminal, and else a line for each tenth."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Cases", total=None)

        def tell(case: Any, done: int, total: int) -> None:
            if not bar.disable:
                bar.update(task, completed=done, total=total)
            elif 10 * done // total > 10 * (done - 1) // total:
                say(f"{done:,} of {total:,} cases", err=True)

        yield tell


@contextmanager
def following_an_eval() -> Iterator[dict[str, Any]]:
    """The hooks that show an eval's progress. Inside, what a tool prints goes to stderr, since it is not the result."""
    started: list[str] = []

    def on_start(eval_id: str) -> None:
        started.append(eval_id)
        say(f"Eval {eval_id}", err=True)

    stop_on_signals()
    try:
        with redirect_stdout(sys.stderr), _counting_cases() as progress:
            yield {"progress": progress, "announce": announce_embedded, "on_start": on_start}
    except KeyboardInterrupt:
        for eval_id in started:
            say(f"\nFinished cases are saved. To go on, give the same command with --resume {eval_id}", err=True)
        raise


@contextmanager
def following_a_search() -> Iterator[dict[str, Any]]:
    """The same for `blame` and `tune`, which go on by themselves from what they have saved."""
    stop_on_signals()
    try:
        with redirect_stdout(sys.stderr):
            yield {"announce": announce_embedded}
    except KeyboardInterrupt:
        say("\nWhat was tried is saved. To go on, give the same command.", err=True)
        raise
