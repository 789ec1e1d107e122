"""The data folder under load, under harm and over time."""

import json
import os
import resource
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

import cogloom
from cogloom.stores import tables
from cogloom.stores.sqlite import Sqlite
from support import forked
from support.shell import COMMAND, cli, cli_json, write


@pytest.fixture
def talker():
    write(
        "talk.py",
        """
        import os
        from cogloom import node

        @node(reads=["left"], writes=["left", "messages", "answer"], routes=["again", "done"])
        async def talk(state, ctx):
            answer = await ctx.ask("Go on?") if state["input"].startswith("ask") else "done"
            said = [{"role": "assistant", "content": os.urandom(512).hex()}]
            route = "again" if state["left"] > 1 else "done"
            return {"left": state["left"] - 1, "messages": said, "answer": answer + state["input"], "route": route}
        """,
    )
    nodes = "nodes: {talk: {use: 'talk.py:talk', routes: {again: talk, done: end}}}"
    return write("talk.yaml", f"state: {{left: {{default: 1}}}}\nlimits: {{visits: 9999}}\nstart: talk\n{nodes}")


def sql(statement):
    with closing(sqlite3.connect("home/cogloom.db", isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def test_eight_processes_share_a_new_folder_and_a_thread_and_lose_nothing(talker):
    script = "import cogloom, sys; graph = cogloom.load('talk.yaml')\n"
    script += "for n in range(5): graph.run({'left': 10}, thread='t', run_id=f'{sys.argv[1]}-{n}')"

    processes = [forked.Process(["-c", script, str(number)]) for number in range(8)]

    assert [process.wait() for process in processes] == [0] * 8
    runs = cli_json("runs", "export")["runs"]
    assert sorted((run["run_id"], run["status"], len(run["path"])) for run in runs) == [
        (f"{number}-{n}", "completed", 10) for number in range(8) for n in range(5)
    ]
    assert sql("SELECT count(*) FROM messages") == [(8 * 5 * 11,)]


def test_a_full_disk_is_a_clear_error_that_harms_nothing_and_can_be_resumed_from(talker):
    earlier = cli_json("run", talker, "--run-id", "earlier")

    full = subprocess.run(
        [*COMMAND, "run", talker, "--set", "left=400", "--run-id", "big"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
        capture_output=True,
        text=True,
    )

    assert full.returncode == 1, full.stderr
    assert "disk space" in full.stderr, full.stderr
    assert "Traceback" not in full.stderr, full.stderr
    assert {key: cli_json("runs", "show", "earlier")[key] for key in ("path", "usage")} == {
        key: earlier[key] for key in ("path", "usage")
    }
    assert len(cli_json("resume", "big")["path"]) == 400


@pytest.mark.parametrize("damage", [lambda data: b"junk" * 100 + data[400:], lambda data: data[:6000]])
def test_a_damaged_database_is_named_and_left_as_it_is(talker, damage):
    cli_json("run", talker)
    sql("PRAGMA wal_checkpoint(TRUNCATE)")
    store = Path("home/cogloom.db")
    store.write_bytes(damaged := damage(store.read_bytes()))

    results = [cli("run", talker), cli("runs", "list")]

    assert [(result.returncode, "damaged" in result.stderr) for result in results] == [(1, True)] * 2
    assert store.read_bytes() == damaged


def test_one_damaged_run_does_not_harm_another(talker):
    for name in ("good", "bad"):
        cogloom.load(talker).run(run_id=name)
    sql("DELETE FROM events WHERE run_id = 'bad' AND seq = 2")

    assert "damaged" in cli("runs", "show", "bad").stderr
    assert [(run["run_id"], run["status"]) for run in cli_json("runs", "export", code=1)["runs"]] == [
        ("good", "completed")
    ]


def test_prune_keeps_waiting_runs_resumable_and_threads_whole_and_frees_the_rest(talker):
    graph, long = cogloom.load(talker), "ask " * 100
    waiting = graph.run(long)
    graph.run({"input": "talk", "left": 3}, thread="t", run_id="old")
    graph.run({"left": 50, "answer": long}, run_id="big")
    graph.run(run_id="newest")

    assert cli_json("runs", "prune")["removed"] == []
    assert cli_json("runs", "prune", "--keep", "1", "--dry-run")["removed"] == ["big", "old"]
    assert cli_json("runs", "prune", "--keep", "1")["removed"] == ["big", "old"]

    # The waiting run's input, the thread's three, the newest's, and the graph's sketch.
    assert sql("SELECT count(*) FROM texts") == [(6,)]
    assert graph.resume(waiting.run_id, answer="yes ").answer == f"yes {long}"
    assert graph.run(thread="t").events[0].history == 5
    assert cli("runs", "prune", "--older-than", "soon").returncode == 2


def test_export_writes_whole_runs_one_a_line(talker):
    graph = cogloom.load(talker)
    runs = [graph.run("é\u2028", user=user) for user in ("ana", "bo", "ana")]

    assert cli("runs", "export", "--user", "ana", "-o", "out.jsonl").returncode == 0

    exported = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [run["events"] for run in exported] == [
        [event.model_dump(mode="json") for event in run.events] for run in runs[::2]
    ]
    assert cli("runs", "export", "-o", os.path.join("no", "folder")).returncode == 2  # noqa: PTH118


def test_an_export_that_fails_leaves_the_earlier_one(talker):
    cogloom.load(talker).run("Hello", run_id="good")
    earlier = write("backup/out.jsonl", "precious\n")
    earlier.chmod(0o600)
    Path("link").symlink_to(earlier)

    assert cli("runs", "export", "good", "mistyped", "-o", "link").returncode == 2
    assert [each.read_text() for each in earlier.parent.iterdir()] == ["precious\n"]
    assert cli("runs", "export", "good", "-o", "link").returncode == 0
    assert (json.loads(earlier.read_text())["run_id"], earlier.stat().st_mode & 0o777) == ("good", 0o600)


def test_a_full_disk_leaves_a_file_of_scenarios_whole(talker):
    cogloom.load(talker).run("Hello")
    lines = "".join(json.dumps({"input": f"{number} {'word ' * 200}"}) + "\n" for number in range(2000))
    scenarios = write("past.jsonl", lines)

    result = subprocess.run(
        [*COMMAND, "runs", "scenario", "last", "-o", scenarios],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)),
        capture_output=True,
        text=True,
    )

    assert result.returncode == 2
    assert "past.jsonl cannot be written" in result.stderr
    assert scenarios.stat().st_size == len(lines)


def test_an_upgrade_happens_once_and_one_that_fails_leaves_the_old_format_whole(talker, monkeypatch):
    cogloom.load(talker).run(run_id="kept")
    released = tables.MIGRATIONS

    def upgrade(*statements):
        steps = [lambda connection, text=text: connection.exec_driver_sql(text) for text in statements]
        monkeypatch.setattr(tables, "MIGRATIONS", [*released, *steps])
        Sqlite(Path("home"))

    with pytest.raises(cogloom.CogloomError):
        upgrade("ALTER TABLE runs ADD COLUMN extra TEXT", "NONSENSE")
    assert sql("SELECT version FROM store_format") == [(len(released) + 1,)]
    for _ in range(2):
        upgrade("ALTER TABLE runs ADD COLUMN extra TEXT")
    assert sql("SELECT version, run_id, extra FROM store_format, runs") == [(len(released) + 2, "kept", None)]
