"""Has a suite's cases played by workers. Scoring and saving them stay with the process that was asked for the eval."""

import asyncio
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from cogloom.core.items import DEFAULT_USER
from cogloom.engine.options import EvalCase, Options
from cogloom.evals.playing.actions import ActingRuns, EarlierAttempts
from cogloom.evals.playing.trial import Outcome, Trial
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.models.factory import override_name
from cogloom.spec.loader import variant_of
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.transforms import with_variables
from cogloom.stores import jobs
from cogloom.stores.connect import home
from cogloom.stores.database import CASES, Database
from cogloom.stores.jobs import Job, Jobs
from cogloom.stores.notifier import Watcher
from cogloom.stores.temporal import Temporal, queue_of, temporal_address
from cogloom.util.errors import InputError, Unavailable
from cogloom.util.imports import locate
from cogloom.util.secrets import without_secrets
from cogloom.util.values import as_text, digest, to_json

CONCURRENCY_ON_WORKERS = 256  # Cases.
_PYTHON_FILE = re.compile(r'"([^"]+\.py):')  # In JSON, the file of a name such as "tools.py:search".


@lru_cache(maxsize=256)
def version_of(program: Program) -> str:
    """Returns a digest by which a worker and its caller can tell that they have the same graph.

    It covers the graph's declaration, the Python files that the declaration names, its character and its subgraphs.
    """
    declaration = as_text(to_json(program.source.data, str))
    file_names = sorted(set(_PYTHON_FILE.findall(declaration)))
    files = [locate(name, program.folder) for name in file_names]
    code = [file.read_bytes().hex() for file in files if file.is_file()]
    subgraphs = [version_of(subgraph) for subgraph in program.subgraphs]
    return digest(declaration, code, to_json(program.character, str), subgraphs)


def why_workers_cannot_play(suite: Suite, models: Sequence[Any], *, uses_recording: bool) -> str | None:
    """Returns why a suite has to be played in this process, or None if workers can play it.

    A worker has only its own copy of the graph's file, and a job's JSON, which is stored and so must hold no secret.
    """
    spec = suite.spec
    is_named_by_path = isinstance(spec.graph, str | os.PathLike)
    has_a_graph_file = suite.bare is not None and suite.bare.source.file is not None
    if not (is_named_by_path and has_a_graph_file):
        return "its graph is not a file"
    if uses_recording:
        return "it is recorded or replayed"

    simulates_a_user = any(scenario.simulate for scenario in suite.scenarios)
    varies_more_than_models = any(
        variant and variant.model_fields_set - {"model"} for variant in spec.variants.values()
    )
    if suite.fixture or simulates_a_user or varies_more_than_models:
        return "it has a fixture, a simulated user or variants of its graph"

    has_a_model_object = any(override_name(model) == "" for model in models)  # No text can name such a model.
    has_a_probe_object = any(not isinstance(probe.get("use"), str) for probe in spec.probes)
    if has_a_model_object or has_a_probe_object:
        return "its model or a probe is an object"

    contexts = [spec.tool_context, *(scenario.tool_context for scenario in suite.scenarios)]
    if any(without_secrets(context) != context for context in contexts):
        return "its tool context has a secret or an object"
    return None


