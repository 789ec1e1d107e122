"""Names and sentences that no model has seen, so that only reading can give the answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from random import Random

_OPENINGS = "Bal Bren Cal Cor Dal Dren Fal Fen Gar Hal Jor Kel Lor Mar Nor Or Pel Quen Ros Sel Tal Tor Ul Var Wen Zor"
_MIDDLES = "a e i o u an en in ar er or el il"
_FACT_ENDINGS = "vik mund stead holm rith dane loch brin"
_FILLER_ENDINGS = "wick mont shaw ford gard sen ton ley"
_SLOT = re.compile(r"\{(\w+)\}")


class Inventor(Random):
    """A seeded source of names, numbers and sentences.

    For facts it never gives one name or number twice. Its names for filler differ from its names for facts.
    """

    def __init__(self, *seed: object, is_filler: bool = False) -> None:
        super().__init__(" ".join(map(str, seed)))
        self._is_filler = is_filler
        self._given: set[str] = set()

    def name(self) -> str:
        endings = _FILLER_ENDINGS if self._is_filler else _FACT_ENDINGS
        parts = [_OPENINGS.split(), _MIDDLES.split(), endings.split()]
        return self._draw_unused(lambda: "".join(map(self.choice, parts)))

    def number(self, digits: int = 5) -> str:
        return self._draw_unused(lambda: str(self.randrange(10 ** (digits - 1), 10**digits)))

    def _draw_unused(self, draw: Callable[[], str]) -> str:
        value = draw()
        while value in self._given and not self._is_filler:
            value = draw()
        self._given.add(value)
        return value

    def fill_template(self, template: str, words: Mapping[str, Sequence[str]]) -> str:
        """Fills a template's slots. {name} and {count} are invented, and any other is drawn from `words`."""

        def fill_slot(slot: re.Match[str]) -> str:
            if slot[1] in words:
                return self.choice(words[slot[1]])
            if slot[1] == "name":
                return self.name()
            return str(self.randrange(2, 60))

        text = _SLOT.sub(fill_slot, template)
        return text[0].upper() + text[1:]
