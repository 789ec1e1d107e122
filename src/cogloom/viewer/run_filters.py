"""The filters by which the page chooses runs. They are those of the commands."""

import re
from datetime import datetime
from typing import Any, Self, get_args
from urllib.parse import parse_qsl, urlencode

from pydantic import ValidationError

from cogloom.core.events import Status
from cogloom.stores.database import Database
from cogloom.stores.record import RunFilter
from cogloom.stores.run_pages import read_score_names, read_some_tags, read_versions
from cogloom.util.ages import instant_of
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen, summarise
from cogloom.util.pairs import parse_pairs

_BEFORE_NEXT_TAG = re.compile(r",\s*(?=[\w.:/-]+=)")


class Scope(Frozen):
    """The filters that do not choose runs by their outcome, and so leave their figures true."""

    graph: str | None = None
    version: str | None = None
    user: str | None = None
    tag: str = ""  # KEY=VALUE, or several with commas between them.
    since: str | None = None  # An age such as 7d, or an instant.
    until: datetime | None = None

    @classmethod
    def from_query(cls, query: str) -> Self:
        try:
            return cls.model_validate(dict(parse_qsl(query)))
        except ValidationError as error:
            raise InputError(f"The group's filters are wrong: {summarise(error)}.") from None

    def as_query(self) -> str:
        return urlencode(self.model_dump(mode="json", exclude_defaults=True))

    def as_filter(self) -> RunFilter:
        tags = _BEFORE_NEXT_TAG.split(self.tag.strip()) if self.tag.strip() else []
        return RunFilter(
            user=self.user,
            graphs=[self.graph] if self.graph else (),
            graph_version=self.version,
            tags=parse_pairs(tags, "The filter on tags", "KEY=VALUE, as in plan=pro"),
            since=instant_of(self.since, "The filter on time") if self.since else 0,
            until=self.until.timestamp() if self.until else 0,
        )


def list_choices(database: Database | None) -> dict[str, Any]:
    """Returns what the filters offer. Graphs and versions are those that ran last first."""
    versions: dict[str, list[str]] = {}
    for graph, version, _ in read_versions(database) if database else ():
        of_graph = versions.setdefault(graph, [])
        if version:
            of_graph.append(version)
    return {
        "statuses": get_args(Status),
        "graphs": [{"name": graph, "versions": of_graph} for graph, of_graph in versions.items()],
        "tags": read_some_tags(database) if database else [],
        "scores": read_score_names(database) if database else [],
    }
