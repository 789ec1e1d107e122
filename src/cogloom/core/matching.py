"""Whether an answer gives a known one, in so many words or nearly."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_SAME = {name: str(number) for number, name in enumerate(_NUMBERS)} | {
    "y": "yes",
    "n": "no",
    "percent": "%",
    "&": "and",
}
_WORD = re.compile(
    r"(?<![\w.])-?\d+(?:\.\d+)?(?![\w])|[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+[+#]*|[%&]"
)
_ARTICLES = ("a", "an", "the")


def words_of(text: str) -> list[str]:
    """Without case, accents, punctuation or articles. "1,000" is "1000", "2.50" is "2.5" and "three" is "3"."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    found = _WORD.findall(re.sub(r"(?<=\d),(?=\d{3}\b)", "", plain))
    words = [
        word.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", word) else _SAME.get(word, word) for word in found
    ]
    return [word for word in words if word not in _ARTICLES] or words


def mentions(answer: str, truth: str) -> bool:
    return bool(_places(_words_for(answer, truth), words_of(truth)))


def states(answer: str, truth: str) -> bool:
    """As whole words, and neither denied nor one of several guesses: "Paris or Lyon" does not state "Paris"."""
    wanted = words_of(truth)
    for sentence in (
        re.split(r"(?<=[^\W\d]{3}[.!?])\s+|\n", answer) if "\n" not in truth and ". " not in truth else [answer]
    ):
        said = _words_for(sentence, truth)
        for at in _places(said, wanted):
            before, after = said[max(at - 1, 0) : at], said[at + len(wanted) : at + len(wanted) + 1]
            is_listed = "or" in said and sentence.count(",") >= 1 and len(said) <= 4 * (sentence.count(",") + 3)
            if "or" in wanted or not ("or" in before + after or is_listed or before in (["not"], ["t"])):
                return True
    return False


def f1(answer: str, truth: str) -> float:
    said, wanted = words_of(answer), words_of(truth)
    shared = sum((Counter(said) & Counter(wanted)).values())
    return 2 * shared / (len(said) + len(wanted)) if said or wanted else 1.0


def _words_for(answer: str, truth: str) -> list[str]:
    if words_of(truth) == ["a"]:  # An option's letter, which only its capital tells from the article.
        return ["a" if word == "A" else "-" if word == "a" else word.casefold() for word in re.findall(r"\w+", answer)]
    return words_of(answer)


def _places(said: list[str], wanted: list[str]) -> list[int]:
    return [at for at in range(len(said)) if wanted and said[at : at + len(wanted)] == wanted]
