"""How often `blame` names a fault that was planted at a known call of a LangGraph app.

The apps are the tests' four, made with the real packages. Their model is a script behind a real client. In every try,
each of its replies is also wrong at random, at the rate of --noise.
"""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import cogloom
from support import real_apps
from support.endpoint import Endpoint

MODEL_CALLS = {"create_agent": 2, "branches": 2, "deepagents": 4, "supervisor": 4}  # That have to do with the parcel.


class World:
    """Plays one case's model and tool. `fault` is the number of the model call that slips, or 0 for the tool."""

    def __init__(self, fault: int | None, noise: float, chance: random.Random) -> None:
        self.is_first_run = True
        self._fault = fault
        self._noise = noise
        self._chance = chance
        self._calls = 0

    def reply(self, request):
        if real_apps.decide(request) == "Hello.":
            return "Hello."
        self._calls += 1
        return real_apps.slip(request) if self._errs(self._calls) else real_apps.answer(request)

    def track(self, parcel: str) -> str:
        return f"It is in {'Porto' if self._errs(0) else real_apps.CITIES.get(parcel, 'no place')}."

    def _errs(self, call: int) -> bool:
        return call == self._fault if self.is_first_run else self._chance.random() < self._noise


def number_of_planted_call(run, fault: int) -> int:
    calls = [event for event in run.events if event.type in ("model_called", "tool_started")]
    if fault == 0:
        return next(number for number, call in enumerate(calls, 1) if getattr(call, "tool", "") == "track")
    about_the_parcel = [
        number
        for number, call in enumerate(calls, 1)
        if call.type == "model_called" and "Greet." not in str(call.request)
    ]
    return about_the_parcel[fault - 1]


def blame_one(app, fault, noise, chance, endpoint):
    """Returns the case as blame found it, and its cost in model calls. With no fault, nothing can rescue the case."""
    world = World(fault, noise, chance)
    endpoint.script(any=world.reply)
    real_apps.track.func = world.track

    def is_right(output):
        if fault is None:  # The judge passes a few tries by mistake.
            return not world.is_first_run and chance.random() < noise / 2
        return "Ghent" in output

    made = cogloom.evaluate(app, ["Where is P1?"], [is_right], read_only=["track"])
    assert made.scores == {"is_right": 0}, made
    world.is_first_run = False
    found = cogloom.blame(made)
    return found.cases[0], found.usage["model_calls"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--noise", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=7)
    given = parser.parse_args()
    chance = random.Random(given.seed)
    counts = defaultdict(Counter)
    costs = defaultdict(list)
    with Endpoint() as endpoint:
        os.environ["OPENAI_BASE_URL"] = endpoint.url
        apps = {name: make() for name, make in real_apps.APPS.items()}
        for number in range(given.cases):
            name = list(apps)[number % len(apps)]
            fault = chance.randint(0, MODEL_CALLS[name])
            case, calls = blame_one(apps[name], fault, given.noise, chance, endpoint)
            named = case["cause"] and case["cause"]["call"]
            planted = number_of_planted_call(cogloom.load_run(case["run_ids"][0]), fault)
            hopeless, _ = blame_one(apps[name], None, given.noise, chance, endpoint)
            for row in (name, "All"):
                counts[row].update(runs=1, right=named == planted, other=named not in (None, planted))
                counts[row].update(none=hopeless["cause"] is None)
                costs[row].append(calls)
    print("| App | Runs | It named the call | It named another | Median model calls | Hopeless, and it named none |")
    print("|---|---|---|---|---|---|")
    for row in (*apps, "All"):
        count = counts[row]
        right, other, none = (f"{count[key] / count['runs']:.2f}" for key in ("right", "other", "none"))
        print(f"| {row} | {count['runs']} | {right} | {other} | {median(costs[row]):g} | {none} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["COGLOOM_HOME"] = home
        main()
