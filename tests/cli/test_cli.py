"""The command, in a process of its own."""

import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support.agents import echo, plan, prompt_of, verdict
from support.endpoint import completion, error, tool_calls
from support.shell import COMMAND, ROOT, cli, cli_json, write

RESEARCH = ROOT / "graphs/research.yaml"
TICK = """
    from cogloom import Context, State, Update, node

    print("importing")

    @node(reads=["count"], writes=["count", "answer"], routes=["again", "done"])
    async def tick(state: State, ctx: Context) -> Update:
        print("ticking")
        count = state["count"] + ctx.tool_context.get("by", 1)
        return {"count": count, "answer": state["input"] * 2, "route": "again" if 10 // count > 1 else "done"}
"""


@pytest.fixture
def counter():
    write("tick.py", TICK)
    nodes = "nodes: {tick: {use: 'tick.py:tick', routes: {again: tick, done: end}}}"
    return write("count.yaml", f"state: {{count: {{type: integer, default: 0}}}}\noutput: count\nstart: tick\n{nodes}")


@pytest.fixture
def research(endpoint, monkeypatch):
    write("docs/freedonia.md", "The capital of Freedonia is Marxburg.")
    monkeypatch.setenv("DOCS", "docs")
    endpoint.script(
        Plan=plan("What is the capital of Freedonia?"), text="Marxburg", EvaluationResult=verdict("TERMINATE", 0.3)
    )
    return endpoint


def test_progress_goes_to_stderr_and_the_answer_with_its_sources_to_stdout(research):
    result = cli("run", RESEARCH, "Capital of Freedonia?")

    assert (result.returncode, result.stdout) == (0, "Marxburg\n\nSources: freedonia.md\n")
    assert all(
        words in result.stderr
        for words in ("1. What is the capital", "found 1: Marxburg", "TERMINATE  confidence 0.80")
    )
    assert "[reply] Marxburg" in cli("runs", "show", "last", "--prompts").stdout
    assert "Capital of Freedonia?" in cli("runs", "list").stdout


def test_json_has_the_contracts_fields(research):
    run = cli_json("run", RESEARCH, "-", "--run-id", "r1", "--unattended", input="Capital of Freedonia?\n")

    expected = {
        "run_id": "r1",
        "status": "completed",
        "answer": "Marxburg",
        "sources": ["freedonia.md"],
        "output": "Marxburg",
    }
    expected |= {"confidence": 0.8, "reason": None, "path": ["plan", "execute", "evaluate", "respond"], "pending": []}
    assert {key: run[key] for key in expected} == expected
    assert [(each["recommendation"], each["proposed"], each["rules"]) for each in run["verdicts"]] == [
        ("TERMINATE", "TERMINATE", [])
    ]
    assert (run["usage"]["model_calls"], run["usage"]["tokens"]) == (4, 60)


def test_set_and_tool_context_reach_the_graph_and_prints_do_not_reach_the_result(counter):
    run = cli_json("run", counter, "ab", "--set", "count=2", "--tool-context", '{"by": 2}')

    assert (run["output"], run["path"], run["answer"]) == (6, ["tick"] * 2, "abab")
    assert cli_json("check", counter)["problems"] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "cuont.yaml"], 'Did you mean "count.yaml"'),
        (["run", "."], "is a folder"),
        (["run", "count.yaml", "--modle", "x"], "--model"),
        (["run", "count.yaml", "--model", "gpt-5"], "openai:gpt-5"),
        (["run", "count.yaml", "--set", "count"], "KEY=JSON"),
        (["run", "count.yaml", "--set", "count=two"], "not JSON"),
        (["run", "count.yaml", "--set", 'count="2"'], "integer"),
        (["run", "count.yaml", "--tool-context", "[1]"], "must be an object"),
        (["run", RESEARCH, "--model", "openai:m"], "needs an input"),
        (["runs", "show", "nothing"], "no run"),
        (["chek"], "chek"),
    ],
)
def test_bad_input_gets_one_message_and_exit_code_2(counter, arguments, words):
    result = cli(*arguments, "--json")

    message = result.stderr.removeprefix("importing\n")
    assert result.returncode == 2, result.stderr
    assert message.count("\n") == 1, result.stderr
    assert words in message, result.stderr
    assert words in json.loads(result.stdout)["error"]["message"]


