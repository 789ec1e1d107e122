"""The providers that tell an agent who it is, what it has and how the conversation is going."""

from typing import Any

from cogloom.agents.persona import filled
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Filter, Scope
from cogloom.core.plugin import Provider
from cogloom.core.state import State
from cogloom.loop.thread import earlier_dialogue
from cogloom.nodes.memory.memory_providers import query_of
from cogloom.util.values import shorten

_RECENT_MESSAGES = 32
_PASSAGES = 4
_TOO_MUCH = 4  # Times as much as the others have said.


def _character(state: State, ctx: InnerContext) -> list[str]:
    if ctx.character is None:
        return []
    return filled("Your name is {{agentName}}.\n{{bio}}", ctx.character, {}).split("\n")


def _knowledge(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    if ctx.character is None:
        return []
    scope = Scope(user="", agent=ctx.character.name)
    hits = ctx.turn.store.search(scope, query_of(state)[:10_000], Filter(), _PASSAGES)
    close = [hit for hit in hits if hit.score >= max(state.get("threshold", 0.2), hits[0].score / 2)]
    return [{"id": hit.id, "text": shorten(hit.text, 1200), "order": hit.score} for hit in close]


def _recent_messages(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    lines = []
    for at, message in enumerate(earlier_dialogue(state, _RECENT_MESSAGES)):
        speaker = message.get("name") or message["role"]
        lines.append({"text": f"{speaker}: {shorten(message['content'], 600)}", "order": at})
    return lines[::-1]


def _time(state: State, ctx: InnerContext) -> str:
    return f"It is {ctx.now():%A, %Y-%m-%d %H:%M %Z}."


def _capabilities(state: State, ctx: InnerContext) -> list[str]:
    lines = []
    for tool in ctx.tools:
        first_line = tool.description.partition("\n")[0]
        lines.append(f"{tool.name}: {shorten(first_line, 200)}")
    return lines


async def _services(state: State, ctx: InnerContext) -> list[str]:
    if not ctx.agent:
        return []
    reports = await ctx.agent._lifecycle.services.health()
    return [f"{report['name']} is {'working' if report['healthy'] else 'down'}" for report in reports]


def _anxiety(state: State, ctx: InnerContext) -> list[str]:
    turns = earlier_dialogue(state, 8)
    ours = sum(len(turn["content"]) for turn in turns if turn["role"] == "assistant")
    theirs = sum(len(turn["content"]) for turn in turns if turn["role"] == "user") + len(state["input"])
    worries = []
    if ours > _TOO_MUCH * theirs:
        worries.append("You have said far more than the others. Be brief.")
    if [turn["role"] for turn in turns[-2:]] == ["assistant", "assistant"]:
        worries.append("You have spoken twice without an answer. Do not press.")
    if ctx.world:
        worries.append("Others share this thread. Leave them room.")
    return worries or ["Say what is needed, and no more."]


character = Provider("character", _character, "Who you are")
knowledge = Provider("knowledge", _knowledge, "From your own notes")
recent_messages = Provider("recent_messages", _recent_messages)
time = Provider("time", _time)
capabilities = Provider("capabilities", _capabilities, "What you can do")
services = Provider("services", _services)
anxiety = Provider("anxiety", _anxiety, "Mind your manner")
