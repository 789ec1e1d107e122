"""The bodies of the HTTP API."""

import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cogloom.core.approvals import Pending
from cogloom.core.events import ForkOf, Status
from cogloom.core.run import Usage
from cogloom.core.scores import LONGEST_COMMENT
from cogloom.core.verdict import Verdict
from cogloom.core.workspace import Finding

RUN_ID = r"^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$"
Name = Annotated[str, Field(min_length=1, max_length=256)]


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    def as_json(self) -> str:
        """Returns the body of the error, in OpenAI's shape."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return json.dumps({"error": {"code": self.code, "message": str(self), "type": kind, "param": None}})


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Start(_Body):
    graph: Name | None = Field(None, description="It can be left out if one graph is served.")
    input: str | dict[str, Any] = Field("", description="Text, or state keys.")
    run_id: str | None = Field(None, pattern=RUN_ID, description="Giving the same one again starts nothing.")
    user: Name | None = None
    thread: Name | None = None
    world: Name | None = None
    tags: dict[str, str] | None = Field(None, description="Short texts to find and compare runs by.")
    tool_context: dict[str, Any] | None = None
    unattended: bool = False


class Resume(_Body):
    answer: str | dict[str, str] | None = None
    give_up: bool | list[str] = False
    approve: list[str] = []
    reject: list[str] | dict[str, str] = []
    edit: dict[str, Any] = {}
    limits: dict[str, float] = {}
    tool_context: dict[str, Any] | None = None
    unattended: bool = False


class Feedback(_Body):
    score: float = Field(ge=0, le=1, description="Below 0.5, the run counts as failing.")
    comment: str | None = Field(None, max_length=LONGEST_COMMENT)


class RunQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    graph: list[Name] = []
    graph_version: Name | None = None
    status: Status | None = None
    user: Name | None = None
    since: Name | None = Field(None, description="An age such as 12h or 7d, or a date.")
    tag: list[str] = Field([], description="KEY=VALUE. A run must have each.")
    failing: bool = Field(False, description="Only runs that ended without completing, or have a failed score.")
    limit: int = Field(50, ge=1, le=1000)
    cursor: str | None = Field(None, description="The `next_cursor` of the page before.")


class RunPage(BaseModel):
    runs: list[dict[str, Any]]
    next_cursor: str | None = Field(description="Null on the last page.")


class RunView(BaseModel):
    run_id: str
    graph: str
    graph_version: str | None = None
    tags: dict[str, str] = {}
    user: str
    status: Status | Literal["queued"]
    thread: str | None = None
    answer: str | None = None
    sources: list[str] = []
    output: Any = None
    confidence: float | None = None
    unresolved: list[str] = []
    reason: str | None = None
    path: list[str] = []
    verdicts: list[Verdict] = []
    findings: list[Finding] = []
    pending: list[Pending] = []
    fork_of: ForkOf | None = None
    usage: Usage | None = None
    scores: dict[str, dict[str, Any]] = Field({}, description="By name. A user's key sees only `feedback`.")


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    name: str | None = Field(None, description="Who said it, where several people share a chat.")

    @property
    def speaker(self) -> str | None:
        """The name on one line, since it is written before the message's text."""
        return " ".join((self.name or "").split())[:256] or None


class Chat(BaseModel):
    """Other fields, such as `temperature` and `tools`, are accepted and ignored: the graph decides those."""

    model: str
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: dict[str, Any] | None = None
    user: Name | None = None
    safety_identifier: Name | None = None
    n: Literal[1] | None = 1
    tags: dict[str, str] | None = Field(None, description="The run's tags.")


class ErrorDetail(BaseModel):
    code: str
    message: str
    type: str
    param: None


class Error(BaseModel):
    error: ErrorDetail
