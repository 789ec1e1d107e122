"""`Hook`: how a feature or a policy takes part in a run. The engine knows none of them by name.

A `StandingHook` is made for each run that it applies to, as memory and tracing are. Whoever starts a run may bring
further hooks in its options, as an eval brings a recording.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from datetime import datetime

    from cogloom.core.calls import Ask, Refuse, Substitute, ToolOutcome
    from cogloom.core.events import Event, ModelCalled
    from cogloom.core.journal import Question
    from cogloom.core.messages import Profile, Reply
    from cogloom.core.state import Update
    from cogloom.engine.context import RunContext
    from cogloom.engine.frame import Frame, Visit
    from cogloom.engine.session import Session
    from cogloom.models.request import Request
    from cogloom.spec.model_roles import Roles
    from cogloom.spec.program import Program
    from cogloom.tools.base import Tool, ToolRequest

REGISTRY = "cogloom.hooks.registry"
CallKind = Literal["model", "tool"]


class Hook:
    """The methods of each group are listed in the order that they are called."""

    provides: dict[str, Callable[[Visit], Any]] = {}  # What nodes and tools can get from their context.
    replays: Collection[CallKind] = ()  # It answers every call of these kinds, so nothing need be opened for them.
    sees_app_models = False  # It records, answers or changes the calls that LangChain's models make.
    resamples = False  # It wants a model that is asked again to be able to say something else.
    holds_actions = False  # It keeps actions from being made for real.

    # A run and its nodes.

    def around_graph(self, program: Program, roles: Roles) -> AbstractAsyncContextManager[None]:
        """Held for the run's graph, and for each pass through a subgraph."""
        return nullcontext()

    async def before_run(self) -> None:
        """An InputError here keeps the run from starting."""

    async def around_node(self, visit: Visit, run: Callable[[], Awaitable[Update]]) -> Update:
        """Wraps a visit's node with all its tries and items, and returns the update."""
        return await run()

    def around_function(self, ctx: RunContext) -> AbstractContextManager[None]:
        """Held for each try of a node's function, and for each of its items."""
        return nullcontext()

    def excuses(self, frame: Frame, stopped_by: BaseException) -> bool:
        """Tells whether a graph that met a limit or Ctrl-C counts as having reached its end."""
        return False

    async def on_end(self, frame: Frame) -> None:
        """A graph or a subgraph has reached its end, which is not yet recorded."""

    async def after_graph(self, frame: Frame, status: str) -> None:
        """A graph has completed, failed or met a limit."""

    # A tool call.

    async def object_to(self, visit: Visit, request: ToolRequest) -> Ask | Refuse | None:
        """Says why a call must wait for a person, or must not be made. One decision answers every hook's question."""
        return None

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        """Gives an outcome in place of running the tool. The first hook that does so is the last that is asked."""
        return None

    async def around_tool(
        self, visit: Visit, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]
    ) -> Any:
        """Wraps each real call of one of the graph's own tools."""
        return await act()

    def after_tool(self, request: ToolRequest, outcome: ToolOutcome) -> None:
        """A tool has really run."""

    # A model call.

    def profile_for(self, visit: Visit, own: Profile) -> Profile:
        """Gives the profile that a visit's node is to work with. `own` is that of its model."""
        return own

    def adapt_request(self, request: Request) -> Request:
        """Gives the request to make, in place of the one that a node built."""
        return request

    def adapt_instructions(self, visit: Visit, text: str) -> str:
        """Sees the text of each system message that a LangChain model is sent, and returns the one to send."""
        return text

    def before_model(self, visit: Visit, call: str, question: Question) -> ModelCalled | None:
        """Gives a reply in place of asking the model."""
        return None

    def before_uninterceptable_model(self, visit: Visit, name: str) -> None:
        """A user's code is about to call a model in a way that `before_model` cannot answer."""

    def before_sending(self) -> None:
        """A request is about to be sent to a model, by us or by LangChain."""

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Wraps each request that we really send."""
        return await send()

    def after_model(self, visit: Visit, question: Question, called: ModelCalled) -> None:
        """A model has really been asked."""

    # At any time.

    def now(self) -> datetime | None:
        """Gives the time, in place of the system's."""
        return None

    def on_event(self, visit: Visit, event: Event) -> Event:
        """Sees each event of a visit, and returns the one to record."""
        return event

    def on_recorded(self, event: Event) -> None:
        """Sees every event of the run, once it is stored."""


class StandingHook(Hook):
    """A hook that `hooks/registry.py` lists. One is made for every run, and takes part if it `applies`."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def applies(self) -> bool:
        return True


def hooks_for(session: Session) -> list[Hook]:
    """Returns a run's hooks: the standing ones that apply to it, and then those that its options bring."""
    standing = [kind(session) for kind in import_module(REGISTRY).HOOKS]
    return [*(hook for hook in standing if hook.applies()), *session.options.hooks]
