"""LangChain's `create_agent`, with tool calling that works on the embedded model.

That model has no native tool calls. As in Cogloom, each turn is a JSON action that a schema constrains. The agent has
Cogloom's instructions and reminder for the answer, and worked examples like Cogloom's. It must search once, and may
three times.
"""

import json
import uuid

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from cogloom.util.concurrency import run_blocking

SEARCHES = 3
SYSTEM = (
    'You answer a task from documents. To search them, reply {"search": QUERY}. Search again if a fact is missing. '
    'When you have the answer, reply {"answer": TEXT}, with the answer alone. A question that asks for a name, a '
    "number, or yes or no gets just that."
)
REMINDER = "Search again if a fact is missing. Or give the answer alone, in as few words as the task allows:"
EXAMPLES = [
    "Task: In which year did the architect of the Harwell Viaduct die?",
    '{"search": "Who was the architect of the Harwell Viaduct?"}',
    "Result:\n[viaduct.txt] The Harwell Viaduct was designed by Edith Marlow.\n"
    "Task: In which year did the architect of the Harwell Viaduct die?",
    '{"search": "In which year did Edith Marlow die?"}',
    "Result:\n[marlow.txt] Edith Marlow (1850 to 1931) was a Welsh engineer.\n"
    "Task: In which year did the architect of the Harwell Viaduct die?",
    '{"answer": "1931"}',
    "Task: Are Velia and Norwood Park both museums?",
    '{"search": "Velia and Norwood Park"}',
    "Result:\n[velia.txt] Velia is a Danish museum of glass art.\n"
    "[norwood.txt] Norwood Park is a railway station in Kent.\nTask: Are Velia and Norwood Park both museums?",
    '{"answer": "no"}',
]


class JsonActions(BaseChatModel):
    embedded: object
    _llm_type = "json-actions"

    def bind_tools(self, tools, *, tool_choice=None, **_):
        return self.bind(actions=["search"] if tool_choice == "any" else ["search", "answer"])

    def _generate(self, messages, stop=None, run_manager=None, actions=("answer",), **_):
        system, task, *turns = messages
        texts = [*EXAMPLES, f"Task: {task.text}"]
        for turn in turns:
            if isinstance(turn, ToolMessage):
                texts.append(f"Result:\n{turn.text}\nTask: {task.text}")
            else:
                texts.append(json.dumps({"search": turn.tool_calls[0]["args"]["query"]}, ensure_ascii=False))
        texts = [f"{text}\n{REMINDER}" if text.startswith("Result:") else text for text in texts]
        chat = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
        field = {"type": "string", "maxLength": 300}
        choices = [{"properties": {a: field}, "required": [a], "additionalProperties": False} for a in actions]
        schema = {"name": "Action", "schema": {"anyOf": [{"type": "object", **each} for each in choices]}}
        body = self.embedded.request | {
            "messages": [{"role": "system", "content": system.text}, *chat],
            "response_format": {"type": "json_schema", "json_schema": schema},
        }
        action = json.loads(run_blocking(self._send(body)).text)
        calls = [{"name": "search", "args": {"query": action.get("search")}, "id": uuid.uuid4().hex}]
        reply = AIMessage(action["answer"]) if "answer" in action else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _send(self, body):
        await self.embedded.prepare()
        return await self.embedded.send(body, lambda text: None)


@wrap_model_call
def bounded(request, handler):
    searches = sum(isinstance(message, ToolMessage) for message in request.messages)
    return handler(request.override(**{0: {"tool_choice": "any"}, SEARCHES: {"tools": []}}.get(searches, {})))


def answer(question, model, find):
    @tool
    def search(query: str) -> str:
        """Search the documents."""
        return "\n".join(f"[{each['source']}] {each['text']}" for each in reversed(find(query))) or "Nothing."

    agent = create_agent(JsonActions(embedded=model), [search], system_prompt=SYSTEM, middleware=[bounded])
    return agent.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1].text
