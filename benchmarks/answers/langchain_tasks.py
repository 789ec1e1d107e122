"""LangChain's `create_agent` on the tool tasks, with schema-constrained JSON tool calls.

llama.cpp does not recognise Granite's own tool calls, so with those the agent would do nothing. It sees a tool's error
and may try again, as Cogloom's agents do.
"""

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool, ToolException, create_schema_from_function
from langchain_core.utils.function_calling import convert_to_openai_tool

from cogloom.bench.tasks.tools import perform
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.core.messages import ToolInfo
from cogloom.models import json_tools
from cogloom.models.request import Request, phrase
from cogloom.util.concurrency import run_blocking
from cogloom.util.errors import ToolError

SYSTEM = (
    "You do what the user asks, with your tools. Look up what you need, and never guess an id or a value. If a call "
    "fails, try again. When every part of the request is done, tell the user the result."
)


class Embedded(BaseChatModel):
    embedded: object
    _llm_type = "embedded"

    def bind_tools(self, tools, **_):
        return self.bind(tools=[ToolInfo(**convert_to_openai_tool(tool)["function"]) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, tools=(), **_):
        # The first turn must be a call, since every task needs one. That can only help.
        choice = "auto" if len(messages) > 2 else "required"
        request = Request(convert_to_openai_messages(messages), tools=tools, choice=choice)
        body = phrase(json_tools.emulated(request), self.embedded)
        reply = json_tools.interpret(run_blocking(self._send(self.embedded.request | body)))
        calls = [
            {"name": call.name, "args": call.parsed(), "id": f"call{len(messages)}x{at}"}
            for at, call in enumerate(reply.tool_calls if not reply.fault else ())
        ]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(reply.text, tool_calls=calls))])

    async def _send(self, body):
        await self.embedded.prepare()
        return await self.embedded.send(body, lambda text: None)


def tool_of(scene, name):
    def call(**arguments):
        try:
            return perform(scene, name, arguments)
        except ToolError as error:
            raise ToolException(f"Error: {error}") from error

    method = getattr(WORLDS[scene["world"]](scene["data"]), name)
    schema = create_schema_from_function(name, method)
    return StructuredTool(name=name, description=method.__doc__, args_schema=schema, func=call, handle_tool_error=True)


def answer(rounds, request, scene, model):
    """The reply, and whether the run was stopped."""
    world = WORLDS[scene["world"]]
    agent = create_agent(
        Embedded(embedded=model),
        [tool_of(scene, name) for name in (*world.readers, *world.writers)],
        system_prompt=SYSTEM,
        middleware=[ModelCallLimitMiddleware(run_limit=rounds + 1)],
    )
    messages = agent.invoke({"messages": [{"role": "user", "content": request}]}, {"max_concurrency": 1})["messages"]
    return messages[-1].text, sum(isinstance(each, AIMessage) for each in messages) > rounds + 1
