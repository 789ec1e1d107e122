"""Reflection: a self-critical thought, and the facts and relationships in what was newly said."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, get_args

from cogloom.agents import persona
from cogloom.agents.character import Character
from cogloom.core.assessor import Assessor, Learned
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import FactType, Item, Relationship
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.messages import text_of
from cogloom.core.state import State
from cogloom.nodes.memory.assessors.briefing import read_description, transcript, with_setting
from cogloom.nodes.memory.assessors.claims import sift_claims
from cogloom.util.concurrency import invoke
from cogloom.util.schemas import Schema
from cogloom.util.values import as_text, shorten

KNOWN_FACTS = 30
_MAX_ITEMS = 50
_SENTENCE = re.compile(r"\w.{0,200}?(?=[.!?](?:\s|$)|[\u3002\uff01\uff1f]|$)|\w.{200}", re.MULTILINE)


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


def _array(items: dict[str, Any], **bounds: int) -> dict[str, Any]:
    return {"type": "array", "items": items, **bounds}


class _Reflection(Schema):
    """The schema of the model's reply.

    It asks for every field. Of the reply it requires only the outline, so that one bad item costs only itself.

    A small model would translate its quotations, relate people to places and dates without end, and call new facts
    known. So it chooses among people's own sentences, relates only those `present`, and is not asked what is known.
    """

    def __init__(self, ctx: InnerContext, lines: list[Any], present: list[str]) -> None:
        text = {"type": "string"}
        flag = {"type": "boolean"}
        kinds = {"type": "string", "enum": list(get_args(FactType))}
        older = {"type": ["string", "null"]}
        # The quotation is first, because a small model that has not copied it restates a known fact instead.
        fact = {"source": text, "claim": text, "type": kinds, "supersedes": older}
        if ctx.model_profile.needs_help_with_facts:
            people = list(dict.fromkeys([ctx.turn.agent_name, *present]))
            person = {"type": "string", "enum": people}
            sentences = [part for message in _texts_of_people(lines) for part in _SENTENCE.findall(message[:4000])]
            if sentences:
                fact["source"] = {"type": "string", "enum": list(dict.fromkeys(sentences))}
            if ctx.character:
                fact["in_bio"] = flag
            pair = _object(sourceEntityId=person, targetEntityId=person, tags=_array(text, maxItems=3))
            pairs = _array(pair, maxItems=len(people) - 1)
        else:
            fact |= {"in_bio": flag, "already_known": flag}
            pairs = _array(_object(sourceEntityId=text, targetEntityId=text, tags=_array(text)))
        fields = _object(thought=text, facts=_array(_object(**fact)), relationships=pairs)
        super().__init__({"title": "Reflection", **fields})

    def parse(self, data: Any) -> Any:
        if not isinstance(data.get("facts"), list) or not isinstance(data.get("relationships") or [], list):
            raise ValueError('"facts" and "relationships" must be lists')
        return data


@dataclass(frozen=True)
class _Background:
    """What memory holds that bears on the new messages."""

    facts: list[Item]
    entities: dict[str, str]  # Names by id.
    present: list[str]  # The ids of those who speak, or are spoken of, in the new messages.
    relationships: list[Relationship]


async def _reflect(state: State, ctx: InnerContext) -> Learned:
    lines = state["new_messages"]
    background = await invoke(_read_background, lines, ctx)
    setting = _write_setting(lines, background, ctx)
    messages = with_setting(state["briefing"], setting)
    template = persona.template_for(ctx.character, "reflection")
    if ctx.character and template:
        messages[-1]["content"] = _fill_template(template, ctx.character, setting, lines, ctx)
    reply = await ctx.model(messages, schema=_Reflection(ctx, lines, background.present))

    examples = " ".join(as_text(message["content"]) for message in state["briefing"][1:-1:2])
    proposed_facts = reply["facts"][:_MAX_ITEMS]
    claims = await sift_claims(proposed_facts, lines, background.facts, examples, _tool_texts(state, ctx), ctx)
    proposed_pairs = (reply.get("relationships") or [])[:_MAX_ITEMS]
    pairs, dropped_pairs = _sift_relationships(proposed_pairs, background.entities, ctx)
    result = {
        "thought": as_text(reply.get("thought") or ""),
        "facts": [{"claim": fact.text, "type": fact.type, "source": fact.source} for fact in claims.facts],
        "relationships": [
            {"sourceEntityId": pair.source, "targetEntityId": pair.target, "tags": pair.tags} for pair in pairs
        ],
        "dropped": [*claims.dropped, *dropped_pairs],
    }
    return Learned(result, claims.facts, pairs)


def _texts_of_people(lines: list[Any]) -> list[str]:
    return [line["text"] for line in lines if line["role"] == "user"]


def _tool_texts(state: State, ctx: InnerContext) -> Iterator[str]:
    """Yields what tools have said in this run and its thread.

    A world's thread keeps no results, and a compacted one has lost some. There the agent's own words stand for them.
    """
    yield from ctx.tool_texts()
    roles = ("tool", "assistant") if ctx.world or "compacted" in state else ("tool",)
    yield from (text_of(message.get("content")) for message in state["messages"] if message["role"] in roles)
    yield from (line["text"] for line in state["new_messages"] if line["role"] in roles)


def _read_background(lines: list[Any], ctx: InnerContext) -> _Background:
    facts = _choose_known_facts(lines, ctx)
    entities = {ctx.turn.agent_name: ctx.turn.agent_name} | ctx.memory.entities()
    text = " ".join(f"{line['name']} {line['text']}" for line in lines).casefold()
    present = [key for key, name in entities.items() if key.casefold() in text or name.casefold() in text]
    return _Background(facts, entities, present, ctx.memory.relationships())


def _choose_known_facts(lines: list[Any], ctx: InnerContext) -> list[Item]:
    """Returns the facts to show the model. Of many, those that the new messages could correct matter most."""
    known = ctx.memory.list(kind="fact")
    if len(known) <= KNOWN_FACTS:
        return known
    rankings = [ctx.memory.search(text, kind="fact", k=KNOWN_FACTS) for text in _texts_of_people(lines)]
    nearest_first = [hits[rank] for rank in range(KNOWN_FACTS) for hits in rankings if rank < len(hits)]
    by_id = {fact.id: fact for fact in [*nearest_first, *known[-KNOWN_FACTS:]]}
    return list(by_id.values())[:KNOWN_FACTS]


def _write_setting(messages: list[Any], background: _Background, ctx: InnerContext) -> str:
    """Returns what the model is told before the messages: who is there, the date, and what is known."""
    present = background.present
    people = []
    for key in present:
        name = background.entities[key]
        people.append(key if name == key else f"{key} ({name})")
    speakers = {message["name"] for message in messages if message["role"] == "user"}
    room = "group" if ctx.world or len(speakers) > 1 else "private"
    lines = [f"You are {ctx.turn.agent_name}, in a {room} thread. People: {', '.join(people)}."]
    lines.append(_describe_dates(messages))
    if ctx.character:
        lines.append(f"Your bio: {shorten(' '.join(ctx.character.bio), 600)}")
    pairs = [pair for pair in background.relationships if pair.source in present and pair.target in present]
    lines += [f"Known relationship: {pair.source} to {pair.target} ({', '.join(pair.tags)})" for pair in pairs[:10]]
    lines += [f"Known fact: {shorten(fact.text, 300)}" for fact in background.facts]
    return "\n".join(lines)


def _describe_dates(messages: list[Any]) -> str:
    first_text_by_day: dict[str, str] = {}
    for message in messages:
        time = datetime.fromisoformat(message["time"])
        first_text_by_day.setdefault(f"{time:%A %Y-%m-%d}", message["text"])
    first, *later = first_text_by_day
    since = "".join(f' From "{shorten(first_text_by_day[day], 40)}" on, they are of {day}.' for day in later)
    return f'The messages are of {first}.{since} In a claim, write a day such as "tomorrow" as its date.'


def _fill_template(template: str, character: Character, setting: str, lines: list[Any], ctx: InnerContext) -> str:
    def lines_after(label: str) -> str:
        return "\n".join(line.removeprefix(label) for line in setting.split("\n") if line.startswith(label))

    recent = transcript(lines)
    values = {
        "recentMessages": recent,
        "providers": setting,
        "entitiesInRoom": setting.partition("\n")[0],
        "knownFacts": lines_after("Known fact: "),
        "existingRelationships": lines_after("Known relationship: "),
        "roomType": "group" if ctx.world else "DM",
        "senderName": ctx.turn.user_name,
        "senderId": ctx.turn.user_name,
    }
    prompt = persona.filled(template, character, values)
    if "recentMessages" in persona.mentions(template):
        return prompt
    return f"{prompt}\n\n{recent}"


def _sift_relationships(
    proposals: list[Any], entities: Mapping[str, str], ctx: InnerContext
) -> tuple[list[Relationship], list[str]]:
    """Returns the relationships that are sound, and why each other one was dropped."""
    pairs: dict[tuple[str, str], Relationship] = {}
    dropped = []
    for proposed in proposals:
        try:
            pair = _parse_relationship(proposed, entities, ctx)
        except ValueError as error:
            dropped.append(f"{shorten(as_text(proposed), 120)}: {shorten(str(error), 100)}")
            continue
        # Said twice in one reflection, it is still one interaction.
        earlier = pairs.get((pair.source, pair.target), pair)
        pairs[pair.source, pair.target] = pair.model_copy(update={"tags": sorted({*earlier.tags, *pair.tags})})
    return list(pairs.values()), dropped


def _parse_relationship(proposed: Any, entities: Mapping[str, str], ctx: InnerContext) -> Relationship:
    if not isinstance(proposed, dict):
        raise ValueError("it is not an object")
    roles = dict.fromkeys(("assistant", "agent"), ctx.turn.agent_name)
    if not ctx.world:
        roles |= dict.fromkeys(("user", ctx.user), ctx.turn.user_name)
    source = _find_entity(proposed.get("sourceEntityId"), entities, roles)
    target = _find_entity(proposed.get("targetEntityId"), entities, roles)
    if source == target:
        raise ValueError("it relates someone to themselves")
    tags = proposed.get("tags") or []
    if not isinstance(tags, list):
        tags = [tags]
    tags = [tag[:60] for tag in tags if isinstance(tag, str) and tag.strip()]
    return Relationship(source=source, target=target, tags=tags[:10])


def _find_entity(given: Any, entities: Mapping[str, str], roles: Mapping[str, str]) -> str:
    """Returns the id of the entity that the model meant, or raises ValueError.

    It takes an id, a role, or a whole name that one entity alone has. "Al" is never taken for "Alice".
    """
    reference = str(given).strip()
    if reference in entities:
        return reference
    wanted = reference.casefold()
    matches = [key for key, name in entities.items() if wanted in (key.casefold(), name.casefold())]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f'"{reference}" could be several people')
    if wanted in roles:
        return roles[wanted]
    raise ValueError(f'"{reference}" is nobody known')


def _has_news(state: State) -> bool:
    return bool(state["new_messages"])


reflection = Assessor(
    **read_description("reflection"), handler=_reflect, validate=_has_news, catches_up=True, model_calls=TYPED_ATTEMPTS
)
