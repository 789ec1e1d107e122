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
from cogloom.engine.in_langgraph.exchange import SENT, describe_pause, options_for
from cogloom.engine.in_langgraph.run_ids import RunIds
from cogloom.engine.options import Options
from cogloom.engine.state_graph import add_nodes
from cogloom.spec.bind_state import RUN_KEY
from cogloom.spec.program import Program
from cogloom.util.concurrency import run_blocking
from cogloom.util.errors import InputError, suggest

_BEGIN = "cogloom_start"
_RESUME_KEYS = [field.name for field in fields(ResumeInput)]
_SETTINGS = ("model", "tool_context", "user", "unattended")
Task = Callable[[Values, RunnableConfig], Coroutine[Any, Any, Command[Any]]]


def build_langgraph(
    program: Program, options: Options, interrupts: bool | None, checkpointer: Any
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Returns a LangGraph graph with a node for each of a program's, whose visits a Driver runs."""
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
        """Interrupts the host until it gives a reply that resumes the run.

        LangGraph keeps a reply that was wrong and would give it again, so the question is put again in its place.
        """
        paused = state[RUN_KEY]
        complaint: dict[str, str] = {}
        while True:
            reply = interrupt(describe_pause(paused) | complaint)
            try:
                resume_input, limits, run_options = _parse_reply(reply, options_for(options, config))
                opened = await driver.resume_run(paused, resume_input, limits, run_options)
            except InputError as error:
                complaint = {"error": str(error)}
            else:
                return await driver.go_on(opened, state, run_options)

    inputs = _build_state_type(["input", *program.spec.inputs, *program.spec.state])
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(_build_state_type([*program.keys, RUN_KEY]), input_schema=inputs)
    add_nodes(graph, program, lambda name: _as_runnable(name, partial(visit, name)))
    if interrupts is not False:
        graph.add_node(WAIT, _as_runnable(WAIT, wait))
    if len(program.starts) > 1:
        graph.add_node(_BEGIN, _as_runnable(_BEGIN, partial(visit, _BEGIN)), destinations=program.starts)
        graph.add_edge(START, _BEGIN)
    else:
        graph.add_edge(START, program.starts[0])
    compiled = graph.compile(checkpointer, name=program.name)
    compiled.__class__ = Hosted
    return compiled.with_config(recursion_limit=10**9)  # The run's own limit bounds it, and can be raised.


class Hosted(CompiledStateGraph[Any, Any, Any, Any]):
    """A compiled graph that marks its config if the host's task came from a Send. Only on the way in is that seen."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().stream(input, _mark_if_sent(config), **options)

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().astream(input, _mark_if_sent(config), **options)


def _mark_if_sent(config: RunnableConfig | None) -> RunnableConfig | None:
    whole = ensure_config(config)
    is_sent = "__pregel_push" in whole["metadata"].get("langgraph_path", ())
    return patch_config(whole, configurable={SENT: True}) if is_sent else config


def _build_state_type(keys: list[str]) -> Any:
    channels: dict[str, Any] = dict.fromkeys(keys, Annotated[Any, RunValue])
    channels["messages"] = Annotated[list, Conversation()]
    return TypedDict("State", channels, total=False)  # type: ignore[operator]


def _as_runnable(name: str, task: Task) -> RunnableLambda[Any, Any]:
    async def asynchronous(state: Values, config: RunnableConfig) -> Command[Any]:
        return await task(state, config)

    def synchronous(state: Values, config: RunnableConfig) -> Command[Any]:
        return run_blocking(task(state, config))

    return RunnableLambda(synchronous, asynchronous, name=name)


def _parse_reply(reply: Any, options: Options) -> tuple[ResumeInput, Any, Options]:
    """Reads the host's reply to an interrupt as the input, the limits and the options to resume with.

    The host's own code decides, and so acts as the operator unless it names a `user`.
    """
    if not isinstance(reply, Mapping):
        raise InputError('Resume with the keyword arguments of Graph.resume, as in Command(resume={"approve": [ID]}).')
    known = [*_RESUME_KEYS, *_SETTINGS, "limits"]
    unknown = reply.keys() - known
    if unknown:
        key = next(iter(unknown))
        raise InputError(f'A run cannot be resumed with "{key}". {suggest(str(key), known)}')
    settings: dict[str, Any] = {"user": None} | {key: reply[key] for key in _SETTINGS if key in reply}
    resume_input = ResumeInput(**{key: reply[key] for key in _RESUME_KEYS if reply.get(key) is not None})
    return resume_input, reply.get("limits") or {}, replace(options, **settings)
