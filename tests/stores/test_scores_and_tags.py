"""Tags, feedback and totals are kept with a run, choose it, and go when it goes."""

import json
import os
import shutil

import psycopg
import pytest
from sqlalchemy import select

import cogloom
from cogloom import InputError, ScriptedModel
from cogloom.stores import tables
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record, RunFilter
from support.shell import cli, cli_json, write
from support.stored import RELEASED

DESK = """
start: reply
nodes:
  reply: {use: set, with: {values: {answer: "It is {{ 1 / (input | int) }}."}}, next: end}
"""
PRICED = """
models: {default: {model: "openai:m", price: {input: 1, output: 2}}}
tools: {make: {use: "os:makedirs", approval: required}}
start: first
nodes:
  first: {use: prompt, with: {prompt: Hi}, next: act}
  act: {use: call, with: {tool: make, arguments: {name: made}}, next: second}
  second: {use: prompt, with: {prompt: Again}, next: end}
"""


@pytest.fixture(params=["embedded", "shared"])
def _either_store(request):
    if request.param == "shared":
        request.getfixturevalue("shared")


@pytest.fixture
def desk():
    return cogloom.load(write("desk.yaml", DESK))


def rows_of(table):
    with open_database().reading() as connection:
        return connection.execute(select(table)).all()


def rows_for_figures():
    conditions = Record(open_database()).matching_for_figures(RunFilter(of_evals=True))
    with open_database().reading() as connection:
        return connection.execute(select(tables.runs).where(*conditions)).all()


def assert_totals_agree(row):
    run = cogloom.load_run(row.run_id)
    assert row.cost == run.usage.cost
    assert row.tokens == run.usage.tokens
    assert row.seconds == run.usage.seconds
    assert row.answer == " ".join((run.answer or "")[:200].split())


@pytest.mark.usefixtures("_either_store")
def test_the_same_filters_choose_what_is_listed_and_exported(desk):
    other = cogloom.load(write("other.yaml", DESK.replace("1 /", "2 /")))
    desk.run("1", run_id="liked", user="ana", tags={"plan": "pro", "region": "eu"})
    desk.run("1", run_id="disliked", user="bo", tags={"plan": "pro"})
    desk.run("0", run_id="crashed", tags={"plan": "free"})
    other.run("1", run_id="other")
    cogloom.give_feedback("liked", 0.5)
    cogloom.give_feedback("disliked", 0.49)

    for flags, expected in [
        (["--tag", "plan=pro"], ["liked", "disliked"]),
        (["--tag", "plan=pro", "--tag", "region=eu"], ["liked"]),
        (["--failing"], ["disliked", "crashed"]),
        (["--failing", "--status", "completed"], ["disliked"]),
        (["--graph", "other", "--since", "1h"], ["other"]),
        (["--graph", "desk.yaml", "--user", "ana"], ["liked"]),
        (["--graph-version", other.version], ["other"]),
        (["--since", "2999-01-01"], []),
    ]:
        assert [run["run_id"] for run in cli_json("runs", "list", *flags)["runs"]] == expected[::-1]
        assert [run["run_id"] for run in cli_json("runs", "export", *flags)["runs"]] == expected
    named = cli_json("runs", "export", "lik", "dis", "--failing")
    assert [run["run_id"] for run in named["runs"]] == ["disliked"]


def test_a_run_that_waits_is_not_failing():
    cogloom.load(write("priced.yaml", PRICED)).run(model=ScriptedModel(text="Hi"))

    assert len(cli_json("runs", "list", "--status", "waiting")["runs"]) == 1
    assert cli_json("runs", "list", "--failing")["runs"] == []


def test_tags_and_the_latest_feedback_are_in_a_runs_json(desk):
    started = cli_json("run", "desk.yaml", "1", "--tag", "plan=pro", "--tag", "note=a=b")
    cli_json("runs", "feedback", "last", "--score", "1")
    cli_json("runs", "feedback", "last", "--score", "0", "--comment", "Wrong sum.")

    assert started["tags"] == {"plan": "pro", "note": "a=b"}
    exported = json.loads(cli("runs", "export").stdout)
    for run in (cli_json("runs", "show", "last"), cli_json("runs", "list")["runs"][0], exported):
        assert run["tags"] == started["tags"]
        assert run["graph_version"] == desk.version
        assert run["scores"]["feedback"]["score"] == 0
        assert run["scores"]["feedback"]["passed"] is False
        assert run["scores"]["feedback"]["comment"] == "Wrong sum."
    assert "feedback: 0, failed. Wrong sum." in cli("runs", "show", "last").stdout


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        (["pro"], "keys with their values"),
        ({"a b": "c"}, "cannot be a tag's key"),
        ({"k" * 65: "c"}, "cannot be a tag's key"),
        ({"seats": 3}, 'value of the tag "seats"'),
        ({"note": "x" * 257}, "1 to 256"),
        ({f"k{n}": "v" for n in range(33)}, "32 tags"),
    ],
)
def test_a_wrong_tag_is_refused_before_the_run_starts(desk, tags, words):
    with pytest.raises(InputError, match=words):
        desk.run("1", tags=tags)


