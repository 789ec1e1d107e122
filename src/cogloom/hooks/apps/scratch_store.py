"""A LangGraph store that reads from an app's real one, and keeps what is written to itself."""

from collections.abc import Iterable

from langgraph.store.base import BaseStore, GetOp, Op, PutOp, Result
from langgraph.store.memory import InMemoryStore

from cogloom.util.concurrency import invoke


class ScratchStore(BaseStore):
    """An item that was written or deleted here is got from here. A search sees only the real store."""

    def __init__(self, real: BaseStore) -> None:
        self._real = real
        self._written = InMemoryStore()
        self._keys: set[tuple[tuple[str, ...], str]] = set()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._do(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        results: list[Result] = await invoke(self.batch, list(ops))
        return results

    def _do(self, op: Op) -> Result:
        if isinstance(op, PutOp):
            self._keys.add((op.namespace, op.key))
        if isinstance(op, PutOp | GetOp) and (op.namespace, op.key) in self._keys:
            return self._written.batch([op])[0]
        if hasattr(op, "refresh_ttl"):  # A read would otherwise lengthen the real item's life.
            op = op._replace(refresh_ttl=False)  # type: ignore[call-arg]
        return self._real.batch([op])[0]
