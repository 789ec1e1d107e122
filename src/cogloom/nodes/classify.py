"""`classify`: a model picks one of the node's routes."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.messages import ToolInfo
from cogloom.core.node import Complaint, node
from cogloom.core.state import State, Update
from cogloom.loop.view import View
from cogloom.nodes.prompt_settings import PromptSettings
from cogloom.util.errors import suggest
from cogloom.util.schemas import Schema


class ClassifySettings(PromptSettings):
    variables = ("choices", "conversation")

    descriptions: dict[str, str] = Field({}, description="For each route, when to take it.")
    into: str | None = Field(None, description="A state key that also gets the route's name.")

    def complaints(self, tools: Mapping[str, ToolInfo | None], routes: Sequence[str]) -> Iterator[Complaint]:
        for name in self.descriptions:
            if name not in routes:
                yield ("descriptions", name), "unknown-route", f'no route "{name}". {suggest(name, routes)}'


@node(
    reads=lambda settings: settings.reads,
    writes=lambda settings: [settings.into] if settings.into else [],
    routes="any",
    model_calls=TYPED_ATTEMPTS,
)
async def classify(state: State, ctx: Context, settings: ClassifySettings) -> Update:
    route = {"type": "string", "enum": list(ctx.routes)}
    schema = Schema({"title": "Route", "type": "object", "properties": {"route": route}, "required": ["route"]})
    choices = [(name, settings.descriptions.get(name)) for name in ctx.routes]
    messages = settings.messages(ctx, "classify", state, choices=choices, view=View(state, ctx))
    chosen = (await ctx.model(messages, schema=schema))["route"]
    update = {"route": chosen}
    if settings.into:
        update[settings.into] = chosen
    return update
