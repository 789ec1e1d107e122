from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.output import F, common_options, counted, opened, output_option, print_json, print_table, say
from cogloom.util.errors import InputError
from cogloom.util.values import as_text, shorten

if TYPE_CHECKING:
    from cogloom.core.items import Item
    from cogloom.memory.memory import Memory

_KINDS = ["fact", "message", "lesson", "feedback", "entity"]
_TYPES = click.Choice(["fact", "opinion", "status"], case_sensitive=False)
_embedder = click.option("--embedder", help="local:REPO or openai:NAME. By default COGLOOM_EMBEDDER, or a small one.")


@click.group("memory")
def command() -> None:
    """Inspect and change what agents remember."""


def _whose(function: F) -> F:
    for option in (
        click.option("--agent", help="One agent's, with what is common to all."),
        click.option("--world", help="What a world's users share, in place of a user's private memory."),
        click.option("--user", help='Whose memory. By default "default", as in `run` and `chat`.'),
    ):
        function = option(function)
    return common_options(function)


def _filters(function: F) -> F:
    for option in (
        click.option("--until", metavar="TIME", help="An ISO time, such as 2026-03-01T18:00."),
        click.option("--since", metavar="TIME"),
        click.option("--speaker"),
        click.option("--thread"),
        click.option("--type", type=_TYPES),
    ):
        function = option(function)
    return function


def _memory(embedder: str | None = None, *, may_be_new: bool = False) -> Memory:
    """Looking into a data folder that is not there leaves none behind."""
    from cogloom.memory.memory import Memory
    from cogloom.stores.connect import has_database, home, scratch_folder

    context, folder = click.get_current_context(), None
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
@_embedder
@_whose
def add(texts: tuple[str, ...], embedder: str | None, as_json: bool, **keys: Any) -> None:
    """Store a fact for each TEXT, and print its id. Quote a text that has spaces."""
    whose = {key: keys.pop(key) for key in ("user", "world", "agent")}
    if len(texts) > 2 and not any(" " in text.strip() for text in texts):
        raise InputError(f'Each word would be a fact of its own. Put quotes around them: "{" ".join(texts)}".')
    ids = _memory(embedder, may_be_new=True).add([{"text": text, **keys} for text in texts], **whose)
    print_json({"ids": ids}) if as_json else say("\n".join(ids))


@command.command("import")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@_embedder
@_whose
def import_file(file: Path, embedder: str | None, as_json: bool, **whose: Any) -> None:
    """Store all that a file holds, or nothing: JSON, JSONL, CSV, an export, or text with a fact on each line."""
    from cogloom.memory.files import contents_of

    contents = contents_of(file)
    ids = _memory(embedder, may_be_new=True)._restore(contents, whose)
    if as_json:
        print_json({"ids": ids})
    else:
        say(f"Stored {counted(len(set(ids)), 'item')} from {counted(len(ids), 'row')}.")


@command.command("search")
@click.argument("query")
@click.option("-k", default=10, show_default=True, help="How many at most.")
@click.option("--threshold", default=0.0, help="The least score, from 0 to 1.")
@click.option("--kind", type=click.Choice(_KINDS, case_sensitive=False), multiple=True)
@_filters
@_embedder
@_whose
def search(query: str, kind: tuple[str, ...], embedder: str | None, as_json: bool, **wanted: Any) -> None:
    """Find items by meaning and by words."""
    hits = _memory(embedder).search(query, kind=kind or None, **wanted)
    _show("hits", hits, as_json, ("SCORE", [f"{hit.score:.2f}" for hit in hits]))


