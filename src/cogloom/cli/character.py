import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path

import click

from cogloom.agents import persona
from cogloom.agents.character import Character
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
    character = reading.character
    passages = _count_passages(character)
    sampled = _count_sampled(character)
    report = Secrets(reading.masked).scrub(
        {
            "name": character.name,
            "system_prompt": persona.system_prompt(character, style),
            "ignored": reading.ignored,
            "warnings": [asdict(problem) for problem in reading.warnings],
            "sampled": sampled,
            "knowledge": passages,
        }
    )
    if as_json:
        print_json(report)
        return
    say(report["system_prompt"])
    notes = [f"\n{character.name}: about {tokens_in(report['system_prompt']):,} tokens."]
    if report["sampled"]:
        shares = [f"{count['shown']} of {count['of']} {field}" for field, count in report["sampled"].items()]
        notes.append(f"Sampled: {', '.join(shares)}. settings.seed draws others.")
    if passages:
        notes.append(f"Passages of knowledge: {passages:,}.")
    if report["ignored"]:
        notes.append(f"Ignored: {', '.join(report['ignored'])}.")
    notes += [f"warning: {problem}" for problem in reading.warnings]
    say("\n".join(notes), err=True)


def _count_passages(character: Character) -> int:
    if not character.knowledge:
        return 0
    from cogloom.agents.knowledge import passages_of

    return sum(1 for piece in character.knowledge for _ in passages_of(piece))


def _count_sampled(character: Character) -> dict[str, dict[str, int]]:
    """Returns, for each field that the prompt shows only a sample of, how many entries it shows and of how many."""
    counts = {}
    for field in persona.ROOM:
        shown = len(persona.sampled(character, field))
        total = len(persona.entries(character, field))
        if shown < total:
            counts[field] = {"shown": shown, "of": total}
    return counts
