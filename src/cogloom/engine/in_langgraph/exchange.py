"""What a hosted run takes from the host's state and config, and what it gives back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from cogloom.core.attachments import attachments_in
from cogloom.core.messages import Message, text_of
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
    """Returns a run's options, filled in from the host's config. What `compile` was given wins over `configurable`."""
    configurable = config.get("configurable", {})
    thread_keys = ["thread"]
    if SENT not in configurable:
        thread_keys.append("thread_id")

    tool_context = configurable.get("tool_context")
    if isinstance(tool_context, Mapping):
        tool_context = {**tool_context, **(options.tool_context or {})}
    elif options.tool_context:
        tool_context = options.tool_context

    options = replace(
        options,
        user=options.user or _first_given(configurable, ["user", "user_id"]),
        thread=options.thread or _first_given(configurable, thread_keys),
        tool_context=tool_context,
    )
    handlers = getattr(config.get("callbacks"), "handlers", ())
    streams = any(hasattr(handler, "tap_output_aiter") for handler in handlers)
    return options.with_host(callbacks=True, streams=streams)


def _first_given(configurable: Mapping[str, Any], keys: list[str]) -> str | None:
    for key in keys:
        if configurable.get(key) not in (None, ""):
            return str(configurable[key])
    return None


def is_conversation(state: Values) -> bool:
    return not state.get("input") and bool(state.get("messages"))


def input_of(state: Values, program: Program, options: Options) -> tuple[Values, Options]:
    """Returns a run's input from the host's state, and its options with any earlier messages in them."""
    given = {key: value for key, value in state.items() if key in program.keys and value is not None}
    given.pop("messages", None)
    if not is_conversation(state):
        return given, options
    *earlier, last = from_langchain(state["messages"])
    if last["role"] != "user":  # Another node has replied already.
        earlier.append(last)
        given["input"] = _last_user_text(earlier)
    elif attachments_in(last):
        given.pop("input", None)
        given["messages"] = [last]
    else:
        given["input"] = text_of(last["content"])
    return given, replace(options, earlier=earlier, has_own_history=True)


def _last_user_text(messages: list[Message]) -> str:
    for message in reversed(messages):
        if message["role"] == "user":
            return text_of(message["content"])
    return ""


def values_of(frame: Frame, state: Values) -> Values:
    """Returns the values that the host does not have yet. An input that was read from `messages` stays there."""
    hidden = ["messages"]
    if is_conversation(state):
        hidden.append("input")
    return {key: value for key, value in frame.values.items() if key not in hidden and state.get(key) != value}


def outcome_of(run: Run, frame: Frame, state: Values, *, goes_on: bool) -> Values:
    """Returns the update for the host once a run has stopped. `goes_on` says that it will be resumed in this pass."""
    update = values_of(frame, state)
    update[RUN_KEY] = run.model_dump(mode="json")
    if goes_on:
        update[RUN_KEY]["events"] = len(run.events)
        return update
    if is_conversation(state):
        update["messages"] = _build_messages(run, frame)
        return update
    is_a_node = "|" in ensure_config()["configurable"].get("checkpoint_ns", "")
    if is_a_node or not state.get("messages"):
        update["messages"] = None
    return update


def _build_messages(run: Run, frame: Frame) -> list[BaseMessage]:
    """Returns a run's tool calls and its reply as LangChain's messages.

    Their ids come from the run's, so that giving them again adds nothing.
    """
    text = _reply_text(run)
    ours = list(tool_messages(run.events, 0, run.run_id))
    if text:
        ours.append({"role": "assistant", "content": text})
    messages = [as_langchain(message | {"id": f"{run.run_id}-{index}"}) for index, message in enumerate(ours)]
    if text:
        streamed_id = frame.session.streamed.get(text.strip())
        if streamed_id:
            messages[-1].id = streamed_id
    return messages


def _reply_text(run: Run) -> str | None:
    if run.status in ("waiting", "limit"):
        return "\n\n".join(pending.question for pending in run.pending) or run.reason
    if run.answer or run.output is None:
        return run.answer
    return as_text(run.output)


def describe_pause(paused: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the value of the interrupt that asks the host about a paused run."""
    return {key: paused[key] for key in ("run_id", "status", "reason", "pending")}
