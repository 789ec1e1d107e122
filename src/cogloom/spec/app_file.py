"""Reads `file.py:name`, given where a graph's file is expected, as a graph that runs the app and keeps its threads."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.node import Node
from cogloom.core.state import BUILT_IN_KEYS, Key, State, Update
from cogloom.spec.app_graph import as_app, declare_graph_around, find_input_key
from cogloom.spec.foreign import Foreign
from cogloom.spec.source import Source
from cogloom.util.errors import GraphError, InputError, Problem, SetupError
from cogloom.util.imports import load_object
from cogloom.util.schemas import Schema
from cogloom.util.values import digest

KEPT_KEY_PREFIX = "cogloom_app_"  # Of the state key under which a thread keeps an app's values.
_REFERENCE = re.compile(r".+:\w+")


def names_an_object(path: Path) -> bool:
    """Tells whether a path is really `file.py:name` or `package.module:name`."""
    return bool(_REFERENCE.fullmatch(path.name)) and not path.exists()


def source_for_object(path: Path) -> Source:
    """Returns the declaration of the graph that `file.py:name` stands for. Raises GraphError if it names none."""
    try:
        found = load_object(path.name, path.parent.absolute())
        if hasattr(found, "_program"):
            declared: Source = found._program.source
            return replace(declared, problems=[])
        app = as_app(found)
        if app is None:
            fix = "Name its .compile()." if hasattr(found, "add_node") else "Name a compiled graph or a function."
            raise InputError(f"{type(found).__name__} cannot be run. {fix}", "not-a-graph")
    except InputError as error:
        raise GraphError([Problem(error.code, str(error), str(path))]) from None
    where, _, variable = path.name.rpartition(":")
    file = path.with_name(where) if where.endswith(".py") else None
    return replace(_declare_graph(app, variable, file and file.absolute()), base=path.parent.absolute())


def _declare_graph(app: Any, variable: str, file: Path | None) -> Source:
    """Declares the graph around an app. The app's input keys are its state keys, so that a run can be given them."""
    foreign = Foreign(app)
    settable = [key for key in foreign.inputs if _can_be_declared(key)]
    kept_key = f"{KEPT_KEY_PREFIX}{digest(variable, app.name)}"  # Several apps may talk in one thread.
    state: dict[str, Any] = {key: Key(Schema({})) for key in settable}
    state[kept_key] = Key(Schema({}), scope="thread", is_internal=True)

    async def take_turn(state: State, ctx: InnerContext) -> Update:
        given = {key: state[key] for key in settable if key in state}
        input_key = find_input_key(foreign)
        if state["input"] and input_key is None:
            raise SetupError(f"The app takes {', '.join(foreign.inputs)}, and no text. Give each with --set KEY=JSON.")
        if state["input"] and input_key and input_key != "messages":
            given.setdefault(input_key, state["input"])
        if not (given or state["input"] or state["messages"]):
            raise SetupError("The app needs an input, such as a question. Give it after the app's name.")
        update: Update = await ctx.provided("app_turn")(given, state["messages"], kept_key)
        return update

    turn = Node(take_turn, writes=["answer", "result", "unresolved", kept_key])
    return declare_graph_around(Foreign(app, turn, stands_alone=True, file=file), variable, state=state)


def _can_be_declared(key: str) -> bool:
    return key.isidentifier() and key not in (*BUILT_IN_KEYS, "route") and not key.startswith(("_", "cogloom_"))
