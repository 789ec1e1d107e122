from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.output import (
    F,
    common_options,
    open_output,
    output_option,
    print_json,
    print_json_or_text,
    print_table,
    say,
)
from cogloom.util.errors import InputError
from cogloom.util.values import as_text, counted, shorten

if TYPE_CHECKING:
    from cogloom.core.items import Assessment, Item, Relationship
    from cogloom.memory.memory import Memory

_KINDS = ["fact", "message", "lesson", "feedback", "entity"]
_TYPES = click.Choice(["fact", "opinion", "status"], case_sensitive=False)
_embedder_option = click.option(
    "--embedder", help="local:REPO or openai:NAME. By default COGLOOM_EMBEDDER, or a small one."
)


@click.group("memory")
def command() -> None:
    """Inspect and change what agents remember."""


def _scope_options(function: F) -> F:
    for option in (
        click.option("--agent", help="One agent's, with what is common to all."),
        click.option("--world", help="What a world's users share, in place of a user's private memory."),
        click.option("--user", help='Whose memory. By default "default", as in `run` and `chat`.'),
    ):
        function = option(function)
    return common_options(function)


def _filter_options(function: F) -> F:
    for option in (
        click.option("--until", metavar="TIME", help="An ISO time, such as 2026-03-01T18:00."),
        click.option("--since", metavar="TIME"),
        click.option("--speaker"),
        click.option("--thread"),
        click.option("--type", type=_TYPES),
    ):
        function = option(function)
    return function


def _open_memory(embedder: str | None = None, *, may_be_new: bool = False) -> Memory:
    """Opens memory until the command ends. Looking into a data folder that is not there leaves none behind."""
    from cogloom.memory.memory import Memory
    from cogloom.stores.connect import has_database, home, scratch_folder

    context = click.get_current_context()
    folder = None
    if not may_be_new and not has_database():
        say(f"Nothing is stored in {home()}. COGLOOM_HOME names the folder.", err=True)
        folder = context.with_resource(scratch_folder())
    return context.with_resource(Memory.open(folder, embedder=embedder))


@command.command("add")
@click.argument("texts", metavar="TEXT...", nargs=-1, required=True)
@click.option("--kind", type=click.Choice(_KINDS, case_sensitive=False))
@click.option("--type", type=_TYPES)
@click.option("--id", help="By default a random one.")
@click.option("--supersedes", metavar="ID", multiple=True, help="The item that this corrects.")
@click.option("--speaker")
@click.option("--thread")
@click.option("--time", help="An ISO time. By default, now.")
@_embedder_option
@_scope_options
def add(texts: tuple[str, ...], embedder: str | None, as_json: bool, **keys: Any) -> None:
    """Store a fact for each TEXT, and print its id. Quote a text that has spaces."""
    whose = {key: keys.pop(key) for key in ("user", "world", "agent")}
    if len(texts) > 2 and not any(" " in text.strip() for text in texts):
        raise InputError(f'Each word would be a fact of its own. Put quotes around them: "{" ".join(texts)}".')
    ids = _open_memory(embedder, may_be_new=True).add([{"text": text, **keys} for text in texts], **whose)
    print_json_or_text({"ids": ids}, "\n".join(ids), as_json)


@command.command("import")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@_embedder_option
@_scope_options
def import_file(file: Path, embedder: str | None, as_json: bool, **whose: Any) -> None:
    """Store all that a file holds, or nothing: JSON, JSONL, CSV, an export, or text with a fact on each line."""
    from cogloom.memory.files import read_contents

    contents = read_contents(file)
    ids = _open_memory(embedder, may_be_new=True)._restore(contents, whose)
    if as_json:
        print_json({"ids": ids})
    else:
        say(f"Stored {counted(len(set(ids)), 'item')} from {counted(len(ids), 'row')}.")


@command.command("search")
@click.argument("query")
@click.option("-k", default=10, show_default=True, help="How many at most.")
@click.option("--threshold", default=0.0, help="The least score, from 0 to 1.")
@click.option("--kind", type=click.Choice(_KINDS, case_sensitive=False), multiple=True)
@_filter_options
@_embedder_option
@_scope_options
def search(query: str, kind: tuple[str, ...], embedder: str | None, as_json: bool, **wanted: Any) -> None:
    """Find items by meaning and by words."""
    hits = _open_memory(embedder).search(query, kind=kind or None, **wanted)
    _show_items("hits", hits, as_json, ("SCORE", [f"{hit.score:.2f}" for hit in hits]))


@command.command("list")
@click.option("--kind", type=click.Choice([*_KINDS, "relationship", "assessment"], case_sensitive=False))
@click.option("--superseded", is_flag=True, help="Also what has been corrected.")
@_filter_options
@_scope_options
def list_items(kind: str | None, as_json: bool, **wanted: Any) -> None:
    """List facts, lessons and feedback, oldest first. --kind picks anything else."""
    memory = _open_memory()
    whose = {key: wanted[key] for key in ("user", "world", "agent")}
    if kind == "relationship":
        _refuse_other_filters(kind, wanted, allowed=[*whose])
        _show_relationships(memory.relationships(**whose), as_json)
    elif kind == "assessment":
        _refuse_other_filters(kind, wanted, allowed=[*whose, "thread"])
        _show_assessments(memory.assessments(thread=wanted["thread"], **whose), as_json)
    else:
        items = memory.list(kind=kind or ["fact", "lesson", "feedback"], **wanted)
        if wanted["superseded"]:
            _show_items("items", items, as_json, _state_column(items))
        else:
            _show_items("items", items, as_json)


