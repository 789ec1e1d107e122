"""Whether an answer gives a known one, in so many words or nearly."""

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
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"(?:(?<![\w.])-)?(?:\d+(?:\.\d+)*|(?<![\w.])\.\d+)|[{_UNSPACED}]|(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0e7f])+[+#]*|[%&<>=€£¥$]"
)
_SIGNS = ("$", "€", "£", "¥")
_ITEMS = re.compile(r"\s*(?:,(?!\d{3})|;|\bor\b(?! (?:so|more|less)\b))\s*(?:or\b\s*)?", re.I)


def words_of(text: str) -> list[str]:
    """Without case, accents, punctuation or articles. "1,000" is "1000", "$2.50" is "$2.5" and "three" is "3"."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).replace("\u2212", "-")
    plain = re.sub(r"-([$€£¥])", r"\1 -", re.sub(r"(?<=\d),(?=\d{3}\b)", "", plain))
    # A capital A is a letter, unless it opens a sentence and a word follows.
    plain = re.sub(r"(?:(?<=^)|(?<=[.!?] ))A(?= \w)|(?<![\w-])a(?![\w-])(?= \w)|\b(?i:an|the)\b(?= \S)", " ", plain)
    plain = re.sub(r"(?<=\d)\.0+(?![\d.]\d|\d)", "", re.sub(r"([$€£¥] ?-?\d+\.\d)0\b", r"\1", plain))
    return [_SAME.get(word, word) for word in _WORD.findall(plain.casefold())]


def mentions(answer: str, truth: str) -> bool:
    return bool(_places(words_of(answer), words_of(truth)))


def states(answer: str, truth: str) -> bool:
    """As whole words, and neither denied nor one of several guesses: "Paris or Lyon" does not state "Paris"."""
    wanted = words_of(truth)
    is_plain = len(_ITEMS.split(truth)) == 1 and not re.search(r"\n|[.!?] ", truth)
    for sentence in re.split(r"(?<=[^\W\d]{3}[.!?])\s+|\n", answer) if is_plain else [answer]:
        said = words_of(sentence)
        is_said = any(said[max(at - 1, 0) : at] not in (["not"], ["t"]) for at in _places(said, wanted))
        if is_said and not (is_plain and _is_a_guess(sentence, wanted)):
            return True
    return False


def _is_a_guess(sentence: str, wanted: list[str]) -> bool:
    """Whether it is one of several short items that "or" joins, or of four or more. Three may be an address."""
    items = [[word for word in words_of(item) if word not in _SIGNS] for item in _ITEMS.split(sentence)]
    length = 0 if re.search(r", (so|but|then|which)\b", sentence) else len(wanted) + 1
    is_listed = (
        len(items) > 1
        and all(len(item) <= length for item in items[1:])
        and any(item[-len(wanted) :] == wanted for item in items)
    )
    return is_listed and (len(items) > 3 or re.search(r"\bor\b", sentence, re.I) is not None)


def f1(answer: str, truth: str) -> float:
    said, wanted = ([word for word in words_of(text) if word not in _SIGNS] for text in (answer, truth))
    shared = sum((Counter(said) & Counter(wanted)).values())
    return 2 * shared / (len(said) + len(wanted)) if said or wanted else 1.0


def _places(said: list[str], wanted: list[str]) -> list[int]:
    return [at for at in range(len(said)) if wanted and said[at : at + len(wanted)] == wanted]
