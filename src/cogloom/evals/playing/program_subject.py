"""Plays a case on a Cogloom graph."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.api.catch_up import catch_up
from cogloom.core.attachments import attachments_in
from cogloom.core.messages import text_of
from cogloom.core.run import Run
from cogloom.engine.fork import fork as fork_run
from cogloom.engine.frame import Frame
from cogloom.engine.models import prepare_models
from cogloom.engine.options import Options
from cogloom.engine.run import start_run
from cogloom.engine.thread_messages import tool_messages
from cogloom.evals.playing.subject import CaseRuns, Fork, Subject
from cogloom.evals.scoring.observations import observed
from cogloom.evals.suites.scenarios import Scenario, Turn
from cogloom.spec.program import Program
from cogloom.stores.connect import close_database, open_database
from cogloom.stores.database import CASES
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.values import as_text


def as_state(given: Any, program: Program) -> Any:
    """Returns a turn's input as a run takes it.

    A list is a conversation, and an object that has none of the graph's keys is JSON for the graph to read.
    """
    if _is_conversation(given):
        *earlier, last = given
        if last["role"] == "user" and not attachments_in(last):
            return {"messages": earlier, "input": text_of(last.get("content"))}
        return {"messages": given}
    if isinstance(given, dict) and given.keys() & program.keys:
        return given
    return as_text(given)


def _is_conversation(given: Any) -> bool:
    if not isinstance(given, list) or not given:
        return False
    return all(isinstance(message, dict) and "role" in message for message in given)


def failed_on_bad_input(run: Run) -> bool:
    return bool(getattr(run.events[-1], "bad_input", False))


class ProgramSubject(Subject):
    """A Cogloom graph. Its runs are named after their case, so a case that was cut short finds them again."""

    def __init__(self, program: Program) -> None:
        self.program = program

    async def prepare(self, options: Options) -> None:
        await prepare_models(self.program, options)

    @contextmanager
    def playing(self, case: CaseRuns, scenario: Scenario) -> Iterator[None]:
        needs_a_thread = len(scenario.script) > 1 or scenario.simulate
        thread = f"eval-{case.name}" if needs_a_thread else None
        case.options = replace(case.options, thread=thread).with_case(memory_folder=case.folder)
        yield

    def has_recorded_next_run(self, case: CaseRuns) -> bool:
        return case.record.has(case.next_run_id)

    async def start(self, case: CaseRuns, turn: Turn, *, is_recorded: bool) -> None:
        state = as_state(turn.input, self.program)
        if case.forked:  # A fork adds nothing to its thread, so the turns that follow it have one of their own.
            case.options = replace(case.options, thread=f"eval-{case.name}")
        if turn.new_thread and case.runs:
            await catch_up(self.program, case.options)
            case.options = replace(case.options, thread=f"{case.options.thread}+")
        elif case.forked:
            state = self._state_after_fork(case, case.forked, state)
        case.forked = None

        case.options = _options_of_next_run(case)
        if is_recorded:
            case.runs.append(Run.of(case.record.events(case.next_run_id)))
        else:
            frame = await start_run(self.program, state, case.options)
            await case.run_to_its_end(frame)

    async def fork(self, case: CaseRuns, fork: Fork) -> None:
        case.options = replace(_options_of_next_run(case), thread=None)
        original = fork.runs[fork.turn]
        frame = await fork_run(original.run_id, self.program, fork.visit.scope, fork.route, lambda _: {}, case.options)
        try:
            await fork.prepare(frame)
        except BaseException:
            await frame.session.close()
            raise
        case.forked = frame
        await case.run_to_its_end(frame)

    def error_of(self, run: Run) -> CogloomError:
        if failed_on_bad_input(run):
            return InputError(str(run.reason))
        return CogloomError(str(run.reason))

    def observe(self, runs: Sequence[Run]) -> dict[str, Any]:
        return observed(runs)

    def _state_after_fork(self, case: CaseRuns, forked: Frame, state: Any) -> dict[str, Any]:
        """Adds to a turn's state the values and messages that the forked run would have left in its thread."""
        run = case.runs[-1]
        thread_values = {
            name: forked.values[name]
            for name, key in self.program.keys.items()
            if key.scope == "thread" and name in forked.values and name != "compacted"
        }
        messages = [*forked.values["messages"], *tool_messages(run.events, 0, case.name)]
        reply = {"role": "assistant", "content": run.answer}
        if run.answer and reply not in forked.said:
            messages.append(reply)
        thread_values["messages"] = messages
        turn_values: dict[str, Any] = state if isinstance(state, dict) else {"input": state}
        return thread_values | turn_values | {"messages": [*messages, *turn_values.get("messages", ())]}


def _options_of_next_run(case: CaseRuns) -> Options:
    return replace(case.options, run_id=case.next_run_id).with_case(turn=len(case.runs) + 1)


def discard_memory(folder: Path) -> None:
    """Closes and deletes the memory that a case had in its folder."""
    from cogloom.memory.chroma import chroma_at

    if folder.parent.name == CASES:
        open_database(folder).discard()
    chroma_at(folder).close()
    close_database(folder)
    shutil.rmtree(folder, ignore_errors=True)
