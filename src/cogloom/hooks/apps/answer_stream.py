"""Passes an app's answer on to the run's listeners while its model writes it."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers._streaming import _StreamingCallbackHandler
from langgraph.constants import TAG_NOSTREAM

from cogloom.engine.journal import VisitJournal
from cogloom.models.streaming import TextStream
from cogloom.spec.foreign import Foreign, is_langgraph, is_tool_node
from cogloom.spec.sketch import sketch_of_langgraph

T = TypeVar("T")


class AnswerStream(BaseCallbackHandler, _StreamingCallbackHandler[Any]):
    """Streams the text of the model calls in an app's last node. Its second base class makes models stream.

    What was streamed cannot be taken back, so a node whose reply another may still check or replace is left out.
    """

    run_inline = True

    def __init__(self, foreign: Foreign, journal: VisitJournal) -> None:
        self._paths = set(_find_last_nodes(foreign.graph, "")) if foreign.answers_with_a_message else set()
        self._text = TextStream(journal)
        self._journal = journal
        self._call: UUID | None = None  # The one that is being streamed.

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **about: Any) -> None:
        namespace = (about.get("metadata") or {}).get("langgraph_checkpoint_ns", "")
        path = "/".join(part.rpartition(":")[0] for part in namespace.split("|") if ":" in part)
        is_typed = "ls_structured_output_format" in (about.get("options") or {})
        is_hidden = is_typed or TAG_NOSTREAM in (about.get("tags") or ())
        if self._call is None and path in self._paths and not is_hidden:
            self._call = run_id
            self._text.begin()

    def on_llm_new_token(self, token: Any, *, run_id: UUID, chunk: Any = None, **_: Any) -> None:
        if run_id == self._call and chunk is not None:
            self._text.add(chunk.text)

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        if run_id == self._call:
            self._text.end()
            self._text = TextStream(self._journal)
            self._call = None

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if run_id == self._call:  # The stream is kept, so that the next call tells listeners to start again.
            self._call = None

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output

    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output


def _find_last_nodes(graph: Any, prefix: str) -> Iterator[str]:
    """Yields the paths of the nodes that lead to the end, and otherwise only to tools or to themselves."""
    for part in sketch_of_langgraph(graph).parts:
        bound = graph.nodes[part.name].bound
        targets = {way.to for way in part.ways}
        others = [graph.nodes[target].bound for target in targets if target not in (None, part.name)]
        if None not in targets or is_tool_node(bound) or not all(map(is_tool_node, others)):
            continue
        if is_langgraph(bound):
            yield from _find_last_nodes(bound, f"{prefix}{part.name}/")
        else:
            yield prefix + part.name
