"""The typed events that make up a run's record. Everything that reports on a run reads these."""

from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, TypeAdapter

from cogloom.core.approvals import Decision, Pending
from cogloom.core.calls import ToolOutcome
from cogloom.core.messages import Profile, Reply, Tokens
from cogloom.core.workspace import Finding
from cogloom.util.errors import StoreError
from cogloom.util.frozen import Frozen, as_list
from cogloom.util.origin import Origin

Status = Literal["running", "completed", "waiting", "escalated", "limit", "failed", "interrupted", "cancelled"]
VERSION = 1
EDITION = 3  # Raise it when a release changes a built-in prompt, so that waiting runs keep their replies.
ENDED = ("completed", "escalated", "cancelled")  # For good.


class BaseEvent(Frozen):
    model_config = ConfigDict(extra="ignore")

    version: int = VERSION
    seq: int = 0  # Its place in the run, from 1.
    time: float = 0  # Seconds since 1970.
    node: str | None = None
    # Where in the run: "3" is the third visit, "3/s2" its step 2, "3/i0/1" visit 1 of a subgraph on item 0.
    # "3/@ab12cd/1" is visit 1 of a graph that was called as a tool, by the call whose id begins ab12cd.
    scope: str = ""


class ForkOf(Frozen):
    run_id: str
    visit: int
    inside: str = ""  # Where in that visit's subgraph, such as "2" or "i0/2".
    thread: str | None  # Where its earlier conversation is.

    @classmethod
    def at(cls, run_id: str, scope: str, thread: str | None) -> Self:
        visit, _, inside = scope.partition("/")
        return cls(run_id=run_id, visit=int(visit), inside=inside, thread=thread)

    @property
    def scope(self) -> str:
        return f"{self.visit}/{self.inside}".rstrip("/")


class ChatTurn(Frozen):
    """Where a request over the chat API stands in a conversation that its client keeps. The names are digests."""

    caller: str | None  # None for one who gave no name.
    opening: str | None  # The first message and its reply. None in the first turn.
    turns: list[str]  # For each of the user's messages, that message and those before it.
    speaker: str | None = None  # The `name` of the last message, as the client gave it.
    notices: list[str] = []  # What was done in runs whose replies the conversation lacks.
    waiting: list[Pending] = []


class RunStarted(BaseEvent):
    type: Literal["run_started"] = "run_started"
    run_id: str
    graph: str
    graph_version: str | None = None  # A digest of the graph's files. None before format 4.
    tags: dict[str, str] = {}
    user: str
    thread: str | None
    world: str | None = None  # The place that the thread is in, if several users share it.
    agent: str | None = None
    values: dict[str, Any]  # The input, and the keys that the thread carried in.
    earlier: list[Any] = []  # A conversation that its client keeps, in place of a thread.
    history: int = 0  # The number of the last row of its thread that came before it.
    waiting: list[Pending] = []  # What earlier runs of the thread were waiting for.
    origin: Origin | None = None  # None for a graph that was built in Python.
    shape: str = ""
    sketch: str = ""  # Its nodes and edges, as JSON.
    model: str | None = None  # What replaced the graph's models. Empty if that was an object.
    unattended: bool = False
    fork_of: ForkOf | None = None
    ancestors: list[str] = []  # The run that it was forked from, and any that that one was.
    eval_id: str | None = None
    holds_actions: bool = False  # Like a fork, it makes no action for real unless it is told to.
    live_tools: list[str] = []  # Those that it makes all the same.
    chat: ChatTurn | None = None
    has_own_memory: bool = False  # Its caller gave no name, so it shares no memory beyond its thread.
    app_file: str | None = None  # A wrapped app, as /file.py:name, if a module that can be imported holds it.
    app_input_key: str | None = None  # For an app that is a whole graph, where it takes text. Empty if nowhere.
    is_wrapped: bool = False  # It is an invocation of an app that `wrap` recorded, and only that app can go on with it.
    resumes: str | None = None  # The wrapped app's run whose interrupt it goes on from.


