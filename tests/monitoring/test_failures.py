"""Grouping failing runs by where and why they failed."""

import pytest
from sqlalchemy import update

import cogloom
from cogloom import Graph, ScriptedModel, run_stats
from cogloom.stores.connect import open_database
from cogloom.stores.scores import Score, Scores
from cogloom.stores.tables import events
from support.agents import one_node, standard_agent, verdict
from support.endpoint import error
from support.shell import cli, cli_json


@cogloom.node(writes=["answer"])
async def reply(state):
    if state["input"] != "hello":
        raise ValueError(state["input"])
    return {"answer": "Done."}


def desk(node="reply"):
    return Graph(name="desk", start=node, nodes={node: {"use": reply, "next": "end"}})


def find_order(number: int) -> str:
    """Finds an order."""
    if number:
        raise cogloom.ToolError(f"Order {number} is locked.")
    return "It has shipped."


def refund(number: int) -> str:
    """Refunds an order."""
    return "Refunded."


def look_up(*numbers, **keys):
    calls = [ScriptedModel.call("find_order", number=number) for number in numbers]
    model = ScriptedModel(text=[*calls, "Sorry.", "Sorry."], EvaluationResult=verdict("TERMINATE"))
    return (
        standard_agent({"find_order": {"use": find_order, "read_only": True}}, **keys).run("Well?", model=model).run_id
    )


def complain(*comments):
    graph = desk()
    run_ids = [graph.run("hello").run_id for _ in comments]
    for run_id, comment in zip(run_ids, comments, strict=True):
        cogloom.give_feedback(run_id, 0, comment)
    return run_ids


def keys():
    return [(group.key, group.runs) for group in run_stats("failure").groups]


def partition():
    return {frozenset(group.run_ids) for group in run_stats("failure").groups}


