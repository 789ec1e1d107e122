"""MCP tools, against real servers."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import ANY

import pytest

import cogloom
from cogloom import GraphError, InputError, ScriptedModel, node
from support.agents import agent, one_node, plan, step_of, verdict
from support.endpoint import Raw, tool_calls
from support.jobs import standard
from support.shell import ROOT, at_a_terminal, cli_json, problems_in, write

SERVER = str(ROOT / "tests/support/mcp_server.py")
STDIO = {"mcp": {"command": ["python", SERVER]}}


@pytest.fixture(autouse=True)
def _no_child_is_left_behind():
    yield
    for pid in Path("pids").read_text().split() if Path("pids").exists() else ():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@contextmanager
def serving(transport, path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, SERVER, str(port), transport]) as process:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        try:
            yield {"mcp": {"url": f"http://127.0.0.1:{port}{path}"}}, process
        finally:
            process.kill()


@pytest.fixture
def served():
    with serving("streamable-http", "/mcp") as server:
        yield server


def calling(*calls, **tools):
    work = node(writes=["result"])(lambda state, ctx: {"result": [ctx.call(name, **args) for name, args in calls]})
    return one_node(work, tools=tools, output="result")


def test_a_run_has_one_connection_so_a_server_keeps_its_state():
    graph = calling(("s__add", {"n": 1}), ("add", {"n": 2}), s=STDIO)

    assert [graph.run().output, graph.run().output] == [[1, 3], [1, 3]]
    assert len(Path("pids").read_text().split()) == 2


def test_two_servers_may_share_a_tools_name_over_either_transport(served):
    graph = calling(("near__add", {"n": 1}), ("far__add", {"n": 5}), ("near__add", {"n": 1}), near=STDIO, far=served[0])

    assert graph.run().output == [1, 5, 2]
    assert "near__add" in calling(("add", {"n": 1}), near=STDIO, far=served[0]).run().reason


def test_a_schema_that_cannot_be_checked_here_is_left_to_the_server():
    graph = calling(("odd", {"at": [1]}), ("odd", {"name": "Zoé"}), s=STDIO)

    assert graph.run().output == [["[1]", "None"], ["None", "Zoé"]]


def test_text_and_data_are_both_kept_in_a_result_and_in_an_error():
    assert calling(("ticket", {"is_open": True}), s=STDIO).run().output == [{"id": 7, "text": "Reboot the VPN"}]
    assert '{"id": 7, "text": "Reboot the VPN"}' in calling(("ticket", {"is_open": False}), s=STDIO).run().reason


def test_a_large_result_comes_whole_over_http(served):
    assert len(calling(("large", {}), s=served[0]).run().output[0]) == 2**21


def test_a_refused_login_is_named(endpoint):
    endpoint.served.add("/mcp")
    endpoint.script(any=Raw({"error": "invalid_token"}, 401))

    with pytest.raises(InputError, match="401 Unauthorized"):
        calling(s={"mcp": {"url": endpoint.url.replace("/v1", "/mcp")}}).run()


def test_the_model_is_offered_only_the_allowed_tools():
    model = ScriptedModel(text=[ScriptedModel.call("s__die"), "No.", "No."], EvaluationResult=verdict("ESCALATE"))

    run = agent({"s": STDIO | {"allow": ["add"]}}, plan={"strategy": "direct"}).run("Go.", model=model)

    assert [(tool["function"]["name"], tool["function"]["description"]) for tool in model.requests[0]["tools"]] == [
        ("s__add", "Adds to a running total."),
        ("ask_user", ANY),
        ("request_plan", ANY),
    ]
    assert run.usage.tool_calls == 0
    with pytest.raises(GraphError, match="unknown-tool"):
        one_node("call", {"tool": "s__die"}, tools={"s": STDIO | {"allow": ["add"]}})


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        ("fail", "the ledger is closed"),
        ("hang", "timed out after 1 s"),
        ("die", "out of memory"),
        ("add", "was not run"),
    ],
)
def test_a_server_that_fails_hangs_or_dies_gives_an_error_with_its_details(tool, words):
    run = calling((tool, {}), s=STDIO | {"timeout": 1 if tool == "hang" else 60}).run()

    assert run.status == "failed", run.reason
    assert words in run.reason, run.reason


def test_an_http_server_that_dies_or_is_not_there_is_an_error(served):
    spec, process = served

    run = calling(("die", {}), s=spec).run()
    process.wait()

    assert run.status == "failed"
    assert "timed out" not in run.reason
    with pytest.raises(InputError, match="did not start"):
        calling(s=spec).run()


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"mcp": {"command": ["no-such-program"]}}, "no-such-program"),
        ({"mcp": {"command": ["python", "-c", "import nothing_here"]}}, "nothing_here"),
        (STDIO | {"approval": {"tools": ["ad"]}}, 'Did you mean "add"'),
    ],
)
def test_a_server_that_is_set_up_wrongly_is_found_before_the_run_starts(spec, words):
    with pytest.raises(InputError, match=words):
        calling(s=spec).run()


def test_a_server_gets_only_the_variables_that_it_is_given(monkeypatch):
    monkeypatch.setenv("OURS", "private")
    spec = {"mcp": STDIO["mcp"] | {"env": {"GIVEN": "yes"}}}

    assert calling(("environment", {"name": "OURS"}), ("environment", {"name": "GIVEN"}), s=spec).run().output == [
        {"OURS": None},
        {"GIVEN": "yes"},
    ]


def test_the_help_desk_closes_a_ticket_only_once_that_is_approved(endpoint, tmp_path, monkeypatch):
    def act(request):
        if request["messages"][-1]["role"] == "tool" or not step_of(request):
            return request["messages"][-1]["content"]
        is_closing = step_of(request).startswith("Close")
        return tool_calls(
            ("a", "desk__close_ticket", {"number": 102}) if is_closing else ("a", "desk__find_ticket", {"topic": "VPN"})
        )

    monkeypatch.setenv("TICKETS", str(tmp_path / "tickets.json"))
    endpoint.script(Plan=plan("Find it", ("Close #1", "1")), text=act, EvaluationResult=verdict("CONTINUE", 0.1))

    waiting = cli_json("run", ROOT / "graphs/helpdesk.yaml", "Close the VPN ticket.", code=3)
    assert not Path("tickets.json").exists()
    run = cli_json("resume", waiting["run_id"], "--approve", waiting["pending"][0]["id"])

    assert json.loads(Path("tickets.json").read_text())["102"]["status"] == "closed"
    assert (run["usage"]["tool_calls"], run["usage"]["model_calls"]) == (2, len(endpoint.requests))


def test_a_server_keeps_its_state_while_a_person_decides_at_the_terminal():
    add = {"use": "call", "with": {"tool": "s__add", "arguments": {"n": 2}}}
    nodes = {"a": add | {"next": "b"}, "b": add | {"next": "end"}}
    graph = {"tools": {"s": STDIO | {"approval": "required"}}, "output": "result", "start": "a", "nodes": nodes}

    run, _ = at_a_terminal("run", write("graph.json", json.dumps(graph)), typed="a\na\n")

    assert run["output"] == 4


def test_an_action_is_judged_under_its_short_name_too():
    model = ScriptedModel(text=[ScriptedModel.call("add", n=5), "No."], EvaluationResult=verdict("TERMINATE"))

    run = standard(model, {"server": STDIO}).run("Add five.")

    assert run.usage.tool_calls == 0
    assert run.verdicts[0].action[0].tool == "add"


def graph_with(entry):
    return json.dumps({"tools": {"s": entry}, "start": "reply", "nodes": {"reply": {"use": "respond", "next": "end"}}})


def test_an_entry_from_an_editor_works_as_it_is_pasted(monkeypatch):
    monkeypatch.setenv("REGION", "north")
    write("my project/.env", "FROM_FILE=yes\nREGION=overridden\nSHOP_TOKEN=tok-0123456789\n")
    write("my project/work/start here.py", f"import runpy; runpy.run_path({SERVER!r}, run_name='__main__')")
    program = write("my project/my python", f'#!/bin/sh\nexec "{sys.executable}" "$@"')
    program.chmod(0o755)
    entry = {
        "type": "stdio",
        "command": "${workspaceFolder}${/}my python",
        "args": ["start here.py"],
        "cwd": "work",
        "envFile": "${workspaceFolder}/.env",
        "env": {"REGION": "${env:REGION}", "PLACES": "${userHome} ${workspaceFolderBasename}", "KEPT": "$${env:X}"},
    }
    write(
        "my project/read.py",
        """
        from cogloom import node

        @node(writes=["result"])
        def read(state, ctx):
            names = ["REGION", "PLACES", "KEPT", "FROM_FILE", "SHOP_TOKEN"]
            return {"result": {name: ctx.call("environment", name=name)[name] for name in names}}
        """,
    )
    graph = {"tools": {"s": {"mcp": entry}}, "start": "a", "nodes": {"a": {"use": "read.py:read", "next": "end"}}}
    graph["output"] = "result"

    run = cogloom.load(write("my project/graph.json", json.dumps(graph))).run()

    assert run.output == {
        "REGION": "north",
        "PLACES": f"{Path.home()} my project",
        "KEPT": "${env:X}",
        "FROM_FILE": "yes",
        "SHOP_TOKEN": "[secret]",
    }


def test_a_server_of_the_older_sse_transport_is_used_with_or_without_its_type():
    with serving("sse", "/sse") as (entry, _):
        typed = {"mcp": entry["mcp"] | {"type": "sse"}}

        run = calling(("a__add", {"n": 1}), ("b__add", {"n": 2}), a=entry, b=typed).run()

    assert run.output == [1, 3]


def test_a_wrong_path_is_reported_for_both_transports(served):
    entry = {"mcp": {"type": "streamable-http", "url": served[0]["mcp"]["url"] + "-not"}}

    with pytest.raises(InputError, match=r"streamable HTTP: 404 Not Found.*SSE: 404 Not Found.*Check its url"):
        calling(s=entry).run()


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"mcp": {"command": "x", "env": {"A": "${env:NOT_SET}"}}}, "NOT_SET is not set"),
        ({"mcp": {"command": "x", "env": {"A": "${input:api-key}"}}}, "${input:api-key}. Put the value in an env"),
        ({"mcp": {"command": "x", "envFile": "gone.env"}}, "gone.env"),
        ({"mcp": {"command": "x", "cwd": "gone"}}, "no folder gone"),
        ({"mcp": {"command": "x", "type": "sse"}}, 'goes with a "url"'),
        ({"mcp": {"command": "x", "autoApprove": []}}, "`approval` beside `mcp`"),
        ({"mcp": {"url": "http://127.0.0.1/mcp", "auth": {"CLIENT_ID": "a"}}}, "Send a token"),
        ({"mcp": {"mcpServers": {"shop": {"command": "x"}}}}, "its own key under `tools`"),
        ({"shop": {"command": "x"}}, "its own key under `tools`"),
        ({"command": "x", "args": []}, 'Put its keys under "mcp"'),
    ],
)
def test_check_says_what_to_write_for_an_entry_that_cannot_work(entry, words):
    (problem,) = problems_in(graph_with(entry))

    assert words in problem.message


def test_check_names_the_extra_if_the_mcp_package_is_of_another_major_version(monkeypatch):
    write("site/mcp-1.30.0.dist-info/METADATA", "Name: mcp\nVersion: 1.30.0\n")
    monkeypatch.syspath_prepend("site")

    (problem,) = problems_in(graph_with(STDIO))

    assert problem.code == "missing-extra"
    assert "not 1.30.0" in problem.message
    assert 'pip install ".[mcp]"' in problem.message


def test_check_names_the_extra_if_the_mcp_package_is_missing(monkeypatch):
    cogloom.load(write("graph.yaml", graph_with(STDIO)))  # So that all that loading needs is imported.
    monkeypatch.setattr(sys, "path", [])

    (problem,) = problems_in(graph_with(STDIO))

    assert "`mcp` extra" in problem.message
