"""The usual planner-executor graph, and short ways to script a model for it."""

import os
import sqlite3
from contextlib import closing

from cogloom import Graph, ScriptedModel

FACTS = {"capital": "The capital of Freedonia is Marxburg.", "river": "The river through Marxburg is the Zeppo."}


def search(query: str) -> list[dict]:
    """Looks a fact up."""
    return [{"source": f"{key}.txt", "text": text} for key, text in FACTS.items() if key in query.lower()]


def agent(tools=None, limits=None, models=None, asks=False, acts=(), **settings):
    """Each further keyword is the `with` of the node of that name. Unless it `asks`, it escalates to `respond`.

    A tool that is given as a bare function is read-only, unless `acts` names it.
    """
    tools = {
        name: {"use": tool, "read_only": name not in acts} if callable(tool) else tool
        for name, tool in (tools or {}).items()
    }
    routes = {"continue": "execute", "replan": "plan", "escalate": "escalate", "terminate": "respond"}
    edges = {
        "plan": {"next": "execute"},
        "execute": {"next": "evaluate"},
        "evaluate": {"routes": routes},
        "escalate": {"routes": {"answered": "plan", "give_up": "respond"}},
        "respond": {"next": "end"},
    }
    if not asks:
        routes["escalate"] = "respond"
        del edges["escalate"]
    nodes = {name: {"use": name, "with": settings.get(name), **ways} for name, ways in edges.items()}
    return Graph(start="plan", nodes=nodes, tools=tools, limits=limits, models=models)


def standard_agent(tools=None, *, evaluate=None, execute=None, **keys):
    """The graph that `cogloom init` writes."""
    routes = {"continue": "execute", "replan": "plan", "escalate": "ask", "terminate": "respond"}
    nodes = {
        "execute": {"use": "execute", "with": execute, "next": "evaluate"},
        "evaluate": {"use": "evaluate", "with": evaluate, "routes": routes},
        "plan": {"use": "plan", "next": "execute"},
        "ask": {"use": "escalate", "routes": {"answered": "execute", "give_up": "respond"}},
        "respond": {"use": "respond", "next": "end"},
    }
    return Graph(start="execute", nodes=nodes, tools=tools, **keys)


def one_node(use, settings=None, **keys):
    return Graph(start="only", nodes={"only": {"use": use, "with": settings, "next": "end"}}, **keys)


def plan(*steps):
    """Each step is a goal, or a tuple of a goal and the ids that it needs."""
    parts = [(step,) if isinstance(step, str) else step for step in steps]
    return {"steps": [{"id": str(n), "goal": goal, "needs": needs} for n, (goal, *needs) in enumerate(parts, 1)]}


def verdict(recommendation, delta=0.0, contradictions=(), consistent=True):
    return {
        "progress_assessment": "Judged.",
        "consistency_check": consistent,
        "confidence_delta": delta,
        "contradictions": list(contradictions),
        "recommendation": recommendation,
    }


def prompt_of(request):
    return next(message["content"] for message in reversed(request["messages"]) if message["role"] == "user")


def text_of(request):
    return "\n".join(str(message["content"]) for message in request["messages"])


def is_on_an_action(request):
    return "The agent is about to make" in str(request["messages"][-1]["content"])


def allowing_actions(verdicts):
    """An evaluator that lets every action through, and gives those verdicts on finished work."""
    left = list(verdicts) if isinstance(verdicts, list) else None

    def judge(request):
        if is_on_an_action(request):
            return verdict("CONTINUE")
        return verdicts if left is None else left.pop(0)

    return judge


def step_of(request):
    return prompt_of(request).rpartition("Your step: ")[2] if "Your step: " in prompt_of(request) else ""


def echo(request):
    """Carries out a step by restating it, and gives "Done." as the final answer."""
    return f"Did {step_of(request)}" if step_of(request) else "Done."


def searcher(request):
    """Searches once for each step, and then reports what came back."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return last["content"].rpartition(" is ")[2].removeprefix("the ").rstrip(".")
    return ScriptedModel.call("search", query=step_of(request)) if step_of(request) else "The Zeppo."


def events_of(run, kind):
    return [event for event in run.events if event.type == kind]


def kill_after(run, events):
    """Leaves the record as a kill would, since events are stored in order and each whole."""
    with closing(sqlite3.connect(f"{os.environ['COGLOOM_HOME']}/cogloom.db")) as database, database:
        database.execute("DELETE FROM events WHERE run_id = ? AND seq > ?", (run.run_id, events))
        database.execute("UPDATE runs SET status = 'running' WHERE run_id = ?", (run.run_id,))
