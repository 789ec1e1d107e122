"""Scores that are kept with stored runs, and `eval --runs --follow`."""

import json
import signal
import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import cogloom
from cogloom import evaluate
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record, RunFilter
from cogloom.stores.scores import Score, Scores
from support import forked
from support.endpoint import error
from support.serving import eventually, served, started
from support.shell import cli_json, write

GRAPH = """
name: desk
start: say
nodes:
  say: {use: set, with: {values: {answer: "Noted: {{ input }}"}}, next: end}
"""
REVIEWED = GRAPH.replace("next: end", "next: check") + (
    "  check: {use: review, with: {key: answer}, routes: {approved: end, revise: say, rejected: end}}\n"
)
SUITE = """
graph: desk.yaml
judge: {model: "openai:judge", retries: 0}
evaluators: [{use: judge, with: {instructions: Is it kind?}}, {use: contains, with: {value: Noted}}]
"""
FINE = {"reason": "Kind enough.", "score": 0.75}


@pytest.fixture
def desk(endpoint):
    endpoint.script(Judgement=FINE)
    write("suite.yaml", SUITE)
    return cogloom.load(write("desk.yaml", GRAPH))


def scores_of(run_id):
    return Scores(open_database()).of_runs([run_id])[run_id]


def is_judged(run_id):
    judged = scores_of(run_id).get("judge")
    return judged is not None and judged.score is not None


@contextmanager
def following(*flags, log="log"):
    """A follower that has begun to look for runs, and a function that returns what it has said."""
    Path(log).touch()
    said = Path(log).read_text
    with forked.Process(["eval", "suite.yaml", "--runs", "--follow", "--json", *flags], {2: Path(log)}) as process:
        try:
            eventually(lambda: "Following" in said() or process.poll() is not None)
            assert process.poll() is None, said()
            yield process, said
        finally:
            process.kill()


@pytest.fixture
def slow_judge(endpoint):
    """An event that lets the judge reply."""
    may_reply = threading.Event()
    endpoint.script(Judgement=lambda _: may_reply.wait(60) and FINE)
    yield may_reply
    may_reply.set()


def test_a_second_eval_reports_the_same_and_pays_only_for_new_runs(desk, endpoint):
    first = desk.run("First.")
    before = cli_json("eval", "suite.yaml", "--runs")
    desk.run("Second.")

    after = cli_json("eval", "suite.yaml", "--runs")

    assert len(endpoint.requests) == 2
    assert after["scenarios"][0] == before["scenarios"][0]
    assert after["scores"] == {"judge": 0.75, "contains": 1}
    assert scores_of(first.run_id)["judge"].reason == "Kind enough."


@pytest.mark.parametrize(
    ("old", "new", "calls", "passed"),
    [
        ("kind?", "short?", 2, True),
        ("openai:judge", "openai:another", 2, True),
        ("use: judge", "use: judge, threshold: 0.9", 1, False),
        ("value: Noted", "value: Done", 1, True),
    ],
)
def test_a_run_is_judged_again_only_if_its_judge_has_changed(desk, endpoint, old, new, calls, passed):
    run = desk.run("Hello.")
    evaluate("suite.yaml", runs=True)

    evaluate(write("suite.yaml", SUITE.replace(old, new)), runs=True)

    assert len(endpoint.requests) == calls
    assert scores_of(run.run_id)["judge"].passed is passed


def test_a_run_that_has_gone_on_is_judged_again(desk, endpoint):
    reviewed = cogloom.load(write("desk.yaml", REVIEWED))
    run = reviewed.run("Hello.")
    evaluate("suite.yaml", runs=True)
    reviewed.resume(run.run_id, edit={run.pending[0].id: "Go away."})

    evaluate("suite.yaml", runs=True)

    assert len(endpoint.requests) == 2
    assert scores_of(run.run_id)["contains"].passed is False


