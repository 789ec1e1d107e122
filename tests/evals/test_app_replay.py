"""A replay, and a try of blame, give a LangGraph app just what it got before, and make nothing live."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, SummarizationMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableParallel
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Send

import cogloom
from support import real_apps
from support.endpoint import Raw, completion, error, tool_calls
from support.real_apps import QUESTION, Desk, SlipsOnce, answer, chat_model, track, tracked


@pytest.fixture(autouse=True)
def _played(endpoint):
    tracked.clear()
    endpoint.script(any=answer)


def evaluate(app, **keys):
    return cogloom.evaluate(app, [QUESTION], ["contains"], **{"read_only": ["track"], **keys})


def one_step(function, cache=None, **keys):
    return StateGraph(Desk).add_node("only", function, **keys).add_edge(START, "only").compile(cache=cache)


def record_and_replay(app, endpoint, **keys):
    """Returns the output of the recorded case, having checked that its replay gives the same and asks no model."""
    (recorded,) = evaluate(app, recording="calls.json", record=True, **keys).scenarios
    endpoint.requests.clear()
    (replayed,) = evaluate(app, recording="calls.json", replay="all", **keys).scenarios
    assert replayed.error is None
    assert replayed.output == recorded.output
    assert endpoint.requests == []
    return recorded.output


def retrying_agent():
    def is_rate_limit(raised):
        return isinstance(raised, openai.RateLimitError) and raised.status_code == 429

    return create_agent(
        chat_model(), [track], middleware=[ModelRetryMiddleware(retry_on=is_rate_limit, initial_delay=0)]
    )


def test_a_models_error_is_replayed_as_its_own_kind(endpoint):
    endpoint.script(any=[error(429, "Slow down."), answer])

    assert record_and_replay(retrying_agent(), endpoint) == "It is in Ghent."


def test_blame_does_not_name_an_error_that_the_app_got_over(endpoint):
    endpoint.script(any=[error(429, "Slow down."), SlipsOnce(2)])

    (case,) = cogloom.blame(evaluate(retrying_agent())).cases

    assert case["cause"]["call"] == 4


def test_a_summary_that_reported_tokens_set_off_is_replayed(endpoint):
    costly = answer({"messages": [{"content": "P1"}], "tools": [{"function": {"name": "track"}}]})
    costly.body["usage"] = {"prompt_tokens": 5000, "completion_tokens": 5, "total_tokens": 5005}
    endpoint.script(any=[costly, "A summary.", lambda request: real_apps.text_in(request)])
    summarising = SummarizationMiddleware(chat_model(), trigger=("tokens", 3000), keep=("messages", 2))

    assert "A summary." in record_and_replay(create_agent(chat_model(), [track], middleware=[summarising]), endpoint)


def test_every_choice_and_its_metadata_are_replayed_but_no_header_is_stored(endpoint):
    choices = [completion(city).body["choices"][0] for city in ("Oslo", "Ghent")]
    choices[0]["logprobs"] = {"content": [{"token": "Oslo", "logprob": -0.25, "top_logprobs": []}]}
    endpoint.script(any=Raw({"choices": choices}, headers={"Set-Cookie": "session=crumb"}))

    def choose(state):
        first, second = chat_model(n=2, include_response_headers=True).generate([[HumanMessage("?")]]).generations[0]
        return {"answer": f"{first.message.response_metadata['logprobs']['content'][0]['logprob']} {second.text}"}

    assert record_and_replay(one_step(choose), endpoint) == "-0.25 Ghent"
    assert "crumb" not in Path("calls.json").read_text()


def test_text_that_looks_like_a_tool_call_is_replayed_as_text(endpoint):
    text = json.dumps({"name": "track", "arguments": {"parcel": "P1"}})
    endpoint.script(any=text)

    assert record_and_replay(real_apps.agent(), endpoint) == text


def test_a_server_that_gives_every_tool_call_the_same_id_is_replayed(endpoint):
    calls = [tool_calls(("call_0", "track", json.dumps({"parcel": parcel}))) for parcel in ("P2", "P1")]
    endpoint.script(any=[*calls, answer])

    assert record_and_replay(real_apps.agent(), endpoint) == "It is in Ghent."


def fan_out(ask, is_backwards):
    """Two tasks make the same call. While `is_backwards()`, the first waits until the second has its result."""
    ended = {}

    def send(state):
        ended["second"] = asyncio.Event()
        return [Send("guess", {"question": which}) for which in ("first", "second")]

    async def guess(state):
        if state["question"] == ("first" if is_backwards() else "second"):
            await ended["second"].wait()
        text = await ask()
        ended["second"].set()
        return {"notes": [text]}

    graph = StateGraph(Desk).add_node(guess).add_node("pick", lambda state: {"answer": state["notes"][0]})
    return graph.add_conditional_edges(START, send).add_edge("guess", "pick").compile()


@pytest.mark.parametrize("kind", ["model", "tool"])
def test_each_task_of_a_fan_out_is_replayed_its_own_result_of_an_equal_call(kind, endpoint):
    endpoint.script(any=["Oslo", "Ghent"])
    cities = iter(["Oslo", "Ghent"])

    @tool
    def draw() -> str:
        """Draws a city."""
        return next(cities)

    async def ask():
        return await draw.ainvoke({}) if kind == "tool" else (await chat_model().ainvoke("Guess.")).text

    app = fan_out(ask, is_backwards=lambda: not Path("calls.json").exists())

    assert record_and_replay(app, endpoint) == "Ghent"


def test_blame_gives_each_task_of_a_fan_out_its_own_reply(endpoint):
    endpoint.script(any=["Oslo", "Porto", "Ghent"])

    async def ask():
        return (await chat_model().ainvoke("Guess.")).text

    made = evaluate(fan_out(ask, is_backwards=lambda: len(endpoint.requests) < 2))

    (case,) = cogloom.blame(made).cases

    assert made.scenarios[0].output == "Porto"
    assert case["cause"]["call"] == 2


def test_models_that_are_asked_the_same_at_once_are_each_replayed_their_own_reply(endpoint):
    endpoint.script(any=lambda request: request["model"])
    has_ended = threading.Event()

    def ask(name):
        def call(prompt):
            is_replay = Path("calls.json").exists()
            if name == ("b" if is_replay else "a"):
                has_ended.wait()
            text = ChatOpenAI(model=name, api_key="none").invoke(prompt).text
            has_ended.set()
            return text

        return call

    def vote(state):
        has_ended.clear()
        return {"answer": "{a} {b}".format(**RunnableParallel(a=ask("a"), b=ask("b")).invoke("Where?"))}

    assert record_and_replay(one_step(vote), endpoint) == "a b"


def test_calls_that_an_async_node_awaits_in_its_own_pool_are_replayed(endpoint):
    async def find(state):
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor() as pool:
            place = await loop.run_in_executor(pool, track.invoke, "P1")
            return {"answer": (await loop.run_in_executor(pool, chat_model().invoke, place)).text}

    assert record_and_replay(one_step(find), endpoint) == "It is in Ghent."
    assert tracked == ["P1"]


def test_a_tool_that_runs_a_graph_of_the_users_own_nodes_is_an_action(endpoint):
    sent = []
    workflow = one_step(lambda state: sent.append(state["question"]))

    @tool("track")
    def send_a_courier(parcel: str) -> str:
        """Sends a courier."""
        workflow.invoke({"question": parcel})
        return "It is in Ghent."

    app = create_agent(chat_model(), [send_a_courier])
    record_and_replay(app, endpoint, read_only=[])
    endpoint.script(any=SlipsOnce(2))
    cogloom.blame(evaluate(app, read_only=[]))

    assert sent == ["P1", "P1"]  # Once for each eval that was not a replay.


def test_a_hand_built_sub_agent_that_only_asks_its_model_is_asked_again(endpoint):
    model = chat_model()
    finder = one_step(lambda state: {"answer": model.invoke("It is in Ghent.").text})

    @tool("track")
    def ask_the_finder(parcel: str) -> str:
        """Says where a parcel is."""
        return finder.invoke({"question": parcel})["answer"]

    endpoint.script(any=SlipsOnce(2))

    (node,) = cogloom.blame(evaluate(create_agent(chat_model(), [ask_the_finder]), read_only=[])).nodes

    assert node.startswith("tools/")


def test_a_nodes_cache_does_not_answer_for_another_model(endpoint):
    endpoint.script(any=lambda request: "Ghent" if request["model"] == "own" else "Porto")
    app = one_step(lambda _: {"answer": chat_model().invoke("?").text}, InMemoryCache(), cache_policy=CachePolicy())
    evaluate(app)

    assert evaluate(app, model="openai:other").scores == {"contains": 0}


def test_a_swapped_models_reply_ends_at_the_apps_stop_word(endpoint):
    endpoint.script(any="Ghent\nObservation: Porto")
    app = one_step(lambda _: {"answer": chat_model().invoke("?", stop=["\nObservation"]).text})

    assert evaluate(app, model="openai:other").scenarios[0].output == "Ghent"


def test_a_try_gets_past_a_temperature_of_zero_that_is_bound_to_the_model(endpoint):
    endpoint.script(any=lambda request: "Ghent" if request["temperature"] else "Porto")
    app = one_step(lambda _: {"answer": chat_model().bind(temperature=0).invoke("?").text})

    assert cogloom.blame(evaluate(app)).nodes == {"only": 1}


def test_blame_names_no_call_for_a_slip_that_it_cannot_replay(endpoint):
    def find(state):
        question = {"model": "own", "messages": [{"role": "user", "content": "It is in Ghent."}]}
        found = openai.OpenAI(api_key="none").chat.completions.create(**question).choices[0].message.content
        return {"answer": chat_model().invoke(found).text}

    endpoint.script(any=SlipsOnce(1))

    (case,) = cogloom.blame(evaluate(one_step(find))).cases

    assert case["cause"] is None
    assert "in a way that cannot be replayed" in case["reason"]


@pytest.mark.parametrize("key", ["made-up-key-0123456789", "another-key-0123456789"])
def test_a_key_that_a_servers_error_quotes_is_not_recorded(key, endpoint, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another-key-0123456789")
    endpoint.script(any=error(401, f"Wrong key {key}."))

    evaluate(real_apps.agent(), recording="calls.json", record=True)

    assert "Wrong key [secret]." in Path("calls.json").read_text()
    assert key not in Path("calls.json").read_text()


def test_a_try_does_not_answer_a_sub_agent_with_the_replies_of_its_earlier_task(endpoint):
    finder = real_apps.agent()

    @tool
    def find(question: str) -> str:
        """Hands a question on."""
        print(question)  # So that it counts as no mere hand-off, and is answered from the record as a whole.
        return finder.invoke({"messages": [("user", question)]})["messages"][-1].text

    def find_two(state):
        find.invoke("Where is P2?")
        return {"answer": find.invoke("Where is P1?")}

    endpoint.script(any=[answer, answer, "It is in Porto.", answer])

    (case,) = cogloom.blame(evaluate(one_step(find_two), read_only=["track", "find"])).cases

    assert case["cause"]["call"] == 6
