"""HotpotQA and MuSiQue as published: their paragraphs, and their score."""

import re
import string
from collections import Counter


def write_corpus(questions, folder):
    """Pools the paragraphs of all the questions, in a file for each title."""
    by_title = {}
    for question in questions:
        paragraphs = [(title, "".join(sentences)) for title, sentences in question.get("context", [])]
        paragraphs += [(each["title"], each["paragraph_text"]) for each in question.get("paragraphs", [])]
        for title, text in paragraphs:
            by_title.setdefault(re.sub(r'[\\/:*?"<>|]', " ", title).strip(". "), {})[text] = None
    for title, texts in by_title.items():
        (folder / f"{title}.txt").write_text("\n\n".join(texts), encoding="utf-8")


def score(answer, question):
    return max(f1(answer, truth) for truth in [question["answer"], *question.get("answer_aliases", [])])


def f1(answer, truth):
    """HotpotQA's answer F1, in which yes and no earn nothing unless they match exactly."""
    said, wanted = words(answer), words(truth)
    if said != wanted and any(side in (["yes"], ["no"]) for side in (said, wanted)):
        return 0.0
    shared = sum((Counter(said) & Counter(wanted)).values())
    return 2 * shared / (len(said) + len(wanted)) if shared else 0.0


def words(text):
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return [word for word in bare.split() if word not in ("a", "an", "the")]
