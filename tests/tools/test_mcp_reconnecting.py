"""A lost MCP connection is made again, only a call that was sent is in doubt, and no call acts twice."""

import asyncio
import os
import signal
import threading
from pathlib import Path

import psutil
import pytest

from cogloom import ToolError, node
from support.agents import events_of, one_node
from support.mcp_endpoint import Exchange, McpEndpoint
from support.serving import eventually
from support.shell import ROOT

STDIO = {"mcp": {"command": ["python", str(ROOT / "tests/support/mcp_server.py")]}}


@pytest.fixture
def server():
    with McpEndpoint() as endpoint:
        yield endpoint


@pytest.fixture(params=["http", "sse"])
def either_server(request):
    with McpEndpoint(request.param) as endpoint:
        yield endpoint


async def attempt(ctx, tool="act", **arguments):
    try:
        return await ctx.call(tool, **arguments)
    except ToolError as error:
        return "in doubt" if "may still have taken effect" in str(error) else "not run"


def run_with(entry, work):
    @node(writes=["result"])
    async def only(state, ctx):
        return {"result": await work(ctx)}

    return one_node(only, tools={"s": entry}, output="result").run()


def run_steps(entry, *steps):
    """Calls `act` with each number, and calls each function in between."""

    async def work(ctx):
        results = []
        for step in steps:
            if callable(step):
                step()
            else:
                results.append(await attempt(ctx, n=step))
        return results

    return run_with(entry, work)


def test_a_forgotten_session_is_begun_again_with_a_note(either_server):
    run = run_steps(either_server.entry, 1, lambda: either_server.sessions.pop("s1"), 2, 3)

    assert run.output == ["did 1", "did 2", "did 3"]
    assert either_server.acted == [1, 2, 3]
    assert ["has a new connection" in note.text for note in events_of(run, "noted")] == [True]


def test_a_400_that_names_the_session_counts_as_a_forgotten_one(server):
    server.unknown_session = (400, "Bad Request: No valid session ID provided")

    assert run_steps(server.entry, server.sessions.clear, 1).output == ["did 1"]


def test_a_call_whose_connection_drops_is_in_doubt_and_the_next_one_works(either_server):
    either_server.instead[1] = Exchange.drop

    run = run_steps(either_server.entry, 1, 2)

    assert run.output == ["in doubt", "did 2"]
    assert either_server.acted == [1, 2]


def test_a_call_to_a_server_that_is_down_is_not_in_doubt_and_works_once_it_is_back(either_server):
    run = run_steps(either_server.entry, either_server.stop_listening, 1, either_server.listen, 1)

    assert run.output == ["not run", "did 1"]
    assert either_server.acted == [1]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ((200, "{not json"), "in doubt"),
        ((200, "<p>Done</p>", "text/html"), "in doubt"),
        ((202,), "in doubt"),
        ((408,), "in doubt"),
        ((502,), "in doubt"),
        ((400,), "not run"),
        ((429,), "not run"),
        ((200, '{"jsonrpc": "2.0", "id": null, "error": {"code": -32602, "message": "No."}}'), "not run"),
    ],
)
def test_only_a_refusal_is_certain_and_no_bad_answer_costs_the_session(server, answer, outcome):
    server.instead[1] = lambda exchange: exchange.respond(*answer)

    run = run_steps(server.entry, 1, 2)

    assert run.output == [outcome, "did 2"]
    assert server.acted == [1, 2]
    assert server.sessions_begun == 1


def test_a_call_stays_in_doubt_if_the_server_is_gone_when_its_broken_reply_is_to_be_taken_up(server):
    def go_down_while_replying(exchange):
        server.stop_listening()
        exchange.begin_stream("id: 1\nretry: 1\ndata:")

    server.instead[1] = go_down_while_replying

    assert run_steps(server.entry, 1).output == ["in doubt"]


def test_calls_side_by_side_share_one_new_session_while_an_earlier_call_gets_its_answer(server):
    others_are_done = threading.Event()

    def answer_late(exchange):
        server.sessions.clear()
        others_are_done.wait(60)
        exchange.answer()

    async def work(ctx):
        first = asyncio.create_task(attempt(ctx, n=0))
        await asyncio.to_thread(eventually, lambda: not server.sessions)
        others = await asyncio.gather(*(attempt(ctx, n=n) for n in (1, 2, 3)))
        others_are_done.set()
        return [await first, *others]

    server.instead[0] = answer_late

    run = run_with(server.entry, work)

    assert run.output == ["did 0", "did 1", "did 2", "did 3"]
    assert sorted(server.acted) == [0, 1, 2, 3]
    assert server.sessions_begun == 2


def test_a_refusal_of_one_call_does_not_clear_the_doubt_about_another(server):
    both_arrived = threading.Barrier(2, timeout=60)

    def answer_with(status):
        def answer(exchange):
            both_arrived.wait()
            exchange.respond(status)

        return answer

    server.instead = {1: answer_with(500), 2: answer_with(429)}

    run = run_with(server.entry, lambda ctx: asyncio.gather(attempt(ctx, n=1), attempt(ctx, n=2)))

    assert run.output == ["in doubt", "not run"]


def test_a_call_that_spends_its_time_waiting_for_a_new_session_is_not_in_doubt(server):
    released = threading.Event()

    def forget_and_stall():
        server.sessions.clear()
        server.before_initialize = lambda: released.wait(60)

    run = run_steps(server.entry | {"timeout": 1}, forget_and_stall, 1, released.set)

    assert run.output == ["not run"]
    assert server.acted == []


def test_a_stdio_server_that_dies_in_a_call_or_between_calls_is_started_again():
    def kill_the_server():
        pid = int(Path("pids").read_text().split()[-1])
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not psutil.pid_exists(pid))

    async def work(ctx):
        results = [await attempt(ctx, "die"), await attempt(ctx, "add", n=1)]
        await asyncio.to_thread(kill_the_server)
        return [*results, await attempt(ctx, "add", n=5)]

    run = run_with(STDIO, work)

    assert run.output == ["in doubt", 1, 5]
    assert [psutil.pid_exists(int(pid)) for pid in Path("pids").read_text().split()] == [False] * 3
