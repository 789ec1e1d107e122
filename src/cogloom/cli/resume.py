import re
from functools import partial
from typing import Any

import click

from cogloom.cli.arguments import parse_json, running_options
from cogloom.cli.output import common_options
from cogloom.util.errors import InputError
from cogloom.util.pairs import parse_pairs

_ADDRESSED = re.compile(r"[0-9a-f]{8}=")


@click.command("resume")
@click.argument("name", metavar="RUN")
@click.option(
    "--answer",
    multiple=True,
    metavar="[ID=]TEXT",
    help="Answer a question, send back a review, or say what came of a call.",
)
@click.option("--give-up", is_flag=True, help="Go on to the best answer, marked as uncertain.")
@click.option("--approve", multiple=True, metavar="ID", help="Let a call run, or approve a review.")
@click.option("--reject", multiple=True, metavar="ID[=WHY]", help="Refuse a call or a review.")
@click.option(
    "--edit", multiple=True, metavar="ID=JSON", help="Approve with some arguments changed, or with a new value."
)
@click.option("--limit", multiple=True, metavar="KEY=N", help="Give the run a new limit.")
@click.option("--user", help="Decide as this end user. Without it, you decide as the operator.")
@running_options
@common_options
def command(
    name: str,
    answer: tuple[str, ...],
    give_up: bool,
    approve: tuple[str, ...],
    reject: tuple[str, ...],
    edit: tuple[str, ...],
    limit: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> int:
    """Go on with a run that waits, stopped at a limit, failed or was killed."""
    from cogloom.cli.live_run import watch
    from cogloom.core.approvals import ResumeInput
    from cogloom.engine.options import Options
    from cogloom.engine.resume import resume

    edits = parse_pairs(edit, "--edit", "ID=JSON")
    rejections = [text if "=" in text else f"{text}=" for text in reject]
    resume_input = ResumeInput(
        answer=_parse_answers(answer),
        give_up=give_up,
        approve=approve,
        reject=parse_pairs(rejections, "--reject", "ID or ID=WHY"),
        edit={key: parse_json(text, "--edit", f"--edit '{key}={{\"name\": 1}}'") for key, text in edits.items()},
    )
    limits = parse_pairs(limit, "--limit", "KEY=N, as in visits=100")
    opening = partial(resume, name, None, resume_input, limits)
    return watch(opening, Options(**options), as_json, deciding_as=options["user"])


def _parse_answers(given: tuple[str, ...]) -> str | dict[str, str]:
    if all(_ADDRESSED.match(text) for text in given):
        return parse_pairs(given, "--answer", "ID=TEXT")
    if len(given) > 1:
        raise InputError("With several answers, say what each is for: --answer ID=TEXT.")
    return given[0]
