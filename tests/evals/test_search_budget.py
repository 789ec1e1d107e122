"""The budget of model calls that `blame` and `tune` keep to."""

import pytest

from cogloom.evals.playing.search_budget import SearchBudget
from cogloom.util.errors import LimitReached


def test_a_stage_stops_at_its_own_limit_and_spends_its_parents_calls():
    whole = SearchBudget(100)
    whole.charge(20)
    stage = whole.share_of_rest(0.25)

    stage.charge(15)

    assert stage.can_afford(5)
    assert not stage.can_afford(6)
    assert whole.can_afford(65)
    assert not whole.can_afford(66)


def test_calls_that_are_held_back_are_there_for_the_work_that_follows():
    budget = SearchBudget(2)

    with budget.holding_back(1):
        budget.before_sending()
        with pytest.raises(LimitReached):
            budget.before_sending()
        assert budget.is_spent
    budget.before_sending()

    assert not budget.is_spent
    assert budget.usage["model_calls"] == 2
