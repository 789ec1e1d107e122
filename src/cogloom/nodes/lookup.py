"""The `lookup` setting: code sends a query to search tools, so that the model only has to read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from cogloom.core.chat import ToolInfo
from cogloom.core.concurrency import in_parallel
from cogloom.core.errors import ToolError, suggest
from cogloom.core.frozen import OneOrMore
from cogloom.core.inner_context import InnerContext
from cogloom.core.node import Complaint
from cogloom.core.values import shorten
from cogloom.core.work import Finding
from cogloom.nodes.evidence import Outcome
from cogloom.nodes.prompting import PromptSettings

_ANSWER_LENGTH = 120


class LookupSettings(PromptSettings):
    lookup: Annotated[list[str], OneOrMore] = Field(
        [], description="Tools that take a query. They are called by code, and the model reads their results."
    )
    max_result_characters: int = Field(8000, ge=1, description="How much of one tool result the model sees.")

    def complaints(self, tools: Mapping[str, ToolInfo | None], routes: Sequence[str]) -> Iterator[Complaint]:
        for name in self.lookup:
            if name not in tools:
                yield ("lookup",), "unknown-tool", f'no tool "{name}". {suggest(name, tools)}'
            elif (tool := tools[name]) and len(_query_parameters(tool)) != 1:
                message = f'"{name}" must take one argument, the query. Fix its others under `with`.'
                yield ("lookup",), "bad-value", message


async def look_up(
    ctx: InnerContext, settings: LookupSettings, question: str, known: Sequence[Finding]
) -> list[Outcome]:
    # "Who directed the film?" finds nothing. The answers that it builds on say which film.
    answers = [each.text for each in known if not each.problem and each.text.rstrip(".") not in question]
    query = " ".join([question, *(shorten(answer, _ANSWER_LENGTH) for answer in dict.fromkeys(answers))])
    query = ctx.tape.query_of_first_release(question, query) if ctx.tape else query
    names, tools = settings.lookup, {tool.name: tool for tool in ctx.tools}

    async def ask(name: str) -> Outcome:
        return await outcome_of(ctx, name, {_query_parameters(tools[name])[0]: query}, settings.max_result_characters)

    return await in_parallel(ask, [name for name in names if name in tools], len(names))  # Some may be withheld.


async def outcome_of(ctx: InnerContext, tool: str, arguments: dict[str, Any], characters: int) -> Outcome:
    try:
        result, edited = await ctx.use_tool(tool, arguments, characters)
        return Outcome(tool, edited or arguments, result, was_edited=edited is not None)
    except ToolError as error:
        return Outcome(tool, arguments, error=str(error))


def _query_parameters(tool: ToolInfo) -> list[str]:
    return list(tool.parameters.get("required") or list(tool.parameters.get("properties", ()))[:1])
