"""A LangGraph app as its users write one, on a scripted endpoint."""

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from support.endpoint import tool_calls


def chat_model(endpoint, **options):
    return ChatOpenAI(model="m", base_url=endpoint.url, api_key="none", max_retries=0, **options)


def refunder(request):
    """Refunds once, and then says what came back."""
    last = request["messages"][-1]
    return f"Done: {last['content']}" if last["role"] == "tool" else tool_calls(("c1", "refund", '{"euros": 200}'))


def refund_agent(endpoint, refunded, **options):
    def refund(euros: int) -> str:
        """Pays money back."""
        refunded.append(euros)
        return f"refunded {euros}"

    endpoint.script(text=refunder)
    return create_agent(chat_model(endpoint), [refund], name="agent", **options)
