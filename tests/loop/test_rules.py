"""The verdict rules, with no model and no graph."""

from hypothesis import given
from hypothesis import strategies as st

from cogloom import Proposal
from cogloom.core.workspace import Finding, Progress, Step, Workspace
from cogloom.loop.rules import Policy, decide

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


def test_an_ending_with_a_part_missing_goes_on_and_tells_the_planner():
    assert outcome(workspace({}), "TERMINATE", confidence=0.9, missing=["two"])[:2] == ("CONTINUE", ["unanswered"])
    assert outcome(workspace({}, {}, {}), "TERMINATE", confidence=0.9, missing=["x"])[:2] == ("REPLAN", ["unanswered"])
    assert outcome(workspace({}, {}, {}), "TERMINATE", confidence=0.9, missing=["None."])[:2] == ("TERMINATE", [])
    assert outcome(workspace({}), "TERMINATE", verified=True, missing=["two"])[:2] == ("TERMINATE", [])


def test_a_stated_confidence_takes_the_place_of_the_sum_of_changes():
    assert outcome(workspace({}), "CONTINUE", confidence=0.95, confidence_delta=-0.1)[2] == 0.95
    assert outcome(workspace({"failed": True}), "CONTINUE", confidence=0.95)[2] == 0.5


def test_a_finding_that_is_named_unsupported_is_turned_down_by_a_replan():
    proposal = Proposal(recommendation="REPLAN", unsupported=["#2", "9"])

    verdict, progress = decide(proposal, workspace({}, {}), POLICY)

    assert (verdict.unsupported, progress.rejected) == (["2"], [1])


def test_the_same_failure_before_and_after_a_replan_escalates():
    down = [
        {"failed": True, "quality": f"Request {id} was refused."} for id in ("req-81f3a09c77d2", "req-00b7e4415c9a")
    ]

    assert outcome(workspace(*down, judged=1, replans=1), "REPLAN")[:2] == ("ESCALATE", ["weak_evidence", "dead_end"])
    assert (
        outcome(workspace(down[0], down[1] | {"quality": "No such order."}, judged=1, replans=1), "REPLAN")[0]
        == "REPLAN"
    )
