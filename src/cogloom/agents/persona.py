"""Turns a character into prompts. The same character always gives the same ones, so that servers can cache them."""

import html
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from cogloom.agents.character import Character
from cogloom.util.values import digest

Medium = Literal["chat", "post"]
# For each use, the names that ElizaOS's versions have given its template.
TEMPLATES = {
    "chat": ("messageHandlerTemplate", "replyTemplate"),
    "post": ("postCreationTemplate", "twitterPostTemplate"),
    "reflection": ("reflectionTemplate",),
}
# A longer field is sampled down to this many characters.
ROOM = {"bio": 1600, "lore": 800, "topics": 500, "adjectives": 400, "message_examples": 1400, "post_examples": 1000}
_PLACEHOLDER = re.compile(r"\{\{\{?\s*([\w.]+)\s*\}?\}\}")
_BLOCK = re.compile(r"\{\{#(if|unless)\s+(\w+)\s*\}\}((?:(?!\{\{#).)*?)\{\{/\1\}\}", re.S)
_SOMEBODY = re.compile(r"(name|user)\d*")


def entries(character: Character, field: str) -> list[str]:
    if field != "message_examples":
        return list(dict.fromkeys(getattr(character, field)))
    talks = ([f"{line.name}: {line.text}" for line in talk if line.text] for talk in character.message_examples)
    return ["\n".join(lines) for lines in talks if lines]


def sampled(character: Character, field: str) -> list[str]:
    """In their own order. Adding an entry changes little of the sample, and the setting `seed` draws another."""
    texts, room, chosen = entries(character, field), ROOM[field], set[str]()
    for text in sorted(texts, key=lambda text: digest(str(character.settings.get("seed")), text)):
        if len(text) <= room or not chosen:
            chosen.add(text)
            room -= len(text) + 2
    return [text for text in texts if text in chosen]


def system_prompt(character: Character, medium: Medium = "chat") -> str:
    def part(heading: str, lines: Sequence[str], separator: str = "\n- ") -> str:
        return heading + separator + separator.join(lines) if lines else ""

    handle = f" (@{character.username})" if character.username else ""
    adjectives, topics = (", ".join(sampled(character, field)) for field in ("adjectives", "topics"))
    identity = [f"You are {character.name}{handle}.", adjectives and f"You are {adjectives}."]
    examples = sampled(character, "post_examples" if medium == "post" else "message_examples")
    parts = [
        character.system.strip(),
        " ".join(filter(None, [*identity, topics and f"You care about {topics}."])),
        part(f"About {character.name}:", [*sampled(character, "bio"), *sampled(character, "lore")]),
        part(
            f"Examples of your {'posts' if medium == 'post' else 'voice, from other conversations'}:", examples, "\n\n"
        ),
        part("How you write:", _directions(character, medium)),
    ]
    return _personalised("\n\n".join(filter(None, parts)), character)


def _directions(character: Character, medium: Medium) -> list[str]:
    return list(dict.fromkeys([*character.style.all, *getattr(character.style, medium)]))


def _personalised(text: str, character: Character) -> str:
    def named(found: re.Match[str]) -> str:
        if found[1] in ("agentName", "agent", "char", "name"):
            return character.name
        number = found[1][4:].removeprefix("1") if len(found[1]) < 6 else found[1][4:]
        return f"User{number}" if _SOMEBODY.fullmatch(found[1]) else found[0]

    return _PLACEHOLDER.sub(named, text)


def template_for(character: Character | None, use: str) -> str | None:
    templates = character.templates if character else {}
    return next((templates[name] for name in TEMPLATES[use] if templates.get(name, "").strip()), None)


def filled(template: str, character: Character, values: Mapping[str, str]) -> str:
    """Handlebars as far as ElizaOS's templates use it. What is put in is never read as a template again."""
    fields = {"bio": "bio", "lore": "lore", "topics": "topics", "adjective": "adjectives", "adjectives": "adjectives"}
    fields |= {"characterMessageExamples": "message_examples", "characterPostExamples": "post_examples"}
    own = {name: "\n".join(sampled(character, field)) for name, field in fields.items()}
    own |= {"messageDirections": "\n".join(_directions(character, "chat")), "system": character.system}
    own |= {"postDirections": "\n".join(_directions(character, "post")), "agentName": character.name}
    known = {name: _personalised(text, character) for name, text in own.items()} | dict(values)

    def branch(found: re.Match[str]) -> str:
        then, _, otherwise = found[3].partition("{{else}}")
        return then if bool(known.get(found[2])) == (found[1] == "if") else otherwise

    count = 1
    while count:
        template, count = _BLOCK.subn(branch, template)
    return _PLACEHOLDER.sub(lambda found: known.get(found[1], ""), template).strip()


def mentions(template: str) -> set[str]:
    return set(_PLACEHOLDER.findall(template))


def unwrapped(reply: str) -> str:
    """ElizaOS's templates ask for the words inside XML or JSON."""
    if tagged := re.findall(r"<(text|post|message)>(.*?)(?:</\1>|\Z)", reply, re.S):
        return html.unescape(str(tagged[-1][1])).strip()
    if whole := re.fullmatch(r"\s*(?:```\w*)?\s*(\{.*\})\s*(?:```)?\s*", reply, re.S):
        with suppress(ValueError, RecursionError, KeyError):
            return str(json.loads(re.sub(r",\s*\}$", "}", whole[1]), strict=False)["text"]).strip()
    return re.sub(r"<(thought|actions|providers)>.*?</\1>|</?response>", "", reply, flags=re.S).strip()