class Remote:
    """Sends a suite's cases to the workers as jobs, and waits for their outcomes."""

    def __init__(self, suite: Suite, database: Database, tell: Callable[[str], None]) -> None:
        assert suite.bare
        self._suite = suite
        self._graph = suite.bare.name
        self._version = version_of(suite.bare)
        self._tell = tell
        self._temporal = Temporal()
        self._jobs = Jobs(database)
        self._watcher = Watcher(database)
        self._queue = queue_of(database.identity, self._graph)

    async def warn_if_no_worker(self) -> None:
        if not await self._temporal.workers_on(self._queue):
            self._tell(
                f'No worker has "{self._graph}" yet. The cases wait at {temporal_address()} for `cogloom worker`.'
            )

    async def play(
        self, attempt_name: str, without: str | None, scenario: Scenario, options: Options, acting_runs: ActingRuns
    ) -> Outcome:
        """Has a worker play an attempt at a case, on the graph `without` a node if one is named, and waits for it.

        If an earlier process left a job for this attempt, that job is used. Raises InputError if the worker refuses.
        """
        request = self._request_for(without, scenario, options, acting_runs)
        owner = scenario.user or DEFAULT_USER
        job = Job(f"case {attempt_name}", owner, self._graph, "case", request, ticket=attempt_name)
        self._jobs.database.write(lambda connection, _: jobs.add(connection, job))
        try:
            await self._send_and_wait(job)
        except asyncio.CancelledError:  # The eval was stopped, so the worker should stop too.
            self._jobs.change(job, is_cancelled=True)
            raise

        finished_job = self._jobs.get(job.id)
        if finished_job is None or finished_job.outcome is None:  # Its user's data was erased, and the job with it.
            self._jobs.remove(job)
            raise InputError(f"The case {scenario.id} was erased while it ran.")
        if "refusal" in finished_job.outcome:  # As when the worker has another version of the graph.
            self._jobs.remove(job)
            raise InputError(finished_job.outcome["refusal"])
        return Outcome.from_json(finished_job.outcome)

    def _request_for(self, without: str | None, scenario: Scenario, options: Options, acting_runs: ActingRuns) -> Any:
        """Returns the JSON that `play_job` reads."""
        spec = self._suite.spec
        request = {
            "variant": {
                "probes": spec.probes,
                "variables": spec.variables,
                "without": without,
                "folder": str(self._suite.source.folder),
            },
            "graph_digest": self._version,
            "timeout": spec.timeout,
            "eval_id": options.case.eval_id,
            "model": override_name(options.model),
            "tool_context": options.tool_context,
            "live_tools": options.live_tools,
            "read_only": spec.read_only,
            "acting_runs": asdict(acting_runs),
            "scenario": scenario.model_dump(include={"input", "turns", "user", "tool_results"}, exclude_defaults=True),
        }
        return to_json(request, str)

    async def _send_and_wait(self, job: Job) -> None:
        """Sends a job to the workers' queue, and returns when the job has ended.

        The job is sent again each minute, in case Temporal has lost it. Sending it twice does not run it twice.
        """
        while True:
            try:
                await self._temporal.send(self._queue, job.id, job.ticket)
                has_ended = await self._watcher.until(job.id, seconds=60)
                if has_ended:
                    return
            except Unavailable:  # An outage delays the eval, and does not end it.
                await asyncio.sleep(1)

    def remove_job(self, attempt_name: str) -> None:
        """Removes an attempt's job. Call it once the case is saved, since until then only the job has the outcome."""
        self._jobs.remove(Job(f"case {attempt_name}", "", self._graph, "case", {}, ticket=attempt_name))


async def play_job(job: Job, program: Program, model: Any) -> Outcome:
    """Plays a case on a worker. If another worker began it, this one goes on from where that one stopped."""
    request = job.request
    if request["graph_digest"] != version_of(program):
        raise InputError(f'A worker has another version of the graph "{program.name}". Start the workers again.')
    scenario = Scenario.model_validate(request["scenario"])
    options = Options(
        model=request["model"] or model,
        tool_context=request["tool_context"],
        user=scenario.user,
        live_tools=request.get("live_tools", ()),
        case=EvalCase(request["eval_id"], read_only=request.get("read_only", ())),
    )
    if "acting_runs" in request:  # A job that an older release stored may have none.
        options = options.with_hooks(EarlierAttempts(ActingRuns(**request["acting_runs"]), job.ticket))
    subject = _load_variant(program, as_text(request["variant"]))
    trial = Trial(subject, scenario, options, home() / CASES / job.ticket)
    return await trial.play(request["timeout"])


@lru_cache(maxsize=32)
def _load_variant(program: Program, variant_json: str) -> Program:
    """Returns a worker's graph with a suite's variables and probes, and without any node that is left out.

    The variant comes as JSON text so that it can be the cache's key, and all the cases of an eval share one load.
    """
    variant = json.loads(variant_json)
    changes_the_graph = variant["probes"] or variant["variables"] or variant["without"]
    if not changes_the_graph:
        return program
    suite = Source({"variables": variant["variables"]}, base=Path(variant["folder"]))
    program = replace(program, source=with_variables(program.source, suite))
    return variant_of(program, suite, variant["probes"], variant["without"])
