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
_SURE = 0.99  # The embedded model finds most pairs contradictory, and is surer of those that are.


def says_the_same(claim: str, known: str) -> bool:
    return plain_words(claim) == plain_words(known)


def plain_words(text: str) -> list[str]:
    words = re.findall(r"\w+|[-+#%$€£<>]", text.casefold())
    return [word for word in words if word not in ("a", "an", "the", "now", "still")]


def named_in(supersedes: Any, current: Sequence[Item]) -> list[Item]:
    """Returns the facts that the model named, if they exist."""
    references = supersedes if isinstance(supersedes, list) else [supersedes]
    facts = [_find_fact(str(reference), current) for reference in references if reference]
    return [fact for fact in facts if fact]


def _find_fact(reference: str, current: Sequence[Item]) -> Item | None:
    def likeness(fact: Item) -> float:
        if reference == fact.id or same_wording(reference) == same_wording(fact.text):
            return 2
        ours = set(terms(reference))
        theirs = set(terms(fact.text))
        return min(share(ours, theirs), share(theirs, ours))

    nearest = max(current, key=likeness, default=None)
    if nearest and likeness(nearest) >= 0.75:
        return nearest
    return None


class SecondLook:
    """Asks a small model, one pair at a time, whether a new fact replaces a known one.

    Such a model names facts that still hold, and misses those that do not. Asked about one pair, it does better.
    """

    def __init__(self, ctx: InnerContext) -> None:
        self._ctx = ctx
        self._checks_left = MOST_CHECKS

    async def find_outdated(self, claim: str, message: str, named: list[Item], current: Sequence[Item]) -> list[Item]:
        """Returns the facts that a claim replaces, from among those that were named and those most like it."""
        words = set(terms(f"{claim} {message}"))
        likeliest_last = sorted(current, key=lambda old: (old in named, len(words.intersection(terms(old.text)))))
        outdated = []
        for old in reversed(likeliest_last[-_CANDIDATES:]):
            if await self._is_replaced(old, old in named, claim, message):
                outdated.append(old)
        return outdated

    async def _is_replaced(self, old: Item, is_named: bool, claim: str, message: str) -> bool:
        """Asks whether both can be true, and then whether the claim is a correction.

        Either question alone retires too many facts that still hold.
        """
        both = await self._chance("check_both", old=old.text, claim=claim)
        if both is not None and both > 0.5:
            return False
        clash = await self._chance("check_correction", old=old.text, claim=claim, said=message)
        return is_named if clash is None else clash > _SURE

    async def _chance(self, prompt: str, **variables: Any) -> float | None:
        if not self._checks_left:
            return None
        self._checks_left -= 1
        return await self._ctx.chance(PromptSettings().messages(self._ctx, prompt, {}, **variables))
