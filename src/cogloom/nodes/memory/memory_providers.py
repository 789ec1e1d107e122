"""The providers that read memory. Each gives its lines with the most relevant first."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Item, id_of_reflected
from cogloom.core.messages import text_of
from cogloom.core.plugin import Provider
from cogloom.core.state import State
from cogloom.core.workspace import Workspace
from cogloom.util.passages import excerpt
from cogloom.util.values import shorten
from cogloom.util.words import terms

_MOST = 20
_MOST_RETIRED = 3  # Beside one fact.
_CANDIDATES = 100  # Many are repeats, in view already, or outdated.
_IN_VIEW = 8  # The thread's last messages, which the nodes that follow show anyway.
_SHORT_QUERY = 3
_SIMILAR_TASK = 0.65
_SURELY_RELEVANT = 0.7


def query_of(state: State) -> str:
    """A follow-up such as "and the other one?" says too little alone."""
    asked = [text_of(message.get("content")) for message in state["messages"][-3:] if message["role"] == "user"]
    is_vague = len(terms(state["input"][:1000])) < _SHORT_QUERY and state["input"].lower().startswith(
        ("and ", "what about")
    )
    steps = [step.goal for step in Workspace.of(state).ready] if "plan" in state else []
    return " ".join(steps or (asked if is_vague or not state["input"] else [state["input"]]))


def _found(state: State, ctx: InnerContext, kind: str, least: float = 0) -> Sequence[Item]:
    threshold = max(least, state["threshold"])
    return ctx.memory.search(query_of(state), kind=kind, k=_CANDIDATES, threshold=threshold)


def _line(item: Item, text: str) -> dict[str, Any]:
    return {"id": item.id, "text": text, "order": item.time.timestamp() if item.time else 0}


def _facts(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    """A model's correction may be wrong. So a fact that one retired is still found, and shown beside its successor."""
    zone = ctx.now().tzinfo
    found = ctx.memory._search_all_versions(query_of(state), _CANDIDATES, state["threshold"])
    versions = {fact.id: fact for fact in ctx.memory.history()} if found else {}
    retired_by = defaultdict(list)
    for old in versions.values():
        retired_by[old.superseded_by].append(old)

    def dated(fact: Item) -> str:
        speaker = f"{fact.speaker}: " if fact.speaker else ""
        day = f" (as of {fact.time.astimezone(zone):%Y-%m-%d})" if fact.time else ""
        return f"{speaker}{shorten(fact.text, 1000)}{day}"

    shown: dict[str, tuple[Item, dict[str, Item]]] = {}  # By id, a current fact and the retired ones that go with it.
    for hit in found:
        if current := _current_version(hit, versions):
            replaced = retired_by[current.id][-_MOST_RETIRED:] if _is_reflected(current) else []
            _, retired = shown.setdefault(current.id, (current, {old.id: old for old in replaced}))
            if hit.superseded_by and len(retired) < _MOST_RETIRED:
                retired.setdefault(hit.id, hit)
    lines = {}
    for current, retired in shown.values():
        text = dated(current) + "".join(
            f" [Earlier, and perhaps outdated by this: {dated(old)}]" for old in retired.values()
        )
        lines[text] = _line(current, text)
    return list(lines.values())[:_MOST]


def _is_reflected(fact: Item) -> bool:
    return fact.id == id_of_reflected(fact.source, fact.text)


def _current_version(fact: Item, versions: dict[str, Item]) -> Item | None:
    """Returns the fact or the one that now stands for it. None if a person, and not a model, retired it."""
    successor = versions.get(fact.superseded_by or "")
    if fact.superseded_by and not (successor and _is_reflected(successor)):
        return None
    for _ in versions:
        fact = versions.get(fact.superseded_by or "", fact)
        if not fact.superseded_by:
            break
    return fact


def _past_messages(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    is_settled = state.get("compacted", {}).get("run_id") == ctx.run_id  # Else a `compact` may yet evict them.
    in_view = (
        state["messages"]
        if is_settled
        else state["messages"][-1 if "compacts" in ctx.graph_traits else -_IN_VIEW - 1 :]
    )
    seen, query = {state["input"].strip(), *(text_of(m.get("content")).strip() for m in in_view)}, query_of(state)
    found = [said for said in _found(state, ctx, "message") if said.text not in seen]
    versions = {fact.id: fact for fact in ctx.memory.history()} if found else {}
    lines = {
        said.text: _line(said, f"{said.time:%Y-%m-%d}, {said.speaker or said.role}: {excerpt(said.text, query)}")
        for said in found
        if not _is_outdated(said, versions) and not _only_asks(said) and not _is_idle_reply(said, query)
    }
    return list(lines.values())[:_MOST]


def _is_idle_reply(said: Item, query: str) -> bool:
    """A reply ranks high beside the message that it answered, and a small model repeats it whatever it says."""
    is_close = getattr(said, "score", 0) >= _SURELY_RELEVANT or set(terms(said.text)) & set(terms(query))
    return said.role == "assistant" and not is_close


def _only_asks(said: Item) -> bool:
    return said.text.endswith("?") and len(said.text) < 60 and not any(mark in said.text for mark in ".,!;")


def _is_outdated(said: Item, versions: dict[str, Item]) -> bool:
    """A fact that was corrected must not come back through the messages that stated or repeated it."""
    words = set(terms(said.text))
    for old in versions.values():
        if old.kind == "fact" and (new := versions.get(old.superseded_by or "")) and said.id != new.source:
            retracted = set(terms(old.text)) - set(terms(new.text)) or set(terms(old.text)[1:])
            is_earlier = bool(said.time and new.time and said.time <= new.time)
            if said.id == old.source or (retracted and retracted <= words and is_earlier):
                return True
    return False


def _relationships(state: State, ctx: InnerContext) -> list[str]:
    names, query = ctx.memory.entities(), set(terms(query_of(state)))
    usual = {ctx.turn.user_name, ctx.turn.agent_name}

    def matters(entity: str) -> bool:
        return entity == ctx.turn.user_name or bool(query & set(terms(names.get(entity, entity))))

    return [
        f"{names.get(seen.source, seen.source)} to {names.get(seen.target, seen.target)}: "
        f"{', '.join(seen.tags) or 'no tags'} (interactions: {seen.interactions})"
        for seen in ctx.memory.relationships()
        if (matters(seen.source) or matters(seen.target))
        and not ({seen.source, seen.target} == usual and set(seen.tags) <= {"dm_interaction"})  # That says nothing.
    ][:_MOST]


def _feedback(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    return [_line(wish, shorten(wish.text, 500)) for wish in reversed(ctx.memory.list(kind="feedback")[-_MOST:])]


def _lessons(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    found = _found(state, ctx, "lesson", _SIMILAR_TASK)[:2]
    return [_line(lesson, lesson.text.replace("\n", "\n  ")) for lesson in found]


relationships = Provider("relationships", _relationships, "Who has dealt with whom")
past_messages = Provider("past_messages", _past_messages, "Said in earlier conversations")
facts = Provider("facts", _facts, "What you know")
feedback = Provider("feedback", _feedback, "How this person wants you to answer (the last wish wins)")
lessons = Provider("lessons", _lessons, "From similar tasks that you did before")
