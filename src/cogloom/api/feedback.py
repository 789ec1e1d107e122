"""`give_feedback`."""

from cogloom.core.scores import make_feedback
from cogloom.stores.connect import existing_database
from cogloom.stores.record import Record
from cogloom.stores.scores import Scores
from cogloom.util.errors import InputError


def give_feedback(run_id: str, score: float, comment: str = "", *, user: str | None = None) -> None:
    """Keeps a score from 0 to 1 and a comment with a run, in place of any earlier feedback. Below 0.5, it fails.

    Pass `user` when the feedback is a user's own, and the run must then be theirs. Raises InputError if there is no
    such run, or the score is wrong.
    """
    feedback = make_feedback(run_id, score, comment, is_by_its_user=user is not None)
    database = existing_database(run_id)
    listed = Record(database).listing(run_id)
    may_rate = listed is not None and user in (None, listed.user)
    if not (may_rate and Scores(database).save(feedback)):
        whose = "" if user is None else f' of the user "{user}"'
        raise InputError(f'There is no run "{run_id}"{whose}. Give the whole id, as `cogloom runs list` shows it.')