@pytest.mark.parametrize("score", [-0.1, 5, float("nan"), "1", None])
def test_a_score_is_a_number_from_0_to_1(desk, score):
    run = desk.run("1")

    with pytest.raises(InputError, match="from 0 to 1"):
        cogloom.give_feedback(run.run_id, score)


def test_feedback_in_a_users_name_is_only_for_their_own_run(desk):
    run = desk.run("1", user="ana")

    with pytest.raises(InputError, match="no run"):
        cogloom.give_feedback(run.run_id, 0, user="bo")
    assert cogloom.load_run(run.run_id).scores == {}


@pytest.mark.usefixtures("_either_store")
@pytest.mark.parametrize(
    "removal", [("runs", "prune", "--older-than", "0", "--user", "ana"), ("memory", "forget", "--user", "ana")]
)
def test_scores_and_tags_go_with_their_run(desk, removal):
    for user in ("ana", "bo"):
        desk.run("1", run_id=user, user=user, tags={"plan": "pro"})
        cogloom.give_feedback(user, 0, "A comment with a \0 and half a \ud83d.")

    cli_json(*removal)

    assert [row.run_id for row in rows_of(tables.scores)] == ["bo"]
    assert [row.run_id for row in rows_of(tables.run_tags)] == ["bo"]


def test_scores_and_tags_are_copied_to_the_shared_store(desk, request):
    run = desk.run("1", tags={"plan": "pro"})
    cogloom.give_feedback(run.run_id, 0, "Wrong.")
    request.getfixturevalue("shared")

    cli_json("copy")

    (copied,) = cli_json("runs", "list", "--failing", "--tag", "plan=pro")["runs"]
    assert copied["scores"]["feedback"]["comment"] == "Wrong."


@pytest.mark.usefixtures("_either_store", "graphs_choose_their_models")
def test_a_runs_row_has_its_totals_at_each_stop_and_a_fork_is_in_no_figure(endpoint):
    endpoint.script(text="A long answer. " * 30)
    graph = cogloom.load(write("priced.yaml", PRICED))
    waiting = graph.run()
    assert_totals_agree(*rows_of(tables.runs))

    graph.resume(waiting.run_id, approve=[waiting.pending[0].id])
    (row,) = rows_of(tables.runs)
    assert row.cost > waiting.usage.cost > 0
    assert_totals_agree(row)

    graph.fork(waiting.run_id, "second")
    assert [row.run_id for row in rows_for_figures()] == [waiting.run_id]


@pytest.mark.parametrize("format", [1, 2, 3])
def test_runs_of_an_older_format_get_their_totals_and_its_forks_are_known(format):
    shutil.unpack_archive(RELEASED / f"format-{format}.tar.xz", ".", filter="data")

    counted = rows_for_figures()

    for row in counted:
        assert_totals_agree(row)
    not_forks = {row.run_id for row in rows_of(tables.runs) if not cogloom.load_run(row.run_id).fork_of}
    assert "finished" in not_forks
    assert {row.run_id for row in counted} == not_forks


def test_stored_tags_and_feedback_still_open():
    shutil.unpack_archive(RELEASED / "format-4.tar.xz", ".", filter="data")

    (run,) = cli_json("runs", "list", "--failing", "--tag", "plan=pro")["runs"]

    assert run["scores"]["feedback"]["comment"] == "It was her brother."


def test_postgres_is_upgraded_to_keep_scores_tags_and_totals(request):
    shutil.unpack_archive(RELEASED / "format-3.tar.xz", ".", filter="data")
    request.getfixturevalue("shared")
    cli_json("copy")
    forks = {row.run_id for row in rows_of(tables.runs) if row.is_fork}
    added = ("graph_version", "is_fork", "cost", "tokens", "seconds", "answer", "searched")
    with psycopg.connect(os.environ["COGLOOM_DATABASE"]) as database:  # As format 3 had it.
        database.execute(
            "DROP TABLE cogloom.scores, cogloom.run_tags, cogloom.run_words; DROP INDEX cogloom.runs_by_start"
        )
        database.execute(f"ALTER TABLE cogloom.runs {', '.join(f'DROP {name}' for name in added)}")
        database.execute("UPDATE cogloom.store_format SET version = 3")

    cli_json("runs", "feedback", "finished", "--score", "0")

    assert forks
    assert {row.run_id for row in rows_of(tables.runs) if row.is_fork} == forks
    assert [run["run_id"] for run in cli_json("runs", "list", "--failing", "--user", "ana")["runs"]] == ["finished"]
    for row in rows_for_figures():
        assert_totals_agree(row)
