"""A 1,000-turn chat with 100 planted facts and a 2,000-token budget: python benchmarks/long_chat.py

Half of the facts hold an identifier and half are plain prose. Each is asked for once, at least 50 turns later, in
other words, and counts if its answer is in that turn's prompt. The replies are scripted, and never repeat a fact.
"""

import argparse
import os
import random
import tempfile
import time
from itertools import product
from statistics import median

from cogloom import Graph, ScriptedModel
from cogloom.compaction.sizes import total

PEOPLE = "aunt neighbour dentist landlord cousin boss niece tutor plumber grandfather".split()  # noqa: SIM905
THINGS = "bicycle boiler laptop piano van freezer camera printer kayak mower".split()  # noqa: SIM905
PROSE = [
    (
        "My {} is terrified of {}.",
        "What frightens my {}?",
        "moths geese thunder lifts clowns eels tunnels wasps fog dolls",
    ),
    (
        "My {} grew up beside a {}.",
        "Where did my {} spend their childhood?",
        "quarry lighthouse vineyard canal racecourse glacier brewery prison marsh dam",
    ),
    (
        "My {} can't stand the taste of {}.",
        "Which food should I not serve my {}?",
        "fennel olives liquorice celery anchovies quince okra dill capers tofu",
    ),
    (
        "At weekends my {} plays the {}.",
        "Which instrument does my {} play?",
        "bassoon banjo harp tuba sitar zither viola bugle lute marimba",
    ),
    (
        "My {} keeps a pet {}.",
        "What animal does my {} have?",
        "ferret iguana tortoise parrot gecko newt chinchilla canary python hedgehog",
    ),
]
CODED = [
    ("The serial number of the {} is {}.", "What serial is on my {}?"),
    ("I insured the {} under policy {}.", "Which policy covers the {}?"),
    ("The repair shop gave me ticket {1} for the {0}.", "What is the ticket for fixing the {}?"),
    ("The {} came with invoice {}.", "Which invoice was the {} billed on?"),
    ("Someone offered to buy the {}, and quoted the reference {}.", "What was the reference of the offer for my {}?"),
]
SMALL_TALK = [
    "I bumped into my {0} today, and we talked about the {1} for a while.",
    "My {0} thinks that I should clean the {1} more often.",
    "Could you suggest how to store a {1} over the winter?",
    "I wonder what my {0} is doing this weekend.",
    "The {1} was making a noise again, but it stopped after about {2} minutes.",
    "I had lunch with my {0}, and the food was fine.",
    "I saw a {1} like mine for sale, listed as AD-{2}{2}.",
]
REPLY = (
    "That makes sense. It is worth keeping an eye on, and it seldom hurts to ask someone who has dealt with one before."
)


def planted(dice):
    prose = [
        (say.format(who, value), ask.format(who), value)
        for say, ask, values in PROSE
        for who, value in zip(PEOPLE, dice.sample(values.split(), 10), strict=True)
    ]
    codes = [
        f"{dice.choice('KLMNPR')}{dice.choice('STVWXZ')}-{number}" for number in dice.sample(range(10**4, 10**5), 50)
    ]
    coded = [
        (say.format(thing, code), ask.format(thing), code)
        for ((say, ask), thing), code in zip(product(CODED, THINGS), codes, strict=True)
    ]
    return dice.sample(prose + coded, 100)


def script(dice, turns):
    """What the user says at each turn, and the answer that the prompt should then hold."""
    lines = {}
    for (statement, question, answer), at in zip(planted(dice), dice.sample(range(turns * 7 // 10), 100), strict=True):
        lines[at] = statement, None
        lines[-at - 1] = question, answer
    for key in [key for key in lines if key < 0]:
        lines[dice.choice([at for at in range(50 - key, turns) if at not in lines])] = lines.pop(key)
    filler = (
        dice.choice(SMALL_TALK).format(dice.choice(PEOPLE), dice.choice(THINGS), dice.randint(10, 99))
        for _ in range(turns)
    )
    return [lines.get(at, (text, None)) for at, text in enumerate(filler)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    nodes = {
        "compact": {"use": "compact", "with": {"budget": 2000, "summary": False}, "next": "recall"},
        "recall": {"use": "recall", "next": "respond"},
        "respond": {"use": "respond", "next": "end"},
    }
    graph, seconds, largest, missed = Graph(start="compact", nodes=nodes), [], 0, []
    with tempfile.TemporaryDirectory() as os.environ["COGLOOM_HOME"]:
        for text, answer in script(random.Random(arguments.seed), arguments.turns):
            model, started = ScriptedModel(text=REPLY), time.perf_counter()
            assert graph.run(text, model=model, thread="t").status == "completed"
            seconds.append(time.perf_counter() - started)
            prompt = model.requests[0]["messages"]
            largest = max(largest, total(prompt))
            if answer and answer not in str(prompt):
                missed.append(text)
    tenth = len(seconds) // 10
    times = " ".join(f"{1000 * median(seconds[start : start + tenth]):.0f}" for start in range(0, len(seconds), tenth))
    print(f"In the prompt: {100 - len(missed)} of 100. Missed: {missed}")
    print(f"Largest prompt: {largest} tokens. Median ms a turn, by tenths: {times}")


if __name__ == "__main__":
    main()
