"""Whether an answer gives a known one, in so many words or nearly."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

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
_LONE_LETTERS = {"y": "yes", "n": "no"}
_BOUNDS = "fewer|later|earlier|newer|older|younger|higher|lower|greater|longer|above|below|over|under"
_AFTER_A_FIGURE = rf"(?<=\d\S{{0,9}} (?:(?!(?:{_BOUNDS}) )\w{{1,12}} )?or)"  # It may have a unit.
# "18 or older" is one answer.
_OR = rf"\bor\b(?! (?:so|more|less)\b|{_AFTER_A_FIGURE} (?:{_BOUNDS})\b(?! ?\d))"
_ITEMS = re.compile(rf"(?:,(?!\d)|;|{_OR})\s*(?:or\b\s*)?")
_TAKES_PARTICLES = re.compile(r"[\p{Hangul}\p{Arabic}\p{Hebrew}]{2}")
_KOREAN_ENDING = re.compile("입니다|이에요|예요|이다|[은는이가을를에의]")  # One syllable alone begins many other words.
# "no" denies only with a word between, as in "no longer", since "no Brasil" is "in Brazil".
_DENIALS = {"not", "never", "non", "cannot", "nicht", "kein", "keine", "pas", "nao", "niet", "не", "不"}
_BETWEEN = {"be", "been", "being", "yet", "longer", "currently", "in", "at", "on", "mehr", "es", "e", "是", "在"}
# A decimal after a name is a version or the like, in which 3.10 is not 3.1. A name has a capital, or is one of these.
_NUMBERED = "v|version|release|section|chapter|clause|figure|table|python|node|java|ruby|php|go|rust|ios|macos|ubuntu"
_NAMED_DECIMAL = re.compile(
    rf"""\b(?P<name>\p{{Latin}}*\p{{Lu}}[\p{{Latin}}+\#]*(?:\.js)? | (?i:{_NUMBERED})) [*_`]* [\ \u00a0-]? [*_`]*
    (?P<number>\d+\.\d*[1-9]0*) (?!\.?\d)
    (?!\ ?(?:[\p{{Sc}}%°] | (?i:euros?|dollars?|pounds?|percent|eur|usd|gbp|[kcm]?[gml]|million|hours?|per|each)\b))""",
    re.VERBOSE,
)
# Words before an amount, which may have a capital and name nothing.
_BEFORE_AN_AMOUNT = re.compile(
    "about|around|approximately|roughly|exactly|only|just|over|under|at|for|is|answer|total|price|costs?|pay|fee|balance"
    "|usd|eur|gbp|chf|cad|aud|nzd|jpy|cny|inr|sek|nok|dkk|pln|brl|mxn|zar|rs|r",
    re.IGNORECASE,
)
# Such as "Which Python version" and "What is the latest release?", but not "What does the pro version cost?".
_ASKS_FOR_VERSION = re.compile(
    r"""\b(?:which|what) (?:\ (?!(?:is|are|was|were|does|do|did|will|would|the|of|in|for)\b)[\w.+\#]+){0,2}
        \ (?:version|release|section|chapter|clause)\b
    | \bwhat(?:\ is|\ was|['\u2019]s)\ (?:the|your|our|my) (?:\ (?!(?:of|in|for|on|under)\b)[\w.+\#]+){0,3}
        \ (?:version|release)(?:\ number)? (?:\ ?\?|\ (?:of|for|that)\b|$)""",
    re.VERBOSE | re.IGNORECASE,
)
_NOT_A_WORD = "."  # Stands for a comma or the like, past which nothing is denied.


def words_of(text: str, versions: Collection[str] = ()) -> list[str]:
    """Returns a text's words, without case, accents, punctuation or articles.

    Each number is in one form, unless that form is among `versions`. A symbol is a word.
    """
    return [_usual_form(word, versions) for word in _split_words(text) if word != _NOT_A_WORD]


def has_same_words(answer: str, truth: str, question: str = "") -> bool:
    """Whether an answer has the truth's words and no others."""
    versions = _find_versions(answer, truth, question)
    words = words_of(answer, versions)
    return words != [] and words == words_of(truth, versions)


def _find_versions(answer: str, truth: str, question: str) -> set[str]:
    """Returns the shortest form of each decimal that is a version.

    That is one which follows a name, as in "Python 3.10", or the truth to a question that asks for a version.
    """
    if _ASKS_FOR_VERSION.search(question):
        truth = f"version {truth}"
    found = [match for text in (answer, truth) for match in _NAMED_DECIMAL.finditer(text)]
    return {shortest(match["number"]) for match in found if not _BEFORE_AN_AMOUNT.fullmatch(match["name"])}


def _usual_form(word: str, versions: Collection[str]) -> str:
    number = shortest(word)
    return word if number in versions else number


def _words_without_currency(text: str, versions: Collection[str] = ()) -> list[str]:
    return [word for word in words_of(text, versions) if word not in _SIGNS]


@lru_cache(maxsize=32)  # A truth is wanted several times over.
def _split_words(text: str) -> list[str]:
    """Returns a text's words, with `_NOT_A_WORD` after each clause."""
    words = []
    for clause in compiled(r"[,;:!?.\u3002\u3001](?![\d=])").split(_normalise(text)):
        words += [_SAME.get(word, word) for word in _WORD.findall(clause)]
        words.append(_NOT_A_WORD)
    if set(words[1:]) == {_NOT_A_WORD}:
        return [_LONE_LETTERS.get(words[0], words[0])]
    return words


def _normalise(text: str) -> str:
    """Writes in one form what can be written in several. The order of the steps matters."""
    text = unicodedata.normalize("NFC", text).replace("\u2260", "!=")
    text = compiled(r"(?<=\b\d{1,3})[\u00a0\u202f\u2009'\u2019](?=\d{3}(?!\d))").sub("", text)  # Thousands.
    text = compiled(r"(?<=\d)(?=[²³¹\u2070-\u2079])").sub("^", text)  # Powers.
    text = compiled("[\u0300-\u036f]").sub("", unicodedata.normalize("NFKD", text))  # Accents.
    text = unicodedata.normalize("NFC", text)
    text = compiled(r"(?<!\d ?|\p{Latin})\u2013|\u2212").sub("-", text)  # Minus signs.
    text = compiled(r"(?<=\b[A-Za-z]{1,2})-(?![\w(-])").sub("\u2212", text)  # As in a grade, or a blood group.
    text = compiled("(?i)n['\u2019]t\\b").sub(" not", text)
    text = compiled(r"\\[dt]?frac\{(\w+)\}\{(\w+)\}").sub(r"\1/\2", text)
    # A capital A is a letter, unless it opens a sentence and a word follows.
    articles = compiled(r"(?<=^|[.!?] )A(?= (?!is\b)\w)|(?<![\w-])a(?![\w-])(?= \w)|\b(?i:an|the)\b(?= \S)")
    text = articles.sub(" ", text)
    text = compiled(r"-(\p{Sc})").sub(r"\1 -", text)  # Negative sums of money.
    text = compiled(r"\b(\d+)/(\d+)/(\d+)\b").sub(r"\1-\2-\3", text)  # Dates.
    return with_digits(text)


def mentions(answer: str, truth: str) -> bool:
    """Whether an answer has the truth's words in a row, even if only to deny them."""
    return bool(_find_truth(answer, truth))


def states(answer: str, truth: str, question: str = "") -> bool:
    """Whether an answer has the truth in whole words, neither denied nor as one of several guesses.

    "Paris or Lyon" does not state "Paris".
    """
    wanted = words_of(truth)
    is_one_item = len(_ITEMS.split(truth)) == 1 and not compiled(r"\n|[.!?] ").search(truth)
    if not is_one_item:
        return _affirms(answer, truth, question)
    sentences = compiled(r"(?<=[^\W\d]{3}[.!?])\s+|\n").split(answer)
    return any(_affirms(sentence, truth, question) and not _is_a_guess(sentence, wanted) for sentence in sentences)


def _affirms(text: str, truth: str, question: str) -> bool:
    words = _split_words(text)
    return any(not _is_denied(words, start) for start in _find_truth(text, truth, question))


def _is_denied(words: list[str], start: int) -> bool:
    at = start
    while at and words[at - 1] in _BETWEEN:
        at -= 1
    if at == 0:
        return False
    before = words[at - 1]
    return before in _DENIALS or (before == "no" and at < start)


def _is_a_guess(sentence: str, wanted: list[str]) -> bool:
    """Whether the wanted words are one of several short items that "or" joins, or of four or more.

    Three items may be an address.
    """
    parts = _ITEMS.split(sentence)
    if len(parts) == 1:
        return False
    items = [_words_without_currency(part) for part in parts]
    has_a_clause = compiled(r", (so|but|then|which)\b").search(sentence)
    longest = 0 if has_a_clause else len(wanted) + 1
    if any(len(item) > longest for item in items[1:]):
        return False
    if not any(item[-len(wanted) :] == wanted for item in items):
        return False
    is_a_long_list = len(items) > 3 and items[-1][:1] != ["and"]
    return is_a_long_list or bool(compiled(_OR).search(sentence))


def f1(answer: str, truth: str, question: str = "") -> float:
    versions = _find_versions(answer, truth, question)
    given = _words_without_currency(answer, versions)
    wanted = _words_without_currency(truth, versions)
    if not given and not wanted:
        return 1.0
    shared = sum((Counter(given) & Counter(wanted)).values())
    return 2 * shared / (len(given) + len(wanted))


def _find_truth(text: str, truth: str, question: str = "") -> list[int]:
    """Returns each index in a text's split words at which the truth begins. Punctuation inside it is passed over."""
    words = _split_words(text)
    versions = _find_versions(text, truth, question)
    wanted = [word for word in _split_words(truth) if word != _NOT_A_WORD]
    if not wanted:
        return []
    places = [at for at, word in enumerate(words) if word != _NOT_A_WORD]
    starts = []
    for first in range(len(places) - len(wanted) + 1):
        pairs = zip(places[first : first + len(wanted)], wanted, strict=True)
        if all(_is_same_word(words[at], wanted_word, versions) for at, wanted_word in pairs):
            starts.append(places[first])
    return starts


def _is_same_word(word: str, wanted: str, versions: Collection[str]) -> bool:
    if word == wanted:
        return True
    if wanted.isascii():
        return _usual_form(word, versions) == _usual_form(wanted, versions)
    if compiled(r"\p{Cyrillic}").match(wanted):
        return _stem_russian(word) == _stem_russian(wanted)
    if wanted not in word:
        return False
    return bool(_TAKES_PARTICLES.match(wanted) or _KOREAN_ENDING.fullmatch(word.removeprefix(wanted)))


def _stem_russian(word: str) -> str:
    import snowballstemmer

    stemmer = snowballstemmer.stemmer("russian")  # A stemmer keeps state, so threads cannot share one.
    return str(stemmer.stemWord(word))
