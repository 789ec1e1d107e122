"""Plays a scenario to a compiled LangGraph graph that Cogloom did not build."""

import time
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import BaseMessage

from cogloom.evals.scenarios import Turn
from cogloom.spec.sketch import sketch_of_langgraph
from cogloom.util.errors import InputError
from cogloom.util.values import as_text, shorten, to_json

_START = "__start__"


def is_langgraph(graph: Any) -> bool:
    return hasattr(graph, "astream") and hasattr(graph, "builder") and hasattr(graph, "get_graph")


class _Watcher(AsyncCallbackHandler):
    def __init__(self) -> None:
        self.model_calls, self.tokens = 0, list[int | None]()
        self.tool_calls: dict[Any, dict[str, Any]] = {}
        self.evidence: list[str] = []

    async def on_llm_end(self, response: Any, **_: Any) -> None:
        usage = getattr(getattr(response.generations[0][0], "message", None), "usage_metadata", None)
        self.model_calls += 1
        self.tokens.append(usage["total_tokens"] if usage else None)

    async def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: Any, inputs: Any = None, **_: Any
    ) -> None:
        self.tool_calls[run_id] = {
            "tool": serialized.get("name"),
            "arguments": to_json(inputs or {}, str),
            "error": None,
        }

    async def on_tool_end(self, output: Any, **_: Any) -> None:
        self.evidence.append(shorten(as_text(to_json(getattr(output, "content", output), str)), 4000))

    async def on_tool_error(self, error: BaseException, *, run_id: Any, **_: Any) -> None:
        self.tool_calls.get(run_id, {})["error"] = str(error)


class LangGraphSubject:
    def __init__(self, graph: Any, text: str | None) -> None:
        """`text` is that of the file that makes the graph, if it is known."""
        self.is_opaque = text is None
        self._graph, self.sketch = graph, sketch_of_langgraph(graph)
        self.edges = [(part.name, way.name, way.name) for part in self.sketch.parts for way in part.ways]
        bound = [getattr(node, "bound", None) for node in graph.nodes.values()]
        self.code = [[getattr(each, name, None) for each in bound for name in ("func", "afunc")], self.edges, text]
        self._keys = list(graph.builder.schemas[graph.builder.input_schema])

    def as_state(self, given: Any, earlier: Sequence[Any] = ()) -> Any:
        if isinstance(given, dict) and given.keys() & set(self._keys):
            return given
        if "messages" in self._keys:
            return {
                "messages": [
                    *earlier,
                    *(given if isinstance(given, list) else [{"role": "user", "content": as_text(given)}]),
                ]
            }
        usual = [key for key in ("input", "question", "query", "prompt") if key in self._keys]
        if not usual and len(self._keys) != 1:
            raise InputError(
                f"The graph takes {', '.join(self._keys)}. Give each scenario's input as an object of those."
            )
        return {(usual or self._keys)[0]: given}

    async def play(self, script: Sequence[Turn], thread: str, context: Mapping[str, Any] | None) -> dict[str, Any]:
        from langgraph.store.memory import InMemoryStore
        from langgraph.types import Command

        watcher, started, state, status = _Watcher(), time.monotonic(), dict[str, Any](), "completed"
        config = {
            "callbacks": [watcher],
            "configurable": {**(context or {}), "tool_context": context, "thread_id": thread},
        }
        passed = {"context": context} if context and getattr(self._graph, "context_schema", None) else {}
        steps: list[list[str]] = []
        graph = self._graph.copy({"store": InMemoryStore()}) if self._graph.store is not None else self._graph
        for turn in script:
            if not turn.input and status != "waiting":
                continue
            earlier = () if self._graph.checkpointer else state.get("messages", ())
            given = self.as_state(turn.input, earlier) if turn.input else Command(resume=_decision(turn, state))
            status, last_step = "completed", None
            async for mode, piece in graph.astream(given, config, stream_mode=["debug", "values"], **passed):
                if mode == "values":
                    state = piece if isinstance(piece, dict) else {"output": piece}
                    status = "waiting" if "__interrupt__" in state else status
                elif piece["type"] == "task" and piece["payload"]["name"] != _START:
                    steps += [[]] if piece["step"] != last_step else []
                    steps[-1].append(piece["payload"]["name"])
                    last_step = piece["step"]
            steps += [["end"]] if status == "completed" else []
        declared = {edge[:2] for edge in self.edges}
        taken = [(a, b) for these, those in pairwise(steps) for a in these for b in those]
        tokens = None if None in watcher.tokens else sum(count or 0 for count in watcher.tokens)
        counts = {"model_calls": watcher.model_calls, "tool_calls": len(watcher.tool_calls), "tokens": tokens}
        return {
            "output": _output(state),
            "status": status,
            "path": [name for step in steps for name in step if step != ["end"]],
            "edges": [edge for edge in taken if edge in declared],
            "tool_calls": list(watcher.tool_calls.values()),
            "evidence": watcher.evidence[-40:],
            "usage": counts | {"cost": None, "seconds": round(time.monotonic() - started, 3)},
        }


def _decision(turn: Turn, state: Mapping[str, Any]) -> Any:
    """In the form that LangChain's middleware for approvals takes, if that is what is asking."""
    asking = next((each.value for each in state.get("__interrupt__", ())), None)
    if not isinstance(asking, dict) or "action_requests" not in asking:
        return turn.answer or turn.edit or bool(turn.approve)

    def on(call: dict[str, Any]) -> dict[str, Any]:
        if turn.edit:
            return {"type": "edit", "edited_action": {"name": call["name"], "args": call["args"] | turn.edit}}
        return {"type": "approve" if turn.approve in (True, call["name"]) else "reject"}

    return {"decisions": [on(call) for call in asking["action_requests"]]}


def _output(state: Mapping[str, Any]) -> Any:
    for key in ("structured_response", "answer", "output", "result", "response"):
        if state.get(key) is not None:
            return to_json(state[key], str)
    if state.get("messages"):
        last = state["messages"][-1]
        return (
            str(last.text)
            if isinstance(last, BaseMessage)
            else last.get("content")
            if isinstance(last, dict)
            else str(last)
        )
    return to_json(dict(state), str)
