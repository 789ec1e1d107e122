"""Tells polling from a stall, when a model repeats its tool calls.

A round is the calls of one reply. A model polls when it repeats a lookup whose result may change, such as a job's
status, and then it is slowed down. It has stalled when repeating is of no use, and then it is stopped.
"""

from collections.abc import Sequence

from cogloom.core.messages import ToolCall
from cogloom.core.record_reading import READ_RECORD
from cogloom.core.transcript import Round, digests_of

POLL_SECONDS = 60
_FIRST_PAUSE = 0.25
_GROWTH = 1.5
_LONGEST_PAUSE = 30
_MOST_STEPS = 20  # By then a pause is at its longest.


def pause_before(calls: Sequence[ToolCall], rounds: Sequence[Round]) -> float:
    """Returns how long to wait before calls that only read. It grows each time that they are made again."""
    repeats = _repeats_at_end([*_answered_calls(rounds), digests_of(calls)])
    return _seconds_before_repeat(repeats) if repeats else 0


def why_stalled(rounds: Sequence[Round], poll_seconds: float) -> str | None:
    """Returns why a model has to be stopped, if its last round only repeated calls and got the same results.

    A poll may go on until its result has stayed the same for `poll_seconds`.
    """
    same_results = _repeats_at_end([each.fingerprints for each in rounds])
    if not same_results:
        return None
    last = rounds[-1]
    if not poll_seconds or not _is_poll(last):
        return "it stalled: it repeated a call and got the same result"
    # The time is the sum of the pauses before the unchanged results, and no clock's, so that a replay finds the same.
    polls = max(_repeats_at_end(_answered_calls(rounds)), same_results)
    first_unchanged = polls - same_results + 1
    waited = sum(_seconds_before_repeat(number) for number in range(first_unchanged, polls + 1))
    if waited < poll_seconds:
        return None
    return (
        f"it stalled: {last.results[0].tool} gave the same result {same_results + 1} times in {waited:.3g} s, "
        f"and poll_seconds is {poll_seconds:g}"
    )


def _is_poll(latest: Round) -> bool:
    """Tells whether a round only read things that may change if it waits."""
    if latest.called.actions:
        return False
    for result in latest.results:
        # A failure, a search, a sub-agent's report and a page of the record would only come back the same.
        if result.error or result.passages or result.is_report or result.tool == READ_RECORD.name:
            return False
    return True


def _seconds_before_repeat(repeat: int) -> float:
    return min(_FIRST_PAUSE * _GROWTH ** min(repeat - 1, _MOST_STEPS), _LONGEST_PAUSE)


def _answered_calls(rounds: Sequence[Round]) -> list[frozenset[str]]:
    return [each.call_digests for each in rounds if each.results]


def _repeats_at_end(rounds: Sequence[frozenset[str]]) -> int:
    """Counts how many of the last rounds only repeat others. Each round is given as the digests of its calls.

    Anything that was never seen before starts the memory afresh: after an edit, the same test is worth running again.
    """
    if rounds and not rounds[-1] <= set().union(*rounds[:-1]):  # The usual case, and quick to tell.
        return 0
    ever_seen: set[str] = set()
    seen_since_news: set[str] = set()
    repeats = 0
    for latest in rounds:
        if latest and latest <= seen_since_news:
            repeats += 1
        else:
            repeats = 0
        if latest <= ever_seen:
            seen_since_news |= latest
        else:
            seen_since_news = set(latest)
        ever_seen |= latest
    return repeats
