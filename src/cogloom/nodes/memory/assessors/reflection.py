"""Reflection: a self-critical thought, and the facts and relationships in what was newly said."""

import re
from collections.abc import Iterator, Mapping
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
from cogloom.nodes.memory.assessors.briefing import described, transcript, with_setting
from cogloom.nodes.memory.assessors.claims import accepted_facts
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
    """Asks for every field. Of the reply it requires only the outline, so that one bad item costs only itself.

    A small model would translate its quotations, relate people to places and dates without end, and call new facts
    known. So it chooses among people's own sentences, relates only those `present`, and is not asked what is known.
    """

    def __init__(self, ctx: InnerContext, lines: list[Any], present: list[str]) -> None:
        text, flag = {"type": "string"}, {"type": "boolean"}
        kinds = {"type": "string", "enum": list(get_args(FactType))}
        older = {"type": ["string", "null"]}
        # The quotation is first, because a small model that has not copied it restates a known fact instead.
        fact = {"source": text, "claim": text, "type": kinds, "supersedes": older}
        if ctx.profile == "small":
            people = list(dict.fromkeys([ctx.turn.agent_name, *present]))
            person = {"type": "string", "enum": people}
            said = [part for line in lines if line["role"] == "user" for part in _SENTENCE.findall(line["text"][:4000])]
            fact |= {"source": {"type": "string", "enum": list(dict.fromkeys(said))}} if said else {}
            fact |= {"in_bio": flag} if ctx.character else {}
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


async def _reflect(state: State, ctx: InnerContext) -> Learned:
    lines = state["new_messages"]
    known, entities, related = await invoke(_background, lines, ctx)
    present = _present(lines, entities)
    setting = _setting(state, ctx, known, entities, present, related)
    messages = with_setting(state["briefing"], setting)
    if ctx.character and (template := persona.template_for(ctx.character, "reflection")):
        messages[-1]["content"] = _from_template(template, ctx.character, setting, lines, ctx)
    reply = await ctx.model(messages, schema=_Reflection(ctx, lines, present))
    examples = " ".join(as_text(message["content"]) for message in state["briefing"][1:-1:2])
    facts, dropped = await accepted_facts(
        reply["facts"][:_MAX_ITEMS], lines, known, examples, _tool_texts(state, ctx), ctx
    )
    pairs: dict[tuple[str, str], Relationship] = {}
    for proposed in (reply.get("relationships") or [])[:_MAX_ITEMS]:
        try:
            seen = _relationship(proposed, entities, ctx)
        except ValueError as error:
            dropped.append(f"{shorten(as_text(proposed), 120)}: {shorten(str(error), 100)}")
        else:  # Said twice in one reflection, it is still one interaction.
            earlier = pairs.get((seen.source, seen.target), seen)
            pairs[seen.source, seen.target] = seen.model_copy(update={"tags": sorted({*earlier.tags, *seen.tags})})
    result = {
        "thought": as_text(reply.get("thought") or ""),
        "facts": [{"claim": fact.text, "type": fact.type, "source": fact.source} for fact in facts],
        "relationships": [
            {"sourceEntityId": seen.source, "targetEntityId": seen.target, "tags": seen.tags} for seen in pairs.values()
        ],
        "dropped": dropped,
    }
    return Learned(result, facts, list(pairs.values()))


def _tool_texts(state: State, ctx: InnerContext) -> Iterator[str]:
    """Yields what tools have said in this run and its thread.

    A world's thread keeps no results, and a compacted one has lost some. There the agent's own words stand for them.
    """
    yield from ctx.tool_texts()
    roles = ("tool", "assistant") if ctx.world or "compacted" in state else ("tool",)
    yield from (text_of(message.get("content")) for message in state["messages"] if message["role"] in roles)
    yield from (line["text"] for line in state["new_messages"] if line["role"] in roles)


def _background(lines: list[Any], ctx: InnerContext) -> tuple[list[Item], dict[str, str], list[Relationship]]:
    """Of many facts, those that the new messages could correct matter most."""
    known = ctx.memory.list(kind="fact")
    if len(known) > KNOWN_FACTS:
        said = [line["text"] for line in lines if line["role"] == "user"]
        ranked = [ctx.memory.search(text, kind="fact", k=KNOWN_FACTS) for text in said]
        turns = [hits[rank] for rank in range(KNOWN_FACTS) for hits in ranked if rank < len(hits)]
        known = list({fact.id: fact for fact in [*turns, *known[-KNOWN_FACTS:]]}.values())[:KNOWN_FACTS]
    entities = {ctx.turn.agent_name: ctx.turn.agent_name} | ctx.memory.entities()
    return known, entities, ctx.memory.relationships()


