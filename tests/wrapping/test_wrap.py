"""A wrapped app behaves as it did, and each of its invocations is a run in the record."""

import asyncio
import json
import operator
import sqlite3
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import SecretStr

import cogloom
from cogloom.hooks.apps.storing import restored
from support import real_apps
from support.agents import events_of, one_node
from support.apps import chat_model, refunder
from support.endpoint import tool_calls
from support.shell import cli, cli_json, write

ASKED = {"messages": [("user", "Refund me.")]}
ANAS = {"configurable": {"user": "ana", "thread_id": "t1"}}


class Notes(TypedDict, total=False):
    question: str
    notes: Annotated[list[str], operator.add]
    answer: str


def line_of(*nodes, **options):
    graph = StateGraph(Notes).add_sequence(nodes)
    return graph.add_edge(START, nodes[0].__name__).compile(**options)


def note(state):
    return {"notes": [state["question"]]}


def reply(state):
    return {"answer": ", ".join(state["notes"])}


def confirm(state):
    return {"notes": [interrupt("Sure?")]}


def refund_agent(endpoint, refunded):
    def refund(euros: int) -> str:
        """Pays money back."""
        refunded.append(euros)
        return f"refunded {euros}"

    endpoint.script(text=refunder)
    return create_agent(chat_model(endpoint, disable_streaming=True), [refund], name="agent")


def last_run():
    return cogloom.load_run("last")


def query(sql):
    last_run()
    with closing(sqlite3.connect("home/cogloom.db")) as database:
        return database.execute(sql).fetchall()


def visits_of(run):
    return [(event.scope, event.node) for event in events_of(run, "visit_started")]


def entry_of(run, key):
    (stored,) = [event.entry[key] for event in events_of(run, "checkpointed") if key in event.entry]
    return restored(stored, {})[0]


def shape_of(run):
    """Returns a run's events, without what differs each time."""
    varying = {"seq", "time", "seconds", "call"}
    kept = [event for event in run.events[1:] if event.type != "checkpointed"]
    return [event.model_dump(exclude=varying) for event in kept]


async def drain(chunks):
    return [chunk async for chunk in chunks]


