"""Apps that are one function: LangGraph's `@entrypoint`, and any other function, which is made into one."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from cogloom.util.concurrency import invoke, set_during
from cogloom.util.errors import InputError, NodeError
from cogloom.util.values import map_strings

_BY_POSITION = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_LANGGRAPHS_OWN = ("__", "checkpoint_")  # How its keys in `configurable` begin.


def is_entrypoint(graph: Any) -> bool:
    return getattr(graph, "output_channels", None) == "__end__" and not hasattr(graph, "builder")


def is_function(thing: Any) -> bool:
    """Tells whether something is a function, a callable object or a LangChain Runnable."""
    return not inspect.isclass(thing) and (callable(thing) or hasattr(thing, "ainvoke"))


class PlainFunction:
    """The body of the entrypoint that stands for a user's function, callable object or Runnable."""

    def __init__(self, function: Any) -> None:
        """Raises InputError if the function cannot be called with an input, or gives no single output."""
        self.function = function
        self.__name__ = _name_function(function)
        self.parameters = ["input"]  # With several, the input is an object of them.
        self._takes_config = False
        if not hasattr(function, "ainvoke"):
            self._read_signature()

    def _read_signature(self) -> None:
        if inspect.isgeneratorfunction(self.function) or inspect.isasyncgenfunction(self.function):
            raise InputError(f"{self.__name__} is a generator. Give a function that returns its output.", "not-a-graph")
        try:
            declared = dict(inspect.signature(self.function).parameters)
        except ValueError:  # Some built-in functions have no signature.
            return
        if "config" in list(declared)[1:]:
            self._takes_config = True
            del declared["config"]
        if not declared:
            raise InputError(f"{self.__name__} takes no argument. Give it one, for the input.", "not-a-graph")
        first, *others = declared.values()
        needs_others = any(other.kind in _BY_NAME and other.default is other.empty for other in others)
        if needs_others or first.kind is first.KEYWORD_ONLY:
            self.parameters = [name for name, parameter in declared.items() if parameter.kind in _BY_NAME]
        elif first.kind in _BY_POSITION:
            self.parameters = [first.name]

    async def __call__(self, arguments: dict[str, Any]) -> Any:
        """Calls the function outside of LangGraph, so that a graph which it invokes is no subgraph of ours."""
        from langchain_core.runnables import RunnableConfig, ensure_config
        from langchain_core.runnables.config import var_child_runnable_config

        around = ensure_config()
        keys = {key: value for key, value in around["configurable"].items() if not key.startswith(_LANGGRAPHS_OWN)}
        config = RunnableConfig(configurable=keys, callbacks=around["callbacks"], tags=around["tags"])
        with set_during(var_child_runnable_config, config):
            output = await self._call(map_strings(arguments, str), config)  # A copy, since it may change its input.
        if hasattr(output, "ainvoke"):
            raise NodeError(f"{self.__name__} returns a graph or a chain, and no output. Name what it returns.")
        return output

    async def _call(self, arguments: dict[str, Any], config: Any) -> Any:
        if hasattr(self.function, "ainvoke"):
            return await self.function.ainvoke(arguments["input"], config)
        extras = {"config": config} if self._takes_config else {}
        if len(self.parameters) > 1 or _is_keyword_only(self.function, self.parameters[0]):
            return await invoke(self.function, **arguments, **extras)
        return await invoke(self.function, arguments[self.parameters[0]], **extras)


def _is_keyword_only(function: Callable[..., Any], name: str) -> bool:
    try:
        return inspect.signature(function).parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
    except (ValueError, KeyError):
        return False


def _name_function(function: Any) -> str:
    name = getattr(function, "__name__", None) or type(function).__name__
    return "function" if name == "<lambda>" else name


def as_entrypoint(function: Any) -> Any:
    """Returns an entrypoint that calls a function. Raises InputError if the function is not from input to output."""
    from langgraph.func import entrypoint

    return entrypoint()(PlainFunction(function))


def name_of(entrypoint: Any) -> str:
    """Returns the name of an entrypoint's function, which is its only node."""
    return str(next(iter(entrypoint.nodes)))


def _body_of(entrypoint: Any) -> Any:
    bound = entrypoint.nodes[name_of(entrypoint)].bound
    return bound.func or bound.afunc


def function_of(entrypoint: Any) -> Any:
    """Returns the function, object or Runnable that the user wrote."""
    body = _body_of(entrypoint)
    return body.function if isinstance(body, PlainFunction) else body


def parameters_of(entrypoint: Any) -> list[str]:
    """Returns the names of the parameters that take an entrypoint's input."""
    body = _body_of(entrypoint)
    if isinstance(body, PlainFunction):
        return body.parameters
    return list(inspect.signature(body).parameters)[:1]


def input_for(entrypoint: Any, arguments: Mapping[str, Any]) -> Any:
    """Returns what to invoke an entrypoint with, given the value of each of its parameters."""
    if isinstance(_body_of(entrypoint), PlainFunction):
        return dict(arguments)
    (parameter,) = parameters_of(entrypoint)
    return map_strings(arguments.get(parameter, ""), str)


def code_of(entrypoint: Any) -> list[Any]:
    """Returns an entrypoint's function with whatever that wraps or is bound to, for telling whether it has changed."""
    function = function_of(entrypoint)
    return [function, *(getattr(function, name, None) for name in ("__wrapped__", "__self__", "func", "afunc"))]
