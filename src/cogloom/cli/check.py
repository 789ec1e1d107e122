import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import click

from cogloom.cli.check_waiting import check_waiting, describe_unended
from cogloom.cli.output import BAD_INPUT, FAILED, common_options, print_json, print_warnings, say
from cogloom.models.factory import override
from cogloom.spec.actions import ActingTool, actions_of
from cogloom.spec.loader import is_suite_file, load_file
from cogloom.spec.program import Program
from cogloom.spec.worst_case import worst_case
from cogloom.util.errors import GraphError, InputError, Problem
from cogloom.util.values import counted

_UNLIMITED = 10**9  # An eval gives a LangGraph app limits this high, in place of none.


@click.command("check")
@click.argument("graph", type=click.Path(path_type=Path, readable=False))
@click.option("--model", help="Check as if this model replaced all of the graph's.")
@click.option("--waiting", is_flag=True, help="Also list the unended runs that this code could not resume.")
@common_options
def command(graph: Path, model: str | None, waiting: bool, as_json: bool) -> int:
    """List every problem in a graph or a suite, its actions, and the most that a run can cost."""
    replacement = override(model)
    try:
        with redirect_stdout(sys.stderr):  # The graph's own files may print as they are imported.
            program = _load_suite(graph) if is_suite_file(graph) else load_file(graph)
        print_warnings(program.warnings)
        problems = [] if replacement else _unusable_models(program)
        worst = worst_case(program, replacement)
        actions = actions_of(program, replacement)
    except GraphError as error:
        problems = error.problems
        worst = None
        actions = []
    unended = check_waiting(program) if waiting and worst else None
    if as_json:
        found: dict[str, object] = {"problems": list(map(asdict, problems)), "worst_case": worst and asdict(worst)}
        if unended:
            found |= {"unended": unended.checked, "stranded": list(map(asdict, unended.stranded))}
        print_json(found | {"actions": list(map(asdict, actions))})
    elif problems or worst is None:
        say("\n".join([*map(str, problems), counted(len(problems), "problem") + "."]))
    else:
        limits = program.spec.limits
        calls = _describe_amount(worst.model_calls, "model call", limits.model_calls)
        tokens = _describe_amount(worst.tokens, "token", limits.tokens)
        say(f"{graph}: no problems.\nWorst case for one run: {calls} and {tokens}.")
        if actions:
            say(_describe_actions(actions))
    if unended and not as_json:
        say(describe_unended(unended))
    if problems:
        return BAD_INPUT
    return FAILED if unended and unended.stranded else 0


def _load_suite(path: Path) -> Program:
    """Returns a suite's graph. Raises GraphError for whatever `cogloom eval` would refuse in the suite's file."""
    from cogloom.evals.suites.suite import read_suite

    try:
        subject = read_suite(path, {}).subject
    except GraphError:
        raise
    except InputError as error:
        raise GraphError([Problem(error.code, str(error), str(path))]) from error
    if isinstance(subject, Program):
        return load_file(path)  # As `run` loads it, which is what waiting runs are compared with.
    return subject.program


def _describe_amount(amount: int, noun: str, limit: int) -> str:
    if amount >= _UNLIMITED:
        return f"any number of {noun}s"
    if amount == limit:
        return f"{counted(amount, noun)} (the limit)"
    return counted(amount, noun)


def _describe_actions(actions: list[ActingTool]) -> str:
    lines = [f"Actions: {', '.join(map(_describe_action, actions))}."]
    if unjudged := [each.tool for each in actions if not (each.approval or each.judged)]:
        lines.append(
            f"Nothing judges {', '.join(unjudged)} before a call. That takes `execute`, and then an `evaluate` with a "
            "capable model. Mark a harmless tool `read_only: true`."
        )
    return "\n".join(lines)


def _describe_action(action: ActingTool) -> str:
    guards = [word for word, holds in (("judged", action.judged), ("with approval", action.approval)) if holds]
    return f"{action.tool} ({', '.join(guards)})" if guards else action.tool


def _unusable_models(program: Program) -> list[Problem]:
    own = [model for model in program.models.values() if isinstance(model, Problem)]
    return list(dict.fromkeys(own + [problem for child in program.subgraphs for problem in _unusable_models(child)]))
