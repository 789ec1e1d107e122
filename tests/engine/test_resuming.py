"""Going on after a limit, a failure or a kill, from any process, with the graph that the run began with."""

import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cogloom import InputError, ScriptedModel, node
from support.agents import agent, echo, one_node, plan, verdict
from support.endpoint import error
from support.shell import COMMAND, ROOT, at_a_terminal, cli, cli_json, write

OPS = """
    import os, pathlib, signal, time
    from cogloom import Context

    def send(text: str, ctx: Context) -> str:
        with open("sent", "a") as file:
            print(text, ctx.idempotency_key, file=file)
        if os.environ.get("DIE"):
            os.kill(os.getpid(), signal.SIGKILL)
        while pathlib.Path("hold").exists():
            time.sleep(0.01)
        return f"sent {text}"
"""


def sender(keys="", text="{{ input }}"):
    write("ops.py", OPS)
    nodes = f"nodes: {{send: {{use: call, with: {{tool: send, arguments: {{text: '{text}'}}}}, next: end}}}}"
    return write(
        "send.yaml", f"tools: {{send: {{use: 'ops.py:send', {keys}}}}}\noutput: result\nstart: send\n{nodes}\n"
    )


def sent():
    return [line.split() for line in Path("sent").read_text().splitlines()] if Path("sent").exists() else []


def test_a_kill_during_an_idempotent_call_retries_it_with_the_same_key():
    assert cli("run", sender("idempotent: true"), "hi", "--run-id", "r", DIE="1").returncode == -9
    assert cli_json("runs", "list", "--status", "interrupted")["runs"][0]["run_id"] == "r"

    run = cli_json("resume", "r")

    assert (run["output"], run["path"], len(sent())) == ("sent hi", ["send"], 2)
    assert sent()[0] == sent()[1]


@pytest.mark.parametrize(
    ("flag", "suffix", "code", "output", "times"),
    [("--approve", "", 0, "sent hi", 2), ("--answer", "=it went", 0, "it went", 1), ("--reject", "", 1, None, 1)],
)
def test_a_kill_after_an_effect_and_before_its_record_asks_a_person(flag, suffix, code, output, times):
    cli("run", sender(), "hi", "--run-id", "r", DIE="1")

    (pending,) = cli_json("resume", "r", code=3)["pending"]
    run = cli_json("resume", "r", flag, pending["id"] + suffix, code=code)

    assert (pending["kind"], run["output"], len(sent())) == ("unknown_outcome", output, times)


def test_an_approval_is_for_one_attempt_and_its_edit_outlives_a_kill():
    name = cli_json("run", sender("approval: required"), "hi", "--run-id", "r", code=3)["pending"][0]["id"]
    edit = ["resume", "r", "--edit", f'{name}={{"text": "ho"}}']
    cli(*edit, DIE="1")

    (pending,) = cli_json(*edit, code=3)["pending"]

    assert (pending["kind"], pending["arguments"], len(sent())) == ("unknown_outcome", {"text": "ho"}, 1)
    assert cli_json("resume", "r", "--approve", pending["id"])["output"] == "sent ho"


def test_two_resumers_cannot_both_run_it():
    name = cli_json("run", sender("approval: required"), "hi", "--run-id", "r", code=3)["pending"][0]["id"]
    Path("hold").touch()
    with subprocess.Popen([*COMMAND, "resume", "r", "--approve", name]) as first:
        while not sent() and first.poll() is None:
            time.sleep(0.02)
        second = cli("resume", "r", "--approve", name)
        status, removed = cli_json("runs", "show", "r")["status"], cli_json("runs", "prune", "--keep", "0")["removed"]
        Path("hold").unlink()

    assert first.returncode == 0
    assert second.returncode == 2
    assert "another process" in second.stderr
    assert (status, removed, len(sent())) == ("running", [], 1)


def test_a_run_keeps_its_graph_when_the_file_is_edited_or_gone(tmp_path, monkeypatch):
    graph = sender("approval: required", text="old {{ input }}")
    name = cli_json("run", graph, "hi", "--run-id", "r", code=3)["pending"][0]["id"]
    sender(text="new")

    assert cli_json("resume", "r", code=3)["pending"][0]["id"] == name
    graph.unlink()
    monkeypatch.chdir(write("elsewhere/x", "").parent)
    assert cli_json("resume", "r", "--approve", name)["output"] == "sent old hi"


