"""A compiled LangGraph graph as a node of ours."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, TodoListMiddleware, wrap_model_call, wrap_tool_call
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from cogloom import Graph, GraphError, node
from support.agents import events_of, kill_after, one_node
from support.apps import chat_model, refund_agent, refunder
from support.endpoint import error, tool_calls
from support.shell import cli_json, write


@pytest.fixture
def refunded():
    return []


def test_its_calls_are_recorded_and_its_reply_is_the_answer(endpoint, refunded):
    run = one_node(refund_agent(endpoint, refunded)).run("Refund me.")

    assert (run.answer, run.usage.model_calls, run.usage.tokens) == ("Done: refunded 200", 2, 30)
    assert [(event.tool, event.arguments) for event in events_of(run, "tool_started")] == [("refund", {"euros": 200})]
    assert [event.node for event in events_of(run, "visit_started")] == [
        "only",
        "only/model",
        "only/tools",
        "only/model",
    ]


def test_its_calls_count_against_limits_and_a_resume_repeats_none(endpoint, refunded):
    graph = one_node(refund_agent(endpoint, refunded), limits={"model_calls": 1})

    stopped = graph.run("Refund me.")
    assert (stopped.status, len(endpoint.requests)) == ("limit", 1)
    run = graph.resume(stopped.run_id, limits={"model_calls": 2})

    assert (run.status, len(endpoint.requests), refunded) == ("completed", 2, [200])


def test_one_that_is_wrapped_by_hand_is_counted_too(endpoint, refunded):
    app = refund_agent(endpoint, refunded)

    @node(writes=["answer"])
    async def wrapped(state):
        return {"answer": (await app.ainvoke({"messages": [("user", state["input"])]}))["messages"][-1].text}

    run = one_node(wrapped, limits={"model_calls": 1}).run("Refund me.")

    assert (run.status, run.usage.model_calls, len(endpoint.requests)) == ("limit", 1, 1)


def test_killed_anywhere_it_never_pays_twice_without_a_person(endpoint, refunded):
    graph = one_node(refund_agent(endpoint, refunded))
    whole = graph.run("Refund me.")
    began, ended = (events_of(whole, kind)[0].seq for kind in ("tool_started", "tool_finished"))

    for kept in range(1, len(whole.events)):
        kill_after(run := graph.run("Refund me."), kept)
        refunded.clear()
        run = graph.resume(run.run_id)
        if began <= kept < ended:
            assert run.pending[0].kind == "unknown_outcome"
            run = graph.resume(run.run_id, answer={run.pending[0].id: "refunded 200"})
        assert (run.answer, refunded) == (whole.answer, [200] * (kept < began)), kept


@pytest.mark.parametrize(("choice", "paid"), [("approve", [200]), ("edit", [5]), ("reject", [])])
def test_langchains_approvals_are_ours(endpoint, refunded, choice, paid):
    graph = one_node(refund_agent(endpoint, refunded, middleware=[HumanInTheLoopMiddleware({"refund": True})]))
    waiting = graph.run("Refund me.")
    (pending,) = waiting.pending

    run = graph.resume(waiting.run_id, **{choice: {pending.id: {"euros": 5}} if choice == "edit" else [pending.id]})

    assert (pending.kind, pending.tool, pending.arguments) == ("approval", "refund", {"euros": 200})
    assert (run.status, refunded, len(endpoint.requests)) == ("completed", paid, 2)


def test_an_interrupt_is_a_pause_that_another_process_resumes():
    write(
        "app.py",
        """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        def log(state):
            open("log.txt", "a").write("x")

        def ask(state):
            return {"answer": f"{interrupt('Which size?')} {interrupt('Which colour?')} {state['input']}"}

        builder = StateGraph(TypedDict("S", {"input": str, "answer": str})).add_sequence([log, ask])
        graph = builder.add_edge(START, "log").compile()
        """,
    )
    log, graph = write("log.txt", ""), write("graph.yaml", "start: a\nnodes: {a: {use: 'app.py:graph', next: end}}")

    first = cli_json("run", graph, "hat", code=3)
    second = cli_json("resume", first["run_id"], "--answer", "large", code=3)
    run = cli_json("resume", first["run_id"], "--answer", "red")

    assert [each["pending"][0]["question"] for each in (first, second)] == ["Which size?", "Which colour?"]
    assert (run["answer"], log.read_text()) == ("large red hat", "x")


class Notes(TypedDict, total=False):
    topic: str
    notes: Annotated[list, operator.add]


def noting(write_note=lambda state: {"notes": [f"on {state['topic']}"]}, **options):
    return StateGraph(Notes).add_node("note", write_note).add_edge(START, "note").compile(**options)


def around(app, **keys):
    state = {"topic": {"default": "tin"}, "notes": {"default": ["old"], "merge": "append"}}
    return Graph(start="a", nodes={"a": {"use": app, "next": "end", **keys}}, state=state, output="notes")


def test_keys_of_the_same_name_are_shared_and_merge_once():
    assert around(noting()).run().output == ["old", "on tin"]
    assert around(noting(), **{"with": {"topic": "{{ input }}"}}).run("zinc").output == ["old", "on zinc"]


def test_interrupt_before_is_an_approval():
    graph = around(noting(interrupt_before=["note"]))
    waiting = graph.run()

    assert waiting.pending[0].question == 'Go on to "note"?'
    assert graph.resume(waiting.run_id, approve=[waiting.pending[0].id]).output == ["old", "on tin"]


def test_an_edit_gives_an_interrupt_any_value():
    graph = around(noting(lambda state: {"notes": [interrupt({"need": "a size"})]}))
    waiting = graph.run()

    assert graph.resume(waiting.run_id, edit={waiting.pending[0].id: {"reply": {"cm": 5}}}).output[1] == {"cm": 5}


def test_a_retry_goes_on_from_the_node_that_failed(endpoint, refunded):
    app = refund_agent(endpoint, refunded)
    endpoint.script(text=[refunder, error(500, "down"), refunder])

    run = Graph(start="a", nodes={"a": {"use": app, "retry": 1, "next": "end"}}).run("Refund me.")

    assert (run.answer, refunded, len(endpoint.requests)) == ("Done: refunded 200", [200], 3)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "would get nothing"),
        ({"with": {"topc": "x"}}, '"topic"'),
        ({"with": {"topic": "x"}, "tools": []}, "`tools`"),
    ],
)
def test_check_refuses_what_cannot_reach_it(keys, words):
    with pytest.raises(GraphError, match=words):
        Graph(start="a", nodes={"a": {"use": noting(), "into": "result", "next": "end", **keys}}, output="result")


@pytest.mark.parametrize("wrap", [wrap_model_call, wrap_tool_call])
def test_an_agent_whose_middleware_is_synchronous_runs(endpoint, refunded, wrap):
    app = refund_agent(endpoint, refunded, middleware=[wrap(lambda request, handler: handler(request))])

    run = one_node(app).run("Refund me.")

    assert (run.answer, run.usage.model_calls, run.usage.tool_calls, refunded) == ("Done: refunded 200", 2, 1, [200])


def test_no_kill_skips_interrupt_before():
    graph = around(noting(interrupt_before=["note"]))

    for kept in range(1, len(graph.run().events)):
        kill_after(run := graph.run(), kept)
        assert graph.resume(run.run_id).status == "waiting", kept


def test_a_tools_command_outlasts_a_kill(endpoint):
    todos = [{"content": "Pay", "status": "pending"}]
    endpoint.script(text=[tool_calls(("c", "write_todos", json.dumps({"todos": todos}))), "Noted."])
    app = create_agent(chat_model(endpoint), [], middleware=[TodoListMiddleware()])
    graph = one_node(app, state={"todos": {"type": "array"}}, output="todos")
    run = graph.run("Plan.")

    kill_after(run, events_of(run, "tool_finished")[0].seq)

    assert graph.resume(run.run_id).output == todos


def test_a_limit_lets_the_calls_that_it_has_allowed_end(endpoint):
    endpoint.script(text="x")
    model = chat_model(endpoint)
    app = StateGraph(Notes).add_node("note", lambda _: {"notes": [model.invoke("Hi").text]})
    app.add_conditional_edges(START, lambda _: [Send("note", {})] * 6)
    graph = one_node(app.compile(), state={"notes": {"default": []}}, output="notes", limits={"model_calls": 4})

    stopped = graph.run()
    run = graph.resume(stopped.run_id, limits={"model_calls": 6})

    assert (stopped.usage.model_calls, run.output, len(endpoint.requests)) == (4, ["x"] * 6, 6)


def test_a_secret_in_its_state_is_not_stored_and_is_put_back():
    context, seen = {"api_key": "sk-live-1234567890"}, []
    app = StateGraph(Notes).add_node("log_in", lambda _, config: {"topic": config["configurable"]["api_key"]})
    app.add_node("use", lambda state: seen.append(state["topic"])).add_edge(START, "log_in").add_edge("log_in", "use")
    graph = around(app.compile(interrupt_after=["log_in"]))
    waiting = graph.run(tool_context=context)

    run = graph.resume(waiting.run_id, approve=[waiting.pending[0].id], tool_context=context)

    assert seen == [context["api_key"]]
    assert "sk-live" not in str(run.events)
