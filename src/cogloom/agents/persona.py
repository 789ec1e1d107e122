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
_FIELDS_BY_VARIABLE = {
    "bio": "bio",
    "lore": "lore",
    "topics": "topics",
    "adjective": "adjectives",
    "adjectives": "adjectives",
    "characterMessageExamples": "message_examples",
    "characterPostExamples": "post_examples",
}
_PLACEHOLDER = re.compile(r"\{\{\{?\s*([\w.]+)\s*\}?\}\}")
_BLOCK = re.compile(r"\{\{#(if|unless)\s+(\w+)\s*\}\}((?:(?!\{\{#).)*?)\{\{/\1\}\}", re.S)
_SOMEBODY = re.compile(r"(name|user)\d*")


def entries(character: Character, field: str) -> list[str]:
    if field != "message_examples":
        return list(dict.fromkeys(getattr(character, field)))
    conversations = []
    for example in character.message_examples:
        lines = [f"{line.name}: {line.text}" for line in example if line.text]
        if lines:
            conversations.append("\n".join(lines))
    return conversations


def sampled(character: Character, field: str) -> list[str]:
    """Returns as many of a field's entries as it has room for, in their own order.

    Adding an entry changes little of the sample, and the setting `seed` draws another.
    """
    texts = entries(character, field)
    room = ROOM[field]
    seed = str(character.settings.get("seed"))
    chosen: set[str] = set()
    for text in sorted(texts, key=lambda text: digest(seed, text)):
        if len(text) <= room or not chosen:
            chosen.add(text)
            room -= len(text) + 2
    return [text for text in texts if text in chosen]


def system_prompt(character: Character, medium: Medium = "chat") -> str:
    if medium == "post":
        examples_heading = "Examples of your posts:"
        examples = sampled(character, "post_examples")
    else:
        examples_heading = "Examples of your voice, from other conversations:"
        examples = sampled(character, "message_examples")
    parts = [
        character.system.strip(),
        _write_identity(character),
        _write_section(f"About {character.name}:", [*sampled(character, "bio"), *sampled(character, "lore")]),
        _write_section(examples_heading, examples, "\n\n"),
        _write_section("How you write:", _directions(character, medium)),
    ]
    return _fill_names("\n\n".join(part for part in parts if part), character)


def _write_identity(character: Character) -> str:
    handle = f" (@{character.username})" if character.username else ""
    sentences = [f"You are {character.name}{handle}."]
    adjectives = ", ".join(sampled(character, "adjectives"))
    if adjectives:
        sentences.append(f"You are {adjectives}.")
    topics = ", ".join(sampled(character, "topics"))
    if topics:
        sentences.append(f"You care about {topics}.")
    return " ".join(sentences)


def _write_section(heading: str, lines: Sequence[str], separator: str = "\n- ") -> str:
    if not lines:
        return ""
    return separator.join([heading, *lines])


def _directions(character: Character, medium: Medium) -> list[str]:
    return list(dict.fromkeys([*character.style.all, *getattr(character.style, medium)]))


def _fill_names(text: str, character: Character) -> str:
    """Replaces the placeholders for the agent and for users, such as {{user1}}, and leaves any others."""

    def name_for(found: re.Match[str]) -> str:
        placeholder = found[1]
        if placeholder in ("agentName", "agent", "char", "name"):
            return character.name
        if not _SOMEBODY.fullmatch(placeholder):
            return found[0]
        number = placeholder[4:]
        return "User" if number == "1" else f"User{number}"

    return _PLACEHOLDER.sub(name_for, text)


def template_for(character: Character | None, use: str) -> str | None:
    templates = character.templates if character else {}
    for name in TEMPLATES[use]:
        if templates.get(name, "").strip():
            return templates[name]
    return None


def filled(template: str, character: Character, values: Mapping[str, str]) -> str:
    """Fills a template from the character and the values.

    It reads Handlebars as far as ElizaOS's templates use it. What is put in is never read as a template again.
    """
    known = _template_variables(character) | dict(values)

    def choose_branch(found: re.Match[str]) -> str:
        keyword, name, body = found.groups()
        then, _, otherwise = body.partition("{{else}}")
        holds = bool(known.get(name))
        if keyword == "unless":
            holds = not holds
        return then if holds else otherwise

    count = 1
    while count:  # The innermost blocks go first.
        template, count = _BLOCK.subn(choose_branch, template)
    return _PLACEHOLDER.sub(lambda found: known.get(found[1], ""), template).strip()


def _template_variables(character: Character) -> dict[str, str]:
    variables = {name: "\n".join(sampled(character, field)) for name, field in _FIELDS_BY_VARIABLE.items()}
    variables["messageDirections"] = "\n".join(_directions(character, "chat"))
    variables["postDirections"] = "\n".join(_directions(character, "post"))
    variables["system"] = character.system
    variables["agentName"] = character.name
    return {name: _fill_names(text, character) for name, text in variables.items()}


def mentions(template: str) -> set[str]:
    return set(_PLACEHOLDER.findall(template))


def unwrapped(reply: str) -> str:
    """Returns the words of a reply without the XML or JSON that ElizaOS's templates ask for around them."""
    if tagged := re.findall(r"<(text|post|message)>(.*?)(?:</\1>|\Z)", reply, re.S):
        return html.unescape(str(tagged[-1][1])).strip()
    if whole := re.fullmatch(r"\s*(?:```\w*)?\s*(\{.*\})\s*(?:```)?\s*", reply, re.S):
        with suppress(ValueError, RecursionError, KeyError):
            return str(json.loads(re.sub(r",\s*\}$", "}", whole[1]), strict=False)["text"]).strip()
    return re.sub(r"<(thought|actions|providers)>.*?</\1>|</?response>", "", reply, flags=re.S).strip()
