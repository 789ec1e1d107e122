"""What a hosted run takes from the host's state and config, and what it gives back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from cogloom.core.attachments import attachments_in
from cogloom.core.messages import text_of
from cogloom.core.run import Run
from cogloom.core.state import Values
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.thread_messages import tool_messages
from cogloom.models.langchain_messages import as_langchain, from_langchain
from cogloom.spec.bind_state import RUN_KEY
from cogloom.spec.program import Program
from cogloom.util.values import as_text

SENT = "__cogloom_sent"  # In `configurable`, for one of several tasks that would otherwise share the host's thread.


def options_for(options: Options, config: RunnableConfig) -> Options:
    """What `compile` was given wins over `configurable`."""
    asked = config.get("configurable", {})

    def named(*keys: str) -> str | None:
        return next((str(asked[key]) for key in keys if asked.get(key) not in (None, "")), None)

    context = asked.get("tool_context")
    handlers = getattr(config.get("callbacks"), "handlers", ())
    return replace(
        options,
        user=options.user or named("user", "user_id"),
        thread=options.thread or named("thread", *["thread_id"] * (SENT not in asked)),
        tool_context={**context, **(options.tool_context or {})}
        if isinstance(context, Mapping)
        else options.tool_context or context,
    ).with_host(callbacks=True, streams=any(hasattr(handler, "tap_output_aiter") for handler in handlers))


def is_conversation(state: Values) -> bool:
    return not state.get("input") and bool(state.get("messages"))


def input_of(state: Values, program: Program, options: Options) -> tuple[Values, Options]:
    given = {key: value for key, value in state.items() if key in program.keys and value is not None}
    given.pop("messages", None)
    if not is_conversation(state):
        return given, options
    *earlier, last = from_langchain(state["messages"])
    if last["role"] != "user":  # Another node has replied already.
        earlier.append(last)
        given["input"] = next((text_of(each["content"]) for each in reversed(earlier) if each["role"] == "user"), "")
    elif attachments_in(last):
        given = {key: value for key, value in given.items() if key != "input"} | {"messages": [last]}
    else:
        given["input"] = text_of(last["content"])
    return given, replace(options, earlier=earlier, has_own_history=True)


def values_of(frame: Frame, state: Values) -> Values:
    """The keys that the host does not have yet. An input that was read from `messages` stays there."""
    hidden = ("messages", *["input"] * is_conversation(state))
    return {key: value for key, value in frame.values.items() if key not in hidden and state.get(key) != value}


def outcome_of(run: Run, frame: Frame, state: Values, *, goes_on: bool) -> Values:
    update = values_of(frame, state) | {RUN_KEY: run.model_dump(mode="json") | {"events": len(run.events)}}
    if goes_on:
        return update
    del update[RUN_KEY]["events"]
    if is_conversation(state):
        return update | {"messages": _said(run, frame)}
    is_a_node = "|" in ensure_config()["configurable"].get("checkpoint_ns", "")
    return update | ({"messages": None} if is_a_node or not state.get("messages") else {})


def _said(run: Run, frame: Frame) -> list[BaseMessage]:
    """Their ids come from the run's, so that saying them again adds nothing."""
    text = run.answer if run.output is None else run.answer or as_text(run.output)
    if run.status in ("waiting", "limit"):
        text = "\n\n".join(pending.question for pending in run.pending) or run.reason
    said = [*tool_messages(run.events, 0, run.run_id), *([{"role": "assistant", "content": text}] if text else [])]
    messages = [as_langchain(each | {"id": f"{run.run_id}-{at}"}) for at, each in enumerate(said)]
    if text and (streamed := frame.session.streamed.get(text.strip())):
        messages[-1].id = streamed
    return messages


def asking(ended: Mapping[str, Any]) -> dict[str, Any]:
    return {key: ended[key] for key in ("run_id", "status", "reason", "pending")}
