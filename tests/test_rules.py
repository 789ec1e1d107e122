"""The verdict rules, mostly with no model and no graph."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from cogloom import Proposal, ScriptedModel
from cogloom.core.rules import Policy, decide
from cogloom.core.work import Finding, Progress, Step, Workspace
from support import agents

POLICY = Policy(min_confidence=0.7, max_replans=2)
STEPS = [Step(id="1", goal="one"), Step(id="2", goal="two"), Step(id="3", goal="three", needs=["2"])]


def workspace(*findings, confidence=0.5, contradictions=(), plan=STEPS, **progress):
    made = [Finding(**{"step": str(n), "text": f"text {n}", **fields}) for n, fields in enumerate(findings, 1)]
    return Workspace(plan, made, Progress(**progress), confidence, list(contradictions))


def outcome(work, recommendation, **fields):
    made, _ = decide(Proposal(recommendation=recommendation, **fields), work, POLICY)
    return made.recommendation, made.rules, made.confidence


def test_weak_findings_can_lower_confidence_but_not_raise_it():
    for weak in ({"relevance": 0.1}, {"quality": "only metadata"}, {"failed": True}):
        assert outcome(workspace(weak), "CONTINUE", confidence_delta=0.3) == ("CONTINUE", ["weak_evidence"], 0.5)
        assert outcome(workspace(weak), "CONTINUE", confidence_delta=-0.2)[2] == 0.3


def test_one_sound_finding_among_weak_ones_is_enough():
    assert outcome(workspace({"relevance": 0.1}, {}), "CONTINUE", confidence_delta=0.2) == ("CONTINUE", [], 0.7)


def test_terminate_needs_confidence_and_no_open_contradiction_unless_verified():
    assert outcome(workspace({}), "TERMINATE", confidence_delta=0.1)[:2] == ("CONTINUE", ["premature"])
    assert outcome(workspace({}), "TERMINATE", confidence_delta=0.2)[:2] == ("TERMINATE", [])
    assert outcome(workspace({}, confidence=1), "TERMINATE", contradictions=["x"])[:2] == ("CONTINUE", ["premature"])
    assert outcome(workspace({}), "TERMINATE", verified=True)[:2] == ("TERMINATE", [])


def test_a_contradiction_stays_open_while_the_evidence_is_inconsistent():
    work = workspace({}, confidence=1, contradictions=["x"])

    assert outcome(work, "TERMINATE", consistency_check=False)[0] == "CONTINUE"
    assert outcome(work, "TERMINATE", contradictions=["None."])[0] == "TERMINATE"


def test_the_second_visit_in_a_row_with_nothing_new_replans():
    repeat = ({"text": "same"}, {"text": "Same."})

    assert outcome(workspace(*repeat, judged=1), "CONTINUE")[:2] == ("CONTINUE", [])
    assert outcome(workspace(*repeat, judged=1, stalls=1), "CONTINUE")[:2] == ("REPLAN", ["no_progress"])
    assert outcome(workspace({}, {}, judged=1, stalls=1), "CONTINUE")[:2] == ("CONTINUE", [])


def test_a_repeated_call_in_new_words_is_nothing_new():
    call = {"calls": ["c"], "results": ["r"]}

    assert outcome(workspace(call, call, judged=1, stalls=1), "CONTINUE")[1] == ["no_progress"]


def test_an_exhausted_plan_ends_or_replans_by_confidence():
    assert outcome(workspace({}, {}, {}, confidence=0.7), "CONTINUE")[:2] == ("TERMINATE", ["plan_exhausted"])
    assert outcome(workspace({}, {}, {}), "CONTINUE")[:2] == ("REPLAN", ["plan_exhausted"])


def test_steps_that_wait_on_a_failed_one_are_not_left():
    assert outcome(workspace({}, {"failed": True}), "CONTINUE")[:2] == ("REPLAN", ["plan_exhausted"])


def test_rules_about_steps_say_nothing_in_a_graph_without_a_plan():
    assert outcome(workspace(plan=[], stalls=5), "CONTINUE", confidence_delta=0.1) == ("CONTINUE", [], 0.6)


@given(
    st.sampled_from(["CONTINUE", "REPLAN", "ESCALATE", "TERMINATE"]),
    st.floats(-0.3, 0.3),
    st.floats(0, 1),
    st.lists(st.fixed_dictionaries({"failed": st.booleans(), "stalled": st.booleans()}), min_size=1, max_size=3),
    st.lists(st.just("x"), max_size=1),
    st.integers(0, 2),
)
def test_every_verdict_is_safe_to_follow(proposed, delta, confidence, findings, contradictions, replans):
    work = workspace(*findings, confidence=confidence, replans=replans)
    proposal = Proposal(recommendation=proposed, confidence_delta=delta, contradictions=contradictions)

    verdict, progress = decide(proposal, work, POLICY)

    assert 0 <= verdict.confidence <= 1
    assert progress.replans <= POLICY.max_replans
    assert verdict.recommendation != "CONTINUE" or work.ready
    assert verdict.recommendation != "TERMINATE" or (verdict.confidence >= 0.7 and not contradictions)
    assert verdict.recommendation == proposed or verdict.rules


def read(goal, text, **fields):
    """A finding from a search, whose passage says what it says."""
    return {
        "goal": goal,
        "text": text,
        "relevance": 1,
        "evidence": [{"source": "s", "text": f"{goal} {text}"}],
        **fields,
    }


def test_two_answers_to_one_question_replan_and_escalate_if_that_does_not_settle_it():
    first, second = read("When did Velia open?", "1975"), read("Verify: when did Velia open?", "1981")
    third = read("When did Velia open?", "1990")
    still_open = {"judged": 2, "replans": 1, "contradictions": ["x"]}

    assert outcome(workspace(first, second, judged=1), "CONTINUE", confidence_delta=0.2) == (
        "REPLAN",
        ["conflict"],
        0.5,
    )
    assert outcome(workspace(first, second, third, **still_open), "TERMINATE")[:2] == ("ESCALATE", ["conflict"])
    settled = workspace(first, second, third | {"text": "in 1975", "evidence": []}, **still_open)
    assert outcome(settled, "TERMINATE", confidence_delta=0.2)[0] == "TERMINATE"


def test_a_fuller_answer_another_question_and_a_changed_status_are_no_conflict():
    first = read("Who built Velia?", "Marlow")
    polled = [{"goal": "Check the job", "text": text} for text in ("Job 7 is Queued", "Job 8 is Done")]

    for pair in (
        [first, read("Who built Velia?", "Edith Marlow")],
        [first, read("Who built Velia 2?", "Okafor")],
        [read("Founder of Acme", "Jo Penn"), read("Spouse of the founder of Acme", "Al Roy")],
        polled,
    ):
        assert outcome(workspace(*pair, judged=1), "CONTINUE")[:2] == ("CONTINUE", [])


def test_the_last_answer_given_again_to_another_question_replans():
    first = read("Who built Velia?", "Marlow", results=["a"])
    second = first | {"goal": "Where was Marlow born?"}

    assert outcome(workspace(first, second, judged=1), "TERMINATE", confidence_delta=0.3) == ("REPLAN", ["echo"], 0.8)
    assert outcome(workspace(first, second | {"results": ["b"]}, judged=1), "CONTINUE")[0] == "CONTINUE"
    covered = read("Who painted Velia?", "Marlow", results=["a"])
    assert outcome(workspace(first, covered, judged=1), "CONTINUE")[0] == "CONTINUE"


def test_a_plan_that_left_out_much_of_the_task_is_sent_back_once():
    work = replace(
        workspace(read("Who built Velia?", "Marlow"), plan=STEPS[:1]),
        task="Which prize did the man who built Velia win?",
    )

    verdict, progress = decide(Proposal(recommendation="TERMINATE", confidence_delta=0.3), work, POLICY)

    assert (verdict.recommendation, verdict.rules, progress.rejected) == ("REPLAN", ["unanswered"], [])
    assert verdict.feedback.endswith("prize, man, win.")
    assert outcome(replace(work, progress=progress, confidence=0.8), "TERMINATE")[0] == "TERMINATE"
    assert outcome(work, "TERMINATE", verified=True)[0] == "TERMINATE"
    polite = replace(work, task="Could you please tell me who built Velia? Keep it brief, and cite pages.")
    assert outcome(polite, "TERMINATE", confidence_delta=0.3)[0] == "TERMINATE"


def test_the_same_failure_before_and_after_a_replan_escalates():
    down = [
        {"failed": True, "quality": f"Request {id} was refused."} for id in ("req-81f3a09c77d2", "req-00b7e4415c9a")
    ]

    assert outcome(workspace(*down, judged=1, replans=1), "REPLAN")[:2] == ("ESCALATE", ["weak_evidence", "dead_end"])
    assert (
        outcome(workspace(down[0], down[1] | {"quality": "No such order."}, judged=1, replans=1), "REPLAN")[0]
        == "REPLAN"
    )


def test_a_doubted_ending_stands_if_the_planner_has_nothing_to_add():
    plans = [agents.plan("What is the capital of Freedonia?"), {"steps": []}]
    model = ScriptedModel(Plan=plans, text="Marxburg", EvaluationResult=agents.verdict("TERMINATE", 0.3))
    graph = agents.agent({"search": {"use": agents.search}}, execute={"lookup": "search"})

    run = graph.run("Which seat and capital does sunny Freedonia boast?", model=model)

    assert [(each.recommendation, each.rules) for each in run.verdicts] == [
        ("REPLAN", ["unanswered"]),
        ("TERMINATE", []),
    ]
    assert run.status == "completed"
