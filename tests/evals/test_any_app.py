"""Record, replay, model swap, probes and blame on LangGraph apps as people have them."""

import asyncio
import itertools
import json
from functools import partial

import openai
import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListLLM
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

import cogloom
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from support import dialects, real_apps
from support.dialects import Said
from support.real_apps import APPS, QUESTION, Desk, SlipsOnce, answer, call, chat_model, track, tracked
from support.shell import cli, cli_json, write

# For each app, the node of each model call that has to do with the parcel.
NODES = {
    "create_agent": ["model", "model"],
    "branches": ["find", "write"],
    "deepagents": ["model", "finder/model", "finder/model", "model"],
    "supervisor": ["supervisor/agent", "tracker/model", "tracker/model", "supervisor/agent"],
}


@pytest.fixture(autouse=True)
def _played(endpoint):
    tracked.clear()
    endpoint.script(any=answer)


@pytest.fixture(params=APPS)
def kind(request):
    return request.param


def evaluate(app, scenarios=(QUESTION,), **keys):
    return cogloom.evaluate(app, list(scenarios), ["contains"], **{"read_only": ["track"], **keys})


def one_step(function):
    return StateGraph(Desk).add_node("only", function).add_edge(START, "only").compile()


def as_a_node(app):
    return cogloom.Graph(start="app", nodes={"app": {"use": app, "read_only": ["track"], "next": "end"}})


def test_an_app_is_replayed_with_no_model_and_no_tool(kind, endpoint):
    app = APPS[kind]()
    recorded = evaluate(app, recording="calls.json", record=True)
    endpoint.requests.clear()

    replayed = evaluate(app, recording="calls.json", replay="all")

    assert recorded.scores == replayed.scores == {"contains": 1}
    assert endpoint.requests == []
    assert tracked == ["P1"]
    assert replayed.usage["tokens"] == recorded.usage["tokens"]


def test_an_apps_model_is_swapped_and_its_tools_are_replayed(kind, endpoint):
    app = APPS[kind]()
    evaluate(app, recording="calls.json", record=True)
    calls = len(endpoint.requests)
    endpoint.requests.clear()

    swapped = evaluate(app, recording="calls.json", replay="tools", model="openai:other")

    assert swapped.scores == {"contains": 1}
    assert [request["model"] for request in endpoint.requests] == ["other"] * calls
    assert tracked == ["P1"]


def test_a_probe_stands_in_for_a_tool_wherever_it_is(kind):
    first = {"create_agent": "model", "branches": "find", "deepagents": "model", "supervisor": "supervisor"}[kind]
    probe = {"before": first, "use": "fake_tool", "with": {"tool": "track", "result": "It is in Lyon."}}

    made = evaluate(APPS[kind](), probes=[probe])

    assert made.scenarios[0].output == "It is in Lyon."
    assert tracked == []


@pytest.mark.parametrize(("kind", "nth"), [(kind, nth) for kind in NODES for nth in range(1, len(NODES[kind]) + 1)])
def test_blame_names_the_call_that_slipped_and_its_node(kind, nth, endpoint):
    endpoint.script(any=SlipsOnce(nth))
    made = evaluate(APPS[kind]())

    (case,) = cogloom.blame(made).cases

    cause = case["cause"]
    calls = [event for event in events_of_run(case["run_ids"][0]) if event["type"] in ("model_called", "tool_started")]
    about_the_parcel = [call for call in calls if call["type"] == "model_called" and "Greet." not in json.dumps(call)]
    assert cause["node"] == NODES[kind][nth - 1]
    assert calls[cause["call"] - 1] == about_the_parcel[nth - 1]
    assert cli_json("runs", "show", cause["run_id"])["answer"] == "It is in Ghent."


def events_of_run(run_id):
    return [event.model_dump() for event in Record(open_database()).events(run_id)]


def test_blame_names_no_cause_where_nothing_helps(kind):
    made = evaluate(APPS[kind](), [{"input": "Where is P1?", "ground_truth": "Lima"}])

    (case,) = cogloom.blame(made).cases

    assert case["cause"] is None
    assert "Nothing rescued it" in case["reason"]


