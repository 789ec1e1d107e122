"""Lists a caller's runs, a page at a time."""

import base64
import json
from dataclasses import replace

from pydantic import TypeAdapter

from cogloom.core.scores import FEEDBACK
from cogloom.core.tags import check_tags
from cogloom.server.auth import Caller
from cogloom.server.job_service import JobService
from cogloom.server.redaction import scores_for_user
from cogloom.server.schemas import RunPage, RunQuery
from cogloom.stores.record import RunFilter, RunListing
from cogloom.util.ages import instant_of
from cogloom.util.errors import InputError
from cogloom.util.pairs import parse_pairs

_POSITION = TypeAdapter(tuple[float, str])


def list_page(jobs: JobService, caller: Caller, query: RunQuery) -> RunPage:
    """Returns the runs after the query's cursor, newest first. Raises Refusal or InputError for a wrong filter."""
    listed = jobs.record.newest(query.limit + 1, _parse_filter(jobs, caller, query))
    shown = listed[: query.limit]
    detailed = jobs.record.add_details(shown)
    if caller.user:
        detailed = [replace(run, scores=scores_for_user(run.scores)) for run in detailed]
    rows = [run.as_json() for run in detailed]
    has_more = len(listed) > len(shown)
    return RunPage(runs=rows, next_cursor=_cursor_after(shown[-1]) if has_more else None)


def _parse_filter(jobs: JobService, caller: Caller, query: RunQuery) -> RunFilter:
    return RunFilter(
        user=caller.acting_for(query.user),
        status=query.status,
        graphs=[jobs.program(name).name for name in query.graph] or list(jobs.programs),
        graph_version=query.graph_version,
        since=0 if query.since is None else instant_of(query.since, "`since`"),
        tags=_parse_tags(query.tag),
        is_failing=query.failing,
        of_forks=caller.user is None,
        only_score=FEEDBACK if caller.user else None,  # Or the filter would tell a user what evaluators found.
        after=None if query.cursor is None else _parse_cursor(query.cursor),
    )


def _parse_tags(given: list[str]) -> dict[str, str]:
    tags = parse_pairs(given, "`tag`", "KEY=VALUE, as in tag=plan=pro")
    check_tags(tags)
    return tags


def _cursor_after(run: RunListing) -> str:
    """Returns a cursor that names a place in the order, so that it holds when runs are added or pruned."""
    return base64.urlsafe_b64encode(json.dumps([run.started, run.run_id]).encode()).decode().rstrip("=")


def _parse_cursor(cursor: str) -> tuple[float, str]:
    try:
        return _POSITION.validate_json(base64.urlsafe_b64decode(f"{cursor}=="))
    except ValueError:
        raise InputError("The `cursor` is not one of this server's. Give the `next_cursor` of the last page.") from None