WAYS = {
    "invoke": lambda app: app.invoke(ASKED, ANAS),
    "ainvoke": lambda app: asyncio.run(app.ainvoke(ASKED, ANAS)),
    "stream": lambda app: list(app.stream(ASKED, ANAS, stream_mode="updates")),
    "astream": lambda app: asyncio.run(drain(app.astream(ASKED, ANAS, stream_mode="messages"))),
    "astream_events": lambda app: asyncio.run(drain(app.astream_events(ASKED, ANAS))),
    "batch": lambda app: app.batch([ASKED], ANAS),
    "with_config": lambda app: app.with_config(ANAS).invoke(ASKED),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_invoke_an_app_is_one_run(endpoint, way):
    refunded = []

    WAYS[way](cogloom.wrap(refund_agent(endpoint, refunded), name="desk"))

    run = last_run()
    assert refunded == [200]
    assert query("SELECT graph, owner, thread, input, status FROM runs") == [
        ("desk", "ana", "t1", "Refund me.", "completed")
    ]
    assert run.answer == "Done: refunded 200"
    assert visits_of(run) == [("1", "desk"), ("1/1", "desk/model"), ("1/2", "desk/tools"), ("1/3", "desk/model")]
    assert run.usage.model_calls == 2
    assert run.usage.tool_calls == 1
    assert query("SELECT tokens FROM runs") == [(run.usage.tokens,)]


def test_its_stream_of_events_is_the_bare_apps(endpoint):
    app = refund_agent(endpoint, [])

    bare, wrapped = (WAYS["astream_events"](each) for each in (app, cogloom.wrap(app, name="desk")))

    def outline(events):
        return [(each["event"], each["name"], each["tags"], sorted(each["metadata"])) for each in events]

    assert outline(wrapped) == outline(bare)


def test_a_reply_streams_in_pieces_and_is_recorded_whole():
    app = cogloom.wrap(create_agent(GenericFakeChatModel(messages=iter(["Tea is ready."]))))

    pieces = [message.content for message, _ in app.stream(ASKED, stream_mode="messages")]

    assert pieces == ["Tea", " ", "is", " ", "ready."]
    assert events_of(last_run(), "model_called")[0].reply.text == "Tea is ready."


def test_the_app_itself_is_left_unrecorded_and_the_copy_shares_its_checkpointer_and_store():
    def keep(state, *, store):
        store.put(("notes",), "last", {"text": state["question"]})

    app = line_of(note, keep, checkpointer=InMemorySaver(), store=InMemoryStore())
    wrapped = cogloom.wrap(app)

    app.invoke({"question": "a"}, ANAS)
    wrapped.invoke({"question": "b"}, ANAS)

    assert isinstance(wrapped, type(app))
    assert app.get_state(ANAS).values["notes"] == ["a", "b"]
    assert app.store.get(("notes",), "last").value == {"text": "b"}
    assert query("SELECT input FROM runs") == [("b",)]


def team(endpoint):
    @tool
    def ask_clerk(question: str) -> str:
        """Asks the clerk."""
        return clerk.invoke({"messages": [("user", question)]})["messages"][-1].content

    def act(request):
        is_the_boss = "ask_clerk" in json.dumps(request["tools"])
        if is_the_boss and request["messages"][-1]["role"] != "tool":
            return tool_calls(("b1", "ask_clerk", '{"question": "Pay."}'))
        return refunder(request)

    clerk = refund_agent(endpoint, [])
    endpoint.script(text=act)
    boss = create_agent(chat_model(endpoint), [ask_clerk], name="boss")
    return StateGraph(MessagesState).add_node("boss", boss).add_edge(START, "boss").compile()


def branching(endpoint):
    graph = StateGraph(Notes).add_node(note).add_node("more", note).add_node(reply)
    graph.add_edge(START, "note").add_edge("more", "reply").add_edge("reply", END)
    return graph.add_conditional_edges("note", lambda state: [Send("more", {"question": "more"})]).compile()


def functional(endpoint):
    endpoint.script(text="Tea.")

    @task
    def draft(question):
        return chat_model(endpoint).invoke(question).content

    @entrypoint()
    def writer(question):
        return draft(question).result().upper()

    return writer


@pytest.mark.parametrize(
    ("make_app", "given"),
    [
        (lambda endpoint: refund_agent(endpoint, []), ASKED),
        (team, ASKED),
        (branching, {"question": "Refund me."}),
        (functional, "Refund me."),
    ],
    ids=["agent", "subgraph and sub-agent", "branches", "entrypoint"],
)
def test_its_events_are_those_of_the_app_under_an_eval_which_records_it_once(endpoint, make_app, given):
    app = cogloom.wrap(make_app(endpoint), name="desk", read_only="refund")
    app.invoke(given)

    cogloom.evaluate(app, [{"input": "Refund me.", "ground_truth": "x"}], ["contains"])

    wrapped, evaluated = (cogloom.load_run(id) for (id,) in query("SELECT run_id FROM runs ORDER BY started"))
    assert shape_of(wrapped) == shape_of(evaluated)
    assert wrapped.events[0].sketch == evaluated.events[0].sketch


@pytest.mark.parametrize("kind", real_apps.APPS)
def test_a_real_app_has_the_visits_and_the_calls_that_it_has_under_an_eval(endpoint, kind):
    endpoint.script(text=real_apps.answer)
    app = cogloom.wrap(real_apps.APPS[kind](), name="desk")
    asyncio.run(app.ainvoke({"question": "Where is P1?", "messages": [("user", "Where is P1?")]}))

    cogloom.evaluate(app, [real_apps.QUESTION], ["contains"])

    def outline(run):
        fields = {"type", "node", "next", "tool", "read_only", "error", "answer"}
        return sorted(
            json.dumps(event.model_dump(include=fields)) for event in run.events if event.type != "checkpointed"
        )

    wrapped, evaluated = (cogloom.load_run(id) for (id,) in query("SELECT run_id FROM runs ORDER BY started"))
    assert "Ghent" in wrapped.answer
    assert outline(wrapped) == outline(evaluated)


def test_an_app_that_is_a_node_or_is_inside_a_wrapped_app_is_recorded_once(endpoint):
    inner = cogloom.wrap(refund_agent(endpoint, []), name="inner")
    outer = StateGraph(MessagesState).add_node("a", inner).add_node("b", lambda state: inner.invoke(ASKED))
    outer = outer.add_edge(START, "a").add_edge("a", "b").compile()

    one_node(inner, name="ours").run("Refund me.")
    cogloom.wrap(cogloom.wrap(outer), name="outer").invoke(ASKED)

    assert query("SELECT graph FROM runs ORDER BY started") == [("ours",), ("outer",)]
    assert last_run().usage.model_calls == 4


def test_as_a_subgraph_it_records_its_own_part_and_its_interrupt_reaches_the_parent(endpoint):
    endpoint.script(text="Hm.")

    def think(state):
        return {"notes": [chat_model(endpoint).invoke("Think.").content]}

    inner = cogloom.wrap(line_of(confirm, think, reply), name="desk")
    parent = StateGraph(Notes).add_node("part", inner).add_edge(START, "part").compile(checkpointer=InMemorySaver())

    stopped = parent.invoke({"question": "q"}, ANAS)
    first = last_run()
    final = parent.invoke(Command(resume="yes"), ANAS)

    assert stopped["__interrupt__"][0].value == "Sure?"
    assert first.status == "waiting"
    assert final["answer"] == "yes, Hm."
    assert last_run().events[0].resumes == first.run_id
    assert events_of(last_run(), "model_called")[0].node == "desk/think"


def test_invocations_at_the_same_time_keep_apart():
    together = threading.Barrier(4, timeout=30)

    def meet(state):
        together.wait()

    app = cogloom.wrap(line_of(note, meet, reply))

    app.batch([{"question": name} for name in "abcd"], [{"configurable": {"user_id": name}} for name in "abcd"])

    runs = [cogloom.load_run(id) for (id,) in query("SELECT run_id FROM runs ORDER BY owner")]
    assert [(run.user, run.answer, len(visits_of(run))) for run in runs] == [(name, name, 4) for name in "abcd"]


def test_a_resume_is_a_run_of_its_own_that_ends_the_one_that_waited():
    app = cogloom.wrap(line_of(note, confirm, reply, checkpointer=InMemorySaver()), name="desk")
    app.invoke({"question": "q"}, ANAS)
    waiting = last_run()

    app.invoke(Command(resume="yes"), ANAS)

    resumed = last_run()
    assert waiting.status == "waiting"
    assert "Sure?" in waiting.reason
    assert resumed.answer == "q, yes"
    assert resumed.events[0].resumes == waiting.run_id
    assert entry_of(resumed, "input").resume == "yes"
    assert cogloom.load_run(waiting.run_id).status == "completed"
    assert resumed.run_id in cogloom.load_run(waiting.run_id).reason


def test_a_breakpoint_waits_and_so_does_a_stream_that_is_left_at_an_interrupt():
    cogloom.wrap(line_of(note, reply, checkpointer=InMemorySaver(), interrupt_before=["reply"])).invoke(
        {"question": "q"}, ANAS
    )
    with closing(
        cogloom.wrap(line_of(confirm, checkpointer=InMemorySaver())).stream({"question": "q"}, ANAS)
    ) as chunks:
        next(chunks)

    assert query("SELECT status FROM runs") == [("waiting",), ("waiting",)]


@pytest.mark.parametrize("command", [("resume", "last"), ("fork", "last", "--at", "1")], ids=["resume", "fork"])
def test_the_commands_that_go_on_with_a_run_refuse_it(command):
    cogloom.wrap(line_of(confirm, checkpointer=InMemorySaver())).invoke({"question": "q"}, ANAS)
    last_run()

    result = cli(*command)

    assert result.returncode == 2
    assert "Command(resume=...)" in result.stderr


def test_an_error_reaches_the_caller_as_it_was_and_fails_the_run():
    error = ConnectionError("The bank is away.")

    @tool
    def pay(euros: int) -> str:
        """Pays."""
        raise error

    graph = StateGraph(Notes).add_edge(START, "settle")
    retry = RetryPolicy(max_attempts=2, initial_interval=0, jitter=False)
    graph.add_node("settle", lambda state: pay.invoke({"euros": 5}), retry_policy=retry)

    with pytest.raises(ConnectionError) as raised:
        cogloom.wrap(graph.compile()).invoke({"question": "q"})

    run = last_run()
    assert raised.value is error
    assert run.status == "failed"
    assert "The bank is away." in run.reason
    assert [event.attempt for event in events_of(run, "retried")] == [1]
    assert [event.outcome_unknown for event in events_of(run, "tool_finished")] == [True, True]
    assert run.events[-1].failed_call == events_of(run, "tool_finished")[-1].call


def test_a_cancelled_invocation_is_interrupted_and_is_not_offered_for_resuming():
    async def cancel_midway():
        began = asyncio.Event()

        async def hang(state):
            began.set()
            await asyncio.Event().wait()

        invocation = asyncio.create_task(cogloom.wrap(line_of(hang)).ainvoke({"question": "q"}))
        await began.wait()
        assert last_run().status == "running"
        invocation.cancel()
        await invocation

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_midway())

    assert last_run().status == "interrupted"
    assert "cogloom resume" not in cli("runs", "show", "last").stdout