@pytest.mark.parametrize(
    ("replies", "status", "code"),
    [
        ({"Plan": plan("a"), "text": echo, "EvaluationResult": verdict("ESCALATE")}, "escalated", 3),
        ({"any": ""}, "failed", 1),
        ({"any": error(401, "bad key")}, "failed", 2),
        ({"any": error(404, "no such model")}, "failed", 2),
        ({"any": completion(json.dumps(plan("capital")), usage=(100_000, 0))}, "limit", 4),
    ],
)
def test_the_exit_code_says_how_the_run_ended(research, replies, status, code):
    research.script(**replies)

    run = cli_json("run", RESEARCH, "Capital?", "--unattended", code=code)

    assert run["status"] == status
    assert run["reason"]


def test_a_traceback_appears_only_with_debug(counter):
    plain, debug = (cli("run", counter, "--set", "count=-1", *flags) for flags in ([], ["--debug"]))

    assert plain.returncode == 1
    assert "ZeroDivisionError" in plain.stderr
    assert "Traceback" not in plain.stderr
    assert 'tick.py", line' in debug.stderr


def test_a_models_text_cannot_steer_the_terminal(research):
    text = "[bold]Marxburg[/] \x1b[2J"
    research.script(Plan=plan(f"capital {text}"), text=text, EvaluationResult=verdict("ESCALATE"))

    result = cli("run", RESEARCH, "Capital?", "--unattended")

    assert all("[bold]Marxburg[/]" in stream and "\x1b" not in stream for stream in (result.stdout, result.stderr))


def test_ctrl_c_ends_the_run_as_interrupted(research):
    asked = threading.Event()
    research.script(any=lambda request: asked.set() or research.closing.wait())
    with subprocess.Popen([*COMMAND, "run", RESEARCH, "Capital?", "--json"], stdout=subprocess.PIPE) as process:
        assert asked.wait(120)
        process.send_signal(signal.SIGINT)
        printed = json.loads(process.communicate(timeout=60)[0])

    assert (process.returncode, printed["status"]) == (130, "interrupted")
    assert cli_json("runs", "list")["runs"][0]["status"] == "interrupted"


def test_init_makes_a_project_that_checks_and_passes_its_own_test_and_overwrites_nothing():
    made = cli_json("init", "my project")
    Path(made["graph"]).write_text(edited := Path(made["graph"]).read_text() + "# mine\n")

    assert cli("check", made["graph"]).returncode == 0
    assert subprocess.run([sys.executable, "-m", "pytest", "-q", "my project/evals"]).returncode == 0
    assert (cli("init", "my project").returncode, Path(made["graph"]).read_text()) == (2, edited)


def test_doctor_says_what_an_endpoint_supports(endpoint):
    def abilities():
        return {each["name"]: each["supported"] for each in cli_json("doctor")["models"][0]["abilities"]}

    weather = tool_calls(("a", "weather", '{"city": "Lyon"}'))
    endpoint.script(Capital={"seat": "Paris"}, text=lambda request: weather if "tools" in request else "Hello there.")
    assert abilities() == dict.fromkeys(["chat", "usage", "typed_output", "tool_calls", "streaming"], True)

    def poor(request):
        refused = [key for key in ("response_format", "tools") if key in request]
        return error(400, f"{refused[0]} is not supported") if refused else completion('{"seat": "Paris"}', usage=None)

    endpoint.script(any=poor)
    assert [name for name, supported in abilities().items() if supported] == ["chat"]

    endpoint.script(any=error(401, "bad key"))
    assert cli("doctor").returncode == 2


def test_diagnose_ranks_causes_by_the_logs_and_gives_next_steps(endpoint):
    causes = [
        "Are DNS lookups slow?",
        "Test a full disk: no-space errors around the failed uploads would show it.",
        "Is the connection pool exhausted?",
        "Do health checks fail?",
    ]

    def reader(request):
        return prompt_of(request).partition("Next step: ")[2].partition("\n")[0] or prompt_of(request)

    endpoint.script(Plan=plan(*causes), text=reader)

    run = cli_json("run", ROOT / "graphs/diagnose.yaml", "Why do uploads time out now and then?")

    ranked = run["output"]["causes"]
    assert [(causes.index(each["hypothesis"]), each["share_of_failures"]) for each in ranked] == [
        (2, 7 / 8),
        (3, 1 / 8),
        (0, 0),
        (1, None),
    ]
    assert "pg_stat_activity" in ranked[0]["next_step"]
    assert ranked[0]["sources"][1] == "connection-pool.md"
    assert [each["confidence"] for each in run["verdicts"]] == [0.5, 0.5, 0.76, 0.8]
