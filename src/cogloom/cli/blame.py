from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.arguments import app_option, live_tool_option, tool_context_option
from cogloom.cli.output import common_options, print_json, say
from cogloom.util.errors import InputError
from cogloom.util.values import as_text, shorten

if TYPE_CHECKING:
    from cogloom.evals.reports.summaries import Evaluation


@click.command("blame")
@click.argument("name", metavar="EVAL|RUN|GRAPH")
@click.argument("given", metavar="[INPUT]", required=False)
@click.option("--case", metavar="ID", multiple=True, help="Only this scenario. Repeatable.")
@click.option("--tries", type=int, default=10, show_default=True, help="The most tries at one visit.")
@click.option(
    "--budget", metavar="CALLS", type=int, help="The most model calls. By default 30 runs' worth for each case."
)
@click.option("--with-model", metavar="MODEL", help="A stronger model, to try where sampling again rescues nothing.")
@click.option("--concurrency", type=int, help="Cases at once. By default 8, or 1 on a local model.")
@live_tool_option
@click.option("--suite", metavar="FILE", help="For a run: judge it by this suite's evaluators.")
@click.option("--expect", metavar="TEXT", help="For a run or an input: its answer should have had this text.")
@click.option("--read-only", metavar="TOOL", multiple=True, help="For an input: a tool that changes nothing.")
@click.option(
    "--fake-tool", metavar="TOOL=TEXT", multiple=True, help="For an input: what a tool says, without running."
)
@click.option("--judge-model", "judge", metavar="MODEL", help="For a run: the model that judges it.")
@app_option
@tool_context_option
@common_options
def command(
    name: str, given: str | None, read_only: tuple[str, ...], fake_tool: tuple[str, ...], as_json: bool, **flags: Any
) -> None:
    """Find where each failing case of an eval went wrong, or where one run did.

    Give an id, or "last" for the last eval or a failing run since. A run with no --suite or --expect is judged by its
    user's feedback.

    Or give a graph or a LangGraph app, as FILE.py:NAME, with an INPUT and --expect. It is run up to five times, until
    its answer lacks that text.
    """
    from cogloom.blaming.api import run_blame
    from cogloom.cli.progress import following_a_search
    from cogloom.evals.reports.blame_wording import name_blamed_visit
    from cogloom.util.concurrency import run_blocking

    def progress(found: dict[str, Any], done: int, total: int) -> None:
        cause = found["cause"]
        where = f"{name_blamed_visit(found)}, {cause['node']}" if cause else "no known cause"
        say(f"{done:,} of {total:,}: {found['id']}: {where}", err=True)

    if given is None:
        _refuse_if_input_is_missing(name, read_only, fake_tool)
    with following_a_search() as hooks:
        if given is not None:
            flags["fake_results"] = _parse_fake_results(fake_tool)
            failure = _play_input(name, given, read_only, flags, hooks["announce"])
            name = failure.eval_id
            flags |= {"expect": None, "tool_context": None}
        blame = run_blocking(run_blame(name, **flags, **hooks, progress=progress, tell=partial(say, err=True)))
    if as_json:
        print_json(blame.model_dump(mode="json"))
    else:
        say(str(blame))
        if not flags["with_model"] and any(case["finished"] and not case["cause"] for case in blame.cases):
            say("If the model always makes the same mistake, --with-model and a stronger one can show where.")


def _refuse_if_input_is_missing(name: str, read_only: tuple[str, ...], fake_tools: tuple[str, ...]) -> None:
    if ".py:" in name or name.endswith((".yaml", ".yml")):
        raise InputError(
            f'Give an input to try, as in `cogloom blame {name} "Where is A7?" --expect TEXT`. '
            "If that file is a suite, run `cogloom eval` on it, and then `cogloom blame last`."
        )
    if read_only:
        raise InputError("--read-only goes with a graph and an input. A suite and `wrap` have their own `read_only`.")
    if fake_tools:
        raise InputError("--fake-tool goes with a graph and an input. In a suite, use the probe `fake_tool`.")


def _parse_fake_results(fake_tools: tuple[str, ...]) -> dict[str, str]:
    results = {}
    for fake_tool in fake_tools:
        tool, equals, text = fake_tool.partition("=")
        if not tool or not equals:
            raise InputError('--fake-tool takes a tool and what it says, as in --fake-tool "refund=Done."')
        results[tool] = text
    return results


def _play_input(graph: str, given: str, read_only: tuple[str, ...], flags: dict[str, Any], announce: Any) -> Evaluation:
    """Returns an eval in which a graph failed on an input. Blame can find its suite for as long as it is kept."""
    from cogloom.blaming.one_input import make_suite, play_until_it_fails
    from cogloom.evals.request import Listeners
    from cogloom.util.concurrency import run_blocking

    for key, flag in {"suite": "suite", "judge": "judge-model", "app": "app", "case": "case"}.items():
        if flags[key]:
            raise InputError(f"--{flag} does not go with an input, which is judged by --expect.")
    suite = make_suite(graph, given, flags["expect"], read_only, flags["tool_context"])
    say(f"Running {graph} until its answer is wrong.", err=True)
    failure = run_blocking(
        play_until_it_fails(suite, flags["live_tools"], flags["fake_results"], Listeners(announce=announce))
    )
    case = failure.scenarios[0]
    say(f"It failed: {shorten(case.error or as_text(case.output), 200)}", err=True)
    return failure
