"""Entrypoints and plain functions, in an eval and as a node."""

from functools import partial
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.types import RetryPolicy, interrupt
from pydantic import BaseModel, field_validator

from cogloom import CogloomError, Graph, evaluate
from support.apps import chat_model, refund_agent
from support.shell import cli, cli_json, write

TWO_TURNS = {"turns": [{"input": "one"}, {"input": "two"}]}


def play(function, scenario, **options):
    """Returns the case of one scenario."""
    return evaluate(function, [scenario | {"ground_truth": "x"}], ["contains"], **options).scenarios[0]


def graph_around(app, node=None, **keys):
    return Graph(start="app", nodes={"app": {"use": app, "next": "end", **(node or {})}}, **keys)


def refund_tool(refunded):
    @tool
    def refund(euros: int) -> str:
        """Pays money back."""
        refunded.append(euros)
        return f"refund {len(refunded)}"

    return refund


def shout(text):
    return text.upper()


async def shout_later(text):
    return text.upper()


class Shouter:
    async def __call__(self, text):
        return text.upper()


@pytest.mark.parametrize(
    "function",
    [
        shout,
        shout_later,
        Shouter(),
        str.upper,
        partial(shout),
        lambda *, text: text.upper(),
        entrypoint()(shout),
        entrypoint()(shout_later),
    ],
)
def test_any_function_from_input_to_output_is_evaluated(function):
    assert play(function, {"input": "lima"}).output == "LIMA"


@pytest.mark.parametrize("returned", [None, 0, [], {"answer": "Lima", "sure": True}])
def test_what_a_function_returns_is_the_output(returned):
    case = play(lambda _: returned, {"input": "Peru?"})

    assert case.status == "completed"
    assert case.output == returned


def test_a_chain_is_evaluated_and_its_message_is_read_as_text(endpoint):
    endpoint.script(text=lambda request: f"Re: {request['messages'][-1]['content']}")
    chain = ChatPromptTemplate([("user", "Capital of {country}?")]) | chat_model(endpoint)

    assert play(chain, {"input": {"country": "Peru"}}).output == "Re: Capital of Peru?"


def test_one_parameter_gets_an_object_whole_and_cannot_spoil_it_for_the_next_repeat():
    def take(order):
        return order.pop("order")

    made = evaluate(take, [{"input": {"order": "A1"}, "ground_truth": "A1"}], ["contains"], repeats=2)

    assert made.scores == {"contains": 1}


def test_several_parameters_get_the_keys_of_an_object():
    def greet(name, language, mark="!"):
        return f"{language} {name}{mark}"

    assert play(greet, {"input": {"language": "Hola", "name": "Ana"}}).output == "Hola Ana!"
    with pytest.raises(CogloomError, match="takes name, language, mark"):
        play(greet, {"input": "Ana"})


def test_each_turn_gives_its_own_message_and_a_parameter_called_messages_gets_them_all():
    def recite(messages):
        return "+".join(message["content"] for message in messages)

    assert play(shout, TWO_TURNS).output == "TWO"
    assert play(recite, TWO_TURNS).output == "one+one+two"


def test_an_agent_inside_a_function_keeps_its_own_checkpointer(endpoint):
    endpoint.script(text=lambda request: f"{len(request['messages'])} so far")
    agent = create_agent(chat_model(endpoint), checkpointer=InMemorySaver())

    def ask(text, config):
        return agent.invoke({"messages": [text]}, {"configurable": {"thread_id": config["configurable"]["thread_id"]}})

    assert play(ask, TWO_TURNS).output == "3 so far"


def test_a_functions_model_calls_are_recorded(endpoint):
    agent = refund_agent(endpoint, [])

    case = play(lambda text: agent.invoke({"messages": [text]}), {"input": "Refund me."})

    assert case.output == "Done: refunded 200"
    assert cli_json("runs", "show", case.run_ids[0])["usage"]["model_calls"] == 2


def test_a_probe_reads_a_functions_argument_and_output():
    probe = {"name": "loud", "before": "end", "use": "observe", "with": {"that": "{{ output == text | upper }}"}}

    assert evaluate(shout, [{"input": "lima"}], [], probes=[probe]).scores == {"loud": 1}


def words(text):
    yield text


@pytest.mark.parametrize(
    ("function", "options", "complaint"),
    [
        (lambda: "Lima", {}, "takes no argument"),
        (words, {}, "is a generator"),
        (Shouter, {}, "not a graph"),
        (shout, {"without": ["shout"]}, "no nodes to leave out"),
        (shout, {"variants": {"other": {"set": {"a": 1}}}}, "variant"),
    ],
)
def test_what_cannot_apply_to_a_function_is_refused(function, options, complaint):
    with pytest.raises(CogloomError, match=complaint):
        play(function, {"input": "Peru?"}, **options)


def test_a_resumed_eval_calls_a_function_again_only_if_it_has_changed():
    code = "def answer(question):\n    with open('calls', 'a') as file:\n        file.write('x')\n    return '%s'\n"
    write("bot.py", code % "Quito")
    write("suite.yaml", "graph: bot.py:answer\nscenarios: [{input: Peru, ground_truth: Lima}]\nevaluators: [contains]")
    eval_id = cli_json("eval", "suite.yaml")["eval_id"]

    assert cli("eval", "suite.yaml", "--resume", eval_id).returncode == 0
    assert Path("calls").read_text() == "x"

    write("bot.py", code % "Lima")
    assert cli_json("eval", "suite.yaml", "--resume", eval_id)["scores"] == {"contains": 1}