def _present(lines: list[Any], entities: Mapping[str, str]) -> list[str]:
    said = " ".join(f"{line['name']} {line['text']}" for line in lines).casefold()
    return [key for key, name in entities.items() if key.casefold() in said or name.casefold() in said]


def _setting(
    state: State,
    ctx: InnerContext,
    known: list[Item],
    entities: Mapping[str, str],
    present: list[str],
    related: list[Relationship],
) -> str:
    people = [key if entities[key] == key else f"{key} ({entities[key]})" for key in present]
    speakers = {line["name"] for line in state["new_messages"] if line["role"] == "user"}
    room = "group" if ctx.world or len(speakers) > 1 else "private"
    lines = [f"You are {ctx.turn.agent_name}, in a {room} thread. People: {', '.join(people)}."]
    lines.append(_dates(state["new_messages"], ctx))
    lines += [f"Your bio: {shorten(' '.join(ctx.character.bio), 600)}"] if ctx.character else []
    lines += [
        f"Known relationship: {seen.source} to {seen.target} ({', '.join(seen.tags)})"
        for seen in [seen for seen in related if seen.source in present and seen.target in present][:10]
    ]
    return "\n".join([*lines, *(f"Known fact: {shorten(fact.text, 300)}" for fact in known)])


def _dates(messages: list[Any], ctx: InnerContext) -> str:
    zone, firsts = ctx.now().tzinfo, dict[str, str]()
    for line in messages:
        firsts.setdefault(f"{datetime.fromisoformat(line['time']).astimezone(zone):%A %Y-%m-%d}", line["text"])
    first, *later = firsts
    since = "".join(f' From "{shorten(firsts[day], 40)}" on, they are of {day}.' for day in later)
    return f'The messages are of {first}.{since} In a claim, write a day such as "tomorrow" as its date.'


def _from_template(template: str, character: Character, setting: str, lines: list[Any], ctx: InnerContext) -> str:
    def starting(words: str) -> str:
        return "\n".join(line.removeprefix(words) for line in setting.split("\n") if line.startswith(words))

    recent = transcript(lines)
    values = {"recentMessages": recent, "providers": setting, "entitiesInRoom": setting.partition("\n")[0]}
    values |= {"knownFacts": starting("Known fact: "), "existingRelationships": starting("Known relationship: ")}
    values |= {
        "roomType": "group" if ctx.world else "DM",
        **dict.fromkeys(("senderName", "senderId"), ctx.turn.user_name),
    }
    prompt = persona.filled(template, character, values)
    return prompt if "recentMessages" in persona.mentions(template) else f"{prompt}\n\n{recent}"


def _relationship(proposed: Any, entities: Mapping[str, str], ctx: InnerContext) -> Relationship:
    if not isinstance(proposed, dict):
        raise ValueError("it is not an object")
    roles = {"assistant": ctx.turn.agent_name, "agent": ctx.turn.agent_name}
    roles |= {} if ctx.world else dict.fromkeys(("user", ctx.user), ctx.turn.user_name)
    source, target = (_resolved(proposed.get(key), entities, roles) for key in ("sourceEntityId", "targetEntityId"))
    if source == target:
        raise ValueError("it relates someone to themselves")
    tags = proposed.get("tags") or []
    tags = [tag[:60] for tag in (tags if isinstance(tags, list) else [tags]) if isinstance(tag, str) and tag.strip()]
    return Relationship(source=source, target=target, tags=tags[:10])


def _resolved(reference: Any, entities: Mapping[str, str], roles: Mapping[str, str]) -> str:
    """An id, or a whole name that one entity alone has. "Al" is never taken for "Alice"."""
    if (reference := str(reference).strip()) in entities:
        return str(reference)
    wanted = reference.casefold()
    matches = [key for key, name in entities.items() if wanted in (key.casefold(), name.casefold())]
    if len(matches) == 1:
        return matches[0]
    if not matches and wanted in roles:
        return roles[wanted]
    raise ValueError(f'"{reference}" {"could be several people" if matches else "is nobody known"}')


def _has_news(state: State) -> bool:
    return bool(state["new_messages"])


reflection = Assessor(
    **described("reflection"), handler=_reflect, validate=_has_news, catches_up=True, model_calls=TYPED_ATTEMPTS
)