class RunResumed(BaseEvent):
    type: Literal["run_resumed"] = "run_resumed"
    decisions: list[Decision] = []
    limits: dict[str, int | float] = {}
    update: dict[str, Any] = {}  # What a fork changed, or other runs of the thread while this one was stopped.
    model: str | None = None
    unattended: bool = False


class Asked(BaseEvent):
    type: Literal["asked"] = "asked"
    pending: Pending
    call: str
    repeats: str | None = None  # The idempotency key of the call with an unknown outcome that it is about.


class PassStart(Frozen):
    """What a pass through a graph began with, as far as the rest of the record does not say."""

    nodes: list[str]
    values: dict[str, Any]  # The defaults of the graph's own keys, and what a subgraph was given.
    inherited: list[str]  # The keys that were as in the visit around it.
    merges: dict[str, Literal["append", "update", "sum"]]  # Of the graph's own keys.


class VisitStarted(BaseEvent):
    type: Literal["visit_started"] = "visit_started"
    probe: str | None = None  # Its name, if the node is a probe.
    after: list[int] | None = None  # The visits of its graph that led to it, unless that is just the one before.
    in_branch: bool = False
    foreign: bool = False  # It is a task of a LangGraph graph.
    began_with: PassStart | None = None  # Only in the first visit of a pass. None before format 4.


class VisitFinished(BaseEvent):
    type: Literal["visit_finished"] = "visit_finished"
    update: dict[str, Any]
    route: str | None  # None for `next`, and for `on_error`, where `error` is set.
    next: str | list[str]  # A list starts branches.
    error: str | None = None
    injected_by: str | None = None  # The probe that chose the route.
    declined: bool = False  # A person rejected or sent back something that the visit asked about.
    foreign: bool = False

    @property
    def ways(self) -> list[str]:
        """LangGraph's edges have no names, so their targets stand for them."""
        return as_list(self.next) if self.foreign else [self.way]

    @property
    def way(self) -> str:
        return self.route or ("on_error" if self.error else "next")


class Retried(BaseEvent):
    type: Literal["retried"] = "retried"
    attempt: int  # The one that failed, from 1.
    error: str
    failed_calls: list[str] = []


class Checkpointed(BaseEvent):
    """A piece of a LangGraph graph's own state, from which it goes on after a stop."""

    type: Literal["checkpointed"] = "checkpointed"
    entry: dict[str, Any]


class ItemFinished(BaseEvent):
    type: Literal["item_finished"] = "item_finished"
    index: int
    total: int
    escalation: str | None = None
    unresolved: list[str] = []
    result: Any = None
    error: str | None = None


class StepStarted(BaseEvent):
    type: Literal["step_started"] = "step_started"
    step: str
    goal: str


class StepFinished(BaseEvent):
    type: Literal["step_finished"] = "step_finished"
    finding: Finding


class Withheld(Frozen):
    """An image or a file that a model was not sent as it is."""

    id: str
    name: str
    sent_as: Literal["text", "remark"]  # The file's own text, or only a remark that there was one.


class ModelCalled(BaseEvent):
    type: Literal["model_called"] = "model_called"
    call: str
    model: str
    provider: str | None = None  # Of a LangChain model, whose name does not say.
    profile: Profile | None = None  # None in format 1.
    edition: int | None = None  # Of the built-in prompts. None before format 3.
    request: dict[str, Any]  # The body as it was sent, in the form of Chat Completions whatever the API.
    withheld: list[Withheld] = []
    reply: Reply | None
    error: str | None = None
    cost: float | None = None
    cost_estimated: bool = False  # It is from a published list, and not from the model's `price`.
    native: dict[str, Any] | None = None  # What else an app's own model returned or raised, which a replay gives back.
    seconds: float

    @property
    def tokens(self) -> Tokens | None:
        return self.reply.tokens if self.reply else None


class InnerCall(BaseEvent):
    """A model call of another run, which a tool or a node of this one started."""

    type: Literal["inner_call"] = "inner_call"
    run_id: str
    model: str
    tokens: Tokens | None  # None if it got no reply.
    cost: float | None
    cost_estimated: bool = False


