"""A LangGraph checkpointer whose every write can go into a run's record, and be read back from there."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from cogloom.hooks.apps.storing import Encoded, restored, stored_form
from cogloom.util.errors import NodeError

Entry = dict[str, Any]
_PLACE = ("checkpoint_ns", "checkpoint_id")
_FIRST_ID = "00000000-0000-6000-8000-000000000000"  # LangGraph takes the greatest id for the latest.
_FIRST_VERSION = f"{1:032}.0"


class _Serializer(JsonPlusSerializer):
    """Keeps in memory the objects that cannot be stored, which a graph that has no checkpointer may hold."""

    def __init__(self) -> None:
        super().__init__(allowed_msgpack_modules=True)  # It reads only what the user's own graph wrote.
        self._objects: list[Any] = []

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return super().dumps_typed(obj)
        except TypeError:
            self._objects.append(obj)
            return "object", str(len(self._objects) - 1).encode()

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, payload = data
        if kind == "object":
            return self._objects[int(payload)]
        return super().loads_typed(data)


class Checkpoints(InMemorySaver):
    def __init__(self) -> None:
        super().__init__(serde=_Serializer())
        self.log: Callable[[Entry], None] = lambda _: None
        self.on_writes: Callable[[str, Sequence[tuple[str, Any]]], None] = lambda *_: None
        self.returned: dict[str, Any] = {}  # By call, what tools returned. Only a run of format 2 keeps that here.
        self.stand_ins: dict[str, str] = {}  # By secret.
        self._encoded: Encoded = {}

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        new = {key: value for key, value in checkpoint["channel_values"].items() if key in new_versions}
        self._log("put", config, checkpoint | {"channel_values": new}, metadata, new_versions)
        return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = "") -> None:
        self._log("put_writes", config, list(writes), task_id, task_path)
        super().put_writes(config, writes, task_id, task_path)
        self.on_writes(task_id, writes)

    def begin_with(self, values: Mapping[str, Any], thread: str) -> None:
        """Puts a first checkpoint that holds an earlier run's values. It is not logged, and is the same each time."""
        versions: Any = dict.fromkeys(values, _FIRST_VERSION)
        checkpoint: Any = empty_checkpoint() | {"id": _FIRST_ID, "channel_values": values, "channel_versions": versions}
        config: Any = {"configurable": {"thread_id": thread, "checkpoint_ns": ""}}
        InMemorySaver.put(self, config, checkpoint, {"source": "update", "step": -1, "parents": {}}, versions)

    def restore(self, entries: Sequence[Entry], thread: str) -> None:
        """Repeats the writes that a record holds. Raises NodeError if one of them could not be stored."""
        for entry in entries:
            if "method" not in entry:
                continue
            if "arguments" not in entry:
                raise NodeError(
                    "Its LangGraph graph cannot go on, since its state holds a SecretStr, or an object that could not "
                    "be stored. Pass such things in the tool context."
                )
            arguments = restored(entry["arguments"], self.stand_ins)
            config = {"configurable": entry["place"] | {"thread_id": thread}}
            if entry["method"] == "keep":
                call, returned = arguments
                self.returned[call] = returned
            else:
                getattr(InMemorySaver, entry["method"])(self, config, *arguments)

    def _log(self, method: str, config: Any, *arguments: Any) -> None:
        entry: Entry = {"method": method, "place": {key: config["configurable"].get(key) for key in _PLACE}}
        stored = stored_form(list(arguments), self.stand_ins, self._encoded)
        if stored is not None:
            entry["arguments"] = stored
        self.log(entry)
