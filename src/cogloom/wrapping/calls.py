"""Records the model calls, the tool calls and the entrypoint's tasks that LangChain's callbacks tell of."""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any
from uuid import UUID

from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.context import register_configure_hook
from langgraph._internal._config import merge_configs
from langgraph._internal._constants import RETURN
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
from langgraph.errors import GraphBubbleUp

from cogloom.core.calls import PAUSED_THE_APP, ToolOutcome
from cogloom.core.events import EDITION, ModelCalled, ToolFinished, ToolStarted
from cogloom.core.messages import Reply
from cogloom.core.tool_result import SHOWN
from cogloom.hooks.apps import outcomes
from cogloom.hooks.apps.model_calls import name_model
from cogloom.hooks.apps.model_outcomes import describe_error, describe_generations
from cogloom.hooks.apps.places import node_path
from cogloom.hooks.apps.watcher import pricing_of
from cogloom.models.langchain_messages import reply_of_app
from cogloom.tools.gate import outcome_of_failure
from cogloom.util.errors import describe
from cogloom.util.values import digest, to_json
from cogloom.wrapping.invocation import Invocation, Place, current_place, inside_call


@dataclass(frozen=True)
class _ModelCall:
    place: Place
    call: str
    model: str
    request: dict[str, Any]
    began: float


@dataclass(frozen=True)
class _ToolCall:
    place: Place
    start: ToolStarted
    is_for_a_model: bool
    began: float


@dataclass(frozen=True)
class _Surroundings:
    """Where the calls inside one of LangChain's runs belong."""

    visit: Place
    for_calls: Place


def _shielded(callback: Callable[..., None]) -> Callable[..., None]:
    @wraps(callback)
    def shielded(recorder: "CallRecorder", *arguments: Any, **about: Any) -> None:
        with recorder.invocation.shielding_the_app():
            callback(recorder, *arguments, **about)

    return shielded


