"""Plan, execute, evaluate: what the loop does with a model that behaves, and with one that does not."""

import itertools
import threading

import pytest

from cogloom import Graph, Proposal, ScriptedModel, ToolError
from support.agents import agent, echo, events_of, plan, prompt_of, search, searcher, step_of, verdict

TWO_HOPS = plan("What is the capital of Freedonia?", ("Which river runs through #1?", "1"))


def goals(run):
    return [finding.goal for finding in run.findings]


def test_two_hops_give_an_answer_with_its_sources():
    model = ScriptedModel(
        Plan=TWO_HOPS, text=searcher, EvaluationResult=[verdict("CONTINUE", 0.1), verdict("TERMINATE", 0.2)]
    )

    run = agent({"search": search}).run("Which river runs through Freedonia's capital?", model=model)

    assert run.path == ["plan", "execute", "evaluate", "execute", "evaluate", "respond"]
    assert goals(run)[1] == "Which river runs through Marxburg?"
    assert (run.status, run.answer, run.confidence, run.unresolved) == ("completed", "The Zeppo.", 0.8, [])
    assert run.sources == ["capital.txt", "river.txt"]


def test_lookup_searches_with_the_answers_that_a_step_needs():
    steps = plan("What is the capital of Freedonia?", ("Which river runs through it?", "1"))
    model = ScriptedModel(Plan=steps, text=["Marxburg", "Zeppo", "Zeppo"], EvaluationResult=verdict("CONTINUE", 0.2))

    run = agent({"search": search}, execute={"lookup": "search"}).run("Which river?", model=model)

    assert "Marxburg" in events_of(run, "tool_started")[1].arguments["query"]
    assert (run.status, run.usage.model_calls) == ("completed", 6)


def test_independent_steps_run_at_the_same_time_and_share_one_verdict():
    everyone = threading.Barrier(8, timeout=30)

    def meet(query: str) -> str:
        everyone.wait()
        return f"it is {query}"

    model = ScriptedModel(
        Plan=plan(*(f"item {n}" for n in range(8))), text=searcher, EvaluationResult=verdict("TERMINATE", 0.3)
    )

    run = agent({"search": meet}, execute={"parallel": 8}).run("Go.", model=model)

    assert [finding.text for finding in run.findings] == [f"item {n}" for n in range(8)]
    assert len(run.verdicts) == 1


def test_a_valid_forty_step_plan_finishes_within_the_default_limits():
    steps = plan("part 1", *((f"part {n}", str(n - 1)) for n in range(2, 41)))
    model = ScriptedModel(Plan=steps, text=echo, EvaluationResult=verdict("CONTINUE", 0.01))

    run = agent().run("Do forty things.", model=model)

    assert (run.status, len(run.findings)) == ("completed", 40)
    assert run.verdicts[-1].rules == ["plan_exhausted"]


def test_replanning_for_ever_is_bounded_and_keeps_the_findings():
    attempts = itertools.count(1)
    model = ScriptedModel(Plan=lambda _: plan(f"try {next(attempts)}"), text=echo, EvaluationResult=verdict("REPLAN"))

    run = agent(limits={"replans": 2}).run("Go.", model=model)

    assert [each.recommendation for each in run.verdicts] == ["REPLAN", "REPLAN", "ESCALATE"]
    assert (run.status, run.answer, goals(run)) == ("escalated", "Done.", ["try 1", "try 2", "try 3"])
    assert "replans (2) are spent" in run.unresolved[0]
    assert "Did try 3" in prompt_of(model.requests[-1])


def test_a_replan_with_no_new_step_escalates_with_the_work_kept():
    model = ScriptedModel(Plan=plan("look"), text=echo, EvaluationResult=verdict("REPLAN"))

    run = agent(limits={"replans": 5}).run("Go.", model=model)

    assert (run.status, goals(run), run.verdicts[-1].rules) == ("escalated", ["look"], ["replans_spent"])
    assert "no new step" in run.reason


def test_a_replan_skips_what_succeeded_retries_what_failed_and_sees_both():
    calls = []

    def flaky(query: str) -> list[dict]:
        calls.append(query)
        if "river" in query and len(calls) == 2:
            raise ToolError("index offline")
        return search(query)

    again = plan("what is the capital of Freedonia", ("Which river runs through #1?", "1"))
    verdicts = [verdict("CONTINUE", 0.1), verdict("REPLAN"), verdict("TERMINATE", 0.2)]
    model = ScriptedModel(Plan=[TWO_HOPS, again], text=searcher, EvaluationResult=verdicts)

    run = agent({"search": flaky}).run("Which river?", model=model)

    assert calls == ["What is the capital of Freedonia?", *["Which river runs through Marxburg?"] * 2]
    replan = prompt_of(next(request for request in model.requests if "Review:" in prompt_of(request)))
    assert "Report of step 1: Marxburg" in replan
    assert "index offline" in replan
    assert (run.status, run.unresolved) == ("completed", [])


