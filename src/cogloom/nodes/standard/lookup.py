"""The `lookup` setting: code sends a query to search tools, so that the model only has to read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from pydantic import Field

from cogloom.core.attachments import label_parts
from cogloom.core.context import Context
from cogloom.core.limits import Amount
from cogloom.core.messages import Message, Reply, ToolCall, ToolInfo
from cogloom.core.node import Complaint
from cogloom.core.tool_result import SHOWN, ToolResult
from cogloom.core.workspace import Finding
from cogloom.loop import Stretch
from cogloom.loop.repeats import POLL_SECONDS
from cogloom.nodes.prompt_settings import PromptSettings
from cogloom.util.concurrency import in_parallel
from cogloom.util.errors import suggest
from cogloom.util.frozen import OneOrMore
from cogloom.util.values import as_text, digest, shorten

_ANSWER_LENGTH = 120


class LookupSettings(PromptSettings):
    lookup: Annotated[list[str], OneOrMore] = Field(
        [], description="Tools that take a query. They are called by code, and the model reads their results."
    )
    max_result_characters: int = Field(SHOWN, ge=1, description="How much of one tool result the model sees.")
    poll_seconds: Amount = Field(POLL_SECONDS, description="How long a result may stay the same before polling stops.")

    def complaints(self, tools: Mapping[str, ToolInfo | None], routes: Sequence[str]) -> Iterator[Complaint]:
        """Yields, for `cogloom check`, each `lookup` tool that is unknown or takes more than a query."""
        for name in self.lookup:
            if name not in tools:
                yield ("lookup",), "unknown-tool", f'no tool "{name}". {suggest(name, tools)}'
                continue
            tool = tools[name]  # None if its parameters are not known before the run.
            if tool and len(_query_parameters(tool)) != 1:
                message = f'"{name}" must take one argument, the query. Fix its others under `with`.'
                yield ("lookup",), "bad-value", message


async def look_up(ctx: Context, settings: LookupSettings, question: str, known: Sequence[Finding]) -> list[ToolResult]:
    """Sends a question to each `lookup` tool, side by side, and returns their results. `known` adds to the query."""
    # "Who directed the film?" finds nothing. The answers that it builds on say which film.
    answers = [each.text for each in known if not each.problem and each.text.rstrip(".") not in question]
    query = " ".join([question, *(shorten(answer, _ANSWER_LENGTH) for answer in dict.fromkeys(answers))])
    names = settings.lookup
    tools = {tool.name: tool for tool in ctx.tools}

    async def ask(name: str) -> ToolResult:
        return await ctx.run_tool(name, {_query_parameters(tools[name])[0]: query}, settings.max_result_characters)

    return await in_parallel(ask, [name for name in names if name in tools], len(names))  # Some may be withheld.


async def look_up_within(
    stretch: Stretch, settings: LookupSettings, question: str, known: Sequence[Finding]
) -> list[ToolResult]:
    """Looks a question up, and puts the calls in the transcript as if a model had made them."""
    results = await look_up(stretch.ctx, settings, question, known)
    calls = [
        ToolCall(id=digest(each.fingerprint, at)[:9], name=each.tool, arguments=as_text(each.arguments))
        for at, each in enumerate(results)
    ]
    if calls:
        stretch.answer(Reply(tool_calls=calls), results)
    return results


def _query_parameters(tool: ToolInfo) -> list[str]:
    """Returns the parameters that a query could go in: the required ones or, if there are none, the first."""
    return list(tool.parameters.get("required") or list(tool.parameters.get("properties", ()))[:1])


def show_attachments(results: Sequence[ToolResult]) -> list[Message]:
    """Returns a message with the images and files that some lookups found, or no message if they found none."""
    parts = label_parts(part for result in results for part in result.attachments)
    return [{"role": "user", "content": parts}] if parts else []
