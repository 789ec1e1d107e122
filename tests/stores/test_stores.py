"""One suite for the embedded stores and the shared ones, and what only the shared ones can meet."""

import os
import subprocess
import threading
from pathlib import Path

import chromadb
import psycopg
import pytest

import cogloom
from cogloom import Memory, ScriptedModel
from support import forked
from support.agents import one_node, prompt_of
from support.serving import effects, eventually, outlast_a_lease, shop
from support.shell import COMMAND, cli, cli_json, write

AWKWARD = "Nul \0, 开始, 'quotes', 100% and \\. " * 20
CHAT = {"recall": {"use": "recall", "next": "respond"}, "respond": {"use": "respond", "next": "end"}}


@pytest.fixture(params=["embedded", "shared"])
def stores(request):
    if request.param == "shared":
        request.getfixturevalue("shared")
    yield
    assert Path("home/cogloom.db").exists() == (request.param == "embedded")


def collections(stack):
    port = int(stack.settings["COGLOOM_CHROMA"].rpartition(":")[2])
    client = chromadb.HttpClient("127.0.0.1", port, settings=chromadb.Settings(anonymized_telemetry=False))
    with psycopg.connect(os.environ["COGLOOM_DATABASE"]) as connection:
        (identity,) = connection.execute("SELECT identity FROM cogloom.store_format").fetchone()
    client.get_or_create_collection("someone-elses", embedding_function=None)
    return sorted(each.count() for each in client.list_collections() if identity in each.name), client


@pytest.mark.usefixtures("stores")
class TestEveryStore:
    def test_a_record_reads_back_whole_and_a_thread_carries_on(self):
        graph, model = one_node("respond"), ScriptedModel(text=prompt_of)
        first = graph.run(AWKWARD, thread="t", run_id="one", model=model)
        graph.run("And then?", thread="t", model=model)

        assert cogloom.load_run("one").events == first.events
        assert [message["role"] for message in model.requests[1]["messages"]] == ["system", "user", "assistant", "user"]
        with pytest.raises(cogloom.InputError, match="already a run"):
            graph.run("Again", run_id="one", model=model)

    def test_a_run_waits_is_resumed_by_another_process_forked_and_pruned(self):
        waiting = cogloom.load(shop()).run("big-box")

        assert cli_json("runs", "prune", "--keep", 0)["removed"] == []
        assert cli_json("resume", "last", "--approve", waiting.pending[0].id)["answer"] == "shipped big-box"
        assert (
            cogloom.load("shop.yaml").fork(waiting.run_id, 1, values={"input": "pen"}, live_tools=["ship"]).answer
            == "shipped pen"
        )
        assert len(cli_json("runs", "prune", "--keep", 0)["removed"]) == 2

    def test_a_lease_keeps_others_off_until_its_holder_has_died(self, monkeypatch):
        monkeypatch.setenv("COGLOOM_LEASE_SECONDS", "2")
        graph = cogloom.load(shop())
        Path("hold").touch()
        with subprocess.Popen(
            [*COMMAND, "run", "shop.yaml", "pen", "--run-id", "r"], stdin=subprocess.DEVNULL
        ) as process:
            eventually(Path(f"at-{process.pid}").exists)
            if os.environ.get("COGLOOM_DATABASE"):  # The embedded store's lease is a file lock, which never runs out.
                outlast_a_lease()
            with pytest.raises(cogloom.InputError, match="being run by another process"):
                graph.resume("r")
            process.kill()
        Path("hold").unlink()
        eventually(lambda: cogloom.load_run("r").status == "interrupted")

        assert (graph.resume("r").answer, effects()) == ("shipped pen", ["pen"])

    def test_memory_is_corrected_searched_kept_apart_and_forgotten(self):
        with Memory.open() as memory:
            memory.add([{"id": "a", "text": "Ana works at Acme."}, "Ana likes jazz.", "ana likes jazz"], user="ana")
            memory.add({"text": "Ana works at Bolt.", "supersedes": "a"}, user="ana")
            memory.add("Ben likes opera.", user="ana.b")
            for _ in "ab":
                memory.relate("Ana", "Ben", ["friend"], user="ana")

            assert [hit.text for hit in memory.search("music", user="ana")] == ["Ana likes jazz.", "Ana works at Bolt."]
            assert (len(memory.history("a", user="ana")), memory.relationships(user="ana")[0].interactions) == (2, 2)
            assert (memory.reindex(), memory.forget("ana")["items"]) == (4, 3)
            assert [len(memory.search("music", user=user)) for user in ("ana", "ana.b")] == [0, 1]

    def test_several_processes_lose_no_write(self):
        script = "import cogloom, sys\nmemory = cogloom.Memory.open()\n"
        script += "graph = cogloom.Graph(start='a', nodes={'a': {'use': 'respond', 'next': 'end'}})\n"
        script += "for n in range(8):\n    memory.add(['The same fact.', f'Fact {sys.argv[1]} of {n}.'])\n"
        script += "    graph.run('Hi ' * 99, thread='t', model=cogloom.ScriptedModel(text='Hello.'))"
        processes = [forked.Process(["-c", script, name]) for name in "abc"]

        assert [process.wait() for process in processes] == [0] * 3
        assert len(Memory.open().search("fact", k=100)) == 25
        one_node("respond", {"history": 99}).run("Bye", thread="t", model=(model := ScriptedModel(text="Bye.")))
        assert "".join(message["content"] for message in model.requests[0]["messages"]).count("Hello.") == 24

    def test_an_agent_keeps_its_cache_and_does_its_tasks(self):
        with cogloom.Agent({"name": "Ada", "bio": "An engineer."}, model=ScriptedModel()) as agent:
            agent.cache.set("k", {"text": AWKWARD})
            agent.tasks.register("double", lambda task: task.data * 2)
            agent.tasks.add("double", 1, id="t", after=60)
            agent.tasks.add("double", 2, id="t")
            agent.tasks.update("t", after=0)

            assert eventually(lambda: agent.tasks.get("t").result) == 4
            assert agent.cache.get("k") == {"text": AWKWARD}
            assert agent.health()["healthy"] is True

    def test_an_eval_is_resumed_and_leaves_memory_alone(self):
        graph, model = cogloom.Graph(start="recall", nodes=CHAT), ScriptedModel(text="Lima.")
        suite = [{"input": "Capital?", "ground_truth": "Lima"}], ["contains"]

        first = cogloom.evaluate(graph, *suite, model=model)

        assert cogloom.evaluate(graph, *suite, model=model, resume=first.eval_id).scores == {"contains": 1}
        assert (len(model.requests), Memory.open().list()) == (1, [])


