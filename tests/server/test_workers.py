"""Workers on a real Temporal and Postgres."""

import json
import signal
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import cogloom
from support import forked
from support.agents import prompt_of
from support.agui import FrontEnd
from support.serving import effects, eventually, outlast_a_lease, served, shop, started
from support.shell import cli, cli_json, write


def busy_one(workers):
    return eventually(lambda: next((each for each in workers if Path(f"at-{each.pid}").exists()), None))


def test_a_waiting_run_holds_no_worker_and_a_queued_one_can_be_cancelled(fleet):
    with served(shop()) as api:
        assert api.post("/v1/runs", json={"input": "never", "run_id": "early"}).json()["status"] == "queued"
        assert api.get("/v1/agents/shop").json()["workers"] == 0
        assert api.post("/v1/runs/early/cancel").json()["status"] == "cancelled"
        assert api.post("/v1/runs", json={"input": "never", "run_id": "early"}).json()["status"] == "cancelled"
        with started("worker", "shop.yaml", "--slots", 1) as (worker, _):
            (pending,) = api.post("/v1/runs?wait=60", json={"input": "big-box", "run_id": "r"}).json()["pending"]
            chat = {"model": "shop", "messages": [{"role": "user", "content": "pen"}], "stream": True}
            assert '"shipped pen"' in api.post("/v1/chat/completions", json=chat).text
            assert (
                api.post("/v1/runs/r/resume?wait=60", json={"approve": [pending["id"]]}).json()["status"] == "completed"
            )
            assert (
                api.post("/v1/runs", json={"input": "x", "tool_context": {"token": "secret-0001"}}).status_code == 422
            )
            worker.terminate()
            assert worker.wait(60) == 0
    assert effects() == ["pen", "big-box"]


def test_a_front_end_follows_and_approves_a_run_on_a_worker(fleet):
    with served(shop()) as api, started("worker", "shop.yaml"):
        page = FrontEnd(api, "shop")
        page.say("big-box")
        assert "must have these: item" in page.answer({"approved": True, "editedArgs": {}})["message"]
        assert page.answer({"approved": True, "editedArgs": {"item": [7]}})["type"] == "RUN_ERROR"
        page.answer({"approved": True})

    assert page.transcript[1:] == [
        'assistant: ship({"item": "big-box"})',
        "tool: shipped big-box",
        "assistant: shipped big-box",
    ]
    assert effects() == ["big-box"]


def test_a_frozen_workers_run_is_taken_over_and_it_writes_nothing_when_it_wakes(fleet):
    Path("hold").touch()
    with (
        served(shop()) as api,
        started("worker", "shop.yaml") as (one, _),
        started("worker", "shop.yaml") as (other, _),
    ):
        api.post("/v1/runs", json={"input": "pen", "run_id": "r", "thread": "t"})
        frozen = busy_one([one, other])
        frozen.send_signal(signal.SIGSTOP)
        successor = busy_one({one, other} - {frozen})
        successor.send_signal(signal.SIGSTOP)  # So that the first is the one that tries to end the run.
        before = cogloom.load_run("r").events
        Path("hold").unlink()
        frozen.send_signal(signal.SIGCONT)
        frozen.terminate()  # It exits once it has done all that it is going to do with the run.
        frozen.wait(60)
        assert cogloom.load_run("r").events[: len(before) + 1][-1].type == "run_resumed"
        successor.send_signal(signal.SIGCONT)

        assert api.get("/v1/runs/r?wait=60").json()["answer"] == "shipped pen"
    kinds = Counter(event.type for event in cogloom.load_run("r").events)
    assert (kinds["visit_finished"], kinds["run_finished"], effects()) == (1, 1, ["pen"])


