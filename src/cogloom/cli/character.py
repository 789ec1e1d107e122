import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import click

from cogloom.agents import persona
from cogloom.cli.output import common_options, print_json, say
from cogloom.compaction.sizes import tokens_in
from cogloom.spec.character_file import read_character
from cogloom.util.secrets import Secrets


@click.group("character")
def command() -> None:
    """Work with character files."""


@command.command("check")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--style", type=click.Choice(["chat", "post"]), default="chat", help="Which prompt to show.")
@common_options
def check(file: Path, style: persona.Medium, as_json: bool) -> None:
    """Show the system prompt that a character gives, and what in its file is not used."""
    with redirect_stdout(sys.stderr):
        reading = read_character(file)
    character, passages = reading.character, 0
    if character.knowledge:
        from cogloom.agents.knowledge import passages_of

        passages = sum(1 for piece in character.knowledge for _ in passages_of(piece))
    counts = {
        field: (len(persona.sampled(character, field)), len(persona.entries(character, field)))
        for field in persona.ROOM
    }
    report = Secrets(reading.masked).scrub(
        {
            "name": character.name,
            "system_prompt": persona.system_prompt(character, style),
            "ignored": reading.ignored,
            "warnings": [asdict(problem) for problem in reading.warnings],
            "sampled": {field: {"shown": shown, "of": of} for field, (shown, of) in counts.items() if shown < of},
            "knowledge": passages,
        }
    )
    if as_json:
        print_json(report)
        return
    say(report["system_prompt"])
    sampled = [f"{count['shown']} of {count['of']} {field}" for field, count in report["sampled"].items()]
    notes = [
        f"\n{character.name}: about {tokens_in(report['system_prompt']):,} tokens.",
        sampled and f"Sampled: {', '.join(sampled)}. settings.seed draws others.",
        passages and f"Passages of knowledge: {passages:,}.",
        report["ignored"] and f"Ignored: {', '.join(report['ignored'])}.",
        *(f"warning: {problem}" for problem in reading.warnings),
    ]
    say("\n".join(str(note) for note in notes if note), err=True)
