"""Plays a scenario's turns to a Cogloom graph, or to a foreign one."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.api.catch_up import catch_up
from cogloom.core.approvals import ResumeInput
from cogloom.core.attachments import attachments_in
from cogloom.core.messages import text_of
from cogloom.core.run import Run
from cogloom.engine.models import prepare_models
from cogloom.engine.options import Options
from cogloom.engine.run import begin
from cogloom.evals.playing.actions import rehearsal_of
from cogloom.evals.playing.allowance import Allowance
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.playing.runs import carry, require_no_doubt, take_up
from cogloom.evals.playing.users import ScriptedUser, SimulatedUser
from cogloom.evals.scoring.observations import observed
from cogloom.evals.suites.scenarios import Scenario
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.hooks.replay import Recording
from cogloom.spec.program import Program
from cogloom.stores.connect import close_database, open_database
from cogloom.stores.database import CASES
from cogloom.stores.record import Record
from cogloom.util.concurrency import time_limit
from cogloom.util.errors import CogloomError, InputError, StoreError, describe
from cogloom.util.secrets import Secrets, secrets_in
from cogloom.util.values import as_text, to_json, well_formed


def as_state(given: Any, program: Program) -> Any:
    """A list is a conversation, and an object that has none of the graph's keys is JSON for it to read."""
    if isinstance(given, list) and given and all(isinstance(each, dict) and "role" in each for each in given):
        is_asked = given[-1]["role"] == "user" and not attachments_in(given[-1])
        return {"messages": given[:-1], "input": text_of(given[-1].get("content"))} if is_asked else {"messages": given}
    return given if isinstance(given, dict) and given.keys() & program.keys else as_text(given)


async def played(
    subject: Program | LangGraphSubject,
    scenario: Scenario,
    options: Options,
    folder: Path,
    seconds: float,
    user_model: Any = None,
) -> dict[str, Any]:
    """The fields of a Case. The folder is for its memory, and its name is the case's own."""
    runs, failure = list[Run](), None
    if scenario.tool_results is not None and not options.hook(Rehearsal):
        options = replace(options, hooks=(rehearsal_of(scenario, options.live_tools), *options.hooks))
    thread = f"eval-{folder.name}" if len(scenario.script) > 1 or scenario.simulate else None
    user = user_for(scenario, options, user_model, folder.name, decides_all=isinstance(subject, LangGraphSubject))
    try:
        if isinstance(subject, Program):
            await prepare_models(subject, options)  # Loading one is no part of a case's time.
        async with time_limit(seconds):
            if isinstance(subject, LangGraphSubject):
                await subject.play(user, replace(options, thread=f"eval-{folder.name}"), runs)
            else:
                own = replace(options, thread=thread, run_id=folder.name).with_case(memory_folder=folder)
                await play(subject, user, own, runs)
    except (Exception, SystemExit) as error:
        if isinstance(error, StoreError) or getattr(error, "code", None) == "busy":
            raise
        failure = error
    recording, rehearsal = options.hook(Recording), options.hook(Rehearsal)
    outcome = {
        "error": failure and well_formed(describe(failure)),
        "is_set_up_wrongly": isinstance(failure, InputError),
    }
    if rehearsal and rehearsal.complaint:
        outcome = {"error": f"{rehearsal.complaint}.", "is_set_up_wrongly": False}
    elif recording and recording.misses:
        outcome = {"error": recording.misses[0], "is_set_up_wrongly": False}
    scrub = Secrets(secrets_in(options.tool_context or {})).scrub
    seen = subject.observed(runs) if isinstance(subject, LangGraphSubject) else observed(runs)
    return dict(scrub(to_json(seen, str) | user.observed | outcome))


def discard_memory(folder: Path) -> None:
    from cogloom.memory.chroma import chroma_at

    if folder.parent.name == CASES:
        open_database(folder).discard()
    chroma_at(folder).close()
    close_database(folder)
    shutil.rmtree(folder, ignore_errors=True)


def user_for(scenario: Scenario, options: Options, model: Any, name: str, *, decides_all: bool = False) -> ScriptedUser:
    if not scenario.simulate:
        return ScriptedUser(scenario.script, decides_all=decides_all)
    hooks = tuple(hook for hook in options.hooks if isinstance(hook, Recording | Allowance))
    own = replace(options, model=model, tool_context=None, hooks=hooks).with_host(listener=None).with_case(fixture=None)
    return SimulatedUser(scenario.script, scenario.simulate, own, name)


async def play(
    program: Program, user: ScriptedUser, options: Options, runs: list[Run], thread: dict[str, Any] | None = None
) -> None:
    """Adds each run to `runs`. Each is named after the options' run id, and one which is already there is taken up.

    `thread` has the values and messages that the thread begins with.
    """
    name, record = options.run_id, options.case.batch or Record(open_database())
    while turn := await user.message(runs, was_said=(was_said := record.has(run_id := f"{name}-{len(runs) + 1}"))):
        given = as_state(turn.input, program)
        if turn.new_thread and runs:
            await catch_up(program, options)
            options = replace(options, thread=f"{options.thread}+")
        elif thread:
            given = given if isinstance(given, dict) else {"input": given}
            given = thread | given | {"messages": [*thread["messages"], *given.get("messages", ())]}
        options, thread = replace(options, run_id=run_id).with_case(turn=len(runs) + 1), None
        if was_said:
            runs.append(Run.of(record.events(run_id)))
            user.skip_decisions(runs[-1].events)
            if runs[-1].status in ("running", "interrupted") or getattr(runs[-1].events[-1], "bad_input", False):
                await take_up(program, ResumeInput(), options, runs)
        else:
            await carry(await begin(program, given, options), runs)
        await settle(program, user, options, runs)


async def settle(program: Program, user: ScriptedUser, options: Options, runs: list[Run]) -> None:
    """Has the user decide what the last run waits for. Raises if the case cannot go on."""
    while runs[-1].status == "waiting" and (said := await user.decision(runs)):
        await take_up(program, said, options, runs)
    if runs[-1].status == "failed":
        raise (InputError if getattr(runs[-1].events[-1], "bad_input", False) else CogloomError)(str(runs[-1].reason))
    require_no_doubt(runs[-1])