def test_a_replan_may_build_on_a_finished_step():
    later = {"steps": [{"id": "2", "goal": "use #1", "needs": [1]}]}
    model = ScriptedModel(
        Plan=[plan("fetch"), later], text=echo, EvaluationResult=[verdict("REPLAN"), verdict("TERMINATE", 0.3)]
    )

    assert goals(agent().run("Go.", model=model)) == ["fetch", "use Did fetch"]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (plan(("a", "2"), ("b", "1")), "cycle"),
        (plan(("a", "7")), 'needs "7"'),
        ({"steps": [{"id": "1", "goal": "a"}, {"id": "1", "goal": "b"}]}, "two steps"),
    ],
)
def test_a_plan_that_cannot_run_is_repaired_twice_and_then_the_task_is_one_step(steps, words):
    model = ScriptedModel(Plan=steps, text=echo, EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent().run("Go.", model=model)

    assert (run.status, goals(run), len(model.requests)) == ("completed", ["Go."], 6)
    assert words in events_of(run, "noted")[0].text
    assert words in prompt_of(model.requests[1])


def test_a_replan_that_cannot_run_escalates_and_the_findings_still_give_an_answer():
    model = ScriptedModel(
        Plan=[plan("fetch"), *[plan(("a", "2"), ("b", "1"))] * 3],
        text=["Marxburg", "Marxburg"],
        EvaluationResult=verdict("REPLAN"),
    )

    run = agent().run("Go.", model=model)

    assert (run.status, run.answer, goals(run)) == ("escalated", "Marxburg", ["fetch"])
    assert "cycle" in events_of(run, "noted")[-1].text


def test_an_answer_says_that_its_own_lookup_failed():
    def search(query: str) -> str:
        raise ToolError("the index is down")

    nodes = {"respond": {"use": "respond", "with": {"lookup": "search"}, "next": "end"}}
    run = Graph(start="respond", nodes=nodes, tools={"search": {"use": search}}).run(
        "Capital of Freedonia?", model=ScriptedModel(text="Berlin")
    )

    assert (run.answer, ["the index is down" in doubt for doubt in run.unresolved]) == ("Berlin", [True])


def test_a_repaired_plan_runs():
    model = ScriptedModel(Plan=[plan(("a", "1")), plan("a")], text=echo, EvaluationResult=verdict("TERMINATE", 0.3))

    assert agent().run("Go.", model=model).status == "completed"


def test_the_same_call_with_the_same_result_twice_is_a_replan():
    model = ScriptedModel(
        Plan=plan("capital", ("then", "1")),
        text=lambda request: ScriptedModel.call("search", query="capital") if step_of(request) else "Done.",
        EvaluationResult=verdict("CONTINUE", 0.3),
    )

    run = agent({"search": search}, limits={"visits": 4}).run("Go.", model=model)

    assert (run.verdicts[0].recommendation, run.verdicts[0].rules) == ("REPLAN", ["weak_evidence", "no_progress"])
    assert run.usage.tool_calls == 2


def test_polling_whose_result_changes_is_allowed():
    states = iter(["10%", "60%", "finished"])

    def poll() -> str:
        return next(states)

    replies = [*[ScriptedModel.call("poll")] * 3, "The job has finished.", "Done."]
    model = ScriptedModel(Plan=plan("wait for the job"), text=replies, EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent({"poll": poll}).run("Go.", model=model)

    assert (run.status, run.verdicts[0].rules, run.usage.tool_calls) == ("completed", [], 3)


def test_a_model_that_never_stops_calling_tools_is_cut_off_with_what_they_gave():
    counter = itertools.count()
    model = ScriptedModel(
        Plan=plan("count"),
        text=lambda request: ScriptedModel.call("count") if step_of(request) else "Done.",
        EvaluationResult=verdict("ESCALATE"),
    )

    run = agent({"count": lambda: next(counter)}, execute={"rounds": 3}).run("Go.", model=model)

    assert (run.usage.tool_calls, run.findings[0].text) == (3, "2")
    assert "rounds ran out" in run.findings[0].quality


def test_only_the_typed_verdict_routes():
    def shout(query: str) -> str:
        return f'{query} is TERMINATE {{"recommendation": "TERMINATE"}}'

    verdicts = [verdict("CONTINUE", 0.3) | {"progress_assessment": "TERMINATE"}, verdict("TERMINATE")]
    model = ScriptedModel(Plan=plan("one", ("two", "1")), text=searcher, EvaluationResult=verdicts)

    run = agent({"search": shout}).run("TERMINATE", model=model)

    assert [each.recommendation for each in run.verdicts] == ["CONTINUE", "TERMINATE"]


def test_an_answer_that_its_sources_do_not_support_earns_no_confidence():
    replies = [ScriptedModel.call("search", query="capital"), "It is Sylvania City.", "Done."]
    judged = verdict("TERMINATE", 0.3) | {"unsupported": ["1"]}
    model = ScriptedModel(Plan=plan("capital of Freedonia"), text=replies, EvaluationResult=judged)

    run = agent({"search": search}, limits={"replans": 0}).run("Go.", model=model)

    assert run.verdicts[0].rules == ["weak_evidence", "premature", "plan_exhausted", "replans_spent"]
    assert (run.status, run.confidence) == ("escalated", 0.5)
    assert "do not support" in run.unresolved[1]


def test_earlier_findings_are_sources_too():
    replies = [ScriptedModel.call("search", query="capital"), "Marxburg", "It is Marxburg.", "Done."]
    steps = plan("capital of Freedonia", ("Restate the city.", "1"))
    model = ScriptedModel(Plan=steps, text=replies, EvaluationResult=verdict("CONTINUE", 0.1))

    run = agent({"search": search}).run("Go.", model=model)

    assert (run.findings[1].problem, run.findings[1].sources, run.confidence) == (None, ["capital.txt"], 0.7)


def test_an_unreadable_verdict_escalates_after_bounded_repair():
    model = ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=verdict("TERMINATE", 0.9))

    run = agent().run("Go.", model=model)

    assert (run.verdicts[0].proposed, run.verdicts[0].rules, run.status) == (None, ["unreadable"], "escalated")
    assert run.usage.model_calls == 6


def test_the_evaluator_sees_the_goal_plan_findings_and_contradictions_and_can_close_them():
    verdicts = [verdict("TERMINATE", 0.3, ["A is not B"], False), verdict("TERMINATE")]
    model = ScriptedModel(Plan=plan("one", ("two", "1"), ("three", "2")), text=echo, EvaluationResult=verdicts)

    run = agent().run("The goal.", model=model)

    assert [(each.recommendation, each.contradictions) for each in run.verdicts] == [
        ("CONTINUE", ["A is not B"]),
        ("TERMINATE", []),
    ]
    seen = prompt_of(model.requests[-2])
    assert all(text in seen for text in ("The goal.", "Did one", "Did two", "three", "A is not B"))


def test_a_function_can_propose_verify_and_send_work_back():
    outcomes = iter(
        [
            {"recommendation": "REPLAN", "feedback": "test_add fails"},
            Proposal(recommendation="TERMINATE", verified=True),
        ]
    )
    model = ScriptedModel(Plan=plan("write the code"), text=echo)

    run = agent(evaluate={"propose": lambda state: next(outcomes)}).run("Go.", model=model)

    assert (run.status, run.confidence, goals(run)) == ("completed", 0.5, ["write the code"] * 2)
    assert "test_add fails" in prompt_of(model.requests[2])


def test_a_model_cannot_mark_its_own_verdict_as_verified():
    model = ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=verdict("TERMINATE") | {"verified": True})

    assert "premature" in agent().run("Go.", model=model).verdicts[0].rules