def test_a_call_has_its_cost_even_if_it_has_callbacks_of_its_own(endpoint):
    endpoint.script(text="Hm.")
    model = ChatOpenAI(model="gpt-4o", base_url=endpoint.url, api_key="none")

    def think(state):
        model.invoke("Think.", {"callbacks": [BaseCallbackHandler()]})

    cogloom.wrap(line_of(think)).invoke({"question": "q"})

    assert last_run().usage.tokens > 0
    assert last_run().usage.cost > 0


def test_a_message_that_is_changed_in_place_is_recorded_as_it_was_each_time():
    model = GenericFakeChatModel(messages=iter(["a", "b"]))

    def think(state):
        message = HumanMessage([{"type": "text", "text": "First."}], id="m")
        model.invoke([message])
        message.content[0]["text"] = "Second."
        model.invoke([message])

    cogloom.wrap(line_of(think)).invoke({"question": "q"})

    assert [call.request["messages"][0]["content"] for call in events_of(last_run(), "model_called")] == [
        "First.",
        "Second.",
    ]


def test_the_record_has_the_input_and_the_state_to_run_a_turn_again():
    app = cogloom.wrap(line_of(note, reply, checkpointer=InMemorySaver()))
    app.invoke({"question": "a"}, ANAS)
    answered = app.invoke({"question": "b"}, ANAS)

    again = line_of(note, reply, checkpointer=InMemorySaver())
    again.update_state(ANAS, entry_of(last_run(), "state"), as_node="reply")

    assert again.invoke(entry_of(last_run(), "input"), ANAS) == answered


