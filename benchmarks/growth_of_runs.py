"""The parts of growth.py that compare both sizes by turns in one process, so that a busy machine slows both alike.

The model answers at once, so all of the CPU is Cogloom's own.
"""

import itertools
import json
import os
import random
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

import cogloom
from cogloom import ScriptedModel

NO_LIMITS = {"visits": 10_000, "model_calls": 10_000, "tokens": 10**10}
VERDICT = {"progress_assessment": "Fine.", "consistency_check": True, "confidence_delta": 0.3}
MEASURED_TURNS = 100  # Enough to take in several compactions.
REPEATS = 3
os.environ.setdefault("OPENAI_API_KEY", "sk-0123456789abcdef")  # It is never used, but masking it is part of the work.
names = (f"name{number}" for number in itertools.count())


def disk_bytes():
    with closing(sqlite3.connect(Path(os.environ["COGLOOM_HOME"], "cogloom.db"))) as database:
        pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
        return database.execute(f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}").fetchone()[0]


def measure(work, *arguments):
    """Returns the seconds of CPU that some work takes, and the bytes by which the database grows."""
    before = disk_bytes()
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started, disk_bytes() - before


def compare(title, work, small):
    """Returns a line with the CPU and the disk of `work(size)`, at `small` and at ten times that."""
    work(2)  # It makes the database, and does the imports.
    sizes = [[], []]
    for _ in range(REPEATS):
        sizes[0] += [measure(work, small) for _ in range(10)]
        sizes[1].append(measure(work, 10 * small))
    cpu = [statistics.mean(seconds for seconds, _ in each) for each in sizes]
    disk = [statistics.mean(stored for _, stored in each) / 1e6 for each in sizes]
    return (
        f"{title}, {small:,} and {10 * small:,}: CPU {cpu[0]:.3f} and {cpu[1]:.3f} s ({cpu[1] / cpu[0]:.1f} times); "
        f"disk {disk[0]:.2f} and {disk[1]:.2f} MB ({disk[1] / max(disk[0], 1e-6):.1f} times)"
    )


def complete(graph, given, **options):
    run = graph.run(given, **options)
    assert run.status == "completed", run.reason
    return run


def plain_agent(tools, rounds, first=None, **settings):
    nodes = {"respond": {"use": "respond", "with": {"rounds": rounds}, "next": "end"}}
    if first:
        nodes = {"first": first | {"next": "respond"}, **nodes}
    return cogloom.Graph(start=next(iter(nodes)), nodes=nodes, tools=tools, **settings)


def standard_agent(tools, rounds=None, **settings):
    routes = {"continue": "execute", "replan": "plan", "escalate": "ask", "terminate": "respond"}
    nodes = {
        "execute": {"use": "execute", "with": {"rounds": rounds}, "next": "evaluate"},
        "evaluate": {"use": "evaluate", "routes": routes},
        "plan": {"use": "plan", "next": "execute"},
        "ask": {"use": "escalate", "routes": {"answered": "execute", "give_up": "respond"}},
        "respond": {"use": "respond", "next": "end"},
    }
    return cogloom.Graph(start="execute", nodes=nodes, tools=tools, **settings)


def order(number: int) -> dict:
    """Looks an order up."""
    chance = random.Random(number)
    lines = [
        {"sku": f"SKU-{chance.randrange(10**6)}", "price": f"{chance.random() * 99:.2f} EUR", "note": "packed to go"}
        for _ in range(8)
    ]
    return {"order": f"ORD-{number:06}", "lines": lines}


def turn_of(number):
    call = {"id": f"c{number}", "type": "function"}
    call["function"] = {"name": "order", "arguments": json.dumps({"number": number})}
    return [
        {"role": "user", "content": f"Where is order {number}?"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(order(number))},
        {"role": "assistant", "content": "It is on its way."},
    ]


class Chat:
    """A conversation that has had some turns, each with a tool call. If it `is_kept`, that is in a thread."""

    def __init__(self, graph, turns, is_kept):
        self.graph = graph
        self.turns = turns
        self.messages = [message for number in range(turns) for message in turn_of(number)]
        self.thread = next(names) if is_kept else None
        self.prompts = []
        self.take_turn()  # It stores the earlier turns.
        self.take_turn()  # And this one makes the thread's first notes.
        self.prompts.clear()

    def take_turn(self):
        model = ScriptedModel(text=[ScriptedModel.call("order", number=self.turns), "It is on its way."])
        given = {"input": f"Where is order {self.turns}?", "messages": self.messages}
        started = time.process_time()
        complete(self.graph, given, thread=self.thread, model=model)
        seconds = time.process_time() - started
        self.messages = [] if self.thread else [*self.messages, *turn_of(self.turns)]
        self.turns += 1
        self.prompts += [json.dumps([request.get("tools"), request["messages"]]) for request in model.requests]
        return seconds

    def share_repeated(self):
        """Returns the share of all that was sent which only repeats the start of the request before."""
        repeated = sum(len(os.path.commonprefix(pair)) for pair in itertools.pairwise(self.prompts))  # noqa: RUF071
        return repeated / sum(map(len, self.prompts[1:]))