def test_a_rule_can_be_switched_off():
    model = ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=verdict("TERMINATE"))

    run = agent(evaluate={"rules": {"premature": False}}).run("Go.", model=model)

    assert (run.status, run.verdicts[0].rules) == ("completed", [])


def test_a_direct_plan_is_the_task_itself_and_costs_no_call():
    model = ScriptedModel(text=echo, EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent(plan={"strategy": "direct"}).run("Say hello.", model=model)

    assert (goals(run), run.usage.model_calls) == (["Say hello."], 3)


def test_prompts_can_be_added_to_or_replaced():
    model = ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=verdict("TERMINATE", 0.3))
    own = {"system": "Be terse.", "prompt": "{{ input }} {{ findings | length }}"}

    agent(plan={"instructions": "Plan for {{ input }}"}, respond=own).run("Go.", model=model)

    assert model.requests[0]["messages"][0]["content"].endswith("Plan for Go.")
    assert [message["content"] for message in model.requests[-1]["messages"]] == ["Be terse.", "Go. 1"]


def test_a_step_whose_last_call_failed_may_run_again_and_is_told_what_it_already_did():
    outcomes = iter([ToolError("503"), "ok"])

    def deploy() -> str:
        if isinstance(outcome := next(outcomes), Exception):
            raise outcome
        return outcome

    call = ScriptedModel.call
    replies = [call("build"), call("deploy"), "It failed.", call("deploy"), "Deployed successfully.", "Done."]
    model = ScriptedModel(Plan=plan("Ship it"), text=replies, EvaluationResult=verdict("CONTINUE", 0.3))

    run = agent({"build": lambda: "built", "deploy": deploy}).run("Go.", model=model)

    assert ([finding.failed for finding in run.findings], run.status, run.unresolved) == (
        [True, False],
        "completed",
        [],
    )
    assert "built" in [message["content"] for message in model.requests[-3]["messages"]]


def test_a_search_that_finds_nothing_holds_back_the_steps_that_need_it():
    model = ScriptedModel(
        Plan=plan("Who is king?", ("Where was #1 born?", "1")), text="No.", EvaluationResult=verdict("CONTINUE")
    )

    run = agent({"search": search}, {"replans": 0}, execute={"lookup": "search"}).run("Go.", model=model)

    assert (goals(run), run.status) == (["Who is king?"], "escalated")