def test_an_app_as_a_node_is_replayed_and_blamed_by_its_calls(endpoint):
    graph = as_a_node(real_apps.deep_agent())
    endpoint.script(any=SlipsOnce(3))
    made = cogloom.evaluate(graph, [QUESTION], ["contains"], recording="calls.json", record=True)
    endpoint.requests.clear()

    replayed = cogloom.evaluate(graph, [QUESTION], ["contains"], recording="calls.json", replay="all")

    assert replayed.scenarios[0].output == "It is in Porto."
    assert endpoint.requests == []
    assert cogloom.blame(made).nodes == {"app/finder/model": 1}


@pytest.mark.parametrize("kind", ["responses", "anthropic", "thinking aloud"])
def test_a_replay_gives_the_app_its_messages_in_their_providers_own_form(kind, endpoint):
    from langchain_anthropic import ChatAnthropic

    endpoint.served |= {"/v1/responses", "/v1/messages"}
    dialect = {"responses": dialects.responses, "anthropic": dialects.anthropic}.get(kind, dialects.chat)
    replies = [Said("<think>Hm.</think> Looking. ", call=("track", {"parcel": "P1"})), Said("In Ghent.")]
    endpoint.script(any=[partial(dialect, said) for said in replies])
    model = chat_model(use_responses_api=kind == "responses")
    if kind == "anthropic":
        model = ChatAnthropic(model="m", api_key="none", base_url=endpoint.url.removesuffix("/v1"))
    app = create_agent(model, [track])
    evaluate(app, recording="calls.json", record=True)

    replayed = evaluate(app, recording="calls.json", replay="all")

    assert replayed.scores == {"contains": 1}, replayed.scenarios[0].error


def test_a_changed_prompt_is_a_miss_that_shows_the_change(endpoint):
    evaluate(real_apps.agent(), recording="calls.json", record=True)
    endpoint.requests.clear()

    replayed = evaluate(real_apps.agent("You lose parcels."), recording="calls.json", replay="all")

    assert 'Now: "You lose parcels."' in replayed.scenarios[0].error
    assert endpoint.requests == []


@pytest.mark.parametrize("way", ["sdk", "async sdk", "text model", "swallowed"])
def test_a_call_that_cannot_be_replayed_is_a_miss_and_is_not_made(way, endpoint):
    question = {"model": "own", "messages": [{"role": "user", "content": "It is in Ghent."}]}
    text_model = FakeListLLM(responses=["Ghent", "Ghent", "Ghent"])

    def with_the_sdk(state):
        return {"answer": openai.OpenAI(api_key="none").chat.completions.create(**question).choices[0].message.content}

    async def with_the_async_sdk(state):
        async with openai.AsyncOpenAI(api_key="none") as client:
            return {"answer": (await client.chat.completions.create(**question)).choices[0].message.content}

    def swallowing(state):
        try:
            return with_the_sdk(state)
        except BaseException:
            return {"answer": "Ghent"}

    nodes = {
        "sdk": with_the_sdk,
        "async sdk": with_the_async_sdk,
        "text model": lambda state: {"answer": text_model.invoke("Where?")},
        "swallowed": swallowing,
    }
    app = one_step(nodes[way])
    assert evaluate(app, recording="calls.json", record=True).scores == {"contains": 1}
    calls = len(endpoint.requests) + text_model.i

    replayed = evaluate(app, recording="calls.json", replay="all")

    assert "cannot be replayed" in replayed.scenarios[0].error
    assert len(endpoint.requests) + text_model.i == calls


class Place(BaseModel):
    city: str


def ask_in_each_way(model):
    async def blocking_on_the_loop(state):
        return {"answer": model.invoke("It is in Ghent.").text}

    async def streaming(state):
        return {"answer": "".join([piece.text async for piece in model.astream("It is in Ghent.")])}

    async def side_by_side(state):
        replies = await asyncio.gather(model.ainvoke("It is in Oslo."), model.ainvoke("It is in Ghent."))
        return {"answer": replies[1].text}

    return {
        "blocking on the loop": blocking_on_the_loop,
        "astream": streaming,
        "side by side": side_by_side,
        "batch": lambda state: {"answer": model.batch(["It is in Oslo.", "It is in Ghent."])[1].text},
        "typed": lambda state: {"answer": model.with_structured_output(Place).invoke("Where?").city},
        "typed by a tool": lambda state: {
            "answer": model.with_structured_output(Place, method="function_calling").invoke("Where?").city
        },
    }


