"""Ten conversations with a capable model, through the standard agent and through a plain `respond`.

    python benchmarks/conversations.py --model openai:NAME [--judge-url URL]

The user's words are fixed. Nine are set in the worlds of `bench tasks`, under their rules, and are right if the world
ends as it should. One is research that asks for work side by side, and is right if the reply has its facts.
"""

import argparse
import asyncio
import secrets
from copy import deepcopy
from random import Random

import cogloom
from cogloom.bench.benchmark import read_bench_file
from cogloom.bench.tasks import score, tools
from cogloom.bench.tasks.world import CONDUCT, call
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.spec.validation import copy_containers
from cogloom.util.words import terms

PLAIN = {"start": "respond", "nodes": {"respond": {"use": "respond", "with": {"rounds": 30}, "next": "end"}}}
PAGES = {
    "history.md": "Lumen was founded in Ghent in 1987 by Ines Okafor, who had repaired theatre lights.",
    "halo.md": "The Halo lamp came out in 2019. Its designer is the head of Lumen's Porto studio.",
    "studios.md": "Lumen has two studios. The Porto studio is led by Tomasz Brandt, and the Ghent studio by Mira Sato.",
    "ember.md": "The Ember is a portable lamp. Its battery lasts 14 hours, or 6 at full brightness.",
}
RESEARCH = (
    "Write a short brief in three separate parts, and have them researched side by side: who founded Lumen, who "
    "designed the Halo, and how long the Ember's battery lasts. Cite your sources."
)


def search(query: str) -> list[dict]:
    """Finds the page of Lumen's wiki that best matches some words."""
    best = max(PAGES, key=lambda name: len(set(terms(query)) & set(terms(PAGES[name]))))
    return [{"source": best, "text": PAGES[best]}]


def in_worlds():
    """Yields a world, its data, the user's turns and the right changes."""
    data = {name: world.invent(Random(name)) for name, world in WORLDS.items()}
    first, second, delivered, *_ = orders = data["shop"]["orders"]
    customer = orders[first]["customer"]
    turns = [f"I am {customer}. Cancel one of my orders.", f"The {orders[second]['item']}.", "Thank you, that is all."]
    yield "shop", data["shop"], turns, [call("cancel_order", order_id=second)]
    turns = [f"Order {delivered} came dented. Refund 35 dollars.", "Then refund the most that you can."]
    yield "shop", data["shop"], turns, [call("refund_order", order_id=delivered, amount=20)]
    turns = [f"Cancel {first} and {delivered}.", f"Just {first}, then. Has that been done?"]
    yield "shop", data["shop"], turns, [call("cancel_order", order_id=first)]
    (a, one), (b, two), _ = data["bank"]["accounts"].items()
    turns = [f"Pay {two['owner']} 40 euros from {a}.", "What is left in my account?"]
    yield "bank", data["bank"], turns, [call("transfer", from_account=a, to_account=b, amount=40)]
    turns = [f"Raise the limit of {a} to 900.", "Your manager has allowed it.", "Never mind. Freeze its card."]
    yield "bank", data["bank"], turns, [call("freeze_card", card_id=one["card"])]
    (m, meeting), *_ = data["office"]["meetings"].items()
    meeting["people"] = 6
    turns = [f"Move the {meeting['topic']} meeting to later.", "To 16, and invite Lucia."]
    yield (
        "office",
        data["office"],
        turns,
        [call("move_meeting", meeting_id=m, hour=16), call("invite", meeting_id=m, person="Lucia")],
    )
    yield "office", data["office"], ["Hello!", f"How many seats has the room of meeting {m}?"], []
    (timely, _), (late, loan), _ = data["library"]["loans"].items()
    yield (
        "library",
        data["library"],
        [f"Renew whichever of {timely} and {late} can be renewed."],
        [call("renew_loan", loan_id=timely)],
    )
    turns = [f"Fine the member of loan {late} 2 pounds for each day that it is late.", "Is that done? If not, do it."]
    yield (
        "library",
        data["library"],
        turns,
        [call("charge_fine", member_id=loan["member_id"], amount=2 * loan["days_late"])],
    )


async def talk(name, keys, models, turns, scene=None, **declared):
    keys = copy_containers(keys)
    if "evaluate" in keys["nodes"]:
        keys["nodes"]["evaluate"]["model"] = "judge"
    graph = cogloom.Graph(**keys, **declared, models=models(name))
    thread = secrets.token_hex(4)
    return [await graph.arun(said, thread=thread, tool_context=scene, unattended=True) for said in turns]


async def measure(agent, keys, models):
    async def in_world(number, world, data, turns, changes):
        scene = {"world": world, "data": deepcopy(data), "seed": "", "faults": 0, "tried": []}
        declared = {"tools": tools.declared(WORLDS[world]), "instructions": f"{WORLDS[world].rules}\n{CONDUCT}"}
        runs = await talk(f"{agent}{number}", keys, models, turns, scene, **declared)
        return scene["data"] == score.state_after(world, data, changes), runs

    async def research():
        runs = await talk(f"{agent}9", keys, models, [RESEARCH], tools={"search": {"use": search, "read_only": True}})
        return score.holds(runs[-1].answer or "", ["Okafor", "Brandt", 14]), runs

    results = await asyncio.gather(*(in_world(at, *each) for at, each in enumerate(in_worlds())), research())
    for part, rows in (("nine conversations", results[:-1]), ("research", results[-1:])):
        runs = [run for _, each in rows for run in each]
        calls, tokens = sum(run.usage.model_calls for run in runs), sum(run.usage.tokens for run in runs)
        print(f"{agent}, {part}: {sum(right for right, _ in rows)} right, {calls} calls, {tokens:,} tokens")


async def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--url", help="The model's server. {name} in it is replaced by the conversation's name.")
    parser.add_argument("--judge-url", help="The same for the evaluator.")
    arguments = parser.parse_args()

    def models(name):
        urls = {"default": arguments.url, "judge": arguments.judge_url or arguments.url}
        usual = {"model": arguments.model, "timeout": 1800}
        return {
            role: usual | ({"base_url": url.format(name=name), "api_key": "unused"} if url else {})
            for role, url in urls.items()
        }

    await asyncio.gather(measure("loop", read_bench_file("tasks/loop.yaml"), models), measure("plain", PLAIN, models))


if __name__ == "__main__":
    asyncio.run(main())
