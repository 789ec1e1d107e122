"""Makes a suite's scenarios from its graph's stored runs, so that they are scored and not run again."""

from dataclasses import replace
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.core.run import Run
from cogloom.engine.past_run import history_of
from cogloom.evals.playing.conversation import conversation_of
from cogloom.evals.scoring.observations import observed
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.stores.record import Record, RunFilter
from cogloom.util.errors import InputError, StoreError
from cogloom.util.values import as_text, to_json

Seen = dict[str, dict[str, Any]]  # By run, the fields of its Case.


def name_for_runs(suite: Suite) -> str:
    return f"{suite.name}, stored runs"


def suite_from_runs(
    suite: Suite, record: Record, user: str | None, since: float, warnings: list[str]
) -> tuple[Suite, Seen]:
    """Returns the suite with a scenario for each stored run, and what each of those runs did.

    A run takes the ground truth and the expectations of the scenario that has its id, or its input.
    """
    if suite.bare is None:
        raise InputError("Only a Cogloom graph has stored runs. Make your app a node of one, and name that.")
    known = {as_text(scenario.input): scenario for scenario in suite.scenarios if not scenario.turns}
    known |= {scenario.id: scenario for scenario in suite.scenarios}
    scenarios = []
    seen: Seen = {}
    for listed in reversed(record.newest(None, RunFilter(user, graphs=[suite.bare.name], since=since))):
        try:
            run = record.run(listed.run_id)
        except StoreError as error:
            warnings.append(str(error))
            continue
        if run.fork_of or run.status == "running":
            continue
        start = run.events[0]
        assert isinstance(start, RunStarted)
        given = start.values.get("input") or start.values or "(no input)"
        match = known.get(run.run_id) or known.get(as_text(given)) or Scenario(input=given)
        from_run: dict[str, Any] = {"id": run.run_id, "input": given, "turns": [], "simulate": None, "user": run.user}
        scenarios.append(match.model_copy(update=from_run))
        seen[run.run_id] = _observe_run(run, start, record)
    if not scenarios:
        raise InputError(f'There is no stored run of the graph "{suite.bare.name}" to score. See `cogloom runs list`.')
    if suite.probes:
        warnings.append("The probes and their gates were left out, since the runs were made without them.")
    gates = {name: gate for name, gate in suite.spec.gate.items() if name not in suite.probes}
    spec = suite.spec.model_copy(update={"repeats": 1, "gate": gates})
    name = name_for_runs(suite)
    return replace(suite, name=name, scenarios=scenarios, spec=spec, probes={}, variants=[], fixture=None), seen


def _observe_run(run: Run, start: RunStarted, record: Record) -> Any:
    """Returns the fields of a stored run's Case."""
    conversation = conversation_of([run], [*history_of(record, start), *start.earlier])
    if len(conversation) <= 2:  # One message and its answer.
        conversation = []
    error = run.reason if run.status in ("failed", "interrupted", "cancelled") else None
    return to_json(observed([run]) | {"conversation": conversation, "error": error}, str)
