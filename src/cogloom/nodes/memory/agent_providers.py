"""The providers that tell an agent who it is, what it has and how the conversation is going."""

from typing import Any

from cogloom.agents.persona import filled
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Filter, Scope
from cogloom.core.plugin import Provider
from cogloom.core.state import State
from cogloom.loop.thread import spoken
from cogloom.nodes.memory.memory_providers import query_of
from cogloom.util.values import shorten

_RECENT, _PASSAGES, _TOO_MUCH = 32, 4, 4


def _character(state: State, ctx: InnerContext) -> list[str]:
    character = ctx.character
    return filled("Your name is {{agentName}}.\n{{bio}}", character, {}).split("\n") if character else []


def _knowledge(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    if ctx.character is None:
        return []
    hits = ctx.turn.store.search(
        Scope(user="", agent=ctx.character.name), query_of(state)[:10_000], Filter(), _PASSAGES
    )
    close = [hit for hit in hits if hit.score >= max(state.get("threshold", 0.2), hits[0].score / 2)]
    return [{"id": hit.id, "text": shorten(hit.text, 1200), "order": hit.score} for hit in close]


def _recent_messages(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    turns = reversed(list(enumerate(spoken(state)[-_RECENT:])))
    return [{"text": f"{m.get('name') or m['role']}: {shorten(m['content'], 600)}", "order": at} for at, m in turns]


def _time(state: State, ctx: InnerContext) -> str:
    return f"It is {ctx.now():%A, %Y-%m-%d %H:%M %Z}."


def _capabilities(state: State, ctx: InnerContext) -> list[str]:
    return [f"{tool.name}: {shorten(tool.description.partition(chr(10))[0], 200)}" for tool in ctx.tools]


async def _services(state: State, ctx: InnerContext) -> list[str]:
    reports = await ctx.agent._lifecycle.services.health() if ctx.agent else []
    return [f"{report['name']} is {'working' if report['healthy'] else 'down'}" for report in reports]


def _anxiety(state: State, ctx: InnerContext) -> list[str]:
    turns = spoken(state)[-8:]
    ours, theirs = (sum(len(m["content"]) for m in turns if m["role"] == role) for role in ("assistant", "user"))
    worries = {
        "You have said far more than the others. Be brief.": ours > _TOO_MUCH * (theirs + len(state["input"])),
        "You have spoken twice without an answer. Do not press.": [m["role"] for m in turns[-2:]] == ["assistant"] * 2,
        "Others share this thread. Leave them room.": bool(ctx.world),
    }
    return [worry for worry, holds in worries.items() if holds] or ["Say what is needed, and no more."]


character = Provider("character", _character, "Who you are")
knowledge = Provider("knowledge", _knowledge, "From your own notes")
recent_messages = Provider("recent_messages", _recent_messages)
time = Provider("time", _time)
capabilities = Provider("capabilities", _capabilities, "What you can do")
services = Provider("services", _services)
anxiety = Provider("anxiety", _anxiety, "Mind your manner")
