"""Whether an answer gives a known one, in so many words or nearly."""

import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Any

import regex as re

from cogloom.util.numbers import NUMBER, compiled, shortest, with_digits

_SAME = {"percent": "%", "&": "and", "\u2260": "!=", "\u2264": "<=", "\u2265": ">=", "\u00d7": "*", "\u2044": "/"}
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = re.compile(
    rf"""{NUMBER} | [{_UNSPACED}]\p{{M}}* | \p{{Hangul}}+
    | [[\p{{L}}\p{{M}}]--[{_UNSPACED}\p{{Hangul}}]]+ (?:\+\++|\#|[+\u2212](?![\w(]))?
    | [!<>]= | [[\p{{Sc}}\p{{Sm}}%&^\u266d]--[|]] | (?<=(?:[\d)]|\b[a-z])\ ?)[/*](?=\ ?(?:[\d(]|[a-z]\b))""",
    re.VERBOSE | re.VERSION1,
)
_SIGNS = ("$", "€", "£", "¥")
_ITEMS = re.compile(r"\s*(?:,(?!\d)|;|\bor\b(?! (?:so|more|less)\b))\s*(?:or\b\s*)?")
_TAKES_PARTICLES = re.compile(r"[\p{Hangul}\p{Arabic}\p{Hebrew}]{2}")
_KOREAN_ENDING = re.compile("입니다|이에요|예요|이다|[은는이가을를에의]")  # One syllable alone begins many other words.
# "no" denies only with a word between, as in "no longer", since "no Brasil" is "in Brazil".
_DENIALS = {"not", "never", "non", "cannot", "nicht", "kein", "keine", "pas", "nao", "niet", "не", "不"}
_BETWEEN = {"be", "been", "being", "yet", "longer", "currently", "in", "at", "on", "mehr", "es", "e", "是", "在"}
_NUMBERED = {"version", "v", "release", "section", "chapter"}  # After which 1.10 is not 1.1.
_NOT_A_WORD = "."  # Stands for a comma or the like, past which nothing is denied.


def words_of(text: str) -> list[str]:
    """Without case, accents, punctuation or articles. Each number is in one form, and a symbol is a word."""
    return [shortest(word) for word in _words(text) if word != _NOT_A_WORD]


@lru_cache(maxsize=32)  # A truth is wanted several times over.
def _words(text: str) -> list[str]:
    plain = compiled(r"(?<=\d)(?=[²³¹\u2070-\u2079])").sub(
        "^", unicodedata.normalize("NFC", text).replace("\u2260", "!=")
    )
    plain = unicodedata.normalize("NFC", compiled("[\u0300-\u036f]").sub("", unicodedata.normalize("NFKD", plain)))
    plain = compiled(r"(?<!\d ?|\p{Latin})\u2013|\u2212").sub("-", plain)
    plain = compiled(r"(?<=\b[A-Za-z]{1,2})-(?![\w(-])").sub("\u2212", plain)  # As in a grade, or a blood group.
    plain = compiled(r"\\[dt]?frac\{(\w+)\}\{(\w+)\}").sub(r"\1/\2", compiled("(?i)n['\u2019]t\\b").sub(" not", plain))
    # A capital A is a letter, unless it opens a sentence and a word follows.
    plain = compiled(r"(?<=^|[.!?] )A(?= (?!is\b)\w)|(?<![\w-])a(?![\w-])(?= \w)|\b(?i:an|the)\b(?= \S)").sub(
        " ", plain
    )
    plain = compiled(r"\b(\d+)/(\d+)/(\d+)\b").sub(r"\1-\2-\3", compiled(r"-(\p{Sc})").sub(r"\1 -", plain))
    clauses = compiled(r"[,;:!?.\u3002\u3001](?![\d=])").split(with_digits(plain))
    words = [_SAME.get(word, word) for clause in clauses for word in (*_WORD.findall(clause), _NOT_A_WORD)]
    return [{"y": "yes", "n": "no"}.get(words[0], words[0])] if set(words[1:]) == {_NOT_A_WORD} else words


def mentions(answer: str, truth: str) -> bool:
    return bool(_places(_words(answer), truth))


def states(answer: str, truth: str) -> bool:
    """As whole words, and neither denied nor one of several guesses: "Paris or Lyon" does not state "Paris"."""
    wanted = words_of(truth)
    is_plain = len(_ITEMS.split(truth)) == 1 and not compiled(r"\n|[.!?] ").search(truth)
    for sentence in compiled(r"(?<=[^\W\d]{3}[.!?])\s+|\n").split(answer) if is_plain else [answer]:
        said = _words(sentence)
        is_said = any(not _is_denied(said, at) for at in _places(said, truth))
        if is_said and not (is_plain and _is_a_guess(sentence, wanted)):
            return True
    return False


def _is_denied(said: list[str], at: int) -> bool:
    start = at
    while at and said[at - 1] in _BETWEEN:
        at -= 1
    return at > 0 and (said[at - 1] in _DENIALS or (said[at - 1] == "no" and at < start))


def _is_a_guess(sentence: str, wanted: list[str]) -> bool:
    """Whether it is one of several short items that "or" joins, or of four or more. Three may be an address."""
    if len(parts := _ITEMS.split(sentence)) == 1:
        return False
    items = [[word for word in words_of(item) if word not in _SIGNS] for item in parts]
    length = 0 if compiled(r", (so|but|then|which)\b").search(sentence) else len(wanted) + 1
    is_listed = all(len(item) <= length for item in items[1:]) and any(item[-len(wanted) :] == wanted for item in items)
    return is_listed and ((len(items) > 3 and items[-1][:1] != ["and"]) or bool(compiled(r"\bor\b").search(sentence)))


def f1(answer: str, truth: str) -> float:
    said, wanted = ([word for word in words_of(text) if word not in _SIGNS] for text in (answer, truth))
    shared = sum((Counter(said) & Counter(wanted)).values())
    return 2 * shared / (len(said) + len(wanted)) if said or wanted else 1.0


def _places(said: list[str], truth: str) -> list[int]:
    wanted = [word for word in _words(truth) if word != _NOT_A_WORD]
    places = [at for at, word in enumerate(said) if word != _NOT_A_WORD]
    starts = range(len(places) - len(wanted) + 1) if wanted else ()
    return [
        places[start]
        for start in starts
        if all(
            _fits(said[at], each, said[at - 1])
            for at, each in zip(places[start : start + len(wanted)], wanted, strict=True)
        )
    ]


def _fits(said: str, wanted: str, before: str) -> bool:
    if said == wanted or wanted.isascii():
        return said == wanted or (shortest(said) == shortest(wanted) and before not in _NUMBERED)
    if compiled(r"\p{Cyrillic}").match(wanted):
        return bool(_russian().stemWord(said) == _russian().stemWord(wanted))
    return wanted in said and bool(
        _TAKES_PARTICLES.match(wanted) or _KOREAN_ENDING.fullmatch(said.removeprefix(wanted))
    )


def _russian() -> Any:
    import snowballstemmer

    return snowballstemmer.stemmer("russian")  # A stemmer keeps state, so threads cannot share one.