class ToolStarted(BaseEvent):
    type: Literal["tool_started"] = "tool_started"
    call: str
    tool: str
    arguments: dict[str, Any]
    idempotent: bool
    read_only: bool | None = None  # None before format 3, which also took every error for a certain failure.
    only_steers: bool = False  # It only runs a sub-agent, hands off, or updates the state of its LangGraph app.
    shown: int | None = None  # How many characters of the result a model is shown, if it is.
    repeats: str | None = None  # The call with an unknown outcome whose idempotency key it has.


class ToolFinished(BaseEvent, ToolOutcome):
    model_config = ConfigDict(extra="ignore")

    type: Literal["tool_finished"] = "tool_finished"
    call: str
    tool: str
    seconds: float


class Recalled(BaseEvent):
    type: Literal["recalled"] = "recalled"
    lines: list[dict[str, Any]]  # Each with its `provider`, its `text` and, if it is from memory, its `id`.
    left_out: int  # Lines that did not fit the budget.
    tokens: int
    errors: dict[str, str] = {}  # By provider.


class Assessed(BaseEvent):
    type: Literal["assessed"] = "assessed"
    assessor: str
    result: Any = None
    learned: list[dict[str, Any]] = []  # Each with its `id`, `kind`, `text` and what it `supersedes`.
    is_behind: bool = False  # More messages were waiting than it reads at once.
    error: str | None = None


class Compacted(BaseEvent):
    type: Literal["compacted"] = "compacted"
    strategy: str
    trigger: str  # "tokens", "turns", "history" for a long thread, or "overflow" for a request that did not fit.
    original_tokens: int
    compacted_tokens: int
    kept: int = 0  # Messages, findings and passages that stay as they were,
    moved: int = 0  # and those that went to memory.
    in_context: int = 0  # Of the exact values in what went, how many are still in context,
    by_recall: int = 0  # how many only in memory,
    lost: list[str] = []  # and which are in neither.
    error: str | None = None


class Probed(BaseEvent):
    type: Literal["probed"] = "probed"
    probe: str = ""
    passed: bool | None = None
    value: Any = None
    error: str | None = None
    run_id: str | None = None  # Of the fork that it asked.
    arms: dict[str, Any] | None = None  # What it will do to a later tool call or route.


class Noted(BaseEvent):
    type: Literal["noted"] = "noted"
    text: str


class RunFinished(BaseEvent):
    type: Literal["run_finished"] = "run_finished"
    status: Status
    reason: str | None
    bad_input: bool = False  # It failed because of how it was set up.
    conflict: bool = False  # It failed so as not to overwrite what another run of its thread wrote.
    failed_call: str | None = None
    also_failed: list[str] = []  # Those of other branches.
    answer: str | None
    output: Any
    sources: list[str]
    confidence: float | None
    unresolved: list[str]
    pending: list[Pending] = []
    seconds: float


class TextArrived(BaseEvent):
    """A piece of an answer that is being written. It is only streamed: the record has the whole reply."""

    type: Literal["text"] = "text"
    text: str
    restart: bool = False  # The request was retried, so drop the pieces before this one.


class PlanChanged(BaseEvent):
    """The plan as it now stands. It is only streamed: the record has the plan, and each step's start and end."""

    type: Literal["plan"] = "plan"
    steps: list[dict[str, Any]]  # Each with its `id`, `goal`, `needs` and `state`.


Streamed = TextArrived | PlanChanged
Event = (
    RunStarted
    | RunResumed
    | Asked
    | VisitStarted
    | VisitFinished
    | Retried
    | Checkpointed
    | ItemFinished
    | StepStarted
    | StepFinished
    | ModelCalled
    | InnerCall
    | ToolStarted
    | ToolFinished
    | Recalled
    | Assessed
    | Compacted
    | Probed
    | Noted
    | RunFinished
    | TextArrived
    | PlanChanged
)


def parse_event(data: dict[str, Any]) -> Event:
    """Fields that a later release has added or this one has dropped are passed over, at any depth."""
    if data.get("version", VERSION) > VERSION:
        raise StoreError("This run was recorded by a newer Cogloom. Upgrade Cogloom to read it.")
    return _adapter().validate_python(data, extra="ignore")


@cache
def _adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="type")])