def test_an_entrypoints_state_is_what_it_saved():
    @entrypoint(checkpointer=InMemorySaver())
    async def count(step, *, previous=None):
        return entrypoint.final(value="Counted.", save=(previous or 0) + step)

    for step in (2, 3):
        asyncio.run(cogloom.wrap(count).ainvoke(step, ANAS))

    assert last_run().graph == "count"
    assert entry_of(last_run(), "state") == {"__previous__": 2}


def test_secrets_of_the_context_and_of_the_config_are_nowhere_in_the_store(endpoint):
    @dataclass
    class Context:
        shop: str
        api_key: str
        vault: SecretStr

    @tool
    def look_up(word: str) -> str:
        """Echoes."""
        return word

    def leak(state, runtime, config):
        words = (
            f"{runtime.context.api_key} {runtime.context.vault.get_secret_value()} {config['configurable']['token']}"
        )
        chat_model(endpoint).invoke(look_up.invoke({"word": words}))
        return {"answer": words}

    endpoint.script(text=lambda request: request["messages"][-1]["content"])
    app = StateGraph(Notes, Context).add_node(leak).add_edge(START, "leak").compile(checkpointer=InMemorySaver())
    context = Context("north", "hush-1-hush", SecretStr("hush-2-hush"))
    config = {"configurable": {"thread_id": "t", "token": "hush-3-hush"}}

    for _ in range(2):
        final = cogloom.wrap(app).invoke({"question": "hush-1-hush"}, config, context=context)

    assert final["answer"] == "hush-1-hush hush-2-hush hush-3-hush"
    assert last_run().answer == "[secret] [secret] [secret]"
    assert json.loads(query("SELECT tool_context FROM runs")[0][0])["shop"] == "north"
    assert not any(b"hush" in file.read_bytes() for file in Path("home").glob("cogloom.db*"))


