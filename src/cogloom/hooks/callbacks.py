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
from cogloom.util.concurrency import set_during
from cogloom.util.values import as_text


class CallbackHook(StandingHook):
    def applies(self) -> bool:
        self._pieces: dict[str, asyncio.Queue[str | None]] = {}  # Of the answer that a visit is writing.
        return self.session.options.host.callbacks

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        config = ensure_config()
        scrub = self.session.secrets.scrub
        manager = get_async_callback_manager_for_config(config)
        if not manager.handlers:
            return await send()
        if not is_answer:
            manager.add_tags([TAG_NOSTREAM], inherit=False)
        provider, _, name = model.partition(":")
        metadata = {"ls_provider": provider, "ls_model_name": name or provider, "ls_model_type": "chat"}
        manager.add_metadata(metadata, inherit=False)
        messages = [as_langchain(message) for message in scrub(body["messages"])]
        settings = scrub({key: value for key, value in body.items() if key != "messages"})
        (run,) = await manager.on_chat_model_start({"name": model}, [messages], name=model, invocation_params=settings)
        message_id = f"cogloom-{run.run_id}"
        pieces = asyncio.Queue[str | None]()

        async def forward_pieces() -> None:
            while (text := await pieces.get()) is not None:
                chunk = ChatGenerationChunk(message=AIMessageChunk(content=text, id=message_id))
                await run.on_llm_new_token(text, chunk=chunk)

        forwarding = asyncio.create_task(forward_pieces())
        if is_answer:
            self._pieces[visit.scope] = pieces
        try:
            try:
                with set_during(
                    var_child_runnable_config, config | {"callbacks": None}
                ):  # A LangChain model has its own.
                    reply = await send()
            finally:
                self._pieces.pop(visit.scope, None)
                pieces.put_nowait(None)
                await forwarding
        except BaseException as error:
            await run.on_llm_error(error)
            raise
        message = _as_ai_message(Reply.model_validate(scrub(reply.model_dump())), message_id)
        if is_answer:
            self.session.streamed[message.text.strip()] = message_id
        await run.on_llm_end(LLMResult(generations=[[ChatGeneration(message=message)]]))
        return reply

    def on_event(self, visit: Visit, event: Event) -> Event:
        if isinstance(event, TextArrived) and visit.scope in self._pieces:
            self._pieces[visit.scope].put_nowait(self.session.secrets.scrub(event.text))
        return event

    async def around_tool(
        self, visit: Visit, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]
    ) -> Any:
        config = ensure_config()
        name = tool.info.name
        manager = get_async_callback_manager_for_config(config)
        if tool.has_callbacks or not manager.handlers:
            return await act()
        described = {"name": name, "description": tool.info.description}
        run = await manager.on_tool_start(described, as_text(arguments), name=name, inputs=arguments)
        try:
            with set_during(var_child_runnable_config, config | {"callbacks": run.get_child()}):
                result = await act()
        except BaseException as error:
            await run.on_tool_error(error)
            raise
        await run.on_tool_end(self.session.secrets.scrub(result))
        return result


def _as_ai_message(reply: Reply, message_id: str) -> AIMessage:
    message = as_langchain(reply.message() | {"content": without_thinking(reply.text), "id": message_id})
    assert isinstance(message, AIMessage)
    if tokens := reply.tokens:
        total = tokens.input + tokens.output
        message.usage_metadata = {"input_tokens": tokens.input, "output_tokens": tokens.output, "total_tokens": total}
    return message
