"""Multi-hop questions, taken apart into steps: built in, or from a file in MuSiQue's or HotpotQA's format."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cogloom.bench.chains import Link, invent_chains
from cogloom.bench.invented_text import Inventor
from cogloom.compaction.notes import sentences_in
from cogloom.core.tool_result import Passage
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.frozen import Frozen
from cogloom.util.tabular import json_values
from cogloom.util.values import digest

MAX_FILE_BYTES = 256 * 2**20


class Hop(Frozen):
    goal: str  # With #1 for the answer to the first hop.
    answer: str
    passage: Passage
    needs: list[str] = []


class Distractor(Frozen):
    passage: Passage
    reading: str  # What an executor would report, having taken it for the right one.


class Question(Frozen):
    id: str
    task: str
    hops: list[Hop]
    distractors: list[Distractor]


def invent_questions(seed: int, count: int) -> list[Question]:
    return [_invent_question(seed, number) for number in range(count)]


def _invent_question(seed: int, number: int) -> Question:
    inventor = Inventor(seed, "question", number)
    (chain,) = invent_chains(inventor, 2 + number % 2, 1)
    first, *later = chain.links
    hops = [Hop(goal=first.question.format(first.start), answer=first.answer, passage=_passage_of(first))]
    for previous, link in enumerate(later, 1):
        goal = link.question.format(f"#{previous}")
        hops.append(Hop(goal=goal, answer=link.answer, passage=_passage_of(link), needs=[str(previous)]))
    distractors = []
    for _ in range(2):
        (other,) = invent_chains(inventor, 2, 1)
        distractors += [Distractor(passage=_passage_of(link), reading=link.answer) for link in other.links]
    return Question(id=f"q{number + 1}", task=chain.question, hops=hops, distractors=distractors)


def _passage_of(link: Link) -> Passage:
    return Passage(source=link.start, text=link.sentence)


def read_questions(path: Path) -> list[Question]:
    questions = []
    for place, row in _read_rows(path):
        if not isinstance(row, dict) or not row.keys() & {"question_decomposition", "supporting_facts"}:
            raise InputError(
                f'{place} has neither MuSiQue\'s "question_decomposition" nor HotpotQA\'s "supporting_facts". '
                "Give a file in one of those formats."
            )
        try:
            if row.get("answerable", True):
                parse = _parse_musique if "question_decomposition" in row else _parse_hotpot
                questions.append(parse(row))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            what = f"has no {error}" if isinstance(error, KeyError) else "has a part of the wrong shape"
            raise InputError(f"{place} {what}. Mend that question, or remove it.") from None
    if not questions:
        raise InputError(f"{path} has no question that can be answered. Give a file of MuSiQue or HotpotQA.")
    return questions


def _read_rows(path: Path) -> Iterator[tuple[str, Any]]:
    for place, value in json_values(read_text(path, MAX_FILE_BYTES), path):
        if isinstance(value, list):
            yield from ((f"{path}: question {number}", row) for number, row in enumerate(value, 1))
        else:
            yield place, value


def _parse_musique(row: dict[str, Any]) -> Question:
    passages = {page["idx"]: Passage(source=page["title"], text=page["paragraph_text"]) for page in row["paragraphs"]}
    hops = [
        Hop(
            goal=re.sub(r"(.*) >> (.*)", r"Find, for \1: \2", step["question"]),
            answer=step["answer"],
            passage=passages[step["paragraph_support_idx"]],
            needs=[number for number in re.findall(r"#(\d+)", step["question"]) if 0 < int(number) <= at],
        )
        for at, step in enumerate(row["question_decomposition"])
    ]
    supporting = [hop.passage for hop in hops]
    others = [passage for passage in passages.values() if passage not in supporting]
    return _make_question(row, hops, [Distractor(passage=passage, reading=passage.source) for passage in others])


def _parse_hotpot(row: dict[str, Any]) -> Question:
    """Reads a question of HotpotQA, which has no steps.

    Each supporting page is made a step, and the sentences that are marked on it are its finding.
    """
    pages = dict(row["context"])
    marked: dict[str, list[str]] = {}
    for title, at in row["supporting_facts"]:
        marked.setdefault(title, []).extend(sentence.strip() for sentence in pages[title][at : at + 1])
    passages = {title: Passage(source=title, text="".join(sentences)) for title, sentences in pages.items()}
    hops = [
        Hop(goal=f"Look up {title}", answer=" ".join(sentences), passage=passages[title])
        for title, sentences in marked.items()
    ]

    def has_answer(hop: Hop) -> bool:
        return row["answer"].casefold() in hop.answer.casefold()

    hops.sort(key=has_answer)
    if row.get("type") == "bridge" and all(map(has_answer, hops)):
        hops = hops[:1]  # Either page may be enough, so no step is known to be needed.
    others = [passage for title, passage in passages.items() if title not in marked and passage.text.strip()]
    distractors = [Distractor(passage=passage, reading=sentences_in(passage.text)[0]) for passage in others]
    return _make_question(row, hops, distractors)


def _make_question(row: dict[str, Any], hops: list[Hop], candidates: list[Distractor]) -> Question:
    answers = [row["answer"], *(hop.answer for hop in hops)]
    telling = [answer.casefold() for answer in answers if answer not in ("yes", "no")]
    distractors = []
    for candidate in candidates:
        page = f"{candidate.passage.source} {candidate.passage.text}".casefold()
        # A page that has one of the answers might be of use after all, and so is no distractor.
        if not any(answer in page for answer in telling):
            distractors.append(candidate)
    name = row.get("id") or row.get("_id") or digest(row["question"])[:8]
    return Question(id=name, task=row["question"], hops=hops, distractors=distractors)
