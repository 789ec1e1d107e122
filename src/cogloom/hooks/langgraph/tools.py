"""A ToolNode's tools, with each call recorded, open to probes, and never repeated without a person knowing."""

import asyncio
import copy
import time
from collections.abc import Callable, Coroutine, Iterator
from contextvars import ContextVar
from functools import partial
from types import MethodType
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp

from cogloom.core.approvals import Decision, Pending
from cogloom.core.events import ToolFinished, ToolStarted
from cogloom.core.replay import is_within
from cogloom.core.tool_result import SHOWN
from cogloom.engine.journal import VisitJournal
from cogloom.hooks.langgraph.checkpoints import Checkpoints
from cogloom.hooks.langgraph.watcher import Watcher, result_of, watcher
from cogloom.util.concurrency import setting
from cogloom.util.errors import describe
from cogloom.util.values import as_text, digest, shorten, to_json

Invoke = Callable[..., Coroutine[Any, Any, Any]]
loop: ContextVar[asyncio.AbstractEventLoop] = ContextVar("loop")  # The run's, for a ToolNode that works in a thread.


def with_tools(node: Any, invoke: Invoke) -> Any:
    """A copy of a ToolNode, whose tools are called as `invoke(tool, call, config)`. The node is left as it was."""
    tools = {name: tool.model_copy() for name, tool in node.tools_by_name.items()}
    for name, tool in tools.items():
        own = partial(invoke, node.tools_by_name[name])
        vars(tool).update(ainvoke=own, invoke=partial(_from_a_thread, own))
    twin = copy.copy(node)
    for name, value in vars(node).items():
        if value is node.tools_by_name:
            setattr(twin, name, tools)
        elif isinstance(value, MethodType) and value.__self__ is node:
            setattr(twin, name, MethodType(value.__func__, twin))
    return twin


def _from_a_thread(invoke: Invoke, *call: Any) -> Any:
    return asyncio.run_coroutine_threadsafe(invoke(*call), loop.get()).result()


async def unavailable(tool: Any, call: dict[str, Any], config: Any) -> ToolMessage:
    return _message(call, f'The tool "{tool.name}" is not available.', status="error")


def unknown_outcomes(journal: VisitJournal) -> Iterator[Callable[[], Decision]]:
    """To ask before the graph goes on, since a pause from within would cut off the calls beside it."""
    past, events = journal.past, journal.visit.frame.session.events
    for call, each in {event.call: event for event in events if isinstance(event, ToolStarted)}.items():
        if each.shown and is_within(each.scope, journal.scope) and past.attempts[call] and call not in past.results:
            shown = f"{each.tool}({shorten(as_text(each.arguments), 2000)})"
            pending = Pending(
                id=digest(call, past.attempts[call])[:8],
                kind="unknown_outcome",
                question=f"The run stopped during {shown}, which may or may not have taken effect. Run it again?",
                tool=each.tool,
                arguments=each.arguments,
            )
            yield partial(journal.decision, pending, call)


async def recorded(
    journal: VisitJournal, checkpoints: Checkpoints, tool: Any, call: dict[str, Any], config: Any
) -> Any:
    past, schema = journal.past, tool.tool_call_schema
    # What LangGraph injects, such as the state, is no argument of the model's.
    injected = () if isinstance(schema, dict) else tool.get_input_schema().model_fields.keys() - schema.model_fields
    written = {key: value for key, value in call["args"].items() if key not in injected and key != "runtime"}
    name = journal.name_call(tool.name, call["id"])
    if name in checkpoints.returned:
        return checkpoints.returned[name]
    if (finished := past.results.get(name)) and not finished.error:
        return _message(call, finished.result)
    if past.attempts[name] and not finished and (said := past.decided.get(digest(name, past.attempts[name])[:8])):
        if said.choice == "answer":
            return _message(call, said.text)
        if said.choice != "approve":
            return _message(call, f"A person chose not to run it again. {said.text or ''}".strip(), status="error")
        call, written = call | {"args": call["args"] | (said.arguments or {})}, written | (said.arguments or {})
    arguments = to_json(written, str)
    journal.emit(ToolStarted(call=name, tool=tool.name, arguments=arguments, idempotent=False, shown=SHOWN))
    started = time.monotonic()

    async def finish(outcome: dict[str, Any]) -> None:
        journal.emit(ToolFinished(call=name, tool=tool.name, seconds=round(time.monotonic() - started, 3), **outcome))
        await journal.saved()

    if outcome := journal.stand_in(tool.name, arguments):
        await finish(outcome)
        if not outcome.get("error"):
            return _message(call, outcome["result"])
        if tool.handle_tool_error:
            return _message(call, outcome["error"], status="error")
        raise ToolException(outcome["error"])
    try:
        await journal.saved()
        with setting(watcher, Watcher(journal.visit, tool.name)):
            result = await tool.ainvoke(call, config)
    except Exception as error:
        await finish(
            {"error": "It stopped the graph." if isinstance(error, GraphBubbleUp) else to_json(describe(error))}
        )
        raise
    finally:
        journal.unsettled.running.discard(name)  # If it was cancelled, it has no other end.
    outcome = result_of(result)
    if not isinstance(result, ToolMessage) or result != _message(call, outcome.get("result")):
        checkpoints.keep(name, result)  # Such as a Command, or a message with an artifact.
    await finish(outcome)
    return result


def _message(call: dict[str, Any], content: Any, status: Any = "success") -> ToolMessage:
    return ToolMessage(as_text(content), tool_call_id=call["id"], name=call["name"], status=status)
