"""Makes the copy of an app whose invocations are recorded. Every way to invoke one comes to `stream` or `astream`."""

import copy
import inspect
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, TypeVar

from langgraph.pregel import Pregel

from cogloom.core.tags import check_tags
from cogloom.engine.outer_run import outer_journal
from cogloom.spec.wrapping import ATTRIBUTE, Wrapping
from cogloom.util.errors import InputError
from cogloom.util.frozen import as_list
from cogloom.wrapping.app import App
from cogloom.wrapping.calls import CallRecorder
from cogloom.wrapping.invocation import Invocation, current_place
from cogloom.wrapping.nodes import observed_nodes
from cogloom.wrapping.opening import Opening

G = TypeVar("G")


def wrap(
    app: G, *, name: str | None = None, read_only: str | Iterable[str] = (), tags: Mapping[str, str] | None = None
) -> G:
    """Returns a copy of a LangGraph app that behaves as the app does, and whose invocations are recorded as runs.

    `name` is the graph's name in the record, by default the app's own. `read_only` names the tools that change nothing.
    Each run gets the `tags`. Raises InputError if `app` is no compiled StateGraph or entrypoint.
    """
    if not isinstance(app, Pregel):
        fix = "Call its compile() first." if hasattr(app, "compile") else "Give a compiled StateGraph or an entrypoint."
        raise InputError(f"wrap takes a LangGraph app, and was given a {type(app).__name__}. {fix}")
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise InputError(f'wrap was given the name {name!r}. Give some text, as in name="desk".')
    harmless = (read_only,) if isinstance(read_only, str) else tuple(as_list(read_only))
    if not all(isinstance(tool, str) for tool in harmless):
        raise InputError('wrap takes the names of tools under read_only, as in read_only=["search"].')
    if tags is not None:
        check_tags(tags)

    calling = inspect.stack(0)[1]
    described = App(app, name, harmless, dict(tags or {}), Path(calling.filename), calling.frame.f_globals)
    kind = type(app)
    bases = (kind,) if isinstance(app, _Recorded) else (_Recorded, kind)
    # They are kept on the class, since LangGraph's own copies of an app keep only that.
    wrapping = Wrapping(described.name, harmless, described.version)
    attributes = {ATTRIBUTE: wrapping, "_described": described, "__module__": __name__}
    wrapped = copy.copy(app)
    wrapped.__class__ = type(kind.__name__, bases, attributes)
    wrapped.nodes = observed_nodes(app, described)
    return wrapped


class _Recorded(Pregel[Any, Any, Any, Any]):
    _described: App

    def stream(self, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        if _is_recorded_already():
            yield from super().stream(input, config, **options)
            return
        opening = Opening(self, input, config, options.get("context"))
        opening.read_state()
        with Invocation(self._described, opening) as invocation:
            yield from super().stream(input, CallRecorder(invocation).added_to(config), **options)

    async def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
        astream: Any = super().astream
        if _is_recorded_already():
            async with aclosing(astream(input, config, **options)) as chunks:
                async for chunk in chunks:
                    yield chunk
            return
        opening = Opening(self, input, config, options.get("context"))
        await opening.aread_state()
        with Invocation(self._described, opening) as invocation:
            async with aclosing(astream(input, CallRecorder(invocation).added_to(config), **options)) as chunks:
                async for chunk in chunks:
                    yield chunk


def _is_recorded_already() -> bool:
    """Tells whether the caller is part of a run: of a graph of ours, of an eval, or of another wrapped app."""
    place = current_place.get()
    if place and not place.invocation.is_over:
        return True
    journal = outer_journal.get()
    return journal is not None and not journal.visit.frame.session.is_over