def test_one_command_moves_a_data_folder_and_its_work_goes_on(request):
    waiting = cogloom.load(shop()).run("big-box")
    graph, model = cogloom.Graph(start="recall", nodes=CHAT), ScriptedModel(text="Fine.")
    graph.run(AWKWARD, thread="t", user="ana", model=model)
    Memory.open().add("Ana likes jazz.", user="ana")
    before = cli_json("runs", "export"), Memory.open().export()
    stack = request.getfixturevalue("shared")

    assert cli_json("copy")["rows"]["runs"] == 2

    assert (cli_json("runs", "export"), Memory.open().export(), collections(stack)[0]) == (*before, [1])
    assert "already has" in cli("copy").stderr
    assert cli_json("resume", waiting.run_id, "--approve", waiting.pending[0].id)["status"] == "completed"
    graph.run("What music do I like?", thread="t", user="ana", model=model)
    assert len(model.requests[1]["messages"]) == 4
    assert "Ana likes jazz." in prompt_of(model.requests[1])


def test_a_run_pauses_while_postgres_is_away(shared):
    def restart():
        shared.stop("postgres")
        threading.Timer(1, shared.start, ["postgres"]).start()
        return "restarted"

    run = one_node("call", {"tool": "restart"}, tools={"restart": {"use": restart}}).run()

    assert (run.status, cogloom.load_run(run.run_id).events) == ("completed", run.events)


def test_memory_works_while_chroma_is_away_and_chroma_then_catches_up(shared):
    memory = Memory.open()
    memory.add("Ana likes jazz.", user="ana")
    shared.stop("chroma")
    try:
        memory.add("Ana has a dog.", user="ana")
        assert memory.search("pets", user="ana")[0].text == "Ana has a dog."
    finally:
        shared.start("chroma")

    eventually(lambda: memory.search("pets", user="ana") and collections(shared)[0] == [2])
    memory.forget("ana")
    counts, client = collections(shared)
    assert counts == []
    assert "someone-elses" in [each.name for each in client.list_collections()]


def test_a_wrong_setting_is_named_and_its_password_is_not(shared):
    address = os.environ["COGLOOM_DATABASE"]
    wrong = cli("runs", "list", COGLOOM_DATABASE=address.replace("cogloom:", "cogloom:hunter2"))

    assert "authentication failed" in wrong.stderr
    assert "hunter2" not in wrong.stderr
    assert "postgresql://user:password" in cli("runs", "list", COGLOOM_DATABASE="mysql://x").stderr
    assert "need both" in cli("worker", write("g.yaml", "start: a\nnodes: {a: {use: respond, next: end}}")).stderr
