"""The budget of model calls that `eval --runs --follow` has for each hour."""

import time
from collections import deque

from cogloom.core.events import ModelCalled
from cogloom.core.journal import Question
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.stores.database import Database
from cogloom.stores.run_scoring import count_model_calls
from cogloom.util.errors import LimitReached

_HOUR = 3600


class HourlyBudget(Hook):
    """A hook of the judge's runs, which refuses a request once `limit` have been sent in the last hour.

    It also counts the stored calls of the eval `eval_id`, so a follower that starts again, or beside another, gets no
    second budget.
    """

    sees_app_models = True

    def __init__(self, limit: int, database: Database, eval_id: str) -> None:
        self.limit = limit
        self.sent = 0  # Requests, since this process began.
        self.answered = 0  # Calls that got a reply.
        self._database = database
        self._eval_id = eval_id
        self._times: deque[float] = deque()  # Of this process's requests, which include failed ones and retries.
        self._stored = 0  # The count at the last `refresh`, and the requests since.

    def refresh(self) -> None:
        """Reads what has been spent. Call it while no judge is at work, since a judge's run is stored at its end."""
        self._stored = count_model_calls(self._database, self._eval_id, time.time() - _HOUR)

    @property
    def left(self) -> int:
        while self._times and self._times[0] < time.time() - _HOUR:
            self._times.popleft()
        return max(0, self.limit - max(self._stored, len(self._times)))

    def before_sending(self) -> None:
        if not self.left:
            raise LimitReached(f"The budget of {self.limit:,} model calls an hour is spent.")
        self._times.append(time.time())
        self._stored += 1
        self.sent += 1

    def after_model(self, visit: Visit, question: Question, called: ModelCalled) -> None:
        if called.reply:
            self.answered += 1
