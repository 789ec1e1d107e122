import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from cogloom.cli.output import FAILED, common_options, counted, print_json, say
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.tabular import json_values
from cogloom.util.values import map_strings, shorten, well_formed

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
    from cogloom.compaction.transcripts import checked_messages

    messages = checked_messages(map_strings(_messages_in(file), well_formed), str(file))
    with redirect_stdout(sys.stderr):
        made = compact_announcing(messages, announce_embedded, **settings)
    print_json(made.model_dump(mode="json") if as_json else made.messages)
    notes = [
        f"{counted(len(messages), 'message')} of about {made.original_tokens:,} tokens became "
        f"{len(made.messages):,} of about {made.compacted_tokens:,}.",
        made.compacted_tokens > settings["budget"] and "That is over the budget, which only `checked` keeps to.",
        made.missing and f"{counted(len(made.missing), 'exact value')} gone: {shorten(', '.join(made.missing), 200)}",
        made.error,
    ]
    say("\n".join(str(note) for note in notes if note), err=True)
    return FAILED if made.error and made.messages == messages else 0


def _messages_in(file: Path) -> Any:
    values = [value for _, value in json_values(read_text(file, MAX_FILE_BYTES), file)]
    if not values:
        raise InputError(f"{file} is empty. It should hold a list of messages.")
    found: Any = values[0] if len(values) == 1 and not (isinstance(values[0], dict) and "role" in values[0]) else values
    if isinstance(found, list) and found and all(isinstance(each, list) or "messages" in _keys(each) for each in found):
        if len(found) > 1:
            raise InputError(
                f"{file} holds {len(found):,} conversations. Save the one to compact in a file of its own."
            )
        found = found[0]
    return _keys(found).get("messages", found)


def _keys(value: Any) -> Any:
    return value if isinstance(value, dict) else {}