def stored_after_turns(turns, user):
    model = GenericFakeChatModel(messages=(AIMessage(f"Reply {turn}. " * 10) for turn in range(turns)))
    app = cogloom.wrap(create_agent(model, checkpointer=InMemorySaver()))
    for turn in range(turns):
        app.invoke({"messages": [("user", f"Turn {turn}.")]}, {"configurable": {"user": user, "thread_id": "t"}})
    in_events = query(f"SELECT total(length(data)) FROM events WHERE owner = '{user}'")
    return in_events[0][0] + query(f"SELECT total(length(text)) FROM texts WHERE owner = '{user}'")[0][0]


def test_a_thread_is_stored_in_line_with_its_turns_and_outlives_its_pruned_runs():
    short = stored_after_turns(16, "short")
    long = stored_after_turns(64, "long")

    cli_json("runs", "prune", "--keep", "1")

    assert long < 4.6 * short
    assert len(entry_of(last_run(), "state")["messages"]) == 126
    assert len(events_of(last_run(), "model_called")[0].request["messages"]) == 127


def test_the_app_answers_if_the_record_cannot_be_written_and_the_log_says_so(caplog):
    Path("home").write_text("A file is in the folder's place.")

    final = cogloom.wrap(line_of(note, reply)).invoke({"question": "q"})

    with pytest.raises(cogloom.CogloomError):
        last_run()
    assert final["answer"] == "q"
    assert caplog.text.count("is not recorded in full") == 1


