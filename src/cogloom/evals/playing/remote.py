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

CONCURRENCY = 256


@lru_cache(maxsize=256)
def version_of(program: Program) -> str:
    """Returns a digest of a graph's declaration, the Python files that this names, its character and its subgraphs."""
    declared = as_text(to_json(program.source.data, str))
    names = sorted(set(re.findall(r'"([^"]+\.py):', declared)))
    files = [locate(name, program.folder) for name in names]
    code = [file.read_bytes().hex() for file in files if file.is_file()]
    subgraphs = [version_of(subgraph) for subgraph in program.subgraphs]
    return digest(declared, code, to_json(program.character, str), subgraphs)


def why_local(suite: Suite, models: Sequence[Any], is_taped: bool) -> str | None:
    """Returns what keeps a suite from the workers, if anything does."""
    spec = suite.spec
    if not (isinstance(spec.graph, str | os.PathLike) and suite.bare and suite.bare.source.file):
        return "its graph is not a file"
    if is_taped:
        return "it is recorded or replayed"
    simulates = any(scenario.simulate for scenario in suite.scenarios)
    varies_the_graph = any(variant and variant.model_fields_set - {"model"} for variant in spec.variants.values())
    if suite.fixture or simulates or varies_the_graph:
        return "it has a fixture, a simulated user or variants of its graph"
    if "" in map(override_name, models) or any(not isinstance(probe.get("use"), str) for probe in spec.probes):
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
        self, name: str, ablation: str | None, scenario: Scenario, options: Options, acting_runs: ActingRuns
    ) -> Outcome:
        """Has a worker play a case. With the same `name`, it finds the job that an earlier process left."""
        request = self._request_for(ablation, scenario, options, acting_runs)
        job = Job(f"case {name}", scenario.user or DEFAULT_USER, self._graph, "case", request, ticket=name)
        self._jobs.database.write(lambda connection, _: jobs.add(connection, job))
        try:
            await self._wait_for(job)
        except asyncio.CancelledError:
            self._jobs.change(job, is_cancelled=True)
            raise
        done = self._jobs.get(job.id)
        if done is None or done.outcome is None:
            self._jobs.remove(job)
            raise InputError(f"The case {scenario.id} was erased while it ran.")
        if "refusal" in done.outcome:
            self._jobs.remove(job)
            raise InputError(done.outcome["refusal"])
        return Outcome.from_json(done.outcome)

    def _request_for(self, ablation: str | None, scenario: Scenario, options: Options, acting_runs: ActingRuns) -> Any:
        """Returns the JSON that `play_job` reads."""
        spec = self._suite.spec
        request = {
            "variant": {
                "probes": spec.probes,
                "variables": spec.variables,
                "without": ablation,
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

    async def _wait_for(self, job: Job) -> None:
        while True:
            try:
                await self._temporal.send(self._queue, job.id, job.ticket)
                if await self._watcher.until(job.id, seconds=60):  # Sent again then, in case Temporal has lost it.
                    return
            except Unavailable:
                await asyncio.sleep(1)

    def forget(self, name: str) -> None:
        """Removes a case's job, once the case is saved."""
        self._jobs.remove(Job(f"case {name}", "", self._graph, "case", {}, ticket=name))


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
    if "acting_runs" in request:
        options = options.with_hooks(EarlierAttempts(ActingRuns(**request["acting_runs"]), job.ticket))
    subject = _load_variant(program, as_text(request["variant"]))
    trial = Trial(subject, scenario, options, home() / CASES / job.ticket)
    return await trial.play(request["timeout"])


@lru_cache(maxsize=32)
def _load_variant(program: Program, described: str) -> Program:
    variant = json.loads(described)
    if not (variant["probes"] or variant["variables"] or variant["without"]):
        return program
    suite = Source({"variables": variant["variables"]}, base=Path(variant["folder"]))
    program = replace(program, source=with_variables(program.source, suite))
    return variant_of(program, suite, variant["probes"], variant["without"])
