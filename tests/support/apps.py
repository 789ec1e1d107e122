"""A LangGraph app as its users write one, on a scripted endpoint."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from support.endpoint import tool_calls
from support.shell import write


def chat_model(endpoint, **options):
    return ChatOpenAI(model="m", base_url=endpoint.url, api_key="none", max_retries=0, **options)


def refunder(request):
    """Refunds once, and then says what came back."""
    last = request["messages"][-1]
    return f"Done: {last['content']}" if last["role"] == "tool" else tool_calls(("c1", "refund", '{"euros": 200}'))


def asking_app():
    """Writes a graph file whose app wants an answer in a tool's place, and then a number."""
    write(
        "asking.py",
        """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        class Asked(TypedDict):
            input: str
            answer: str

        def ask(state):
            call = {"name": "ask_colour", "args": {}}
            rules = {"allowed_decisions": ["respond"]}
            (colour,) = interrupt({"action_requests": [call], "review_configs": [rules]})["decisions"]
            count = interrupt("How many?", response_schema=int)
            return {"answer": f"{colour['message']}, {count + 1}"}

        app = StateGraph(Asked).add_node(ask).add_edge(START, "ask").compile()
        """,
    )
    return write("asking.yaml", "start: a\nnodes: {a: {use: 'asking.py:app', next: end}}")


def refund_agent(endpoint, refunded, **options):
    def refund(euros: int) -> str:
        """Pays money back."""
        refunded.append(euros)
        return f"refunded {euros}"

    endpoint.script(text=refunder)
    return create_agent(chat_model(endpoint), [refund], name="agent", **options)
