"""The limit on a reply's length, as reasoning models and small windows press on it."""

import pytest
from langchain_openai import ChatOpenAI

from support.agents import events_of, one_node
from support.endpoint import completion, error
from support.providers import KEY, asker

pytestmark = pytest.mark.usefixtures("graphs_choose_their_models")

KIDS = {"type": "object", "properties": {"kids": {"type": "array"}}}


def starving(request):
    cap = request["max_tokens"]
    return completion("", "length", (10, cap)) if cap < 9000 else completion('{"kids": []}', usage=(10, 9000))


def test_reasoning_that_uses_up_the_cap_gets_more_room_and_keeps_it(endpoint):
    endpoint.script(any=starving)
    graph = asker({"schema": KIDS})

    first, _ = graph.run("Hi"), graph.run("Hi")

    assert [request["max_tokens"] for request in endpoint.requests] == [4096, 32768, 32768]
    assert (first.status, first.usage.output_tokens) == ("completed", 4096 + 9000)


def test_the_users_cap_stands_and_is_paid_for_once(endpoint):
    endpoint.script(any=starving)

    run = asker({"schema": KIDS}, request={"max_tokens": 100}).run("Hi")

    assert "request.max_tokens" in run.reason
    assert len(endpoint.requests) == 1


def test_more_room_stays_within_the_runs_limit(endpoint):
    endpoint.script(any=starving)

    run = one_node("respond", limits={"tokens": 8000}).run("Hi", model="openai:m")

    assert run.status == "limit"
    assert 4096 < run.usage.tokens <= 8000


def test_a_langchain_models_own_cap_stands(endpoint):
    endpoint.script(text="Hello.")

    asker().run("Hi", model=ChatOpenAI(model="m", api_key=KEY, max_tokens=32_000))

    assert endpoint.requests[0]["max_completion_tokens"] == 32_000


@pytest.mark.parametrize(
    ("most", "words"),
    [
        (4096 - 300, "'max_tokens' is too large. This model's maximum context length is 4096 tokens."),
        (2048, "`max_tokens` must be less than or equal to `2048`, which is less than the `context_window`"),
        (1000, "Invalid max_tokens value, the valid range of max_tokens is [1, 1000]"),
    ],
)
def test_the_cap_shrinks_before_the_prompt_does(endpoint, most, words):
    endpoint.script(text=lambda request: error(400, words) if request["max_tokens"] > most else "Hello.")

    run = asker().run("Hi")

    assert (run.answer, events_of(run, "compacted")) == ("Hello.", [])
