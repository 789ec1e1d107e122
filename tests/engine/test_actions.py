"""What counts as an action, when its outcome is known, and what a fork or a rejection lets it do."""

import asyncio
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Annotated

import httpx
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolCallId, ToolException, tool
from langgraph.types import Command, interrupt

import cogloom
from cogloom import Graph, InputError, ScriptedModel, ToolError, node
from support.agents import events_of, one_node
from support.endpoint import Endpoint
from support.routes import Clerk
from support.shell import ROOT, cli, cli_json, write

call = ScriptedModel.call


def calling(function, **keys):
    """One node that passes its input to a tool."""
    work = {"use": "call", "with": {"tool": "act", "arguments": {"what": "{{ input }}"}}, "retry": 1, "next": "end"}
    return Graph(start="work", nodes={"work": work}, tools={"act": {"use": function, **keys}}, output="result")


def test_a_tools_own_http_timeout_after_the_bank_has_acted_is_put_to_a_person():
    def pay(what: str) -> None:
        httpx.post(f"{bank.url}/chat/completions", json={"order": what}, timeout=0.3, trust_env=False)

    with Endpoint() as bank:
        bank.script(any=lambda request: bank.closing.wait())
        run = calling(pay).run("A7")

    assert [pending.kind for pending in run.pending] == ["unknown_outcome"]
    assert bank.requests == [{"order": "A7"}]


@pytest.mark.parametrize(
    ("error", "is_certain"),
    [
        (ToolError("No."), True),
        (ToolException("No."), True),
        (subprocess.CalledProcessError(1, "deploy"), True),
        (subprocess.CalledProcessError(-9, "deploy"), False),
        (subprocess.TimeoutExpired("deploy", 1), False),
        (ConnectionResetError(), False),
        (KeyError("id"), False),
    ],
    ids=repr,
)
def test_only_a_failure_that_is_certain_is_tried_again(error, is_certain):
    calls = []

    def act(what: str) -> None:
        calls.append(what)
        raise error

    run = calling(act).run("x")

    assert (run.status, len(calls)) == (("failed", 2) if is_certain else ("waiting", 1))


@pytest.mark.parametrize(("command", "calls"), [("ls", 2), ("rm", 1), ("?", 1)])
def test_a_function_of_the_arguments_says_which_calls_only_read(command, calls):
    made = []

    def shell(what: str) -> None:
        made.append(what)
        raise OSError("lost")

    calling(shell, read_only=lambda what: {"ls": True, "rm": False}[what]).run(command)

    assert len(made) == calls


def test_a_call_that_its_node_gave_up_on_is_not_made_again_while_it_runs():
    calls, is_asked = [], threading.Event()

    def pay() -> None:
        calls.append("pay")
        is_asked.wait(60)

    @node
    async def impatient(state, ctx):
        first = asyncio.ensure_future(ctx.call("pay"))
        while not calls:
            await asyncio.sleep(0.01)
        first.cancel()
        await asyncio.wait([first])
        try:
            await ctx.call("pay")
        finally:
            is_asked.set()

    assert one_node(impatient, tools={"pay": pay}).run().status == "waiting"
    assert calls == ["pay"]


def test_check_lists_the_actions_and_says_which_nothing_judges():
    write("t.py", "from langchain_core.tools import tool\nfrom cogloom import node\n" + CHECKED)
    server = f"{{mcp: {{command: [python, {ROOT}/tests/support/mcp_server.py]}}, allow: [add, fail], read_only: [add]}}"
    tools = f"""{{look: {{use: "os:listdir", read_only: true}}, pay: {{use: "os:remove", approval: required}},
      wipe: {{use: "os:remove", idempotent: true}}, s: {server}}}"""
    write("g.yaml", f'tools: {tools}\nstart: a\nnodes: {{a: {{use: "t.py:work", read_only: [peek], next: end}}}}')

    assert [each["tool"] for each in cli_json("check", "g.yaml")["actions"]] == ["pay", "wipe", "s__fail", "mail"]
    assert "Nothing judges wipe, s__fail, mail" in cli("check", "g.yaml").stdout


