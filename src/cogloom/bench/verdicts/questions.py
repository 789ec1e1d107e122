"""Multi-hop questions, taken apart into steps: built in, or from a file in MuSiQue's or HotpotQA's format."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cogloom.bench.chains import chains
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


def built_in(seed: int, count: int) -> list[Question]:
    found = []
    for number in range(count):
        inventor = Inventor(seed, "question", number)
        (chain,), others = chains(inventor, 2 + number % 2, 1), [*chains(inventor, 2, 1), *chains(inventor, 2, 1)]
        hops = [
            Hop(
                goal=link.question.format(f"#{at}" if at else link.start),
                answer=link.answer,
                passage=Passage(source=link.start, text=link.sentence),
                needs=[str(at)] if at else [],
            )
            for at, link in enumerate(chain.links)
        ]
        distractors = [
            Distractor(passage=Passage(source=link.start, text=link.sentence), reading=link.answer)
            for other in others
            for link in other.links
        ]
        found.append(Question(id=f"q{number + 1}", task=chain.question, hops=hops, distractors=distractors))
    return found


def read_questions(path: Path) -> list[Question]:
    found = []
    for place, row in _rows(path):
        if not isinstance(row, dict) or not row.keys() & {"question_decomposition", "supporting_facts"}:
            raise InputError(
                f'{place} has neither MuSiQue\'s "question_decomposition" nor HotpotQA\'s "supporting_facts". '
                "Give a file in one of those formats."
            )
        try:
            if row.get("answerable", True):
                found.append(_musique(row) if "question_decomposition" in row else _hotpot(row))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            what = f"has no {error}" if isinstance(error, KeyError) else "has a part of the wrong shape"
            raise InputError(f"{place} {what}. Mend that question, or remove it.") from None
    if not found:
        raise InputError(f"{path} has no question that can be answered. Give a file of MuSiQue or HotpotQA.")
    return found


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    for place, value in json_values(read_text(path, MAX_FILE_BYTES), path):
        if isinstance(value, list):
            yield from ((f"{path}: question {number}", row) for number, row in enumerate(value, 1))
        else:
            yield place, value


def _musique(row: dict[str, Any]) -> Question:
    passages = {p["idx"]: Passage(source=p["title"], text=p["paragraph_text"]) for p in row["paragraphs"]}
    hops = [
        Hop(
            goal=re.sub(r"(.*) >> (.*)", r"Find, for \1: \2", step["question"]),
            answer=step["answer"],
            passage=passages[step["paragraph_support_idx"]],
            needs=[number for number in re.findall(r"#(\d+)", step["question"]) if 0 < int(number) <= at],
        )
        for at, step in enumerate(row["question_decomposition"])
    ]
    others = [each for each in passages.values() if each not in [hop.passage for hop in hops]]
    return _question(row, hops, [Distractor(passage=each, reading=each.source) for each in others])


def _hotpot(row: dict[str, Any]) -> Question:
    """It has no steps, so each supporting page is one, and the sentences that are marked on it are its finding."""
    pages, marked = dict(row["context"]), dict[str, list[str]]()
    for title, at in row["supporting_facts"]:
        marked.setdefault(title, []).extend(sentence.strip() for sentence in pages[title][at : at + 1])
    passages = {title: Passage(source=title, text="".join(sentences)) for title, sentences in pages.items()}
    hops = [
        Hop(goal=f"Look up {title}", answer=" ".join(said), passage=passages[title]) for title, said in marked.items()
    ]
    hops.sort(key=lambda hop: row["answer"].casefold() in hop.answer.casefold())
    if row.get("type") == "bridge" and all(row["answer"].casefold() in hop.answer.casefold() for hop in hops):
        hops = hops[:1]  # Either page may be enough, so no step is known to be needed.
    others = [each for title, each in passages.items() if title not in marked and each.text.strip()]
    return _question(row, hops, [Distractor(passage=each, reading=sentences_in(each.text)[0]) for each in others])


def _question(row: dict[str, Any], hops: list[Hop], distractors: list[Distractor]) -> Question:
    """A page that has one of the answers might be of use after all, and so is no distractor."""
    answers = [text.casefold() for text in (row["answer"], *(hop.answer for hop in hops)) if text not in ("yes", "no")]
    useless = [
        d for d in distractors if not any(a in f"{d.passage.source} {d.passage.text}".casefold() for a in answers)
    ]
    name = row.get("id") or row.get("_id") or digest(row["question"])[:8]
    return Question(id=name, task=row["question"], hops=hops, distractors=useless)
