"""A judge's grade is never taken for a share."""

import pytest

from cogloom import CogloomError, ScriptedModel, evaluate
from support.agents import one_node

ONE_TO_FIVE = "Rate the politeness from 1 (insulting) to 5 (gracious)."


def judged(judge, instructions, **settings):
    evaluator = {"use": "judge", "with": {"instructions": instructions, **settings}}
    made = evaluate(one_node("respond"), ["Hello."], [evaluator], model=ScriptedModel(text="Go away."), judge=judge)
    return made.scenarios[0].results[0]


def replying(**judgement):
    return ScriptedModel(Judgement={"reason": "So it is.", **judgement})


@pytest.mark.parametrize(
    ("worst", "best", "grade", "share"), [(1, 5, 1, 0), (1, 5, 4, 0.75), (0, 10, 1, 0.1), (0, 1, 1, 1), (1, 0, 1, 1)]
)
def test_a_grade_is_put_on_the_scale_that_the_judge_names(worst, best, grade, share):
    assert judged(replying(worst=worst, best=best, score=grade), "Vergib Sterne.").score == share


def test_an_endpoint_has_to_name_the_scale(endpoint):
    endpoint.script(Judgement={"reason": "Rude.", "worst": 1, "best": 5, "score": 1})

    assert judged("openai:judge", ONE_TO_FIVE).score == 0
    schema = endpoint.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["reason", "worst", "best", "score"]


@pytest.mark.parametrize(("grade", "share"), [(1, 0), (3, 0.5), (5, 1), (0.5, None), (6, None)])
def test_a_scale_that_is_set_bounds_the_grade(grade, share):
    judge = replying(score=grade)

    assert judged(judge, ONE_TO_FIVE, scale=[1, 5]).score == share
    assert "a score from 1 to 5" in judge.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize("instructions", [ONE_TO_FIVE, "Use a 0-10 scale.", "Give marks out of 20."])
def test_a_grade_on_no_named_scale_is_no_score(instructions):
    assert "`scale`" in judged(replying(score=1), instructions).error


def test_a_mock_that_names_no_scale_gives_a_share():
    assert judged(replying(score=1), "Does it have 3 to 5 bullets?").score == 1


def test_a_scale_on_which_higher_is_worse_has_to_be_set():
    assert "scale: [1, 6]" in judged(replying(worst=6, best=1, score=6), "Gib eine Schulnote.").error
    with pytest.raises(CogloomError, match="the lowest score and then the highest"):
        judged(replying(score=6), "Gib eine Schulnote.", scale=[6, 1])
