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
from cogloom.core.stored_thread import whole
from cogloom.engine.fork import fork as fork_run
from cogloom.engine.frame import Frame
from cogloom.engine.models import prepare_models
from cogloom.engine.options import Options
from cogloom.engine.run import start_run
from cogloom.engine.thread_messages import tool_messages
from cogloom.evals.playing.subject import CaseRuns, Fork, Subject
from cogloom.evals.scoring.observations import observe_runs
from cogloom.evals.suites.scenarios import Scenario, Turn
from cogloom.spec.program import Program
from cogloom.stores.connect import close_database, open_database
from cogloom.stores.database import CASES
from cogloom.util.errors import CogloomError, InputError
from cogloom.util.values import as_text


def as_state(given: Any, program: Program) -> Any:
    """Returns a turn's input as a run takes it, which is either text or values for the graph's state.

    A list of chat messages is a conversation. An object with some of the graph's keys is state already. Anything else
    becomes text.
    """
    if _is_conversation(given):
        *earlier, last = given
        if last["role"] == "user" and not attachments_in(last):  # `input` is text, so it would lose an attachment.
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
    """Tells whether a run failed because of how it was set up, as with a wrong key, and not through its own work."""
    return bool(getattr(run.events[-1], "bad_input", False))


class ProgramSubject(Subject):
    """A Cogloom graph. Its runs are named after their case, so a case that was cut short finds them again."""

    def __init__(self, program: Program, *, has_real_memory: bool = False) -> None:
        """`has_real_memory` is for forks of a real run, which read their user's memory and never write to it."""
        self.program = program
        self._has_real_memory = has_real_memory

    async def prepare(self, options: Options) -> None:
        await prepare_models(self.program, options)

    @contextmanager
    def playing(self, case: CaseRuns, scenario: Scenario) -> Iterator[None]:
        """Gives the case a memory of its own, and a thread if it may have more than one turn."""
        needs_a_thread = len(scenario.script) > 1 or scenario.simulate
        thread = f"eval-{case.name}" if needs_a_thread else None
        memory_folder = None if self._has_real_memory else case.folder
        case.options = replace(case.options, thread=thread).with_case(memory_folder=memory_folder)
        yield

    def has_recorded_next_run(self, case: CaseRuns) -> bool:
        return case.record.has(case.next_run_id)

    async def start(self, case: CaseRuns, turn: Turn, *, is_recorded: bool) -> None:
        """Starts a run with the user's message, in the right thread. With `is_recorded`, reads it from the record."""
        state = as_state(turn.input, self.program)
        if case.forked:  # A fork runs in no thread, so the turns that follow it begin one of their own.
            case.options = replace(case.options, thread=f"eval-{case.name}")
        if turn.new_thread and case.runs:
            await catch_up(self.program, case.options)  # So that memory has learnt all it will from the old thread.
            case.options = replace(case.options, thread=f"{case.options.thread}+")
        elif case.forked:  # That thread is empty, so the conversation so far has to come with the input.
            state = self._state_after_fork(case, case.forked, state)
        case.forked = None

        case.options = _options_of_next_run(case)
        if is_recorded:
            case.runs.append(Run.of(case.record.events(case.next_run_id)))
        else:
            frame = await start_run(self.program, state, case.options)
            await case.run_to_its_end(frame)

    async def fork(self, case: CaseRuns, fork: Fork) -> None:
        """Copies an earlier try's run up to the fork's visit, and runs the copy on as the case's next run."""
        case.options = replace(_options_of_next_run(case), thread=None)
        original = fork.runs[fork.turn]
        frame = await fork_run(original.run_id, self.program, fork.visit.scope, fork.route, lambda _: {}, case.options)
        try:
            await fork.prepare(frame)
        except BaseException:  # Running the fork would have closed its session, and now it will not run.
            await frame.session.close()
            raise
        case.forked = frame
        await case.run_to_its_end(frame)

    def error_of(self, run: Run) -> CogloomError:
        """Returns a failed run's error. It is an InputError if the set-up was at fault, which may stop the eval."""
        if failed_on_bad_input(run):
            return InputError(str(run.reason))
        return CogloomError(str(run.reason))

    def observe(self, runs: Sequence[Run]) -> dict[str, Any]:
        return observe_runs(runs)

    def _state_after_fork(self, case: CaseRuns, forked: Frame, state: Any) -> dict[str, Any]:
        """Returns the state for the turn that follows a fork, given that turn's own `state`.

        An ordinary run leaves its messages and some values in its thread, for the next turn. A fork has no thread, so
        what it would have left there is added to the next turn's state.
        """
        forked_run = case.runs[-1]
        thread_values = {}
        for name, key in self.program.keys.items():
            # `compacted` says how much of the old thread is summarised, and would be wrong for these messages.
            if key.scope == "thread" and name in forked.values and name != "compacted":
                thread_values[name] = forked.values[name]

        messages = [*whole(forked.values["messages"]), *tool_messages(forked_run.events, 0, case.name)]
        reply = {"role": "assistant", "content": forked_run.answer}
        if forked_run.answer and reply not in forked.said:  # A node may have added the reply to the messages itself.
            messages.append(reply)

        turn_values: dict[str, Any] = state if isinstance(state, dict) else {"input": state}
        messages += turn_values.get("messages", ())
        return thread_values | turn_values | {"messages": messages}


def _options_of_next_run(case: CaseRuns) -> Options:
    """Returns the case's options with the id and the turn number of its next run."""
    return replace(case.options, run_id=case.next_run_id).with_case(turn=len(case.runs) + 1)


def discard_memory(folder: Path) -> None:
    """Closes and deletes the memory that a case had in its folder."""
    from cogloom.memory.chroma import chroma_at

    if folder.parent.name == CASES:  # A worker's case, whose memory may be in a shared database and not in the folder.
        open_database(folder).discard()
    chroma_at(folder).close()
    close_database(folder)
    shutil.rmtree(folder, ignore_errors=True)
