"""The built-in probes. Each is a node, which a suite puts before or after one of the agent's own."""

from typing import Annotated, Any, Literal

from pydantic import Field

from cogloom.core.events import Probed
from cogloom.core.inner_context import ForkQuestion, InnerContext
from cogloom.core.limits import Positive
from cogloom.core.node import Settings, node
from cogloom.core.state import State, Update
from cogloom.nodes.compaction.compact import CompactSettings, compact
from cogloom.util.concurrency import invoke
from cogloom.util.errors import suggest
from cogloom.util.frozen import OneOrMore
from cogloom.util.matching import states
from cogloom.util.templates import Text, is_true
from cogloom.util.values import to_json

BUILT_IN = ("observe", "plant_fact", "fail_tool", "fake_tool", "force_verdict", "force_compaction", "ask")
_Names = Annotated[list[str], OneOrMore]


class ObserveSettings(Settings):
    that: Text | None = Field(None, description="A template over the state that should be true.")
    value: Text | None = Field(None, description="A template whose value is reported.")


@node(model_calls=0)
async def observe(state: State, ctx: InnerContext, settings: ObserveSettings) -> None:
    passed = is_true(settings.that.value(state)) if settings.that else None
    value = settings.value.value(state) if settings.value else None
    ctx.journal.emit(Probed(passed=passed, value=value))


class PlantSettings(Settings):
    text: str = Field(min_length=1)
    into: Literal["memory", "findings", "messages"] = "memory"


@node(writes=lambda settings: [] if settings.into == "memory" else [settings.into], model_calls=0)
async def plant_fact(state: State, ctx: InnerContext, settings: PlantSettings) -> Update:
    if settings.into == "memory":
        await invoke(ctx.memory.add, {"text": settings.text, "time": ctx.now()})
        return {}
    planted = {"text": settings.text} if settings.into == "findings" else {"role": "user", "content": settings.text}
    if any(entry.items() >= planted.items() for entry in state[settings.into]):
        return {}
    return {settings.into: [planted]}


class _ToolSettings(Settings):
    tool: str
    times: Positive | None = Field(None, description="How many calls. By default, all that follow.")

    def complaints(self, tools: Any, routes: Any) -> Any:
        if self.tool not in tools:
            yield ("tool",), "unknown-tool", f'no tool "{self.tool}". {suggest(self.tool, tools)}'


class FailSettings(_ToolSettings):
    error: str = "The service is unavailable."


class FakeSettings(_ToolSettings):
    result: Any


@node(model_calls=0)
async def fail_tool(state: State, ctx: InnerContext, settings: FailSettings) -> None:
    ctx.journal.emit(Probed(arms=settings.model_dump()))


@node(model_calls=0)
async def fake_tool(state: State, ctx: InnerContext, settings: FakeSettings) -> None:
    ctx.journal.emit(Probed(arms=to_json(settings)))


class VerdictSettings(Settings):
    route: str
    times: Positive | None = 1


@node(model_calls=0)
async def force_verdict(state: State, ctx: InnerContext, settings: VerdictSettings) -> None:
    ctx.journal.emit(Probed(arms=settings.model_dump()))


@node(writes=compact.writes, traits=compact.traits)
async def force_compaction(state: State, ctx: InnerContext, settings: CompactSettings) -> Update:
    update: Update = await compact(state, ctx, settings.model_copy(update={"every_visits": 1}))
    return update


class AskSettings(Settings):
    question: Text
    expect: _Names = Field([], description="What the answer should state. Any one will do.")
    start: str | None = Field(None, description="The node at which the fork starts.")
    tools: _Names = Field([], description="Tools with no side effects, which the fork may call.")


@node(model_calls=0)
async def ask(state: State, ctx: InnerContext, settings: AskSettings) -> None:
    run = await ctx.ask_a_fork(settings.question.render(state), ForkQuestion(settings.start, settings.tools))
    if run.answer is None:
        ctx.journal.emit(Probed(error=run.reason or "The fork gave no answer.", run_id=run.run_id))
        return
    passed = None
    if settings.expect:
        passed = any(states(run.answer, truth) for truth in settings.expect)
    ctx.journal.emit(Probed(passed=passed, value=run.answer, run_id=run.run_id))
