"""How often `blame` names a fault that was planted at a known visit, and at what cost. The models are scripted.

Each case is a chain of two to four look-ups through plan, execute, evaluate and respond. Its first run has exactly one
fault. In every fork, each reply is wrong at random, at the rate of --noise, and verdicts err in both directions.
"""

import argparse
import os
import random
import re
import tempfile
from collections import Counter, defaultdict
from statistics import median

import cogloom
from cogloom import ScriptedModel

FAULTS = ("bad plan", "wrong tool result", "misreading", "premature TERMINATE")
NODES = dict(zip(FAULTS, ("plan", "execute", "execute", "evaluate"), strict=True))


class World:
    """Case N asks for the code that is some links on from its first. A wrong code leads on to wrong ones."""

    def __init__(self, count: int, noise: float, seed: int) -> None:
        self.random, self.noise, self.is_first_run = random.Random(seed), noise, True
        self.links = {n: self.random.randint(2, 4) for n in range(count)}
        self.faults = {n: FAULTS[n % 4] for n in range(count)}
        self.places = {n: self.random.randint(1, self.links[n] - (n % 4 == 3)) for n in range(count)}

    def errs(self, case: int, fault: str, step: int | None = None) -> bool:
        if self.is_first_run:
            return self.faults[case] == fault and step in (None, self.places[case])
        return self.random.random() < self.noise

    def follow(self, case: int, step: int, code: int) -> str:
        """Gives the code that follows one."""
        return f"code {code + 1 + 100 * self.errs(case, 'wrong tool result', step)}"

    def plan(self, request):
        case = number("case", request)
        goals = [f"Follow link {n} of case {case} from #{n - 1}" for n in range(1, self.links[case] + 1)]
        goals[0] = goals[0].replace("#0", f"code {500 * self.errs(case, 'bad plan')}")
        return {"steps": [{"id": str(n), "goal": g, "needs": [str(n - 1)] * (n > 1)} for n, g in enumerate(goals, 1)]}

    def text(self, request):
        last, case = request["messages"][-1], number("case", request)
        if not request.get("tools"):
            code = (re.findall(r"=> code (\d+)", last["content"]) or [-1])[-1]
            return f"code {int(code) + self.errs(case, 'misreported') * 100}"
        asked = next(each["content"] for each in request["messages"] if each["role"] == "user").partition("Your step")[
            2
        ]
        step = int(re.search(r"link (\d+)", asked)[1])
        if last["role"] == "tool":
            return f"code {int(last['content'].split()[-1]) + 100 * self.errs(case, 'misreading', step)}"
        return ScriptedModel.call(
            "follow", case=case, step=step, code=int((re.findall(r"code (\d+)", asked) or [900])[0])
        )

    def verdict(self, request):
        case, prompt = number("case", request), request["messages"][-1]["content"]
        done = max(map(int, re.findall(r"link (\d+)", prompt.partition("Still to do")[0])), default=0)
        route = "TERMINATE" if done >= self.links[case] else "CONTINUE"
        if self.errs(case, "premature TERMINATE", done):
            route = "TERMINATE" if self.is_first_run else self.random.choice(["TERMINATE", "REPLAN"])
        said = {"progress_assessment": "Seen.", "consistency_check": True, "confidence": 0.9, "confidence_delta": 0}
        return said | {"recommendation": route}

    def cause(self, case: int) -> int:
        return {"plan": 1, "execute": 2 * self.places[case], "evaluate": 2 * self.places[case] + 1}[
            NODES[self.faults[case]]
        ]


def number(word, request):
    return int(re.search(rf"{word} (\d+)", " ".join(str(each["content"]) for each in request["messages"][1:]))[1])


def blamed(world: World, *, can_be_rescued: bool) -> tuple[list[dict], list, list[float]]:
    routes = {"continue": "execute", "replan": "plan", "escalate": "respond", "terminate": "respond"}
    graph = cogloom.Graph(
        start="plan",
        tools={"follow": {"use": world.follow, "read_only": True}},
        nodes={
            "plan": {"use": "plan", "next": "execute"},
            "execute": {"use": "execute", "next": "evaluate"},
            "evaluate": {"use": "evaluate", "routes": routes},
            "respond": {"use": "respond", "next": "end"},
        },
    )
    model = ScriptedModel(Plan=world.plan, text=world.text, EvaluationResult=world.verdict)
    scenarios = [
        {"id": str(n), "input": f"Which code ends case {n}?", "ground_truth": f"code {links if can_be_rescued else 77}"}
        for n, links in world.links.items()
    ]

    def right(output, ground_truth):
        """Where nothing can rescue a case, the judge still passes some by mistake."""
        return output == ground_truth or (
            not can_be_rescued and world.errs(0, "misjudged") and world.random.random() < 0.5
        )

    made = cogloom.evaluate(graph, scenarios, [right], model=model, concurrency=1)
    assert made.scores == {"right": 0}, made
    world.is_first_run, found, costs = False, [], []
    for case in made.scenarios:
        result = cogloom.blame(made, case=case.id)
        found += result.cases
        costs.append(result.usage["model_calls"] / (3 * world.links[int(case.id)] + 2))  # Of a run with no fault.
    return found, [cogloom.load_run(case.run_ids[0]) for case in made.scenarios], costs


def first_error(run) -> int | None:
    """The first visit whose record shows that something is wrong."""
    for event in run.events:
        verdict = getattr(event, "update", {}).get("verdict", {})
        if getattr(event, "error", None) or verdict.get("rules") or verdict.get("unsupported"):
            return int(event.scope.split("/")[0])
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=120)
    parser.add_argument("--noise", type=float, default=0.05)
    parser.add_argument("--seed", type=int, default=7)
    given = parser.parse_args()
    world = World(given.cases, given.noise, given.seed)
    found, runs, costs = blamed(world, can_be_rescued=True)
    counts = defaultdict(Counter)
    for case, (each, run) in enumerate(zip(found, runs, strict=True)):
        named = {"blame": each["cause"] and each["cause"]["visit"], "last": len(run.path), "first": first_error(run)}
        for fault in (world.faults[case], "All"):
            counts[fault].update(["cases", *(way for way, visit in named.items() if visit == world.cause(case))])
            counts[fault]["wrong"] += named["blame"] not in (None, world.cause(case))
    print(
        "| Fault | Cases | `blame` | It named another | The last visit | The first error |\n|---|---|---|---|---|---|"
    )
    for fault in (*FAULTS, "All"):
        shares = [f"{counts[fault][way] / counts[fault]['cases']:.2f}" for way in ("blame", "wrong", "last", "first")]
        print(f"| {fault} | {counts[fault]['cases']} | {' | '.join(shares)} |")
    print(f"\nThe median cost is {median(costs):.1f} runs, and the highest {max(costs):.1f}.")
    found, _, costs = blamed(World(given.cases, given.noise, given.seed + 1), can_be_rescued=False)
    share = sum(each["cause"] is None for each in found) / len(found)
    print(
        f"Where nothing can rescue the case it names no cause in {share:.2f}, at a median of {median(costs):.1f} runs."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["COGLOOM_HOME"] = home
        main()