def test_a_run_goes_on_while_temporal_is_away(fleet):
    Path("hold").touch()
    with served(shop()) as api, started("worker", "shop.yaml") as (worker, _):
        api.post("/v1/runs", json={"input": "pen", "run_id": "r"})
        busy_one([worker])
        fleet.stop("temporal")
        try:
            assert api.post("/v1/runs", json={"input": "ink", "run_id": "later"}).json()["status"] == "queued"
            outlast_a_lease()
        finally:
            fleet.start("temporal")
        Path("hold").unlink()

        assert [api.get(f"/v1/runs/{id}?wait=80").json()["status"] for id in ("r", "later")] == ["completed"] * 2
    assert "run_resumed" not in [event.type for event in cogloom.load_run("r").events]


def test_an_eval_outlives_a_kill_a_freeze_and_a_restart_of_postgres(fleet, endpoint):
    endpoint.script(text=lambda request: prompt_of(request))
    graph = shop().read_text().replace("next: end", "next: say")
    write("shop.yaml", graph + "  say: {use: prompt, with: {prompt: '{{ answer }}'}, next: end}\n")
    cases = [
        {"id": n, "turns": [f"big{n}", {"approve": True}, f"pen{n}"], "ground_truth": f"pen{n - n % 2}"}
        for n in range(18)
    ]
    probes = [{"after": "work", "use": "observe", "with": {"that": "{{ 'shipped' in answer }}"}}]
    write(
        "suite.json",
        json.dumps({"graph": "shop.yaml", "scenarios": cases, "evaluators": ["contains"], "probes": probes}),
    )
    local = cli_json("eval", "suite.json", COGLOOM_TEMPORAL="")
    for file in (Path("effects.txt"), *Path().glob("at-*")):
        file.unlink()
    Path("hold").touch()

    with ExitStack() as processes:
        workers = [processes.enter_context(started("worker", "shop.yaml", "--slots", 2))[0] for _ in range(3)]
        running = processes.enter_context(forked.Process(["eval", "suite.json", "--json"]))
        processes.callback(running.kill)
        eventually(lambda: len(list(Path().glob("at-item-*"))) == 6)
        workers[0].kill()
        workers[1].send_signal(signal.SIGSTOP)
        Path("hold").unlink()
        eventually(lambda: len(effects()) > 12)
        fleet.stop("postgres")
        fleet.start("postgres")
        workers[1].send_signal(signal.SIGCONT)
        spread = json.loads(running.stdout.read())

    assert spread["scores"] == local["scores"] == {"contains": 0.5, "observe": 1}
    assert [(case["id"], case["output"]) for case in spread["scenarios"]] == [
        (str(n), f"shipped pen{n}") for n in range(18)
    ]
    assert Counter(effects()) == {f"{item}{n}": 1 for n in range(18) for item in ("big", "pen")}


def test_a_case_keeps_its_memory_on_a_worker_and_another_version_of_the_graph_is_refused(fleet, endpoint):
    endpoint.script(text=prompt_of)
    graph = write(
        "chat.yaml",
        "start: recall\nnodes:\n  recall: {use: recall, next: respond}\n  respond: {use: respond, next: end}\n",
    )
    turns = ["My locker code is 4417.", {"input": "What is my locker code?", "new_thread": True}]
    write(
        "suite.json",
        json.dumps(
            {"graph": "chat.yaml", "scenarios": [{"turns": turns, "ground_truth": "4417"}], "evaluators": ["contains"]}
        ),
    )
    with started("worker", graph):
        assert cli_json("eval", "suite.json")["scores"] == {"contains": 1}
        eventually(lambda: not list(Path("home/cases").iterdir()))
        write("chat.yaml", graph.read_text() + "limits: {visits: 9}")

        assert "another version" in cli("eval", "suite.json").stderr
    assert cogloom.Memory.open().list() == []
    assert "not on workers" in cli_json("eval", "suite.json", "--record")["warnings"][0]


def test_the_stack_command_prints_settings_that_work(stack):
    with started("stack", "--folder", stack.folder / "another") as (process, settings):
        try:
            assert cli_json("run", shop(), "pen", **settings)["status"] == "completed"
            assert settings.keys() == {"COGLOOM_DATABASE", "COGLOOM_CHROMA", "COGLOOM_TEMPORAL"}
        finally:
            process.terminate()
            assert process.wait(60) == 0
    assert not Path("home/cogloom.db").exists()