def test_an_entrypoint_has_its_previous_value_and_its_own_checkpointer_stays_empty():
    saver = InMemorySaver()

    @entrypoint(checkpointer=saver)
    def tally(text, *, previous=None):
        return entrypoint.final(value=f"{previous} then {text}", save=text)

    assert play(tally, TWO_TURNS).output == "one then two"
    assert list(saver.list(None)) == []


def test_tasks_are_on_the_path_and_an_interrupt_in_one_is_answered_by_a_turn(endpoint):
    endpoint.script(text="a draft")

    @task
    async def write_draft(topic):
        return (await chat_model(endpoint).ainvoke(topic)).text

    @task
    async def review(topic):
        draft = await write_draft(topic)
        return f"{draft}, {interrupt(draft)}"

    @entrypoint()
    async def essay(topic):
        return await review(topic)

    case = play(essay, {"turns": [{"input": "Cats"}, {"answer": "fine"}]})

    assert case.output == "a draft, fine"
    assert case.path == ["essay", "review", "write_draft"]
    assert len(endpoint.requests) == 1


def test_equal_actions_in_two_tasks_are_each_made_once_across_a_pause():
    refunded = []
    refund = refund_tool(refunded)

    @task
    def pay():
        return refund.invoke({"euros": 5})

    @entrypoint()
    def desk(request):
        first = pay().result()
        interrupt("Again?")
        return f"{request}: {first}, {pay().result()}"

    graph = graph_around(desk)
    waiting = graph.run("Twice")
    run = graph.resume(waiting.run_id, approve=[waiting.pending[0].id])

    assert run.answer == "Twice: refund 1, refund 2"
    assert refunded == [5, 5]


def test_a_task_that_is_retried_does_not_repeat_its_action():
    refunded = []
    refund = refund_tool(refunded)
    errors = [ConnectionError()]

    @task(retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    def pay():
        receipt = refund.invoke({"euros": 5})
        if errors:
            raise errors.pop()
        return receipt

    run = graph_around(entrypoint()(lambda _: pay().result())).run("Pay")

    assert run.answer == "refund 1"


def test_parallel_tasks_stop_at_a_limit_and_go_on_without_asking_twice(endpoint):
    endpoint.script(text=lambda request: request["messages"][-1]["content"].upper())

    @task
    def ask(word):
        return chat_model(endpoint).invoke(word).text

    @entrypoint()
    def each(words):
        return [future.result() for future in [ask(word) for word in words]]

    node = {"with": {"words": ["a", "b", "c"]}, "into": "result"}
    graph = graph_around(each, node, limits={"model_calls": 2}, output="result")
    stopped = graph.run("Go")
    assert stopped.status == "limit"

    assert graph.resume(stopped.run_id, limits={"model_calls": 9}).output == ["A", "B", "C"]
    assert len(endpoint.requests) == 3


def test_a_task_asks_again_after_its_validator_refuses_the_reply():
    class Count(BaseModel):
        count: int

        @field_validator("count")
        @classmethod
        def require_even(cls, count):
            assert count % 2 == 0
            return count

    @task
    def ask():
        return interrupt("How many?", response_schema=Count).count

    graph = graph_around(entrypoint()(lambda _: ask().result()))
    run = graph.run("Go")
    run = graph.resume(run.run_id, edit={run.pending[0].id: {"reply": {"count": 3}}})
    assert run.status == "waiting"

    assert graph.resume(run.run_id, edit={run.pending[0].id: {"reply": {"count": 4}}}).answer == "4"


@pytest.mark.parametrize("decorator", ["", "@entrypoint()"])
def test_a_function_is_replayed_given_another_model_and_blamed(endpoint, decorator):
    write(
        "bot.py",
        f"""
        from langchain_openai import ChatOpenAI
        from langgraph.func import entrypoint

        {decorator}
        def answer(question):
            return ChatOpenAI(model="own", api_key="none").invoke(question)
        """,
    )
    write("suite.yaml", "graph: bot.py:answer\nscenarios: [{input: Peru, ground_truth: Lima}]\nevaluators: [contains]")
    endpoint.script(text=["Quito", "Lima"])
    failed = evaluate("suite.yaml", record=True)

    assert evaluate("suite.yaml", replay="all").scenarios[0].output == "Quito"
    assert evaluate("suite.yaml", model="openai:other").scores == {"contains": 1}
    assert [request["model"] for request in endpoint.requests] == ["own", "other"]
    (case,) = cli_json("blame", failed.eval_id)["cases"]
    assert case["cause"]["call"] == 1


@pytest.mark.parametrize("kind", ["function", "entrypoint"])
def test_a_tool_that_a_function_or_a_task_reaches_can_be_faked(endpoint, kind):
    refunded = []
    agent = refund_agent(endpoint, refunded)

    @task
    def delegate(text):
        return agent.invoke({"messages": [text]})

    def ask(text):
        return agent.invoke({"messages": [text]})

    def desk(text):
        return delegate(text).result()

    app, name = (ask, "ask") if kind == "function" else (entrypoint()(desk), "desk")
    fake = {"before": name, "use": "fake_tool", "with": {"tool": "refund", "result": "declined"}}

    assert play(app, {"input": "Refund me."}, probes=[fake]).output == "Done: declined"
    assert refunded == []