def _refuse_other_filters(kind: str, filters: dict[str, Any], allowed: Sequence[str]) -> None:
    for name, value in filters.items():
        if value and name not in allowed:
            raise InputError(f"--{name} does not apply to --kind {kind}. Leave it out.")


def _show_relationships(relationships: Sequence[Relationship], as_json: bool) -> None:
    rows = [("FROM", "TO", "TIMES", "TAGS")]
    for link in relationships:
        rows.append((link.source, link.target, str(link.interactions), ", ".join(link.tags)))
    _print("relationships", relationships, as_json, rows)


def _show_assessments(assessments: Sequence[Assessment], as_json: bool) -> None:
    rows = [("TIME (UTC)", "THREAD", "ASSESSOR", "RESULT")]
    for assessment in assessments:
        result = f"failed: {assessment.error}" if assessment.error else as_text(assessment.result)
        rows.append((f"{assessment.time:%Y-%m-%d %H:%M}", assessment.thread or "", assessment.name, result))
    _print("assessments", assessments, as_json, rows)


@command.command("history")
@click.argument("id", metavar="[ID]", required=False)
@_scope_options
def history(id: str | None, as_json: bool, **whose: Any) -> None:
    """Show each version of an item, or of all that were ever corrected, with the message that it came from."""
    memory = _open_memory()
    items = memory.history(id, **whose)
    messages: dict[str, Item] = {}
    if items and not as_json:
        messages = {message.id: message for message in memory.list(kind="message", **whose)}
    sources = [_describe_source(item, messages) for item in items]
    _show_items("items", items, as_json, _state_column(items), ("FROM", sources))


def _describe_source(item: Item, messages: dict[str, Item]) -> str:
    if item.source in messages:
        return shorten(messages[item.source].text, 60)
    return item.source or ""


@command.command("delete")
@click.argument("id")
@_scope_options
def delete(id: str, as_json: bool, **whose: Any) -> None:
    """Erase one item with its versions. This cannot be undone."""
    _say_erased({"items": _open_memory().delete(id, **whose)}, as_json)


@command.command("forget")
@click.argument("name", metavar="[USER]", required=False)
@click.option("--user", help="The same as USER.")
@common_options
def forget(name: str | None, user: str | None, as_json: bool) -> None:
    """Erase a user everywhere: memory, threads and run records. This cannot be undone."""
    users = {name, user} - {None}
    if len(users) != 1:
        raise InputError("Name one user to erase. For a single item there is `cogloom memory delete ID`.")
    _say_erased(_open_memory().forget(str(users.pop())), as_json)


def _say_erased(counts: dict[str, int], as_json: bool) -> None:
    if as_json:
        print_json({"erased": counts})
    elif any(counts.values()):
        say(f"Erased {', '.join(counted(number, noun[:-1]) for noun, number in counts.items())}.")
    else:
        say("Nothing was stored for that user.")


@command.command("export")
@click.option("--user", help="Only this user's.")
@output_option
@common_options
def export(user: str | None, output: str, as_json: bool) -> None:
    """Write memory as JSON, history included. `runs export` has the run records."""
    with open_output(output) as file:
        print(json.dumps(_open_memory().export(user), indent=1, ensure_ascii=False), file=file)


@command.command("reindex")
@_embedder_option
@common_options
def reindex(embedder: str | None, as_json: bool) -> None:
    """Embed everything again, as a change of embedder needs."""
    count = _open_memory(embedder).reindex()
    print_json_or_text({"items": count}, f"Embedded {counted(count, 'item')}.", as_json)


def _state_column(items: Sequence[Item]) -> tuple[str, list[str]]:
    return "STATE", [f"superseded by {item.superseded_by}" if item.superseded_by else "current" for item in items]


def _show_items(key: str, items: Sequence[Item], as_json: bool, *columns: tuple[str, list[str]]) -> None:
    """Prints items. Each of `columns` is a title and its cells, which the table has besides the usual ones."""
    rows = [["ID", "TIME (UTC)", "KIND", *(title for title, _ in columns), "TEXT"]]
    for at, item in enumerate(items):
        text = shorten(f"{item.speaker}: {item.text}" if item.speaker else item.text, 300)
        extra = [cells[at] for _, cells in columns]
        rows.append([item.id, f"{item.time:%Y-%m-%d %H:%M}", item.type or item.kind, *extra, text])
    _print(key, items, as_json, rows)


def _print(key: str, found: Sequence[Any], as_json: bool, rows: Sequence[Sequence[str]]) -> None:
    if as_json:
        print_json({key: [entry.model_dump(mode="json") for entry in found]})
    elif found:
        print_table(rows)
    else:
        say("Nothing found. Memory is kept for each user, whom --user names.", err=True)
