"""Declares the graph of ours whose only node is a user's app, so that the app's runs are recorded as any others are."""

import re
from collections.abc import Sequence
from typing import Any

from cogloom.core.node import Node
from cogloom.core.state import Update
from cogloom.spec import functional
from cogloom.spec.foreign import Foreign, is_langgraph
from cogloom.spec.source import Source
from cogloom.spec.wrapping import wrapping_of
from cogloom.util.errors import InputError
from cogloom.util.values import as_text

_UNNAMED = "LangGraph"  # The name of a graph that was compiled without one.


def as_app(thing: Any) -> Any:
    """Returns a compiled LangGraph graph or an entrypoint as it is, and a function as an entrypoint.

    Returns None for anything else, and raises InputError for a function that is not from input to output.
    """
    if is_langgraph(thing) or functional.is_entrypoint(thing):
        return thing
    if functional.is_function(thing) and not isinstance(thing, Node) and not hasattr(thing, "_program"):
        return functional.as_entrypoint(thing)
    return None


def name_of_app(app: Any) -> str:
    """Returns the name that an app was wrapped with, or else its own."""
    wrapping = wrapping_of(app)
    if wrapping:
        return wrapping.name
    return functional.name_of(app) if functional.is_entrypoint(app) else str(app.name)


def name_wrapping_node(app: Any) -> str:
    return as_node_name(name_of_app(app))


def as_node_name(name: str) -> str:
    """Returns an app's name as a valid node name, which has no punctuation and is not the reserved "end"."""
    words = re.sub(r"\W+", " ", name).strip(" _")
    return words.removesuffix("end") or "graph"


def declare_graph_around(foreign: Foreign, variable: str | None = None, **keys: Any) -> Source:
    """Declares a graph whose only node is an app, and whose output is `result`. `keys` are more of the graph's keys.

    The graph is named after the `variable` that holds the app, if the app has no name.
    """
    app = foreign.graph
    node_name = name_wrapping_node(app)
    graph_name = variable if variable and app.name == _UNNAMED else node_name
    if wrapping_of(app):  # So that all of its runs go by one name.
        graph_name = name_of_app(app)
    nodes = {node_name: {"use": foreign, "next": "end"}}
    return Source({"name": graph_name, "start": node_name, "nodes": nodes, "output": "result", **keys})


def as_state(foreign: Foreign, given: Any, earlier: Sequence[Any] = ()) -> Any:
    """Returns a turn's input as the state that an app takes, or as the arguments of its function.

    `earlier` has the messages to put before it. Raises InputError if it is not clear which key the input goes in.
    """
    keys = foreign.inputs
    takes_any_input = foreign.is_function and len(keys) == 1 and keys != ["messages"]
    if takes_any_input:
        return {keys[0]: given}
    is_state_already = isinstance(given, dict) and any(key in given for key in keys)
    if is_state_already:
        return given
    key = find_input_key(foreign)
    if key == "messages":
        messages = given if isinstance(given, list) else [{"role": "user", "content": as_text(given)}]
        return {"messages": [*earlier, *messages]}
    if key:
        return {key: given}
    raise InputError(f"The graph takes {', '.join(keys)}. Give each scenario's input as an object of those.")


def find_input_key(foreign: Foreign) -> str | None:
    """Returns the key under which an app takes the user's text, or None if that is not clear."""
    if len(foreign.inputs) == 1:
        return foreign.inputs[0]
    if foreign.is_function:  # It needs several arguments.
        return None
    usual_keys = ("messages", "input", "question", "query", "prompt")
    return next((key for key in usual_keys if key in foreign.inputs), None)


def update_for(output: Any) -> Update:
    """Returns what the wrapping node writes, given the app's output. Text is also the run's answer."""
    if isinstance(output, str):
        return {"result": output, "answer": output}
    return {"result": output}
