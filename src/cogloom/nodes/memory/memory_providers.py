"""The providers that read memory. Each gives its lines with the most relevant first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Item, id_of_reflected
from cogloom.core.messages import Message, text_of
from cogloom.core.plugin import Provider
from cogloom.core.state import State, last_messages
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
    """Returns what to search memory for: the goals of the steps that are ready, or else what the user asked."""
    if "plan" in state:
        goals = [step.goal for step in Workspace.of(state).ready]
        if goals:
            return " ".join(goals)
    question: str = state["input"]
    if question and not _is_follow_up(question):
        return question
    latest = last_messages(state, 3)
    return " ".join(text_of(message.get("content")) for message in latest if message["role"] == "user")


def _is_follow_up(question: str) -> bool:
    """Says whether a question says too little alone, as "and the other one?" does."""
    return len(terms(question[:1000])) < _SHORT_QUERY and question.lower().startswith(("and ", "what about"))


def _search(state: State, ctx: InnerContext, kind: str, least: float = 0) -> Sequence[Item]:
    threshold = max(least, state["threshold"])
    return ctx.memory.search(query_of(state), kind=kind, k=_CANDIDATES, threshold=threshold)


def _line(item: Item, text: str) -> dict[str, Any]:
    return {"id": item.id, "text": text, "order": item.time.timestamp() if item.time else 0}


def _versions_by_id(ctx: InnerContext) -> dict[str, Item]:
    """Returns every version of each item that was ever corrected."""
    return {item.id: item for item in ctx.memory.history()}


@dataclass
class _ShownFact:
    current: Item
    retired: dict[str, Item]  # Its earlier versions that are shown beside it, by id.


def _facts(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    """Returns a line for each relevant fact.

    A model's correction may be wrong. So a fact that one retired is still found, and shown beside its successor.
    """
    found = ctx.memory._search_all_versions(query_of(state), _CANDIDATES, state["threshold"])
    if not found:
        return []
    lines = {}
    for fact in _group_by_current_version(found, _versions_by_id(ctx)):
        text = _describe_fact(fact.current)
        for old in fact.retired.values():
            text += f" [Earlier, and perhaps outdated by this: {_describe_fact(old)}]"
        lines[text] = _line(fact.current, text)
    return list(lines.values())[:_MOST]


def _group_by_current_version(found: Sequence[Item], versions: dict[str, Item]) -> list[_ShownFact]:
    retired_by = defaultdict(list)
    for old in versions.values():
        retired_by[old.superseded_by].append(old)

    shown: dict[str, _ShownFact] = {}
    for hit in found:
        current = _current_version(hit, versions)
        if current is None:
            continue
        if current.id not in shown:
            replaced = retired_by[current.id][-_MOST_RETIRED:] if _is_reflected(current) else []
            shown[current.id] = _ShownFact(current, {old.id: old for old in replaced})
        retired = shown[current.id].retired
        if hit.superseded_by and len(retired) < _MOST_RETIRED:
            retired.setdefault(hit.id, hit)
    return list(shown.values())


def _describe_fact(fact: Item) -> str:
    text = shorten(fact.text, 1000)
    if fact.speaker:
        text = f"{fact.speaker}: {text}"
    if fact.time:
        text += f" (as of {fact.time:%Y-%m-%d})"
    return text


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
    in_view = {text_of(message.get("content")).strip() for message in _messages_in_view(state, ctx)}
    in_view.add(state["input"].strip())
    query = query_of(state)
    found = [message for message in _search(state, ctx, "message") if message.text not in in_view]
    if not found:
        return []
    versions = _versions_by_id(ctx)
    lines = {}
    for message in found:
        if _is_outdated(message, versions) or _only_asks(message) or _is_idle_reply(message, query):
            continue
        text = f"{message.time:%Y-%m-%d}, {message.speaker or message.role}: {excerpt(message.text, query)}"
        lines[message.text] = _line(message, text)
    return list(lines.values())[:_MOST]


def _messages_in_view(state: State, ctx: InnerContext) -> list[Message]:
    """Returns the messages that the nodes which follow are sure to show."""
    if state.get("compacted", {}).get("run_id") == ctx.run_id:
        return list(state["messages"])
    if "compacts" in ctx.graph_traits:  # A `compact` may yet evict the others.
        return last_messages(state, 1)
    return last_messages(state, _IN_VIEW + 1)


def _is_idle_reply(message: Item, query: str) -> bool:
    """Says whether a message is the agent's, and has little to do with the query.

    A reply ranks high beside the message that it answered, and a small model repeats it whatever it says.
    """
    if message.role != "assistant" or getattr(message, "score", 0) >= _SURELY_RELEVANT:
        return False
    return set(terms(message.text)).isdisjoint(terms(query))


def _only_asks(message: Item) -> bool:
    text = message.text
    return text.endswith("?") and len(text) < 60 and not any(mark in text for mark in ".,!;")


def _is_outdated(message: Item, versions: dict[str, Item]) -> bool:
    """Says whether a message stated or repeated a fact that was corrected, which must not come back through it."""
    words = set(terms(message.text))
    for old in versions.values():
        new = versions.get(old.superseded_by or "")
        if old.kind != "fact" or new is None or message.id == new.source:
            continue
        if message.id == old.source:
            return True
        retracted = set(terms(old.text)) - set(terms(new.text)) or set(terms(old.text)[1:])
        is_earlier = message.time and new.time and message.time <= new.time
        if retracted and retracted <= words and is_earlier:
            return True
    return False


def _relationships(state: State, ctx: InnerContext) -> list[str]:
    names = ctx.memory.entities()
    query = set(terms(query_of(state)))
    user = ctx.turn.user_name
    user_and_agent = {user, ctx.turn.agent_name}

    def name_of(entity: str) -> str:
        return names.get(entity, entity)

    def matters(entity: str) -> bool:
        return entity == user or not query.isdisjoint(terms(name_of(entity)))

    lines = []
    for pair in ctx.memory.relationships():
        says_nothing = {pair.source, pair.target} == user_and_agent and set(pair.tags) <= {"dm_interaction"}
        if (matters(pair.source) or matters(pair.target)) and not says_nothing:
            tags = ", ".join(pair.tags) or "no tags"
            lines.append(
                f"{name_of(pair.source)} to {name_of(pair.target)}: {tags} (interactions: {pair.interactions})"
            )
    return lines[:_MOST]


def _feedback(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    return [_line(wish, shorten(wish.text, 500)) for wish in reversed(ctx.memory.list(kind="feedback")[-_MOST:])]


def _lessons(state: State, ctx: InnerContext) -> list[dict[str, Any]]:
    found = _search(state, ctx, "lesson", _SIMILAR_TASK)[:2]
    return [_line(lesson, lesson.text.replace("\n", "\n  ")) for lesson in found]


relationships = Provider("relationships", _relationships, "Who has dealt with whom")
past_messages = Provider("past_messages", _past_messages, "Said in earlier conversations")
facts = Provider("facts", _facts, "What you know")
feedback = Provider("feedback", _feedback, "How this person wants you to answer (the last wish wins)")
lessons = Provider("lessons", _lessons, "From similar tasks that you did before")
