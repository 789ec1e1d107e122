"""Makes a failing case from a graph and one input, so that blame can be tried with no suite and no stored run."""

from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.evals.api import run_suite
from cogloom.evals.playing.actions import rehearsal_of
from cogloom.evals.reports.summaries import Evaluation
from cogloom.evals.request import Listeners, Request
from cogloom.evals.scoring.cases import has_failed
from cogloom.evals.suites.suite import Suite, load_suite
from cogloom.spec.source import Source
from cogloom.util.errors import InputError

RUNS = 5  # A model that is only sometimes wrong gets so many chances to be.


def make_suite(
    graph: str, given: str, expect: str | None, read_only: Sequence[str], tool_context: Mapping[str, Any] | None
) -> Suite:
    """Returns a suite with one scenario, whose answer has to contain the text `expect`."""
    if not expect or not expect.strip():
        raise InputError("Say what the answer should have in it, with --expect TEXT.")
    keys = {
        "graph": graph,
        "scenarios": [{"input": given}],
        "evaluators": [{"use": "contains", "with": {"value": expect}}],
        "read_only": list(read_only),
        "tool_context": tool_context,
    }
    return load_suite(Source(keys))


async def play_until_it_fails(
    suite: Suite, live_tools: Sequence[str], fake_results: Mapping[str, str], listeners: Listeners
) -> Evaluation:
    """Returns an eval in which the suite's one case failed. No action is made for real, but for the `live_tools`.

    Raises InputError if the case passes each time, or cannot go on without an action.
    """
    for _ in range(RUNS):
        rehearsal = rehearsal_of(suite.scenarios[0], suite.live_tools(live_tools))
        rehearsal.fake_results = fake_results
        evaluation = await run_suite(suite, Request(live_tools=live_tools, rehearsal=rehearsal), listeners)
        tool = rehearsal.blocked_tool
        if tool:
            raise InputError(
                f'The run stopped before "{tool}", since blame makes no action for real. If that tool changes nothing, '
                f'add --read-only {tool}. Otherwise say what it would answer, as in --fake-tool "{tool}=Done."'
            )
        if any(map(has_failed, evaluation.scenarios)):
            return evaluation
    raise InputError(f"The answer had the expected text in each of {RUNS} runs, so there is no failure to look into.")
