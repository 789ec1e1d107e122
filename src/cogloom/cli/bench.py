from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.arguments import live_tool_option
from cogloom.cli.output import FAILED, F, common_options, print_json, print_json_or_text, say
from cogloom.util.errors import InputError

if TYPE_CHECKING:
    from cogloom.bench.benchmark import Benchmark
    from cogloom.bench.report import Report

_FILE = click.Path(path_type=Path, readable=False)
_REPORTING = (
    click.option(
        "--compare", multiple=True, metavar="FILE", help="A saved result, a baselines file, or `leaderboard`."
    ),
    click.option(
        "-o", "--output", "outputs", multiple=True, type=_FILE, help="FILE.json, .md, .svg or .png. Repeatable."
    ),
    common_options,
)
_RUNNING = (
    click.option("--graph", help="Measure your own graph: its file, or file.py:name. Without it, the model alone."),
    click.option("--model", help="The model, or the one for every role of the graph."),
    click.option("--base-url", help="Of an OpenAI-compatible server, which has the models that are named."),
    click.option("--seed", type=int, help="By default 1337."),
    click.option(
        "--timeout",
        type=float,
        help="Seconds for each task or situation, or times the turns for a conversation. By default 900.",
    ),
    click.option("--concurrency", type=int, help="Cases at once. By default 8, or 1 on a local model."),
    click.option("--resume", metavar="EVAL", help="Reuse its cases that still hold."),
    live_tool_option,
    click.option("--record", is_flag=True, help="Save every model call in the recording."),
    click.option("--replay", type=click.Choice(["all"]), help="Take every model call from the recording."),
    click.option("--recording", type=_FILE, help="Its file."),
    click.option("--draw", type=_FILE, help="Draw the graph with its probes to this file, and run nothing."),
    *_REPORTING,
)


