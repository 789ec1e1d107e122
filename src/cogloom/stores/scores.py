"""The scores that are kept with a run: its user's feedback, a person's label, and evaluators' results."""

from collections.abc import Collection
from dataclasses import asdict, fields

from sqlalchemy import Connection, delete, select

from cogloom.core.scores import Score
from cogloom.stores.database import Database, insert_or_keep, pages_of
from cogloom.stores.tables import runs, scores
from cogloom.util.values import well_formed

__all__ = ["Score", "Scores", "write_score"]

_COLUMNS = [scores.c[field.name] for field in fields(Score)]
_REPLACED = ("score", "passed", "reason", "source", "stamp", "time", "higher_is_better", "embedding", "embedding_key")


class Scores:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, score: Score) -> bool:
        """Stores a score, in place of its run's earlier one of that name. Returns False if the run is gone."""
        # The lock keeps the run from being pruned until its score is committed, so that both go together.
        owner_of_run = select(runs.c.owner).filter_by(run_id=score.run_id).with_for_update(read=True, key_share=True)

        def add(connection: Connection, _: bool) -> bool:
            owner = connection.scalar(owner_of_run)
            if owner is None:
                return False
            write_score(connection, score, owner)
            return True

        return self._database.write(add)

    def remove(self, run_id: str, name: str) -> None:
        with self._database.writing(turn=None) as connection:
            connection.execute(delete(scores).filter_by(run_id=run_id, name=name))

    def named(self, name: str) -> list[Score]:
        with self._database.reading() as connection:
            return [Score(*row) for row in connection.execute(select(*_COLUMNS).filter_by(name=name))]

    def of_runs(self, run_ids: Collection[str]) -> dict[str, dict[str, Score]]:
        """Returns the scores of some runs, by run and then by name. A run that has none has an empty dict."""
        found: dict[str, dict[str, Score]] = {run_id: {} for run_id in run_ids}
        with self._database.reading() as connection:
            for page in pages_of(run_ids):
                query = select(*_COLUMNS).where(scores.c.run_id.in_(page)).order_by(scores.c.name)
                for row in connection.execute(query):
                    found[row.run_id][row.name] = Score(*row)
        return found


def write_score(connection: Connection, score: Score, owner: str) -> None:
    """Stores a score of a run that the transaction has found to be there."""
    row = asdict(score) | {"owner": owner, "reason": well_formed(score.reason)}
    connection.execute(insert_or_keep(connection, scores, _REPLACED), row)
