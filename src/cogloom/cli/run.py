from __future__ import annotations

import json
import signal
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.output import common_options, is_debugging, plain, print_json, say
from cogloom.core.errors import InputError

if TYPE_CHECKING:
    from cogloom.core.events import Event
    from cogloom.graphs.program import Program


@click.command("run")
@click.argument("graph", type=click.Path(path_type=Path, readable=False))
@click.argument("text", metavar="[INPUT]", default="")
@click.option("--set", "settings", multiple=True, metavar="KEY=JSON", help="Set a state key. Repeatable.")
@click.option("--tool-context", metavar="JSON", help="An object that tools can read and models cannot.")
@click.option("--model", help="Use this model for every role, such as openai:gpt-5-mini.")
@click.option("--user", default="default", help="Who owns the run.")
@click.option("--thread", help="Continue this conversation.")
@click.option("--run-id", help="The run's id. By default a random one.")
@click.option("--unattended", is_flag=True, help="Never wait for a person: give the best answer, marked as uncertain.")
@common_options
def command(
    graph: Path,
    text: str,
    settings: tuple[str, ...],
    tool_context: str | None,
    as_json: bool,
    unattended: bool,
    **options: Any,
) -> int:
    """Run a graph. An INPUT of - is read from standard input."""
    from cogloom.graphs.loading import load_program
    from cogloom.graphs.yamlfile import read_source

    with redirect_stdout(sys.stderr):
        program = load_program(read_source(graph))
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").strip()
    given = {"input": text, **dict(assignment(setting, program) for setting in settings)}
    context = None if tool_context is None else from_json(tool_context, "--tool-context", '\'{"tenant": "acme"}\'')
    return _run(program, given, as_json, tool_context=context, **options)


def _run(program: Program, given: dict[str, Any], as_json: bool, **arguments: Any) -> int:
    from cogloom.cli.progress import Narrator, announce_embedded
    from cogloom.cli.results import exit_code, print_result, summary
    from cogloom.core.concurrency import blocking
    from cogloom.core.events import RunFinished, TextArrived, VisitFinished
    from cogloom.core.run import Run
    from cogloom.graphs.roles import Roles
    from cogloom.graphs.running import Options, begin, carry_on
    from cogloom.models.opening import override

    narrator, screen = Narrator(err=True, is_live=True), sys.stdout
    streamed: list[str] = []
    last_streamed = ""

    def show(event: Event) -> None:
        nonlocal last_streamed
        if streamed and (isinstance(event, VisitFinished | RunFinished) or getattr(event, "restart", False)):
            last_streamed = "".join(streamed).strip()
            streamed.clear()
            print(file=screen, flush=True)
        narrator(event)
        if isinstance(event, TextArrived):
            streamed.append(event.text)
            print(plain(event.text), end="", file=screen, flush=True)

    announce_embedded(Roles(override(arguments["model"])).within(program).in_use(program))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = Options(**arguments, listener=show, streams=screen.isatty() and not as_json)
    with redirect_stdout(sys.stderr):  # What a tool prints is not the result.
        frame = blocking(begin(program, given, options))
        try:
            blocking(carry_on(frame))
        except KeyboardInterrupt:
            if not frame.session.is_over:
                raise
        finally:
            narrator.stop()
    run = Run.of(frame.session.events)
    if frame.session.error and run.status == "failed" and is_debugging():
        say(frame.session.secrets.scrub("".join(traceback.format_exception(frame.session.error))), err=True)
    if as_json:
        print_json(run.model_dump(mode="json"))
    else:
        print_result(run, is_answer_shown=last_streamed == run.answer)
    say(summary(run), err=True)
    return exit_code(run)


def assignment(setting: str, program: Program) -> tuple[str, Any]:
    name, equals, value = setting.partition("=")
    name = name.strip()
    if not equals or not name:
        raise InputError(f'--set takes KEY=JSON, as in --set count=3, not "{setting}".')
    if name in program.keys and program.keys[name].schema.json.get("type") == "string" and not value.startswith('"'):
        return name, value  # The shell has eaten the quotes, and the key can hold nothing but text.
    return name, from_json(value, f"--set {name}", f'--set \'{name}="text"\' or --set \'{name}=["a", "b"]\'')


def from_json(text: str, flag: str, example: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"The value of {flag} is not JSON ({error}). Quote it for the shell, as in {example}."
        ) from None