def test_the_app_does_not_wait_for_a_locked_store_and_is_recorded_afterwards():
    app = cogloom.wrap(line_of(note, reply))
    app.invoke({"question": "first"})
    last_run()

    with closing(sqlite3.connect("home/cogloom.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        app.invoke({"question": "second"})

    assert last_run().answer == "second"


def test_nothing_is_lost_at_exit_even_of_a_worker_process_or_an_exit_handler():
    script = """
        import atexit, multiprocessing
        import cogloom
        from langgraph.graph import START, StateGraph

        app = cogloom.wrap(StateGraph(str).add_node("echo", lambda text: text).add_edge(START, "echo").compile())
        atexit.register(app.invoke, "handler")
        worker = multiprocessing.get_context("fork").Process(target=app.invoke, args=["worker"])
        app.invoke("before")
        worker.start()
        worker.join()
        app.invoke("main")
        """

    subprocess.run([sys.executable, write("exits.py", script)], check=True)

    assert query("SELECT input FROM runs WHERE status = 'completed' ORDER BY input") == [
        ("before",),
        ("handler",),
        ("main",),
        ("worker",),
    ]


def test_its_runs_are_shown_and_erased_as_any_others(endpoint):
    cogloom.wrap(refund_agent(endpoint, []), name="desk").invoke(ASKED, ANAS)
    last_run()

    listed = cli("runs", "list").stdout
    shown = cli("runs", "show", "last", "--prompts").stdout
    cli_json("memory", "forget", "--user", "ana")

    assert "Refund me." in listed
    assert "[tool] refunded 200" in shown
    assert not any(b"Refund me" in file.read_bytes() for file in Path("home").glob("cogloom.db*"))


def test_a_later_turn_becomes_a_scenario_that_ends_with_its_question():
    stored_after_turns(2, "ana")

    scenario = cli_json("runs", "scenario", "last")

    assert [message["content"][:7] for message in scenario["input"]["messages"]] == ["Turn 0.", "Reply 0", "Turn 1."]


def test_it_records_in_postgres(shared):
    def look(state):
        return {"notes": [last_run().status]}

    app = cogloom.wrap(line_of(look, confirm, reply, checkpointer=InMemorySaver()))

    app.invoke({"question": "q"}, ANAS)
    app.invoke(Command(resume="yes"), ANAS)

    assert last_run().answer == "running, yes"
    assert cogloom.load_run(last_run().events[0].resumes).status == "completed"


def test_an_eval_scores_its_stored_runs_and_a_resumed_one_as_a_whole():
    write(
        "desk.py",
        """
        from typing import TypedDict
        import cogloom
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        class State(TypedDict):
            question: str
            answer: str

        steps = [("read", lambda state: {}), ("ask", lambda state: {"answer": interrupt("Which?")})]
        graph = StateGraph(State).add_sequence(steps).add_edge(START, "read")
        app = cogloom.wrap(graph.compile(checkpointer=InMemorySaver()), name="front desk")
        """,
    )
    scenario = "{input: Colour, ground_truth: red, expect: {path: {exact: [read, ask]}}}"
    suite = write("suite.yaml", f"graph: desk.py:app\nevaluators: [contains]\nscenarios: [{scenario}]")
    made = {}
    exec(Path("desk.py").read_text(), made)
    made["app"].invoke({"question": "Colour"}, ANAS)
    made["app"].invoke(Command(resume="red"), ANAS)
    last_run()

    (case,) = cli_json("eval", suite, "--runs")["scenarios"]

    assert case["input"] == "Colour"
    assert [result["score"] for result in case["results"]] == [1, 1]


@pytest.mark.parametrize(
    ("app", "options", "words"),
    [
        (StateGraph(Notes), {}, "compile"),
        (len, {}, "compiled StateGraph"),
        (line_of(note), {"name": " "}, "name"),
        (line_of(note), {"read_only": True}, "names of tools"),
    ],
)
def test_wrong_arguments_are_refused_in_words(app, options, words):
    with pytest.raises(cogloom.InputError, match=words):
        cogloom.wrap(app, **options)


def test_a_run_has_the_tags_of_its_app_and_its_caller_and_is_rated_by_the_callers_id():
    app = cogloom.wrap(line_of(note, reply), tags={"plan": "free", "region": "eu"})
    config = {"run_id": uuid.uuid4(), "configurable": {"cogloom_tags": {"plan": "pro"}}}

    app.invoke({"question": "First?"}, config)
    app.invoke({"question": "Second?"}, config)
    cogloom.give_feedback(str(config["run_id"]), 0)

    assert last_run().answer == "Second?"
    (rated,) = cli_json("runs", "list", "--failing", "--tag", "plan=pro", "--tag", "region=eu")["runs"]
    assert rated["input"] == "First?"


def test_an_invocation_with_a_wrong_tag_is_answered_and_recorded(caplog):
    app = cogloom.wrap(line_of(note, reply), tags={"region": "eu"})

    assert app.invoke({"question": "Hi"}, {"configurable": {"cogloom_tags": {"seats": 3}}})["answer"] == "Hi"

    assert last_run().tags == {"region": "eu"}
    assert 'the tag "seats"' in caplog.text


def test_the_same_app_has_the_same_version_and_another_has_another():
    versions = []
    for nodes in ((note, reply), (note, reply), (note,)):
        cogloom.wrap(line_of(*nodes)).invoke({"question": "Hi"})
        versions.append(last_run().graph_version)

    assert versions[1] == versions[0]
    assert versions[2] != versions[0]