@pytest.fixture
def word_embedder(endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    return endpoint


@pytest.mark.parametrize(
    ("messages", "general"),
    [
        (["No order A-17 for 'ana'", "No order ZX-9 for 'bo b'"], "No order … for …"),
        (["Took 1.5 s of 1,000 at 10:15", "Took 20 s of 30 at 09:00"], "Took … s of … at …"),
        (["Lost 6f1c0a2e-aaaa-4bbb-8ccc-deadbeefcafe", "Lost deadbeefcafe"], "Lost …"),
        (["Can't mail a@b.org, it's shut", "Can't mail c@d.com, it's shut"], "Can't mail …, it's shut"),
        (["HTTP 503 from https://a.test/x/1", "HTTP 503 from https://a.test/y"], "HTTP 503 from https://a.test/…"),
        ([f"No customer {name} here" for name in ("Ana", "Bo", "Cy", "Di")], "No customer … here"),
        ([f"Long {number} " + "word " * 80 for number in (1, 2)], "Long … word"),
    ],
)
def test_errors_that_differ_in_a_value_are_one_group(messages, general):
    for message in messages:
        desk().run(message)

    [(key, _)] = keys()

    assert key.startswith(f"error in reply: ValueError: {general}")


def test_errors_differ_by_node_by_words_and_by_status_code():
    for message in ("HTTP 429", "HTTP 500", "The disk is full", "The disk is gone", "The disk is full"):
        desk().run(message)
    desk("other").run("HTTP 429")
    desk().run("hello")

    assert [runs for _, runs in keys()] == [2, 1, 1, 1, 1]


def test_a_limit_is_named_with_its_node():
    look_up(0, limits={"model_calls": 1})

    assert keys() == [("limit on model_calls, in execute", 1)]


def test_a_failed_tool_explains_a_complaint_unless_a_later_call_worked():
    for run_id in (look_up(7), look_up(8), look_up(7, 0)):
        cogloom.give_feedback(run_id, 0, "This is no help")

    assert keys() == [("tool find_order failed: Order … is locked.", 2), ("feedback: This is no help", 1)]


def test_a_tool_that_fails_in_good_runs_too_explains_nothing():
    run_ids = [look_up(7) for _ in range(6)]
    cogloom.give_feedback(run_ids[0], 0, "It was rude")

    assert keys() == [("feedback: It was rude", 1)]


def test_a_refused_action_is_grouped_by_who_refused_it():
    replies = [ScriptedModel.call("refund", number=1), "I cannot.", "I cannot."]
    by_evaluator = standard_agent({"refund": refund})
    first = by_evaluator.run("Refund it.", model=ScriptedModel(text=replies, EvaluationResult=verdict("TERMINATE")))
    by_person = one_node("execute", tools={"refund": {"use": refund, "approval": True}})
    model = ScriptedModel(text=replies)
    waiting = by_person.run("Refund it.", model=model)
    second = by_person.resume(waiting.run_id, reject=[waiting.pending[0].id], model=model)
    for run in (first, second):
        cogloom.give_feedback(run.run_id, 0)

    assert keys() == [("action refund refused by a person", 1), ("action refund refused by the evaluator", 1)]


def test_an_escalation_is_grouped_by_its_rule():
    routes = dict.fromkeys(["continue", "replan", "escalate", "terminate"], "end")
    nodes = {
        "reply": {"use": reply, "next": "check"},
        "check": {"use": "evaluate", "with": {"always": True}, "routes": routes},
    }
    graph = Graph(start="reply", nodes=nodes)
    graph.run("hello", model=ScriptedModel(EvaluationResult="Not a verdict."))
    for assessment in ("It is odd.", "It is hard."):
        graph.run(
            "hello", model=ScriptedModel(EvaluationResult=verdict("ESCALATE") | {"progress_assessment": assessment})
        )

    assert keys() == [("verdict of check: The task needs a person.", 2), ("verdict of check: unreadable", 1)]


def test_a_damaged_record_does_not_hide_the_other_failures():
    damaged = desk().run("One").run_id
    desk().run("Two")
    with open_database().writing() as connection:
        connection.execute(update(events).filter_by(run_id=damaged, type="run_finished").values(data="{"))

    assert keys() == [("error in reply: ValueError: Two", 1), ("stopped in reply: its record cannot be read", 1)]


def test_the_default_embedder_groups_complaints_by_meaning_and_keeps_opposites_apart():
    kinds = [
        complain("My refund never arrived", "still waiting for my money back", "no sign of the refund"),
        complain("The answer was way too long", "replies are far too lengthy"),
        complain("The answer was way too short", "answer is not long enough"),
        complain("It wrote to me in Spanish", "I don't speak French"),
    ]

    assert partition() == set(map(frozenset, kinds))


@pytest.mark.parametrize(
    "comments",
    [
        ("the answer that I got was too long", "the answer that I got was too short"),
        ("the bot cancelled my order today", "the bot didn't cancel my order today"),
        ("it gave the wrong delivery date", "it gave the wrong delivery address"),
    ],
)
def test_similar_words_do_not_merge_opposite_or_different_complaints(comments, word_embedder):
    complain(*comments)

    assert len(keys()) == 2


def test_two_evaluators_do_not_share_a_group(word_embedder):
    for name in ("polite", "correct"):
        Scores(open_database()).save(Score(desk().run("hello").run_id, name, 0, False, "It fails the criterion."))

    assert keys() == [("correct: It fails the criterion.", 1), ("polite: It fails the criterion.", 1)]


def test_a_judges_reason_stands_in_for_a_curt_comment():
    [run_id] = complain("bad")
    Scores(open_database()).save(Score(run_id, "correct", 0, False, "The date is wrong."))
    complain("")

    assert keys() == [("feedback: no reason was given", 1), ("correct: The date is wrong.", 1)]


def test_more_complaints_than_are_linked_at_once_still_make_one_group(word_embedder, monkeypatch):
    monkeypatch.setattr("cogloom.monitoring.failures.clustering._BATCH", 4)
    complain(*(f"my parcel was left out in the rain by {name}" for name in "bcdefghjkl"), "prices went up")

    assert [runs for _, runs in keys()] == [10, 1]


def test_a_comment_is_embedded_once_unless_it_changes(word_embedder):
    run_ids = complain("no refund came", "it was rude")
    keys()
    cogloom.give_feedback(run_ids[1], 0, "no refund came yet")

    assert [runs for _, runs in keys()] == [2]
    assert sorted(word_embedder.embedded) == ["it was rude", "no refund came", "no refund came yet"]


def test_embedding_goes_on_where_the_last_command_stopped(word_embedder, monkeypatch):
    monkeypatch.setattr("cogloom.monitoring.failures.complaints._MOST_EMBEDDED", 2)
    complain("no refund came", "it was rude", "prices went up")

    assert "not yet grouped by meaning" in run_stats("failure").warnings[0]
    assert run_stats("failure").warnings == []


def test_without_an_embedder_only_the_same_words_are_grouped(word_embedder):
    word_embedder.embedding_faults = [error(400, "No such model.")]
    complain("Order 12 never came", "order 345 never came!", "my order never came")

    stats = run_stats("failure")

    assert [group.runs for group in stats.groups] == [2, 1]
    assert "the embedder cannot be used" in stats.warnings[0]


def test_the_report_has_examples_and_cannot_steer_the_terminal():
    run_id = desk().run("No order 7 \x1b[2J").run_id

    report = cli("runs", "stats", "--by", "failure").stdout

    assert f"{run_id}  ValueError: No order 7" in report
    assert "\x1b" not in report


def test_like_chooses_a_group_for_another_command():
    first, second = (desk().run(f"No order {number}").run_id for number in (1, 2))
    desk().run("The disk is full")
    good = desk().run("hello").run_id

    listed = cli_json("runs", "list", "--like", first)["runs"]

    assert [run["run_id"] for run in listed] == [second, first]
    assert "is not among the failing runs" in cli("runs", "list", "--like", good).stderr