CHECKED = """
@tool
def mail(): "Sends."
@tool
def peek(): "Reads."
@node
def work(state):
    mail.invoke(peek.invoke({}))
"""


class TestAFork:
    @pytest.fixture
    def done(self):
        return []

    def test_waits_before_an_action_that_the_record_lacks_even_if_it_is_idempotent(self, done):
        graph = calling(lambda what: done.append(what), idempotent=True)
        fork = graph.fork(graph.run("a.txt").run_id, 1, values={"input": "b.txt"})
        assert ([each.kind for each in fork.pending], done) == (["approval"], ["a.txt"])
        assert "for real" in fork.pending[0].question

        graph.resume(fork.run_id, approve=[fork.pending[0].id])

        assert done == ["a.txt", "b.txt"]

    def test_reads_afresh(self, done):
        graph = calling(lambda what: done.append(what), read_only=True)

        assert graph.fork(graph.run("a").run_id, 1).status == "completed"
        assert done == ["a", "a"]

    def test_gives_a_repeated_call_its_results_in_order(self, done):
        def ticket():
            done.append(len(done) + 1)
            return done[-1]

        take = {"use": "call", "with": {"tool": "ticket"}}
        nodes = {"a": take | {"next": "b"}, "b": take | {"next": "end"}}
        graph = Graph(start="a", nodes=nodes, tools={"ticket": ticket}, output="result")

        fork = graph.fork(graph.run().run_id, "b")

        assert (fork.output, done) == (2, [1, 2])
        assert events_of(fork, "tool_finished")[-1].from_record

    def test_acts_through_a_tool_that_is_named_even_after_a_pause_in_another_process(self):
        tools = 'tools: {make: {use: "os:makedirs"}}'
        ask = "ask: {use: review, with: {key: input}, routes: {approved: make, revise: end, rejected: end}}"
        make = "make: {use: call, with: {tool: make, arguments: {name: '{{ input }}'}}, next: end}"
        write("g.yaml", f"{tools}\nstart: ask\nnodes: {{{ask}, {make}}}")
        run = cogloom.load("g.yaml").run("made")
        with pytest.raises(InputError, match='Did you mean "make"'):
            cogloom.load("g.yaml").fork(run.run_id, 1, live_tools=["mkae"])
        fork = cli_json("fork", run.run_id, "--at", "1", "--live-tool", "make", code=3)

        assert cli_json("resume", fork["run_id"], "--approve", fork["pending"][0]["id"])["status"] == "completed"

    def test_tells_no_handler_of_its_agent(self, done):
        plugin = cogloom.Plugin("hooks", events={"message_processed": lambda: done.append("webhook")})
        graph = one_node("set", {"values": {"answer": "Hi"}}, plugins=[plugin])

        graph.fork(graph.run("Hi").run_id, 1)

        assert done == ["webhook"]


def branching(gate, sent, **more):
    """One branch passes `gate`, and the other goes straight to `send`."""
    nodes = {
        "draft": {"use": "set", "with": {"values": {"answer": "Hi"}}, "next": ["gate", "prepare"]},
        "gate": gate,
        "prepare": {"use": "set", "with": {"values": {"confidence": 0.9}}, "next": "send"},
        "send": {"use": "call", "with": {"tool": "send"}, "next": "end"},
    }
    tools = {"send": lambda: sent.append("sent"), "charge": {"use": lambda: None, "approval": "required"}}
    return Graph(start="draft", nodes=nodes | more, tools=tools, state={"receipt": {}})


def review(**routes):
    return {"use": "review", "with": {"key": "answer"}, "routes": {"approved": "send", "revise": "draft"} | routes}


SORRY = {"use": "set", "with": {"values": {"answer": "Sorry ({{ confidence }})."}}, "next": "end"}
CHARGE = {"use": "call", "with": {"tool": "charge", "into": "receipt"}, "next": "send"}


