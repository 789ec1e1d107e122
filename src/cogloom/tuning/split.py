"""Splits a suite's scenarios into those to learn from, those to choose by, and those to report on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cogloom.evals.reports.statistics import FEWEST
from cogloom.evals.suites.scenarios import Scenario
from cogloom.util.errors import InputError
from cogloom.util.values import as_text, digest, to_json

_MOST = 60  # To learn from, and to choose by. Any more are held out.


@dataclass(frozen=True)
class Split:
    training: list[Scenario]
    validation: list[Scenario]
    held_out: list[Scenario]


def split(scenarios: Sequence[Scenario]) -> Split:
    """Splits scenarios in the same way each time. Raises InputError if there are too few.

    Scenarios that say the same stay together, and each ground truth is dealt out evenly. What is learned goes into
    everyone's prompt, so no scenario that may hold a real user's words is learned from.
    """
    alike = defaultdict(list)
    for scenario in scenarios:
        alike[scenario.fingerprint].append(scenario)
    if len(alike) < 2 * FEWEST:
        raise InputError(
            f"The suite has {len(alike)} different scenarios, and tuning needs {2 * FEWEST}, since half are held "
            "out to test the result. Add more: 100 can show a gain of about 0.15."
        )
    groups = sorted(alike.values(), key=_dealing_order)
    period = max(4, len(groups) // _MOST)
    parts = Split([], [], [])
    for at, group in enumerate(groups):
        place = at % period
        if place == 1 and not any(scenario.is_personal for scenario in group):
            parts.training.extend(group)
        elif place in (1, 3):
            parts.validation.extend(group)
        else:
            parts.held_out.extend(group)
    for part in (parts.training, parts.validation, parts.held_out):
        part.sort(key=lambda scenario: scenario.fingerprint)
    return parts


def _dealing_order(group: list[Scenario]) -> tuple[str, str]:
    """Puts the groups with the same ground truth next to each other."""
    first = group[0]
    return digest(as_text(to_json(first.ground_truth, str))), first.fingerprint
