"""Names and sentences that no model has seen, so that only reading can give the answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from random import Random

_OPENINGS = "Bal Bren Cal Cor Dal Dren Fal Fen Gar Hal Jor Kel Lor Mar Nor Or Pel Quen Ros Sel Tal Tor Ul Var Wen Zor"
_MIDDLES = "a e i o u an en in ar er or el il"
_ENDINGS = ("vik mund stead holm rith dane loch brin", "wick mont shaw ford gard sen ton ley")
_SLOT = re.compile(r"\{(\w+)\}")


class Inventor(Random):
    """It never gives one name or number twice. What it makes for filler differs from what it makes for facts."""

    def __init__(self, *seed: object, is_filler: bool = False) -> None:
        super().__init__(" ".join(map(str, seed)))
        self._is_filler, self._given = is_filler, set[str]()

    def name(self) -> str:
        parts = [_OPENINGS.split(), _MIDDLES.split(), _ENDINGS[self._is_filler].split()]
        return self._new(lambda: "".join(map(self.choice, parts)))

    def number(self, digits: int = 5) -> str:
        return self._new(lambda: str(self.randrange(10 ** (digits - 1), 10**digits)))

    def _new(self, make: Callable[[], str]) -> str:
        while (made := make()) in self._given and not self._is_filler:
            pass
        self._given.add(made)
        return made

    def filled(self, template: str, words: Mapping[str, Sequence[str]]) -> str:
        """{name} and {count} are invented, and any other slot is one of those `words`."""

        def word(slot: re.Match[str]) -> str:
            if slot[1] in words:
                return self.choice(words[slot[1]])
            return self.name() if slot[1] == "name" else str(self.randrange(2, 60))

        text = _SLOT.sub(word, template)
        return text[0].upper() + text[1:]