def test_an_evaluator_does_not_overwrite_what_a_user_said(desk):
    run = desk.run("Hello.")
    Scores(open_database()).save(Score(run.run_id, "feedback", 0, False, "Rude.", "feedback"))

    evaluate(desk, None, [{"use": "contains", "name": "feedback", "with": {"value": "Noted"}}], runs=True)

    assert scores_of(run.run_id)["feedback"].reason == "Rude."
    assert scores_of(run.run_id)["feedback_evaluator"].score == 1


def test_a_sample_is_stable_and_holds_every_smaller_one(desk):
    for number in range(40):
        desk.run("Hello.", run_id=f"run{number}")

    def sampled(share):
        made = evaluate(desk, None, [{"use": "contains", "with": {"value": "Noted"}}], runs=True, sample=share)
        return {case.id for case in made.scenarios}

    quarter = sampled(0.25)

    assert 5 <= len(quarter) <= 15
    assert sampled(0.25) == quarter
    assert quarter < sampled(0.5) < sampled(1)


def test_the_shared_filters_choose_the_runs(desk):
    disliked = desk.run("Hello.")
    desk.run("Hello.")
    Scores(open_database()).save(Score(disliked.run_id, "feedback", 0, False, "Rude.", "feedback"))

    from_command = cli_json("eval", "suite.yaml", "--runs", "--failing", "--status", "completed")
    from_python = evaluate("suite.yaml", runs=True, failing=True)

    assert [case["id"] for case in from_command["scenarios"]] == [disliked.run_id]
    assert [case.id for case in from_python.scenarios] == [disliked.run_id]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--follow", "Add --runs"),
        ("--sample 0.5", "Add --runs"),
        ("--runs --sample 10", "as in 0.1"),
        ("--runs --sample nan", "as in 0.1"),
        ("--runs --budget 5", "each hour of --follow"),
        ("--runs --follow --budget 0", "Raise --budget"),
        ("--runs --follow -o report.json", "no report"),
        ("--runs --follow --baseline last", "no report"),
        ("--runs --follow --status waiting", "once it has ended"),
    ],
)
def test_options_that_cannot_work_are_refused(desk, flags, words):
    write("suite.yaml", SUITE + "scenarios: [{input: Hello.}]")

    assert words in cli_json("eval", "suite.yaml", *flags.split(), code=2)["error"]["message"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_follower_scores_earlier_and_live_runs_and_stops_on_a_signal(desk, endpoint, stop):
    desk.run("Scored.")
    evaluate("suite.yaml", runs=True)
    earlier = desk.run("Earlier.")
    with following() as (process, said):
        eventually(lambda: earlier.run_id in said())
        live = desk.run("Live.")
        eventually(lambda: f"{live.run_id}  judge 0.75  contains 1.00" in said())

        process.send_signal(stop)

        assert process.wait() == 0
        assert json.load(process.stdout) == {"runs": 2, "failed": 0, "model_calls": 2}
    assert len(endpoint.requests) == 3
    assert len(Record(open_database()).newest(None, RunFilter())) == 3


def test_a_follower_leaves_a_waiting_run_until_it_has_ended(desk, endpoint):
    reviewed = cogloom.load(write("desk.yaml", REVIEWED))
    run = reviewed.run("Hello.")
    marker = desk.run("Later.")
    with following():
        eventually(lambda: is_judged(marker.run_id))
        assert scores_of(run.run_id) == {}

        reviewed.resume(run.run_id, approve=[run.pending[0].id])

        eventually(lambda: is_judged(run.run_id))
    assert len(endpoint.requests) == 2


ASKING_APP = """
import cogloom
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

def ask(state):
    return {"messages": [("ai", f"Noted: {interrupt('Sure?')}")]}

built = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile(InMemorySaver(), name="asker")

if __name__ == "__main__":
    app = cogloom.wrap(built)
    app.invoke({"messages": "Hello."}, {"configurable": {"thread_id": "t"}})
    app.invoke(Command(resume="yes"), {"configurable": {"thread_id": "t"}})
"""


def test_a_follower_judges_a_wrapped_app_that_was_resumed_as_one_run(desk, endpoint):
    write("suite.yaml", SUITE.replace("desk.yaml", "asker.py:built"))
    marker = desk.run("Oldest, and so the last to be scored.")
    forked.run("-c", write("asker.py", ASKING_APP).read_text())
    second, first = Record(open_database()).newest(2, RunFilter())

    with following("--graph", "asker", "--graph", "desk", "--concurrency", 1):
        eventually(lambda: is_judged(marker.run_id))

    assert scores_of(second.run_id)["contains"].passed
    assert scores_of(first.run_id) == {}


def test_the_budget_goes_to_the_newest_runs_and_a_restart_gets_no_more(desk, endpoint):
    runs = [desk.run("Hello.") for _ in range(4)]

    for log in ("first", "second"):
        with following("--budget", 2, log=log) as (_, said):
            eventually(lambda: "budget of 2 model calls an hour is spent" in said())

    assert len(endpoint.requests) == 2
    assert [is_judged(run.run_id) for run in runs] == [False, False, True, True]


def test_a_follower_outlasts_an_outage_of_its_judge(desk, endpoint):
    endpoint.script(Judgement=error(503, "down"))
    run = desk.run("Hello.")
    with following() as (_, said):
        eventually(lambda: "The judge does not answer" in said())
        assert "down" in scores_of(run.run_id)["judge"].reason

        endpoint.script(Judgement=FINE)

        eventually(lambda: "The judge answers again" in said())
    assert scores_of(run.run_id)["judge"].score == 0.75


def test_a_run_can_be_resumed_while_it_is_judged(desk, endpoint, slow_judge):
    limited = cogloom.load(write("desk.yaml", REVIEWED + "limits: {visits: 1}"))
    run = limited.run("Hello.")
    with following():
        eventually(lambda: endpoint.requests)

        assert limited.resume(run.run_id, limits={"visits": 5}).status == "waiting"


def test_a_user_who_is_erased_while_the_judge_works_stays_erased(desk, endpoint, slow_judge):
    desk.run("My secret.", user="ben")
    with following("--concurrency", 1), forked.Process(["eval", "suite.yaml", "--runs", "--json"]) as once:
        eventually(lambda: endpoint.requests and "stored runs" in dump())
        cli_json("memory", "forget", "--user", "ben")
        slow_judge.set()
        later = desk.run("Hello.", user="ana")

        eventually(lambda: is_judged(later.run_id))
        once.stdout.read()

    assert "My secret" not in dump()
    assert "'ben'" not in dump()


def dump():
    with closing(sqlite3.connect("home/cogloom.db")) as connection:
        return "\n".join(connection.iterdump())


def test_two_followers_pay_once_for_a_run(desk, endpoint, slow_judge):
    contested = desk.run("Hello.")
    with following(log="first") as (_, first), following(log="second") as (_, second):
        eventually(lambda: endpoint.requests)
        slow_judge.set()
        runs = [contested, *(desk.run(f"Hello {number}.") for number in range(6))]

        eventually(lambda: all(run.run_id in first() + second() for run in runs))

    assert len(endpoint.requests) == len(runs)


def test_followers_score_the_runs_of_workers_once_across_a_restart_of_postgres(fleet, desk, endpoint):
    def ask(run_id):
        api.post("/v1/runs", json={"input": "Hello.", "run_id": run_id})
        eventually(lambda: is_judged(run_id))

    with (
        served("desk.yaml") as api,
        started("worker", "desk.yaml"),
        following(log="first") as (_, said),
        following(log="second"),
    ):
        ask("before")
        fleet.stop("postgres")
        try:
            eventually(lambda: "Trying again until it answers" in said())
        finally:
            fleet.start("postgres")
        eventually(lambda: "The store answers again" in said())
        ask("after")

    assert len(endpoint.requests) == 2
