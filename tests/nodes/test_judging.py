"""The loop with a capable model: what each node is shown, and that code does not overrule it."""

import pytest

from cogloom import ScriptedModel
from support.agents import agent, echo, events_of, one_node, plan, prompt_of, search, verdict

REVENUE = [{"region": "EU", "revenue": 1200}, {"region": "US", "revenue": 1800}]
LEAVE = [{"source": "hr.md", "text": "Staff accrue 25 days of annual leave. Unused days lapse on 31 March."}]


def reports(text, **arguments):
    """Calls `query` once, and then says `text`."""

    def reply(request):
        is_first = "tools" in request and request["messages"][-1]["role"] != "tool"
        return ScriptedModel.call("query", **arguments) if is_first else text

    return reply


def asked_for(model, schema):
    return [
        prompt_of(r)
        for r in model.requests
        if r.get("response_format", {}).get("json_schema", {}).get("name") == schema
    ]


@pytest.mark.parametrize(
    ("task", "result", "text"),
    [
        ("What was EU revenue?", REVENUE, "EU revenue was $1,200.00."),
        ("What share came from the EU?", REVENUE, "The EU brought in 40% of the 3,000 total."),
        ("When was the last order?", [{"d": "2024-03-05"}], "It was placed on March 5, 2024."),
        ("Are any invoices overdue?", [], "No invoices are overdue."),
        ("Wie hoch war der Umsatz in der EU?", REVENUE, "Der Umsatz betrug 1.200 Euro."),
        ("员工有多少天年假", LEAVE, "员工每年有25天年假。"),
        ("Hi, I start tomorrow and was wondering how much vacation we get?", LEAVE, "Five weeks a year."),
    ],
)
def test_a_right_finding_in_other_words_stands(task, result, text):
    model = ScriptedModel(Plan=plan("Look it up"), text=reports(text), EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent({"query": lambda: result}).run(task, model=model)

    assert (run.status, run.unresolved, run.findings[0].problem, run.verdicts[0].rules) == ("completed", [], None, [])


def test_a_search_that_finds_nothing_can_be_the_answer():
    model = ScriptedModel(Plan=plan("Any recalls?"), text="There are none.", EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent({"search": search}, execute={"lookup": "search"}).run("Any recalls?", model=model)

    assert (run.status, run.unresolved, run.answer) == ("completed", [], "There are none.")


def test_the_planner_sees_parameters_and_the_evaluator_sees_calls_with_their_results():
    def query(region: str) -> list:
        """Gives revenue."""
        return REVENUE

    model = ScriptedModel(
        Plan=plan("Get it"), text=reports("1200", region="EU"), EvaluationResult=verdict("TERMINATE", 0.3)
    )

    agent({"query": query}).run("EU revenue?", model=model)

    assert "query(region: string): Gives revenue." in model.requests[0]["messages"][0]["content"]
    assert (
        'Call: query({"region": "EU"})\nResult: [{"region": "EU", "revenue": 1200}'
        in asked_for(model, "EvaluationResult")[0]
    )


def test_an_action_that_no_call_shows_is_sent_back_and_then_done():
    cancelled = []
    claimed = verdict("REPLAN") | {"unsupported": ["1"], "missing": ["Order 103 is still open."]}
    replies = ["I cancelled it.", ScriptedModel.call("cancel", order=103), "It is cancelled.", "Done."]
    model = ScriptedModel(
        Plan=plan("Cancel order 103"),
        text=replies,
        EvaluationResult=[claimed, verdict("TERMINATE") | {"confidence": 0.95}],
    )

    def cancel(order: int) -> None:
        cancelled.append(order)

    run = agent({"cancel": cancel}).run("Cancel order 103.", model=model)

    assert (run.status, run.confidence, run.unresolved, cancelled) == ("completed", 0.95, [], [103])
    assert "Not done: Order 103 is still open." in asked_for(model, "Plan")[1]


def test_a_part_that_stays_undone_is_unresolved():
    judged = verdict("TERMINATE", 0.3) | {"missing": ["Tell Bo"]}
    model = ScriptedModel(Plan=plan("Tell Al"), text=echo, EvaluationResult=judged)

    run = agent().run("Tell Al and Bo.", model=model)

    assert (run.status, run.unresolved[-1]) == ("escalated", "Tell Bo (not done)")
    assert "Not done: Tell Bo" in prompt_of(model.requests[-1])


@pytest.mark.parametrize("profile", ["general", "small"])
def test_no_step_is_dropped_for_its_words(profile):
    steps = ["Find museums along the River", "Which firm makes Brisk kettles?", "Find a railway station in Kent"]
    model = ScriptedModel(Plan=plan(*steps), text=echo, EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent().run("Plan a day out in Chicago.", model={"use": model, "profile": profile})

    assert [finding.goal for finding in run.findings] == steps


def test_a_report_is_written_from_every_page_in_full():
    pages = [{"source": f"site{n}", "text": f"Page {n} begins. {'Filler. ' * 200}Page {n} ends."} for n in range(3)]
    model = ScriptedModel(
        Plan=plan("Research"), text=reports("In sum, all is well."), EvaluationResult=verdict("TERMINATE", 0.3)
    )

    run = agent({"query": lambda: pages}).run("Write a cited report.", model=model)

    assert all(f"[{page['source']}] {page['text']}" in prompt_of(model.requests[-1]) for page in pages)
    assert run.sources == ["site0", "site1", "site2"]


def test_a_typed_answer_still_has_its_sources():
    shape = {"title": "Leave", "type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
    model = ScriptedModel(
        Plan=plan("Look"), text=reports("25 days"), EvaluationResult=verdict("TERMINATE", 0.3), Leave={"days": 25}
    )

    run = agent({"query": lambda: LEAVE}, respond={"schema": shape}).run("How much leave?", model=model)

    result = events_of(run, "visit_finished")[-1].update["result"]
    assert (result, run.answer, run.sources) == ({"days": 25}, '{"days": 25}', ["hr.md"])


def test_a_person_is_asked_the_verdicts_own_question():
    unsure = verdict("ESCALATE") | {"question": "Welche Bestellung meinen Sie, A7 oder A8?"}
    model = ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=unsure)

    assert agent(asks=True).run("Stornieren.", model=model).pending[0].question == unsure["question"]


def test_without_a_question_from_the_model_a_person_is_still_asked_one():
    model = ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=verdict("ESCALATE"))

    question = agent(asks=True).run("Go.", model=model).pending[0].question

    assert question.endswith("?")
    assert "evaluator" not in question.lower()


def coder(*calls):
    listed = iter(calls)

    def reply(request):
        name = next(listed, None) if "tools" in request else None
        return ScriptedModel.call(*name[:1], **dict(name[1:])) if name else "Finished."

    return reply


def test_test_edit_test_is_no_stall():
    outcomes = iter(["1 failed", "1 failed", "3 passed"])
    calls = [("test",), ("edit", ("text", "a")), ("test",), ("edit", ("text", "b")), ("test",)]
    model = ScriptedModel(Plan=plan("Fix it"), text=coder(*calls), EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent({"test": lambda: next(outcomes), "edit": lambda text: "ok"}).run("Fix it.", model=model)

    assert (run.status, run.usage.tool_calls, run.findings[0].problem) == ("completed", 5, None)


def test_a_run_that_is_stopped_for_stalling_says_so():
    def stuck(request):
        may_call = "tools" in request and request.get("tool_choice") != "none"
        return ScriptedModel.call("test") if may_call else "It still fails."

    model = ScriptedModel(Plan=plan("Fix it"), text=stuck, EvaluationResult=verdict("CONTINUE"))
    tools = {"test": lambda: "1 failed"}

    assert "stalled" in agent(tools, execute={"poll_seconds": 0}).run("Fix it.", model=model).reason
    assert "stalled" in one_node("respond", {"rounds": 9}, tools=tools).run("Fix it.", model=model).unresolved[0]


def test_a_long_result_keeps_its_start_and_its_end():
    log = "collected 900\n" + "PASSED\n" * 9000 + "1 failed"
    model = ScriptedModel(text=reports("One fails."))

    one_node("respond", {"rounds": 2}, tools={"query": lambda: log}).run("Test it.", model=model)

    shown = model.requests[-1]["messages"][-1]["content"]
    assert shown[:13] == "collected 900"
    assert shown[-8:] == "1 failed"
    assert "left out" in shown
    assert len(shown) < 9000
