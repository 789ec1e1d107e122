"""Tells polling from a stall, by what a stretch's rounds repeat."""

from collections.abc import Sequence

from cogloom.core.messages import ToolCall
from cogloom.core.record_reading import READ_RECORD
from cogloom.core.transcript import ProposedCall, Round
from cogloom.util.values import digest

POLL_SECONDS = 60
_FIRST_PAUSE = 0.25
_GROWTH = 1.5
_LONGEST_PAUSE = 30
_MOST_STEPS = 20  # By then a pause is at its longest.


def pause_before(calls: Sequence[ToolCall], rounds: Sequence[Round]) -> float:
    """Returns how long to wait before calls that only read. It grows each time that they are made again."""
    repeats = _repeats_at_end([*_answered_calls(rounds), _names_of(calls)])
    return _pause(repeats) if repeats else 0


def why_stalled(rounds: Sequence[Round], poll_seconds: float) -> str | None:
    """Returns why the model has to be stopped, if its last round only repeated what it had seen."""
    repeats = _repeats_at_end([{result.fingerprint for result in each.results} for each in rounds])
    if not repeats:
        return None
    last = rounds[-1]
    if not poll_seconds or not _is_poll(last):
        return "it stalled: it repeated a call and got the same result"
    polls = max(_repeats_at_end(_answered_calls(rounds)), repeats)
    waited = sum(_pause(number) for number in range(polls - repeats + 1, polls + 1))
    if waited < poll_seconds:
        return None
    return (
        f"it stalled: {last.results[0].tool} gave the same result {repeats + 1} times in {waited:.3g} s, "
        f"and poll_seconds is {poll_seconds:g}"
    )


def _is_poll(latest: Round) -> bool:
    """An action, a search and a call that fails are not worth waiting on."""
    is_fixed = any(
        each.error or each.passages or each.is_report or each.tool == READ_RECORD.name for each in latest.results
    )
    return not latest.called.actions and not is_fixed


def _pause(repeat: int) -> float:
    return min(_FIRST_PAUSE * _GROWTH ** min(repeat - 1, _MOST_STEPS), _LONGEST_PAUSE)


def _answered_calls(rounds: Sequence[Round]) -> list[set[str]]:
    return [_names_of(each.called.reply.tool_calls) for each in rounds if each.results]


def _names_of(calls: Sequence[ToolCall]) -> set[str]:
    return {digest(call.name, ProposedCall.of(call).arguments) for call in calls}


def _repeats_at_end(rounds: Sequence[set[str]]) -> int:
    """Counts the last rounds that hold only what had come since the last thing that was new."""
    ever: set[str] = set()
    lately: set[str] = set()  # After an edit, the same test is worth running again.
    repeats = 0
    for latest in rounds:
        repeats = repeats + 1 if latest and latest <= lately else 0
        lately = lately | latest if latest <= ever else latest
        ever |= latest
    return repeats
