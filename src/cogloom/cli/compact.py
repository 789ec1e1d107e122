import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from cogloom.cli.output import FAILED, common_options, print_json, say
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.tabular import json_values
from cogloom.util.values import counted, map_strings, shorten, well_formed

MAX_FILE_BYTES = 32 * 2**20


@click.command("compact")
@click.argument("file", metavar="TRANSCRIPT.json", type=click.Path(path_type=Path, readable=False))
@click.option("--strategy", default="checked", show_default=True, help="A built-in one, or file.py:name.")
@click.option("--budget", default=4000, type=click.IntRange(1), show_default=True, help="Tokens.")
@click.option("--keep-last", default=6, type=click.IntRange(1), help="Messages that a plain strategy leaves alone.")
@click.option("--pin", multiple=True, metavar="TEXT", help="Keep this word for word. Repeatable.")
@click.option("--model", help="For summaries. `checked` does without, unless one is named.")
@common_options
def command(file: Path, as_json: bool, **settings: Any) -> int:
    """Try a compaction strategy on OpenAI-format messages, and print the result. Nothing is stored."""
    from cogloom.api.compact import compact_announcing
    from cogloom.cli.progress import announce_embedded
    from cogloom.compaction.transcripts import check_messages

    messages = check_messages(map_strings(_messages_in(file), well_formed), str(file))
    with redirect_stdout(sys.stderr):
        result = compact_announcing(messages, announce_embedded, **settings)
    print_json(result.model_dump(mode="json") if as_json else result.messages)
    notes = [
        f"{counted(len(messages), 'message')} of about {result.original_tokens:,} tokens became "
        f"{len(result.messages):,} of about {result.compacted_tokens:,}."
    ]
    if result.compacted_tokens > settings["budget"]:
        notes.append("That is over the budget, which only `checked` keeps to.")
    if result.missing:
        notes.append(f"{counted(len(result.missing), 'exact value')} gone: {shorten(', '.join(result.missing), 200)}")
    if result.error:
        notes.append(result.error)
    say("\n".join(notes), err=True)
    return FAILED if result.error and result.messages == messages else 0


def _messages_in(file: Path) -> Any:
    """Returns a file's messages: a list of them, an object that has `messages`, or one on each line."""
    values = [value for _, value in json_values(read_text(file, MAX_FILE_BYTES), file)]
    if not values:
        raise InputError(f"{file} is empty. It should hold a list of messages.")
    content: Any = values
    if len(values) == 1 and not _has_key(values[0], "role"):
        content = values[0]
    if isinstance(content, list) and content and all(map(_is_conversation, content)):
        if len(content) > 1:
            raise InputError(
                f"{file} holds {len(content):,} conversations. Save the one to compact in a file of its own."
            )
        content = content[0]
    if _has_key(content, "messages"):
        return content["messages"]
    return content


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) or _has_key(value, "messages")


def _has_key(value: Any, key: str) -> bool:
    return isinstance(value, dict) and key in value
