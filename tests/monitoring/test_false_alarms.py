"""How often a version is called worse, on seeded runs that are simulated, since it takes a million of them."""

import random

import pytest

from cogloom.monitoring.versions import compare_versions, list_versions, mark_worse
from cogloom.stores.run_stats import RunRow, StoredScores

SCORES = {
    "thumbs": lambda chance, mood: float(mood < 0.8),
    "rarely_bad": lambda chance, mood: float(mood < 0.97),
    "stars": lambda chance, mood: chance.choices([1, 0.75, 0.25, 0], [85, 8, 2, 5])[0],
    "skewed": lambda chance, mood: 1 - mood**8,
}


def find_worse(chance, sizes, names, turns=1, harm=0.0):
    """Simulates versions of these sizes. A conversation's turns share its mood, and `harm` sours the last version's."""
    runs = []
    scores = {name: StoredScores(higher_is_better={"": True}) for name in names}
    for version, size in enumerate(sizes):
        for conversation in range(size):
            mood = chance.random() + (harm if version == len(sizes) - 1 else 0)
            status = "completed" if chance.random() < 0.9 else "failed"
            thread = f"{version}/{conversation}" if turns > 1 else None
            for _ in range(chance.randint(1, turns)):
                run_id = str(len(runs))
                runs.append(RunRow(run_id, "desk", str(version), status, 0, None, None, thread))
                for name in names:
                    scores[name].values[run_id] = SCORES[name](chance, mood)
                    scores[name].stamps[run_id] = ""
    first_starts = {("desk", str(version)): version for version in range(len(sizes))}
    compared = [*names, "completed"] if len(names) > 1 else names
    comparisons = mark_worse(compare_versions(list_versions(runs, scores, first_starts), compared))
    assert len(comparisons) == len(compared) * (len(sizes) - 1)
    return [comparison for comparison in comparisons if comparison.is_worse]


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("sizes", [(100, 10), (10, 100), (40, 40)])
def test_one_comparison_of_equal_versions_rarely_raises_an_alarm(name, sizes):
    chance = random.Random(1)

    alarms = sum(bool(find_worse(chance, sizes, [name])) for _ in range(400))

    assert alarms / 400 <= 0.065  # The aim is 0.05, and 400 trials measure it to about 0.01.


@pytest.mark.parametrize("turns", [1, 6])
def test_many_equal_versions_and_scores_together_raise_an_alarm_no_more_often(turns):
    chance = random.Random(2)
    sizes = [60, 10, 30, 80, 12, 40, 40, 15]

    alarms = sum(bool(find_worse(chance, sizes, list(SCORES), turns)) for _ in range(200))

    assert alarms / 200 <= 0.05


def test_a_real_drop_is_found_among_many_versions():
    chance = random.Random(3)

    reports = [find_worse(chance, [200] * 5, ["thumbs", "stars"], harm=0.2) for _ in range(50)]

    assert sum(("thumbs", "4") in [(each.name, each.version) for each in worse] for worse in reports) >= 45
