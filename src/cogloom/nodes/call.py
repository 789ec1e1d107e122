"""`call`: runs one tool with arguments from the state. No model is involved."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import Field

from cogloom.core.context import Context
from cogloom.core.messages import ToolInfo
from cogloom.core.node import Complaint, Settings, node
from cogloom.core.state import State, Update
from cogloom.util.errors import suggest
from cogloom.util.templates import TemplatedData, fill


class CallSettings(Settings):
    tool: str
    arguments: dict[str, TemplatedData] = Field({}, description='Values, or templates such as "{{ input }}".')
    into: str = Field("result", description="The state key that gets the result.")

    def complaints(self, tools: Mapping[str, ToolInfo | None], routes: Sequence[str]) -> Iterator[Complaint]:
        if self.tool not in tools:
            yield ("tool",), "unknown-tool", f'no tool "{self.tool}". {suggest(self.tool, tools)}'
        elif tool := tools[self.tool]:
            known = tool.parameters.get("properties", {})
            takes_others = tool.parameters.get("additionalProperties") not in (None, False)
            if unknown := [name for name in self.arguments if name not in known and not takes_others]:
                for name in unknown:
                    yield (
                        ("arguments", name),
                        "unknown-key",
                        f'"{self.tool}" takes no "{name}". {suggest(name, known)}',
                    )
            elif missing := [name for name in tool.parameters.get("required", ()) if name not in self.arguments]:
                yield (("arguments",), "missing-key", f'"{self.tool}" needs "{missing[0]}". Add it under `arguments`.')


@node(writes=lambda settings: [settings.into], model_calls=0)
async def call(state: State, ctx: Context, settings: CallSettings) -> Update:
    result = await ctx.call(settings.tool, **fill(settings.arguments, state))
    return {settings.into: result}