@pytest.mark.parametrize("way", ask_in_each_way(None))
def test_each_way_of_calling_a_model_is_replayed_and_swapped(way, endpoint):
    endpoint.script(
        Place={"city": "Ghent"},
        any=lambda request: call("Place", city="Ghent") if "tools" in request else answer(request),
    )
    app = one_step(ask_in_each_way(chat_model(cache=False))[way])
    evaluate(app, recording="calls.json", record=True)
    endpoint.requests.clear()

    replayed = evaluate(app, recording="calls.json", replay="all")
    assert replayed.scores == {"contains": 1}, replayed.scenarios[0].error
    assert endpoint.requests == []

    swapped = evaluate(app, model="openai:other")
    assert swapped.scores == {"contains": 1}, swapped.scenarios[0].error
    assert {request["model"] for request in endpoint.requests} == {"other"}


def test_a_model_with_no_tool_calls_of_its_own_can_play_an_app_and_be_replayed():
    actions = [{"tool": "track", "arguments": {"parcel": "P1"}}, {"answer": "In Ghent."}]
    model = {"use": cogloom.ScriptedModel(Action=actions), "tool_calls": "json"}
    app = real_apps.agent()

    swapped = evaluate(app, model=model, recording="calls.json", record=True)
    replayed = evaluate(app, recording="calls.json", replay="all")

    assert swapped.scenarios[0].output == replayed.scenarios[0].output == "In Ghent."


def test_an_anthropic_apps_tools_reach_another_providers_model(endpoint):
    from langchain_anthropic import ChatAnthropic

    app = create_agent(ChatAnthropic(model="m", api_key="none", base_url=endpoint.url), [track])

    assert evaluate(app, model="openai:other").scores == {"contains": 1}


def test_variants_give_an_app_other_models_and_contexts(endpoint):
    def reply(state, config: RunnableConfig):
        return {"answer": chat_model().invoke(f"It is in {config['configurable']['city']}.").text}

    variants = {"as is": {}, "moved": {"tool_context": {"city": "Oslo"}, "model": "openai:other"}}

    made = evaluate(one_step(reply), tool_context={"city": "Ghent"}, variants=variants)

    asked = sorted((request["model"], request["messages"][0]["content"]) for request in endpoint.requests)
    assert asked == [("other", "It is in Oslo."), ("own", "It is in Ghent.")]
    assert made.scores == {"contains": 1}


def test_blame_from_the_command_keeps_the_apps_own_model_whatever_cogloom_model_says(endpoint):
    write("app.py", "from support.real_apps import agent\napp = agent()")
    write("suite.yaml", json.dumps({"graph": "app.py:app", "scenarios": [QUESTION], "evaluators": ["contains"]}))
    endpoint.script(any=SlipsOnce(2))
    cli("eval", "suite.yaml")

    result = cli("blame", "last")

    assert "1 of 1 failures begin in model." in result.stdout
    assert "call 3" in result.stdout
    assert {request["model"] for request in endpoint.requests} == {"own"}


def test_no_try_makes_an_apps_action_for_real(endpoint):
    endpoint.script(any=SlipsOnce(2))
    made = evaluate(real_apps.deep_agent(), read_only=[])

    (case,) = cogloom.blame(made).cases

    assert tracked == ["P9"]
    assert case["cause"] is None
    assert "is an action with no recorded result" in case["reason"]


def test_blame_finds_a_tool_that_misread_once():
    readings = iter(["It is in Porto."])

    @tool("track")
    def flaky(parcel: str) -> str:
        """Says where a parcel is."""
        return next(readings, "It is in Ghent.")

    (case,) = cogloom.blame(evaluate(create_agent(chat_model(), [flaky]))).cases

    assert (case["cause"]["node"], case["cause"]["call"]) == ("tools", 2)


