from functools import partial
from pathlib import Path
from typing import Any

import click

from cogloom.cli.arguments import live_tool_option
from cogloom.cli.output import FAILED, common_options, say
from cogloom.cli.run_filters import run_filter_options
from cogloom.util.errors import InputError


@click.command("eval")
@click.argument("file", metavar="SUITE", type=click.Path(path_type=Path, readable=False))
@click.option("--model", multiple=True, help="For every role of the graph, but not the judge. Several are compared.")
@click.option("--judge-model", help="In place of the suite's judge.")
@click.option("--concurrency", type=int, help="Cases at once. By default 8, or 1 on a local model.")
@click.option("--repeats", type=int, help="In place of the suite's.")
@click.option("--resume", metavar="EVAL", help="Go on from it, with its models, baseline and ablations.")
@click.option("--baseline", metavar="EVAL-or-FILE", help="Compare with it, scenario by scenario.")
@click.option("--without", metavar="NODE[=ROUTE]", multiple=True, help="Also run without it, and compare. Repeatable.")
@click.option("--runs", is_flag=True, help="Score the stored runs of the suite's graph, and run nothing.")
@click.option("--follow", is_flag=True, help="With --runs: go on to score each run as it ends, until Ctrl-C.")
@click.option("--sample", metavar="SHARE", type=float, help="With --runs: only this share of them, as in 0.1.")
@click.option(
    "--budget", metavar="CALLS", type=int, help="With --follow: the most model calls in an hour. By default 500."
)
@run_filter_options
@click.option("--labels", metavar="FILE", help="Your own labels, to check the evaluators against.")
@click.option("--record", is_flag=True, help="Save every model and tool call, beside the suite.")
@click.option("--replay", type=click.Choice(["all", "tools"]), help="Take those calls from the recording.")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(path_type=Path),
    help="FILE.json, .md, .csv or .xml (JUnit). Repeatable.",
)
@live_tool_option
@common_options
def command(
    file: Path,
    judge_model: str | None,
    repeats: int | None,
    outputs: tuple[Path, ...],
    follow: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Run a suite's scenarios on its graph, and score them."""
    from cogloom.cli.progress import following_an_eval
    from cogloom.evals.api import run_suite
    from cogloom.evals.reports import formats as reports
    from cogloom.evals.reports import wording
    from cogloom.evals.request import Listeners, Request
    from cogloom.evals.suites.suite import read_suite
    from cogloom.util.concurrency import run_blocking

    flags["model"] = flags["model"] or None
    request = Request(**flags)
    for path in outputs:
        reports.writer_for(path)  # So that an unknown format is refused before any case is paid for.
    if judge_model and ".py:" in judge_model:
        judge_model = str(Path(judge_model).absolute())
    if follow:
        from cogloom.cli.eval_follow import follow_until_stopped

        if outputs:
            raise InputError("--follow makes no report, so it takes no -o. See `cogloom runs stats`.")
        return follow_until_stopped(file, judge_model, request, as_json)
    with following_an_eval() as hooks:
        suite = read_suite(file, {"judge": judge_model, "repeats": repeats}, is_for_runs=request.runs)
        listeners = Listeners(**hooks, tell=partial(say, err=True))
        evaluation = run_blocking(run_suite(suite, request, listeners))

    if as_json:
        print(reports.as_json(evaluation), end="", flush=True)
        say(wording.lead(evaluation), err=True)
        for warning in evaluation.warnings:
            say(f"warning: {warning}", err=True)
    else:
        say(reports.as_text(evaluation))
    for path in outputs:
        reports.write_report(evaluation, path)
    return FAILED if evaluation.passed is False else 0
