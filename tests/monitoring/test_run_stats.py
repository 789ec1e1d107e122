"""Figures over stored runs, the comparison of versions, and the gate."""

import time
from datetime import UTC, datetime

import pytest
from sqlalchemy import update

import cogloom
from cogloom import Graph, run_stats
from cogloom.stores.connect import open_database
from cogloom.stores.scores import Score, Scores
from cogloom.stores.tables import runs
from support.shell import cli, cli_json


@cogloom.node(writes=["answer"])
async def reply(state, ctx):
    if state["input"] == "break":
        raise ValueError("It broke.")
    if state["input"] == "ask":
        await ctx.ask("Which one?")
    return {"answer": "Done."}


def desk(version=1, name="desk"):
    return Graph(name=name, start="reply", nodes={"reply": {"use": reply, "next": "end"}}, limits={"visits": version})


def rate(graph, *scores, **options):
    """Makes a run for each score, and returns their ids. None leaves a run unrated."""
    run_ids = [graph.run("hello", **options).run_id for _ in scores]
    for run_id, score in zip(run_ids, scores, strict=True):
        if score is not None:
            cogloom.give_feedback(run_id, score)
    return run_ids


def judge(graph, score, count, **fields):
    for run_id in rate(graph, *[None] * count):
        Scores(open_database()).save(Score(run_id, "judged", score, None, **fields))


def change_rows(run_ids, **values):
    with open_database().writing() as connection:
        connection.execute(update(runs).where(runs.c.run_id.in_(run_ids)).values(**values))


def worse_in(stats):
    return [(each.name, each.version, each.earlier_version) for each in stats.comparisons if each.is_worse]


def test_a_figure_is_over_the_runs_that_have_it():
    graph = desk()
    run_ids = rate(graph, 1, 0, None, None)
    change_rows(run_ids, cost=None)
    change_rows(run_ids[:2], cost=0.25)
    change_rows([graph.run("break").run_id, graph.run("ask").run_id], cost=None)

    [group] = cli_json("runs", "stats")["groups"]

    assert group["statuses"] == {"completed": 4, "failed": 1, "waiting": 1}
    assert group["completed"] == 0.8
    assert group["scores"] == {"feedback": 0.5}
    assert group["scored"] == {"feedback": 2}
    assert group["intervals"]["feedback"] == [0.0945, 0.9055]
    assert group["cost"] == 0.5
    assert "0.2500 of 2" in cli("runs", "stats").stdout


def test_a_group_with_no_score_or_price_has_none_and_not_zero():
    rate(desk(), 1, tags={"plan": "pro"})
    change_rows(rate(desk(), None), cost=None)

    pro, untagged = run_stats("tag:plan").groups

    assert pro.key == "pro"
    assert untagged.key is None
    assert untagged.scores == {"feedback": None}
    assert untagged.cost is None


def test_latency_is_the_median_and_the_95th_percentile():
    for seconds, run_id in enumerate(rate(desk(), *[None] * 20), 1):
        change_rows([run_id], seconds=seconds)

    [group] = run_stats().groups

    assert group.seconds == 10.5
    assert group.seconds_p95 == 19


@pytest.mark.parametrize(("zone", "days"), [("UTC0", ["2026-03-01"]), ("JST-9", ["2026-03-01", "2026-03-02"])])
def test_days_are_local(zone, days, monkeypatch):
    for hour in (20, 10):
        change_rows(rate(desk(), None), started=datetime(2026, 3, 1, hour, tzinfo=UTC).timestamp())
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        groups = run_stats("day").groups
    time.tzset()

    assert [group.key for group in groups] == days


def test_graphs_are_never_mixed():
    rate(desk(), 1)
    rate(desk(name="shop"), 0)

    groups = run_stats("day").groups

    assert [(group.graph, group.scores["feedback"]) for group in groups] == [("desk", 1), ("shop", 0)]
    assert run_stats(graph="shop").runs == 1


def test_a_run_whose_process_died_has_not_completed():
    change_rows(rate(desk(), None, None)[:1], status="running")

    [group] = run_stats().groups

    assert group.statuses == {"completed": 1, "interrupted": 1}
    assert group.completed == 0.5


def test_a_worse_version_is_named_and_a_better_one_is_not():
    first, second, third = desk(1), desk(2), desk(3)
    rate(first, *[1] * 12)
    rate(second, *[0] * 10, 1, 1)
    rate(third, *[1] * 12)

    assert worse_in(run_stats("version")) == [("feedback", second.version, first.version)]
    assert f"Worse: in version {second.version} of desk, feedback fell to 0.17" in cli("runs", "stats").stdout


def test_a_version_that_completes_less_is_worse_even_after_one_with_few_runs():
    rate(desk(1), *[None] * 10)
    rate(desk(2), None)
    for _ in range(10):
        desk(3).run("break")

    assert worse_in(run_stats("version")) == [("completed", desk(3).version, desk(1).version)]


def test_versions_keep_their_order_when_both_still_run():
    change_rows(rate(desk(1), None), started=1000)
    rate(desk(2), *[0] * 10)
    rate(desk(1), *[1] * 10)

    assert worse_in(run_stats("version", since="1d")) == [("feedback", desk(2).version, desk(1).version)]