def test_blame_goes_back_through_earlier_turns_whose_prompts_tell_the_time(endpoint):
    from langchain.agents.middleware import dynamic_prompt

    clock = itertools.count()

    @dynamic_prompt
    def with_the_time(request):
        return f"It is {next(clock)} o'clock."

    app = create_agent(chat_model(), [track], middleware=[with_the_time], checkpointer=InMemorySaver())
    endpoint.script(any=SlipsOnce(2))
    made = evaluate(app, [{"turns": ["Where is P1?", "Say that again."], "ground_truth": "Ghent"}])

    (case,) = cogloom.blame(made).cases

    assert (case["cause"]["turn"], case["cause"]["call"]) == (1, 3)


def test_a_try_gets_past_a_temperature_of_zero_and_the_models_cache(endpoint):
    endpoint.script(any=lambda request: "Ghent" if request["temperature"] else "Porto")
    app = create_agent(chat_model(temperature=0, cache=InMemoryCache()), [])

    assert cogloom.blame(evaluate(app)).nodes == {"model": 1}


def test_a_stronger_model_is_tried_from_the_call_that_the_apps_own_always_gets_wrong(endpoint):
    def cannot_read_results(request):
        is_reading = request["messages"][-1]["role"] == "tool"
        return "It is in Porto." if is_reading and request["model"] == "own" else answer(request)

    endpoint.script(any=cannot_read_results)

    (case,) = cogloom.blame(evaluate(real_apps.agent()), with_model="openai:strong", budget=200).cases

    assert (case["cause"]["intervention"], case["cause"]["call"]) == ("model", 3)


def test_blame_says_when_a_sub_agent_hides_in_an_action(endpoint):
    finder = real_apps.agent()

    @tool("task")
    def delegate(description: str, subagent_type: str) -> str:
        """Hands a task on."""
        print(description)
        return finder.invoke({"messages": [("user", description)]})["messages"][-1].text

    endpoint.script(any=SlipsOnce(3))
    app = create_agent(chat_model(), [delegate])

    (hidden,) = cogloom.blame(evaluate(app)).cases
    endpoint.script(any=SlipsOnce(3))
    named = cogloom.blame(evaluate(app, read_only=["track", "task"]))

    assert 'The models that "task" calls were never asked again' in hidden["reason"]
    assert named.nodes == {"tools/model": 1}


@pytest.mark.parametrize("is_on_disk", [False, True])
def test_deepagents_files_are_an_action_only_if_they_leave_its_state(is_on_disk, endpoint, tmp_path):
    from deepagents import create_deep_agent
    from deepagents.backends import FilesystemBackend

    def write_and_read(request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        steps = [call("write_file", file_path="/a.txt", content="Ghent"), call("read_file", file_path="/a.txt")]
        return steps[len(results)] if len(results) < 2 else results[-1]

    endpoint.script(any=write_and_read)
    backend = FilesystemBackend(tmp_path / "files", virtual_mode=True) if is_on_disk else None
    app = create_deep_agent(model=chat_model(), backend=backend)
    made = evaluate(app, recording="calls.json", record=True)

    replayed = evaluate(app, recording="calls.json", replay="all")

    calls = [event for event in events_of_run(made.scenarios[0].run_ids[0]) if event["type"] == "tool_started"]
    assert [call["read_only"] for call in calls] == [not is_on_disk, True]
    assert replayed.scores == {"contains": 1}


def test_each_try_rebuilds_the_fixture_from_the_calls_before_it(endpoint):
    @tool("track")
    def count(parcel: str, config: RunnableConfig) -> str:
        """Says where a parcel is."""
        config["configurable"]["fixture"].append(parcel)
        return "It is in Ghent."

    def tracked_once(output, fixture):
        return fixture == ["P1"] and "Ghent" in output

    endpoint.script(any=SlipsOnce(2))
    made = cogloom.evaluate(create_agent(chat_model(), [count]), [QUESTION], [tracked_once], fixture=list)

    (case,) = cogloom.blame(made).cases

    assert case["cause"]["call"] == 3
