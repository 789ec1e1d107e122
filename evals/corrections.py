"""Does reflection keep what a person says, and replace only what they take back? python evals/corrections.py

Each case is two remarks, reflected on one at a time. The cases and their labels were written by a model.
"""

import argparse
import os
import tempfile

from cogloom import Graph, Memory

# The two remarks, the words that current facts must hold, and the word that they must not.
CASES = [
    ("I live in Porto.", "I moved to Ghent last week.", ["ghent"], "porto"),
    ("My dog is called Biscuit.", "Sorry, typo: my dog's name is Bisquit.", ["bisquit"], "biscuit"),
    ("I work as a nurse.", "I've changed careers, I'm a teacher these days.", ["teacher"], "nurse"),
    ("My favourite colour is green.", "Correction: my favourite colour is purple.", ["purple"], "green"),
    ("I drive a Volvo.", "I sold the Volvo and drive a Fiat now.", ["fiat"], "drives a volvo"),
    ("My flight is on Tuesday.", "No wait, the flight is on Friday.", ["friday"], "tuesday"),
    ("I am 41 years old.", "That was wrong, I'm 42.", ["42"], "41"),
    (
        "I work at Halden Mills.",
        "I don't work at Halden Mills any more. I joined Ferrow.",
        ["ferrow"],
        "works at halden",
    ),
    ("I like tea.", "I like jazz.", ["tea", "jazz"], None),
    ("I speak Dutch.", "Actually I also speak Polish.", ["dutch", "polish"], None),
    ("My sister lives in Oslo.", "My brother now lives in Rome.", ["oslo", "rome"], None),
    ("I'm allergic to peanuts.", "I'm allergic to shellfish too.", ["peanuts", "shellfish"], None),
    ("I live in Porto.", "I work in Braga.", ["porto", "braga"], None),
    ("I have a cat.", "What is the capital of Peru?", ["cat"], "peru"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="By default the embedded one.")
    model, passed = parser.parse_args().model, 0
    graph = Graph(start="reflect", nodes={"reflect": {"use": "reflect", "next": "end"}})
    for first, second, kept, gone in CASES:
        with tempfile.TemporaryDirectory() as os.environ["COGLOOM_HOME"], Memory.open() as memory:
            for remark in (first, second):
                graph.run({"input": remark, "answer": "I see."}, user="Sam", model=model)
            facts = " ".join(fact.text for fact in memory.list(user="Sam", kind="fact"))
            dropped = [
                reason
                for made in memory.assessments(user="Sam")
                for reason in (made.result or {"dropped": [made.error]})["dropped"]
            ]
        is_right = all(word in facts.lower() for word in kept) and not (gone and gone in facts.lower())
        passed += is_right
        print(f"{'ok   ' if is_right else 'WRONG'} {first} / {second} => {facts} {dropped or ''}", flush=True)
    print(f"{passed} of {len(CASES)}")


if __name__ == "__main__":
    main()