@command.command("list")
@click.option("--kind", type=click.Choice([*_KINDS, "relationship", "assessment"], case_sensitive=False))
@click.option("--superseded", is_flag=True, help="Also what has been corrected.")
@_filters
@_whose
def list_items(kind: str | None, as_json: bool, **wanted: Any) -> None:
    """List facts, lessons and feedback, oldest first. --kind picks anything else."""
    memory, whose = _memory(), {key: wanted[key] for key in ("user", "world", "agent")}
    takes = {"relationship": (), "assessment": ("thread",)}.get(kind or "", wanted)
    if unused := [key for key, value in wanted.items() if value and key not in (*whose, *takes)]:
        raise InputError(f"--{unused[0]} does not apply to --kind {kind}. Leave it out.")
    if kind == "relationship":
        related = memory.relationships(**whose)
        rows = [(seen.source, seen.target, str(seen.interactions), ", ".join(seen.tags)) for seen in related]
        _print("relationships", related, as_json, [("FROM", "TO", "TIMES", "TAGS"), *rows])
    elif kind == "assessment":
        made = memory.assessments(thread=wanted["thread"], **whose)
        told = [f"failed: {each.error}" if each.error else as_text(each.result) for each in made]
        rows = [(f"{e.time:%Y-%m-%d %H:%M}", e.thread or "", e.name, t) for e, t in zip(made, told, strict=True)]
        _print("assessments", made, as_json, [("TIME (UTC)", "THREAD", "ASSESSOR", "RESULT"), *rows])
    else:
        items = memory.list(kind=kind or ["fact", "lesson", "feedback"], **wanted)
        _show("items", items, as_json, *([_standing(items)] if wanted["superseded"] else []))


@command.command("history")
@click.argument("id", metavar="[ID]", required=False)
@_whose
def history(id: str | None, as_json: bool, **whose: Any) -> None:
    """Show each version of an item, or of all that were ever corrected, with the message that it came from."""
    memory = _memory()
    items = memory.history(id, **whose)
    said = {each.id: each for each in memory.list(kind="message", **whose)} if items and not as_json else {}
    sources = [shorten(said[i.source].text, 60) if i.source in said else i.source or "" for i in items]
    _show("items", items, as_json, _standing(items), ("FROM", sources))


@command.command("delete")
@click.argument("id")
@_whose
def delete(id: str, as_json: bool, **whose: Any) -> None:
    """Erase one item with its versions. This cannot be undone."""
    _say_erased({"items": _memory().delete(id, **whose)}, as_json)


@command.command("forget")
@click.argument("name", metavar="[USER]", required=False)
@click.option("--user", help="The same as USER.")
@common_options
def forget(name: str | None, user: str | None, as_json: bool) -> None:
    """Erase a user everywhere: memory, threads and run records. This cannot be undone."""
    if len(users := {name, user} - {None}) != 1:
        raise InputError("Name one user to erase. For a single item there is `cogloom memory delete ID`.")
    _say_erased(_memory().forget(str(users.pop())), as_json)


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
    with opened(output) as file:
        print(json.dumps(_memory().export(user), indent=1, ensure_ascii=False), file=file)


@command.command("reindex")
@_embedder
@common_options
def reindex(embedder: str | None, as_json: bool) -> None:
    """Embed everything again, as a change of embedder needs."""
    count = _memory(embedder).reindex()
    print_json({"items": count}) if as_json else say(f"Embedded {counted(count, 'item')}.")


def _standing(items: Sequence[Item]) -> tuple[str, list[str]]:
    return "STATE", [f"superseded by {item.superseded_by}" if item.superseded_by else "current" for item in items]


def _show(key: str, items: Sequence[Item], as_json: bool, *more: tuple[str, list[str]]) -> None:
    rows = [["ID", "TIME (UTC)", "KIND", *(title for title, _ in more), "TEXT"]]
    for at, item in enumerate(items):
        text = shorten(f"{item.speaker}: {item.text}" if item.speaker else item.text, 300)
        extra = [cells[at] for _, cells in more]
        rows.append([item.id, f"{item.time:%Y-%m-%d %H:%M}", item.type or item.kind, *extra, text])
    _print(key, items, as_json, rows)


def _print(key: str, found: Sequence[Any], as_json: bool, rows: Sequence[Sequence[str]]) -> None:
    if as_json:
        print_json({key: [each.model_dump(mode="json") for each in found]})
    elif found:
        print_table(rows)
    else:
        say("Nothing found. Memory is kept for each user, whom --user names.", err=True)