class TestWhatAnApprovalLeadsTo:
    @pytest.mark.parametrize(
        ("gate", "more"),
        [
            (review(rejected="end"), {}),
            (review(rejected="sorry"), {"sorry": SORRY}),
            (review(approved="tidy", rejected="end"), {"tidy": SORRY | {"next": "send"}}),
            (CHARGE | {"on_error": "end"}, {}),
        ],
        ids=["a review", "a review with a way of its own", "a review further back", "a tool's approval"],
    )
    def test_never_runs_after_a_rejection_in_one_branch(self, gate, more):
        sent = []
        graph = branching(gate, sent, **more)
        waiting = graph.run()

        run = graph.resume(waiting.run_id, reject=[waiting.pending[0].id])

        assert run.status == "completed"
        assert run.confidence == 0.9
        assert sent == []

    def test_never_runs_for_a_value_that_was_sent_back_and_does_once_the_next_is_approved(self):
        sent = []
        graph = branching(review(rejected="end"), sent)
        again = graph.resume(graph.run().run_id, answer="Warmer.")
        assert sent == []

        graph.resume(again.run_id, approve=[again.pending[0].id])

        assert sent == ["sent"]

    def test_runs_if_the_graph_leads_the_rejection_there_too(self):
        sent = []
        graph = branching(review(rejected="send"), sent)
        waiting = graph.run()

        graph.resume(waiting.run_id, reject=[waiting.pending[0].id])

        assert sent == ["sent"]

    def test_does_not_run_in_a_fork_that_takes_the_rejection(self):
        graph = branching(review(rejected="end"), [])
        waiting = graph.run()
        graph.resume(waiting.run_id, approve=[waiting.pending[0].id])

        assert "send" not in graph.fork(waiting.run_id, "gate", route="rejected").path


def asking_after(work):
    """Does the work, pauses, and does it again when it is resumed. Returns the run and what the work gave each time."""
    given = []

    @node
    def only(state, ctx):
        given.append(work())
        ctx.ask("Go on?")

    graph = one_node(only)
    return graph, graph.resume(graph.run().run_id, answer="Yes."), given


class TestALangChainTool:
    def test_gives_the_same_objects_again(self):
        @tool
        def find(query: str) -> list[Document]:
            """Finds."""
            return [Document(f"Copy {len(calls)}", metadata={"page": calls.append(query) or 1})]

        calls = []
        _, run, given = asking_after(lambda: find.invoke("lamps"))

        assert (run.status, calls) == ("completed", ["lamps"])
        assert given == [[Document("Copy 0", metadata={"page": 1})]] * 2

    def test_raises_the_same_kind_of_error_again(self):
        @tool
        def pay() -> str:
            """Pays."""
            calls.append("pay")
            raise PermissionError("frozen")

        def work():
            try:
                return pay.invoke({})
            except PermissionError as error:
                return str(error)

        calls = []
        _, run, given = asking_after(work)

        assert (run.status, given, calls) == ("completed", ["frozen", "frozen"], ["pay"])

    def test_waits_if_what_it_returned_could_not_be_stored(self):
        @tool
        def reserve() -> object:
            """Reserves."""
            calls.append("reserve")
            return threading.Lock()

        calls = []
        _, run, _ = asking_after(lambda: reserve.invoke({}))

        assert [pending.kind for pending in run.pending] == ["unknown_outcome"]
        assert calls == ["reserve"]

    def test_runs_in_its_callers_thread_and_outside_a_run_is_left_alone(self):
        @tool
        def where() -> int:
            """Says."""
            return threading.get_ident()

        @node(writes=["result"])
        def work(state):
            return {"result": where.invoke({}) == threading.get_ident()}

        assert one_node(work, output="result").run().output is True
        assert where.invoke({}) == threading.get_ident()

    def test_that_waits_stops_its_node_even_if_that_swallows_everything(self):
        @tool
        def pay() -> str:
            """Pays."""

        @node
        def work(state):
            with suppress(BaseException):
                pay.invoke({})

        assert one_node(work, tools={"pay": {"use": pay, "approval": "required"}}).run().status == "waiting"

    def test_can_be_faked_by_a_probe(self):
        @tool
        def pay() -> str:
            """Pays."""
            raise AssertionError("It ran.")

        @node(writes=["answer"])
        def work(state):
            return {"answer": pay.invoke({})}

        probe = {"before": "only", "use": "fake_tool", "with": {"tool": "pay", "result": "faked"}}

        assert one_node(work).with_probes([probe]).run().answer == "faked"


