"""Tells LangChain's callbacks of a hosted run's model and tool calls, so that the host's tracing sees inside."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.runnables.config import get_async_callback_manager_for_config, var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM

from cogloom.core.events import Event, TextArrived
from cogloom.core.messages import Reply
from cogloom.engine.frame import Visit
from cogloom.engine.hook import StandingHook
from cogloom.models.langchain_messages import as_langchain
from cogloom.models.parse import without_thinking
from cogloom.tools.base import Tool
from cogloom.util.concurrency import setting
from cogloom.util.values import as_text


class CallbackHook(StandingHook):
    def applies(self) -> bool:
        self._pieces: dict[str, asyncio.Queue[str | None]] = {}  # Of the answer that a visit is writing.
        return self.session.options.host.callbacks

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        config, scrub = ensure_config(), self.session.secrets.scrub
        manager, (provider, _, name) = get_async_callback_manager_for_config(config), model.partition(":")
        if not manager.handlers:
            return await send()
        manager.add_tags([] if is_answer else [TAG_NOSTREAM], inherit=False)
        manager.add_metadata(
            {"ls_provider": provider, "ls_model_name": name or provider, "ls_model_type": "chat"}, False
        )
        messages = [as_langchain(message) for message in scrub(body["messages"])]
        settings = scrub({key: value for key, value in body.items() if key != "messages"})
        (run,) = await manager.on_chat_model_start({"name": model}, [messages], name=model, invocation_params=settings)
        identity, pieces = f"cogloom-{run.run_id}", asyncio.Queue[str | None]()

        async def pass_on() -> None:
            while (text := await pieces.get()) is not None:
                await run.on_llm_new_token(
                    text, chunk=ChatGenerationChunk(message=AIMessageChunk(content=text, id=identity))
                )

        passing = asyncio.create_task(pass_on())
        self._pieces |= {visit.scope: pieces} if is_answer else {}
        try:
            try:
                with setting(var_child_runnable_config, config | {"callbacks": None}):  # A LangChain model has its own.
                    reply = await send()
            finally:
                self._pieces.pop(visit.scope, None)
                pieces.put_nowait(None)
                await passing
        except BaseException as error:
            await run.on_llm_error(error)
            raise
        message = _message(Reply.model_validate(scrub(reply.model_dump())), identity)
        self.session.streamed |= {message.text.strip(): identity} if is_answer else {}
        await run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=message)]]))
        return reply

    def on_event(self, visit: Visit, event: Event) -> Event:
        if isinstance(event, TextArrived) and visit.scope in self._pieces:
            self._pieces[visit.scope].put_nowait(self.session.secrets.scrub(event.text))
        return event

    async def around_tool(
        self, visit: Visit, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]
    ) -> Any:
        config, name = ensure_config(), tool.info.name
        manager = get_async_callback_manager_for_config(config)
        if tool.has_callbacks or not manager.handlers:
            return await act()
        described = {"name": name, "description": tool.info.description}
        run = await manager.on_tool_start(described, as_text(arguments), name=name, inputs=arguments)
        try:
            with setting(var_child_runnable_config, config | {"callbacks": run.get_child()}):
                result = await act()
        except BaseException as error:
            await run.on_tool_error(error)
            raise
        await run.on_tool_end(self.session.secrets.scrub(result))
        return result


def _message(reply: Reply, identity: str) -> AIMessage:
    message = as_langchain(reply.message() | {"content": without_thinking(reply.text), "id": identity})
    assert isinstance(message, AIMessage)
    if tokens := reply.tokens:
        total = tokens.input + tokens.output
        message.usage_metadata = {"input_tokens": tokens.input, "output_tokens": tokens.output, "total_tokens": total}
    return message