def test_a_secret_written_in_the_file_is_not_stored_and_still_works_on_resume(endpoint, monkeypatch):
    monkeypatch.delenv("COGLOOM_MODEL")
    endpoint.script(text="Hello.")
    models = "models: {default: {model: 'openai:m', api_key: sk-written-here}}"
    graph = write(
        "g.yaml", f"{models}\nlimits: {{model_calls: 0}}\nstart: a\nnodes: {{a: {{use: respond, next: end}}}}"
    )
    cli_json("run", graph, "Hi", "--run-id", "r", code=4)

    cli_json("resume", "r", "--limit", "model_calls=1")

    assert endpoint.headers[0]["Authorization"] == "Bearer sk-written-here"
    assert "sk-written-here" not in cli("runs", "export").stdout


@pytest.mark.parametrize("limit", [{"visits": 2}, {"model_calls": 3}])
def test_after_a_limit_is_raised_no_call_is_repeated(limit):
    def graph(limits):
        model = ScriptedModel(Plan=plan(*"abc"), text=echo, EvaluationResult=verdict("TERMINATE", 0.3))
        return agent(limits=limits, models={"default": model}), model

    (limited, model), (free, _) = graph(limit), graph({})
    stopped, straight = limited.run("Go."), free.run("Go.")

    assert limited.resume(stopped.run_id).status == stopped.status == "limit"
    run = limited.resume(stopped.run_id, limits=dict.fromkeys(limit, 10))

    assert (run.status, run.path, run.findings) == ("completed", straight.path, straight.findings)
    assert len(model.requests) == run.usage.model_calls == straight.usage.model_calls


@pytest.mark.parametrize("fault", [error(400, "down"), error(401, "bad key")])
def test_a_failed_run_tries_again_only_what_failed(endpoint, fault):
    endpoint.script(Plan=fault)
    graph = agent()
    failed = graph.run("Go.")
    endpoint.script(Plan=plan("a"), text=echo, EvaluationResult=verdict("TERMINATE", 0.3))

    run = graph.resume(failed.run_id)

    assert (failed.status, run.status) == ("failed", "completed")
    assert len(endpoint.requests) == failed.usage.model_calls + 4


def test_a_graph_built_in_python_must_be_the_same_and_be_given_its_model_again():
    graph = one_node("respond", limits={"model_calls": 0})
    run = graph.run("Hi", model=ScriptedModel(text="Hello."))

    with pytest.raises(InputError, match="model"):
        graph.resume(run.run_id)
    with pytest.raises(InputError, match="other nodes or edges"):
        agent().resume(run.run_id, model=ScriptedModel())


def test_at_a_terminal_the_person_answers_in_place():
    typed = '\nyes please\ne\n{"text": [1]}\ne\n{"text": "ho"}\n'

    run, screen = at_a_terminal("run", sender("approval: required"), "hi", typed=typed)

    assert (run["output"], len(sent())) == ("sent ho", 1)
    assert all(words in screen for words in ('Run send({"text": "hi"})?', "does not fit the tool"))


def test_a_short_soak_of_kills_loses_and_repeats_nothing():
    result = subprocess.run(
        [sys.executable, ROOT / "benchmarks/kills.py", "--kills", "10"], capture_output=True, text=True
    )

    assert result.returncode == 0, result.stdout + result.stderr
    assert (json.loads(result.stdout)["kills"], json.loads(result.stdout)["faults"]) == (10, [])


def test_the_call_that_failed_is_tried_again_though_another_ended_after_it():
    calls = []

    async def work(name: str) -> str:
        calls.append(name)
        await asyncio.sleep(0.05 * (name == "slow"))
        return 1 / (len(calls) > 2 or name == "slow")

    @node
    async def both(state, ctx):
        await asyncio.gather(ctx.call("work", name="flaky"), ctx.call("work", name="slow"))

    graph = one_node(both, tools={"work": {"use": work, "idempotent": True}})
    failed = graph.run()

    assert (failed.status, graph.resume(failed.run_id).status, calls) == (
        "failed",
        "completed",
        ["flaky", "slow", "flaky"],
    )


def test_a_variable_that_might_be_a_secret_is_not_stored_and_must_not_change():
    graph = sender("approval: required, timeout: '${WAIT}'")
    name = cli_json("run", graph, "hi", "--run-id", "r", code=3, WAIT="12.000000789")["pending"][0]["id"]

    assert "12.000000789" not in cli("runs", "export").stdout
    assert "WAIT had another value" in cli("resume", "r", "--approve", name).stderr
    assert cli_json("resume", "r", "--approve", name, WAIT="12.000000789")["output"] == "sent hi"
