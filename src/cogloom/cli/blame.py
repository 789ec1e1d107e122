from functools import partial
from typing import Any

import click

from cogloom.cli.arguments import app_option, live_tool_option, tool_context_option
from cogloom.cli.output import common_options, print_json, say


@click.command("blame")
@click.argument("name", metavar="EVAL_OR_RUN")
@click.option("--case", metavar="ID", multiple=True, help="Only this scenario. Repeatable.")
@click.option("--tries", type=int, default=10, show_default=True, help="The most tries at one visit.")
@click.option(
    "--budget", metavar="CALLS", type=int, help="The most model calls. By default 30 runs' worth for each case."
)
@click.option("--with-model", metavar="MODEL", help="A stronger model, to try where sampling again rescues nothing.")
@click.option("--concurrency", type=int, help="Cases at once. By default 8, or 1 on a local model.")
@live_tool_option
@click.option("--suite", metavar="FILE", help="For a run: judge it by this suite's evaluators.")
@click.option("--expect", metavar="TEXT", help="For a run: its answer should have had this text.")
@click.option("--judge", metavar="MODEL", help="For a run: the model that judges it.")
@app_option
@tool_context_option
@common_options
def command(name: str, as_json: bool, **flags: Any) -> None:
    """Find where each failing case of an eval went wrong, or where one real run did.

    Give an id, or "last". A run with no --suite or --expect is judged by its user's feedback.
    """
    from cogloom.blaming.api import run_blame
    from cogloom.cli.progress import following_a_search
    from cogloom.evals.reports.blame_wording import name_blamed_visit
    from cogloom.util.concurrency import run_blocking

    def progress(found: dict[str, Any], done: int, total: int) -> None:
        cause = found["cause"]
        where = f"{name_blamed_visit(found)}, {cause['node']}" if cause else "no known cause"
        say(f"{done:,} of {total:,}: {found['id']}: {where}", err=True)

    with following_a_search() as hooks:
        blame = run_blocking(run_blame(name, **flags, **hooks, progress=progress, tell=partial(say, err=True)))
    if as_json:
        print_json(blame.model_dump(mode="json"))
    else:
        say(str(blame))
        if not flags["with_model"] and any(case["finished"] and not case["cause"] for case in blame.cases):
            say("If the model always makes the same mistake, --with-model and a stronger one can show where.")
