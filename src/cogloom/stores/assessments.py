"""What assessors concluded. An assessor's last success in a thread is also its cursor there."""

import json

from sqlalchemy import Connection, insert, select

from cogloom.core.items import Assessment, Scope
from cogloom.stores.memories import StoredRow, in_reach, whose
from cogloom.stores.tables import assessments


def add(connection: Connection, scope: Scope, assessment: Assessment) -> None:
    time = assessment.time.timestamp()
    key = {"shelf": scope.partition, "thread": assessment.thread, "name": assessment.name, "time": time}
    if connection.scalar(select(assessments.c.seq).filter_by(**key)):
        return
    row = assessment.model_dump(include={"run_id", "upto", "error"}) | {"owner": scope.user, "agent": scope.agent or ""}
    result = json.dumps(assessment.result, ensure_ascii=False)
    connection.execute(insert(assessments).values(**key, **row, result=result))


def last_success(connection: Connection, scope: Scope, thread: str, name: str) -> Assessment | None:
    place = {"shelf": scope.partition, "agent": scope.agent or "", "thread": thread, "name": name, "error": None}
    row = connection.execute(select(assessments).filter_by(**place).order_by(assessments.c.seq.desc()).limit(1)).first()
    return assessment_of(row) if row else None


def listed(connection: Connection, scope: Scope, name: str | None, thread: str | None) -> list[Assessment]:
    wanted = {key: value for key, value in {"name": name, "thread": thread}.items() if value is not None}
    query = select(assessments).filter_by(**wanted).where(in_reach(assessments, scope)).order_by(assessments.c.seq)
    # As the wishes and lessons that they made, these are one user's own, even in a world.
    query = query.where(assessments.c.name.not_in(["learning", "lesson"]) | (assessments.c.owner == scope.user))
    return [assessment_of(row) for row in connection.execute(query)]


def assessment_of(row: StoredRow) -> Assessment:
    named = {key: value for key, value in row._mapping.items() if key in Assessment.model_fields}
    return Assessment.model_validate(named | whose(row) | {"result": json.loads(row.result)})
