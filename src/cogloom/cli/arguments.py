"""Flags that several commands share, and the reading of their values."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.output import F
from cogloom.models.spec import EXAMPLE
from cogloom.util.errors import InputError
from cogloom.util.pairs import parse_pairs

if TYPE_CHECKING:
    from cogloom.spec.program import Program


def running_options(command: F) -> F:
    for option in (
        click.option("--unattended", is_flag=True, help="Ask nobody: give up on questions. Approvals still wait."),
        click.option("--model", help=f"Use this model for every role, such as {EXAMPLE}."),
    ):
        command = option(command)
    return tool_context_option(command)


def tool_context_option(command: F) -> F:
    def parse(ctx: object, parameter: object, text: str | None) -> Any:
        return None if text is None else parse_json(text, "--tool-context", '\'{"tenant": "acme"}\'')

    words = "What tools can read and models cannot."
    return click.option("--tool-context", metavar="JSON", callback=parse, help=words)(command)


def tag_option(words: str) -> Callable[[F], F]:
    """Returns the option `--tag`, whose values a command receives as one dict, in its parameter `tags`."""

    def parse(ctx: object, parameter: object, given: tuple[str, ...]) -> dict[str, str]:
        from cogloom.core.tags import check_tags

        tags = parse_pairs(given, "--tag", "KEY=VALUE, as in plan=pro")
        check_tags(tags)
        return tags

    return click.option("--tag", "tags", metavar="KEY=VALUE", multiple=True, callback=parse, help=words)


def live_tool_option(command: F) -> F:
    words = "Let this tool act for real. Repeatable."
    return click.option("--live-tool", "live_tools", metavar="NAME", multiple=True, help=words)(command)


def app_option(command: F) -> F:
    words = "The graph or app that made the runs, if they do not say where it is."
    return click.option("--app", metavar="FILE.py:NAME", help=words)(command)


def serving_options(command: F) -> F:
    for option in (
        click.option(
            "--drain",
            type=click.FloatRange(0, 3600),
            default=30,
            show_default=True,
            help="Seconds that runs get to end, once it is told to stop.",
        ),
        click.option("--model", help=f"Use this model for every role, such as {EXAMPLE}."),
        click.argument(
            "graphs", metavar="GRAPH...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
        ),
    ):
        command = option(command)
    return command


def state_values(settings: Iterable[str], program: Program) -> dict[str, Any]:
    def parse_value(name: str, text: str) -> Any:
        if name in program.keys and program.keys[name].schema.json.get("type") == "string" and text[:1] != '"':
            return text  # The shell has eaten the quotes, and the key can hold nothing but text.
        return parse_json(text, f"--set {name}", f'--set \'{name}="text"\' or --set \'{name}=["a", "b"]\'')

    return {
        name: parse_value(name, text)
        for name, text in parse_pairs(settings, "--set", "KEY=JSON, as in count=3").items()
    }


def parse_json(text: str, flag: str, example: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The value of {flag} is not JSON ({error}). Quote it for the shell, as in {example}."
        ) from None
