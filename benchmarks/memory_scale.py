"""Search and import at scale, against plain Chroma with a metadata filter: python benchmarks/memory_scale.py

Each part runs in a process of its own, with the real embedder. Both searches include embedding the question.
"""

import argparse
import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median, quantiles

USERS = ("ana", "bo")
VERBS = "bought sold repaired painted lost borrowed ordered returned inspected photographed".split()  # noqa: SIM905
THINGS = "bicycle kettle violin ladder printer sofa telescope kayak lamp tent drill rug camera clock".split()  # noqa: SIM905
KINDS = "red old wooden cheap broken heavy French spare folding electric".split()  # noqa: SIM905


def word(dice):
    return "".join(dice.choice("bdfgklmnprstvz") + dice.choice("aeiou") for _ in range(3)).title()


def facts(user, count):
    dice = random.Random(user)
    people, towns = [word(dice) for _ in range(2000)], [word(dice) for _ in range(300)]
    parts = (people, VERBS, KINDS, THINGS, towns)
    return ["{} {} a {} {} in {}, order {}.".format(*map(dice.choice, parts), number) for number in range(count)]


def questions(count):
    chosen = random.Random(1).sample(facts(USERS[0], count), 200)
    return [("Which {4} was it that {0} {1} in {6}".format(*text.split()).rstrip(",") + "?", text) for text in chosen]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def fill(folder, count):
    from cogloom import Memory

    with Memory.open(folder) as memory:
        memory.add("Loading the libraries is not timed.", user="nobody")
        started = time.perf_counter()
        for user in USERS:
            memory.add(facts(user, count), user=user)
    return time.perf_counter() - started, peak_megabytes()


def timed(search, count):
    times, found = [], 0
    for question, text in questions(count):
        started = time.perf_counter()
        found += text in search(question)
        times.append(1000 * (time.perf_counter() - started))
    summary = f"first {times[0]:.0f} ms, median {median(times[1:]):.1f} ms, p95 {quantiles(times[1:], n=20)[-1]:.1f} ms"
    return f"{summary}; the fact is among the ten hits for {found} of {len(times)}; peak {peak_megabytes()} MB"


def ours(folder, count):
    from cogloom import Memory

    with Memory.open(folder) as memory:
        return timed(lambda question: [hit.text for hit in memory.search(question, user=USERS[0])], count)


def plain(folder, count):
    import chromadb

    from cogloom.models.embeddings import open_embedder
    from cogloom.models.factory import embedder_spec

    embed = open_embedder(embedder_spec()).embed
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("facts", embedding_function=None)
    for user in USERS:
        texts = facts(user, count)
        for start in range(0, count, 5000):
            page = texts[start : start + 5000]
            ids = [f"{user}{start + number}" for number in range(len(page))]
            collection.add(ids, embed(page), [{"user": user}] * len(page), page)

    def search(question):
        return collection.query(embed([question]), n_results=10, where={"user": USERS[0]})["documents"][0]

    return timed(search, count)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", type=int, default=50_000, help="For each of two users.")
    count = parser.parse_args().facts
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        few, _ = apart(fill, folder / "few", count // 10)
        many, peak = apart(fill, folder / "many", count)
        print(f"Import: {few:.1f} s for a tenth, {many:.1f} s for all: {many / few:.1f} times; peak {peak} MB")
        print("Cogloom:", apart(ours, folder / "many", count), flush=True)
        print("Plain Chroma:", apart(plain, folder / "plain", count))


if __name__ == "__main__":
    main()
