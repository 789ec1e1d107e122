"""A long thread keeps the notes on its older part, and still has every message."""

import asyncio
import json
import sqlite3
import threading
from pathlib import Path

import pytest

from cogloom import Graph, ScriptedModel, node
from cogloom.stores.connect import open_database
from support.agents import events_of, one_node
from support.shell import cli_json

CHAT = {"use": "respond", "next": "end"}


def said(first, count):
    """Messages of about 1,000 tokens each, of which 32 fill a capable model's room for history."""
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": f"Parcel PX-{n:04}. " + "And so on. " * 250} for n in range(first, count)]


def add(messages, **options):
    one_node("set", {"values": {"result": 1}}).run({"messages": messages}, thread="t", **options)


def take_turn(graph=None, text="Go on.", profile="general", **options):
    model = ScriptedModel(text="Noted.")
    model.profile = profile
    run = (graph or one_node("respond")).run(text, thread="t", model=model, **options)
    return run, model.requests[-1]["messages"] if model.requests else None


@pytest.fixture
def noted():
    """The first request of a thread that had become too long."""
    add([{"role": "system", "content": "Be brief."}, *said(0, 40)])
    return take_turn()[1]


def test_the_next_turn_condenses_nothing_and_begins_as_the_last_did(noted):
    run, request = take_turn(text="And then?")

    assert request[: len(noted)] == noted
    assert events_of(run, "compacted") == []
    assert "first 24 messages only as notes" in events_of(run, "noted")[0].text


def test_later_notes_carry_on_from_the_earlier_ones(noted):
    for first in (40, 60):
        add(said(first, first + 20))
        run, request = take_turn()

    assert events_of(run, "compacted")[0].original_tokens < 60_000
    assert [n for n in range(80) if f"PX-{n:04}" not in str(request)] == []
    assert "Be brief." in request[0]["content"]


def test_a_node_that_reads_the_messages_gets_them_all(noted):
    inner = one_node(node(writes=["answer"])(lambda state: {"answer": json.dumps(state["messages"][1:41])}))
    nodes = {"say": {"use": "respond", "next": "read"}, "read": {"use": inner, "next": "end"}}

    run, _ = take_turn(Graph(start="say", nodes=nodes))

    assert json.loads(run.answer) == said(0, 40)


def test_a_graph_whose_output_is_the_messages_gives_them_all(noted):
    writes = one_node("set", {"values": {"messages": said(40, 41)}}, output="messages")

    output = writes.run(thread="t").output

    assert output[1:41] == said(0, 40)
    assert output[-1:] == said(40, 41)


def test_each_goes_through_all_the_messages(noted):
    echo = node(writes=["result"])(lambda state: {"result": state["item"]})
    nodes = {"echo": {"use": echo, "each": {"in": "messages", "into": "rows"}, "next": "end"}}
    graph = Graph(start="echo", nodes=nodes, state={"rows": {"type": "array"}}, output="rows")

    rows = graph.run(thread="t").output

    assert rows[1:41] == said(0, 40)


def test_a_node_that_declares_the_messages_does_not_hold_the_callers_loop_for_the_store(noted):
    """The store is in use until the node has its messages, so it would wait in vain if it read them itself."""
    in_use = threading.Event()
    has_read = threading.Event()

    def use_store():
        with open_database().reading():
            in_use.set()
            return has_read.wait(5)

    @node(reads=["messages"], writes=["result"])
    async def read(state):
        using = asyncio.create_task(asyncio.to_thread(use_store))
        await asyncio.to_thread(in_use.wait)
        count = len(state["messages"])
        has_read.set()
        return {"result": [count, await using]}

    run = asyncio.run(one_node(read, output="result").arun(thread="t"))

    assert run.output == [43, True]


@pytest.mark.parametrize("count", [4, 34])
def test_a_history_setting_counts_messages_and_not_notes(noted, count):
    run, request = take_turn(one_node("respond", {"history": count}))

    assert request[1:-3] == said(42 - count, 40)
    assert f"first {42 - count} messages" in events_of(run, "noted")[0].text


def test_a_model_with_other_room_has_notes_of_its_own(noted):
    _, small = take_turn(profile="small")
    run, capable = take_turn()

    assert len(str(small)) < len(str(noted)) / 4
    assert capable[: len(noted)] == noted
    assert events_of(run, "compacted") == []


def test_a_fork_is_asked_what_its_run_was_although_the_thread_has_newer_notes(noted):
    run, request = take_turn()
    add(said(40, 60))
    take_turn()
    model = ScriptedModel(text="Noted.")

    one_node("respond").fork(run.run_id, at=1, model=model)

    assert model.requests[0]["messages"] == request


def test_a_run_that_made_notes_and_waited_repeats_no_model_call():
    def pay() -> str:
        return "Paid."

    add(said(0, 40))
    graph = one_node("respond", {"rounds": 2}, tools={"pay": {"use": pay, "approval": "required"}})
    model = ScriptedModel(text=[ScriptedModel.call("pay"), "Done."])
    waiting = graph.run("Pay.", thread="t", model=model)
    add(said(40, 60))
    take_turn()

    run = graph.resume(waiting.run_id, approve=[waiting.pending[0].id], model=model)

    assert run.answer == "Done."
    assert "PX-0059" in str(take_turn()[1])


def test_a_compact_node_starts_from_the_messages_and_its_result_outdates_the_notes(noted):
    compact = {"use": "compact", "with": {"budget": 3000, "summary": False}, "next": "say"}
    compacting, _ = take_turn(Graph(start="fit", nodes={"fit": compact, "say": CHAT}))

    _, request = take_turn()

    assert events_of(compacting, "compacted")[0].original_tokens > 40_000
    assert len(str(request)) < 15_000
    assert "PX-0000" in str(request)


def test_notes_outlive_the_run_that_made_them(noted):
    cli_json("runs", "prune", "--keep", "0")

    _, request = take_turn()

    assert request[: len(noted)] == noted


def test_an_erased_user_is_gone_from_the_notes_that_another_users_run_made():
    add([{"role": "user", "content": "My card is ZEBRA-4471."}], user="ana", world="inn")
    add(said(0, 40), user="bo", world="inn")
    take_turn(user="bo", world="inn")
    cli_json("runs", "prune", "--keep", "0")

    cli_json("memory", "forget", "--user", "ana")

    with sqlite3.connect(Path("home/cogloom.db")) as database:
        assert "ZEBRA" not in "".join(database.iterdump())
    assert "ZEBRA" not in str(take_turn(user="bo", world="inn")[1])
