"""The usual planner-executor graph, and short ways to script a model for it."""

import os
import sqlite3
from contextlib import closing

from cogloom import Graph, ScriptedModel

FACTS = {"capital": "The capital of Freedonia is Marxburg.", "river": "The river through Marxburg is the Zeppo."}


def search(query: str) -> list[dict]:
    """Looks a fact up."""
    return [{"source": f"{key}.txt", "text": text} for key, text in FACTS.items() if key in query.lower()]


def agent(tools=None, limits=None, models=None, asks=False, **settings):
    """Each further keyword is the `with` of the node of that name. Unless it `asks`, it escalates to `respond`."""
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


def step_of(request):
    return prompt_of(request).partition("Your step: ")[2]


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
