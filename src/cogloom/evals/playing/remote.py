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
from cogloom.evals.playing.player import played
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
    """Its declaration, the Python files that this names, its character and its subgraphs."""
    declared = as_text(to_json(program.source.data, str))
    files = [locate(name, program.folder) for name in sorted(set(re.findall(r'"([^"]+\.py):', declared)))]
    code = [file.read_bytes().hex() for file in files if file.is_file()]
    return digest(declared, code, to_json(program.character, str), [version_of(each) for each in program.subgraphs])


def why_local(suite: Suite, models: Sequence[Any], is_taped: bool) -> str | None:
    """What keeps a suite from the workers, if anything does."""
    contexts = [suite.spec.tool_context, *(each.tool_context for each in suite.scenarios)]
    reasons = {
        "its graph is not a file": not isinstance(suite.spec.graph, str | os.PathLike)
        or not (suite.bare and suite.bare.source.file),
        "it is recorded or replayed": is_taped,
        "it has a fixture, a simulated user or variants of its graph": suite.fixture
        or any(each.simulate for each in suite.scenarios)
        or any(each and each.model_fields_set - {"model"} for each in suite.spec.variants.values()),
        "its model or a probe is an object": "" in map(override_name, models)
        or any(not isinstance(p.get("use"), str) for p in suite.spec.probes),
        "its tool context has a secret or an object": any(without_secrets(each) != each for each in contexts),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


class Remote:
    def __init__(self, suite: Suite, database: Database, tell: Callable[[str], None]) -> None:
        assert suite.bare
        self._suite, self._graph, self._version, self._tell = suite, suite.bare.name, version_of(suite.bare), tell
        self._temporal, self._jobs, self._watcher = Temporal(), Jobs(database), Watcher(database)
        self._queue = queue_of(database.identity, self._graph)

    async def prepare(self) -> None:
        if not await self._temporal.workers_on(self._queue):
            self._tell(
                f'No worker has "{self._graph}" yet. The cases wait at {temporal_address()} for `cogloom worker`.'
            )

    async def play(
        self, name: str, ablation: str | None, scenario: Scenario, options: Options, runs: ActingRuns
    ) -> dict[str, Any]:
        """With the same name, it finds the job that an earlier process left."""
        spec = self._suite.spec
        variant = {
            "probes": spec.probes,
            "variables": spec.variables,
            "without": ablation,
            "folder": str(self._suite.source.folder),
        }
        request = {
            "variant": variant,
            "graph_digest": self._version,
            "timeout": spec.timeout,
            "eval_id": options.case.eval_id,
        }
        request |= {"model": override_name(options.model), "tool_context": options.tool_context}
        request |= {"live_tools": options.live_tools, "read_only": spec.read_only, "acting_runs": asdict(runs)}
        played_keys = {"input", "turns", "user", "tool_results"}
        request |= {"scenario": scenario.model_dump(include=played_keys, exclude_defaults=True)}
        job = Job(
            f"case {name}", scenario.user or DEFAULT_USER, self._graph, "case", to_json(request, str), ticket=name
        )
        self._jobs.database.write(lambda connection, _: jobs.add(connection, job))
        try:
            await self._until_done(job)
        except asyncio.CancelledError:
            self._jobs.change(job, is_cancelled=True)
            raise
        outcome = done.outcome if (done := self._jobs.get(job.id)) else None
        if outcome is None or "refusal" in outcome:
            self._jobs.remove(job)
            raise InputError(outcome["refusal"] if outcome else f"The case {scenario.id} was erased while it ran.")
        return outcome

    async def _until_done(self, job: Job) -> None:
        while True:
            try:
                await self._temporal.send(self._queue, job.id, job.ticket)
                if await self._watcher.until(job.id, seconds=60):  # Sent again then, in case Temporal has lost it.
                    return
            except Unavailable:
                await asyncio.sleep(1)

    def forget(self, name: str) -> None:
        """Once its case is saved."""
        self._jobs.remove(Job(f"case {name}", "", self._graph, "case", {}, ticket=name))


async def play_job(job: Job, program: Program, model: Any) -> dict[str, Any]:
    """On a worker. If another began it, this goes on from where that one stopped."""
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
    subject = _variant(program, as_text(request["variant"]))
    return await played(subject, scenario, options, home() / CASES / job.ticket, request["timeout"])


@lru_cache(maxsize=32)
def _variant(program: Program, described: str) -> Program:
    variant = json.loads(described)
    if not (variant["probes"] or variant["variables"] or variant["without"]):
        return program
    suite = Source({"variables": variant["variables"]}, base=Path(variant["folder"]))
    program = replace(program, source=with_variables(program.source, suite))
    return variant_of(program, suite, variant["probes"], variant["without"])
