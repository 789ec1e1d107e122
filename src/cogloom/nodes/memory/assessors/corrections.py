"""Which known facts a new one repeats or replaces. A model decides that: opposites are the nearest texts of all."""

import re
from collections.abc import Sequence
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Item
from cogloom.nodes.prompt_settings import PromptSettings
from cogloom.util.words import same_wording, share, terms

MOST_CHECKS = 12
_CANDIDATES = 3


def says_the_same(claim: str, known: str) -> bool:
    return _plain(claim) == _plain(known)


def _plain(text: str) -> list[str]:
    words = re.findall(r"\w+|[-+#%$€£<>]", text.casefold())
    return [word for word in words if word not in ("a", "an", "the", "now", "still")]


def named_in(supersedes: Any, current: Sequence[Item]) -> list[Item]:
    """The facts that the model named, if they exist."""
    references = [str(each) for each in (supersedes if isinstance(supersedes, list) else [supersedes]) if each]
    return [old for reference in references if (old := _meant(reference, current))]


def _meant(reference: str, current: Sequence[Item]) -> Item | None:
    def likeness(fact: Item) -> float:
        if reference == fact.id or same_wording(reference) == same_wording(fact.text):
            return 2
        ours, theirs = set(terms(reference)), set(terms(fact.text))
        return min(share(ours, theirs), share(theirs, ours))

    nearest = max(current, key=likeness, default=None)
    return nearest if nearest and likeness(nearest) >= 0.75 else None


class SecondLook:
    """A small model names facts that still hold, and misses those that do not. Asked about one pair, it does better."""

    def __init__(self, ctx: InnerContext) -> None:
        self._ctx, self._left = ctx, MOST_CHECKS

    async def outdated(self, claim: str, said: str, named: list[Item], current: Sequence[Item]) -> list[Item]:
        words = set(terms(f"{claim} {said}"))
        nearest = sorted(current, key=lambda old: (old in named, len(words.intersection(terms(old.text)))))[::-1]
        found = []
        for old in nearest[:_CANDIDATES]:
            chance = None
            if self._left:
                self._left -= 1
                variables: dict[str, Any] = {"old": old.text, "said": said, "claim": claim}
                chance = await self._ctx.chance(
                    PromptSettings().messages(self._ctx, "check_correction", {}, **variables)
                )
            if old in named if chance is None else chance > 0.5:
                found.append(old)
        return found
