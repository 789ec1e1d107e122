"""Builds the LangGraph graph that `Graph.compile` returns. Each invocation is a run like any other."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig, RunnableLambda, ensure_config, patch_config
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, interrupt

from cogloom.core.approvals import ResumeInput
from cogloom.core.state import Values
from cogloom.engine.in_langgraph.channels import Conversation, RunValue
from cogloom.engine.in_langgraph.driver import WAIT, Driver
from cogloom.engine.in_langgraph.exchange import SENT, asking, options_for
from cogloom.engine.in_langgraph.run_ids import RunIds
from cogloom.engine.options import Options
from cogloom.engine.state_graph import add_nodes
from cogloom.spec.bind_state import RUN_KEY
from cogloom.spec.program import Program
from cogloom.util.concurrency import blocking
from cogloom.util.errors import InputError, suggest

_BEGIN = "cogloom_start"
_SAID = [field.name for field in fields(ResumeInput)]
_SETTINGS = ("model", "tool_context", "user", "unattended")
Task = Callable[[Values, RunnableConfig], Coroutine[Any, Any, Command[Any]]]


def hosted(
    program: Program, options: Options, interrupts: bool | None, checkpointer: Any
) -> CompiledStateGraph[Any, Any, Any, Any]:
    driver = Driver(program, interrupts)
    run_ids = RunIds()

    async def visit(name: str, state: Values, config: RunnableConfig) -> Command[Any]:
        run_id = state.get(RUN_KEY, {}).get("run_id") or run_ids.for_pass(state, config)
        try:
            return await driver.visit(name, run_id, state, options_for(options, config))
        except Exception:
            run_ids.keep_for_retry(run_id)
            raise

    async def wait(state: Values, config: RunnableConfig) -> Command[Any]:
        """LangGraph keeps a reply that was wrong and would give it again, so the question is put again in its place."""
        ended, wrong = state[RUN_KEY], dict[str, str]()
        while True:
            reply = interrupt(asking(ended) | wrong)
            try:
                said, limits, own = _resuming(reply, options_for(options, config))
                opened = await driver.resumed(ended, said, limits, own)
            except InputError as error:
                wrong = {"error": str(error)}
            else:
                return await driver.go_on(opened, state, own)

    inputs = _state(["input", *program.spec.inputs, *program.spec.state])
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(_state([*program.keys, RUN_KEY]), input_schema=inputs)
    add_nodes(graph, program, lambda name: _runnable(name, partial(visit, name)))
    if interrupts is not False:
        graph.add_node(WAIT, _runnable(WAIT, wait))
    if len(program.starts) > 1:
        graph.add_node(_BEGIN, _runnable(_BEGIN, partial(visit, _BEGIN)), destinations=program.starts)
    graph.add_edge(START, _BEGIN if len(program.starts) > 1 else program.starts[0])
    compiled = graph.compile(checkpointer, name=program.name)
    compiled.__class__ = Hosted
    return compiled.with_config(recursion_limit=10**9)  # The run's own limit bounds it, and can be raised.


class Hosted(CompiledStateGraph[Any, Any, Any, Any]):
    """Only on the way in can it be seen that the host's task came from a Send."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().stream(input, _marked(config), **options)

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().astream(input, _marked(config), **options)


def _marked(config: RunnableConfig | None) -> RunnableConfig | None:
    whole = ensure_config(config)
    is_sent = "__pregel_push" in whole["metadata"].get("langgraph_path", ())
    return patch_config(whole, configurable={SENT: True}) if is_sent else config


def _state(keys: list[str]) -> Any:
    channels: dict[str, Any] = dict.fromkeys(keys, Annotated[Any, RunValue])
    channels["messages"] = Annotated[list, Conversation()]
    return TypedDict("State", channels, total=False)  # type: ignore[operator]


def _runnable(name: str, task: Task) -> RunnableLambda[Any, Any]:
    async def asynchronous(state: Values, config: RunnableConfig) -> Command[Any]:
        return await task(state, config)

    def synchronous(state: Values, config: RunnableConfig) -> Command[Any]:
        return blocking(task(state, config))

    return RunnableLambda(synchronous, asynchronous, name=name)


def _resuming(reply: Any, options: Options) -> tuple[ResumeInput, Any, Options]:
    """The host's own code decides, and so acts as the operator unless it names a `user`."""
    if not isinstance(reply, Mapping):
        raise InputError('Resume with the keyword arguments of Graph.resume, as in Command(resume={"approve": [ID]}).')
    known = [*_SAID, *_SETTINGS, "limits"]
    for key in reply.keys() - known:
        raise InputError(f'A run cannot be resumed with "{key}". {suggest(str(key), known)}')
    settings: dict[str, Any] = {"user": None} | {key: reply[key] for key in _SETTINGS if key in reply}
    said = ResumeInput(**{key: reply[key] for key in _SAID if reply.get(key) is not None})
    return said, reply.get("limits") or {}, replace(options, **settings)