def app_of(pay, **options):
    @tool
    def ship(order: str) -> str:
        """Ships."""
        return "ship done"

    return one_node(create_agent(Clerk(), [pay, ship], **options))


class TestAnApp:
    def test_whose_middleware_retries_a_tool_asks_first(self):
        @tool
        def pay(order: str) -> str:
            """Pays."""
            calls.append(order)
            raise TimeoutError

        calls = []
        run = app_of(pay, middleware=[ToolRetryMiddleware(initial_delay=0)]).run("Go")

        assert (run.status, calls) == ("waiting", ["A7"])

    def test_whose_tool_interrupts_goes_on_with_the_answer(self):
        @tool
        def pay(order: str) -> str:
            """Pays."""
            return interrupt("How?")

        graph = app_of(pay)

        assert graph.resume(graph.run("Go").run_id, answer="pay done").answer == "Done."

    def test_is_refused_a_call_that_already_waits_in_its_thread(self):
        @tool
        def pay(order: str) -> str:
            """Pays."""

        app = create_agent(Clerk(), [pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
        graph = one_node(app, limits={"model_calls": 2})
        first = graph.run("Go", thread="t")

        second = graph.run("Go!", thread="t")

        assert second.pending == []
        assert first.pending[0].id in str(events_of(second, "model_called")[-1].request)

    def test_whose_approved_call_is_not_reported_as_never_made(self):
        tools = [tool("pay", description="Pays.")(lambda order: "pay done")]
        tools.append(tool("ship", description="Ships.")(lambda order: "ship done"))
        graph = one_node(create_agent(Clerk(), tools, middleware=[HumanInTheLoopMiddleware({"pay": True})]))
        first = graph.run("Go")

        run = graph.resume(first.run_id, approve=[first.pending[0].id])

        assert run.status == "completed"
        assert run.unresolved == []

    def test_whose_tool_only_runs_a_graph_has_the_calls_inside_pass_the_gate(self):
        def counted(name):
            return tool(name, description="Acts.")(lambda order: calls.append(name) or f"{name} done")

        calls = []
        expert = create_agent(Clerk(), [counted("pay"), counted("ship")])

        @tool("pay")
        def delegate(order: str, tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
            """Asks the expert."""
            expert.invoke({"messages": [("user", order)]})
            return Command(update={"messages": [ToolMessage("pay done", tool_call_id=tool_call_id)]})

        graph = app_of(delegate)
        run = graph.run("Go")
        fork = graph.fork(run.run_id, 1)

        assert [start.read_only for start in events_of(run, "tool_started")] == [True, False, False, False]
        assert (fork.answer, calls) == ("Done.", ["pay", "ship"])

    def test_whose_tool_updates_the_state_and_also_acts_is_answered_from_the_record(self):
        @tool
        def pay(order: str, tool_call_id: Annotated[str, InjectedToolCallId]) -> Command:
            """Pays."""
            calls.append(order)
            return Command(update={"messages": [ToolMessage("pay done", tool_call_id=tool_call_id)]})

        calls = []
        graph = app_of(pay)

        assert graph.fork(graph.run("Go").run_id, 1).answer == "Done."
        assert calls == ["A7"]


def test_only_the_call_during_which_an_mcp_server_died_is_in_doubt():
    server = {"mcp": {"command": [sys.executable, str(ROOT / "tests/support/mcp_server.py")]}}
    model = ScriptedModel(text=[call("s__die"), call("s__fail"), "It failed."])

    run = one_node("respond", {"rounds": 3}, tools={"s": server}).run("Go.", model=model)

    assert [end.outcome_unknown for end in events_of(run, "tool_finished")] == [True, False]