class CallRecorder(GraphCallbackHandler):
    """Hears of all that one invocation does. It only watches, and never answers or holds a call."""

    run_inline = True
    ignore_retriever = True

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self._root: UUID | None = None
        self._model_calls: dict[UUID, _ModelCall] = {}
        self._tool_calls: dict[UUID, _ToolCall] = {}
        self._tasks: dict[UUID, Place] = {}
        self._inside: dict[UUID | None, _Surroundings] = {}  # For the runs in a tool call or in an entrypoint's task.
        self._tools: tuple[Any, Any] = (None, None)  # Those that a model was last offered, and the same as JSON.

    def added_to(self, config: RunnableConfig | None) -> RunnableConfig:
        """Returns a caller's config with this among its callbacks."""
        config = config or {}
        merged = merge_configs({"callbacks": config.get("callbacks")}, {"callbacks": [self]})
        return {**config, "callbacks": merged["callbacks"]}

    def find_visit(self) -> Place:
        """Returns the visit to the node whose code is running."""
        place = current_place.get()
        return place if place and place.invocation is self.invocation else self.invocation.outer

    def _find_surroundings(self, parent: UUID | None) -> _Surroundings:
        if parent in self._inside:
            return self._inside[parent]
        visit = self.find_visit()
        return _Surroundings(visit, visit)

    def _at_calling_node(self, place: Place, metadata: Mapping[str, Any] | None) -> Place:
        """Returns a place that names the innermost node, which has no visit if a node or a tool invoked its graph."""
        metadata = metadata or {}
        namespace = metadata.get("langgraph_checkpoint_ns", "").removeprefix(self.invocation.namespace)
        path = node_path({**metadata, "langgraph_checkpoint_ns": namespace}, self.invocation.app.own_name)
        return replace(place, node=f"{self.invocation.app.node}/{path}") if path else place

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        if event.run_id == self._root:
            self.invocation.interrupts = event.interrupts

    @_shielded
    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **about: Any
    ) -> None:
        self._root = self._root or run_id
        around = self._find_surroundings(parent_run_id)
        metadata = about.get("metadata") or {}
        if around.for_calls.has_tasks and _is_in_a_new_task(metadata, around.visit):
            task = metadata["langgraph_checkpoint_ns"]
            place = self.invocation.begin_visit(task, around.visit, metadata["langgraph_node"], has_tasks=True)
            self._tasks[run_id] = place
            self._inside[run_id] = _Surroundings(place, place)
        elif parent_run_id in self._inside:
            self._inside[run_id] = around

    @_shielded
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._inside.pop(run_id, None)
        if run_id == self._root:
            self.invocation.final = outputs
        elif run_id in self._tasks:
            self.invocation.finish_visit(self._tasks.pop(run_id), [(RETURN, outputs)])

    @_shielded
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._inside.pop(run_id, None)
        if run_id in self._tasks:
            self.invocation.note_failure(self._tasks.pop(run_id), error)

    @_shielded
    def on_chat_model_start(
        self, serialized: Any, messages: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **about: Any
    ) -> None:
        request: dict[str, Any] = {"messages": self.invocation.plain.of_messages(messages[0])}
        tools = (about.get("invocation_params") or {}).get("tools")
        if tools:
            request["tools"] = self._convert_tools(tools)
        metadata = about.get("metadata") or {}
        place = self._at_calling_node(self._find_surroundings(parent_run_id).for_calls, metadata)
        self._model_calls[run_id] = _ModelCall(place, run_id.hex, name_model(metadata), request, time.monotonic())

    def _convert_tools(self, tools: Any) -> Any:
        offered, converted = self._tools
        if tools != offered:
            offered = to_json(tools, str)
            converted = self.invocation.secrets.scrub(offered)
            self._tools = (offered, converted)
        return converted

    def on_llm_start(self, serialized: Any, prompts: list[str], **about: Any) -> None:
        self.on_chat_model_start(serialized, [list(map(HumanMessage, prompts))], **about)

    @_shielded
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        first = response.generations[0][0]
        reply = reply_of_app(getattr(first, "message", None) or AIMessage(first.text))
        self._end_model_call(run_id, reply, None, describe_generations(response.generations[0]))

    @_shielded
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end_model_call(run_id, None, to_json(describe(error)), describe_error(error))

    def _end_model_call(self, run_id: UUID, reply: Reply | None, error: str | None, native: Any) -> None:
        call = self._model_calls.pop(run_id, None)
        if call:
            seconds = round(time.monotonic() - call.began, 3)
            call.place.emit_later(partial(self._describe_model_call, call, reply, error, native, seconds))

    def _describe_model_call(
        self, call: _ModelCall, reply: Reply | None, error: str | None, native: Any, seconds: float
    ) -> ModelCalled:
        cost = None
        if reply:
            tokens = reply.tokens or self.invocation.plain.estimate_tokens(call.request, reply)
            cost = pricing_of(call.model).cost_of(tokens)
            reply = reply.model_copy(update={"tokens": tokens})
        return ModelCalled(
            call=call.call,
            model=call.model,
            profile="general",
            edition=EDITION,
            request=call.request,
            reply=reply,
            error=error,
            cost=cost,
            cost_estimated=cost is not None,
            native=native,
            seconds=seconds,
        )

    @_shielded
    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, parent_run_id: UUID | None = None, **about: Any
    ) -> None:
        name = serialized["name"]
        given = about.get("inputs")
        arguments = to_json({"input": input_str} if given is None else given, str)
        is_read_only = name in self.invocation.app.read_only
        is_for_a_model = about.get("tool_call_id") is not None
        around = self._find_surroundings(parent_run_id)
        is_inside_a_tool = around.for_calls is not around.visit
        start = ToolStarted(
            call=run_id.hex,
            tool=name,
            arguments=arguments,
            idempotent=is_read_only,
            read_only=is_read_only,
            only_steers=name in self.invocation.app.steering_tools,
            shown=SHOWN if is_for_a_model and not is_inside_a_tool else None,
        )
        place = self._at_calling_node(around.for_calls, about.get("metadata"))
        place.emit(start)
        self._tool_calls[run_id] = _ToolCall(place, start, is_for_a_model, time.monotonic())
        self._inside[run_id] = _Surroundings(around.visit, inside_call(place, digest(name, arguments)[:6]))

    @_shielded
    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        is_for_a_model = self._tool_calls[run_id].is_for_a_model
        outcome = outcomes.outcome_of(output, self.invocation.stand_ins, was_for_a_model=is_for_a_model)
        self._end_tool_call(run_id, outcome)

    @_shielded
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        start = self._tool_calls[run_id].start
        if isinstance(error, GraphBubbleUp):
            self._end_tool_call(run_id, ToolOutcome(error=PAUSED_THE_APP))
        elif isinstance(error, Exception):  # A call that was cancelled has no outcome.
            self.invocation.failed_calls.append((error, start.call))
            outcome = outcome_of_failure(start.tool, error, is_idempotent=start.idempotent)
            self._end_tool_call(run_id, outcomes.with_exception(outcome, error, to_json(str(error))))

    def _end_tool_call(self, run_id: UUID, outcome: ToolOutcome) -> None:
        call = self._tool_calls.pop(run_id)
        del self._inside[run_id]
        seconds = round(time.monotonic() - call.began, 3)
        call.place.emit(ToolFinished(call=call.start.call, tool=call.start.tool, seconds=seconds, **dict(outcome)))


def _is_in_a_new_task(metadata: Mapping[str, Any], around: Place) -> bool:
    """Tells whether a run is in another `@task` than the visit around it. LangGraph ends the path of one with True."""
    path = metadata.get("langgraph_path") or [None]
    return path[-1] is True and metadata["langgraph_checkpoint_ns"] != around.task


# It is set in each visit, so that it also hears of a call that is given callbacks of its own.
current_recorder: ContextVar[Any] = ContextVar("current_recorder", default=None)
register_configure_hook(current_recorder, inheritable=True)