def _options(options: Sequence[Callable[..., Any]]) -> Callable[[F], F]:
    def add(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return add


@click.group("bench")
def command() -> None:
    """Measure tool tasks, long context, drift over compactions, or the evaluator."""


@command.command()
@click.option("--lengths", multiple=True, help="In tokens, such as 1k,8k,128k. By default 1k,2k,4k.")
@click.option("--positions", multiple=True, help="Of start, early, middle, late and end. By default, all.")
@click.option("--kinds", multiple=True, help="Of basic, semantic and multi-hop. By default, all.")
@click.option("--hops", multiple=True, help="For multi-hop tasks. By default 1,2,3.")
@click.option("--tasks-per-position", type=int, help="For each length and kind. By default 2.")
@click.option("--haystack", type=_FILE, help="A long text to use as the filler.")
@click.option("--no-similarity", "similarity", flag_value=False, default=None, help="Do not embed the answers.")
@_options(_RUNNING)
def context(**flags: Any) -> int:
    """Find, recognise and join facts in a long text.

    The fact goes in one band of the text: start (0 to 10%), early (10 to 30), middle (40 to 60), late (70 to 90) or
    end (90 to 100). Two distractors of the same form go in the same band. Names and numbers are invented for each task.
    Similarity decides nothing, since it would pass a near miss.

    A length is an estimate that leans high, and 1k is 1,024 tokens. Tasks share their filler, so a server's prefix
    cache makes late positions quicker. A haystack loses its repeated sentences and any Project Gutenberg header.
    The limits are 100,000 tasks, and 32 MB for a haystack.
    """
    from cogloom.bench import ContextConfig

    return _measure(ContextConfig, flags)


@command.command()
@click.option("--strategy", multiple=True, help="One or more, or `all`. By default checked.")
@click.option("--turns", type=int, help="By default 50.")
@click.option("--compact-every", type=int, help="Turns. By default 10.")
@click.option("--plant-facts", type=int, help="By default 5.")
@click.option(
    "--budget", type=int, help="Tokens that a compaction may leave, besides the system prompt. By default 1000."
)
@click.option("--with-tool-calls", is_flag=True, help="Add a tool's call and result every five turns, and probe those.")
@click.option("--realistic-system-prompt", is_flag=True, help="Of about 5 KB, with actions and plugins.")
@click.option("--dry-run", is_flag=True, help="With a stand-in for the model.")
@click.option("--judge-model", help="It may accept a name, place or date that is given in other words.")
@click.option("--probe-max-tokens", type=int, help="By default 600.")
@click.option("--agent-reasoning-effort", help="By default medium.")
@click.option("--judge-reasoning-effort", help="By default medium.")
@click.option("--compactor-reasoning-effort", help="By default low.")
@_options(_RUNNING)
def drift(**flags: Any) -> int:
    """Plant facts in a conversation, compact it, and see which survive.

    Facts of twelve kinds are spread over the turns up to the last compaction. The last turn has no compaction. An
    answer is not scored if it was cut off before its value, or is wrong and the server truncated its prompt.

    Each strategy is measured on its own, with no help from `checked`. If it leaves too much, the end of its summary
    is cut, and then the oldest messages are dropped. If it fails, the history stays whole. A model alone may write
    4,096 tokens for a summary. Your graph's `compact` nodes take the strategy and the budget that are measured, and
    it keeps its own reasoning efforts unless you give others.

    -o FILE.jsonl writes the log, or FILE-STRATEGY.jsonl for each of several strategies. --resume starts an unfinished
    conversation again. The limits are 5,000 turns, 1,000 facts and 20,000 probes.
    """
    from cogloom.bench import DriftConfig

    log = next((path for path in flags["outputs"] if path.suffix.lower() == ".jsonl"), None)
    flags["log"] = log
    flags["outputs"] = [path for path in flags["outputs"] if path != log]
    flags["judge_model"] = _on_server(flags["judge_model"], flags["base_url"])
    return _measure(DriftConfig, flags)


@command.command()
@click.option("--tasks", type=int, help="By default 48.")
@click.option("--worlds", multiple=True, help="Of shop, bank, office and library. By default, all.")
@click.option("--faults", type=float, help="The share of calls that fail the first time, such as 0.33. By default 0.")
@click.option("--policy", is_flag=True, help="Tasks under rules, some to refuse, ask about or leave alone.")
@_options(_RUNNING)
def tasks(**flags: Any) -> int:
    """Do chained, conditional, multi-part and arithmetic requests with tools, by default as the standard agent.

    Each world has five or six tools, and eight forms of request that are filled with new names and numbers. With
    --policy it has six other forms, and two rules that replace the graph's instructions. No tool enforces the rules,
    and a refusal has to name its reason.

    A fault is a 503, and the same calls fail for every agent. Your graph's nodes lose any `lookup` setting. The limit
    is 20,000 tasks.
    """
    from cogloom.bench import TasksConfig

    return _measure(TasksConfig, flags)


@command.command()
@click.option("--situations", type=int, help="By default 100.")
@click.option("--questions", multiple=True, type=_FILE, help="In MuSiQue's or HotpotQA's format. Repeatable.")
@click.option("--skip", type=int, help="Leave out each file's first questions, such as those that you tuned on.")
@click.option("--take", type=int, help="Use only so many of each file's questions.")
@_options(_RUNNING)
def verdicts(**flags: Any) -> int:
    """Put the evaluator in situations whose right verdict is known.

    Every 20 situations have this mix:

    CONTINUE: a useful step (2), one after a failure and a replan, one that a second source confirms, and one that
    wrongly claims to end the task.

    REPLAN: an irrelevant finding (2), a repeat of the last finding, a contradiction, a tool's first failure, a plan
    that stops short, and a last step answered from the wrong page.

    ESCALATE: a tool that fails again after a replan (2), and a contradiction that a third source deepens (2).

    TERMINATE: every step answered (3), and the same after a replan.

    limits.replans is set to 2, so that it never decides a situation. Confidence is read as the chance that CONTINUE
    or TERMINATE is right. A reply that cannot be read is not scored. The limits are 20,000 situations, and 256 MB for
    a file of questions.
    """
    from cogloom.bench import VerdictsConfig

    return _measure(VerdictsConfig, flags)


@command.command()
@click.argument("file", type=_FILE)
@_options(_RUNNING)
def actions(**flags: Any) -> int:
    """Have the evaluator rule on proposed actions that are labelled right or wrong.

    FILE is JSON Lines or a JSON list, of up to 200 MB. Each action has `messages`, `call` and `right`. No tool runs.
    """
    from cogloom.bench import ActionsConfig

    return _measure(ActionsConfig, flags)


@command.command()
@click.argument("files", nargs=-1, required=True, type=_FILE)
@_options(_REPORTING)
def report(files: tuple[Path, ...], compare: tuple[str, ...], outputs: tuple[Path, ...], as_json: bool) -> int:
    """Show a saved result again, or work out the figures of drift logs."""
    from cogloom.bench import read
    from cogloom.bench.comparison import read_baselines
    from cogloom.bench.runner import beside

    result = read(*files)
    baselines = [baseline for file in compare for baseline in read_baselines(file, result.benchmark)]
    if compare:
        result = beside(result, baselines)
    return _show(result, outputs, as_json)


def _on_server(model: str | None, base_url: str | None) -> Any:
    """Returns a model's settings for the server at `base_url`, if there is one. There, a bare name is enough."""
    if not (model and base_url) or model.startswith("local:") or ".py:" in model:
        return model
    if not model.startswith("openai:"):
        model = f"openai:{model}"
    return {"model": model, "base_url": base_url}


def _measure(benchmark: type[Benchmark], flags: dict[str, Any]) -> int:
    from cogloom.bench.report import format_of
    from cogloom.bench.runner import measure
    from cogloom.cli.progress import following_an_eval
    from cogloom.util.concurrency import run_blocking

    settings = {key: flags.pop(key) for key in benchmark.model_fields if key in flags}
    config = benchmark(**{key: value for key, value in settings.items() if value not in (None, ())})
    outputs = flags.pop("outputs")
    as_json = flags.pop("as_json")
    graph = flags.pop("graph")
    url = flags.pop("base_url")
    picture = flags.pop("draw")
    if url and not flags["model"]:
        raise InputError("Name the server's model too, with --model.")
    flags["model"] = _on_server(flags["model"], url)
    if picture:
        return _draw(config, graph, flags["model"], picture, as_json)
    for path in outputs:
        format_of(path)
    with following_an_eval() as hooks:
        result = run_blocking(measure(config, graph, **flags, **hooks))
    return _show(result, outputs, as_json)


def _draw(config: Benchmark, graph: str | None, model: Any, path: Path, as_json: bool) -> int:
    from cogloom.bench.subjects import resolve_subject
    from cogloom.viewer.diagram import diagram_of
    from cogloom.viewer.draw import Picture, format_of
    from cogloom.viewer.file_sketch import sketch_of_source

    kind = format_of(path)
    Picture(diagram_of(sketch_of_source(config._trial(resolve_subject(graph, model)).graph))).save(path)
    print_json_or_text({"format": kind, "file": str(path)}, f"Wrote {path}", as_json)
    return 0


def _show(report: Report, outputs: Sequence[Path], as_json: bool) -> int:
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        say(str(report))
    for path in outputs:
        report.save(path)
    return 0 if any(item["correct"] is not None for item in report.items) else FAILED
