"""The state that each visit was given, as its difference from that of an earlier visit.

So a list that grows in each of 5,000 visits is sent once, and the page has only to put the pieces together.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cogloom.core.state import Values
from cogloom.engine.recorded_states import GivenState, read_states
from cogloom.spec.sketch import Part, Sketch
from cogloom.viewer.story.salvage import Salvaged
from cogloom.viewer.story.texts import Texts
from cogloom.viewer.story.visits import Story, Visit
from cogloom.viewer.wording import without_blanks

_OF_AN_APP = "A LangGraph app keeps its own state, so the record has only what each of its nodes wrote."
_DAMAGED = "The record is damaged, so this is not known."
_OLD = "An earlier release recorded this run, without the keys' defaults and what a subgraph was given."


@dataclass(frozen=True)
class ShownState:
    difference: dict[str, Any] | None = None  # From the state of the visit `base`, the keys to `set` and to `extend`.
    note: str | None = None  # Why it is missing, or not whole.
    merging: tuple[str, ...] = ()  # The keys of the visit's update that are added to, and not replaced.
    items: Any = None  # The list that its node goes through.


def show_states(run: Salvaged, story: Story, history: list[Any]) -> dict[str, ShownState]:
    """Returns the state of each of a run's visits, by scope. `history` is the thread's messages from before the run."""
    shown = {visit.scope: ShownState(note=_OF_AN_APP if visit.started.foreign else _DAMAGED) for visit in story.visits}
    if run.start is None or run.unreadable or run.texts.has_lost_parts:
        return shown
    if run.start.is_wrapped:
        return dict.fromkeys(shown, ShownState(note=_OF_AN_APP))
    nodes = dict(_walk_nodes(run.sketch, ""))
    differences = _Differences(run.texts)

    def find_merges(path: str) -> dict[str, str]:
        return nodes[path][1].merges if path in nodes else {}

    try:
        for state in read_states(run.events, history, find_merges):
            visit = story.by_scope[state.visit.scope]
            items_key = nodes[visit.node][0].each if visit.node in nodes else None
            shown[visit.scope] = ShownState(
                difference=differences.describe(visit, state),
                note=None if state.is_whole else _OLD,
                merging=tuple(key for key in visit.update if state.keys[key].merge),
                items=state.values.get(items_key or ""),
            )
    except (LookupError, TypeError, ValueError, AttributeError):
        return shown  # A value is lost, or the visits do not follow from each other. The earlier states stand.
    return shown


def _walk_nodes(sketch: Sketch, prefix: str) -> Iterator[tuple[str, tuple[Part, Sketch]]]:
    """Yields each node's path, with the node and the graph that it is in."""
    for part in sketch.parts:
        yield prefix + part.name, (part, sketch)
        if part.inner:
            yield from _walk_nodes(part.inner, f"{prefix}{part.name}/")


class _Differences:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        # By pass and then scope, the states since the pass last had a single branch. That one comes first.
        self._recent: dict[str, dict[str, Values]] = defaultdict(dict)

    def describe(self, visit: Visit, state: GivenState) -> dict[str, Any]:
        """Returns a state as its difference from the last visit's or, at a join, from that before the split."""
        recent = self._recent[visit.pass_scope]
        candidates = visit.after if len(visit.after) == 1 else list(recent)[:1]
        base = next((scope for scope in candidates if scope in recent and scope != visit.scope), None)
        before = recent[base] if base else {}
        if not visit.started.in_branch:
            recent.clear()
        recent[visit.scope] = state.values

        replaced = {}
        extended = {}
        for key, value in state.values.items():
            if key in before and _is_same(before[key], value):
                continue
            addition = _find_addition(before.get(key), value)
            if addition:
                extended[key] = self._texts.pack(addition)
            else:
                replaced[key] = self._texts.pack(value) if base else self._texts.share(value)
        return without_blanks({"base": base, "set": replaced, "extend": extended})


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and one == other)


def _find_addition(before: Any, value: Any) -> Any:
    """Returns the items or the entries that make `value` of `before`, or None if it takes more than adding to it."""
    if isinstance(before, list) and isinstance(value, list) and value[: len(before)] == before:
        return value[len(before) :]
    if isinstance(before, dict) and isinstance(value, dict) and before.keys() <= value.keys():
        return {key: item for key, item in value.items() if key not in before or not _is_same(before[key], item)}
    return None
