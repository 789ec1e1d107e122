"""Scoring needs only runs and evaluators."""

from pathlib import Path

from cogloom import ScriptedModel
from cogloom.engine.options import Options
from cogloom.evals.scoring.evaluators import Evaluator, EvaluatorSpec
from cogloom.evals.scoring.expectations import Expected
from cogloom.evals.scoring.scorer import Scorer
from cogloom.util.concurrency import run_blocking
from support.agents import one_node, prompt_of


def scorer_of(name, judge=None):
    return Scorer([Evaluator(EvaluatorSpec(use=name), Path())], Options(model=judge))


def test_a_run_is_scored_against_a_ground_truth_with_no_suite_and_no_scenario():
    run = one_node("respond").run("Capital of Peru?", model=ScriptedModel(text="It is Lima."))

    case = run_blocking(scorer_of("contains").score_runs([run], Expected(ground_truth="Lima")))

    assert case.score("contains") == 1
    assert case.run_ids == [run.run_id]


def test_a_judge_sees_what_a_run_was_asked():
    judge = ScriptedModel(Judgement={"reason": "Fine.", "score": 0.75})
    run = one_node("respond").run("Capital of Peru?", model=ScriptedModel(text="It is Lima."))

    case = run_blocking(scorer_of("answer_relevancy", judge).score_runs([run]))

    assert case.score("answer_relevancy") == 0.75
    assert "Capital of Peru?" in prompt_of(judge.requests[0])
