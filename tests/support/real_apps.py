"""Four kinds of LangGraph app, made with the real packages, that find a parcel. `answer` plays their model.

Each passes on what its tool says. So a wrong reply at any one call gives a wrong answer.
"""

import json
import operator
import re
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

from support.endpoint import tool_calls

CITIES = {"P1": "Ghent", "P2": "Oslo", "P3": "Turin"}
QUESTION = {"input": "Where is P1?", "ground_truth": "Ghent"}
tracked = []


@tool
def track(parcel: str) -> str:
    """Says where a parcel is."""
    tracked.append(parcel)
    return f"It is in {CITIES.get(parcel, 'no place that we know')}."


def chat_model(**keys):
    return ChatOpenAI(model="own", api_key="made-up-key-0123456789", max_retries=0, **keys)


def agent(system_prompt="You track parcels."):
    return create_agent(chat_model(), [track], system_prompt=system_prompt)


class Desk(TypedDict, total=False):
    question: str
    notes: Annotated[list, operator.add]
    answer: str


def branches(system_prompt="You track parcels."):
    """One branch blocks, the other streams, and the join is async."""
    model = chat_model()

    def find(state):
        reply = model.bind_tools([track]).invoke([("system", system_prompt), ("user", state["question"])])
        return {"notes": [track.invoke(call["args"]) for call in reply.tool_calls] or [reply.text]}

    def greet(state):
        return {"notes": ["".join(piece.text for piece in model.stream([("system", "Greet."), ("user", "Hi")]))]}

    async def write(state):
        notes = " ".join(sorted(state["notes"]))
        return {"answer": (await model.ainvoke([("system", "Write the reply."), ("user", notes)])).text}

    graph = StateGraph(Desk).add_node(find).add_node(greet).add_node(write)
    return graph.add_edge(START, "find").add_edge(START, "greet").add_edge(["find", "greet"], "write").compile()


def deep_agent(system_prompt="You track parcels."):
    from deepagents import create_deep_agent

    finder = {"name": "finder", "description": "Finds parcels.", "system_prompt": system_prompt, "tools": [track]}
    return create_deep_agent(model=chat_model(), system_prompt="You run the desk.", subagents=[finder])


def supervisor(system_prompt="You track parcels."):
    from langgraph_supervisor import create_supervisor

    tracker = create_agent(chat_model(), [track], system_prompt=system_prompt, name="tracker")
    return create_supervisor([tracker], model=chat_model(), prompt="You run the desk.").compile()


APPS = {"create_agent": agent, "branches": branches, "deepagents": deep_agent, "supervisor": supervisor}


def text_in(request):
    return json.dumps([message.get("content") for message in request["messages"]])


def call(name, **arguments):
    return tool_calls((f"call_{uuid4().hex[:8]}", name, json.dumps(arguments)))


def decide(request):
    """Returns what a model that makes no mistake does next: text, or a tool's name and arguments."""
    offered = [declared["function"]["name"] for declared in request.get("tools", ())]
    said = text_in(request)
    places = re.findall(r"It is in [\w ]+\.", said)
    if places:
        return places[-1]
    parcels = re.findall(r"\bP\d\b", said)
    if not parcels:
        return "Hello."
    if "track" in offered:
        return "track", {"parcel": parcels[-1]}
    if "task" in offered:
        return "task", {"description": f"Find {parcels[-1]}.", "subagent_type": "finder"}
    return "transfer_to_tracker", {}


def answer(request):
    decision = decide(request)
    return decision if isinstance(decision, str) else call(decision[0], **decision[1])


def slip(request):
    """Returns a wrong reply that leads to a wrong answer: another parcel, or else another place."""
    decision = decide(request)
    if not isinstance(decision, str) and decision[0] in ("track", "task"):
        return call(decision[0], **json.loads(re.sub(r"P\d", "P9", json.dumps(decision[1]))))
    return "It is in Porto."


class SlipsOnce:
    """Plays the model, and is wrong at its nth call that has to do with a parcel."""

    def __init__(self, nth):
        self.calls_left = nth

    def __call__(self, request):
        if decide(request) == "Hello.":
            return "Hello."
        self.calls_left -= 1
        return slip(request) if self.calls_left == 0 else answer(request)