def compare_turns(title, graph, is_kept=True):
    chats = [Chat(graph, turns, is_kept) for turns in (100, 1000)]
    seconds = [[chat.take_turn() for chat in chats] for _ in range(MEASURED_TURNS)]
    short, long = (statistics.mean(each) * 1000 for each in zip(*seconds, strict=True))
    return (
        f"{title}, a turn after 100 and 1,000: CPU {short:.0f} and {long:.0f} ms ({long / short:.2f} times); "
        f"{chats[0].share_repeated():.1%} and {chats[1].share_repeated():.1%} of a request repeats the last"
    )


TOOLS = {"order": {"use": order, "read_only": True}}


def thread():
    yield compare_turns("respond", plain_agent(TOOLS, 3))
    yield compare_turns("The standard agent", standard_agent(TOOLS))
    compact = {"use": "compact", "with": {"summary": False}}
    yield compare_turns("With a compact node", plain_agent(TOOLS, 3, first=compact))


def chat():
    yield compare_turns("A caller that sends its whole conversation", plain_agent(TOOLS, 3), is_kept=False)


def step(number: int) -> str:
    """Does a step."""
    return f"Step {number}: {random.Random(number).randbytes(60).hex()}"


def loop_of(make_agent, is_read_only=True):
    def work(rounds):
        graph = make_agent({"step": {"use": step, "read_only": is_read_only}}, rounds + 10, limits=NO_LIMITS)
        calls = [ScriptedModel.call("step", number=number) for number in range(rounds)]
        verdicts = [VERDICT | {"recommendation": each} for each in ["CONTINUE"] * rounds + ["TERMINATE"]]
        complete(graph, "Go.", user=next(names), model=ScriptedModel(text=[*calls, "Done."], EvaluationResult=verdicts))

    return work


def rounds():
    yield compare("Rounds of respond", loop_of(plain_agent), 20)
    yield compare("Rounds of the standard agent", loop_of(standard_agent), 20)


def actions():
    yield compare("Judged actions of the standard agent", loop_of(standard_agent, is_read_only=False), 20)


def app():
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    class Model(GenericFakeChatModel):
        def bind_tools(self, *tools, **options):
            return self

    def make_app(rounds):
        calls = [{"name": "step", "args": {"number": number}, "id": f"c{number}"} for number in range(rounds)]
        replies = [*(AIMessage("", tool_calls=[call]) for call in calls), AIMessage("Done.")]
        return create_agent(Model(messages=iter(replies)), [step])

    def run_bare(rounds):
        make_app(rounds).invoke({"messages": [("user", "Go.")]})

    def run_as_node(rounds):
        graph = cogloom.Graph(start="a", nodes={"a": {"use": make_app(rounds), "next": "end"}}, limits=NO_LIMITS)
        complete(graph, "Go.", user=next(names))

    yield compare("Rounds of a LangGraph app as a node", run_as_node, 20)
    yield compare("The same app by itself", run_bare, 20).partition(";")[0]


def text():
    @cogloom.node(writes=["log"], routes=["again", "done"])
    def grow(state):
        log = state["log"] + random.Random(len(state["log"])).randbytes(500).hex()
        return {"log": log, "route": "again" if len(log) < 1000 * state["until"] else "done"}

    nodes = {"grow": {"use": grow, "routes": {"again": "grow", "done": "end"}}}
    keys = {"log": {"default": "", "scope": "thread"}, "until": {}}
    graph = cogloom.Graph(start="grow", nodes=nodes, state=keys, inputs=["until"], output="log", limits=NO_LIMITS)

    def visit(count):
        complete(graph, {"until": count}, user=next(names))

    def talk(count):
        user = next(names)
        for _ in range(count):
            complete(graph, {"until": 0}, user=user, thread="t")

    yield compare("Visits that add 1 KB to a text", visit, 20)
    yield compare("Turns that add 1 KB to a thread's text", talk, 20)


def secrets():
    graph = plain_agent(TOOLS, 3)

    def work(count):
        context = {f"token_{number}": {"token": f"sk-live-{number:08}{number * 7919:x}"} for number in range(count)}
        model = ScriptedModel(text=[ScriptedModel.call("order", number=1), "It is on its way."])
        complete(graph, "Where is order 1?", tool_context=context, model=model)

    yield compare("Secrets in a tool context", work, 1500)


COMPARISONS = {part.__name__: part for part in (thread, chat, rounds, actions, app, text, secrets)}