def test_one_unhappy_conversation_does_not_make_a_version_worse():
    rate(desk(1), *[1] * 12)
    rate(desk(2), *[1] * 12)
    rate(desk(2), *[0] * 20, thread="long")

    assert worse_in(run_stats("version")) == []


def test_a_score_in_which_lower_is_better_is_worse_when_it_rises():
    for version, score in [(1, 0.5), (2, 0.1), (3, 0.9)]:
        judge(desk(version), score, 10, higher_is_better=False)

    assert worse_in(run_stats("version")) == [("judged", desk(3).version, desk(2).version)]


def test_scores_from_a_changed_evaluator_are_not_compared():
    judge(desk(1), 1, 10, stamp="lenient")
    judge(desk(2), 0, 10, stamp="strict")

    stats = run_stats("version")

    assert worse_in(stats) == []
    assert "judged comes from 2 forms of its evaluator" in stats.warnings[0]
    assert "was not compared in judged" in str(stats)


def test_feedback_from_users_and_from_operators_is_one_score():
    rate(desk(), 1)
    cogloom.give_feedback(desk().run("hello", user="ana").run_id, 0, user="ana")

    assert run_stats().warnings == []


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--min feedback=0.8 --min completed=1", 0, "The gate on feedback of desk passed."),
        ("--min feedback=0.9", 1, "0.800 is under 0.9"),
        ("--max feedback=0.5", 1, "0.800 is over 0.5"),
        ("--min feedback=0.5 --min-runs 11", 1, "too few runs to tell: 10 of the 11"),
        ("--min-runs 13", 1, "12 of the 13"),
        ("--min-scored feedback=0.9", 1, "only 10 of 12 scored"),
        ("--min fedback=0.5", 1, "no run has this score; there are only completed, feedback"),
        ("--min feedback=0.5 --user nobody", 1, "no runs were found"),
        ("--min feedback=0.9 --by failure", 1, "0.800 is under 0.9"),
        ("--max-drop feedback=0.1", 0, "so max_drop was not checked"),
    ],
)
def test_a_gate_sets_the_exit_code(flags, code, words):
    rate(desk(), *[1] * 8, 0, 0, None, None)

    result = cli("runs", "stats", *flags.split())

    assert words in result.stdout
    assert result.returncode == code


def test_a_gate_fails_where_nothing_was_recorded(tmp_path):
    assert cli("runs", "stats").stdout == "No runs were found.\n"
    assert cli_json("runs", "stats", "--min", "completed=0.9", code=1)["passed"] is False
    assert not (tmp_path / "home").exists()


def test_a_good_graph_does_not_hide_a_bad_one_from_the_gate():
    rate(desk(), *[1] * 5)
    rate(desk(name="shop"), 0)

    gates = run_stats(gate={"feedback": {"min": 0.5, "min_runs": 1}}).gates

    assert [(gate.graph, gate.passed) for gate in gates] == [("desk", True), ("shop", False)]


@pytest.mark.parametrize(
    ("scores", "allowed", "opening"),
    [([0] * 10, 0.5, "it dropped by 1.000"), ([1] * 10, 0.1, "inconclusive"), ([1], 0.5, "inconclusive")],
)
def test_max_drop_compares_with_a_version_from_before_the_window(scores, allowed, opening):
    change_rows(rate(desk(1), *[1] * 10), started=1000)
    rate(desk(2), *scores)

    [gate] = run_stats(since="1d", gate={"feedback": {"max_drop": allowed, "min_runs": 1}}).gates

    assert gate.reason.startswith(opening)


def test_max_drop_passes_when_the_whole_interval_is_allowed():
    rate(desk(1), *[1] * 10)
    rate(desk(2), *[1] * 10)

    assert run_stats(gate={"feedback": {"max_drop": 0.3}}).passed


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--by week", 'by day, version, tag:KEY or failure, not by "week"'),
        ("--by tag:", "tag:KEY"),
        ("--min 0.8", "--min takes NAME=X"),
        ("--min feedback=80", "The gate on feedback.min is wrong"),
        ("--min feedback=nan", "The gate on feedback.min is wrong"),
        ("--min feedback=0.5 --failing", "Leave out --failing"),
        ("--min completed=0.5 --status completed", "Leave out --status"),
    ],
)
def test_bad_flags_are_explained(flags, words):
    result = cli("runs", "stats", *flags.split())

    assert words in result.stderr
    assert result.returncode == 2


def test_figures_and_groups_of_failures_come_from_postgres_too(shared, endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    broken = desk().run("break", tags={"plan": "pro"}).run_id
    for run_id, comment in zip(
        rate(desk(), None, None, thread="t"), ["no refund came", "no refund came yet"], strict=True
    ):
        cogloom.give_feedback(run_id, 0, comment)

    assert [(group.key, group.runs) for group in run_stats("tag:plan").groups] == [("pro", 1), (None, 2)]
    assert [group.runs for group in run_stats("failure").groups] == [2, 1]
    assert [run["run_id"] for run in cli_json("runs", "list", "--like", broken)["runs"]] == [broken]
